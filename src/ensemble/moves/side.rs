//! The side move (Chen).

use super::{BEST_STEP, Move, partners};
use crate::ensemble::Record;
use crate::kernel::Walker;
use crate::math::Real;
use crate::math::random::normal_pair;

/// Steps by a normal multiple of the difference between two partners.
pub struct Side;

impl Side {
    /// Proposes a step of this `size`, where 1 is the textbook one.
    #[inline(always)]
    pub fn step<W: Walker>(walker: &mut W, record: Record, size: W::Real) {
        let [first_pick, second_pick, radial, angular] = walker.uniforms(0);
        let [from, to] = partners(walker, [first_pick, second_pick]);
        let [normal, _] = normal_pair(radial, angular);
        let multiple = normal * size * (BEST_STEP / (2.0 * record.dimensions as f64).sqrt());
        record.propose(
            walker,
            #[inline(always)]
            |walker, axis| multiple.mul_add(walker.partner(to, axis) - walker.partner(from, axis), walker.get(axis)),
        );
    }
}

impl Move for Side {
    #[inline(always)]
    fn propose<W: Walker>(&self, walker: &mut W, record: Record) -> W::Real {
        Self::step(walker, record, walker.argument());
        walker.constant(0.0)
    }
}
