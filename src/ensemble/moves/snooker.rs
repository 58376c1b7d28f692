//! The snooker move (ter Braak and Vrugt 2008).

use super::{Move, partners};
use crate::ensemble::Record;
use crate::kernel::Walker;
use crate::math::Real;

/// Moves along the line through one partner, by the projection of two others' difference on that line.
///
/// A projection needs a metric, so this move alone isn't affine invariant.
pub struct Snooker;

/// 2.38/√2, the best step along one line.
const STEP: f64 = 1.7;

impl Move for Snooker {
    #[inline(always)]
    fn propose<W: Walker>(&self, walker: &mut W, record: Record) -> W::Real {
        let [a, b, c, _] = walker.uniforms(0);
        let [pivot, from, to] = partners(walker, [a, b, c]);
        let [length_squared, projection] = W::Real::fold(
            record.dimensions.into(),
            [walker.constant(1e-30), walker.constant(0.0)],
            #[inline(always)]
            |axis, [length_squared, projection]| {
                let offset = walker.get(axis) - walker.partner(pivot, axis);
                let difference = walker.partner(to, axis) - walker.partner(from, axis);
                [length_squared + offset.square(), projection + offset * difference]
            },
        );
        let growth = projection / length_squared * walker.argument() * STEP;
        record.propose(
            walker,
            #[inline(always)]
            |walker, axis| growth.mul_add(walker.get(axis) - walker.partner(pivot, axis), walker.get(axis)),
        );
        (growth + 1.0).abs().at_least(1e-30).ln() * (record.dimensions as f64 - 1.0)
    }
}
