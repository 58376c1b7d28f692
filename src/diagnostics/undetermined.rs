//! What the data leave open, so that a prior isn't read as a measurement.

use serde::Serialize;

use super::Spread;

/// Something that the data don't determine.
#[derive(Clone, Debug, Serialize)]
pub struct Undetermined {
    /// A row of the summary, or a parameter of single cells.
    pub name: String,
    /// How that shows.
    pub reason: String,
}

impl Undetermined {
    /// A 90% interval whose ends differ by more than this factor is no measurement.
    pub const WIDEST_FACTOR: f64 = 3.0;
    /// The weak prior on a cv spans a factor of 27.
    pub const WIDEST_CV_FACTOR: f64 = 4.0;

    /// The row of this `name`, if it is positive and its 90% interval spans more than the `widest` factor.
    pub fn of_row(name: &str, Spread { q05, q95, .. }: Spread, widest: f64) -> Option<Self> {
        let reason = format!("its 90% interval spans a factor of {:.0}, so the prior sets much of it", q95 / q05);
        (q05 >= 0.0 && q95 > widest * q05).then(|| Self { name: name.into(), reason })
    }

    /// Whether `name` is a rate or a delay of the population, and not a spread, a shape or a value of single cells.
    pub fn is_main(name: &str) -> bool {
        !(name.ends_with("_cv") || name.starts_with("shape") || name.ends_with(" in single cells"))
    }
}
