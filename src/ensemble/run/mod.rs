//! A run: its clock and its checkpoints.

mod sampling;

use std::hash::Hash;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::portable::Portable;
use super::{Draws, Listener, Positions, Progress, Revision, Settings, State};
use crate::checkpoint::{Archive, Checkpoints, Kept, Parts};
use crate::error::{Error, Result};
use crate::kernel::Layout;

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
