//! The side move (Chen).

use super::{BEST_STEP, Move, step_by_difference};
use crate::ensemble::Record;
use crate::kernel::Walker;
use crate::math::random::normal_pair;

/// Steps by a normal multiple of the difference between two partners.
pub struct Side;

impl Move for Side {
    #[inline(always)]
    fn propose<W: Walker>(&self, walker: &mut W, record: Record) -> W::Real {
        let [first_pick, second_pick, radial, angular] = walker.uniforms(0);
        let [normal, _] = normal_pair(radial, angular);
        let multiple = normal * walker.argument() * (BEST_STEP / (2.0 * record.dimensions as f64).sqrt());
        step_by_difference(walker, record, [first_pick, second_pick], multiple)
    }
}
