//! `lagwalk cells`.

use std::path::{Path, PathBuf};

use crate::backend::Device;
use crate::cells::analysis::{Analysis, Change, HoldOut, Refit};
use crate::cells::{Cells, CellsFit, CellsJob, DelayLaw, Likelihood, Method, Observation, Options, Pooling, Setting};
use crate::diagnostics::Undetermined;
use crate::ensemble::Settings;
use crate::error::{Error, Result};
use crate::input::{Source, Table, TraceOptions, read_death_rates, read_traces};
use crate::math::random::Seed;
use crate::store::write_cells_fit;
use serde_json::json;

use super::checks::Checks;
use super::driver::{Description, Driver, Fit, Job};
use super::fit::FitFlags;
use super::{Caller, Ending, show, show_cells};

#[derive(clap::Args)]
pub struct Args {
    /// A table with a column per cell, or with a row per cell and time
    traces: PathBuf,
    /// Deaths per molecule and unit of time: one number, a file with one for each cell, or `fit`
    #[arg(long, value_name = "NUMBER|FILE|fit", allow_negative_numbers = true)]
    death_rate: String,
    #[command(flatten, next_help_heading = "Model")]
    model: Options,
    #[command(flatten, next_help_heading = "Reading the table")]
    reading: TraceOptions,
    #[command(flatten, next_help_heading = "Checks")]
    checks: Refits,
    #[command(flatten)]
    flags: FitFlags,
}

#[derive(clap::Args)]
struct Refits {
    /// Don't refit on two shorter windows when the model fails its fit check
    #[arg(long)]
    no_refit: bool,
    /// Also refit without the last frame, without a tenth of the cells, and without a tenth of the readings
    #[arg(long)]
    sensitivity: bool,
    /// Fit up to this time, on the table's clock, and score the forecast of the later frames
    #[arg(long, value_name = "TIME", allow_negative_numbers = true)]
    hold_out: Option<f64>,
}

impl Args {
    pub fn run(self, caller: &Caller<'_>) -> Result<Ending> {
        let driver = Driver::new(&self.flags, caller);
        let read = Read::new(&self, self.model.clone(), driver.settings.seed)?;
        driver.fit(&read, |fit| {
            let (fitted, analysis) = read.fit(fit)?;
            let is_misread = self.model.observation == Observation::Auto
                && fitted.posterior.verdict.converged
                && hints_at_noise(read.job().options(), &analysis);
            if !is_misread {
                return read.conclude(caller, fit, &fitted, analysis);
            }
            caller.note("As exact counts the values fail the fit check, so they are taken as fluorescence after all.");
            let options = Options { observation: Observation::Fluorescence, ..self.model.clone() };
            let read = Read::new(&self, options, driver.settings.seed)?;
            fit.turn_to(&read)?;
            let (fitted, analysis) = read.fit(fit)?;
            read.conclude(caller, fit, &fitted, analysis)
        })
    }

    /// The job for the frames up to `time`.
    fn held_out(&self, whole: &CellsJob, time: f64, seed: Seed) -> Result<CellsJob> {
        let (since_induction, (first, last)) =
            (time - self.reading.induction_time.unwrap_or(0.0), whole.cells().traces().window());
        if !(first < since_induction && since_induction < last) {
            return Err(Error::Usage(format!("--hold-out {time} must leave frames both before it and after it")));
        }
        whole.with_cells(Change::Until(since_induction).apply(whole.cells(), seed)?)
    }

    fn read(&self) -> Result<(Cells, Vec<Source>, String)> {
        let table = Table::read(&self.traces)?;
        let (traces, understood) = read_traces(&table, &self.reading)?;
        let mut inputs = vec![table.source().clone()];
        let death_rates = match self.death_rate.parse() {
            Ok(Setting::Given(rate)) => Some(vec![rate; traces.cells()]),
            Ok(Setting::Fit) => None,
            Err(_) => {
                let table = Table::read(Path::new(&self.death_rate))?;
                inputs.push(table.source().clone());
                Some(read_death_rates(&table, traces.names())?)
            }
        };
        Ok((Cells::new(traces, death_rates)?, inputs, understood))
    }
}

/// A job, and all that it was made from.
struct Read<'a> {
    args: &'a Args,
    inputs: Vec<Source>,
    understood: String,
    whole: CellsJob,
    /// Without the frames that are held out, if any are.
    shortened: Option<CellsJob>,
}

impl<'a> Read<'a> {
    fn new(args: &'a Args, options: Options, seed: Seed) -> Result<Self> {
        let (cells, inputs, understood) = args.read()?;
        let whole = CellsJob::new(cells, options)?;
        let shortened = args.checks.hold_out.map(|time| args.held_out(&whole, time, seed)).transpose()?;
        Ok(Self { args, inputs, understood, whole, shortened })
    }

    fn job(&self) -> &CellsJob {
        self.shortened.as_ref().unwrap_or(&self.whole)
    }

    fn fit(&self, fit: &Fit<'_>) -> Result<(CellsFit, Analysis)> {
        let fitted = self.job().fit(fit.device(), fit.settings(), fit)?;
        let analysis = Analysis::new(self.job(), &fitted, fit.settings().seed);
        Ok((fitted, analysis))
    }

    /// Shows a fit, makes the refits that it calls for, and writes it.
    fn conclude(
        &self,
        caller: &Caller<'_>,
        fit: &Fit<'_>,
        fitted: &CellsFit,
        mut analysis: Analysis,
    ) -> Result<Ending> {
        let (job, checks) = (self.job(), &self.args.checks);
        show::warning(caller, show::POOR_FIT, analysis.check.problems());
        let ending = show::posterior(caller, &fitted.posterior, None);
        show_cells::findings(caller, &analysis);

        if self.shortened.is_some() {
            analysis.hold_out = HoldOut::new(job, &fitted.cells, self.whole.cells());
            analysis.hold_out.inspect(|hold_out| show_cells::hold_out(caller, hold_out));
        }
        let mut changes = Vec::new();
        if !analysis.check.passed && fitted.posterior.verdict.converged && !checks.no_refit {
            changes.extend(Change::windows(job.cells()));
        }
        if checks.sensitivity {
            changes.extend(Change::slight(job.cells()));
        }
        analysis.refits = Refit::all(job, &changes, (fit.device(), fit.settings()), fit)?;
        show_cells::refits(caller, &fitted.posterior, &analysis.refits);

        fit.stage(|folder, record| write_cells_fit(folder, record, job.cells().traces().names(), fitted, &analysis))?;
        let is_undetermined = analysis.undetermined.iter().any(|one| Undetermined::is_main(&one.name));
        Ok(fit.judged(ending, Checks { misfits: !analysis.check.passed, is_undetermined }))
    }
}

impl Job for Read<'_> {
    fn shaders(&self, settings: &Settings) -> Result<String> {
        self.job().shaders(settings)
    }

    fn operations(&self) -> usize {
        self.job().operations()
    }

    fn walkers(&self, device: &Device, settings: &Settings) -> Result<usize> {
        Ok(self.job().layout(device, settings)?.walkers())
    }

    fn describe(&self) -> Description {
        let (job, understood, remarks) = (self.job(), &self.understood, self.whole.remarks());
        let traces = job.cells().traces();
        let (cells, readings, (first_time, last_time)) = (traces.cells(), traces.frames(), traces.window());
        let read =
            format!("Read {readings} readings of {cells} cells at times {first_time} to {last_time}: {understood}.");
        Description {
            command: "cells",
            inputs: self.inputs.clone(),
            words: [&[read], &remarks[..]].concat().join("\n"),
            data: json!({
                "cells": cells,
                "readings": readings,
                "first_time": first_time,
                "last_time": last_time,
                "frame_spacing": traces.spacing(),
                "time_unit": traces.time_unit(),
                "read_as": understood,
                "reading_options": self.args.reading,
                "death_rate": self.args.death_rate,
                "clipped": job.is_clipped(),
                "remarks": remarks,
            }),
            model: json!(job.options()),
            priors: job.priors(),
        }
    }
}

/// Whether a fit of counts failed its check in a way that noise would explain, and no choice of the user's does.
fn hints_at_noise(options: &Options, analysis: &Analysis) -> bool {
    let is_flexible = options.delay != DelayLaw::Fixed
        && options.pooling != Pooling::Complete
        && (options.likelihood, options.method) == (Likelihood::Exact, Method::Marginal);
    options.observation == Observation::Counts && is_flexible && !analysis.check.passed
}
