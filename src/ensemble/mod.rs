//! Ensemble moves, their acceptance, and the rule for when to stop. Knows no biology.

mod chain;
mod clusters;
pub(crate) mod count_jump;
mod draws;
mod gaussian;
mod listener;
mod mixture;
mod modes;
pub mod moves;
mod portable;
mod posterior;
mod record;
mod rounding;
mod run;
pub mod sampler;
mod settings;
mod slice;
mod stop_rule;

pub use chain::{Chain, Revision, State};
pub use clusters::{Cluster, find_clusters, round_off};
pub use draws::{Draws, Thinned};
pub use gaussian::Gaussian;
pub use listener::{Listener, Progress};
pub use mixture::Mixture;
pub(crate) use modes::Census;
pub use modes::Mode;
pub use portable::Positions;
pub use posterior::{Posterior, Quantity};
pub use record::Record;
pub use rounding::Comparison;
pub use run::Run;
pub use settings::{ENSEMBLES, MAX_WALKERS, Settings};
pub use slice::slice_sample;
pub use stop_rule::Verdict;
