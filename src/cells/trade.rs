//! Trades a cell's onset against its delay. Traces fix their sum and the delay's sd, and little else.

use super::kernels::{Globals, Which};
use super::model::{Model, Parameter};
use crate::ensemble::Record;
use crate::ensemble::moves::Move;
use crate::kernel::Walker;
use crate::math::Real;

/// Scales the onset, and gives the delay what the onset loses.
///
/// With an argument of 1 each cell draws its own factor. With 0 all take that of the onset's proposed mean.
pub(super) struct Trade {
    pub model: Model,
    pub onset: usize,
}

impl Move for Trade {
    #[inline(always)]
    fn propose<W: Walker>(&self, walker: &mut W, record: Record) -> W::Real {
        let (globals, [direction, size, ..]) = (Globals::of(&self.model), walker.uniforms(0));
        let common = globals.law(walker, Which::Proposed, self.onset).ln_mean
            - globals.law(walker, Which::Current, self.onset).ln_mean;
        let ln_factor =
            W::Real::select(walker.argument().above(0.5), (direction - 0.5) * (size * -3.0).exp() * 2.0, common);
        let ln_delay = self.model.ln_delay([walker.get(1), walker.get(2)]);
        let excess = (walker.get(self.onset) - ln_delay).within(30.0).exp() * (-ln_factor.exp() + 1.0);
        let ln_growth = (excess + 1.0).at_least(1e-6).ln_with_excess(excess);

        for axis in 0..record.dimensions {
            let change = match self.model.parameters[axis] {
                // The rate, shape over mean, grows as the mean does.
                Parameter::Delay | Parameter::Rate => ln_growth,
                Parameter::Shape => ln_growth * 2.0,
                Parameter::Onset => ln_factor,
                _ => walker.constant(0.0),
            };
            walker.set(record.proposal() + axis, walker.get(axis) + change);
        }
        W::Real::select(excess.above(1e-6 - 1.0), -ln_growth, walker.constant(-1e20))
    }
}
