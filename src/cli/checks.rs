//! What a fit's checks mean for its exit status.

use super::{Caller, Ending};

#[derive(Clone, Copy, clap::Args)]
#[command(next_help_heading = "Checks")]
pub struct CheckFlags {
    /// Exit with status 0, not 5, if the model fails its fit check or the frames are too coarse
    #[arg(long)]
    pub allow_misfit: bool,
    /// Also exit with status 5 if the data don't determine a main quantity
    #[arg(long)]
    pub strict: bool,
}

/// What a fit's checks found.
#[derive(Clone, Copy)]
pub struct Checks {
    /// Whether the model failed its fit check, or the frames are too coarse for it.
    pub misfits: bool,
    /// Whether the data leave a main quantity open.
    pub is_undetermined: bool,
}

impl CheckFlags {
    /// The checks count only once the sampler's own `ending` is good.
    pub fn judge(self, caller: &Caller<'_>, ending: Ending, checks: Checks) -> Ending {
        let cause = match ending {
            Ending::Done if checks.misfits && !self.allow_misfit => {
                "the model doesn't fit these data; --allow-misfit makes it 0"
            }
            Ending::Done if checks.is_undetermined && self.strict => "a main quantity is not determined",
            _ => return ending,
        };
        caller.note(format_args!("The exit status is 5, because {cause}."));
        Ending::PoorFit
    }
}
