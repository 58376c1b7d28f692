//! A normal law fitted to draws, from which proposals take their centre and shape.

use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use rand_distr::{ChiSquared, StandardNormal};

use crate::math::random::Stream;

const DEGREES_OF_FREEDOM: f64 = 8.0;

/// A mean, and the lower Cholesky factor of a covariance.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Gaussian {
    /// The mean.
    #[serde(with = "crate::checkpoint::matrix")]
    pub mean: DVector<f64>,
    /// The factor.
    #[serde(with = "crate::checkpoint::matrix")]
    pub factor: DMatrix<f64>,
}

impl Gaussian {
    /// Fits `points`, a column each. A singular covariance is shrunk towards its diagonal.
    pub fn fit(points: &DMatrix<f64>) -> Self {
        let mean = points.column_mean();
        let centred = offsets_from(points, &mean);
        let covariance = &centred * centred.transpose() / (points.ncols().max(2) - 1) as f64;
        // Points that coincide still get a spread, of the size of their rounding.
        let resolution = mean.map(|centre| (f64::from(f32::EPSILON) * centre).powi(2) + 1e-60);
        let diagonal = DMatrix::from_diagonal(&(covariance.diagonal() + resolution));
        let factor = [1e-15, 1e-12, 1e-8, 1e-4, 1.0]
            .into_iter()
            .find_map(|shrinkage| (&covariance + &diagonal * shrinkage).cholesky())
            .map_or_else(|| DMatrix::identity(mean.len(), mean.len()), |cholesky| cholesky.unpack());
        Self { mean, factor }
    }

    /// The coordinates of `point` in which this law is standard normal.
    pub fn standardize(&self, point: &DVector<f64>) -> DVector<f64> {
        let mut offset = point - &self.mean;
        self.factor.solve_lower_triangular_unchecked_mut(&mut offset);
        offset
    }

    /// The same for many `points`, a column each.
    pub fn standardize_all(&self, points: &DMatrix<f64>) -> DMatrix<f64> {
        self.whitening() * offsets_from(points, &self.mean)
    }

    /// The points, a column each, that have these `standard` coordinates.
    pub fn restore(&self, standard: &DMatrix<f64>) -> DMatrix<f64> {
        let mut points = &self.factor * standard;
        points.column_iter_mut().for_each(|mut point| point += &self.mean);
        points
    }

    /// The law that is `inner` in this one's standard coordinates.
    pub fn compose(&self, inner: &Self) -> Self {
        Self { mean: &self.mean + &self.factor * &inner.mean, factor: &self.factor * &inner.factor }
    }

    /// The log of the factor's determinant.
    pub fn ln_volume(&self) -> f64 {
        self.factor.diagonal().iter().map(|sd| sd.ln()).sum()
    }

    /// The inverse of the factor.
    pub fn whitening(&self) -> DMatrix<f64> {
        self.factor.solve_lower_triangular_unchecked(&DMatrix::identity(self.mean.len(), self.mean.len()))
    }

    /// Whether a gap separates this law from the `other`, along Fisher's discriminant.
    pub fn is_apart_from(&self, other: &Self) -> bool {
        /// In sums of the two sds. The two halves of a flat law are 1.7 apart.
        const SEPARATION: f64 = 2.5;
        let gap = &other.mean - &self.mean;
        let pooled = &self.factor * self.factor.transpose() + &other.factor * other.factor.transpose();
        let direction = pooled.cholesky().map_or_else(|| gap.clone(), |pooled| pooled.solve(&gap));
        let sds = self.factor.tr_mul(&direction).norm() + other.factor.tr_mul(&direction).norm();
        direction.dot(&gap) > SEPARATION * sds
    }

    /// A Crank–Nicolson step that keeps the Student law of this centre and shape, and its log Hastings factor.
    ///
    /// A `step` of 1 forgets the old point; a small one is a random walk.
    pub fn step_from(&self, point: &DVector<f64>, step: f64, random: &mut Stream) -> (DVector<f64>, f64) {
        let old = self.standardize(point);
        let noise = student_noise(old.len(), old.len(), old.norm_squared(), random);
        let new = &old * (1.0 - step * step).sqrt() + noise * step;
        (&self.mean + &self.factor * &new, ln_standard_student(&old) - ln_standard_student(&new))
    }

    /// A fresh draw from that Student law.
    pub fn student_draw(&self, random: &mut Stream) -> DVector<f64> {
        &self.mean + &self.factor * student_noise(self.mean.len(), 0, 0.0, random)
    }

    /// The log of its density, up to a constant that depends only on the dimension.
    pub fn ln_student_density(&self, point: &DVector<f64>) -> f64 {
        ln_standard_student(&self.standardize(point)) - self.ln_volume()
    }
}

fn ln_standard_student(point: &DVector<f64>) -> f64 {
    -(DEGREES_OF_FREEDOM + point.len() as f64) / 2.0 * (DEGREES_OF_FREEDOM + point.norm_squared()).ln()
}

/// More coordinates of a standard Student point, given the sum of the `squares` of some `known` ones.
fn student_noise(dimensions: usize, known: usize, squares: f64, random: &mut Stream) -> DVector<f64> {
    let chi_squared = ChiSquared::new(DEGREES_OF_FREEDOM + known as f64).expect("the degrees of freedom are positive");
    let scale = ((DEGREES_OF_FREEDOM + squares) / random.sample(chi_squared)).sqrt();
    DVector::from_fn(dimensions, |_, _| scale * random.sample::<f64, _>(StandardNormal))
}

pub(super) fn centred(points: &DMatrix<f64>) -> DMatrix<f64> {
    offsets_from(points, &points.column_mean())
}

fn offsets_from(points: &DMatrix<f64>, centre: &DVector<f64>) -> DMatrix<f64> {
    let mut offsets = points.clone();
    for point in offsets.as_mut_slice().chunks_mut(centre.len()) {
        point.iter_mut().zip(centre.as_slice()).for_each(|(x, centre)| *x -= centre);
    }
    offsets
}
