//! The walkers of a fit of a network by name, in the units of the results.

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::model::Model;
use super::warm_up::Sampler;
use crate::ensemble::Positions;
use crate::error::Result;

/// The rows of the summary: each law's mean and cv, and then the shared parameters.
pub(super) fn reported_names(Model { network, .. }: &Model) -> Vec<String> {
    let laws = network.per_cell.iter().flat_map(|one| [format!("{}_mean", one.name), format!("{}_cv", one.name)]);
    laws.chain(network.shared.names.clone()).collect()
}

/// Their values in each of `states`.
pub(super) fn reported(model: &Model, states: &DMatrix<f64>) -> DMatrix<f64> {
    let shared = model.network.shared.values(states);
    states.map_with_location(|row, walker, _| match row.checked_sub(2 * model.per_cell) {
        Some(axis) => shared[(axis, walker)],
        None => states[(state_row(model, row), walker)].exp(),
    })
}

/// Where a state has the logarithm of one of the laws' rows of the summary.
fn state_row(model: &Model, row: usize) -> usize {
    model.shared + row % 2 * model.per_cell + row / 2
}

impl Sampler<'_> {
    /// Every walker's state.
    pub fn states(&self) -> DMatrix<f64> {
        let columns = Vec::from_iter(self.teams.iter().flat_map(|team| team.states.column_iter()));
        DMatrix::from_columns(&columns)
    }

    pub fn positions(&mut self, model: &Model) -> Result<Positions> {
        let values = reported(model, &self.states());
        let rows = values.row_iter().map(|row| row.iter().copied().collect());
        let memories = self.teams.iter_mut().map(|team| team.swarm.records()).collect::<Result<Vec<_>>>()?;
        let (cells, walkers, size) = (memories[0].data.blocks(), values.ncols(), values.ncols() / memories.len());
        let of_axis = |axis: usize| {
            let value = |at: usize| memories[at % walkers / size].get(at / walkers, at % size, axis).exp();
            (model.network.per_cell[axis].name.clone(), (0..cells * walkers).into_par_iter().map(value).collect())
        };
        Ok(Positions {
            shared: reported_names(model).into_iter().zip(rows).collect(),
            of_cells: (0..model.per_cell).map(of_axis).collect(),
        })
    }

    /// The inverse of [`Self::positions`].
    pub fn place(&mut self, model: &Model, positions: &Positions) -> Result<bool> {
        let names = Vec::from_iter(model.network.per_cell.iter().map(|one| &one.name));
        let Some((columns, of_cells)) = positions.shared(&reported_names(model)).zip(positions.of_cells(&names)) else {
            return Ok(false);
        };
        let ((laws, shared), walkers) = (columns.split_at(2 * model.per_cell), columns[0].len());
        let values = DMatrix::from_fn(model.shared, walkers, |axis, walker| shared[axis][walker]);
        let mut states = model.network.shared.coordinates(&values).resize_vertically(columns.len(), 0.0);
        for (row, column) in laws.iter().enumerate() {
            states.row_mut(state_row(model, row)).iter_mut().zip(*column).for_each(|(log, value)| *log = value.ln());
        }
        let size = walkers / self.teams.len();
        for (first, team) in (0..).step_by(size).zip(&mut self.teams) {
            team.states = states.columns(first, size).into_owned();
            team.swarm.records_mut()?.blocks_mut().enumerate().for_each(|(cell, mut records)| {
                for (axis, values) in of_cells.iter().enumerate() {
                    for (walker, value) in values[cell * walkers + first..][..size].iter().enumerate() {
                        records.set(walker, model.record().proposal() + axis, value.max(f32::MIN_POSITIVE).ln());
                    }
                }
            });
            team.start_from_proposals(&self.tuning)?;
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::Device;
    use crate::ensemble::{Run, Settings};
    use crate::formula::Document;
    use crate::kernel::Layout;
    use crate::math::random::Seed;
    use crate::network::{Network, NetworkJob, Options, Simulation};

    #[test]
    fn another_sampler_takes_up_the_positions() {
        let text = include_str!("../../examples/networks/birth_death.toml");
        let network = Network::compile(Document::from_text("network", text)).unwrap();
        let mut simulation = Simulation::new(&network).unwrap();
        simulation.cells = 4;
        let traces = simulation.run(Seed(1)).unwrap().traces;
        let (job, device) = (NetworkJob::new(network, traces, Options::default()).unwrap(), Device::cpu());
        let [mut one, mut other] = [1, 2].map(|seed| {
            let mut sampler = Sampler::new(&job, &device, Layout::new(4, 64), Seed(seed)).unwrap();
            sampler.warm_up(&mut Run::unsaved(Settings::with_seed(seed), &|_| ())).unwrap();
            sampler
        });
        let model = &job.problem.model;
        let saved = one.positions(model).unwrap();
        assert!(saved.distance(&other.positions(model).unwrap()) > 0.1 && other.place(model, &saved).unwrap());
        assert!(saved.distance(&other.positions(model).unwrap()) < 1e-5 && other.against_f64().unwrap().is_precise());
    }
}
