//! Brings the walkers to the posterior, and tunes the guides and the joint move on the way.

use nalgebra::DMatrix;

use super::guide_fit::Observations;
use super::likelihood::Score;
use super::sweep::{CellMove, JointMove, Sampler};
use crate::diagnostics::{Mixing, nested_rhat};
use crate::ensemble::{Draws, Gaussian, Run};
use crate::error::Result;

use CellMove::{DifferentialEvolution, Guided, Stretch};

/// Before there are guides.
const FIRST_MOVES: &[CellMove] = &[DifferentialEvolution, Stretch];
/// While the guides may be poor.
const SETTLING_MOVES: &[CellMove] = &[Guided, DifferentialEvolution, Guided, Stretch];
/// Guided draws mix fastest. The ensemble moves reach what a guide misses.
pub(super) const TUNED_MOVES: &[CellMove] =
    &[Guided, Guided, Guided, DifferentialEvolution, Guided, Guided, Guided, Stretch];

const SETTLING_SWEEPS: usize = 4;
const SETTLING_ROUNDS: std::ops::Range<usize> = 2..64;
/// Among very many cells, a few always look unsettled by chance.
const UNSETTLED_SHARE: f64 = 1e-4;
const FIRST_WINDOW: usize = 16;
/// Few cells make a posterior far from normal, whose slow directions a short window can miss.
/// So the last window has at least this many sweeps of a cell, or 128 sweeps.
const LEAST_CELL_SWEEPS: usize = 4096;
const LAST_WINDOW: usize = 2048;
/// Near the best rate for a random walk in a few dimensions.
const JOINT_ACCEPTANCE: f64 = 0.3;

impl Sampler {
    /// Warms up with the counts summed out, which is quicker, then switches to `given_counts` if there is one.
    pub fn warm_up(&mut self, run: &mut Run<'_>, given_counts: Option<Score>) -> Result<()> {
        for round in 0..SETTLING_ROUNDS.end {
            let moves = if round == 0 { FIRST_MOVES } else { SETTLING_MOVES };
            let (_, unsettled) = self.window(run, moves, SETTLING_SWEEPS, true)?;
            if round >= SETTLING_ROUNDS.start && unsettled <= UNSETTLED_SHARE {
                break;
            }
        }

        let mut sweeps = FIRST_WINDOW;
        loop {
            let (draws, _) = self.window(run, TUNED_MOVES, sweeps, true)?;
            if run.is_out_of_time() {
                break;
            }
            let series = draws.series();
            let late = series[0].values.len() / 4;
            let points = DMatrix::from_fn(series.len(), 3 * late, |axis, point| series[axis].values[late + point]);
            let step = self.joint_move.as_ref().map(|joint| joint.step);
            self.joint_move = Some(JointMove { fitted: Gaussian::fit(&points), step: step.unwrap_or(0.5) });
            let is_long_enough = step.is_some() && sweeps >= (LEAST_CELL_SWEEPS / self.cells).min(128);
            if is_long_enough && has_settled(&draws) || sweeps == LAST_WINDOW {
                break;
            }
            sweeps *= 2;
        }

        if let Some(score) = given_counts {
            self.start_sampling_counts(score)?;
            self.window(run, TUNED_MOVES, sweeps, false)?;
        }
        Ok(())
    }

    /// Sweeps while tuning the joint step. Returns the laws' draws and the share of unsettled cells.
    fn window(
        &mut self,
        run: &mut Run<'_>,
        moves: &[CellMove],
        sweeps: usize,
        fit_guides: bool,
    ) -> Result<(Draws, f64)> {
        let layout = self.swarm.layout();
        let mut draws = Draws::new(layout, 2 * self.model.parameters.len());
        let mut observations = Observations::new(self.model.record(), self.cells, layout.walkers());
        let wanted = if fit_guides { observations.sweeps_wanted().min(sweeps / SETTLING_SWEEPS) } else { 0 };
        let spacing = (sweeps / (2 * wanted.max(1))).max(1);
        for (left, &cell_move) in (0..sweeps).rev().zip(moves.iter().cycle()) {
            if run.is_out_of_time() {
                return Ok((draws, 0.0));
            }
            let acceptance = self.sweep(cell_move)?;
            if let Some(JointMove { step, .. }) = &mut self.joint_move {
                let gain = 1.5 / ((sweeps - left) as f64).sqrt();
                *step = (*step * (gain * (acceptance - JOINT_ACCEPTANCE)).exp()).min(1.0);
            }
            let points: Vec<_> = self.populations.iter().map(|population| population.point()).collect();
            draws.push(|axis, walker| points[walker][axis]);
            if left % spacing == 0 && left / spacing < wanted {
                observations.gather(self.swarm.records()?, |walker| self.populations[walker].laws.clone());
            }
            run.warmed_up_for(1);
        }
        Ok((draws, if fit_guides { observations.fit(self.swarm.tables_mut()) } else { 0.0 }))
    }
}

/// Whether a window spans enough autocorrelation times to have forgotten the start and to tune by.
fn has_settled(draws: &Draws) -> bool {
    const AUTOCORRELATION_TIMES: f64 = 5.0;
    const MAX_RHAT: f64 = 1.05;
    const MAX_DRIFT: f64 = 2.5;
    draws.series().into_iter().all(|series| {
        let Mixing { time, drift, .. } = Mixing::of(series);
        AUTOCORRELATION_TIMES * time <= series.draws() as f64
            && drift.abs() <= MAX_DRIFT
            && nested_rhat(series) <= MAX_RHAT
    })
}
