//! The population's predictive laws, as cells that it might produce next.

use rand::RngExt;

use super::Use;
use crate::cells::estimates::cell_values;
use crate::cells::fit::Reported;
use crate::cells::imaging::Knob;
use crate::cells::model::Parameter;
use crate::cells::shared::Axis;
use crate::cells::{CellsFit, CellsJob, Pooling, SimulatedDelay, Variation};
use crate::diagnostics::Spread;
use crate::math::random::Seed;

/// Enough to know a divergence between two fits to about 0.01.
const COUNT: usize = 4000;

/// Cells drawn from the laws of as many posterior draws. With no laws, the observed cells stand in.
#[derive(Clone, Debug)]
pub struct NewCells {
    /// The parameters, then `pooled_delay`: one delay of one molecule in that cell.
    pub names: Vec<&'static str>,
    /// A row per cell.
    pub rows: Vec<Vec<f64>>,
}

impl NewCells {
    pub(super) fn new(job: &CellsJob, fit: &CellsFit, seed: Seed) -> Self {
        let (model, series, reported) = (&job.model, fit.posterior.draws.series(), job.reported());
        let drawn = |wanted: Axis| {
            reported
                .iter()
                .position(|one| matches!(one, Reported::Shared(axis) if *axis == wanted))
                .map(|at| series[at].values)
        };
        let laws: Vec<_> =
            (0..model.parameters.len()).map(|law| drawn(Axis::Mean(law)).zip(drawn(Axis::Cv(law)))).collect();
        let random = &mut Use::NewCells.stream(seed, 0);
        let new_cell = |_| {
            let cell = random.random_range(0..job.cells.traces().cells());
            let position: Vec<f64> = if model.options.pooling == Pooling::Hierarchical {
                let draw = random.random_range(0..series[0].values.len());
                let laws = laws.iter().flatten().map(|(means, cvs)| Variation { mean: means[draw], cv: cvs[draw] });
                laws.map(|law| law.draw(random).max(1e-30).ln()).collect()
            } else {
                let draw = random.random_range(0..fit.cells.draws());
                let ln_scale = fit.cells.imaging(draw).0[Knob::Scale as usize];
                let held = fit.cells.position(cell, draw).into_iter().zip(&model.parameters);
                held.map(|(coordinate, parameter)| coordinate - parameter.ln_unit(ln_scale)).collect()
            };
            let mut row: Vec<f64> =
                cell_values(model, |axis| position[axis]).iter().map(|(_, log)| log.exp()).collect();
            let shape = model.axis(Parameter::Shape).map_or(f64::INFINITY, |axis| position[axis].exp());
            let delay = SimulatedDelay::from(model.options.delay).sampler(row[1], shape)(random);
            row.extend(job.cells.death_rates().map(|rates| rates[cell]).into_iter().chain([delay]));
            row
        };
        Self { names: [fit.cells.names(), vec!["pooled_delay"]].concat(), rows: (0..COUNT).map(new_cell).collect() }
    }

    /// The draws of the quantity with this name.
    pub fn column(&self, name: &str) -> Vec<f64> {
        let column = self.names.iter().position(|&one| one == name);
        column.map_or_default(|column| self.rows.iter().map(|row| row[column]).collect())
    }

    /// The spread of each quantity.
    pub fn spreads(&self) -> impl Iterator<Item = (&'static str, Spread)> {
        self.names.iter().map(|&name| (name, Spread::of(&mut self.column(name))))
    }
}
