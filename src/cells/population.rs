//! The gamma law by which a parameter varies between cells, and its update given the cells.

use serde::Serialize;
use statrs::function::gamma::{digamma, ln_gamma};

use crate::ensemble::slice_sample;
use crate::math::Real;
use crate::math::random::Stream;
use crate::math::special::{exp_gap, ln_factorial_rest};

/// A gamma law, by the logarithms of its mean and of its coefficient of variation.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Law {
    pub ln_mean: f64,
    pub ln_cv: f64,
}

impl Law {
    pub fn shape(self) -> f64 {
        (-2.0 * self.ln_cv).exp()
    }
}

/// A [`Law`] as kernels read it.
#[derive(Clone, Copy)]
pub(super) struct LawOnDevice<R> {
    pub shape: R,
    pub ln_mean: R,
}

impl<R: Real> LawOnDevice<R> {
    /// The log density of a cell's log parameter, less its largest value.
    #[inline(always)]
    pub fn log_density(self, coordinate: R) -> R {
        -self.shape * exp_gap(coordinate - self.ln_mean)
    }
}

/// All that a law needs to know of its cells.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Totals {
    cells: f64,
    /// The log of the cells' average.
    pub ln_average: f64,
    /// By how much that exceeds the average of their logs.
    unevenness: f64,
}

impl Totals {
    /// From the sums of v and of eᵛ − 1 − v, where v is a cell's log parameter less `centre`.
    ///
    /// Centred sums keep their precision in f32 when the cells are nearly alike.
    pub fn new(cells: usize, centre: f64, [offsets, gaps]: [f64; 2]) -> Self {
        let cells = cells as f64;
        let ln_ratio = ((offsets + gaps) / cells).ln_1p().max(offsets / cells);
        Self { cells, ln_average: centre + ln_ratio, unevenness: ln_ratio - offsets / cells }
    }

    /// The law with about the cells' own mean and spread.
    pub fn matching_law(self) -> Law {
        Law { ln_mean: self.ln_average, ln_cv: (2.0 * self.unevenness).sqrt().clamp(0.05, 2.0).ln() }
    }
}

/// The prior on a [`Law`], whose shape is a and whose rate is b.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(tag = "prior", rename_all = "kebab-case")]
pub(super) enum Hyperprior {
    /// Independent log-normal priors, each by its median and the sd of its log.
    LogNormal { mean_median: f64, mean_log_sd: f64, cv_median: f64, cv_log_sd: f64 },
    /// 1/b. The posterior is improper unless a is bounded.
    Rational { min_shape: f64, max_shape: f64 },
    /// b/Γ(a) · exp((a − 1)ψ(a)/Γ(a) − a), as in the scripts of the paper's authors.
    Mdip,
}

impl Hyperprior {
    /// Allows a cv from 0.01 to 10.
    pub const RATIONAL: Self = Self::Rational { min_shape: 0.01, max_shape: 1e4 };

    /// Broad around a mean of about `scale`.
    pub fn weak(scale: f64) -> Self {
        Self::LogNormal { mean_median: scale, mean_log_sd: 2.0, cv_median: 0.3, cv_log_sd: 1.0 }
    }

    /// The log posterior density of the law with this cv, as a function of its log mean.
    fn conditional(self, totals: Totals, ln_cv: f64) -> impl Fn(f64) -> f64 {
        let (ln_shape, shape) = (-2.0 * ln_cv, (-2.0 * ln_cv).exp());
        // The log prior is constant + slope·m + curvature·(m − centre)² in the log mean m.
        // Priors on (a, b) carry the Jacobian ab.
        let (constant, slope, curvature, centre) = match self {
            Self::LogNormal { mean_median, mean_log_sd, cv_median, cv_log_sd } => {
                let cv_term = -0.5 * ((ln_cv - cv_median.ln()) / cv_log_sd).powi(2);
                (cv_term, 0.0, -0.5 / (mean_log_sd * mean_log_sd), mean_median.ln())
            }
            Self::Rational { min_shape, max_shape } => {
                (if (min_shape..=max_shape).contains(&shape) { ln_shape } else { f64::NEG_INFINITY }, 0.0, 0.0, 0.0)
            }
            Self::Mdip => {
                let ln_gamma = ln_gamma(shape);
                let information = (shape - 1.0) * digamma(shape) * (-ln_gamma).exp() - shape;
                (3.0 * ln_shape - ln_gamma + information, -2.0, 0.0, 0.0)
            }
        };
        let cells_constant = ln_shape - ln_factorial_rest(shape) - shape * totals.unevenness;
        move |ln_mean| {
            let cells = totals.cells * (cells_constant - shape * exp_gap(totals.ln_average - ln_mean));
            cells + constant + slope * ln_mean + curvature * (ln_mean - centre).powi(2)
        }
    }

    /// The log density of `law` and of its cells' log parameters.
    pub fn log_posterior(self, law: Law, totals: Totals) -> f64 {
        self.conditional(totals, law.ln_cv)(law.ln_mean)
    }

    /// Redraws `law` given its cells, which leaves it all but independent of its old value.
    pub fn update(self, law: Law, totals: Totals, random: &mut Stream) -> Law {
        const WIDTH_IN_SDS: f64 = 4.0;
        // The mean's offset scales with the cv, so the offset in cvs is what stays put as the cv moves.
        let offset_in_cvs = (law.ln_mean - totals.ln_average) * (-law.ln_cv).exp();
        let with_cv = |ln_cv: f64| Law { ln_mean: totals.ln_average + offset_in_cvs * ln_cv.exp(), ln_cv };
        let cv_density = |ln_cv| self.log_posterior(with_cv(ln_cv), totals) + ln_cv;
        let width = WIDTH_IN_SDS / (2.0 * totals.cells).sqrt();
        let (ln_cv, density) = slice_sample((law.ln_cv, cv_density(law.ln_cv)), width, cv_density, random);

        let width = WIDTH_IN_SDS * ln_cv.exp() / totals.cells.sqrt();
        let start = (with_cv(ln_cv).ln_mean, density - ln_cv);
        Law { ln_mean: slice_sample(start, width, self.conditional(totals, ln_cv), random).0, ln_cv }
    }
}
