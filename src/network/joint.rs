//! Proposals of a walker's whole state, and what warm-up settles about them.

use nalgebra::DVector;
use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use super::model::Model;
use super::peaks::{Peak, Peaks};
use crate::math::random::Stream;

/// A proposal of a whole new state, to which every cell is carried along.
///
/// Cells pin their laws and the shared parameters, and are pinned by them, so moving them in turn would crawl.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum JointMove {
    /// Keeps the law of the peak's states. A step of 1 is a fresh draw from it.
    Redraw,
    /// A random walk, for sampled counts. Given those the state has less room than its draws show, and in another shape.
    Walk,
    /// Goes to the same place in the law of another peak.
    Leap,
}

/// What warm-up settles for all walkers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Tuning {
    pub peaks: Peaks,
    pub redraw_step: f64,
    pub walk_step: f64,
    /// Sweeps from one leap to the next, which is odd so that the other moves still take turns.
    pub leap_spacing: Option<u64>,
}

impl Tuning {
    pub fn move_of(&self, model: &Model, sweep: u64) -> JointMove {
        if self.leap_spacing.is_some_and(|spacing| sweep.is_multiple_of(spacing)) {
            JointMove::Leap
        } else if model.samples_counts() && sweep % 2 == 1 {
            JointMove::Walk
        } else {
            JointMove::Redraw
        }
    }

    /// The new state and the log of its Hastings factor, unless no move could lead back from it.
    pub fn propose(&self, joint: JointMove, old: &[f64], random: &mut Stream) -> Option<(DVector<f64>, f64)> {
        let (peaks, mut peak, old) = (&self.peaks.0, self.peaks.nearest(old), DVector::from_column_slice(old));
        let Peak { law, picture, .. } = &peaks[peak];
        // Short steps now and then free a walker from a tail that the law underrates.
        let shortening = if random.random_bool(0.3) { random.random_range(0.2..0.6) } else { 1.0 };
        let (new, log_factor) = match joint {
            JointMove::Redraw => law.step_from(&old, self.redraw_step * shortening, random),
            JointMove::Walk => {
                let noise = old.map(|_| self.walk_step * shortening * random.sample::<f64, _>(StandardNormal));
                (old + &picture.factor * noise, 0.0)
            }
            JointMove::Leap => {
                peak = (peak + random.random_range(1..peaks.len())) % peaks.len();
                let other = &peaks[peak].law;
                (&other.mean + &other.factor * law.standardize(&old), other.ln_volume() - law.ln_volume())
            }
        };
        (self.peaks.nearest(new.as_slice()) == peak).then_some((new, log_factor))
    }

    /// Adjusts a move's step to the share of walkers that `accepted` it.
    pub fn tune(&mut self, joint: JointMove, accepted: f64) {
        const BEST_ACCEPTANCE: f64 = 0.2;
        let (step, longest) = match joint {
            JointMove::Redraw => (&mut self.redraw_step, 1.0),
            JointMove::Walk => (&mut self.walk_step, 3.0),
            JointMove::Leap => return,
        };
        *step = (*step * ((accepted - BEST_ACCEPTANCE) * 0.6).exp()).clamp(0.01, longest);
    }
}
