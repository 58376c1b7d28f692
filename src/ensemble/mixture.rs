//! A mixture of Student laws fitted to draws, and steps that keep it.

use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::{Gaussian, find_clusters, round_off};
use crate::math::Real;
use crate::math::random::Stream;

/// Clusters of fewer points than this, on average, would follow single walkers.
const POINTS_PER_CLUSTER: usize = 768;
/// Each axis has a part that is this many times as wide along it. A walker far out on a plateau takes its steps from there.
const GUARD_WIDTH: f64 = 5.0;
/// Their weight in all, where the clusters have 1.
const GUARD_WEIGHT: f64 = 0.15;
/// The share of full steps that are fresh draws from any part.
const LEAP_SHARE: f64 = 0.3;

/// Student laws, each by the log of its weight and by its centre and shape.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Mixture(Vec<(f64, Gaussian)>);

impl Mixture {
    /// One law for `points`, a column each.
    pub fn single(points: &DMatrix<f64>) -> Self {
        Self(vec![(0.0, Gaussian::fit(points))])
    }

    /// A law for each cluster of `points`, and for a long tail along each axis. The points cycle through the `walkers`.
    pub fn with_tails(points: &DMatrix<f64>, walkers: usize) -> Self {
        let (whole, (dimensions, count)) = (Gaussian::fit(points), points.shape());
        let standard = whole.standardize_all(points);
        let mut clusters = find_clusters(&standard, points, count.div_ceil(POINTS_PER_CLUSTER));
        round_off(&mut clusters, &standard, &Vec::from_iter((0..count).map(|point| point % walkers)));
        let usual = &whole.factor * whole.factor.transpose();
        let guards = (0..dimensions).filter_map(|axis| {
            let mut covariance = usual.clone();
            covariance[(axis, axis)] *= GUARD_WIDTH * GUARD_WIDTH;
            let law = Gaussian { mean: whole.mean.clone(), factor: covariance.cholesky()?.unpack() };
            Some((GUARD_WEIGHT / dimensions as f64, law))
        });
        let parts = clusters.iter().map(|one| (one.members.len() as f64 / count as f64, whole.compose(&one.law)));
        Self(parts.chain(guards).map(|(weight, law)| (weight.ln(), law)).collect())
    }

    /// [`Gaussian::step_from`] in a part that the `point` may have come from, and its log Hastings factor.
    pub fn step_from(&self, point: &DVector<f64>, step: f64, random: &mut Stream) -> (DVector<f64>, f64) {
        if let [(_, law)] = &self.0[..] {
            return law.step_from(point, step, random);
        }
        let (before, leaps) = (self.ln_density(point), random.random_bool(LEAP_SHARE * step * step));
        let chance = |(ln_weight, law): &(f64, Gaussian)| {
            (ln_weight + if leaps { 0.0 } else { law.ln_student_density(point) - before }).exp()
        };
        let new = match self.0.choose_weighted(random, chance) {
            Ok((_, law)) if leaps => law.student_draw(random),
            Ok((_, law)) => law.step_from(point, step, random).0,
            Err(_) => point.clone(),
        };
        let log_factor = before - self.ln_density(&new);
        (new, log_factor)
    }

    /// Up to a constant.
    fn ln_density(&self, point: &DVector<f64>) -> f64 {
        let terms = self.0.iter().map(|(ln_weight, law)| ln_weight + law.ln_student_density(point));
        terms.reduce(Real::ln_add_exp).expect("a mixture has parts")
    }
}

#[cfg(test)]
mod tests {
    use rand_distr::{Exp1, StandardNormal};

    use super::*;
    use crate::math::random::{Purpose, Seed};

    /// Independent chains start from exact draws of a banana, so they must still be such after any number of steps.
    #[test]
    fn steps_keep_a_curved_posterior() {
        const FITTED: usize = 4096;
        const CHAINS: usize = 40_000;
        let mut random = Seed(1).stream(Purpose::Start, 0, 0);
        let mut points = DMatrix::from_fn(2, FITTED + CHAINS, |_, _| random.sample::<f64, _>(StandardNormal));
        points.column_iter_mut().for_each(|mut point| point[1] = 0.3 * point[1] + point[0] * point[0]);
        let squares = |point: &DVector<f64>| [point[0].powi(2), ((point[1] - point[0].powi(2)) / 0.3).powi(2)];
        let mixture = Mixture::with_tails(&points.columns(0, FITTED).into_owned(), FITTED);
        assert!(mixture.0.len() > 3);

        let (mut sums, mut accepted) = ([0.0; 2], 0);
        for mut point in points.column_iter().skip(FITTED).map(|point| point.into_owned()) {
            for step in [1.0, 0.4, 1.0, 1.0, 0.8, 1.0] {
                let (new, log_factor) = mixture.step_from(&point, step, &mut random);
                let [old_height, new_height] = [&point, &new].map(|point| -squares(point).iter().sum::<f64>() / 2.0);
                if new_height - old_height + log_factor + random.sample::<f64, _>(Exp1) > 0.0 {
                    (point, accepted) = (new, accepted + 1);
                }
            }
            sums.iter_mut().zip(squares(&point)).for_each(|(sum, square)| *sum += square / CHAINS as f64);
        }
        assert!(accepted > 2 * CHAINS);
        assert!(sums.iter().all(|mean| (mean - 1.0).abs() < 4.0 * (2.0 / CHAINS as f64).sqrt()), "{sums:?}");
    }
}
