//! Whoever watches over a run.

use crate::checkpoint::Checkpoints;
use crate::cluster::Ranks;

/// How far a run has come.
#[derive(Clone, Copy, Debug)]
pub enum Progress {
    /// Warm-up has taken this many steps.
    WarmingUp(usize),
    /// Sampling has taken `steps` of an `expected` number, which changes as the run learns more.
    #[expect(missing_docs, reason = "the variant's comment names both")]
    Sampling { steps: usize, expected: usize },
}

impl std::fmt::Display for Progress {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::WarmingUp(steps) => write!(out, "warming up: {steps} steps"),
            Self::Sampling { steps, expected } => write!(out, "sampling: {steps} of about {expected} steps"),
        }
    }
}

/// Hears how a run goes, and may stop it. A function of [`Progress`] is one that only hears.
pub trait Listener: Sync {
    /// Takes the latest news.
    fn hear(&self, progress: Progress);

    /// Takes a sentence for the user.
    fn remark(&self, _text: &str) {}

    /// Whether the run should end now, with [`Error::Interrupted`](crate::error::Error::Interrupted).
    fn wants_to_stop(&self) -> bool {
        false
    }

    /// Where the run saves itself, and finds what it saved before.
    fn checkpoints(&self) -> Option<&Checkpoints> {
        None
    }

    /// The processes that make the run together.
    fn ranks(&self) -> Ranks {
        Ranks::ALONE
    }
}

impl<F: Fn(Progress) + Sync> Listener for F {
    fn hear(&self, progress: Progress) {
        self(progress);
    }
}
