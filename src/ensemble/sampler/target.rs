//! What a model must supply to be sampled.

use std::sync::Arc;

use nalgebra::DMatrix;

use super::kernels::{Rows, Score};
use crate::backend::Launchable;
use crate::ensemble::Quantity;
use crate::kernel::{ExactWalker, Needs, Walker};
use crate::math::random::Stream;
use crate::math::to_finite_f32;

/// The most coordinates that a target may have. Ensemble moves slow down in proportion to their number.
pub const MAX_DIMENSIONS: usize = 256;

/// A model's unbounded coordinates, and what they stand for. Points are the columns of a matrix.
pub trait Space: Send + Sync {
    /// The number of coordinates.
    fn dimensions(&self) -> usize;
    /// What a fit reports.
    fn quantities(&self) -> Vec<Quantity>;
    /// Whether the prior integrates to one, so that tempering can end at it.
    fn has_proper_prior(&self) -> bool;
    /// Random starting points, about as wide as the prior times `spread`.
    fn starts(&self, count: usize, spread: f64, random: &mut Stream) -> DMatrix<f64>;
    /// The quantities at each of `points`.
    fn report(&self, points: &DMatrix<f64>) -> DMatrix<f64>;

    /// For each coordinate, the quantity that is its parameter. By default, they come first.
    fn parameters(&self) -> Vec<usize> {
        (0..self.dimensions()).collect()
    }

    /// The points at which the [`Self::parameters`] have these `values`. Without it, no later sampler can take over a run.
    fn coordinates(&self, _values: &DMatrix<f64>) -> Option<DMatrix<f64>> {
        None
    }

    /// At each of `points`, each parameter's lower and then its upper bound. By default, there are none.
    fn bounds(&self, points: &DMatrix<f64>) -> DMatrix<f64> {
        DMatrix::from_fn(2 * self.dimensions(), points.ncols(), |row, _| [f64::MIN, f64::MAX][row % 2])
    }
}

/// The two parts of a log density over unbounded coordinates.
///
/// [`LN_ZERO`](crate::math::elementary::LN_ZERO) or less is impossible. NaN, or minus that or more, is undefined.
#[derive(Clone, Copy, Debug)]
pub struct LogDensity<R> {
    /// The log prior, with the Jacobian of any constraint.
    pub prior: R,
    /// The log-likelihood.
    pub likelihood: R,
}

/// The rows of a walker's record that a [`Density`] may use.
#[derive(Clone, Copy, Debug)]
pub struct DensityRows {
    /// The first coordinate of the point to score. The others follow.
    pub point: usize,
    /// The first of its [`Density::spare_rows`].
    pub spare: usize,
}

/// A log density, written once for SIMD lanes, WGSL and f64.
pub trait Density: Send + Sync + 'static {
    /// The density at the walker's point. It may use only `rows` and the data. Must be `#[inline(always)]`.
    fn at<W: Walker>(&self, walker: &mut W, rows: DensityRows) -> LogDensity<W::Real>;

    /// What that needs.
    fn needs(&self) -> Needs;

    /// Rows that it may overwrite.
    fn spare_rows(&self) -> usize {
        0
    }

    /// Which part of the model is to blame at a point where the density is impossible or undefined.
    fn blame(&self, _walker: &mut ExactWalker<'_>, _rows: DensityRows) -> Option<String> {
        None
    }
}

pub(super) type AtPoint<T> = Box<dyn Fn(&[f64]) -> T + Send + Sync>;

/// A posterior to sample.
pub struct Target {
    pub(super) space: Box<dyn Space>,
    /// Scores the walkers on the device, in f32.
    pub(super) kernel: Option<Arc<dyn Launchable>>,
    /// Scores one point on the CPU, in f64.
    pub(super) exact: Option<AtPoint<LogDensity<f64>>>,
    pub(super) blame: AtPoint<Option<String>>,
    pub(super) needs: Needs,
    pub(super) spare_rows: usize,
    pub(super) data: Vec<f32>,
    pub(super) needs_gpu: bool,
}

impl Target {
    /// The target with this `density` over `space`, which reads `data`.
    pub fn new(space: impl Space + 'static, density: impl Density, data: Vec<f64>) -> Self {
        let (dimensions, spare_rows, needs) = (space.dimensions(), density.spare_rows(), density.needs());
        let single = data.iter().copied().map(to_finite_f32).collect();
        let (density, data) = (Arc::new(density), Arc::new(data));
        let rows = DensityRows { point: 0, spare: dimensions };
        let record = move |point: &[f64]| [point, &vec![0.0; spare_rows]].concat();
        let (exact_density, exact_data) = (density.clone(), data.clone());
        Self {
            space: Box::new(space),
            kernel: Some(Arc::new(Score(density.clone(), Rows { dimensions }))),
            exact: Some(Box::new(move |point| {
                exact_density.at(&mut ExactWalker { record: &mut record(point), data: &exact_data, globals: &[] }, rows)
            })),
            blame: Box::new(move |point| {
                density.blame(&mut ExactWalker { record: &mut record(point), data: &data, globals: &[] }, rows)
            }),
            needs,
            spare_rows,
            data: single,
            needs_gpu: false,
        }
    }

    /// What a fit reports.
    pub fn quantities(&self) -> Vec<Quantity> {
        self.space.quantities()
    }

    /// The number of coordinates.
    pub fn dimensions(&self) -> usize {
        self.space.dimensions()
    }

    /// The whole log density at one point in f64, or NaN if the target is a shader.
    pub(super) fn height(&self, point: &[f64]) -> f64 {
        self.log_density(point).map_or(f64::NAN, |density| density.prior + density.likelihood)
    }

    /// The density at one point in f64, unless the target is a shader.
    pub fn log_density(&self, point: &[f64]) -> Option<LogDensity<f64>> {
        self.exact.as_ref().map(|exact| exact(point))
    }
}
