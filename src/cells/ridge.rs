//! The curved ridge along which a cell's onset trades against its delay.
//!
//! Traces fix the sum of the two and the delay's sd, and little else. So the log-likelihood is all but quadratic in
//! *straight* coordinates, where the delay is replaced by one of the same sd that takes in the onset. The onset
//! itself is a size there, because one near zero changes nothing.

use super::guide::{GuideTable, Vector};
use super::model::{MAX_PARAMETERS, Model, Parameter};
use super::population::Law;
use crate::kernel::Walker;
use crate::math::Real;
use crate::math::special::exp_gap;

/// How the delay or its rate, and then its shape, grow with the log of the mean delay while the sd stays.
const LIFTED: [(usize, f64); 2] = [(1, 1.0), (2, 2.0)];

/// The ridge of a model that has an onset.
#[derive(Clone, Copy)]
pub(super) struct Ridge<'a> {
    model: &'a Model,
    pub onset: usize,
}

/// A guide, as a quadratic in the cell's own coordinates about some point.
pub(super) struct Tangent<R> {
    pub centre: Vector<R>,
    pub gradient: Vector<R>,
    /// The slope of each straight coordinate along its own axis, apart from the lift.
    scale: Vector<R>,
    /// The gradient of the lift.
    slope: Vector<R>,
    /// With the slope, this gives what the lift adds to the curvature.
    lean: Vector<R>,
}

impl<R: Real> Tangent<R> {
    /// An entry of the curvature, from the same entry in `straight` coordinates (Gauss–Newton).
    #[inline(always)]
    pub fn curvature(&self, straight: R, row: usize, column: usize) -> R {
        let lifted = self.slope[row].mul_add(self.lean[column], self.slope[column] * self.lean[row]);
        (self.scale[row] * self.scale[column]).mul_add(straight, lifted)
    }
}

impl<'a> Ridge<'a> {
    #[inline(always)]
    pub fn of(model: &'a Model) -> Option<Self> {
        model.axis(Parameter::Onset).map(|onset| Self { model, onset })
    }

    /// By how much the log of the mean delay grows as it takes in the onset, and the onset's share of their sum.
    #[inline(always)]
    fn lift<R: Real>(self, position: &[R]) -> (R, R) {
        let ratio = (position[self.onset] - self.model.ln_delay([position[1], position[2]])).within(30.0).exp();
        ((ratio + 1.0).ln_with_excess(ratio), ratio / (ratio + 1.0))
    }

    /// Takes a `position` to straight coordinates, and returns the onset's share there.
    #[inline(always)]
    pub fn straighten<R: Real>(self, position: &mut [R]) -> R {
        let (lift, share) = self.lift(position);
        for (axis, growth) in LIFTED {
            position[axis] = position[axis] + lift * growth;
        }
        position[self.onset] = (position[self.onset] - self.model.centres[self.onset]).within(10.0).exp();
        share
    }

    /// Takes the `laws` to coordinates in which their posterior is straight too, with a Jacobian of 1.
    ///
    /// The onset's mean is then held as the log of its ratio to the delay's.
    pub fn straighten_laws(self, laws: &mut [Law]) {
        laws[self.onset].ln_mean -= self.model.ln_delay([laws[1].ln_mean, laws[2].ln_mean]);
        self.lift_laws(laws, 1.0);
    }

    /// Undoes [`Self::straighten_laws`].
    pub fn restore_laws(self, laws: &mut [Law]) {
        self.lift_laws(laws, -1.0);
        laws[self.onset].ln_mean += self.model.ln_delay([laws[1].ln_mean, laws[2].ln_mean]);
    }

    /// Adjusts the `changes` of the laws' log means, so that what is linear in them stays put along the ridge.
    pub fn linearize(self, changes: &mut [f64]) {
        let gap = exp_gap(self.model.ln_delay([changes[1], changes[2]]));
        LIFTED.into_iter().for_each(|(axis, growth)| changes[axis] += gap * growth);
        changes[self.onset] = changes[self.onset].exp_m1();
    }

    fn lift_laws(self, laws: &mut [Law], sign: f64) {
        let lift = sign * laws[self.onset].ln_mean.exp().ln_1p();
        LIFTED.into_iter().for_each(|(axis, growth)| laws[axis].ln_mean += lift * growth);
        // The delay's sd between cells stays too.
        laws[1].ln_cv -= lift;
    }

    /// The guide of the walker's cell, near `point`.
    #[inline(always)]
    pub fn tangent<W: Walker>(self, walker: &W, point: Vector<W::Real>) -> Tangent<W::Real> {
        let (table, zero) = (GuideTable::of(self.model), walker.constant(0.0));
        let zeros = [zero; MAX_PARAMETERS];
        let (mut straight, mut centre) = (point, table.read_centre(walker));
        let share = self.straighten(&mut straight);
        self.straighten(&mut centre);

        let mut scale = [walker.constant(1.0); MAX_PARAMETERS];
        scale[self.onset] = straight[self.onset];
        let mut tangent = Tangent { centre: point, gradient: zeros, scale, slope: zeros, lean: zeros };
        for row in 0..table.dimensions {
            tangent.gradient[row] = walker.table(table.gradient(row));
            for column in 0..table.dimensions {
                let curvature = walker.table(table.curvature(row.max(column), row.min(column)));
                tangent.gradient[row] = curvature.mul_add(centre[column] - straight[column], tangent.gradient[row]);
            }
            for (axis, growth) in LIFTED {
                tangent.lean[row] =
                    tangent.lean[row] + walker.table(table.curvature(row.max(axis), row.min(axis))) * growth;
            }
        }

        tangent.slope[self.onset] = share;
        tangent.slope[1] = self.model.ln_delay([-share, zero]);
        tangent.slope[2] = self.model.ln_delay([zero, -share]);
        let (mut pull, mut stiffness) = (zero, zero);
        for (axis, growth) in LIFTED {
            (pull, stiffness) = (pull + tangent.gradient[axis] * growth, stiffness + tangent.lean[axis] * growth);
        }
        for axis in [1, 2, self.onset] {
            tangent.gradient[axis] = tangent.slope[axis].mul_add(pull, tangent.gradient[axis] * scale[axis]);
            tangent.lean[axis] = tangent.slope[axis].mul_add(stiffness * 0.5, tangent.lean[axis] * scale[axis]);
        }
        tangent
    }
}
