//! `lagwalk simulate network`.

use std::path::PathBuf;

use serde_json::json;

use super::simulate_flags::SimulateFlags;
use super::{Caller, Ending};
use crate::error::Result;
use crate::network::{Network, Simulation};
use crate::store::{SIMULATED_NETWORK_FILES, write_simulated_network};

#[derive(clap::Args)]
pub struct Args {
    /// The network file. Flags override its [simulate] table
    model: PathBuf,
    /// The number of cells [default: 40]
    #[arg(long, value_name = "N")]
    cells: Option<usize>,
    /// The number of frames, the first at time 0 [default: 41]
    #[arg(long, value_name = "N")]
    frames: Option<usize>,
    /// The time between frames [default: 1]
    #[arg(long, value_name = "STEP")]
    dt: Option<f64>,
    /// A true value, by its name in a fit's summary, or the count that a species starts with. May repeat
    #[arg(long, value_name = "NAME=NUMBER", value_parser = assignment)]
    set: Vec<(String, f64)>,
    #[command(flatten)]
    flags: SimulateFlags,
}

fn assignment(text: &str) -> std::result::Result<(String, f64), &'static str> {
    let parts =
        text.split_once('=').and_then(|(name, value)| Some((name.trim().to_owned(), value.trim().parse().ok()?)));
    parts.ok_or("expected a name and a number, as in delay_mean=8")
}

impl Args {
    pub fn run(self, caller: &Caller<'_>) -> Result<Ending> {
        let network = Network::read(&self.model)?;
        let mut simulation = Simulation::new(&network)?;
        simulation.cells = self.cells.unwrap_or(simulation.cells);
        simulation.frames = self.frames.unwrap_or(simulation.frames);
        simulation.dt = self.dt.unwrap_or(simulation.dt);
        self.set.iter().try_for_each(|(name, value)| simulation.set(name, *value))?;

        simulation.check()?;
        let (seed, folder) = (self.flags.seed.resolve(), self.flags.claim(SIMULATED_NETWORK_FILES)?);
        let simulated = simulation.run(seed)?;
        let settings =
            json!({ "seed": seed, "settings": simulation, "network": network.source(), "truth": simulation.truth() });
        write_simulated_network(folder, &settings, network.species(), &simulated)?.inspect(|moved| caller.note(moved));
        let Simulation { cells, frames, .. } = simulation;
        caller.note(format_args!("Simulated {cells} cells over {frames} frames into {}.", self.flags.out.display()));
        Ok(Ending::Done)
    }
}
