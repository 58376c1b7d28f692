//! Hill and Data term fits of plate-reader runs.
//!
//! A [`Selection`] picks wells from the map, and [`Plate::prepare`] turns their readings into corrected
//! curves. A [`Circuit`] says what each channel's cells produce. A [`PlateJob`] compares the two in one
//! of two likelihoods, samples, and checks the fit.

mod appendix;
mod background;
mod check;
mod circuit;
mod correlated;
mod curve;
mod factors;
mod fit;
mod formulas;
mod growth;
mod model;
mod noise_law;
mod prepare;
mod reading_noise;
mod regressors;
mod reporter;
mod response;
mod segments;
mod selection;
mod simulate;
mod space;

pub use check::{FitCheck, WellRate};
pub use circuit::{Circuit, Variables};
pub use fit::{GroupFit, PlateFit, PlateJob, Refit, Subject, name_in_group};
pub use growth::Window;
pub use model::{Likelihood, Options, Residuals, WellTerm};
pub use noise_law::NoiseLaw;
pub use prepare::{Exclusion, Plate};
pub use reporter::{Delay, Reporter};
pub use response::{Response, ZERO_DOSE_SHARE};
pub use selection::{Condition, Selection, hours};
pub use simulate::{Simulated, Simulation};

/// The unit of a rate of production.
const RATE_UNIT: &str = "signal/density/h";
/// A typical variation between wells, as a share of the rate.
const USUAL_WELL_CV: f64 = 0.1;
/// Signals per density may be of these sizes, whose squares f32 can hold.
const LEVELS: std::ops::RangeInclusive<f64> = 1e-12..=1e15;
/// Stands in for a rate of zero, far below what the least of [`LEVELS`] can show.
const LEAST_RATE: f64 = 1e-18;
