//! Fits each cell's guide to log-likelihoods that warm-up has already computed.

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::guide::GuideTable;
use super::model::Model;
use super::population::{Law, LawOnDevice};
use super::ridge::Ridge;
use crate::backend::Swarm;
use crate::ensemble::{Gaussian, Record};
use crate::kernel::Memory;

/// Values held over all cells, which take 512 MiB.
const VALUE_BUDGET: usize = 1 << 27;
/// More points than this no longer improve a guide.
const ENOUGH_POINTS: usize = 512;
/// Walkers in equilibrium seldom score this many nats under the best, even in a plateau.
const STRAGGLER_NATS: f64 = 12.0;
/// In nats squared. A cell with cliffs or with several modes misses its quadratic by more.
const TRUSTED_MISFIT: f64 = 0.3;
/// With fewer cells, joint moves take long steps, and gain from carrying even those.
const MANY_CELLS: usize = 100;
/// A guide's law is at least this precise, along any direction, relative to the points that it is fitted to.
const LEAST_PRECISION: f64 = 0.2;

/// States of all cells, gathered from a few sweeps.
#[derive(serde::Serialize, serde::Deserialize)]
pub(super) struct Observations {
    record: Record,
    /// The row at which the state of interest starts.
    first_row: usize,
    cells: usize,
    walkers: Vec<usize>,
    /// Each by cell, walker and row of the state.
    sweeps: Vec<Vec<f32>>,
    laws: Vec<Vec<Law>>,
}

impl Observations {
    pub fn new(record: Record, first_row: usize, cells: usize, walkers: usize) -> Self {
        let walkers = (0..walkers).step_by(walkers.div_ceil(ENOUGH_POINTS)).collect();
        Self { record, first_row, cells, walkers, sweeps: Vec::new(), laws: Vec::new() }
    }

    /// How many sweeps are worth gathering.
    pub fn sweeps_wanted(&self) -> usize {
        let affordable = VALUE_BUDGET / (self.cells * self.walkers.len() * self.record.proposal());
        ENOUGH_POINTS.div_ceil(self.walkers.len()).min(affordable).max(1)
    }

    /// The memory that those sweeps take for each cell.
    pub fn bytes_per_cell(&self) -> usize {
        self.sweeps_wanted() * self.walkers.len() * self.record.proposal() * size_of::<f32>()
    }

    /// Gathers the current sweep, in which each walker has these `laws`.
    pub fn gather(&mut self, memory: &Memory, laws: impl Fn(usize) -> Vec<Law>) {
        let mut values = Vec::new();
        memory.gather_into(&self.walkers, self.first_row..self.first_row + self.record.proposal(), &mut values);
        self.sweeps.push(values);
        self.laws.extend(self.walkers.iter().map(|&walker| laws(walker)));
    }

    /// Fits all guides into the `swarm`'s tables. Returns the share of cells whose walkers are still on their way.
    pub fn fit(&self, model: &Model, swarm: &mut Swarm) -> f64 {
        let (table, ranks, tables) = (GuideTable::of(model), swarm.share().ranks, swarm.tables_mut());
        let on_device = |law: &Law| LawOnDevice { shape: law.shape(), ln_mean: law.ln_mean };
        let laws: Vec<Vec<_>> = self.laws.iter().map(|laws| laws.iter().map(on_device).collect()).collect();
        let (rows, walkers) = (self.record.proposal(), self.walkers.len());
        let unsettled = tables.par_chunks_mut(table.entries()).enumerate().filter_map(|(cell, guide)| {
            let values = self.sweeps.iter().flat_map(|sweep| &sweep[cell * walkers * rows..][..walkers * rows]);
            let states = DMatrix::from_iterator(rows, laws.len(), values.map(|&value| f64::from(value)));
            let is_settled = fit_cell(&states, &laws, model, guide);
            if self.cells < MANY_CELLS {
                guide[table.trust()] = 1.0;
            }
            (!is_settled).then_some(())
        });
        let mut count = [unsettled.count() as f64];
        ranks.sum(&mut count);
        count[0] / self.cells as f64
    }
}

/// Fits one guide to `states`, a column each. Returns whether they look like draws from the posterior.
fn fit_cell(states: &DMatrix<f64>, laws: &[Vec<LawOnDevice<f64>>], model: &Model, guide: &mut [f32]) -> bool {
    let (table, dimensions) = (GuideTable::of(model), model.parameters.len());
    let log_posteriors: Vec<f64> = (states.column_iter().zip(laws))
        .map(|(state, laws)| {
            state[dimensions] + (0..dimensions).map(|axis| model.cell_prior(axis, laws[axis], state[axis])).sum::<f64>()
        })
        .collect();
    let mut ranked = log_posteriors.clone();
    ranked.sort_unstable_by(|one, other| other.total_cmp(one));
    let (best, median) = (ranked[0], ranked[ranked.len() / 2]);
    let reach = STRAGGLER_NATS + dimensions.saturating_sub(3) as f64;
    let cutoff = best - reach.max(2.0 * (best - median));
    let kept: Vec<usize> = (0..ranked.len()).filter(|&point| log_posteriors[point] >= cutoff).collect();
    let states = states.select_columns(&kept);

    let positions = states.rows(0, dimensions).into_owned();
    let (gradient, curvature, misfit) = quadratic_fit(model, &positions, &states.row(dimensions).transpose(), &laws[0]);
    let centre = positions.column_mean();
    guide[table.trust()] = f32::from(misfit <= TRUSTED_MISFIT && ranked[ranked.len() - 1] > best - 2.0 * reach);
    for row in 0..dimensions {
        guide[table.centre(row)] = centre[row] as f32;
        guide[table.gradient(row)] = gradient[row] as f32;
        for column in 0..=row {
            guide[table.curvature(row, column)] = curvature[(row, column)] as f32;
        }
    }
    best - ranked[ranked.len() * 7 / 8] < reach
}

/// The gradient and the curvature, made concave, of the least-squares quadratic about the mean of the `positions`,
/// and the variance of the heights about it. With an onset, it is a quadratic in straight coordinates.
fn quadratic_fit(
    model: &Model,
    positions: &DMatrix<f64>,
    heights: &DVector<f64>,
    laws: &[LawOnDevice<f64>],
) -> (DVector<f64>, DMatrix<f64>, f64) {
    // Keeps the fit defined when walkers coincide.
    const DAMPING: f64 = 1e-6;
    let dimensions = positions.nrows();
    let (mut straight, mut centre) = (positions.clone(), positions.column_mean());
    if let Some(ridge) = Ridge::of(model) {
        let points = straight.as_mut_slice().chunks_mut(dimensions);
        points.chain([centre.as_mut_slice()]).for_each(|point| _ = ridge.straighten(point));
    }
    let cloud = Gaussian::fit(&straight);
    let (whitening, standard) = (cloud.whitening(), cloud.standardize_all(&straight));
    let pairs: Vec<_> = (0..dimensions).flat_map(|row| (0..=row).map(move |column| (row, column))).collect();
    let terms = dimensions + pairs.len();
    let mut design = DMatrix::from_fn(positions.ncols(), terms, |point, term| match term.checked_sub(dimensions) {
        None => standard[(term, point)],
        Some(pair) => standard[(pairs[pair].0, point)] * standard[(pairs[pair].1, point)],
    });
    design.column_iter_mut().for_each(|mut term| term.add_scalar_mut(-term.mean()));
    let normal = design.tr_mul(&design) + DMatrix::identity(terms, terms) * DAMPING;
    let heights = heights.add_scalar(-heights.mean());
    let moments = design.tr_mul(&heights);
    let coefficients = normal.cholesky().map_or_else(|| DVector::zeros(terms), |normal| normal.solve(&moments));

    let misfit =
        (heights.norm_squared() - moments.dot(&coefficients)) / heights.len().saturating_sub(terms + 1).max(1) as f64;

    let mut curvature = DMatrix::zeros(dimensions, dimensions);
    for (&(row, column), coefficient) in pairs.iter().zip(coefficients.iter().skip(dimensions)) {
        curvature[(row, column)] -= coefficient;
        curvature[(column, row)] -= coefficient;
    }
    let mut spectrum = curvature.symmetric_eigen();
    spectrum.eigenvalues.apply(|value| *value = f64::max(*value, 0.0));
    // Points that stay far closer together than the laws would keep them are held by something that the fit missed.
    let mut of_laws = positions * standard.transpose() / (positions.ncols().max(2) - 1) as f64;
    of_laws.row_iter_mut().zip(laws).for_each(|(mut row, law)| row *= law.shape.sqrt());
    let (mut curvature, of_laws) = (spectrum.recompose(), of_laws.tr_mul(&of_laws));
    let mut spectrum = (&curvature + of_laws).symmetric_eigen();
    spectrum.eigenvalues.apply(|value| *value = f64::max(LEAST_PRECISION - *value, 0.0));
    curvature += spectrum.recompose();
    let gradient = coefficients.rows(0, dimensions) - &curvature * cloud.standardize(&centre);
    (whitening.tr_mul(&gradient), whitening.tr_mul(&curvature) * &whitening, misfit)
}
