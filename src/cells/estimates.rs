//! What a fit says about each cell, within a bounded memory.

use rayon::prelude::*;

use super::CellsJob;
use super::imaging::{Knob, Knobs};
use super::model::{Model, Parameter};
use super::moments::Moments;
use super::shared::Population;
use crate::backend::Swarm;
use crate::checkpoint::{Archive, Kept};
use crate::cluster::Ranks;
use crate::diagnostics::Spread;
use crate::ensemble::{Settings, Thinned};
use crate::error::Result;

/// Values kept over all cells, which take 64 MiB. Very many cells need more for [`MIN_SWEEPS`].
const VALUE_BUDGET: usize = 1 << 24;
const MIN_SWEEPS: usize = 4;
const MAX_WALKERS_KEPT: usize = 32;
const MIN_WALKERS_KEPT: usize = 8;
/// Sweeps between additions to the running moments: until they hold as many draws as the target ESS, and after.
const MOMENT_SPACINGS: [usize; 2] = [4, 16];
/// Draws kept per unit of the target ESS. Thinning may leave half of them.
const DRAWS_PER_ESS: f64 = 4.0;

/// What is reported of each cell. Its logarithm is linear in the cell's coordinates and the log scale.
#[derive(Clone, Debug)]
struct Column {
    name: &'static str,
    weights: Vec<f32>,
    scale_weight: f32,
}

impl Column {
    fn log_value(&self, coordinate: impl Fn(usize) -> f32, ln_scale: f64) -> f32 {
        let terms = self.weights.iter().enumerate().map(|(axis, weight)| weight * coordinate(axis));
        terms.sum::<f32>() + self.scale_weight * ln_scale as f32
    }
}

/// The names of what a model reports of each cell, and their logarithms at a `position`, in walkers' units.
pub(super) fn cell_values(model: &Model, position: impl Fn(usize) -> f64) -> Vec<(&'static str, f64)> {
    let ln_delay = model.ln_delay([position(1), position(2.min(model.parameters.len() - 1))]);
    let mut values = vec![("birth", position(0)), ("delay", ln_delay)];
    values.extend(model.axis(Parameter::Shape).map(|shape| ("delay_sd", ln_delay - position(shape) / 2.0)));
    values.extend((2..model.parameters.len()).map(|axis| (model.parameters[axis].name(), position(axis))));
    values
}

/// Thinned draws of every cell's parameters, and of the imaging that went with them.
#[derive(Clone, Debug)]
pub struct CellEstimates {
    columns: Vec<Column>,
    cells: usize,
    dimensions: usize,
    death_rates: Option<Vec<f64>>,
    walkers: Vec<usize>,
    /// Rows ordered by cell, walker and coordinate.
    sweeps: Thinned<f32>,
    /// Rows ordered by walker, with its knobs and then its gains.
    imaging: Thinned<f64>,
    imaging_size: usize,
    /// Where the budget leaves too few draws for the target ESS: moments, and that ESS.
    moments: Option<(Moments, f64)>,
}

impl Kept for CellEstimates {
    fn keep(&mut self, archive: &mut Archive) -> Result<()> {
        self.sweeps.keep_rows(archive)?;
        self.imaging.keep_rows(archive)?;
        self.moments.iter_mut().try_for_each(|(moments, _)| moments.keep(archive))
    }
}

impl CellEstimates {
    /// For the cells that `swarm` holds, until [`Self::joined`].
    pub(super) fn new(job: &CellsJob, swarm: &Swarm, ess: f64) -> Self {
        let (layout, held) = (swarm.layout(), swarm.share().blocks.len());
        let (model, cells, dimensions) = (&job.model, job.cells.traces().cells(), job.model.parameters.len());
        let affordable = VALUE_BUDGET / (cells * dimensions);
        let spacing = layout.walkers().div_ceil((affordable / MIN_SWEEPS).clamp(MIN_WALKERS_KEPT, MAX_WALKERS_KEPT));
        let walkers: Vec<_> = (0..layout.walkers()).step_by(spacing).collect();
        let (row_length, imaging_size) = (cells * walkers.len() * dimensions, Knob::ALL.len() + model.gains());
        let wanted = (DRAWS_PER_ESS * ess) as usize / walkers.len();
        let capacity = wanted.min(VALUE_BUDGET / row_length.max(walkers.len() * imaging_size)).max(MIN_SWEEPS);
        let along: Vec<_> = (0..dimensions).map(|axis| cell_values(model, |other| f64::from(other == axis))).collect();
        let per_scale = cell_values(model, |axis| -model.parameters[axis].ln_unit(1.0));
        let column = |(index, (name, scale_weight)): (usize, (_, f64))| Column {
            name,
            weights: along.iter().map(|values| values[index].1 as f32).collect(),
            scale_weight: scale_weight as f32,
        };
        // The default ESS decides, so that a run that is extended keeps what it began with.
        let is_short = (affordable as f64) < DRAWS_PER_ESS * Settings::DEFAULT_ESS;
        Self {
            moments: is_short.then(|| (Moments::new(held, per_scale.len()), ess)),
            columns: per_scale.into_iter().enumerate().map(column).collect(),
            cells,
            dimensions,
            death_rates: job.cells.death_rates().map(Vec::from),
            sweeps: Thinned::new(row_length / cells * held, capacity),
            imaging: Thinned::new(walkers.len() * imaging_size, capacity),
            imaging_size,
            walkers,
        }
    }

    /// Counts a sweep, and fetches the `swarm`'s records if it is one to keep.
    pub(super) fn record(&mut self, populations: &[Population], swarm: &mut Swarm) -> Result<()> {
        if let Some((moments, ess)) = &mut self.moments
            && self.sweeps.steps().is_multiple_of(MOMENT_SPACINGS[usize::from(moments.draws() as f64 >= *ess)])
        {
            let memory = swarm.records()?;
            let places = Vec::from_iter((0..populations.len()).map(|walker| memory.shape.layout.locate(walker)));
            moments.add(populations.len(), |cell, column, walker| {
                let coordinate = |axis| memory.at(cell, places[walker], axis);
                self.columns[column].log_value(coordinate, populations[walker].shared.ln_scale())
            });
        }
        if let Some(values) = self.imaging.next_step() {
            let kept = self.walkers.iter().map(|&walker| &populations[walker].shared);
            values.extend(kept.flat_map(|shared| shared.knobs.iter().chain(&shared.gains)));
        }
        if let Some(values) = self.sweeps.next_step() {
            swarm.records()?.gather_into(&self.walkers, 0..self.dimensions, values);
        }
        Ok(())
    }

    /// Takes in the other ranks' cells.
    pub(super) fn joined(mut self, ranks: Ranks) -> Self {
        if ranks.count() > 1 {
            self.sweeps.widen_rows(|row, all| ranks.gather(row, all));
            self.moments.iter_mut().for_each(|(moments, _)| moments.join(ranks));
        }
        self
    }

    /// The parameters that have [`Self::draws_of`].
    pub fn drawn(&self) -> Vec<&'static str> {
        self.columns.iter().map(|column| column.name).collect()
    }

    /// The parameters that have [`Self::spreads`]: those drawn, then those given.
    pub fn names(&self) -> Vec<&'static str> {
        self.drawn().into_iter().chain(self.death_rates.as_ref().map(|_| "death")).collect()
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

    /// At most `most` draws, spread over the walkers and the sweeps.
    pub(super) fn some_draws(&self, most: usize) -> Vec<usize> {
        let (count, sweeps) = (most.min(self.draws()), self.sweeps.rows());
        (0..count).map(|pick| pick % self.walkers.len() * sweeps + pick * sweeps / count).collect()
    }

    /// A cell's coordinates in one draw.
    pub(super) fn position(&self, cell: usize, draw: usize) -> Vec<f64> {
        let (walker, sweep) = (draw / self.sweeps.rows(), draw % self.sweeps.rows());
        self.coordinates(cell, walker, sweep).iter().map(|&coordinate| f64::from(coordinate)).collect()
    }

    /// The knobs and the log gains in one draw.
    pub(super) fn imaging(&self, draw: usize) -> (&Knobs, &[f64]) {
        let (walker, sweep) = (draw / self.sweeps.rows(), draw % self.sweeps.rows());
        let values = &self.imaging.values()[(sweep * self.walkers.len() + walker) * self.imaging_size..];
        values[..self.imaging_size].split_first_chunk().expect("a row starts with the knobs")
    }

    fn coordinates(&self, cell: usize, walker: usize, sweep: usize) -> &[f32] {
        let first = ((sweep * self.cells + cell) * self.walkers.len() + walker) * self.dimensions;
        &self.sweeps.values()[first..first + self.dimensions]
    }

    fn value(&self, parameter: usize, cell: usize, walker: usize, sweep: usize) -> f32 {
        let ln_scale =
            self.imaging.values()[(sweep * self.walkers.len() + walker) * self.imaging_size + Knob::Scale as usize];
        let coordinates = self.coordinates(cell, walker, sweep);
        self.columns[parameter].log_value(|axis| coordinates[axis], ln_scale).exp()
    }

    /// One draw of one of the [`Self::names`], in every cell.
    pub fn over_cells(&self, parameter: usize, draw: usize) -> impl Iterator<Item = f32> {
        let (walker, sweep) = (draw / self.sweeps.rows(), draw % self.sweeps.rows());
        (0..self.cells).map(move |cell| match &self.death_rates {
            Some(rates) if parameter == self.columns.len() => rates[cell] as f32,
            _ => self.value(parameter, cell, walker, sweep),
        })
    }

    /// All draws of one parameter of one cell.
    pub fn draws_of(&self, parameter: usize, cell: usize) -> Vec<f64> {
        let sweeps = self.sweeps.rows();
        let mut values = vec![0.0; self.draws()];
        // A cell's walkers lie together, and its sweeps far apart.
        for sweep in 0..sweeps {
            for walker in 0..self.walkers.len() {
                values[walker * sweeps + sweep] = f64::from(self.value(parameter, cell, walker, sweep));
            }
        }
        values
    }

    /// For each cell, the spread of each parameter.
    pub fn spreads(&self) -> Vec<Vec<Spread>> {
        let of_cell = |cell| {
            let drawn = (0..self.columns.len()).map(|parameter| match &self.moments {
                Some((moments, _)) => moments.spread(cell, parameter),
                None => Spread::of(&mut self.draws_of(parameter, cell)),
            });
            drawn.chain(self.death_rates.as_ref().map(|rates| Spread::exactly(rates[cell]))).collect()
        };
        (0..self.cells).into_par_iter().map(of_cell).collect()
    }
}
