//! What a fit says about each cell, from a bounded number of its draws.

use rayon::prelude::*;

use super::model::{Kinetics, Model};
use crate::diagnostics::Spread;
use crate::ensemble::Thinned;
use crate::kernel::{Layout, Memory};

/// Values kept over all cells, which take 256 MiB. Very many cells need more for [`MIN_SWEEPS`].
const VALUE_BUDGET: usize = 1 << 26;
const MIN_SWEEPS: usize = 4;
const MAX_WALKERS_KEPT: usize = 32;
/// Draws kept per unit of the target ESS. Thinning may leave half of them.
const DRAWS_PER_ESS: f64 = 4.0;

type Reading = fn(Kinetics<f64>) -> f64;

/// What is reported for each cell, by its logarithm.
const REPORTED: [(&str, Reading); 4] = [
    ("birth", |cell| cell.ln_birth),
    ("delay", |cell| cell.ln_delay),
    ("delay_sd", |cell| cell.ln_delay - cell.ln_shape / 2.0),
    ("shape", |cell| cell.ln_shape),
];

/// Thinned draws of every cell's parameters.
#[derive(Clone, Debug)]
pub struct CellEstimates {
    model: Model,
    death_rates: Vec<f64>,
    walkers: Vec<usize>,
    /// Rows ordered by cell, walker and coordinate.
    sweeps: Thinned<f32>,
}

impl CellEstimates {
    pub(super) fn new(model: &Model, death_rates: &[f64], layout: Layout, ess: f64) -> Self {
        let walkers: Vec<_> = (0..layout.walkers()).step_by(layout.walkers().div_ceil(MAX_WALKERS_KEPT)).collect();
        let row_length = death_rates.len() * walkers.len() * model.parameters.len();
        let wanted = (DRAWS_PER_ESS * ess) as usize / walkers.len();
        let sweeps = Thinned::new(row_length, wanted.min(VALUE_BUDGET / row_length).max(MIN_SWEEPS));
        Self { model: model.clone(), death_rates: death_rates.to_vec(), walkers, sweeps }
    }

    /// Counts a sweep, and fetches the `records` if it is one to keep.
    pub(super) fn record<'a, E>(&mut self, records: impl FnOnce() -> Result<&'a Memory, E>) -> Result<(), E> {
        if let Some(values) = self.sweeps.next_step() {
            values.extend(records()?.gather(&self.walkers, self.model.parameters.len()));
        }
        Ok(())
    }

    /// The parameters that have [`Self::draw`]s.
    pub fn drawn(&self) -> Vec<&'static str> {
        REPORTED.map(|(name, _)| name).into()
    }

    /// The parameters that have [`Self::spreads`]: those drawn, then those given.
    pub fn names(&self) -> Vec<&'static str> {
        [self.drawn(), vec!["death"]].concat()
    }

    /// The walkers whose draws were kept.
    pub fn walkers(&self) -> &[usize] {
        &self.walkers
    }

    /// The sweeps after warm-up whose draws were kept.
    pub fn sweeps(&self) -> Vec<usize> {
        (0..self.sweeps.rows()).map(|row| row * self.sweeps.spacing()).collect()
    }

    /// The number of draws of each cell. They are ordered by walker, then by sweep.
    pub fn draws(&self) -> usize {
        self.walkers.len() * self.sweeps.rows()
    }

    /// One draw of one parameter of one cell.
    pub fn draw(&self, parameter: usize, cell: usize, draw: usize) -> f64 {
        let (walker, sweep) = (draw / self.sweeps.rows(), draw % self.sweeps.rows());
        let first =
            ((sweep * self.death_rates.len() + cell) * self.walkers.len() + walker) * self.model.parameters.len();
        REPORTED[parameter].1(self.model.kinetics(|axis| f64::from(self.sweeps.values()[first + axis]))).exp()
    }

    /// For each cell, the spread of each parameter.
    pub fn spreads(&self) -> Vec<Vec<Spread>> {
        let of_cell = |(cell, &death_rate)| {
            let drawn = (0..REPORTED.len()).map(|parameter| {
                Spread::of(&mut Vec::from_iter((0..self.draws()).map(|draw| self.draw(parameter, cell, draw))))
            });
            drawn.chain([Spread::exactly(death_rate)]).collect()
        };
        self.death_rates.par_iter().enumerate().map(of_cell).collect()
    }
}
