//! A run: its clock, its checkpoints, and the drawing that the stop rule, a fixed length or a time limit ends.

use std::hash::Hash;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::portable::Portable;
use super::stop_rule::MIN_AUTOCORRELATION_TIMES;
use super::{Chain, Draws, Listener, Positions, Posterior, Progress, Quantity, Revision, Settings, State, Verdict};
use crate::checkpoint::{Archive, Checkpoints, Kept, Parts};
use crate::diagnostics::{Mixing, summarize};
use crate::error::{Error, Result};
use crate::kernel::Layout;

/// The stop rule is first tried after this many steps, at the soonest.
const FIRST_CHECK: usize = 32;
/// A run is given up after this many steps, or after a tenth of them if it looks set to need more.
const MAX_STEPS: usize = 200_000;
/// A finished run is saved only if repeating its unsaved steps would take this long, and a second more for
/// each [`BYTES_WORTH_A_SECOND`]. So saving adds a few percent at most.
const WORTH_SAVING: Duration = Duration::from_secs(2);
const BYTES_WORTH_A_SECOND: f64 = 2e7;
const OUTDATED: &str = "This release reads the data or sets up the model otherwise than the one that saved this run, \
                        so the run is repeated from its seed.";

/// What a checkpoint holds of the run itself. A change to its fields needs a new version of the format.
#[derive(Default, Serialize, Deserialize)]
struct Course {
    layout: Option<Layout>,
    warm_up_steps: usize,
    /// Set once warm-up is over.
    warm_up_seconds: Option<f64>,
    earlier_seconds: f64,
}

/// A run under way.
///
/// A sampler takes its walkers from [`Run::layout`], warms up if [`Run::needs_warm_up`], calling [`Run::checkpoint`]
/// between steps, and ends with [`Run::sample`]. It then draws the same however often it is stopped and resumed.
pub struct Run<'a> {
    /// The settings.
    pub settings: Settings,
    listener: &'a dyn Listener,
    course: Course,
    began: Instant,
    is_out_of_time: bool,
    file: Option<(&'a Checkpoints, Parts)>,
    last_saved: Instant,
    /// The checkpoint to continue from, until the sampler's state has been read from it.
    saved: Option<Archive>,
    is_just_restored: bool,
    revision: Revision,
    /// The checkpoint's draws and walkers, until sampling takes them over.
    portable: Option<Portable>,
    /// Whether the checkpoint has turned out to be of another model.
    is_outdated: bool,
}

/// A sampler that is drawing.
struct Sampling<'a, C> {
    chain: &'a mut C,
    names: Vec<String>,
    draws: Draws,
    /// The step at which the stop rule is next tried.
    check: usize,
}

impl<'a> Run<'a> {
    /// Lets `work` make a run, from the checkpoint of this `job` if there is one that the sampler's `revision` can use.
    ///
    /// The `job` is anything that tells it from the others of one command, such as its data.
    pub fn make<T: Send>(
        (settings, listener): (Settings, &'a dyn Listener),
        revision: Revision,
        job: impl Hash,
        work: impl Fn(&mut Self) -> Result<T> + Sync,
    ) -> Result<T> {
        let mut run = Self::unsaved(settings, listener);
        run.revision = revision;
        if let Some(checkpoints) = listener.checkpoints() {
            let path = checkpoints.next_file((settings.seed.0, job));
            if !path.exists() && checkpoints.holds_another_first_run(&path) {
                listener.remark(OUTDATED);
            }
            let saved = run.file.insert((checkpoints, Parts::new(path, listener.ranks()))).1.open()?;
            saved.map_or(Ok(()), |archive| run.open(archive))?;
        }
        // From inside the pool, handing out a pass takes a microsecond instead of tens.
        rayon::scope(|_| match work(&mut run) {
            Err(_) if run.is_outdated => {
                listener.remark(OUTDATED);
                work(&mut Self { file: run.file, revision, ..Self::unsaved(settings, listener) })
            }
            outcome => outcome,
        })
    }

    /// A run with no checkpoints.
    pub fn unsaved(settings: Settings, listener: &'a dyn Listener) -> Self {
        Self {
            settings,
            listener,
            course: Course::default(),
            began: Instant::now(),
            is_out_of_time: false,
            file: None,
            last_saved: Instant::now(),
            saved: None,
            is_just_restored: false,
            revision: Revision::default(),
            portable: None,
            is_outdated: false,
        }
    }

    /// Reads a checkpoint up to the sampler's own state. Format 3 has only that, at its first revision.
    fn open(&mut self, mut archive: Archive) -> Result<()> {
        let (name, number) = self.revision;
        self.course = archive.read()?;
        let mut saved_by = (name.to_owned(), 1);
        if archive.format() >= 4 {
            (self.portable, saved_by) = (Portable::read(&mut archive)?, archive.read()?);
        }
        if saved_by == (name.to_owned(), number) {
            (self.saved, self.is_just_restored) = (Some(archive), true);
        } else {
            (self.course.warm_up_seconds, self.course.warm_up_steps) = (None, 0);
            let kept = if self.portable.is_some() { ", and then goes on from the saved draws and walkers" } else { "" };
            self.listener.remark(&format!("Another sampler saved this run, so this one warms up anew{kept}."));
        }
        Ok(())
    }

    /// Restores a `state`, and then the `rest`.
    fn restore(&mut self, mut archive: Archive, state: &mut dyn State, rest: &mut [&mut dyn Kept]) -> Result<()> {
        let restored = state.keep(&mut archive).and_then(|()| archive.all(rest));
        if !archive.is_of_another_release() {
            return restored;
        }
        // A release may read a table, or bound a parameter, otherwise than the last did.
        let ranks = self.listener.ranks();
        self.is_outdated =
            ranks.any([restored.is_err()]) == [true] || ranks.any([!state.is_of_this_model()?]) == [true];
        (!self.is_outdated).ok_or_else(|| Error::Usage(OUTDATED.into()))
    }

    /// The `suitable` walkers, unless the run began with others on another device, or the first rank's device suits others.
    pub fn layout(&mut self, suitable: Layout) -> Layout {
        let mut walkers = [suitable.walkers()];
        self.listener.ranks().broadcast(&mut walkers);
        *self.course.layout.get_or_insert(Layout::new(suitable.ensembles(), walkers[0]))
    }

    /// Whether warm-up has still to end. If it was under way, this restores its `state`.
    pub fn needs_warm_up(&mut self, state: &mut dyn State) -> Result<bool> {
        let is_needed = self.course.warm_up_seconds.is_none();
        self.saved.take_if(|_| is_needed).map_or(Ok(()), |archive| self.restore(archive, state, &mut []))?;
        Ok(is_needed)
    }

    /// Marks a point of warm-up from which `state` alone can go on, and saves it if that is due.
    pub fn checkpoint(&mut self, state: &mut dyn Kept) -> Result<()> {
        self.pause(|run| {
            let mut portable = run.portable.take();
            let parts = portable.as_mut().map(|own| (&own.names[..], &mut own.draws, &mut own.positions));
            let saved = run.save(parts, &mut [state]);
            run.portable = portable;
            saved
        })
    }

    /// Whether the time limit had passed at the last checkpoint. Nothing later is saved, so shortcuts do no harm.
    pub fn is_out_of_time(&self) -> bool {
        self.is_out_of_time
    }

    /// Counts steps of warm-up.
    pub fn warmed_up_for(&mut self, steps: usize) {
        self.course.warm_up_steps += steps;
        self.listener.hear(Progress::WarmingUp(self.course.warm_up_steps));
    }

    /// Ends warm-up, and samples into the empty `draws`. If sampling was under way, restores both them and the `chain`.
    pub fn sample(&mut self, chain: &mut impl Chain, quantities: Vec<Quantity>, draws: Draws) -> Result<Posterior> {
        let warm_up_seconds = self.course.warm_up_seconds.unwrap_or(self.seconds());
        self.course.warm_up_seconds = Some(warm_up_seconds);
        let needed = (1.1 * MIN_AUTOCORRELATION_TIMES * chain.expected_autocorrelation_time()) as usize;
        let names = quantities.iter().map(|quantity| quantity.name.clone()).collect();
        let mut sampling = Sampling { chain, names, draws, check: needed.clamp(FIRST_CHECK, 8 * FIRST_CHECK) };
        let taken_over = self.go_on(&mut sampling)?;
        // A new sampler knows nothing of single cells until it has drawn for itself.
        let fewest_steps = taken_over + Mixing::MIN_DRAWS * sampling.draws.spacing();
        let last_step = self.settings.steps.unwrap_or(MAX_STEPS).max(if taken_over > 0 { sampling.check } else { 0 });
        if self.settings.steps.is_some() {
            sampling.check = last_step;
        }
        let mut expected = sampling.check;
        loop {
            while sampling.draws.steps() < sampling.check {
                self.pause(|run| run.save_sampling(&mut sampling))?;
                let Sampling { chain, draws, check, .. } = &mut sampling;
                if self.is_out_of_time && draws.steps() >= fewest_steps {
                    break;
                }
                chain.advance(*check - draws.steps(), draws)?;
                self.listener.hear(Progress::Sampling { steps: draws.steps(), expected });
            }
            let Sampling { ref mut chain, ref draws, check, .. } = sampling;
            let series = draws.series();
            let summaries = summarize(&series);
            let mut verdict = Verdict::new(&quantities, &summaries, series[0].draws(), self.settings.ess);
            chain.judge(&mut verdict, self.settings.ess);
            let fault = chain.numerical_fault()?;
            let is_hopeless = fault.is_some()
                || chain.is_hopeless()
                || check >= MAX_STEPS / 10 && check as f64 * verdict.shortfall > MAX_STEPS as f64
                || summaries.iter().any(|summary| !summary.spread.mean.is_finite());
            fault.into_iter().for_each(|fault| verdict.fail_first(fault));
            if verdict.converged || self.is_out_of_time || is_hopeless || check >= last_step {
                self.conclude(&mut verdict, &mut sampling)?;
                let (warm_up_steps, sampling_seconds) = (self.course.warm_up_steps, self.seconds() - warm_up_seconds);
                return Ok(Posterior {
                    quantities,
                    summaries,
                    draws: sampling.draws,
                    verdict,
                    warm_up_steps,
                    warm_up_seconds,
                    sampling_seconds,
                });
            }
            // Few checks, each a little past the forecast: they cost time, and each is a chance to stop on luck.
            let grown = |factor: f64| ((check as f64 * factor) as usize).clamp(check + 1, last_step);
            let forecast = 1.1 * verdict.shortfall;
            (sampling.check, expected) = (grown(forecast.clamp(1.2, 3.0)), grown(forecast.max(1.2)));
        }
    }

    /// Takes what the checkpoint has of sampling. Returns the steps of any draws that another sampler made.
    fn go_on(&mut self, Sampling { chain, names, draws, check }: &mut Sampling<'_, impl Chain>) -> Result<usize> {
        match (self.saved.take(), self.portable.take()) {
            (Some(archive), None) => self.restore(archive, *chain, &mut [draws, check])?,
            (Some(archive), Some(portable)) => {
                *draws = portable.draws;
                self.restore(archive, *chain, &mut [check])?;
            }
            (None, Some(portable)) if portable.names == *names && chain.place(&portable.positions)? => {
                (*check, *draws) = (*check + portable.draws.steps(), portable.draws);
                return Ok(draws.steps());
            }
            (None, Some(_)) => self.listener.remark("The saved draws are of other parameters, so they are dropped."),
            (None, None) => {}
        }
        Ok(0)
    }

    /// Notes a run that was cut short, and saves a finished one so that it can be extended.
    fn conclude(&mut self, verdict: &mut Verdict, sampling: &mut Sampling<'_, impl Chain>) -> Result<()> {
        let Some((checkpoints, _)) = self.file.as_ref().filter(|_| !self.is_out_of_time) else {
            if self.is_out_of_time && (!verdict.converged || self.settings.steps.is_some()) {
                verdict.fail(Verdict::OUT_OF_TIME.into());
                self.file.iter().for_each(|(checkpoints, _)| checkpoints.mark_unfinished());
            }
            return Ok(());
        };
        let (unsaved, interval) = (self.last_saved.elapsed(), checkpoints.interval());
        let is_worth_saving = unsaved >= WORTH_SAVING.min(interval) && {
            let bytes = Archive::size_of(&mut [sampling.chain, &mut sampling.draws])?;
            let worth = WORTH_SAVING + Duration::from_secs_f64(bytes as f64 / BYTES_WORTH_A_SECOND);
            unsaved >= worth.min(interval)
        };
        if self.listener.ranks().any([is_worth_saving]) == [true] {
            // On a nearly full disk, the results matter more.
            _ = self.save_sampling(sampling);
        }
        Ok(())
    }

    fn pause(&mut self, save: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        // However short its time, a resumed run gets one step further.
        if std::mem::take(&mut self.is_just_restored) {
            return Ok(());
        }
        // Ranks have clocks and signals of their own, and must act as one.
        let [must_stop, is_late, is_due] = self.listener.ranks().any([
            self.listener.wants_to_stop(),
            self.settings.max_time.is_some_and(|limit| self.began.elapsed() >= limit),
            self.file.as_ref().is_some_and(|(all, _)| self.last_saved.elapsed() >= all.interval()),
        ]);
        if !self.is_out_of_time {
            self.is_out_of_time = is_late;
            if must_stop || is_late || is_due {
                save(self)?;
            }
        }
        if must_stop { Err(Error::Interrupted) } else { Ok(()) }
    }

    fn save_sampling(&mut self, Sampling { chain, names, draws, check }: &mut Sampling<'_, impl Chain>) -> Result<()> {
        let mut positions = chain.positions()?;
        self.save(Some((names, draws, &mut positions)), &mut [*chain, check])
    }

    fn save(
        &mut self,
        portable: Option<(&[String], &mut Draws, &mut Positions)>,
        state: &mut [&mut dyn Kept],
    ) -> Result<()> {
        let mut course = Course { earlier_seconds: self.seconds(), ..self.course };
        if let Some((_, parts)) = &mut self.file {
            parts.save(|archive| {
                course.keep(archive)?;
                Portable::save(archive, portable)?;
                (self.revision.0.to_owned(), self.revision.1).keep(archive)?;
                archive.all(state)
            })?;
            self.last_saved = Instant::now();
        }
        Ok(())
    }

    fn seconds(&self) -> f64 {
        self.course.earlier_seconds + self.began.elapsed().as_secs_f64()
    }
}
