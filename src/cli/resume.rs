//! `lagwalk resume`.

use std::path::PathBuf;
use std::time::Duration;

use super::{Caller, Ending, Invocation};
use crate::backend::DeviceChoice;
use crate::error::{Error, Result};
use crate::input::Files;
use crate::store::Resumption;

#[derive(clap::Args)]
pub struct Args {
    /// The fit's folder
    pub(super) folder: PathBuf,
    /// Go on to this higher effective sample size
    #[arg(long, value_name = "N")]
    ess: Option<f64>,
    /// Go on to this many steps after warm-up, in all
    #[arg(long, value_name = "N")]
    steps: Option<usize>,
    /// Where to run [default: as the fit was told]
    #[arg(long)]
    pub(super) device: Option<DeviceChoice>,
    /// Stop after this long, with a checkpoint [default: no limit]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    pub(super) max_time: Option<Duration>,
    /// Exit with status 0, not 5, if the model fails its fit check or the frames are too coarse
    #[arg(long)]
    pub(super) allow_misfit: bool,
}

/// What takes the place of a fit's own flags when its command is given again.
pub(super) struct Resumed<'a> {
    pub flags: &'a Args,
    pub saved: &'a Resumption,
}

impl Args {
    pub fn run(self, caller: &Caller<'_>) -> Result<Ending> {
        let mut saved = Resumption::read(&self.folder)?;
        if self.ess.is_some_and(|ess| ess < saved.ess) {
            return Err(Error::Usage(format!("--ess can only extend a fit, and this one aims at {}", saved.ess)));
        } else if let Some((_, before)) = self.steps.zip(saved.steps).filter(|(steps, before)| steps < before) {
            return Err(Error::Usage(format!("--steps can only extend a fit, and this one takes {before}")));
        } else if self.steps.is_some() && saved.steps.is_none() {
            return Err(Error::Usage("this fit stops by its effective sample size, so extend it with --ess".into()));
        }
        saved.steps = self.steps.or(saved.steps.filter(|_| self.ess.is_none()));
        saved.ess = self.ess.unwrap_or(saved.ess);

        // A project that was moved whole is resumed from where it now is.
        let folder = Some(PathBuf::from(&saved.directory)).filter(|folder| folder.is_dir()).unwrap_or_default();
        let files = Files { folder, in_memory: saved.in_memory.clone() };
        let invocation = Invocation::parse(&saved.arguments).map_err(|cause| Error::Usage(cause.to_string()))?;
        let resumed = Some(Resumed { flags: &self, saved: &saved });
        invocation.run(Caller { files, resumed, ..Caller::new(caller.console, caller.stop).among(caller.ranks) })
    }
}
