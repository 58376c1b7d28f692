//! Moves that use a cell's *guide*: a quadratic fit of its log-likelihood, made in warm-up.
//!
//! With a walker's laws, the guide gives a normal approximation of the cell's conditional law.
//! Metropolis–Hastings corrects for its error, so a poor guide costs speed and never accuracy.

use super::Pooling;
use super::conditional::Conditional;
use super::kernels::{Globals, Which};
use super::model::{MAX_PARAMETERS, Model};
use super::survey::NOISES;
use crate::ensemble::Record;
use crate::ensemble::moves::Move;
use crate::kernel::Walker;
use crate::math::Real;
use crate::math::random::normals;

/// Where the parts of a guide sit in a cell's table.
#[derive(Clone, Copy)]
pub(super) struct GuideTable {
    pub dimensions: usize,
    pub drifts: usize,
}

impl GuideTable {
    #[inline(always)]
    pub fn of(model: &Model) -> Self {
        Self { dimensions: model.parameters.len(), drifts: Globals::of(model).drifts }
    }

    /// The point about which the fit is expanded.
    pub fn centre(self, axis: usize) -> usize {
        axis
    }

    #[inline(always)]
    pub fn read_centre<W: Walker>(self, walker: &W) -> Vector<W::Real> {
        let mut centre = [walker.constant(0.0); MAX_PARAMETERS];
        for (axis, coordinate) in centre[..self.dimensions].iter_mut().enumerate() {
            *coordinate = walker.table(self.centre(axis));
        }
        centre
    }

    /// With an onset, this and the curvature are in the straight coordinates of its [ridge](super::ridge).
    pub fn gradient(self, axis: usize) -> usize {
        self.dimensions + axis
    }

    /// The lower triangle of minus the Hessian.
    pub fn curvature(self, row: usize, column: usize) -> usize {
        2 * self.dimensions + row * (row + 1) / 2 + column
    }

    /// 1 if the fit is close enough for the cell to be carried along with its laws, and else 0.
    pub fn trust(self) -> usize {
        self.curvature(self.dimensions, 0)
    }

    /// The first of a coordinate's responses: how far it follows each of the [`Globals`]' drifts, and then how
    /// much the conditional law narrows along it with each kind of noise.
    pub fn responses(self, axis: usize) -> usize {
        self.trust() + 1 + axis * if self.drifts > 0 { self.drifts + NOISES } else { 0 }
    }

    pub fn entries(self) -> usize {
        self.responses(self.dimensions)
    }
}

pub(super) type Vector<R> = [R; MAX_PARAMETERS];

/// Proposes a fresh point from a Student law with the conditional's centre and shape.
///
/// Its heavy tails also bring back any walker that is stranded far out. With an argument of 0, the
/// draw is shrunk and taken as a step from the current point, which suits a curved ridge.
pub(super) struct GuidedDraw(pub Model);

impl Move for GuidedDraw {
    #[inline(always)]
    fn propose<W: Walker>(&self, walker: &mut W, record: Record) -> W::Real {
        // Minus twice the log of a product of four uniform values is χ² with eight.
        const DEGREES_OF_FREEDOM: f64 = 8.0;
        let [a, b, c, d] = walker.uniforms(0);
        let widening = ((a * b * c * d).ln().at_most(-1e-6) * (-2.0 / DEGREES_OF_FREEDOM)).sqrt().recip();

        let mut from = Conditional::new(walker, &self.0, Which::Current);
        let mut to = from.clone();
        let (is_step, step) = (walker.argument().below(0.5), (a * -2.5).exp());
        let old = from.locate(walker);
        let mut new = old;
        for (draw, coordinates) in new[..record.dimensions].chunks_mut(4).enumerate() {
            for (coordinate, normal) in coordinates.iter_mut().zip(&normals(walker.uniforms(1 + draw))) {
                *coordinate = W::Real::select(is_step, normal.mul_add(step, *coordinate), *normal * widening);
            }
        }
        to.propose(walker, record, new);

        let (mut old_reach, mut new_reach) = (a.constant(DEGREES_OF_FREEDOM), a.constant(DEGREES_OF_FREEDOM));
        for axis in 0..record.dimensions {
            (old_reach, new_reach) = (old_reach + old[axis].square(), new_reach + new[axis].square());
        }
        let falling = (new_reach / old_reach).ln() * ((DEGREES_OF_FREEDOM + record.dimensions as f64) / 2.0);
        falling.only_if(!is_step) + to.ln_growth_from(&from)
    }
}

/// Carries a cell along to the proposed shared state, keeping its standardized position.
///
/// A cell whose guide fits badly follows only the imaging. With an argument of 1, for moves that nothing
/// judges, no cell goes far.
pub(super) struct Carry(pub Model);

impl Move for Carry {
    #[inline(always)]
    fn propose<W: Walker>(&self, walker: &mut W, record: Record) -> W::Real {
        if self.0.options.pooling == Pooling::Complete {
            for axis in 0..record.dimensions {
                walker.set(record.proposal() + axis, Globals::of(&self.0).law(walker, Which::Proposed, axis).ln_mean);
            }
            return walker.constant(0.0);
        }
        let mut from = Conditional::new(walker, &self.0, Which::Current);
        let mut to = Conditional::new(walker, &self.0, Which::Proposed);
        let standard = from.locate(walker);
        to.propose(walker, record, standard);
        let is_trusted = walker.table(GuideTable::of(&self.0).trust()).above(0.5);
        for axis in 0..record.dimensions {
            let (row, shifted) = (record.proposal() + axis, walker.get(axis) + (to.shift[axis] - from.shift[axis]));
            let carried = W::Real::select(is_trusted, walker.get(row), shifted);
            let limited = walker.get(axis) + (carried - walker.get(axis)).within(0.5);
            walker.set(row, W::Real::select(walker.argument().above(0.5), limited, carried));
        }
        to.ln_growth_from(&from).only_if(is_trusted)
    }
}
