//! `lagwalk simulate cells`.

use std::path::PathBuf;

use lagwalk::cells::{DelayLaw, Simulation, Variation};
use lagwalk::error::Result;
use lagwalk::store::{Folder, SIMULATED_CELL_FILES, write_simulated_cells};
use serde_json::json;

use super::Ending;
use super::fit::SeedFlag;
use super::show::note;

#[derive(clap::Args)]
pub struct Args {
    /// The number of cells
    #[arg(long, value_name = "N", default_value_t = Simulation::default().cells)]
    cells: usize,
    /// The number of frames, the first at time 0
    #[arg(long, value_name = "N", default_value_t = Simulation::default().frames)]
    frames: usize,
    /// The time between frames
    #[arg(long, value_name = "STEP", default_value_t = Simulation::default().dt)]
    dt: f64,
    /// How the delay varies between the births of one cell
    #[arg(long, value_enum, default_value_t)]
    delay: DelayLaw,
    /// Births started per unit of time
    #[arg(long, value_name = "RATE", default_value_t = Simulation::default().birth.mean)]
    birth_mean: f64,
    /// Its coefficient of variation between cells; 0 makes them alike
    #[arg(long, value_name = "CV", default_value_t = Simulation::default().birth.cv)]
    birth_cv: f64,
    /// Deaths per molecule and unit of time
    #[arg(long, value_name = "RATE", default_value_t = Simulation::default().death.mean)]
    death_mean: f64,
    /// Its coefficient of variation between cells
    #[arg(long, value_name = "CV", default_value_t = Simulation::default().death.cv)]
    death_cv: f64,
    /// The mean delay; 0 for none
    #[arg(long, value_name = "TIME", default_value_t = Simulation::default().delay.mean)]
    delay_mean: f64,
    /// Its coefficient of variation between cells
    #[arg(long, value_name = "CV", default_value_t = Simulation::default().delay.cv)]
    delay_cv: f64,
    /// The delay's shape, (mean/sd)²
    #[arg(long, value_name = "SHAPE", default_value_t = Simulation::default().shape.mean)]
    shape_mean: f64,
    /// Its coefficient of variation between cells
    #[arg(long, value_name = "CV", default_value_t = Simulation::default().shape.cv)]
    shape_cv: f64,
    #[command(flatten)]
    seed: SeedFlag,
    /// The folder for the traces, the death rates and the true values
    #[arg(long, value_name = "DIR", default_value = "simulated")]
    out: PathBuf,
    /// Replace a simulation that is already there
    #[arg(long)]
    force: bool,
}

impl Args {
    pub fn run(self) -> Result<Ending> {
        let simulation = Simulation {
            cells: self.cells,
            frames: self.frames,
            dt: self.dt,
            birth: Variation { mean: self.birth_mean, cv: self.birth_cv },
            death: Variation { mean: self.death_mean, cv: self.death_cv },
            delay: Variation { mean: self.delay_mean, cv: self.delay_cv },
            shape: Variation { mean: self.shape_mean, cv: self.shape_cv },
            delay_law: self.delay,
        };
        simulation.check()?;
        let (seed, folder) = (self.seed.resolve(), Folder::claim(&self.out, SIMULATED_CELL_FILES, self.force)?);
        let simulated = simulation.run(seed)?;
        let settings = json!({ "seed": seed, "settings": simulation, "truth": simulation.true_summary(&simulated) });
        write_simulated_cells(folder, &settings, &simulated)?;
        note(format_args!("Simulated {} cells over {} frames into {}.", self.cells, self.frames, self.out.display()));
        Ok(Ending::Done)
    }
}
