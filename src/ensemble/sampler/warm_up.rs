//! Tunes the frame, the fitted densities, the step sizes, the ladder and the mix, then freezes them.

use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use super::mix::Trial;
use super::walkers::{Snapshot, Walkers};
use super::{Mix, MoveKind};
use crate::backend::Device;
use crate::checkpoint::{Archive, Kept};
use crate::diagnostics::{Series, mean_and_variance};
use crate::ensemble::moves::{Independent, Profile};
use crate::ensemble::{Draws, Gaussian, Run, find_clusters, round_off};
use crate::error::Result;
use crate::kernel::Layout;
use crate::math::random::Seed;

const FIRST_WINDOW: usize = 16;
const LAST_WINDOW: usize = 4096;
/// A ladder takes this long a window to have been adapted a few times.
const LEAST_TEMPERED_WINDOW: usize = 128;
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
    /// The cold walkers' coordinates and log densities in the window under way.
    window: Option<Draws>,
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

impl<'t> WarmUp<'t> {
    pub fn new(walkers: Walkers<'t>, device: &'t Device, seed: Seed) -> Self {
        let (tuned, now) = Default::default();
        Self { walkers, tuned, device, seed, scouts: None, stage: Stage::Start, now, window: None }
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
        let cold = now.positions.columns(0, walkers.layout.walkers()).into_owned();
        walkers.refit(&cold, &Vec::from_iter(0..cold.ncols()), now)?;
        Ok(Stage::Tuning(FIRST_WINDOW))
    }

    fn tune(&mut self, run: &mut Run<'_>, steps: usize) -> Result<Stage> {
        let is_tempered = self.walkers.ladder.is_tempered();
        if self.window.is_none() {
            // Hot rungs gain little from a density fitted to the cold one.
            let least_local_share = if is_tempered { 0.7 } else { 0.0 };
            self.tuned.mix = Mix::choose(&self.walkers.try_moves(run, &mut self.now)?, least_local_share);
        }
        let (draws, leaving) = (self.window(run, steps)?, Stage::Leaving(steps / if is_tempered { 2 } else { 4 }));
        if run.is_out_of_time() {
            return Ok(leaving);
        }
        let Self { walkers, tuned, now, .. } = self;
        let switched = walkers.check_precision(now)?;
        let moved = walkers.rescue(now, run.settings.seed, usize::MAX / 2 + steps)?;
        tuned.rescued += moved;
        if is_tempered {
            walkers.ladder.adapt();
            walkers.send_ladder();
        }
        let (points, owners) = walkers.late_points(&draws);
        walkers.refit(&points, &owners, now)?;
        let is_long_enough = !is_tempered || steps >= LEAST_TEMPERED_WINDOW;
        let time = draws.settled_time().filter(|_| is_long_enough && !switched && moved == 0);
        tuned.autocorrelation_time = time.unwrap_or(0.0);
        Ok(if time.is_none() && steps < LAST_WINDOW { Stage::Tuning(2 * steps) } else { leaving })
    }

    /// Takes what is left of a window of `steps`, and returns its draws.
    fn window(&mut self, run: &mut Run<'_>, steps: usize) -> Result<Draws> {
        self.window.get_or_insert_with(|| Draws::new(self.walkers.layout, self.walkers.rows.dimensions + 1));
        loop {
            run.checkpoint(self)?;
            let mut draws = self.window.take().expect("a window is under way");
            if run.is_out_of_time() || draws.steps() == steps {
                return Ok(draws);
            }
            let batch = draws.steps()..steps.min(draws.steps() + self.walkers.batch_steps(1));
            for snapshot in self.walkers.advance(&self.tuned.mix, batch.clone(), 1)? {
                draws.push(|axis, walker| coordinate(&snapshot, axis, walker));
                if 4 * draws.steps() > steps {
                    self.walkers.ladder.observe(&snapshot.tilts);
                }
                self.now = snapshot;
            }
            run.warmed_up_for(batch.len());
            self.window = Some(draws);
        }
    }
}

impl Walkers<'_> {
    /// Takes a step of each move, and measures it. A local move that is seldom accepted shrinks and tries again.
    fn try_moves(&mut self, run: &mut Run<'_>, now: &mut Snapshot) -> Result<Vec<Trial>> {
        const MOST_TRIES: usize = 4;
        let walkers = self.layout.walkers();
        let of_axis =
            |snapshot: &Snapshot, axis| Vec::from_iter((0..walkers).map(|walker| coordinate(snapshot, axis, walker)));
        let variances = Vec::from_iter((0..self.rows.dimensions).map(|axis| mean_and_variance(&of_axis(now, axis)).1));
        let mut trials = Vec::new();
        // Walkers still stand near their own kernels of the KDE. That would flatter it.
        for kind in MoveKind::ALL.into_iter().filter(|&kind| kind != MoveKind::Kde) {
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

    /// Enough positions to fit a covariance to, from steps spread over the later half of a window, and whose each is.
    ///
    /// A curved posterior's far tails need clusters of their own, or no move would reach them. So
    /// where one cluster wasn't enough, the positions of lowest density are added.
    fn late_points(&self, draws: &Draws) -> (DMatrix<f64>, Vec<usize>) {
        const TAIL_SHARE: usize = 4;
        let (series, walkers, dimensions) = (draws.series(), self.layout.walkers(), self.rows.dimensions);
        let kept = series[0].draws();
        // A long window may be held up by a mode of a few walkers, which needs more steps to make a cluster.
        let wanted = (200 * dimensions).max(1024).div_ceil(walkers).max((draws.steps() / 16).min(16));
        let steps = wanted.min(kept / 2 / draws_to_move_on(&series[..dimensions]));
        let draw = |point: usize| kept - 1 - point / walkers * (kept / 2 / steps);
        let mut chosen = Vec::from_iter((0..steps * walkers).map(|point| draw(point) * walkers + point % walkers));
        if self.clusters.len() > 1 {
            let log_densities = series[dimensions].values;
            let is_new = |&at: &usize| log_densities[at] != log_densities[at - walkers];
            let mut arrivals = Vec::from_iter((kept / 4 * walkers..kept * walkers).filter(is_new));
            arrivals.sort_unstable_by(|&one, &other| log_densities[one].total_cmp(&log_densities[other]));
            chosen.extend(arrivals.into_iter().take(chosen.len() / TAIL_SHARE));
        }
        let points = DMatrix::from_fn(dimensions, chosen.len(), |axis, point| series[axis].values[chosen[point]]);
        (points, chosen.iter().map(|at| at % walkers).collect())
    }

    /// Fits the frame and the independent moves to the `positions` of some `owners`, in the old frame.
    fn refit(&mut self, positions: &DMatrix<f64>, owners: &[usize], now: &mut Snapshot) -> Result<()> {
        let (labelled, inner) = (self.frame.restore(positions), Gaussian::fit(positions));
        let positions = inner.standardize_all(positions);
        self.clusters = find_clusters(&positions, &labelled, Independent::most_clusters(self.rows.dimensions));
        round_off(&mut self.clusters, &positions, owners);
        for profile in [Profile::Student, Profile::Kde] {
            self.rows.independent(profile).fit(&positions, &self.clusters, self.swarm.tables_mut());
        }
        *now = self.reframe(now, &inner)?;
        Ok(())
    }
}

/// The draws in which walkers move by about an sd of the frame, up to half of them. Points that follow each other
/// more closely would add little, and one walker's trail would pass for a cluster.
fn draws_to_move_on(coordinates: &[Series<'_>]) -> usize {
    let (walkers, draws) = (coordinates[0].walkers, coordinates[0].draws());
    let has_moved_on = |&lag: &usize| {
        let squared_moves = coordinates.iter().flat_map(|Series { values, .. }| {
            let back = |lag: usize| &values[(draws - 1 - lag) * walkers..][..walkers];
            back(0).iter().zip(back(lag)).map(|(new, old)| (new - old).powi(2).min(4.0))
        });
        squared_moves.sum::<f64>() > 0.6 * (walkers * coordinates.len()) as f64
    };
    (1..draws / 2).find(has_moved_on).unwrap_or(draws / 2)
}

/// A walker's coordinate, or past the last one, its log density.
fn coordinate(snapshot: &Snapshot, axis: usize, walker: usize) -> f64 {
    if axis < snapshot.positions.nrows() { snapshot.positions[(axis, walker)] } else { snapshot.log_densities[walker] }
}
