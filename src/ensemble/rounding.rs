//! Log densities as a device computed them in f32, against the same in f64.

use super::Record;
use crate::backend::Swarm;
use crate::cluster::Ranks;
use crate::diagnostics::mean_and_variance;
use crate::error::Result;
use crate::kernel::{ExactWalker, Kernel};

/// Cells and walkers that are compared. Together they take about a millisecond for traces of usual length.
const CELLS: usize = 12;
const WALKERS: usize = 8;

/// Pairs of a log density in f32 and in f64, in groups whose members the sampler weighs against each other.
pub struct Comparison(Vec<Vec<[f64; 2]>>);

impl Comparison {
    /// In nats. Rounding noise this small changes a posterior by about its square.
    pub const TOLERATED_NOISE: f64 = 0.1;

    /// Of one group.
    pub fn new(pairs: impl IntoIterator<Item = [f64; 2]>) -> Self {
        Self(vec![pairs.into_iter().collect()])
    }

    /// Scores some walkers' cells again, by the kernel that scores a proposal under the walkers' present globals.
    ///
    /// The cells are evenly spaced, but for the one with the largest datum, which rounding hurts most.
    pub fn of_cells(swarm: &mut Swarm, record: Record, score: &impl Kernel) -> Result<Self> {
        let memory = swarm.records()?;
        let (cells, walkers) = (memory.data.blocks(), memory.shape.layout.walkers());
        let of_cell = |cell: usize| {
            let data = Vec::from_iter(memory.data.of(cell..cell + 1).iter().map(|&value| f64::from(value)));
            let of_walker = |walker: usize| {
                let mut rows =
                    Vec::from_iter((0..memory.shape.rows).map(|row| f64::from(memory.get(cell, walker, row))));
                rows.copy_within(..record.proposal(), record.proposal());
                let globals =
                    Vec::from_iter((0..memory.shape.globals).map(|row| f64::from(memory.global(walker, row))));
                score.run(&mut ExactWalker { record: &mut rows, data: &data, globals: &globals });
                [rows[record.score(0)], rows[record.proposal() + record.score(0)]]
            };
            (0..walkers).step_by(walkers.div_ceil(WALKERS)).map(of_walker).collect()
        };
        let chosen = (0..cells).step_by(cells.div_ceil(CELLS)).chain([memory.data.block_with_the_largest()]);
        Ok(Self(chosen.map(of_cell).collect()))
    }

    /// The sd of the errors within the worst group. What a group's errors share changes no acceptance ratio.
    pub fn noise(&self) -> f64 {
        let of_group = |pairs: &Vec<[f64; 2]>| {
            let errors = Vec::from_iter(pairs.iter().map(|[single, double]| single - double));
            let sd = if errors.is_empty() { 0.0 } else { mean_and_variance(&errors).1.sqrt() };
            if sd.is_nan() { f64::INFINITY } else { sd }
        };
        self.0.iter().map(of_group).fold(0.0, f64::max)
    }

    /// Whether rounding is too small to change the posterior.
    pub fn is_precise(&self) -> bool {
        self.noise() <= Self::TOLERATED_NOISE
    }

    /// Why a fit of cells can't be trusted, if that is so on any of the `ranks`.
    pub fn fault(&self, ranks: Ranks) -> Option<String> {
        (ranks.any([!self.is_precise()]) == [true]).then(|| {
            format!(
                "single precision is too coarse for these data: it adds {:.2} nats of noise to a cell's \
                 log-likelihood, over {}; subtract any large offset, or rescale the values or the times",
                self.noise(),
                Self::TOLERATED_NOISE
            )
        })
    }

    /// Whether both sides are of one model. Walkers that are still far out in warm-up may be off by rounding alone.
    pub fn is_of_one_model(&self) -> bool {
        let agrees = |[single, double]: &&[f64; 2]| (single - double).abs() <= 0.5 + 1e-3 * double.abs();
        4 * self.0.iter().flatten().filter(agrees).count() >= 3 * self.0.iter().flatten().count()
    }
}
