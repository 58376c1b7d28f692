//! The paper's data sets: the authors' files, or simulations like them.

use std::path::Path;

use super::Study;
use crate::cells::{CellTruth, Cells, Microscope, Simulated, SimulatedDelay, Simulation, Variation};
use crate::error::Result;
use crate::input::{Table, TraceOptions, Traces, read_death_rates, read_traces};

/// The paper's laws: Γ(8, 0.23) for births, Γ(9, 625) for deaths and Γ(7, 1) for a fixed delay.
pub(super) fn fixed_delays(cells: usize) -> Simulation {
    let law = |shape: f64, rate: f64| Variation { mean: shape / rate, cv: shape.sqrt().recip() };
    let (birth, death, delay) = (law(8.0, 0.23), law(9.0, 625.0), law(7.0, 1.0));
    Simulation { cells, frames: 101, birth, death, delay, delay_law: SimulatedDelay::Fixed, ..Simulation::default() }
}

/// Delays of mean 7 whose variance within a cell is about `variance`.
pub(super) fn distributed_delays(variance: f64, delay_law: SimulatedDelay) -> Simulation {
    let (delay, shape) = (Variation { mean: 7.0, cv: 0.18 }, Variation { mean: 49.0 / variance, cv: 0.13 });
    Simulation { delay, shape, delay_law, ..fixed_delays(40) }
}

impl Study {
    /// The simulation with fixed delays, or with gamma delays of this `variance`.
    pub(super) fn population(&self, variance: Option<f64>) -> Result<Simulated> {
        let Some(folder) = &self.folder else {
            let simulation = variance.map_or(fixed_delays(40), |one| distributed_delays(one, SimulatedDelay::Gamma));
            return simulation.run(self.settings.seed);
        };
        let folder = folder.join(variance.map_or("fixed".into(), |variance| format!("variance-{variance}")));
        let traces = traces(&folder.join("subsampled.csv"))?;
        let column = |name: &str| read_death_rates(&Table::read(&folder.join(format!("{name}.csv")))?, traces.names());
        let (births, deaths) = (column("A")?, column("B")?);
        let (delays, shapes) = if variance.is_some() {
            let shapes = column("alpha")?;
            (shapes.iter().zip(column("beta")?).map(|(shape, rate)| shape / rate).collect(), shapes)
        } else {
            (column("delay")?, vec![f64::INFINITY; traces.cells()])
        };
        let of_cell = |cell: usize| {
            let (birth, death, delay, shape) = (births[cell], deaths[cell], delays[cell], shapes[cell]);
            CellTruth { birth, death, delay, shape, onset: 0.0, basal: 0.0, decay: 0.0 }
        };
        Ok(Simulated { truth: (0..traces.cells()).map(of_cell).collect(), traces })
    }

    /// YFP experiment 1 or 2. Its stand-in has a mean delay of 6 and the noise of a microscope.
    pub(super) fn experiment(&self, number: usize) -> Result<Cells> {
        if let Some(folder) = &self.folder {
            let traces = traces(&folder.join(format!("yfp/YFP{number}.csv")))?;
            let rates = read_death_rates(&Table::read(&folder.join(format!("yfp/B{number}.csv")))?, traces.names())?;
            return Cells::new(traces, Some(rates));
        }
        let (cells, birth) = if number == 1 { (39, 33.0) } else { (29, 20.0) };
        let simulation = Simulation {
            cells,
            frames: 22,
            birth: Variation { mean: birth, cv: 0.5 },
            delay: Variation { mean: 6.0, cv: 0.2 },
            microscope: Microscope { noise_cv: 0.01, frame_noise: 0.04, clips: true, ..Microscope::default() },
            ..Simulation::default()
        };
        let cells =
            simulation.run(crate::math::random::Seed(self.settings.seed.0.wrapping_add(number as u64)))?.cells()?;
        cells.converted(0.0, 1.0)
    }
}

fn traces(path: &Path) -> Result<Traces> {
    Ok(read_traces(&Table::read(path)?, &TraceOptions::default())?.0)
}
