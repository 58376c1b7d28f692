//! `run.json`: all that is needed to repeat a fit and to judge it.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::zarr::Variable;
use crate::backend::Device;
use crate::ensemble::{Posterior, Quantity, Settings};
use crate::error::{Error, Result};
use crate::input::Source;

/// The version of a result folder's layout, which covers all of its files.
pub(super) const FORMAT_VERSION: u32 = 1;

/// What a fit was asked to do.
#[derive(Clone, Debug)]
pub struct RunRecord {
    /// The kind of fit, by its command.
    pub command: &'static str,
    /// The command line.
    pub arguments: Vec<String>,
    /// The files that were read.
    pub inputs: Vec<Source>,
    /// What was taken from them.
    pub data: Value,
    /// The model's options.
    pub model: Value,
    /// Its priors.
    pub priors: Value,
    /// The sampler's settings.
    pub settings: Settings,
    /// Where it ran.
    pub device: Device,
    /// Seconds spent reading the inputs and opening the device.
    pub setup_seconds: f64,
}

impl RunRecord {
    /// All that decides the posterior, besides the inputs' contents.
    pub fn description(&self) -> Value {
        json!({ "data": self.data, "model": self.model, "priors": self.priors })
    }

    /// Writes the record, with whatever the kind of fit adds in `findings`, such as its fit check.
    pub(super) fn write(&self, path: &Path, posterior: &Posterior, findings: Value) -> Result<()> {
        self.write_with_sweeps(path, posterior, findings, None)
    }

    /// The same, with any account of where the time of the `sweeps` went.
    pub(super) fn write_with_sweeps(
        &self,
        path: &Path,
        posterior: &Posterior,
        findings: Value,
        sweeps: Option<Value>,
    ) -> Result<()> {
        let draws = &posterior.draws;
        let mut record = json!({
            "format_version": FORMAT_VERSION,
            "lagwalk_version": env!("CARGO_PKG_VERSION"),
            "command": self.command,
            "arguments": self.arguments,
            "inputs": self.inputs,
            "data": self.data,
            "model": self.model,
            "priors": self.priors,
            "seed": self.settings.seed,
            "settings": {
                "walkers": draws.layout().walkers(),
                "ensembles": draws.layout().ensembles(),
                "ess": self.settings.ess,
                "steps": self.settings.steps,
                "max_time_s": self.settings.max_time.map(|limit| limit.as_secs_f64()),
            },
            "device": self.device.to_string(),
            "timings": {
                "setup_s": self.setup_seconds,
                "compilation_s": self.device.compilation_seconds(),
                "warm_up_s": posterior.warm_up_seconds,
                "sampling_s": posterior.sampling_seconds,
            },
            "convergence": convergence(posterior),
            "findings": findings,
        });
        if let Some(sweeps) = sweeps {
            record["timings"]["sweeps"] = sweeps;
        }
        std::fs::write(path, format!("{record:#}\n")).map_err(Error::writing(path))
    }
}

/// The verdict, and each quantity's diagnostics.
pub(super) fn convergence(posterior: &Posterior) -> Value {
    let Posterior { quantities, summaries, draws, verdict, .. } = posterior;
    let mut diagnostics: Map<String, Value> =
        quantities.iter().zip(summaries).map(|(quantity, summary)| (quantity.name.clone(), json!(summary))).collect();
    for Variable { array, elements } in Variable::all(quantities) {
        for (element, Quantity { name, unit }) in elements.into_iter().map(|at| &quantities[at]).enumerate() {
            for (key, value) in [("unit", json!(unit)), ("array", json!(array)), ("element", json!(element))] {
                diagnostics[name][key] = value;
            }
        }
    }
    json!({
        "converged": verdict.converged,
        "problems": verdict.problems,
        "warm_up_steps": posterior.warm_up_steps,
        "steps": draws.steps(),
        "steps_per_draw": draws.spacing(),
        "quantities": diagnostics,
    })
}
