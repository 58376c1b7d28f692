//! The differential evolution move (ter Braak 2006).

use super::{BEST_STEP, Move, partners};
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
        let [from, to] = partners(walker, [first_pick, second_pick]);
        let usual = walker.argument() * (BEST_STEP / (2.0 * record.dimensions as f64).sqrt());
        let jittered = usual * (jitter * (2.0 * JITTER) + (1.0 - JITTER));
        let multiple = W::Real::select(leap.below(LEAP_SHARE), walker.constant(1.0), jittered);
        record.propose(
            walker,
            #[inline(always)]
            |walker, axis| multiple.mul_add(walker.partner(to, axis) - walker.partner(from, axis), walker.get(axis)),
        );
        walker.constant(0.0)
    }
}
