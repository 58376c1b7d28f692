//! The walkers of a fit of cells by name, in the units of the results.

use rayon::prelude::*;

use super::fit::Reported;
use super::imaging::Knob;
use super::shared::{Axis, Population};
use super::sweep::Sampler;
use crate::ensemble::Positions;
use crate::error::Result;

impl Sampler<'_> {
    /// The shared coordinates that are fitted, and then the gains.
    fn shared_names(&self) -> Vec<String> {
        let axes = Axis::all(self.model).into_iter().map(|axis| self.job.quantity(Reported::Shared(axis)).name);
        axes.chain((1..=self.model.gains()).map(|frame| format!("gain[{frame}]"))).collect()
    }

    /// For each walker, the log of what it holds of a cell's parameter over what is reported.
    fn ln_units(&self, axis: usize) -> Vec<f64> {
        self.populations.iter().map(|one| self.model.parameters[axis].ln_unit(one.shared.ln_scale())).collect()
    }

    pub fn positions(&mut self) -> Result<Positions> {
        let (axes, walkers) = (Axis::all(self.model), Vec::from_iter(0..self.populations.len()));
        let value = |row: usize, population: &Population| match axes.get(row) {
            Some(&axis) => self.job.value(Reported::Shared(axis), population),
            None => population.shared.gains[row - axes.len()].exp(),
        };
        let column = |(row, name)| (name, self.populations.iter().map(|one| value(row, one)).collect());
        let mut positions = Positions {
            shared: self.shared_names().into_iter().enumerate().map(column).collect(),
            of_cells: Vec::new(),
        };
        for (axis, parameter) in self.model.parameters.iter().enumerate() {
            let (ln_units, mut values) = (self.ln_units(axis), Vec::new());
            self.swarm.records()?.gather_into(&walkers, axis..axis + 1, &mut values);
            values.par_chunks_mut(walkers.len()).for_each(|cell| {
                cell.iter_mut().zip(&ln_units).for_each(|(value, &ln_unit)| *value = (*value - ln_unit as f32).exp());
            });
            positions.of_cells.push((parameter.name().into(), values));
        }
        Ok(positions)
    }

    /// The inverse of [`Self::positions`].
    pub fn place(&mut self, positions: &Positions) -> Result<bool> {
        let (model, axes, walkers) = (self.model, Axis::all(self.model), self.populations.len());
        let names = Vec::from_iter(model.parameters.iter().map(|parameter| parameter.name()));
        let Some((columns, of_cells)) = positions.shared(&self.shared_names()).zip(positions.of_cells(&names)) else {
            return Ok(false);
        };
        for (walker, Population { shared, .. }) in self.populations.iter_mut().enumerate() {
            let (fitted, gains) = columns.split_at(axes.len());
            // The knobs come last, and the laws' units depend on the scale.
            for (&axis, column) in axes.iter().zip(fitted).rev() {
                *shared.at(axis) = match axis {
                    Axis::Knob(Knob::Offset) => column[walker],
                    Axis::Mean(law) => column[walker].ln() + model.parameters[law].ln_unit(shared.ln_scale()),
                    _ => column[walker].ln(),
                };
            }
            shared.gains.iter_mut().zip(gains).for_each(|(gain, column)| *gain = column[walker].ln());
        }
        for (axis, values) in of_cells.into_iter().enumerate() {
            let ln_units = self.ln_units(axis);
            self.swarm.records_mut()?.blocks_mut().zip(values.par_chunks(walkers)).for_each(|(mut records, cell)| {
                for (walker, value) in cell.iter().enumerate() {
                    let coordinate = value.max(f32::MIN_POSITIVE).ln() + ln_units[walker] as f32;
                    records.set(walker, model.record().proposal() + axis, coordinate);
                }
            });
        }
        self.start_from_proposals().map(|()| true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::Device;
    use crate::cells::{CellsJob, Observation, Options, Simulation};
    use crate::cluster::Ranks;
    use crate::ensemble::{Run, Settings};
    use crate::math::random::Seed;

    #[test]
    fn another_sampler_takes_up_the_positions() {
        let cells = Simulation { cells: 4, frames: 16, ..Simulation::default() }.run(Seed(1)).unwrap().cells().unwrap();
        let job =
            CellsJob::new(cells, Options { observation: Observation::Fluorescence, ..Options::default() }).unwrap();
        let (device, settings) = (Device::cpu(), Settings::with_seed(1));
        let layout = job.layout(&device, &settings).unwrap();
        let [mut one, mut other] =
            [1, 2].map(|seed| Sampler::new(&job, &device, layout, Seed(seed), Ranks::ALONE).unwrap());
        one.warm_up(&mut Run::unsaved(settings, &|_| ())).unwrap();
        let saved = one.positions().unwrap();
        assert!(saved.distance(&other.positions().unwrap()) > 0.1 && other.place(&saved).unwrap());
        assert!(saved.distance(&other.positions().unwrap()) < 1e-5);
        let mut pairs = one.populations.iter().zip(&other.populations);
        assert!(pairs.all(|(one, other)| (one.log_likelihood - other.log_likelihood).abs() < 0.01));
    }
}
