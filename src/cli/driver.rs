//! What every fit command does around its sampler: the device, the dry run, the folder, checkpoints and the ending.

use std::path::Path;
use std::time::Instant;

use serde_json::Value;

use super::checks::{CheckFlags, Checks};
use super::fit::FitFlags;
use super::resume::Resumed;
use super::{Caller, Ending, report};
use crate::backend::{Device, DeviceChoice};
use crate::checkpoint::Checkpoints;
use crate::cluster::Ranks;
use crate::ensemble::{Listener, Progress, Settings};
use crate::error::{Error, Result, shell_word};
use crate::input::Source;
use crate::math::random::Seed;
use crate::store::{FIT_FILES, Folder, Resumption, RunRecord};

/// Inputs that have been read, and a model that is ready to fit.
pub trait Job {
    /// The WGSL of every kernel.
    fn shaders(&self, settings: &Settings) -> Result<String>;
    /// The work of one pass, for [`Device::open`].
    fn operations(&self) -> usize;
    /// The walkers that a fit would use. It refuses settings that the model can't take.
    fn walkers(&self, device: &Device, settings: &Settings) -> Result<usize>;
    fn describe(&self) -> Description;
}

/// A job in `words` for the user, and in the parts of a [`RunRecord`].
pub struct Description {
    pub command: &'static str,
    pub inputs: Vec<Source>,
    pub words: String,
    pub data: Value,
    pub model: Value,
    pub priors: Value,
}

/// A fit command that has begun.
pub struct Driver<'a> {
    pub settings: Settings,
    device: DeviceChoice,
    out: &'a Path,
    flags: &'a FitFlags,
    caller: &'a Caller<'a>,
    began: Instant,
}

impl<'a> Driver<'a> {
    /// Starts the clock and settles the seed, so it comes before the inputs are read.
    pub fn new(flags: &'a FitFlags, caller: &'a Caller<'a>) -> Self {
        let (mut settings, mut device, mut out) = (flags.sampler.settings(), flags.sampler.device, &flags.output.out);
        if let Some(Resumed { flags, saved: &Resumption { seed, ess, steps, .. } }) = caller.resumed {
            settings = Settings { seed: Seed(seed), ess, steps, max_time: flags.max_time, ..settings };
            (device, out) = (flags.device.unwrap_or(device), &flags.folder);
        }
        caller.ranks.broadcast(std::slice::from_mut(&mut settings.seed.0));
        Self { settings, device, out, flags, caller, began: Instant::now() }
    }

    /// Does all that a fit of `job` needs around `work`, which samples, shows the outcome and stages its files.
    pub fn fit(&self, job: &dyn Job, work: impl FnOnce(&mut Fit<'_>) -> Result<Ending>) -> Result<Ending> {
        let Self { caller, flags: FitFlags { output, .. }, .. } = self;
        if output.print_shaders {
            caller.say(job.shaders(&self.settings)?);
            return Ok(Ending::Done);
        }
        let (record, plan) = self.plan(job)?;
        if output.dry_run {
            caller.say(format_args!("{plan}\nModel: {:#}\nPriors: {:#}", record.model, record.priors));
            return Ok(Ending::Done);
        }
        caller.console.fit_begins();
        let folder = caller.ranks.is_first().then(|| self.claim(&record)).transpose()?;
        // The other ranks learn here that the folder is ready, and show that they read the same.
        if !caller.ranks.agree_on(Vec::from_iter(record.inputs.iter().map(|input| &input.sha256))) {
            return Err(Error::Usage("the ranks have read different inputs; they must share a file system".into()));
        }
        caller.note(plan);

        let checkpoints = Checkpoints::new(Resumption::folder(self.out), output.checkpoint_every);
        let mut fit = Fit { folder, record, checkpoints, driver: self };
        let outcome = work(&mut fit);
        self.end(fit, outcome)
    }

    /// Takes the folder, and readies it for checkpoints.
    fn claim(&self, record: &RunRecord) -> Result<Folder> {
        let Caller { resumed, files, .. } = self.caller;
        record.inputs.iter().try_for_each(|input| Folder::check_spared(self.out, &files.folder.join(&input.path)))?;
        let folder = Folder::claim(self.out, FIT_FILES, self.flags.output.force || resumed.is_some())?;
        let Some(Resumed { saved, .. }) = resumed else {
            return folder.begin_fit(&self.resumption(record)).map(|()| folder);
        };
        let description = record.description();
        if let Some(change) = saved.change_in(&description) {
            self.caller.note(format_args!(
                "This release fits another model than the one that the fit began with ({change}), \
                 so the fit is repeated from its seed."
            ));
            Checkpoints::clear(&Resumption::folder(self.out))?;
        }
        folder.resume_fit(&Resumption { description, ..Resumption::clone(saved) }).map(|()| folder)
    }

    /// Opens the device, and returns the run's record and what to tell the user.
    fn plan(&self, job: &dyn Job) -> Result<(RunRecord, String)> {
        let Description { command, inputs, words, data, model, priors } = job.describe();
        self.caller.resumed.iter().try_for_each(|resumed| resumed.saved.check_inputs(&inputs))?;
        let (device, fallback) = Device::choose(self.device, job.operations())?;
        let device = device.within(self.flags.sampler.gpu_memory);
        fallback.inspect(|note| self.caller.note(note));
        let walkers = job.walkers(&device, &self.settings)?;
        let place = match self.caller.ranks.count() {
            1 => device.to_string(),
            count => format!("{count} MPI ranks, the first on {device}"),
        };
        let plan = match self.caller.resumed {
            Some(_) => format!("{words}\nResuming on {place}."),
            None => format!("{words}\nFitting with {walkers} walkers on {place}."),
        };
        let arguments = self.caller.arguments_as_text();
        let (settings, setup_seconds) = (self.settings, self.began.elapsed().as_secs_f64());
        Ok((RunRecord { command, arguments, inputs, data, model, priors, settings, device, setup_seconds }, plan))
    }

    fn resumption(&self, record: &RunRecord) -> Resumption {
        Resumption {
            arguments: self.caller.arguments.clone(),
            directory: std::env::current_dir().unwrap_or_default().into(),
            seed: self.settings.seed.0,
            ess: self.settings.ess,
            steps: self.settings.steps,
            hashes: record.inputs.iter().map(|input| input.sha256.clone()).collect(),
            description: record.description(),
            in_memory: self.caller.files.in_memory.clone(),
        }
    }

    fn end(&self, Fit { folder, checkpoints, .. }: Fit<'_>, outcome: Result<Ending>) -> Result<Ending> {
        let (caller, out) = (self.caller, self.out.display());
        let resume = format!("`lagwalk resume {}` continues from the last checkpoint", shell_word(self.out));
        if matches!(outcome, Err(Error::Input { .. } | Error::Usage(_))) && caller.resumed.is_none() {
            folder.iter().for_each(Folder::abandon_fit);
        }
        let commit = |ending| folder.map_or(Ok(()), |folder| report::commit_fit(caller, folder)).map(|()| ending);
        if caller.ranks.count() > 1 && outcome.is_ok() {
            caller.note(format_args!("The first rank sent {} kB to the others.", caller.ranks.bytes_sent() / 1000));
        }
        match outcome.and_then(commit) {
            Ok(_) if checkpoints.is_unfinished() => {
                caller.note(format_args!("Time is up. The results so far are in {out}, and {resume}."));
                Ok(Ending::Interrupted)
            }
            Ok(ending) => {
                caller.note(format_args!("Results are in {out}. Open its report.html first."));
                Ok(ending)
            }
            Err(Error::Interrupted) => {
                caller.note(format_args!("Interrupted and saved. {resume}."));
                Ok(Ending::Interrupted)
            }
            Err(Error::Gpu(cause)) => Err(Error::Gpu(format!("{cause}\n{resume}, also with --device cpu"))),
            Err(Error::Write { path, cause }) => {
                Err(Error::Write { path, cause: format!("{cause}\nOnce that is put right, {resume}") })
            }
            Err(error) => Err(error),
        }
    }
}

/// A fit under way. It is the listener for each of its runs.
pub struct Fit<'a> {
    /// Only the first rank has it.
    folder: Option<Folder>,
    pub record: RunRecord,
    checkpoints: Checkpoints,
    driver: &'a Driver<'a>,
}

impl Fit<'_> {
    pub fn device(&self) -> &Device {
        &self.record.device
    }

    /// The settings, with the time that is left.
    pub fn settings(&self) -> Settings {
        let Driver { settings, began, .. } = self.driver;
        Settings { max_time: settings.max_time.map(|limit| limit.saturating_sub(began.elapsed())), ..*settings }
    }

    /// Lets `write` stage the fit's files, unless another rank does.
    pub fn stage(&self, write: impl FnOnce(&Folder, &RunRecord) -> Result<()>) -> Result<()> {
        self.folder.as_ref().map_or(Ok(()), |folder| write(folder, &self.record))
    }

    /// The `ending` of the sampler, unless the fit's `checks` call for another.
    pub fn judged(&self, ending: Ending, checks: Checks) -> Ending {
        let Driver { flags, caller, .. } = self.driver;
        let allow_misfit =
            flags.checks.allow_misfit || caller.resumed.as_ref().is_some_and(|own| own.flags.allow_misfit);
        CheckFlags { allow_misfit, ..flags.checks }.judge(caller, ending, checks)
    }

    /// Makes another `job` the one that is reported.
    pub fn turn_to(&mut self, job: &dyn Job) -> Result<()> {
        let plan;
        (self.record, plan) = self.driver.plan(job)?;
        self.driver.caller.note(plan);
        Ok(())
    }
}

impl Listener for Fit<'_> {
    fn hear(&self, progress: Progress) {
        let caller = self.driver.caller;
        // Each rank has a device of its own, and so speaks for it.
        if let Some(note) = self.device().take_note() {
            let rank = caller.ranks.rank();
            caller.console.note(&if rank == 0 { note } else { format!("On rank {rank}: {note}") });
        }
        caller.hear(progress);
    }

    fn remark(&self, text: &str) {
        self.driver.caller.note(text);
    }

    fn wants_to_stop(&self) -> bool {
        self.driver.caller.wants_to_stop()
    }

    fn checkpoints(&self) -> Option<&Checkpoints> {
        Some(&self.checkpoints)
    }

    fn ranks(&self) -> Ranks {
        self.driver.caller.ranks
    }
}
