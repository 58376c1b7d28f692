//! Newton's method on a normal picture of the whole posterior, which gives walkers their start and cells their guides.
//!
//! Here the log of a per-cell parameter is taken as normal. The *common* coordinates are the shared ones and those logs' means.

use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use rand_distr::StandardNormal;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::model::Model;
use super::survey::{Ground, PROBES, Quadratic, Surveyor, with_eigenvalues};
use crate::cells::population::Totals;
use crate::checkpoint::matrix;
use crate::ensemble::Gaussian;
use crate::error::Result;
use crate::math::Real;
use crate::math::elementary::LN_ZERO;
use crate::math::random::Stream;
use crate::math::special::exp_gap;

/// The weak prior's centre for the log of a cv, and its variance for the log of a mean.
const USUAL_LN_CV: f64 = -1.2;
const LN_MEAN_VARIANCE: f64 = 4.0;
/// The longest step, and the longest difference that a survey takes, in the prior's widths.
const LONGEST_STEP: f64 = 1.0;
const LONGEST_DIFFERENCE: f64 = 0.25;
/// The shares of Newton's step that are tried at once: of the common part, and of each cell's own.
const COMMON_SHARES: [f64; 8] = [1.0, 0.0, 2.0, 0.5, 0.25, 0.1, 0.03, 0.005];
const OWN_SHARES: [f64; 4] = [1.0, 0.0, 0.35, 0.07];

/// Where the posterior is thought to be, and its shape there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Guess {
    #[serde(with = "matrix")]
    common: DVector<f64>,
    #[serde(with = "matrix")]
    ln_cvs: DVector<f64>,
    /// Each cell's log parameters, as a column.
    #[serde(with = "matrix")]
    pub own: DMatrix<f64>,
    /// The prior's widths along the common coordinates.
    #[serde(with = "matrix")]
    widths: DVector<f64>,
    /// The covariance of the common coordinates and the log cvs.
    #[serde(with = "matrix")]
    covariance: DMatrix<f64>,
    /// For each cell, side by side, the differences that the next survey takes.
    #[serde(with = "matrix")]
    bases: DMatrix<f64>,
}

/// A cell's conditional law under a quadratic fit.
struct Response {
    covariance: DMatrix<f64>,
    /// The way to its mean.
    step: DVector<f64>,
    /// How that mean follows the common coordinates.
    following: DMatrix<f64>,
}

/// The outcome of a survey.
struct Newton {
    fits: Vec<Quadratic>,
    responses: Vec<Response>,
    common_step: DVector<f64>,
    cv_step: DVector<f64>,
}

impl Guess {
    /// All `cells` at the `common` point that a search found, in a prior of these `widths`.
    pub fn new(model: &Model, cells: usize, common: DVector<f64>, widths: DVector<f64>) -> Self {
        let size = common.len();
        let first_difference = |row: usize, column: usize| if row == column % size { 0.05 * widths[row] } else { 0.0 };
        Self {
            own: DMatrix::from_fn(model.per_cell, cells, |axis, _| common[model.shared + axis]),
            ln_cvs: DVector::repeat(model.per_cell, USUAL_LN_CV),
            covariance: DMatrix::identity(size + model.per_cell, size + model.per_cell),
            bases: DMatrix::from_fn(size, size * cells, first_difference),
            common,
            widths,
        }
    }

    fn first_mean(&self) -> usize {
        self.common.len() - self.ln_cvs.len()
    }

    /// The shared coordinates.
    fn shared(&self) -> DVector<f64> {
        self.common.rows(0, self.first_mean()).into_owned()
    }

    /// The picture of a walker's state: the shared coordinates, the laws' log means, and their log cvs.
    pub fn of_state(&self) -> Gaussian {
        let mut mean = DVector::from_iterator(self.covariance.nrows(), self.common.iter().chain(&self.ln_cvs).copied());
        mean.rows_mut(self.first_mean(), self.ln_cvs.len())
            .zip_apply(&self.ln_cvs, |mean, ln_cv| *mean += half_variance(ln_cv));
        Gaussian { mean, factor: lower_factor(self.covariance.clone()) }
    }

    /// Moves to the walkers' average `state` and cells.
    pub fn move_to(&mut self, state: &DVector<f64>, own: DMatrix<f64>) {
        let (size, first_mean) = (self.common.len(), self.first_mean());
        (self.common, self.ln_cvs, self.own) = (state.rows(0, size).into(), state.rows_range(size..).into(), own);
        self.common.rows_range_mut(first_mean..).zip_apply(&self.ln_cvs, |mean, ln_cv| *mean -= half_variance(ln_cv));
    }

    /// Fits each cell here, and takes the posterior's shape from that.
    fn survey(&mut self, model: &Model, surveyor: &mut Surveyor, ground: Ground) -> Result<Newton> {
        let (size, first, cells) = (self.common.len(), self.first_mean(), self.own.ncols());
        let bases: Vec<_> = (0..cells).map(|cell| self.bases.columns(cell * size, size).into_owned()).collect();
        let fits = surveyor.survey(&self.shared(), &self.own, &bases, ground)?;

        let precisions = self.ln_cvs.map(|ln_cv| (-2.0 * ln_cv).exp());
        let law = DMatrix::from_diagonal(&precisions);
        // Each cell's own coordinates are eliminated, which leaves its part of the common slope and curvature.
        let eliminate = |(cell, Quadratic { slope, curvature }): (usize, &Quadratic)| {
            let pull = &law * (self.own.column(cell) - self.common.rows_range(first..));
            let factor = lower_factor(curvature.view_range(first.., first..) + &law);
            let inverse = factor.solve_lower_triangular_unchecked(&DMatrix::identity(size - first, size - first));
            let (covariance, mut coupling) = (inverse.tr_mul(&inverse), curvature.rows_range(first..).into_owned());
            coupling.columns_range_mut(first..).copy_from(&-&law);
            let (step, following) = (&covariance * (slope.rows_range(first..) - &pull), -(&covariance * &coupling));

            let (mut common_slope, mut common_curvature) = (-coupling.tr_mul(&step), coupling.tr_mul(&following));
            common_slope.rows_range_mut(..first).axpy(1.0, &slope.rows_range(..first), 1.0);
            common_slope.rows_range_mut(first..).axpy(1.0, &pull, 1.0);
            common_curvature
                .view_range_mut(..first, ..first)
                .zip_apply(&curvature.view_range(..first, ..first), |sum, own| *sum += own);
            common_curvature.view_range_mut(first.., first..).zip_apply(&law, |sum, own| *sum += own);
            (Response { covariance, step, following }, (common_slope, common_curvature))
        };
        let (responses, parts): (Vec<_>, Vec<_>) = fits.par_iter().enumerate().map(eliminate).unzip();
        let (mut slope, mut curvature) = (DVector::zeros(size), DMatrix::zeros(size, size));
        for (cell_slope, cell_curvature) in &parts {
            slope += cell_slope;
            curvature += cell_curvature;
        }
        for (axis, parameter) in (first..).zip(&model.network.per_cell) {
            slope[axis] -= (self.common[axis] - parameter.scale.ln()) / LN_MEAN_VARIANCE;
            curvature[(axis, axis)] += LN_MEAN_VARIANCE.recip();
        }
        // Far from the peak the curvature may have the wrong sign. Nothing is wider than the prior.
        let widths = DMatrix::from_diagonal(&self.widths);
        let covariance =
            &widths * with_eigenvalues(&widths * curvature * &widths, |value| value.abs().max(0.5).recip()) * &widths;

        // Fisher scoring for each cv, where a cell counts by how much of its variance the data remove.
        let mut cv_step = DVector::zeros(size - first);
        self.covariance.view_mut((0, 0), (size, size)).copy_from(&covariance);
        for (axis, &precision) in precisions.iter().enumerate() {
            let (mut slope, mut information) = (USUAL_LN_CV - self.ln_cvs[axis], 1.0);
            for (cell, Response { covariance, step, .. }) in responses.iter().enumerate() {
                let offset = self.own[(axis, cell)] + step[axis].clamp(-0.2, 0.2) - self.common[first + axis];
                let weight = 1.0 - covariance[(axis, axis)] * precision;
                (slope, information) =
                    (slope + offset * offset * precision - weight, information + 2.0 * weight * weight);
            }
            cv_step[axis] = (slope / information).clamp(-0.4, 0.4);
            self.covariance[(size + axis, size + axis)] = information.recip();
        }
        self.choose_differences(&responses);
        Ok(Newton { fits, responses, common_step: shortened(covariance * slope, &self.widths, LONGEST_STEP), cv_step })
    }

    /// Differences of about one sd. Those in shared coordinates take the cells along, and are large enough for one cell to feel.
    fn choose_differences(&mut self, responses: &[Response]) {
        const CELLS_PER_NAT: f64 = 32.0;
        let (size, first) = (self.common.len(), self.first_mean());
        let differences = |covariance: DMatrix<f64>, widths: DVector<f64>| {
            let mut factor = lower_factor(covariance);
            for mut column in factor.column_iter_mut() {
                column.copy_from(&shortened(column.clone_owned(), &widths, LONGEST_DIFFERENCE));
            }
            factor
        };
        let spread = self.covariance.view((0, 0), (first, first)) * (responses.len() as f64 / CELLS_PER_NAT).max(1.0);
        let shared = differences(spread, self.widths.rows(0, first).into());
        for (cell, Response { covariance, following, .. }) in responses.iter().enumerate() {
            let mut basis = self.bases.columns_mut(cell * size, size);
            basis.view_range_mut(..first, ..first).copy_from(&shared);
            basis
                .view_range_mut(first.., ..first)
                .copy_from(&(following.columns(0, first) * &shared).map(|x| x.clamp(-0.5, 0.5)));
            basis
                .view_range_mut(first.., first..)
                .copy_from(&differences(covariance.clone(), DVector::repeat(size - first, 1.0)));
        }
    }

    /// Each cell's guide, for a guess that is in the bulk of the posterior.
    pub fn guides(&mut self, model: &Model, surveyor: &mut Surveyor) -> Result<Vec<Quadratic>> {
        // The first survey only sizes the differences of the second.
        self.survey(model, surveyor, Ground::Bulk)?;
        let Newton { mut fits, responses, .. } = self.survey(model, surveyor, Ground::Peak)?;
        for (fit, Response { covariance, step, .. }) in fits.iter_mut().zip(responses) {
            // A fit that points more than an sd away is wrong about that.
            let pull = covariance.try_inverse().map_or_else(|| step.scale(0.0), |precision| precision * &step);
            let excess = 1.0 - pull.dot(&step).max(1.0).sqrt().recip();
            fit.slope.rows_range_mut(self.first_mean()..).axpy(-excess, &pull, 1.0);
        }
        Ok(fits)
    }

    /// The log of the posterior's mass about here, up to a constant: by importance sampling for each cell, and by
    /// Laplace's method for the state.
    pub fn ln_mass(&mut self, model: &Model, surveyor: &mut Surveyor, random: &mut Stream) -> Result<f64> {
        let Newton { responses, .. } = self.survey(model, surveyor, Ground::Slope)?;
        let (state, shared) = (self.of_state(), DMatrix::from_fn(model.shared, PROBES, |axis, _| self.common[axis]));
        let laws = Vec::from_iter((0..model.per_cell).map(|axis| model.law_in(state.mean.as_slice(), axis)));
        let draw = |(cell, Response { covariance, .. }): (usize, Response)| {
            let picture = Gaussian { mean: self.own.column(cell).into(), factor: lower_factor(covariance) };
            let standard = DMatrix::from_fn(model.per_cell, PROBES, |_, _| random.sample::<f64, _>(StandardNormal));
            let own = picture.restore(&standard);
            let ln_weight = |probe: usize| {
                let cost =
                    laws.iter().zip(own.row_iter()).map(|(law, x)| law.shape() * exp_gap(x[probe] - law.ln_mean));
                picture.ln_volume() + standard.column(probe).norm_squared() / 2.0 - cost.sum::<f64>()
            };
            (DVector::from_fn(PROBES, |probe, _| ln_weight(probe)), own)
        };
        let (ln_weights, draws): (Vec<_>, Vec<_>) = responses.into_iter().enumerate().map(draw).unzip();
        let terms = surveyor.scores(&shared, |cell, probe, axis| draws[cell][(axis, probe)])?
            + DMatrix::from_columns(&ln_weights);
        let of_cells = terms.column_iter().filter_map(|cell| cell.iter().copied().reduce(Real::ln_add_exp));
        // The cells' distances from their laws are in their weights.
        let of_laws = model.network.per_cell.iter().zip(&laws).map(|(parameter, &law)| {
            parameter.hyperprior().log_posterior(law, Totals::new(draws.len(), law.ln_mean, [0.0; 2]), 0.0)
        });
        let total = of_cells.chain(of_laws).sum::<f64>() + model.network.shared.log_priors(&shared)[0];
        // A guess so wild that its sum overflows must still rank last.
        Ok((total + state.ln_volume()).max(LN_ZERO))
    }

    /// Takes the best of several shares of Newton's step. Returns whether this is as good as the peak.
    pub fn climb(&mut self, model: &Model, surveyor: &mut Surveyor) -> Result<bool> {
        let Newton { responses, common_step, cv_step, .. } = self.survey(model, surveyor, Ground::Slope)?;
        let (first, ones) = (self.first_mean(), DVector::repeat(self.ln_cvs.len(), 1.0));
        let limited = |step: DVector<f64>| shortened(step, &ones, LONGEST_STEP);
        let steps: Vec<_> =
            responses.into_iter().map(|one| [limited(one.following * &common_step), limited(one.step)]).collect();
        let shares = |point: usize| [COMMON_SHARES[point / OWN_SHARES.len()], OWN_SHARES[point % OWN_SHARES.len()]];
        let common_at = |axis: usize, point: usize| self.common[axis] + shares(point)[0] * common_step[axis];
        let own_at = |cell: usize, point: usize, axis: usize| {
            self.own[(axis, cell)] + shares(point)[0] * steps[cell][0][axis] + shares(point)[1] * steps[cell][1][axis]
        };
        let mut gains =
            surveyor.gains(&DMatrix::from_fn(first, COMMON_SHARES.len() * OWN_SHARES.len(), common_at), own_at)?;
        for (axis, parameter) in model.network.per_cell.iter().enumerate() {
            let precision = (-2.0 * self.ln_cvs[axis]).exp();
            let cost = |own: f64, mean: f64| {
                (own - mean).powi(2) * precision
                    + (mean - parameter.scale.ln()).powi(2) / LN_MEAN_VARIANCE / steps.len() as f64
            };
            gains = gains.map_with_location(|point, cell, gain| {
                let old = cost(self.own[(axis, cell)], self.common[first + axis]);
                gain + (old - cost(own_at(cell, point, axis), common_at(first + axis, point))) / 2.0
            });
        }

        let best_own = |cell: usize, from: usize| from + gains.column(cell).rows(from, OWN_SHARES.len()).imax();
        let total = |from: usize| (0..steps.len()).map(|cell| gains[(best_own(cell, from), cell)]).sum::<f64>();
        let totals = DVector::from_fn(COMMON_SHARES.len(), |share, _| total(share * OWN_SHARES.len()));
        let from = totals.imax() * OWN_SHARES.len();
        (self.own, self.common) = (
            DMatrix::from_fn(self.own.nrows(), steps.len(), |axis, cell| own_at(cell, best_own(cell, from), axis)),
            DVector::from_fn(self.common.len(), |axis, _| common_at(axis, from)),
        );
        self.ln_cvs.zip_apply(&cv_step, |ln_cv, step| *ln_cv = (*ln_cv + step).clamp(-5.0, 0.5));
        let cv_variances = self.covariance.diagonal().rows_range(self.common.len()..).into_owned();
        let cv_gain = cv_step.component_mul(&cv_step).component_div(&cv_variances).sum() / 2.0;
        Ok(totals.max() + cv_gain < 0.5 + 0.01 * steps.len() as f64)
    }
}

/// By how much the log of a law's mean exceeds the mean of its log.
fn half_variance(ln_cv: f64) -> f64 {
    (2.0 * ln_cv).exp() / 2.0
}

/// `step`, scaled down if any part of it is over `longest` times its width.
fn shortened(step: DVector<f64>, widths: &DVector<f64>, longest: f64) -> DVector<f64> {
    let length = step.iter().zip(widths).fold(longest, |most, (part, width)| most.max((part / width).abs()));
    step * (longest / length)
}

/// The Cholesky factor, or where rounding has left none, the roots of the diagonal.
fn lower_factor(matrix: DMatrix<f64>) -> DMatrix<f64> {
    let roots = matrix.diagonal().map(|entry| entry.abs().max(1e-20).sqrt());
    matrix.cholesky().map_or_else(|| DMatrix::from_diagonal(&roots), |cholesky| cholesky.unpack())
}
