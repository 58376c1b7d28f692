//! `lagwalk cells`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use lagwalk::backend::Device;
use lagwalk::cells::{Cells, CellsJob, Options};
use lagwalk::error::Result;
use lagwalk::input::{Source, Table, TraceOptions, read_death_rates, read_traces};
use lagwalk::store::{FIT_FILES, Folder, RunRecord, write_cells_fit};
use serde_json::json;

use super::fit::{OutputFlags, SamplerFlags, arguments};
use super::show::{note, say};
use super::{Ending, show};

#[derive(clap::Args)]
pub struct Args {
    /// A table with a column per cell, or with a row per cell and time
    traces: PathBuf,
    /// Deaths per molecule and unit of time: one number, or a file with one for each cell
    #[arg(long, value_name = "NUMBER|FILE", allow_negative_numbers = true)]
    death_rate: String,
    #[command(flatten, next_help_heading = "Model")]
    model: Options,
    #[command(flatten, next_help_heading = "Reading the table")]
    reading: TraceOptions,
    #[command(flatten)]
    sampler: SamplerFlags,
    #[command(flatten)]
    output: OutputFlags,
}

impl Args {
    pub fn run(self) -> Result<Ending> {
        let began = Instant::now();
        let (cells, inputs, understood) = self.read()?;
        let job = CellsJob::new(cells, self.model);
        let settings = self.sampler.settings();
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
            "time_unit": traces.time_unit(),
            "read_as": understood,
            "reading_options": self.reading,
            "death_rate": self.death_rate,
        });
        let plan = format!(
            "Read {} readings of {} cells at times {first_time} to {last_time}: {understood}.\nFitting with {walkers} walkers on {device}.",
            traces.frames(),
            traces.cells(),
        );
        if self.output.dry_run {
            say(format_args!("{plan}\nModel: {}\nPriors: {:#}", json!(self.model), job.priors()));
            return Ok(Ending::Done);
        }
        let folder = Folder::claim(&self.output.out, FIT_FILES, self.output.force)?;
        note(plan);

        let record = RunRecord {
            command: "cells",
            arguments: arguments(),
            inputs,
            data,
            model: json!(self.model),
            priors: job.priors(),
            settings,
            device,
            setup_seconds: began.elapsed().as_secs_f64(),
        };
        let fit = show::with_progress(|listener| job.fit(&record.device, settings, listener))?;
        let ending = show::posterior(&fit.posterior, None);
        write_cells_fit(folder, &record, traces.names(), &fit)?;
        note(format_args!("Results are in {}.", self.output.out.display()));
        Ok(ending)
    }

    fn read(&self) -> Result<(Cells, Vec<Source>, String)> {
        let table = Table::read(&self.traces)?;
        let (traces, understood) = read_traces(&table, &self.reading)?;
        let mut inputs = vec![table.source().clone()];
        let death_rates = match self.death_rate.parse() {
            Ok(rate) => vec![rate; traces.cells()],
            Err(_) => {
                let table = Table::read(Path::new(&self.death_rate))?;
                inputs.push(table.source().clone());
                read_death_rates(&table, traces.names())?
            }
        };
        Ok((Cells::new(traces, death_rates)?, inputs, understood))
    }
}
