//! `lagwalk simulate plate`.

use std::path::PathBuf;

use crate::error::Result;
use crate::plate::{Circuit, Simulation, hours};
use crate::store::{SIMULATED_PLATE_FILES, write_simulated_plate};
use serde_json::json;

use super::simulate_flags::SimulateFlags;
use super::{Caller, Ending};

#[derive(clap::Args)]
pub struct Args {
    /// A circuit file with a [simulate] table, in place of one reporter
    #[arg(long, value_name = "FILE", conflicts_with = "OneReporter")]
    circuit: Option<PathBuf>,
    #[command(flatten)]
    simulation: Simulation,
    #[command(flatten)]
    flags: SimulateFlags,
    #[command(flatten, next_help_heading = "One reporter")]
    reporter: OneReporter,
}

#[derive(clap::Args)]
struct OneReporter {
    /// The doses of the inducer
    #[arg(long, value_name = "DOSES", value_delimiter = ',', default_value = "0,1,2.5,5,10,20,40,80,160,400,1000")]
    doses: Vec<f64>,
    /// The dose that gives half of the top rate
    #[arg(long, value_name = "DOSE", default_value_t = 40.0)]
    half_dose: f64,
    /// The Hill coefficient
    #[arg(long, value_name = "N", default_value_t = 2.3)]
    hill: f64,
    /// What full induction adds to production, in signal per density and hour
    #[arg(long, value_name = "RATE", default_value_t = 20_000.0)]
    max_rate: f64,
    /// Production with no inducer
    #[arg(long, value_name = "RATE", default_value_t = 400.0)]
    basal_rate: f64,
    /// Decay per hour
    #[arg(long, value_name = "RATE", default_value_t = 0.1)]
    decay: f64,
    /// The maturation delay
    #[arg(long, value_name = "TIME", default_value = "0min", value_parser = hours)]
    delay: f64,
}

impl Args {
    pub fn run(self, caller: &Caller<'_>) -> Result<Ending> {
        let OneReporter { doses, half_dose, hill, max_rate, basal_rate, decay, delay } = self.reporter;
        let truth = [
            ("half_dose", half_dose),
            ("hill", hill),
            ("max_rate", max_rate),
            ("basal_rate", basal_rate),
            ("decay", decay),
        ];
        let circuit =
            self.circuit.as_deref().map_or_else(|| Circuit::of_reporter(&truth, delay, &doses), Circuit::read)?;
        let seed = self.flags.seed.resolve();
        let mut simulated = self.simulation.run(&circuit, seed)?;
        simulated.truth.extend((self.circuit.is_none() && delay > 0.0).then(|| ("delay".into(), delay)));

        let truth = serde_json::Value::from_iter(simulated.truth.clone());
        let settings = json!({ "seed": seed, "settings": self.simulation, "circuit": self.circuit.map(|_| circuit.source()), "truth": truth });
        write_simulated_plate(self.flags.claim(SIMULATED_PLATE_FILES)?, &settings, &simulated)?
            .inspect(|moved| caller.note(moved));
        caller.note(format_args!("Simulated {} wells into {}.", simulated.layout.len() - 1, self.flags.out.display()));
        Ok(Ending::Done)
    }
}
