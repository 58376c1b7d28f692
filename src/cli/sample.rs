//! `lagwalk sample`.

use std::path::PathBuf;

use crate::backend::Device;
use crate::ensemble::Settings;
use crate::ensemble::sampler::Options;
use crate::error::Result;
use crate::sample::Model;
use crate::store::write_sampled;
use serde_json::json;

use super::driver::{Description, Driver, Job};
use super::fit::FitFlags;
use super::{Caller, Ending, show};

#[derive(clap::Args)]
pub struct Args {
    /// The model file
    model: PathBuf,
    #[command(flatten, next_help_heading = "Moves")]
    options: Options,
    #[command(flatten)]
    flags: FitFlags,
}

impl Args {
    pub fn run(self, caller: &Caller<'_>) -> Result<Ending> {
        let driver = Driver::new(&self.flags, caller);
        let model = Model::read(&self.model)?;
        driver.fit(&Sampling { model: &model, options: &self.options }, |fit| {
            let sampled = model.target.sample(fit.device(), fit.settings(), &self.options, fit)?;
            let ending = show::posterior(caller, &sampled.posterior, None);
            show::findings(caller, &sampled);
            fit.stage(|folder, record| write_sampled(folder, record, &sampled))?;
            Ok(ending)
        })
    }
}

struct Sampling<'a> {
    model: &'a Model,
    options: &'a Options,
}

impl Job for Sampling<'_> {
    fn shaders(&self, settings: &Settings) -> Result<String> {
        self.model.target.shaders(settings, self.options)
    }

    fn operations(&self) -> usize {
        self.model.target.operations(self.options)
    }

    fn walkers(&self, device: &Device, settings: &Settings) -> Result<usize> {
        Ok(self.model.target.layout(device, settings, self.options)?.walkers())
    }

    fn describe(&self) -> Description {
        let Model { target, inputs, rows, remark, priors, formulas } = self.model;
        let remark = remark.as_ref().map_or_default(|remark| format!("; {remark}"));
        Description {
            command: "sample",
            inputs: inputs.clone(),
            words: format!("Read {} parameters and {rows} rows of data{remark}.", target.dimensions()),
            data: json!({ "rows": rows }),
            model: json!({ "formulas": formulas, "options": self.options }),
            priors: priors.clone(),
        }
    }
}
