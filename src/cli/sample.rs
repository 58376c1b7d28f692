//! `lagwalk sample`.

use std::path::PathBuf;
use std::time::Instant;

use lagwalk::backend::Device;
use lagwalk::ensemble::sampler::Options;
use lagwalk::error::Result;
use lagwalk::sample::Model;
use lagwalk::store::{FIT_FILES, Folder, RunRecord, write_sampled};
use serde_json::json;

use super::fit::{OutputFlags, SamplerFlags, arguments};
use super::show::{note, say};
use super::{Ending, show};

#[derive(clap::Args)]
pub struct Args {
    /// The model file
    model: PathBuf,
    #[command(flatten, next_help_heading = "Moves")]
    options: Options,
    #[command(flatten)]
    sampler: SamplerFlags,
    #[command(flatten)]
    output: OutputFlags,
}

impl Args {
    pub fn run(self) -> Result<Ending> {
        let began = Instant::now();
        let Model { target, inputs, rows, priors, formulas } = Model::read(&self.model)?;
        let settings = self.sampler.settings();
        if self.output.print_shaders {
            say(target.shaders(&settings, &self.options)?);
            return Ok(Ending::Done);
        }
        let device = Device::open(self.sampler.device, target.operations(&self.options))?;
        let walkers = target.layout(&device, &settings, &self.options)?.walkers();
        let plan = format!(
            "Read {} parameters and {rows} rows of data.\nFitting with {walkers} walkers on {device}.",
            target.dimensions()
        );
        if self.output.dry_run {
            say(format_args!("{plan}\nPriors: {priors:#}\nModel: {formulas:#}"));
            return Ok(Ending::Done);
        }
        let folder = Folder::claim(&self.output.out, FIT_FILES, self.output.force)?;
        note(plan);

        let record = RunRecord {
            command: "sample",
            arguments: arguments(),
            inputs,
            data: json!({ "rows": rows }),
            model: json!({ "formulas": formulas, "options": self.options }),
            priors,
            settings,
            device,
            setup_seconds: began.elapsed().as_secs_f64(),
        };
        let sampled = show::with_progress(|listener| target.sample(&record.device, settings, &self.options, listener))?;
        let ending = show::posterior(&sampled.posterior, None);
        show::findings(&sampled);
        write_sampled(folder, &record, &sampled)?;
        note(format_args!("Results are in {}.", self.output.out.display()));
        Ok(ending)
    }
}
