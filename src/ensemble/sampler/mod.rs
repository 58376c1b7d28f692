//! The ensemble sampler for any [`Target`]: it finds starts, tunes itself, tempers, and names modes.
//!
//! Walkers hold coordinates in a *frame* in which the posterior has mean zero and unit covariance.
//! So f32 can tell them apart whatever the parameters' scales and correlations are.

mod climb;
mod evidence;
mod fit;
mod kernels;
mod ladder;
mod manual;
mod mix;
mod own_code;
mod positions;
mod range;
mod refit;
mod start;
mod target;
mod walkers;
mod warm_up;

pub use evidence::Evidence;
pub use fit::{Findings, Options, Sampled};
pub use manual::{ManualEnsemble, ManualMove};
pub use mix::{Mix, MoveKind};
pub use own_code::Unbounded;
pub use range::Range;
pub use target::{Density, DensityRows, LogDensity, MAX_DIMENSIONS, Space, Target};
