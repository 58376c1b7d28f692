//! What a [`Run`](super::Run) asks of a sampler.

use super::{Draws, Positions, Verdict};
use crate::checkpoint::Kept;
use crate::error::Result;

/// A sampler's name, and a number that rises whenever the fields of its [`State`] or their meaning change.
///
/// A checkpoint of another revision gives up only its draws and its [`Positions`].
pub type Revision = (&'static str, u32);

/// A sampler's own part of a checkpoint.
pub trait State: Kept {
    /// Whether the walkers that another release saved have the log densities that this one gives them.
    fn is_of_this_model(&mut self) -> Result<bool>;
}

/// A sampler that is ready to draw.
pub trait Chain: State {
    /// Takes at least one step and at most `most_steps`, recording each in `draws`.
    fn advance(&mut self, most_steps: usize, draws: &mut Draws) -> Result<()>;

    /// Where the walkers stand.
    fn positions(&mut self) -> Result<Positions>;

    /// Moves the walkers to `positions`, if those name just this model's parameters. Returns whether they did.
    fn place(&mut self, positions: &Positions) -> Result<bool>;

    /// Why the arithmetic can't be trusted where the walkers stand, if it can't. No length of run helps then.
    fn numerical_fault(&mut self) -> Result<Option<String>>;

    /// The longest autocorrelation time that warm-up saw, which spares checks that are bound to fail.
    fn expected_autocorrelation_time(&self) -> f64 {
        0.0
    }

    /// Adds any conditions of its own to the stop rule, for a run that aims at this `ess`.
    fn judge(&self, _verdict: &mut Verdict, _ess: f64) {}

    /// Whether warm-up showed that no length of run would converge.
    fn is_hopeless(&self) -> bool {
        false
    }
}
