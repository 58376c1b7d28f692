//! Ensemble moves, their acceptance, and the rule for when to stop. Knows no biology.

mod clusters;
pub(crate) mod count_jump;
mod draws;
mod gaussian;
mod listener;
mod mixture;
mod modes;
pub mod moves;
mod posterior;
mod record;
mod run;
pub mod sampler;
mod settings;
mod slice;
mod stop_rule;

pub use clusters::{Cluster, find_clusters, round_off};
pub use draws::{Draws, Thinned};
pub use gaussian::Gaussian;
pub use listener::{Listener, Progress};
pub use mixture::Mixture;
pub(crate) use modes::Census;
pub use modes::Mode;
pub use posterior::{Posterior, Quantity};
pub use record::Record;
pub use run::{Chain, Run};
pub use settings::{ENSEMBLES, MAX_WALKERS, Settings};
pub use slice::slice_sample;
pub use stop_rule::Verdict;
