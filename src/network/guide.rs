//! Moves that use a cell's *guide*: a quadratic fit of its log-likelihood, made in warm-up.
//!
//! With a walker's state, the guide gives a normal picture of the cell's conditional law.
//! Metropolis–Hastings corrects for its error, so a poor guide costs speed and never accuracy.

use std::sync::Arc;

use super::model::{Model, Which};
use super::survey::Quadratic;
use crate::cells::population::LawOnDevice;
use crate::ensemble::Record;
use crate::ensemble::moves::Move;
use crate::kernel::Walker;
use crate::math::Real;
use crate::math::random::normals;

/// A guide has a row for each of the cell's parameters: the centre, the slope, and that row of the curvature.
fn table_row(model: &Model) -> usize {
    2 + model.shared + model.per_cell
}

/// A cell's table has a guide of this size for each peak.
pub(super) fn guide_entries(model: &Model) -> usize {
    model.per_cell * table_row(model)
}

/// The guide of a cell whose log-likelihood is `fit` about `centre`.
pub(super) fn table<'a>(model: &Model, centre: &'a [f64], fit: &'a Quadratic) -> impl Iterator<Item = f32> + use<'a> {
    let size = fit.slope.len();
    let of_row = move |(row, &centre): (usize, &f64)| {
        [centre, fit.slope[row]].into_iter().chain((0..size).map(move |column| fit.curvature[(row, column)]))
    };
    (model.shared..).zip(centre).flat_map(of_row).map(crate::math::to_finite_f32)
}

/// A normal law: the standard coordinates of x are factorᵀ(x − centre) − pull, with a lower triangular factor.
struct Picture<R> {
    size: usize,
    factor: Vec<R>,
    pull: Vec<R>,
    centre: Vec<R>,
}

impl<R: Real> Picture<R> {
    #[inline(always)]
    fn new<W: Walker<Real = R>>(walker: &W, model: &Model, which: Which) -> Self {
        let (size, zero) = (model.per_cell, walker.constant(0.0));
        let (mut factor, mut pull, mut centre) = (vec![zero; size * size], vec![zero; size], vec![zero; size]);
        let start = model.guide_start(walker, which);
        for row in 0..size {
            let (entry, LawOnDevice { shape, ln_mean }) = (row * table_row(model), model.law(walker, which, row));
            // The log of a gamma value has about this mean and precision.
            let precision = shape.square() / (shape + 0.5);
            let usual = ln_mean - (shape * 2.0 - 0.3).max(shape).recip();
            centre[row] = walker.table_at(start, entry.into());
            pull[row] = precision.mul_add(usual - centre[row], walker.table_at(start, (entry + 1).into()));
            for axis in 0..model.shared {
                pull[row] =
                    pull[row] - walker.table_at(start, (entry + 2 + axis).into()) * model.drift(walker, which, axis);
            }
            for column in 0..=row {
                let mut rest = walker.table_at(start, (entry + 2 + model.shared + column).into());
                for earlier in 0..column {
                    rest = rest - factor[row * size + earlier] * factor[column * size + earlier];
                }
                if column < row {
                    factor[row * size + column] = rest / factor[column * size + column];
                    pull[row] = pull[row] - factor[row * size + column] * pull[column];
                } else {
                    factor[row * size + row] = (rest.at_least(0.0) + precision).sqrt();
                }
            }
            pull[row] = pull[row] / factor[row * size + row];
        }
        Self { size, factor, pull, centre }
    }

    /// The standard coordinates of the walker's position.
    #[inline(always)]
    fn standardize<W: Walker<Real = R>>(&self, walker: &W) -> Vec<R> {
        let mut standard = self.pull.clone();
        for (column, coordinate) in standard.iter_mut().enumerate() {
            *coordinate = -*coordinate;
            for row in column..self.size {
                *coordinate =
                    self.factor[row * self.size + column].mul_add(walker.get(row) - self.centre[row], *coordinate);
            }
        }
        standard
    }

    /// Proposes the position with these standard coordinates.
    #[inline(always)]
    fn propose<W: Walker<Real = R>>(&self, walker: &mut W, record: Record, mut point: Vec<R>) {
        for column in (0..self.size).rev() {
            point[column] = point[column] + self.pull[column];
            for row in column + 1..self.size {
                point[column] = point[column] - self.factor[row * self.size + column] * point[row];
            }
            point[column] = point[column] / self.factor[column * self.size + column];
            walker.set(record.proposal() + column, self.centre[column] + point[column]);
        }
    }
}

/// Proposes a fresh point from a Student law with the picture's centre and shape, or else a step of random length.
///
/// The argument is the share of steps, which suit a cell that the picture doesn't.
pub(super) struct Guided(pub Arc<Model>);

impl Move for Guided {
    #[inline(always)]
    fn propose<W: Walker>(&self, walker: &mut W, record: Record) -> W::Real {
        // Minus twice the log of a product of four uniform values is χ² with eight.
        const FREEDOM: f64 = 8.0;
        let ([a, b, c, d], [choice, length, ..]) = (walker.uniforms(0), walker.uniforms(1));
        let is_step = choice.less_than(walker.argument());
        let widening = ((a * b * c * d).ln().at_most(-1e-6) * (-2.0 / FREEDOM)).sqrt().recip();
        let step = (length * -3.0 + 0.5).exp() * (2.0 / (record.dimensions as f64).sqrt());

        let picture = Picture::new(walker, &self.0, Which::Current);
        let mut point = picture.standardize(walker);
        let mut reach = [a.constant(FREEDOM); 2];
        for (draw, coordinates) in point.chunks_mut(4).enumerate() {
            for (coordinate, normal) in coordinates.iter_mut().zip(normals(walker.uniforms(2 + draw))) {
                let new = W::Real::select(is_step, normal.mul_add(step, *coordinate), normal * widening);
                (reach, *coordinate) = ([reach[0] + coordinate.square(), reach[1] + new.square()], new);
            }
        }
        picture.propose(walker, record, point);
        ((reach[1] / reach[0]).ln() * ((FREEDOM + record.dimensions as f64) / 2.0)).only_if(!is_step)
    }
}

/// Carries a cell along to the proposed state, keeping its standard coordinates.
pub(super) struct Carry(pub Arc<Model>);

impl Move for Carry {
    #[inline(always)]
    fn propose<W: Walker>(&self, walker: &mut W, record: Record) -> W::Real {
        let (from, to) =
            (Picture::new(walker, &self.0, Which::Current), Picture::new(walker, &self.0, Which::Proposed));
        to.propose(walker, record, from.standardize(walker));
        let mut jacobian = walker.constant(1.0);
        for axis in 0..from.size {
            jacobian = jacobian * (from.factor[axis * (from.size + 1)] / to.factor[axis * (from.size + 1)]);
        }
        jacobian.ln_with_excess(jacobian - 1.0)
    }
}
