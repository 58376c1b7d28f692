//! A run: its clock, its checkpoints, and the drawing that the stop rule, a fixed length or a time limit ends.

use std::hash::Hash;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::stop_rule::MIN_AUTOCORRELATION_TIMES;
use super::{Draws, Listener, Posterior, Progress, Quantity, Settings, Verdict};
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

/// A sampler that is ready to draw.
pub trait Chain: Kept {
    /// Takes at least one step and at most `most_steps`, recording each in `draws`.
    fn advance(&mut self, most_steps: usize, draws: &mut Draws) -> Result<()>;

    /// The longest autocorrelation time that warm-up saw, which spares checks that are bound to fail.
    fn expected_autocorrelation_time(&self) -> f64 {
        0.0
    }

    /// Adds any conditions of its own to the stop rule, for a run that aims at this `ess`.
    fn judge(&self, _verdict: &mut Verdict, _ess: f64) {}

    /// Whether warm-up showed that no length of run would converge.
    fn is_hopeless(&self) -> bool {
        false
    }
}

/// What a checkpoint holds of the run itself.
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
}

impl<'a> Run<'a> {
    /// Starts the clock, and opens the checkpoint of this `job` if there is one.
    ///
    /// The `job` is anything that tells it from the others of one command, such as its data.
    pub fn begin(settings: Settings, listener: &'a dyn Listener, job: impl Hash) -> Result<Self> {
        let (began, mut course) = (Instant::now(), Course::default());
        let parts = |all: &Checkpoints| Parts::new(all.next_file((settings.seed.0, job)), listener.ranks());
        let mut file = listener.checkpoints().zip(listener.checkpoints().map(parts));
        let mut saved = file.as_mut().map_or(Ok(None), |(_, parts)| parts.open())?;
        saved.iter_mut().try_for_each(|archive| course.keep(archive))?;
        let (is_out_of_time, is_just_restored) = (false, saved.is_some());
        Ok(Self { settings, listener, course, began, is_out_of_time, file, last_saved: began, saved, is_just_restored })
    }

    /// The `suitable` walkers, unless the run began with others on another device, or the first rank's device suits others.
    pub fn layout(&mut self, suitable: Layout) -> Layout {
        let mut walkers = [suitable.walkers()];
        self.listener.ranks().broadcast(&mut walkers);
        *self.course.layout.get_or_insert(Layout::new(suitable.ensembles(), walkers[0]))
    }

    /// Whether warm-up has still to end. If it was under way, this restores its `state`.
    pub fn needs_warm_up(&mut self, state: &mut dyn Kept) -> Result<bool> {
        let is_needed = self.course.warm_up_seconds.is_none();
        self.saved.take_if(|_| is_needed).map_or(Ok(()), |mut archive| state.keep(&mut archive))?;
        Ok(is_needed)
    }

    /// Marks a point of warm-up from which `state` alone can go on, and saves it if that is due.
    pub fn checkpoint(&mut self, state: &mut dyn Kept) -> Result<()> {
        self.pause(&mut [state])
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
    pub fn sample(&mut self, chain: &mut impl Chain, quantities: Vec<Quantity>, mut draws: Draws) -> Result<Posterior> {
        let warm_up_seconds = self.course.warm_up_seconds.unwrap_or(self.seconds());
        self.course.warm_up_seconds = Some(warm_up_seconds);
        let needed = (1.1 * MIN_AUTOCORRELATION_TIMES * chain.expected_autocorrelation_time()) as usize;
        let mut check = needed.clamp(FIRST_CHECK, 8 * FIRST_CHECK);
        if let Some(mut archive) = self.saved.take() {
            archive.all(&mut [chain, &mut draws, &mut check])?;
        }
        let last_step = self.settings.steps.unwrap_or(MAX_STEPS);
        check = self.settings.steps.unwrap_or(check);
        let mut expected = check;
        loop {
            while draws.steps() < check {
                self.pause(&mut [chain, &mut draws, &mut check])?;
                if self.is_out_of_time && draws.steps() >= Mixing::MIN_DRAWS * draws.spacing() {
                    break;
                }
                chain.advance(check - draws.steps(), &mut draws)?;
                self.listener.hear(Progress::Sampling { steps: draws.steps(), expected });
            }
            let series = draws.series();
            let summaries = summarize(&series);
            let mut verdict = Verdict::new(&quantities, &summaries, series[0].draws(), self.settings.ess);
            chain.judge(&mut verdict, self.settings.ess);
            let is_hopeless = chain.is_hopeless()
                || check >= MAX_STEPS / 10 && check as f64 * verdict.shortfall > MAX_STEPS as f64
                || summaries.iter().any(|summary| !summary.spread.mean.is_finite());
            if verdict.converged || self.is_out_of_time || is_hopeless || check >= last_step {
                self.conclude(&mut verdict, &mut [chain, &mut draws, &mut check])?;
                let (warm_up_steps, sampling_seconds) = (self.course.warm_up_steps, self.seconds() - warm_up_seconds);
                return Ok(Posterior {
                    quantities,
                    summaries,
                    draws,
                    verdict,
                    warm_up_steps,
                    warm_up_seconds,
                    sampling_seconds,
                });
            }
            // Few checks, each a little past the forecast: they cost time, and each is a chance to stop on luck.
            let grown = |factor: f64| ((check as f64 * factor) as usize).clamp(check + 1, last_step);
            let forecast = 1.1 * verdict.shortfall;
            (check, expected) = (grown(forecast.clamp(1.2, 3.0)), grown(forecast.max(1.2)));
        }
    }

    /// Notes a run that was cut short, and saves a finished one so that it can be extended.
    fn conclude(&mut self, verdict: &mut Verdict, state: &mut [&mut dyn Kept]) -> Result<()> {
        let Some((checkpoints, _)) = self.file.as_ref().filter(|_| !self.is_out_of_time) else {
            if self.is_out_of_time && (!verdict.converged || self.settings.steps.is_some()) {
                verdict.fail(Verdict::OUT_OF_TIME.into());
                self.file.iter().for_each(|(checkpoints, _)| checkpoints.mark_unfinished());
            }
            return Ok(());
        };
        let (unsaved, interval) = (self.last_saved.elapsed(), checkpoints.interval());
        let is_worth_saving = unsaved >= WORTH_SAVING.min(interval) && {
            let worth = WORTH_SAVING + Duration::from_secs_f64(Archive::size_of(state)? as f64 / BYTES_WORTH_A_SECOND);
            unsaved >= worth.min(interval)
        };
        if self.listener.ranks().any([is_worth_saving]) == [true] {
            // On a nearly full disk, the results matter more.
            _ = self.save(state);
        }
        Ok(())
    }

    fn pause(&mut self, state: &mut [&mut dyn Kept]) -> Result<()> {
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
                self.save(state)?;
            }
        }
        if must_stop { Err(Error::Interrupted) } else { Ok(()) }
    }

    fn save(&mut self, state: &mut [&mut dyn Kept]) -> Result<()> {
        let mut course = Course { earlier_seconds: self.seconds(), ..self.course };
        if let Some((_, parts)) = &mut self.file {
            parts.save(|archive| course.keep(archive).and_then(|()| archive.all(state)))?;
            self.last_saved = Instant::now();
        }
        Ok(())
    }

    fn seconds(&self) -> f64 {
        self.course.earlier_seconds + self.began.elapsed().as_secs_f64()
    }
}
