//! What a fit says about each cell, from a bounded number of its draws.

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::NetworkJob;
use super::team::Team;
use crate::checkpoint::{Archive, Kept};
use crate::diagnostics::Spread;
use crate::ensemble::Thinned;
use crate::error::Result;
use crate::kernel::Layout;

/// Values kept over all cells, which take 64 MiB. Very many cells need more for [`MIN_SWEEPS`].
const VALUE_BUDGET: usize = 1 << 24;
const MIN_SWEEPS: usize = 4;
const MAX_WALKERS_KEPT: usize = 32;
/// Draws kept per unit of the target ESS. Thinning may leave half of them.
const DRAWS_PER_ESS: f64 = 4.0;

/// Thinned draws of every cell's parameters, and of the summary's quantities that went with them.
///
/// Draws are ordered by walker, then by sweep.
#[derive(Clone, Debug)]
pub struct Estimates {
    /// The per-cell parameters.
    pub names: Vec<String>,
    /// The walkers whose draws were kept.
    pub walkers: Vec<usize>,
    cells: usize,
    quantities: usize,
    sweeps: Thinned<usize>,
    /// Rows ordered by walker, with its quantities and then each cell's parameters.
    values: Thinned<f32>,
}

impl Kept for Estimates {
    fn keep(&mut self, archive: &mut Archive) -> Result<()> {
        self.sweeps.keep_rows(archive)?;
        self.values.keep_rows(archive)
    }
}

impl Estimates {
    pub(super) fn new(job: &NetworkJob, layout: Layout, ess: f64) -> Self {
        let (model, cells) = (&job.problem.model, job.problem.data.blocks());
        let walkers: Vec<_> = (0..layout.walkers()).step_by(layout.walkers().div_ceil(MAX_WALKERS_KEPT)).collect();
        let quantities = model.shared + 2 * model.per_cell;
        let row_length = walkers.len() * (quantities + cells * model.per_cell);
        let capacity = ((DRAWS_PER_ESS * ess) as usize / walkers.len()).min(VALUE_BUDGET / row_length).max(MIN_SWEEPS);
        let names = model.network.per_cell.iter().map(|parameter| parameter.name.clone()).collect();
        Self {
            names,
            walkers,
            cells,
            quantities,
            sweeps: Thinned::new(1, capacity),
            values: Thinned::new(row_length, capacity),
        }
    }

    pub(super) fn most_bytes(&self) -> usize {
        self.values.most_bytes()
    }

    /// Counts a `sweep` that left these `quantities`, and fetches the cells if it is one to keep.
    pub(super) fn record(&mut self, sweep: usize, quantities: &DMatrix<f64>, teams: &mut [Team]) -> Result<()> {
        let (Some(sweeps), Some(values)) = (self.sweeps.next_step(), self.values.next_step()) else { return Ok(()) };
        sweeps.push(sweep);
        let team_size = quantities.ncols() / teams.len();
        for &walker in &self.walkers {
            values.extend(quantities.column(walker).iter().map(|&value| value as f32));
            let logs = teams[walker / team_size].swarm.records()?.gather(&[walker % team_size], self.names.len());
            values.extend(logs.into_iter().map(f32::exp));
        }
        Ok(())
    }

    /// The sweeps after warm-up whose draws were kept.
    pub fn sweeps(&self) -> &[usize] {
        self.sweeps.values()
    }

    /// The number of draws.
    pub fn draws(&self) -> usize {
        self.walkers.len() * self.sweeps.rows()
    }

    /// At most `most` draws, spread over the walkers and the sweeps.
    pub(super) fn some_draws(&self, most: usize) -> Vec<usize> {
        let (count, sweeps) = (most.min(self.draws()), self.sweeps.rows());
        (0..count).map(|pick| pick % self.walkers.len() * sweeps + pick * sweeps / count).collect()
    }

    /// The summary's quantities in one draw, and all cells' parameters.
    pub(super) fn draw(&self, draw: usize) -> (&[f32], &[f32]) {
        let (walker, sweep) = (draw / self.sweeps.rows(), draw % self.sweeps.rows());
        let length = self.quantities + self.cells * self.names.len();
        self.values.values()[(sweep * self.walkers.len() + walker) * length..][..length].split_at(self.quantities)
    }

    /// The shared parameters and then a cell's own, in one draw.
    pub(super) fn parameters(&self, cell: usize, draw: usize) -> Vec<f64> {
        let ((quantities, own), size) = (self.draw(draw), self.names.len());
        quantities[2 * size..].iter().chain(&own[cell * size..][..size]).map(|&value| f64::from(value)).collect()
    }

    /// One draw of one of the [`Self::names`], in every cell.
    pub fn over_cells(&self, parameter: usize, draw: usize) -> impl Iterator<Item = f32> {
        self.draw(draw).1[parameter..].iter().step_by(self.names.len()).copied()
    }

    /// For each cell, the spread of each parameter.
    pub fn spreads(&self) -> Vec<Vec<Spread>> {
        let spread =
            |at: usize| Spread::of(&mut Vec::from_iter((0..self.draws()).map(|draw| f64::from(self.draw(draw).1[at]))));
        let size = self.names.len();
        (0..self.cells).into_par_iter().map(|cell| (cell * size..(cell + 1) * size).map(spread).collect()).collect()
    }
}
