//! What a run's draws say about the posterior, and how far to trust them.

mod autocorrelation;
mod ranks;
mod rhat;
mod series;
mod summary;
mod undetermined;

pub use autocorrelation::Mixing;
pub use rhat::nested_rhat;
pub use series::{Series, mean_and_variance};
pub use summary::{Spread, Summary, summarize};
pub use undetermined::Undetermined;
