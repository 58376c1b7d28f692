//! `lagwalk cells`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use lagwalk::backend::Device;
use lagwalk::cells::analysis::{Analysis, Change, HoldOut, Refit};
use lagwalk::cells::{Cells, CellsJob, DelayLaw, Likelihood, Method, Observation, Options, Pooling, Setting};
use lagwalk::ensemble::Settings;
use lagwalk::error::{Error, Result};
use lagwalk::input::{Source, Table, TraceOptions, read_death_rates, read_traces};
use lagwalk::store::{FIT_FILES, Folder, RunRecord, write_cells_fit};
use serde_json::json;

use super::fit::{OutputFlags, SamplerFlags, arguments};
use super::show::{note, say};
use super::{Ending, show, show_cells};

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
    checks: Checks,
    #[command(flatten)]
    sampler: SamplerFlags,
    #[command(flatten)]
    output: OutputFlags,
}

#[derive(clap::Args)]
struct Checks {
    /// Exit with status 5 if the model fails its fit check
    #[arg(long)]
    strict: bool,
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
    pub fn run(self) -> Result<Ending> {
        self.run_with(self.model.clone(), self.sampler.settings(), Instant::now())
    }

    fn run_with(&self, options: Options, settings: Settings, began: Instant) -> Result<Ending> {
        let (cells, inputs, understood) = self.read()?;
        let whole = CellsJob::new(cells, options.clone())?;
        let shortened = self.checks.hold_out.map(|time| self.held_out(&whole, time, &settings)).transpose()?;
        let job = shortened.as_ref().unwrap_or(&whole);
        if self.output.print_shaders {
            say(job.shaders(&settings)?);
            return Ok(Ending::Done);
        }
        let device = Device::open(self.sampler.device, job.operations())?;
        let walkers = job.layout(&device, &settings)?.walkers();

        let traces = job.cells().traces();
        let (first_time, last_time) = traces.window();
        let data = json!({
            "cells": traces.cells(),
            "readings": traces.frames(),
            "first_time": first_time,
            "last_time": last_time,
            "frame_spacing": traces.spacing(),
            "time_unit": traces.time_unit(),
            "read_as": understood,
            "reading_options": self.reading,
            "death_rate": self.death_rate,
            "clipped": job.is_clipped(),
            "remarks": whole.remarks(),
        });
        let plan = format!(
            "Read {} readings of {} cells at times {first_time} to {last_time}: {understood}.\n{}Fitting with {walkers} walkers on {device}.",
            traces.frames(),
            traces.cells(),
            whole.remarks().iter().map(|remark| format!("{remark}\n")).collect::<String>(),
        );
        if self.output.dry_run {
            say(format_args!("{plan}\nModel: {}\nPriors: {:#}", json!(job.options()), job.priors()));
            return Ok(Ending::Done);
        }
        let folder = Folder::claim(&self.output.out, FIT_FILES, self.output.force)?;
        note(plan);

        let record = RunRecord {
            command: "cells",
            arguments: arguments(),
            inputs,
            data,
            model: json!(job.options()),
            priors: job.priors(),
            settings,
            device,
            setup_seconds: began.elapsed().as_secs_f64(),
        };
        let fit = show::with_progress(|listener| job.fit(&record.device, settings, listener))?;
        let mut analysis = Analysis::new(job, &fit, settings.seed);
        let left =
            || Settings { max_time: settings.max_time.map(|limit| limit.saturating_sub(began.elapsed())), ..settings };
        if options.observation == Observation::Auto
            && fit.posterior.verdict.converged
            && hints_at_noise(job.options(), &analysis)
        {
            note("As exact counts the values fail the fit check, so they are taken as fluorescence after all.");
            drop(folder);
            return self.run_with(
                Options { observation: Observation::Fluorescence, ..options },
                left(),
                Instant::now(),
            );
        }
        show_cells::failed_check(&analysis.check);
        let ending = show::posterior(&fit.posterior, None);
        show_cells::findings(&analysis);

        if shortened.is_some() {
            analysis.hold_out = HoldOut::new(job, &fit.cells, whole.cells());
            analysis.hold_out.inspect(show_cells::hold_out);
        }
        let mut changes = Vec::new();
        if !analysis.check.passed && fit.posterior.verdict.converged && !self.checks.no_refit {
            changes.extend(Change::windows(job.cells()));
        }
        if self.checks.sensitivity {
            changes.extend(Change::slight(job.cells()));
        }
        analysis.refits =
            show::with_progress(|listener| Refit::all(job, &changes, (&record.device, left()), listener))?;
        show_cells::refits(&fit.posterior, &analysis.refits);

        write_cells_fit(folder, &record, traces.names(), &fit, &analysis)?;
        note(format_args!("Results are in {}.", self.output.out.display()));
        Ok(ending.unless_poor_fit(!analysis.check.passed, self.checks.strict))
    }

    /// The job for the frames up to `time`.
    fn held_out(&self, whole: &CellsJob, time: f64, settings: &Settings) -> Result<CellsJob> {
        let (since_induction, (first, last)) =
            (time - self.reading.induction_time.unwrap_or(0.0), whole.cells().traces().window());
        if !(first < since_induction && since_induction < last) {
            return Err(Error::Usage(format!("--hold-out {time} must leave frames both before it and after it")));
        }
        whole.with_cells(Change::Until(since_induction).apply(whole.cells(), settings.seed)?)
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

/// Whether a fit of counts failed its check in a way that noise would explain, and no choice of the user's does.
fn hints_at_noise(options: &Options, analysis: &Analysis) -> bool {
    let is_flexible = options.delay != DelayLaw::Fixed
        && options.pooling != Pooling::Complete
        && (options.likelihood, options.method) == (Likelihood::Exact, Method::Marginal);
    options.observation == Observation::Counts && is_flexible && !analysis.check.passed
}
