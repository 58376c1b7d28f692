//! The differential evolution move (ter Braak 2006).

use super::{BEST_STEP, Move, step_by_difference};
use crate::ensemble::Record;
use crate::kernel::Walker;
use crate::math::Real;

/// Steps by a multiple of the difference between two partners.
pub struct DifferentialEvolution;

/// The share of steps that take the whole difference, which can carry a walker to another mode.
const LEAP_SHARE: f64 = 0.1;
/// Other steps vary by this share either way, so that a small ensemble can reach every point.
const JITTER: f64 = 0.2;

impl Move for DifferentialEvolution {
    #[inline(always)]
    fn propose<W: Walker>(&self, walker: &mut W, record: Record) -> W::Real {
        let [first_pick, second_pick, leap, jitter] = walker.uniforms(0);
        let usual = walker.argument() * (BEST_STEP / (2.0 * record.dimensions as f64).sqrt());
        let jittered = usual * (jitter * (2.0 * JITTER) + (1.0 - JITTER));
        let multiple = W::Real::select(leap.below(LEAP_SHARE), walker.constant(1.0), jittered);
        step_by_difference(walker, record, [first_pick, second_pick], multiple)
    }
}
