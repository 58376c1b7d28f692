//! The settings that every fit takes.

use std::time::Duration;

use crate::diagnostics::Mixing;
use crate::error::{Error, Result};
use crate::kernel::Layout;
use crate::math::random::Seed;

/// Ensembles in a run. They start apart and never exchange partners.
pub const ENSEMBLES: usize = 4;
/// The most walkers that a run may have.
pub const MAX_WALKERS: usize = 65_536;
/// The largest effective sample size that a run may ask for, which the stored draws can still reach.
const MAX_ESS: f64 = 1e6;

/// How to sample. The defaults need no tuning.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Settings {
    /// Fixes every random number.
    pub seed: Seed,
    /// Walkers over all ensembles, rounded up to a multiple of eight. By default, what suits the job.
    pub walkers: Option<usize>,
    /// The effective sample size at which to stop.
    pub ess: f64,
    /// Steps to take after warm-up, in place of the stop rule.
    pub steps: Option<usize>,
    /// When to give up and report what there is.
    #[serde(skip)]
    pub max_time: Option<Duration>,
}

impl Settings {
    /// The default effective sample size, at which a mean is known to 5% of its standard deviation.
    pub const DEFAULT_ESS: f64 = 400.0;

    /// The defaults, with this seed.
    pub fn with_seed(seed: u64) -> Self {
        Self { seed: Seed(seed), walkers: None, ess: Self::DEFAULT_ESS, steps: None, max_time: None }
    }

    /// Checks the settings, and lays out the walkers of a job that needs `fewest` and is best with `suitable`.
    pub fn layout(&self, fewest: usize, suitable: usize) -> Result<Layout> {
        let walkers = self.walkers.unwrap_or(suitable.max(fewest));
        let fault = if !(fewest..=MAX_WALKERS).contains(&walkers) {
            format!("--walkers must be from {fewest} to {MAX_WALKERS} for this model, not {walkers}")
        } else if !(1.0..=MAX_ESS).contains(&self.ess) {
            format!("--ess must be from 1 to {MAX_ESS}, not {}", self.ess)
        } else if self.steps.is_some_and(|steps| steps < Mixing::MIN_DRAWS) {
            format!("--steps must be at least {}", Mixing::MIN_DRAWS)
        } else {
            return Ok(Layout::new(ENSEMBLES, walkers));
        };
        Err(Error::Usage(fault))
    }
}
