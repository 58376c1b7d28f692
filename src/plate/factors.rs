//! The LDLᵀ factors of a small covariance matrix, on any evaluator.
//!
//! A well's own factor adds a variance along one direction. It can be thousands of times the rest, which f32
//! would then lose, so it stays out of the matrix and is added here.

use crate::math::Real;

/// Rounding in f32 can take a pivot to zero or below, which the matrices here never truly reach.
const LEAST_PIVOT: f64 = 5e-7;

pub(super) struct Factors<R> {
    /// The rows of L, left of the diagonal.
    lower: Vec<Vec<R>>,
    /// The diagonal of D, whose product is the determinant.
    pub pivots: Vec<R>,
}

fn less_products<R: Real>(start: R, one: &[R], other: &[R]) -> R {
    one.iter().zip(other).fold(start, |rest, (&one, &other)| rest - one * other)
}

impl<R: Real> Factors<R> {
    /// Factors a matrix of this `size`, given each `entry` on or below the diagonal.
    pub fn of(size: usize, entry: impl Fn(usize, usize) -> R) -> Self {
        let mut factors = Self { lower: Vec::new(), pivots: Vec::new() };
        for row in 0..size {
            let scaled = factors.solve(|column| entry(row, column));
            let own: Vec<R> = scaled.iter().zip(&factors.pivots).map(|(&value, pivot)| value * pivot.recip()).collect();
            factors.pivots.push(less_products(entry(row, row), &scaled, &own).at_least(LEAST_PIVOT));
            factors.lower.push(own);
        }
        factors
    }

    /// L⁻¹ times a vector.
    fn solve(&self, vector: impl Fn(usize) -> R) -> Vec<R> {
        let mut solved = Vec::new();
        for (row, lower) in self.lower.iter().enumerate() {
            solved.push(less_products(vector(row), lower, &solved));
        }
        solved
    }

    fn product(&self, one: &[R], other: &[R]) -> R {
        let terms = (0..one.len()).map(|row| one[row] * (other[row] * self.pivots[row].recip()));
        terms.fold(one[0].constant(0.0), |all, term| all + term)
    }

    /// What a `variance` along a `direction` adds to the log determinant.
    pub fn ln_widening(&self, direction: impl Fn(usize) -> R, variance: R) -> R {
        let direction = self.solve(direction);
        (self.product(&direction, &direction) * variance + 1.0).ln()
    }

    /// The squared Mahalanobis length of a `vector`, with a `variance` added along a `direction`.
    pub fn squared_length(&self, vector: impl Fn(usize) -> R, direction: impl Fn(usize) -> R, variance: R) -> R {
        let (mut rest, direction) = (self.solve(vector), self.solve(direction));
        let along = self.product(&rest, &direction) / (self.product(&direction, &direction) + variance.recip());
        for (rest, &direction) in rest.iter_mut().zip(&direction) {
            *rest = *rest - along * direction;
        }
        self.product(&rest, &rest) + along.square() * variance.recip()
    }
}

#[cfg(test)]
mod tests {
    use nalgebra::{Matrix4, Vector4};

    #[test]
    fn length_and_determinant_agree_with_dense_algebra() {
        let root = Matrix4::from_fn(|row, column| ((3 * row + column * column) as f64).sin());
        let matrix = root * root.transpose() + Matrix4::identity() * 0.1;
        let vector = Vector4::new(1.0, -2.0, 0.5, 3.0);
        let factors = super::Factors::of(4, |row, column| matrix[(row, column)]);
        let direction = Vector4::new(1.0, 1.0, 1.0, 0.0);
        let whole = matrix + direction * direction.transpose() * 7.0;
        let length = factors.squared_length(|row| vector[row], |row| direction[row], 7.0);
        assert!((length - vector.dot(&(whole.try_inverse().unwrap() * vector))).abs() < 1e-9);
        let ln_determinant =
            factors.pivots.iter().product::<f64>().ln() + factors.ln_widening(|row| direction[row], 7.0);
        assert!((ln_determinant - whole.determinant().ln()).abs() < 1e-9);
    }
}
