//! `lagwalk network`.

use std::path::PathBuf;

use serde_json::json;

use super::checks::Checks;
use super::driver::{Description, Driver, Fit, Job};
use super::fit::FitFlags;
use super::{Caller, Ending, show};
use crate::backend::Device;
use crate::diagnostics::Undetermined;
use crate::ensemble::Settings;
use crate::error::{Error, Result};
use crate::input::{Source, Table, TraceOptions, read_species};
use crate::network::{Check, Coarseness, Likelihood, Network, NetworkFit, NetworkJob, Options};
use crate::store::write_network_fit;

#[derive(clap::Args)]
pub struct Args {
    /// The network file
    model: PathBuf,
    /// A table with columns for the cell, the time and each species
    traces: PathBuf,
    #[command(flatten, next_help_heading = "Model")]
    options: Options,
    #[command(flatten, next_help_heading = "Reading the table")]
    reading: TraceOptions,
    #[command(flatten)]
    flags: FitFlags,
}

impl Args {
    pub fn run(self, caller: &Caller<'_>) -> Result<Ending> {
        let driver = Driver::new(&self.flags, caller);
        let is_auto = self.options.likelihood == Likelihood::Auto;
        let first = self.read(if is_auto { Likelihood::Discretized } else { self.options.likelihood })?;
        driver.fit(&first, |fit| {
            let second;
            let (mut job, (mut fitted, mut coarseness)) = (&first.job, first.fit(fit)?);
            if is_auto && coarseness.is_correctable && fitted.posterior.verdict.converged {
                caller.note(
                    "The spacing of the frames biases the paper's likelihood, so the corrected one is fitted instead.",
                );
                second = self.read(Likelihood::Corrected)?;
                fit.turn_to(&second)?;
                (job, (fitted, coarseness)) = (&second.job, second.fit(fit)?);
            }
            let check = Check::new(job, &fitted.cells, fit.settings().seed);
            show::warning(caller, show::POOR_FIT, &check.problems);
            show::warning(
                caller,
                "THE FRAMES ARE TOO COARSE, so the estimates below are biased:",
                &coarseness.problems,
            );
            let ending = show::posterior(caller, &fitted.posterior, None);
            show::modes(caller, &fitted.posterior, &fitted.modes);
            if check.passed && fitted.posterior.verdict.converged {
                caller.say("The fit check passed: the changes between frames scatter as the reactions allow.");
            }
            let undetermined = fitted.undetermined();
            show::undetermined(caller, &undetermined);
            fit.stage(|folder, record| write_network_fit(folder, record, job, &fitted, (&check, &coarseness)))?;
            let is_undetermined = undetermined.iter().any(|one| Undetermined::is_main(&one.name));
            Ok(fit.judged(ending, Checks { misfits: !check.passed || coarseness.too_coarse, is_undetermined }))
        })
    }

    fn read(&self, likelihood: Likelihood) -> Result<Read<'_>> {
        let options = Options { likelihood, ..self.options };
        let network = Network::read(&self.model)?;
        let table = Table::read(&self.traces)?;
        let (traces, understood) = read_species(&table, network.species(), &self.reading)?;
        let inputs = vec![network.source().clone(), table.source().clone()];
        let job = NetworkJob::new(network, traces, options).map_err(|fault| match fault {
            Error::Usage(cause) => table.source().place().error(cause),
            other => other,
        })?;
        Ok(Read { args: self, options, inputs, understood, job })
    }
}

/// A job, and all that it was made from.
struct Read<'a> {
    args: &'a Args,
    /// With the likelihood settled.
    options: Options,
    inputs: Vec<Source>,
    understood: String,
    job: NetworkJob,
}

impl Read<'_> {
    fn fit(&self, fit: &Fit<'_>) -> Result<(NetworkFit, Coarseness)> {
        let fitted = self.job.fit(fit.device(), fit.settings(), fit)?;
        let coarseness = Coarseness::new(&self.job, &fitted, fit.settings().seed)?;
        Ok((fitted, coarseness))
    }
}

impl Job for Read<'_> {
    fn shaders(&self, settings: &Settings) -> Result<String> {
        self.job.shaders(settings)
    }

    fn operations(&self) -> usize {
        self.job.operations()
    }

    fn walkers(&self, device: &Device, settings: &Settings) -> Result<usize> {
        Ok(self.job.layout(device, settings)?.walkers())
    }

    fn describe(&self) -> Description {
        let Self { args, options, inputs, understood, job } = self;
        let (network, traces, sampled) = (job.network(), &job.traces()[0], job.sampled_counts());
        let (cells, frames, (first_time, last_time)) = (traces.cells(), traces.frames(), traces.window());
        let counts = match sampled {
            0 => "The unseen numbers of reactions are summed out.".into(),
            _ => format!("The unseen numbers of reactions are sampled: {sampled} for each interval."),
        };
        let mut model = network.formulas().clone();
        (model["options"], model["sampled_counts"]) = (json!(options), json!(sampled));
        Description {
            command: "network",
            inputs: inputs.clone(),
            words: format!(
                "Read {frames} frames of {} in {cells} cells at times {first_time} to {last_time}: {understood}.\n{counts}",
                network.species().join(", ")
            ),
            data: json!({
                "cells": cells,
                "readings": frames * network.species().len(),
                "first_time": first_time,
                "last_time": last_time,
                "frame_spacing": traces.spacing(),
                "time_unit": traces.time_unit(),
                "read_as": understood,
                "reading_options": args.reading,
            }),
            model,
            priors: network.priors(),
        }
    }
}
