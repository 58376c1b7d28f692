//! Moves that use a cell's *guide*: a quadratic fit of its log-likelihood, made in warm-up.
//!
//! With a walker's laws, the guide gives a normal approximation of the cell's conditional law.
//! Metropolis–Hastings corrects for its error, so a poor guide costs speed and never accuracy.

use super::kernels::{Globals, Laws};
use super::model::MAX_PARAMETERS;
use crate::ensemble::Record;
use crate::ensemble::moves::Move;
use crate::kernel::Walker;
use crate::math::Real;
use crate::math::random::normals;

/// Where the parts of a guide sit in a cell's table.
#[derive(Clone, Copy)]
pub(super) struct GuideTable {
    pub dimensions: usize,
}

impl GuideTable {
    /// The point about which the fit is expanded.
    pub fn centre(self, axis: usize) -> usize {
        axis
    }

    /// The log of the parameter's mean, which lies a little above the centre.
    pub fn level(self, axis: usize) -> usize {
        self.dimensions + axis
    }

    pub fn gradient(self, axis: usize) -> usize {
        2 * self.dimensions + axis
    }

    /// The lower triangle of minus the Hessian.
    pub fn curvature(self, row: usize, column: usize) -> usize {
        3 * self.dimensions + row * (row + 1) / 2 + column
    }

    pub fn entries(self) -> usize {
        self.curvature(self.dimensions, 0)
    }
}

type Vector<R> = [R; MAX_PARAMETERS];

/// A normal law, by L, the lower Cholesky factor of its precision.
struct Conditional<R> {
    dimensions: usize,
    centre: Vector<R>,
    /// Lᵀ(mean − centre).
    shift: Vector<R>,
    factor: [Vector<R>; MAX_PARAMETERS],
}

impl<R: Real> Conditional<R> {
    /// One Newton step from the guide's centre, under these `laws`.
    #[inline(always)]
    fn new<W: Walker<Real = R>>(walker: &W, record: Record, laws: Laws) -> Self {
        let dimensions = record.dimensions;
        let (table, zeros) = (GuideTable { dimensions }, [walker.constant(0.0); MAX_PARAMETERS]);
        let (mut centre, mut shift, mut factor) = (zeros, zeros, [zeros; MAX_PARAMETERS]);
        for row in 0..dimensions {
            let law = Globals(record).law(walker, laws, row);
            // The prior's curvature halfway between the cell and the law's mode: where the
            // likelihood is flat, the step then lands on that mode.
            let root_ratio = ((walker.table(table.level(row)) - law.ln_mean).within(10.0) * 0.5).exp();
            let pull = law.shape * root_ratio;
            centre[row] = walker.table(table.centre(row));
            shift[row] = walker.table(table.gradient(row)) + law.shape - pull * root_ratio;
            for column in 0..=row {
                let mut rest = walker.table(table.curvature(row, column));
                for earlier in 0..column {
                    rest = rest - factor[row][earlier] * factor[column][earlier];
                }
                if column < row {
                    factor[row][column] = rest / factor[column][column];
                    shift[row] = shift[row] - factor[row][column] * shift[column];
                } else {
                    factor[row][row] = (rest.at_least(0.0) + pull).sqrt();
                }
            }
            shift[row] = shift[row] / factor[row][row];
        }
        Self { dimensions, centre, shift, factor }
    }

    /// The walker's position, in the coordinates where this law is standard normal.
    #[inline(always)]
    fn standardized_position<W: Walker<Real = R>>(&self, walker: &W) -> Vector<R> {
        let mut standard = self.shift;
        for row in 0..self.dimensions {
            let offset = walker.get(row) - self.centre[row];
            standard[row] = -self.shift[row];
            for column in 0..=row {
                standard[column] = self.factor[row][column].mul_add(offset, standard[column]);
            }
        }
        standard
    }

    /// Proposes the position with these `standard` coordinates.
    #[inline(always)]
    fn propose<W: Walker<Real = R>>(&self, walker: &mut W, record: Record, standard: Vector<R>) {
        let mut offset = standard;
        for column in (0..self.dimensions).rev() {
            let mut rest = standard[column] + self.shift[column];
            for row in column + 1..self.dimensions {
                rest = rest - self.factor[row][column] * offset[row];
            }
            offset[column] = rest / self.factor[column][column];
            walker.set(record.proposal() + column, self.centre[column] + offset[column]);
        }
    }
}

/// Proposes a fresh point from a Student law with the conditional's centre and shape.
///
/// Its heavy tails also bring back any walker that is stranded far out.
pub(super) struct GuidedDraw;

impl Move for GuidedDraw {
    #[inline(always)]
    fn propose<W: Walker>(&self, walker: &mut W, record: Record) -> W::Real {
        // Minus twice the log of a product of four uniform values is χ² with eight.
        const DEGREES_OF_FREEDOM: f64 = 8.0;
        let [a, b, c, d] = walker.uniforms(0);
        let widening = ((a * b * c * d).ln().at_most(-1e-6) * (-2.0 / DEGREES_OF_FREEDOM)).sqrt().recip();

        let conditional = Conditional::new(walker, record, Laws::Current);
        let old = conditional.standardized_position(walker);
        let mut new = old;
        for (draw, coordinates) in new[..record.dimensions].chunks_mut(4).enumerate() {
            for (coordinate, normal) in coordinates.iter_mut().zip(&normals(walker.uniforms(1 + draw))) {
                *coordinate = *normal * widening;
            }
        }
        conditional.propose(walker, record, new);

        let (mut old_reach, mut new_reach) = (a.constant(DEGREES_OF_FREEDOM), a.constant(DEGREES_OF_FREEDOM));
        for axis in 0..record.dimensions {
            (old_reach, new_reach) = (old_reach + old[axis].square(), new_reach + new[axis].square());
        }
        (new_reach / old_reach).ln() * ((DEGREES_OF_FREEDOM + record.dimensions as f64) / 2.0)
    }
}

/// Carries a cell along to the proposed laws, keeping its standardized position.
pub(super) struct Carry;

impl Move for Carry {
    #[inline(always)]
    fn propose<W: Walker>(&self, walker: &mut W, record: Record) -> W::Real {
        let from = Conditional::new(walker, record, Laws::Current);
        let to = Conditional::new(walker, record, Laws::Proposed);
        let standard = from.standardized_position(walker);
        to.propose(walker, record, standard);
        let mut jacobian = walker.constant(1.0);
        for axis in 0..record.dimensions {
            jacobian = jacobian * (from.factor[axis][axis] / to.factor[axis][axis]);
        }
        jacobian.ln_with_excess(jacobian - 1.0)
    }
}
