//! `lagwalk simulate cells`.

use std::path::PathBuf;

use crate::cells::{SimulatedDelay, Simulation, Variation};
use crate::error::{Place, Result};
use crate::store::{SIMULATED_CELL_FILES, SavedFit, write_simulated_cells};
use serde_json::json;

use super::simulate_flags::SimulateFlags;
use super::{Caller, Ending};

#[derive(clap::Args)]
pub struct Args {
    /// Take the laws, the noise, the cell count and the frames from a fit of cells. Other flags override it
    #[arg(long, value_name = "DIR")]
    from_fit: Option<PathBuf>,
    /// The number of cells [default: 40]
    #[arg(long, value_name = "N")]
    cells: Option<usize>,
    /// The number of frames, the first at time 0 [default: 41, or as many as span the fit's window]
    #[arg(long, value_name = "N")]
    frames: Option<usize>,
    /// The time between frames [default: 1]
    #[arg(long, value_name = "STEP")]
    dt: Option<f64>,
    /// How the delay varies between the births of one cell [default: gamma]
    #[arg(long)]
    delay: Option<SimulatedDelay>,
    #[command(flatten)]
    flags: SimulateFlags,
    #[command(flatten, next_help_heading = "Population laws; a cv of 0 makes the cells alike")]
    laws: Laws,
    #[command(flatten, next_help_heading = "Readings; by default, exact counts")]
    readings: Readings,
}

#[derive(clap::Args, serde::Serialize)]
struct Laws {
    /// Births started per unit of time [default: 35]
    #[arg(long, value_name = "RATE")]
    birth_mean: Option<f64>,
    /// [default: 0.35]
    #[arg(long, value_name = "CV")]
    birth_cv: Option<f64>,
    /// Deaths per molecule and unit of time [default: 0.015]
    #[arg(long, value_name = "RATE")]
    death_mean: Option<f64>,
    /// [default: 0.33]
    #[arg(long, value_name = "CV")]
    death_cv: Option<f64>,
    /// The mean delay; 0 for none [default: 7]
    #[arg(long, value_name = "TIME")]
    delay_mean: Option<f64>,
    /// [default: 0.3]
    #[arg(long, value_name = "CV")]
    delay_cv: Option<f64>,
    /// The delay's shape, (mean/sd)² [default: 7]
    #[arg(long, value_name = "SHAPE")]
    shape_mean: Option<f64>,
    /// [default: 0.25]
    #[arg(long, value_name = "CV")]
    shape_cv: Option<f64>,
    /// The time from induction to the first births [default: 0]
    #[arg(long, value_name = "TIME")]
    onset_mean: Option<f64>,
    /// [default: 0]
    #[arg(long, value_name = "CV")]
    onset_cv: Option<f64>,
    /// Molecules made per unit of time with no induction [default: 0]
    #[arg(long, value_name = "RATE")]
    basal_mean: Option<f64>,
    /// [default: 0]
    #[arg(long, value_name = "CV")]
    basal_cv: Option<f64>,
    /// The rate at which the birth rate fades [default: 0]
    #[arg(long, value_name = "RATE")]
    decay_mean: Option<f64>,
    /// [default: 0]
    #[arg(long, value_name = "CV")]
    decay_cv: Option<f64>,
}

#[derive(clap::Args, serde::Serialize)]
struct Readings {
    /// Signal per molecule
    #[arg(long, value_name = "SIGNAL")]
    scale: Option<f64>,
    /// The reading of a cell with no molecules
    #[arg(long, value_name = "SIGNAL")]
    offset: Option<f64>,
    /// The sd of the noise with no signal
    #[arg(long, value_name = "SIGNAL")]
    noise_floor: Option<f64>,
    /// The sd of each cell's own noise, over its signal
    #[arg(long, value_name = "CV")]
    noise_cv: Option<f64>,
    /// The relative noise that all cells in a frame share
    #[arg(long, value_name = "CV")]
    frame_noise: Option<f64>,
    /// Turn negative readings into zeros
    #[arg(long)]
    clip: bool,
}

impl Args {
    pub fn run(self, caller: &Caller<'_>) -> Result<Ending> {
        let mut simulation = match &self.from_fit {
            Some(path) => fitted(caller, &SavedFit::open(path)?, self.dt)?,
            None => Simulation::default(),
        };
        simulation.cells = self.cells.unwrap_or(simulation.cells);
        simulation.frames = self.frames.unwrap_or(simulation.frames);
        simulation.dt = self.dt.unwrap_or(simulation.dt);
        simulation.delay_law = self.delay.unwrap_or(simulation.delay_law);
        simulation.microscope.clips |= self.readings.clip;
        // TOML, unlike JSON, keeps a NaN for the check below to refuse.
        let flags = [toml::Table::try_from(&self.laws), toml::Table::try_from(&self.readings)];
        set_numbers(&mut simulation, |name| flags.iter().flatten().find_map(|flags| flags.get(name)?.as_float()));

        simulation.check()?;
        let (seed, folder) = (self.flags.seed.resolve(), self.flags.claim(SIMULATED_CELL_FILES)?);
        let simulated = simulation.run(seed)?;
        let settings = json!({ "seed": seed, "settings": simulation, "truth": simulation.true_summary(&simulated) });
        write_simulated_cells(folder, &settings, &simulated)?.inspect(|moved| caller.note(moved));
        let Simulation { cells, frames, .. } = simulation;
        caller.note(format_args!("Simulated {cells} cells over {frames} frames into {}.", self.flags.out.display()));
        Ok(Ending::Done)
    }
}

/// Replaces each number that `lookup` has, by its name in a fit's summary.
fn set_numbers(simulation: &mut Simulation, lookup: impl Fn(&str) -> Option<f64>) {
    for (name, Variation { mean, cv }) in simulation.laws_mut() {
        *mean = lookup(&format!("{name}_mean")).unwrap_or(*mean);
        *cv = lookup(&format!("{name}_cv")).unwrap_or(*cv);
    }
    for (name, value) in simulation.microscope.named() {
        *value = lookup(name).unwrap_or(*value);
    }
}

/// The experiment that a fit describes, by its posterior medians, over the same time with frames `dt` apart.
fn fitted(caller: &Caller<'_>, SavedFit { path, run }: &SavedFit, dt: Option<f64>) -> Result<Simulation> {
    let number = |pointer: &str| run.pointer(pointer)?.as_f64();
    let outline = || {
        let dt = dt.or(number("/data/frame_spacing"))?;
        let frames = (number("/data/last_time")? / dt + 1.001) as usize;
        let delay_law = serde_json::from_value(run["model"]["delay"].clone()).ok()?;
        Some(Simulation { cells: number("/data/cells")? as usize, frames, dt, delay_law, ..Simulation::default() })
    };
    let mut simulation = outline().ok_or_else(|| Place::file(path).error("is not a fit of cells"))?;
    simulation.microscope.clips = run["data"]["clipped"] == true;
    // A parameter with no law of its own, such as a given death rate, varies as it does among the fit's cells.
    let among_cells = |name: &str| {
        let (parameter, part) = name.split_once('_')?;
        let [mean, sd] = ["mean", "sd"].map(|moment| number(&format!("/findings/population/{parameter}/{moment}")));
        let are_alike = run["model"]["pooling"] == "complete"
            && number(&format!("/convergence/quantities/{parameter}_mean/q50")).is_some();
        if part == "mean" { mean } else { Some(if are_alike || mean? == 0.0 { 0.0 } else { sd? / mean? }) }
    };
    set_numbers(&mut simulation, |name| {
        let fitted = number(&format!("/convergence/quantities/{name}/q50"));
        fitted.or(number(&format!("/priors/{name}/given"))).or_else(|| among_cells(name))
    });
    if run["findings"]["fit_check"]["passed"] == false {
        caller.note("That fit failed its fit check, so real data will be harder than these.");
    }
    Ok(simulation)
}
