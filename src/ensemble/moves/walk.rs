//! The walk move (Goodman and Weare 2010).

use super::{BEST_STEP, Move, partners};
use crate::ensemble::Record;
use crate::kernel::Walker;
use crate::math::random::normals;

/// Takes a normal step with the covariance of four partners, which the smallest ensemble has.
pub struct Walk;

const PARTNERS: usize = 4;

impl Move for Walk {
    #[inline(always)]
    fn propose<W: Walker>(&self, walker: &mut W, record: Record) -> W::Real {
        let seats = partners::<W, PARTNERS>(walker, walker.uniforms(0));
        let mut weights = normals(walker.uniforms(1));
        // Centring the weights is the same as centring the partners.
        let mean = (weights[0] + weights[1] + weights[2] + weights[3]) * (1.0 / PARTNERS as f64);
        let size = walker.argument() * (BEST_STEP / (((PARTNERS - 1) * record.dimensions) as f64).sqrt());
        for weight in &mut weights {
            *weight = (*weight - mean) * size;
        }
        record.propose(
            walker,
            #[inline(always)]
            |walker, axis| {
                let (origin, mut moved) = (walker.partner(seats[0], axis), walker.get(axis));
                for partner in 1..PARTNERS {
                    moved = moved + weights[partner] * (walker.partner(seats[partner], axis) - origin);
                }
                moved
            },
        );
        walker.constant(0.0)
    }
}
