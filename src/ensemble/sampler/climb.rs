//! Brings the walkers from their starts to where the posterior is.
//!
//! Each walks on its own, so that it reaches the mode that it would reach alone. They share only the shape of
//! their steps, which is learnt from the steps that succeed, as in CMA-ES (Hansen and Ostermeier 2001).

use nalgebra::DMatrix;

use super::kernels::Rows;
use super::walkers::{Snapshot, Walkers};
use crate::ensemble::gaussian::centred;
use crate::ensemble::moves::{draw_normals, lower_product};
use crate::ensemble::{Gaussian, Run};
use crate::error::Result;
use crate::kernel::{Kernel, Needs, Walker};
use crate::math::Real;

/// In widths of the starting cloud. Long first steps would carry walkers out of a narrow mode's reach.
pub(super) const FIRST_STRIDE: f64 = 0.03;
const LESSONS_PER_ROUND: usize = 4;
const MOST_ROUNDS: usize = 500;
/// Rounding noise can keep a cloud on the move for ever, so it is checked after this many rounds at the latest.
const PATIENT_ROUNDS: usize = 100;

/// A normal step of the shared shape, whose size each walker adapts for itself. Only for warm-up, since it keeps no law.
pub(super) struct Climb(pub Rows);

impl Kernel for Climb {
    #[inline(always)]
    fn run<W: Walker>(&self, walker: &mut W) {
        // The step size stands still when one proposal in three is accepted.
        const GROWTH: f64 = 0.5;
        let (rows, record) = (self.0, self.0.record());
        let was_rejected = record.change(walker, 0).abs().above(0.0);
        let ln_stride =
            (walker.get(rows.ln_stride()) + GROWTH - walker.constant(1.5 * GROWTH).only_if(was_rejected)).within(40.0);
        walker.set(rows.ln_stride(), ln_stride);
        draw_normals(walker, rows.point(), rows.dimensions, ln_stride.exp());
        record.propose(
            walker,
            #[inline(always)]
            |walker, axis| {
                let step = lower_product(
                    walker,
                    (rows.step_shape().into(), rows.dimensions),
                    axis,
                    #[inline(always)]
                    |column| walker.get(column + rows.point()),
                );
                walker.get(axis) + step
            },
        );
        walker.set(record.log_factor(), walker.constant(0.0));
    }

    fn needs(&self) -> Needs {
        let iterations = self.0.dimensions * (self.0.dimensions + 4) / 2;
        Needs { operations: 2 * iterations + 60 * self.0.dimensions + 150, iterations, ..Needs::default() }
    }
}

impl Walkers<'_> {
    /// Climbs for one `round`, and counts the stranded walkers that were `rescued`. Returns whether the descent is
    /// over: walkers fall as often as they climb, and the cloud stands still.
    ///
    /// Moves that change mode wait until then: a mode that is merely reached late would be emptied.
    pub fn descend(
        &mut self,
        run: &mut Run<'_>,
        round: usize,
        now: &mut Snapshot,
        rescued: &mut usize,
    ) -> Result<bool> {
        let (walkers, dimensions) = (self.layout.walkers(), self.rows.dimensions);
        // A walker takes about five steps per dimension to come a factor of e closer.
        let steps = (8 + 2 * dimensions).div_ceil(LESSONS_PER_ROUND);
        let inner = self.frame_of_the_best(now);
        *now = self.reframe(now, &inner)?;
        let before = now.log_densities[..walkers].to_vec();
        for _ in 0..LESSONS_PER_ROUND {
            let earlier = std::mem::replace(now, self.climb(steps)?);
            self.learn_step_shape(&earlier, now);
        }
        run.warmed_up_for(LESSONS_PER_ROUND * steps);

        let after = &now.log_densities[..walkers];
        // Along a narrow valley the cloud travels and grows for long after it has stopped climbing.
        let change = inner.mean.amax().max(inner.factor.diagonal().max().ln());
        let has_stalled = change <= 4.0 / (walkers as f64).sqrt()
            && highest(after) <= highest(&before) + 2.0 + (dimensions as f64).sqrt()
            && net_climbers(&before, after) <= 2.0 * (walkers as f64).sqrt();
        if run.is_out_of_time() || !has_stalled && !(round + 1).is_multiple_of(PATIENT_ROUNDS) {
            return Ok(run.is_out_of_time());
        }
        let moved = self.rescue(now, run.settings.seed, round)?;
        *rescued += moved;
        *now = self.reframe(now, &self.frame_of_the_best(now))?;
        Ok(!self.check_precision(now)? && has_stalled && moved <= walkers / 20 || round + 1 == MOST_ROUNDS)
    }

    /// Stretches the steps along the directions in which the best third of the cold walkers got furthest, and less so
    /// along those in which they are still far apart.
    fn learn_step_shape(&mut self, earlier: &Snapshot, now: &Snapshot) {
        const CLOUD_WEIGHT: f64 = 0.25;
        let (ranked, dimensions) = (self.ranked(now), self.rows.dimensions);
        let in_steps = |vectors: &DMatrix<f64>| {
            self.step_shape.solve_lower_triangular_unchecked(&vectors.select_columns(&ranked[..ranked.len() / 3]))
        };
        // Longer steps along a drift that most walkers share would draw the others along.
        let moves = centred(&directions(in_steps(&(&now.positions - &earlier.positions))));
        let offsets = directions(centred(&in_steps(&now.positions)));
        // The old shape counts for this many walkers per dimension, which keeps noise from building up in it.
        let inertia = (dimensions as f64 / 9.0).max(2.0);
        let lesson = &moves * moves.transpose()
            + &offsets * offsets.transpose() * CLOUD_WEIGHT
            + DMatrix::from_diagonal_element(dimensions, dimensions, inertia);
        if let Some(stretch) = lesson.cholesky().map(|cholesky| cholesky.unpack()) {
            // The size is each walker's own affair.
            self.step_shape *= &stretch / stretch.diagonal().map(f64::ln).mean().exp();
        }
    }

    /// Fitted to the cold walkers, less the worst, which may be far enough out to swamp the rest.
    fn frame_of_the_best(&self, now: &Snapshot) -> Gaussian {
        let ranked = self.ranked(now);
        Gaussian::fit(&now.positions.select_columns(&ranked[..ranked.len() * 3 / 4]))
    }
}

fn directions(mut vectors: DMatrix<f64>) -> DMatrix<f64> {
    vectors.column_iter_mut().for_each(|mut vector| _ = vector.try_normalize_mut(0.0));
    vectors
}

fn highest(log_densities: &[f64]) -> f64 {
    log_densities.iter().copied().fold(f64::NEG_INFINITY, f64::max)
}

/// How many more walkers rose than fell. A crawl, by a walker that is far behind, would never end and doesn't count.
fn net_climbers(before: &[f64], after: &[f64]) -> f64 {
    /// A quarter of what a round gains with well-shaped steps.
    const LEAST_SHARE_OF_GAP: f64 = 0.15;
    let best = highest(before).max(highest(after));
    let matters = |(old, new): &(&f64, &f64)| (*new - *old).abs() > LEAST_SHARE_OF_GAP * (best - old.min(**new));
    before.iter().zip(after).filter(matters).map(|(old, new)| (new - old).signum()).sum()
}
