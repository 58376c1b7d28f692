//! The normal approximation of a cell's law, given its guide and all that cells share.

use super::Pooling;
use super::guide::{GuideTable, Vector};
use super::kernels::{Globals, Which};
use super::model::{MAX_PARAMETERS, Model};
use super::population::LawOnDevice;
use super::ridge::Ridge;
use super::survey::NOISES;
use crate::ensemble::Record;
use crate::kernel::Walker;
use crate::math::Real;

/// Expansions of the laws' densities. The first is about their modes, which is right for a cell that
/// says little. Later ones follow a cell that says much.
const NEWTON_STEPS: usize = 3;

/// A normal law, by its mean and the lower Cholesky factor of its precision.
#[derive(Clone)]
pub(super) struct Conditional<'a, R> {
    model: &'a Model,
    which: Which,
    dimensions: usize,
    mean: Vector<R>,
    factor: [Vector<R>; MAX_PARAMETERS],
    /// The part of the mean that follows the imaging.
    pub shift: Vector<R>,
    /// How the imaging scales each column of the factor.
    stiffening: Vector<R>,
}

impl<'a, R: Real> Conditional<'a, R> {
    /// The approximation for the walker's cell under one of its shared states.
    #[inline(always)]
    pub fn new<W: Walker<Real = R>>(walker: &W, model: &'a Model, which: Which) -> Self {
        let (table, globals, dimensions) = (GuideTable::of(model), Globals::of(model), model.parameters.len());
        let zeros = [walker.constant(0.0); MAX_PARAMETERS];
        let (mean, factor) = (table.read_centre(walker), [zeros; MAX_PARAMETERS]);
        let stiffening = [walker.constant(1.0); MAX_PARAMETERS];
        let mut law = Self { model, which, dimensions, mean, factor, shift: zeros, stiffening };
        for step in 0..if model.options.pooling == Pooling::None { 1 } else { NEWTON_STEPS } {
            law.expand(walker, dimensions, step == 0);
        }
        for row in 0..if table.drifts > 0 { dimensions } else { 0 } {
            let shift = zeros[0].plus_sum(
                table.drifts.into(),
                #[inline(always)]
                |drift| walker.table(drift + table.responses(row)) * globals.drift(walker, which, drift),
            );
            // The responses are linear, and hold only nearby.
            law.shift[row] = shift.within(1.0);
            let mut stiffening = zeros[0];
            for noise in 0..NOISES {
                let response = walker.table(table.responses(row) + table.drifts + noise);
                stiffening = response.mul_add(globals.drift(walker, which, (table.drifts + noise).into()), stiffening);
            }
            law.stiffening[row] = stiffening.within(0.5).exp();
        }
        law
    }

    /// Takes a Newton step in the first `free` axes, from the mean so far.
    #[inline(always)]
    fn expand<W: Walker<Real = R>>(&mut self, walker: &W, free: usize, is_first: bool) {
        let (table, globals) = (GuideTable::of(self.model), Globals::of(self.model));
        let tangent = Ridge::of(self.model).map(
            #[inline(always)]
            |ridge| ridge.tangent(walker, self.mean),
        );
        let mut solved = self.mean;
        for row in 0..free {
            let LawOnDevice { shape, ln_mean } = globals.law(walker, self.which, row);
            // With no population, the expansion about the mode is the prior's own normal picture.
            let (about, pull) = if is_first || self.model.options.pooling == Pooling::None {
                (ln_mean, shape)
            } else {
                // The gamma density's curvature, averaged over the approximation so far.
                let half_variance = (self.factor[row][row].square().recip() * 0.5).at_most(1.0);
                (self.mean[row], shape * (self.mean[row] + half_variance - ln_mean).within(10.0).exp())
            };
            let (centre, gradient) = match &tangent {
                Some(tangent) => (tangent.centre[row], tangent.gradient[row]),
                None => (walker.table(table.centre(row)), walker.table(table.gradient(row))),
            };
            solved[row] = gradient + (shape - pull) - pull * (centre - about);
            self.mean[row] = centre;
            for column in 0..=row {
                let mut rest = walker.table(table.curvature(row, column));
                if let Some(tangent) = &tangent {
                    rest = tangent.curvature(rest, row, column);
                }
                for earlier in 0..column {
                    rest = rest - self.factor[row][earlier] * self.factor[column][earlier];
                }
                if column < row {
                    self.factor[row][column] = rest / self.factor[column][column];
                    solved[row] = solved[row] - self.factor[row][column] * solved[column];
                } else {
                    self.factor[row][row] = (rest.at_least(0.0) + pull).sqrt();
                }
            }
            solved[row] = solved[row] / self.factor[row][row];
        }
        let offset = self.offset(solved, free);
        // The mean lies near the way from the guide's centre to the law's. One wild cell would spoil every joint move.
        for (row, mean) in self.mean[..free].iter_mut().enumerate() {
            let (centre, of_law) = (walker.table(table.centre(row)), globals.law(walker, self.which, row).ln_mean);
            *mean = (*mean + offset[row]).max(centre.min(of_law) - 1.5).min(centre.max(of_law) + 1.5);
        }
    }

    /// Follows the curve of the [`Ridge`], if there is one, to the onset of the point with these `standard` coordinates.
    ///
    /// The axes before the onset are expanded anew, given the rest. That doesn't change the rest's standard coordinates.
    #[inline(always)]
    fn bend<W: Walker<Real = R>>(&mut self, walker: &W, standard: Vector<R>) {
        let Some(Ridge { onset, .. }) = Ridge::of(self.model) else { return };
        let (unbent, mut later) = (self.mean, [walker.constant(0.0); MAX_PARAMETERS]);
        for axis in onset..self.dimensions {
            later[axis] = standard[axis] / self.stiffening[axis];
        }
        let offset = self.offset(later, self.dimensions);
        for (axis, mean) in self.mean[..self.dimensions].iter_mut().enumerate() {
            // The straight line is only a start, and a poor one far out.
            *mean = *mean + if axis < onset { offset[axis].within(0.5) } else { offset[axis] };
        }
        self.expand(walker, onset, false);
        self.mean[onset..].copy_from_slice(&unbent[onset..]);
        for row in &mut self.factor[onset..self.dimensions] {
            row[..onset].fill(walker.constant(0.0));
        }
    }

    /// Solves for the offset of the first `free` axes that the transposed factor takes to these `images`.
    #[inline(always)]
    fn offset(&self, images: Vector<R>, free: usize) -> Vector<R> {
        let mut offset = images;
        for column in (0..free).rev() {
            for row in column + 1..free {
                offset[column] = offset[column] - self.factor[row][column] * offset[row];
            }
            offset[column] = offset[column] / self.factor[column][column];
        }
        offset
    }

    /// The walker's position, in the coordinates where this law is standard normal.
    #[inline(always)]
    fn standardized_position<W: Walker<Real = R>>(&self, walker: &W) -> Vector<R> {
        let mut standard = [walker.constant(0.0); MAX_PARAMETERS];
        for row in 0..self.dimensions {
            let offset = walker.get(row) - (self.mean[row] + self.shift[row]);
            for (column, coordinate) in standard[..=row].iter_mut().enumerate() {
                *coordinate = self.factor[row][column].mul_add(offset, *coordinate);
            }
        }
        for (coordinate, &stiffening) in standard[..self.dimensions].iter_mut().zip(&self.stiffening) {
            *coordinate = *coordinate * stiffening;
        }
        standard
    }

    /// Bends to the walker's position, and returns its standard coordinates.
    #[inline(always)]
    pub fn locate<W: Walker<Real = R>>(&mut self, walker: &W) -> Vector<R> {
        if Ridge::of(self.model).is_some() {
            self.bend(walker, self.standardized_position(walker));
        }
        self.standardized_position(walker)
    }

    /// Bends to the position with these `standard` coordinates, and proposes it.
    #[inline(always)]
    pub fn propose<W: Walker<Real = R>>(&mut self, walker: &mut W, record: Record, mut standard: Vector<R>) {
        self.bend(walker, standard);
        for (coordinate, &stiffening) in standard[..self.dimensions].iter_mut().zip(&self.stiffening) {
            *coordinate = *coordinate / stiffening;
        }
        for (row, &offset) in self.offset(standard, self.dimensions)[..self.dimensions].iter().enumerate() {
            walker.set(record.proposal() + row, self.mean[row] + self.shift[row] + offset);
        }
    }

    /// The log of how much wider this law is than `other`.
    #[inline(always)]
    pub fn ln_growth_from(&self, other: &Self) -> R {
        let mut growth = self.mean[0].constant(1.0);
        for axis in 0..self.dimensions {
            let (new, old) = (self.factor[axis][axis], other.factor[axis][axis]);
            growth = growth * ((old * other.stiffening[axis]) / (new * self.stiffening[axis]));
        }
        growth.ln_with_excess(growth - 1.0)
    }
}
