//! Tunes the frame, the fitted densities, the step sizes, the ladder and the mix, then freezes them.

use serde::{Deserialize, Serialize};

use super::mix::Trial;
use super::walkers::{Snapshot, Walkers};
use super::{Mix, MoveKind};
use crate::backend::Device;
use crate::checkpoint::{Archive, Kept};
use crate::diagnostics::mean_and_variance;
use crate::ensemble::{Draws, Run, State};
use crate::error::Result;
use crate::kernel::Layout;
use crate::math::random::Seed;

const FIRST_WINDOW: usize = 16;
const LAST_WINDOW: usize = 4096;
/// A ladder takes this long a window to have been adapted a few times.
const LEAST_TEMPERED_WINDOW: usize = 64;
/// Steps of a window that are kept for each hot rung.
const HOT_DRAWS: usize = 32;
/// Near the best rate for a random walk.
const TARGET_ACCEPTANCE: f64 = 0.25;

/// What warm-up settled on.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Tuned {
    pub mix: Mix,
    pub rescued: usize,
    pub undefined_while_climbing: u64,
    pub autocorrelation_time: f64,
}

impl Tuned {
    /// The steps from one draw to the next. Thinning loses a little of the ESS, and saves the host's work on each draw.
    pub fn spacing(&self, walkers: &Walkers<'_>, device: &Device) -> usize {
        /// The first check of the stop rule then has enough draws.
        const WIDEST: usize = 8;
        // A GPU takes a step in far less time than the host takes to record it.
        let recording = walkers.recording_cost() as f64 / walkers.cost(MoveKind::Student) as f64;
        let times = if device.is_hardware_gpu() { 1.0 } else { 0.6 * recording };
        ((times * self.autocorrelation_time) as usize).clamp(1, WIDEST)
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Stage {
    Start,
    /// In this round.
    Descent(usize),
    /// In a window of this many steps.
    Tuning(usize),
    /// The last fit saw the walkers where they stand, so they leave there by this many steps before any draw counts.
    Leaving(usize),
}

/// Walkers that are warming up, and how far they have come.
pub(super) struct WarmUp<'t> {
    pub walkers: Walkers<'t>,
    pub tuned: Tuned,
    device: &'t Device,
    seed: Seed,
    /// Finding the posterior takes as many steps with few walkers as with many, so these may do that first.
    scouts: Option<Walkers<'t>>,
    stage: Stage,
    now: Snapshot,
    /// Each rung's coordinates and log densities in the window under way, if there is one.
    window: Vec<Draws>,
}

impl Kept for WarmUp<'_> {
    fn keep(&mut self, archive: &mut Archive) -> Result<()> {
        let Self { walkers, tuned, device: _, seed: _, scouts, stage, now, window } = self;
        let mut scouts = scouts.as_ref().map(|scouts| scouts.layout);
        archive.all(&mut [walkers, tuned, &mut scouts, stage, now, window])?;
        if archive.is_restoring() {
            self.send_scouts(scouts)?;
        }
        self.scouts.iter_mut().try_for_each(|scouts| scouts.keep(archive))
    }
}

impl State for WarmUp<'_> {
    fn is_of_this_model(&mut self) -> Result<bool> {
        self.scouts.as_mut().unwrap_or(&mut self.walkers).are_on_target()
    }
}

impl<'t> WarmUp<'t> {
    pub fn new(walkers: Walkers<'t>, device: &'t Device, seed: Seed) -> Self {
        let (tuned, now) = Default::default();
        Self { walkers, tuned, device, seed, scouts: None, stage: Stage::Start, now, window: Vec::new() }
    }

    /// Warms up with whichever moves do best, the descent being left to any `scouts`. The run then takes the user's
    /// `chosen` moves, if any.
    pub fn finish(&mut self, run: &mut Run<'_>, scouts: Option<Layout>, chosen: Option<&Mix>) -> Result<()> {
        loop {
            self.stage = match self.stage {
                Stage::Start => {
                    self.send_scouts(scouts)?;
                    self.now = self.scouts.as_mut().unwrap_or(&mut self.walkers).start(self.seed)?;
                    Stage::Descent(0)
                }
                Stage::Descent(round) => self.descend(run, round)?,
                Stage::Tuning(steps) => self.tune(run, steps)?,
                Stage::Leaving(steps) => {
                    chosen.inspect(|&mix| self.tuned.mix = mix.clone());
                    self.window(run, steps)?;
                    self.walkers.ladder.forget();
                    return Ok(());
                }
            };
        }
    }

    fn send_scouts(&mut self, layout: Option<Layout>) -> Result<()> {
        // Their own seed keeps their random numbers apart from the walkers'.
        let scouts = |layout| Walkers::new(self.walkers.target, self.device, layout, 1, Seed(!self.seed.0));
        self.scouts = layout.map(scouts).transpose()?;
        Ok(())
    }

    fn descend(&mut self, run: &mut Run<'_>, round: usize) -> Result<Stage> {
        run.checkpoint(self)?;
        let Self { walkers, tuned, scouts, now, .. } = self;
        if !scouts.as_mut().unwrap_or(walkers).descend(run, round, now, &mut tuned.rescued)? {
            return Ok(Stage::Descent(round + 1));
        }
        if let Some(scouts) = scouts.take() {
            *now = walkers.follow(&scouts, now)?;
        }
        // On their way in, walkers try values that overflow, which says nothing of the model.
        tuned.undefined_while_climbing = walkers.undefined_proposals()?;
        walkers.refit(&walkers.clouds(now), now)?;
        Ok(Stage::Tuning(FIRST_WINDOW))
    }

    fn tune(&mut self, run: &mut Run<'_>, steps: usize) -> Result<Stage> {
        let is_tempered = self.walkers.ladder.is_tempered();
        if self.window.is_empty() {
            // Hot rungs are further from normal than the cold one, on which the moves are tried.
            let least_local_share = if is_tempered { 0.3 } else { 0.0 };
            self.tuned.mix = Mix::choose(&self.walkers.try_moves(run, &mut self.now)?, least_local_share);
        }
        let (draws, leaving) = (self.window(run, steps)?, Stage::Leaving(steps / if is_tempered { 2 } else { 4 }));
        if run.is_out_of_time() {
            return Ok(leaving);
        }
        let Self { walkers, tuned, now, .. } = self;
        let switched = walkers.check_precision(now)?;
        if !switched && walkers.fault_of_range(now).is_some() {
            return Ok(Stage::Leaving(1));
        }
        let moved = walkers.rescue(now, run.settings.seed, usize::MAX / 2 + steps)?;
        tuned.rescued += moved;
        let sources = walkers.adapt_ladder(now);
        walkers.refit(&Vec::from_iter(sources.into_iter().map(|rung| walkers.late_cloud(&draws[rung]))), now)?;
        let is_long_enough = !is_tempered || steps >= LEAST_TEMPERED_WINDOW;
        let time = draws[0].settled_time().filter(|_| is_long_enough && !switched && moved == 0);
        tuned.autocorrelation_time = time.unwrap_or(0.0);
        Ok(if time.is_none() && steps < LAST_WINDOW { Stage::Tuning(2 * steps) } else { leaving })
    }

    /// Takes what is left of a window of `steps`, and returns the draws of each rung.
    fn window(&mut self, run: &mut Run<'_>, steps: usize) -> Result<Vec<Draws>> {
        let layout = self.walkers.layout;
        if self.window.is_empty() {
            let cold = Draws::new(layout, self.walkers.rows.dimensions + 1);
            self.window = vec![cold.clone().thinned(steps.div_ceil(HOT_DRAWS), 0); self.walkers.ladder.betas().len()];
            self.window[0] = cold;
        }
        loop {
            run.checkpoint(self)?;
            let taken = self.window[0].steps();
            if run.is_out_of_time() || taken == steps {
                return Ok(std::mem::take(&mut self.window));
            }
            let batch = taken..steps.min(taken + self.walkers.batch_steps(1));
            for snapshot in self.walkers.advance(&self.tuned.mix, batch.clone(), 1)? {
                for (rung, draws) in self.window.iter_mut().enumerate() {
                    draws.push(|axis, walker| snapshot.coordinate(axis, rung * layout.walkers() + walker));
                }
                if 4 * self.window[0].steps() > steps {
                    self.walkers.ladder.observe(&snapshot.tilts);
                }
                self.now = snapshot;
            }
            run.warmed_up_for(batch.len());
        }
    }
}

impl Walkers<'_> {
    /// Spaces the rungs anew, and gives each the positions of the nearest old one. Returns which those are.
    ///
    /// Walkers that kept their rung would take long to cross a barrier that its new temperature puts them behind.
    fn adapt_ladder(&mut self, now: &mut Snapshot) -> Vec<usize> {
        let (sources, walkers) = (self.ladder.adapt(), self.layout.walkers());
        self.send_ladder();
        let columns = sources.iter().flat_map(|rung| rung * walkers..(rung + 1) * walkers);
        now.positions = now.positions.select_columns(&Vec::from_iter(columns));
        sources
    }

    /// Takes a step of each move, and measures it. A local move that is seldom accepted shrinks and tries again.
    fn try_moves(&mut self, run: &mut Run<'_>, now: &mut Snapshot) -> Result<Vec<Trial>> {
        const MOST_TRIES: usize = 4;
        let walkers = self.layout.walkers();
        let of_axis =
            |snapshot: &Snapshot, axis| Vec::from_iter((0..walkers).map(|walker| snapshot.coordinate(axis, walker)));
        let variances = Vec::from_iter((0..self.rows.dimensions).map(|axis| mean_and_variance(&of_axis(now, axis)).1));
        let mut trials = Vec::new();
        for kind in MoveKind::candidates() {
            let mut jump = 0.0;
            for _ in 0..if run.is_out_of_time() { 0 } else { MOST_TRIES } {
                let before = std::mem::replace(now, self.step(kind)?);
                run.warmed_up_for(1);
                let jumps = now.positions.columns(0, walkers) - before.positions.columns(0, walkers);
                let squared = jumps.row_iter().zip(&variances).map(|(axis, variance)| axis.norm_squared() / variance);
                jump = squared.fold(f64::INFINITY, f64::min) / walkers as f64;
                let acceptance =
                    jumps.column_iter().filter(|jump| jump.iter().any(|&x| x != 0.0)).count() as f64 / walkers as f64;
                let (size, change) =
                    (&mut self.sizes[kind as usize], ((acceptance + 0.02) / TARGET_ACCEPTANCE).powf(0.7));
                *size = (*size * change).clamp(1e-3, 1.0);
                if kind.profile().is_some() || change > 0.7 {
                    break;
                }
            }
            trials.push(Trial { kind, jump, cost: self.cost(kind) as f64 });
        }
        Ok(trials)
    }
}
