//! The draws of one quantity.

use crate::kernel::Layout;

/// Values ordered by draw, then by walker.
#[derive(Clone, Copy, Debug)]
pub struct Series<'a> {
    /// The values.
    pub values: &'a [f64],
    /// The number of walkers.
    pub walkers: usize,
    /// The number of ensembles, each of consecutive walkers.
    pub ensembles: usize,
}

impl<'a> Series<'a> {
    /// The series of walkers that are laid out so.
    pub fn new(values: &'a [f64], layout: Layout) -> Self {
        Self { values, walkers: layout.walkers(), ensembles: layout.ensembles() }
    }

    /// Draws per walker.
    pub fn draws(self) -> usize {
        self.values.len() / self.walkers
    }

    /// Walkers per ensemble.
    pub fn ensemble_size(self) -> usize {
        self.walkers / self.ensembles
    }

    /// The same walkers with other values.
    pub fn with(self, values: &[f64]) -> Series<'_> {
        Series { values, ..self }
    }
}

/// The mean and the unbiased variance. One value has no variance.
pub fn mean_and_variance(values: &[f64]) -> (f64, f64) {
    let count = values.len() as f64;
    let mean = sum(values, |value| value) / count;
    (mean, sum(values, |value| (value - mean).powi(2)) / (count - 1.0).max(1.0))
}

/// The sum of a `term` of each value, in eight running totals so that additions needn't wait for each other.
pub(super) fn sum(values: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    let (octets, rest) = values.as_chunks::<8>();
    let totals =
        octets.iter().fold([0.0; 8], |totals, octet| std::array::from_fn(|lane| totals[lane] + term(octet[lane])));
    totals.into_iter().chain(rest.iter().map(|&value| term(value))).sum()
}
