//! Tunes the frame, the fitted densities, the step sizes, the ladder and the mix, then freezes them.

use nalgebra::DMatrix;

use super::mix::Trial;
use super::walkers::{Snapshot, Walkers};
use super::{Mix, MoveKind};
use crate::diagnostics::mean_and_variance;
use crate::ensemble::moves::{Independent, Profile};
use crate::ensemble::{Draws, Gaussian, Run, find_clusters};
use crate::error::Result;

const FIRST_WINDOW: usize = 16;
const LAST_WINDOW: usize = 4096;
/// A ladder takes this long a window to have been adapted a few times.
const LEAST_TEMPERED_WINDOW: usize = 128;
/// Near the best rate for a random walk.
const TARGET_ACCEPTANCE: f64 = 0.25;

/// What warm-up settled on.
pub(super) struct Tuned {
    pub mix: Mix,
    pub rescued: usize,
    pub undefined_while_climbing: u64,
    pub autocorrelation_time: f64,
}

impl Walkers<'_> {
    /// Warms up with whichever moves do best. The run then takes the user's `chosen` ones, if any.
    ///
    /// Finding the posterior takes as many steps with few walkers as with many, so `scouts` may do that first.
    pub fn warm_up(&mut self, run: &mut Run<'_>, chosen: Option<&Mix>, mut scouts: Option<Self>) -> Result<Tuned> {
        let pioneers = scouts.as_mut().unwrap_or(self);
        let mut now = pioneers.start(run.settings.seed)?;
        let mut rescued = pioneers.descend(run, &mut now)?;
        if let Some(scouts) = scouts {
            now = self.follow(&scouts, &now)?;
        }
        // On their way in, walkers try values that overflow, which says nothing of the model.
        let undefined_while_climbing = self.undefined_proposals()?;
        let cold = now.positions.columns(0, self.layout.walkers()).into_owned();
        self.refit(&cold, &mut now)?;

        let mut steps = FIRST_WINDOW;
        let (mix, autocorrelation_time) = loop {
            // Hot rungs gain little from a density fitted to the cold one.
            let mix = Mix::choose(&self.try_moves(run, &mut now)?, if self.ladder.is_tempered() { 0.7 } else { 0.0 });
            let draws = self.window(run, &mix, steps, &mut now)?;
            if run.is_out_of_time() {
                break (mix, 0.0);
            }
            let switched = self.check_precision(&mut now)?;
            let moved = self.rescue(&mut now, run.settings.seed, usize::MAX / 2 + steps)?;
            rescued += moved;
            if self.ladder.is_tempered() {
                self.ladder.adapt();
                self.send_ladder();
            }
            self.refit(&self.late_points(&draws), &mut now)?;
            let is_long_enough = !self.ladder.is_tempered() || steps >= LEAST_TEMPERED_WINDOW;
            match draws.settled_time().filter(|_| is_long_enough && !switched && moved == 0) {
                None if steps < LAST_WINDOW => {}
                time => break (mix, time.unwrap_or(0.0)),
            }
            steps *= 2;
        };

        // The last fit saw the walkers where they stand, so they leave there before any draw counts.
        let mix = chosen.cloned().unwrap_or(mix);
        self.window(run, &mix, steps / if self.ladder.is_tempered() { 2 } else { 4 }, &mut now)?;
        self.ladder.forget();
        Ok(Tuned { mix, rescued, undefined_while_climbing, autocorrelation_time })
    }

    /// Takes `steps`, and returns the cold walkers' coordinates and log densities.
    fn window(&mut self, run: &mut Run<'_>, mix: &Mix, steps: usize, now: &mut Snapshot) -> Result<Draws> {
        let dimensions = self.rows.dimensions;
        let mut draws = Draws::new(self.layout, dimensions + 1);
        for kinds in Vec::from_iter((0..steps).map(|step| mix.at(step))).chunks(self.batch_steps()) {
            if run.is_out_of_time() {
                break;
            }
            for snapshot in self.advance(kinds, true)? {
                draws.push(|axis, walker| coordinate(&snapshot, axis, walker));
                if 4 * draws.steps() > steps {
                    self.ladder.observe(&snapshot.tilts);
                }
                *now = snapshot;
            }
            run.warmed_up_for(kinds.len());
        }
        Ok(draws)
    }

    /// Takes a step of each move, and measures it. A local move that is seldom accepted shrinks and tries again.
    fn try_moves(&mut self, run: &mut Run<'_>, now: &mut Snapshot) -> Result<Vec<Trial>> {
        const MOST_TRIES: usize = 4;
        let walkers = self.layout.walkers();
        let of_axis =
            |snapshot: &Snapshot, axis| Vec::from_iter((0..walkers).map(|walker| coordinate(snapshot, axis, walker)));
        let variances = Vec::from_iter((0..self.rows.dimensions).map(|axis| mean_and_variance(&of_axis(now, axis)).1));
        let mut trials = Vec::new();
        for kind in MoveKind::ALL {
            let mut jump = 0.0;
            for _ in 0..if run.is_out_of_time() { 0 } else { MOST_TRIES } {
                let before = std::mem::replace(now, self.advance(&[kind], false)?.remove(0));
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

    /// Enough positions to fit a covariance to, from steps spread over the later half of a window.
    ///
    /// A curved posterior's far tails need clusters of their own, or no move would reach them. So
    /// where one cluster wasn't enough, the positions of lowest density are added.
    fn late_points(&self, draws: &Draws) -> DMatrix<f64> {
        const TAIL_SHARE: usize = 4;
        let (series, walkers, dimensions) = (draws.series(), self.layout.walkers(), self.rows.dimensions);
        let kept = series[0].draws();
        let steps = (200 * dimensions).max(1024).div_ceil(walkers).min(kept / 2);
        let draw = |point: usize| kept - 1 - point / walkers * (kept / 2 / steps);
        let mut chosen = Vec::from_iter((0..steps * walkers).map(|point| draw(point) * walkers + point % walkers));
        if self.clusters.len() > 1 {
            let log_densities = series[dimensions].values;
            let is_new = |&at: &usize| log_densities[at] != log_densities[at - walkers];
            let mut arrivals = Vec::from_iter((kept / 4 * walkers..kept * walkers).filter(is_new));
            arrivals.sort_unstable_by(|&one, &other| log_densities[one].total_cmp(&log_densities[other]));
            chosen.extend(arrivals.into_iter().take(chosen.len() / TAIL_SHARE));
        }
        DMatrix::from_fn(dimensions, chosen.len(), |axis, point| series[axis].values[chosen[point]])
    }

    /// Fits the frame and the independent moves to `positions`, which are in the old frame.
    fn refit(&mut self, positions: &DMatrix<f64>, now: &mut Snapshot) -> Result<()> {
        let (labelled, inner) = (self.frame.restore(positions), Gaussian::fit(positions));
        let positions = inner.standardize_all(positions);
        self.clusters = find_clusters(&positions, &labelled, Independent::most_clusters(self.rows.dimensions));
        for profile in [Profile::Student, Profile::Kde] {
            self.rows.independent(profile).fit(&positions, &self.clusters, self.swarm.tables_mut());
        }
        *now = self.reframe(now, &inner)?;
        Ok(())
    }
}

/// A walker's coordinate, or past the last one, its log density.
fn coordinate(snapshot: &Snapshot, axis: usize, walker: usize) -> f64 {
    if axis < snapshot.positions.nrows() { snapshot.positions[(axis, walker)] } else { snapshot.log_densities[walker] }
}
