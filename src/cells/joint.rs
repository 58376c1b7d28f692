//! Joint moves: proposals of a new shared state, to which every cell is carried along.
//!
//! Where single cells say little about a parameter they pin its law and are pinned by it, and
//! alternating between the two crawls. Frame gains and the cells pin each other likewise.

use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::imaging::Knob;
use super::newton::Coordinate;
use super::ridge::Ridge;
use super::shared::{Axis, Shared};
use super::survey::{KNOBS, Survey};
use crate::diagnostics::mean_and_variance;
use crate::ensemble::Mixture;
use crate::math::random::Stream;

const SHORT_STEP_SHARE: f64 = 0.25;

/// What a joint move changes.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(super) enum Target {
    /// These coordinates, whose posterior warm-up saw as this law. The gains keep their standardized position.
    Axes(Vec<Scaled>, Mixture),
    Gains,
}

impl Target {
    /// The `axes`, with the law that these `draws` of some `walkers` show once any `ridge` is straightened.
    pub fn fitted(axes: Vec<Axis>, ridge: Option<Ridge<'_>>, draws: &[Shared], walkers: usize) -> Self {
        let draws = &mut draws.to_vec();
        if let Some(ridge) = ridge {
            draws.iter_mut().for_each(|draw| ridge.straighten_laws(&mut draw.laws));
        }
        let axes = Vec::from_iter(axes.into_iter().map(|axis| Scaled::suiting(axis, draws)));
        let points = DMatrix::from_fn(axes.len(), draws.len(), |axis, draw| axes[axis].of(&draws[draw]));
        // Where the data can't rule out an onset of zero, the ridge ends in a plateau.
        Self::Axes(axes, if ridge.is_some() { Mixture::with_tails(&points, walkers) } else { Mixture::single(&points) })
    }
}

/// A coordinate, on the scale that moves take it on.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub(super) struct Scaled {
    axis: Axis,
    /// A spread that may be too slight to measure has a long flat tail as a logarithm, and none as a size.
    is_sized: bool,
}

impl Scaled {
    fn suiting(axis: Axis, draws: &[Shared]) -> Self {
        let values = Vec::from_iter(draws.iter().map(|draw| draw.get(axis)));
        let (mean, variance) = mean_and_variance(&values);
        let skewness =
            values.iter().map(|value| (value - mean).powi(3)).sum::<f64>() / (values.len() as f64 * variance.powf(1.5));
        let is_sized = match axis {
            Axis::Knob(Knob::Floor | Knob::Cv) => true,
            // Taking the size adds about three sds to the skewness.
            Axis::Cv(_) | Axis::Knob(Knob::Scale) => skewness < -variance.sqrt(),
            _ => false,
        };
        Self { axis, is_sized }
    }

    fn of(self, shared: &Shared) -> f64 {
        if self.is_sized { shared.get(self.axis).exp() } else { shared.get(self.axis) }
    }
}

/// A Crank–Nicolson step on part of the shared state.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(super) struct JointMove {
    pub target: Target,
    pub step: f64,
}

impl JointMove {
    /// The proposed state, and the log of its Hastings factor.
    pub fn propose(
        &self,
        old: &Shared,
        ridge: Option<Ridge<'_>>,
        gains: Option<&GainLaw>,
        random: &mut Stream,
    ) -> (Shared, f64) {
        let (mut new, mut log_factor) = (old.clone(), 0.0);
        // Short steps now and then free a walker from a tail that the fitted law underrates.
        let step =
            if random.random_bool(SHORT_STEP_SHARE) { self.step * random.random_range(0.1..0.5) } else { self.step };
        if let Target::Axes(axes, fitted) = &self.target {
            ridge.inspect(|ridge| ridge.straighten_laws(&mut new.laws));
            let from = DVector::from_iterator(axes.len(), axes.iter().map(|axis| axis.of(&new)));
            let (to, log_step_factor) = fitted.step_from(&from, step, random);
            log_factor += log_step_factor;
            for ((&Scaled { axis, is_sized }, &before), &after) in axes.iter().zip(&from).zip(&to) {
                *new.at(axis) = if is_sized { after.ln() } else { after };
                log_factor += if is_sized { (before / after).ln() } else { 0.0 };
            }
            ridge.inspect(|ridge| ridge.restore_laws(&mut new.laws));
            // The step took a size below zero.
            if !log_factor.is_finite() {
                return (old.clone(), f64::NEG_INFINITY);
            }
        }
        if let Some(gains) = gains {
            let ((old_mean, old_sd), (new_mean, new_sd)) = (gains.given(old, ridge), gains.given(&new, ridge));
            let mut standard = (gains.basis.tr_mul(&old.gains) - old_mean).component_div(&old_sd);
            if let Target::Gains = self.target {
                let (before, kept) = (standard.norm_squared(), (1.0 - step * step).sqrt());
                standard.apply(|z| *z = kept * *z + step * random.sample::<f64, _>(StandardNormal));
                log_factor += (standard.norm_squared() - before) / 2.0;
            }
            log_factor += new_sd.iter().zip(&old_sd).map(|(new, old)| (new / old).ln()).sum::<f64>();
            new.gains = &gains.basis * (new_mean + standard.component_mul(&new_sd));
        }
        (new, log_factor)
    }
}

/// The normal approximation of the log gains given the rest of the shared state, with the cells carried along.
///
/// It is diagonal in the eigenvectors of the gains' information, whatever their prior sd.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(super) struct GainLaw {
    #[serde(with = "crate::checkpoint::matrix")]
    basis: DMatrix<f64>,
    #[serde(with = "crate::checkpoint::matrix")]
    information: DVector<f64>,
    /// The log-likelihood's slope at zero gains is `intercept` plus `coupling` times the [`Self::drivers`].
    #[serde(with = "crate::checkpoint::matrix")]
    intercept: DVector<f64>,
    #[serde(with = "crate::checkpoint::matrix")]
    coupling: DMatrix<f64>,
    reference: Shared,
}

impl GainLaw {
    /// Takes its shape from the `survey` at `reference`, and its centre from the `draws`.
    pub fn new(survey: &Survey, ridge: Option<Ridge<'_>>, reference: &Shared, draws: &[Shared]) -> Self {
        let gains = Vec::from_iter((0..reference.gains.len()).map(Coordinate::Gain));
        let drivers =
            (0..reference.laws.len()).map(Axis::Mean).chain(Knob::ALL[..KNOBS].iter().copied().map(Axis::Knob));
        let against = |columns: &[Coordinate]| {
            DMatrix::from_fn(gains.len(), columns.len(), |row, column| survey.between(gains[row], columns[column]))
        };
        let (spectrum, coupling) =
            (against(&gains).symmetric_eigen(), -against(&Vec::from_iter(drivers.map(Coordinate::Axis))));
        let gains = gains.len();
        let mut law = Self {
            coupling: spectrum.eigenvectors.tr_mul(&coupling),
            basis: spectrum.eigenvectors,
            information: spectrum.eigenvalues.map(|value| value.max(0.0)),
            intercept: DVector::zeros(gains),
            reference: reference.clone(),
        };
        let (mut shortfall, mut weights) = (DVector::zeros(gains), DVector::zeros(gains));
        for draw in draws {
            let (mean, sd) = law.given(draw, ridge);
            shortfall += law.basis.tr_mul(&draw.gains) - mean;
            weights += sd.component_mul(&sd);
        }
        law.intercept = shortfall.component_div(&weights);
        law
    }

    /// How far the laws' means and the knobs are from the reference.
    fn drivers(&self, shared: &Shared, ridge: Option<Ridge<'_>>) -> DVector<f64> {
        let means = shared.laws.iter().zip(&self.reference.laws).map(|(law, usual)| law.ln_mean - usual.ln_mean);
        let mut drivers = Vec::from_iter(means.chain(shared.drifts(&self.reference)));
        ridge.inspect(|ridge| ridge.linearize(&mut drivers));
        drivers.into()
    }

    /// The mean and sd along each eigenvector.
    fn given(&self, shared: &Shared, ridge: Option<Ridge<'_>>) -> (DVector<f64>, DVector<f64>) {
        let prior_precision = Knob::FrameNoise.value(&shared.knobs).powi(-2);
        let variance = self.information.map(|information| (information + prior_precision).recip());
        let slope = &self.intercept + &self.coupling * self.drivers(shared, ridge);
        (slope.component_mul(&variance), variance.map(f64::sqrt))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::random::{Purpose, Seed};

    /// A step that keeps a law has a Hastings factor that cancels that law's own ratio.
    #[test]
    fn a_step_of_the_gains_is_always_accepted_under_their_normal_law() {
        let old =
            Shared { laws: Vec::new(), knobs: [0.0, 0.0, 0.0, 0.0, -2.0], gains: DVector::from_vec(vec![0.1, -0.3]) };
        let law = GainLaw {
            basis: DMatrix::from_row_slice(2, 2, &[0.6, -0.8, 0.8, 0.6]),
            information: DVector::from_vec(vec![400.0, 9.0]),
            intercept: DVector::from_vec(vec![12.0, -3.0]),
            coupling: DMatrix::zeros(2, KNOBS),
            reference: old.clone(),
        };
        let log_density = |shared: &Shared| {
            let along = law.basis.tr_mul(&shared.gains);
            let quadratic = along.component_mul(&along).dot(&law.information) + along.norm_squared() * 4_f64.exp();
            law.intercept.dot(&along) - quadratic / 2.0
        };
        let mut random = Seed(1).stream(Purpose::Population, 0, 0);
        for _ in 0..20 {
            let (new, log_factor) =
                JointMove { target: Target::Gains, step: 0.7 }.propose(&old, None, Some(&law), &mut random);
            assert!(new.gains != old.gains && (log_density(&new) - log_density(&old) + log_factor).abs() < 1e-9);
        }
    }
}
