//! Autocorrelation time and effective sample size.
//!
//! Walkers of one ensemble are not independent chains, but the means of different ensembles are.
//! So the split-chain estimator of Vehtari et al. (2021) is applied to those means.

use std::cell::RefCell;

use realfft::RealFftPlanner;

use super::series::sum;
use super::{Series, mean_and_variance};

/// The most parts into which an ensemble is cut for a second estimate.
const MOST_PARTS: usize = 8;

/// How well one quantity mixes.
#[derive(Clone, Copy, Debug)]
pub struct Mixing {
    /// The number of independent draws that would give its mean as precisely.
    pub ess: f64,
    /// The integrated autocorrelation time of the ensemble means, in draws.
    pub time: f64,
    /// The change in the mean from the first half of the draws to the second, in standard errors.
    pub drift: f64,
}

impl Mixing {
    /// The fewest draws per walker that can be measured.
    pub const MIN_DRAWS: usize = 4;

    /// Measures a series of at least [`Self::MIN_DRAWS`] draws.
    pub fn of(series: Series<'_>) -> Self {
        Self::of_transformed(series, |value| value)
    }

    /// Measures a `transform` of each value.
    pub(super) fn of_transformed(series: Series<'_>, transform: impl Fn(f64) -> f64) -> Self {
        let parts = (1..=MOST_PARTS).rfind(|&parts| series.ensemble_size().is_multiple_of(parts)).unwrap_or(1);
        let fine = Means::new(Series { ensembles: series.ensembles * parts, ..series }, transform);
        let mut whole = Means::new(Series { values: &fine.values, walkers: fine.chains, ..series }, |mean| mean);
        whole.variance_within += fine.variance_within;
        // A few ensembles give noisy autocorrelations, in which a faint slow component is lost.
        // Parts of ensembles show it, though they may not be independent. So take the worse of the two.
        let [whole, fine] = [whole, fine].map(|means| Self::of_means(&means, series.walkers));
        Self { ess: whole.ess.min(fine.ess), time: whole.time.max(fine.time), ..whole }
    }

    fn of_means(group_means: &Means, walkers: usize) -> Self {
        let chains = group_means.split_chains();
        let length = chains[0].len() as f64;
        let count = length * chains.len() as f64;
        let means: Vec<f64> = chains.iter().map(|chain| mean_and_variance(chain).0).collect();
        let covariances = mean_autocovariance(&chains, &means);
        let within = covariances[0] * length / (length - 1.0);
        let pooled = covariances[0] + mean_and_variance(&means).1;
        if pooled == 0.0 {
            // Nothing varies, as with the indicator of a tail that ties fill.
            return Self { ess: count * (walkers / group_means.chains) as f64, time: 1.0, drift: 0.0 };
        }

        let correlation = |lag: usize| if lag == 0 { 1.0 } else { 1.0 - (within - covariances[lag]) / pooled };
        let time = geyer_sum(covariances.len(), correlation).max(1.0 / count.log10());
        let variance_of_mean = pooled * time / count;
        let (early, late) = means.split_at(group_means.chains);
        Self {
            ess: (pooled + group_means.variance_within) / variance_of_mean,
            time,
            drift: (mean_and_variance(late).0 - mean_and_variance(early).0) / (2.0 * variance_of_mean.sqrt()),
        }
    }
}

/// The mean of each group of walkers at each draw, ordered by draw, and the variance about those means.
struct Means {
    values: Vec<f64>,
    chains: usize,
    variance_within: f64,
}

impl Means {
    /// Of a `transform` of the values, with the series' ensembles as the groups.
    fn new(series: Series<'_>, transform: impl Fn(f64) -> f64) -> Self {
        let (size, mut squares) = (series.ensemble_size(), 0.0);
        let mean = |group: &[f64]| {
            let mean = sum(group, &transform) / size as f64;
            squares += sum(group, |value| (transform(value) - mean).powi(2));
            mean
        };
        let values = series.values.chunks(size).map(mean).collect();
        Self { values, chains: series.ensembles, variance_within: squares / series.values.len() as f64 }
    }

    /// The first half of each chain, then the second half of each.
    fn split_chains(&self) -> Vec<Vec<f64>> {
        let draws = self.values.len() / self.chains;
        let half = |first_draw: usize| {
            let from = move |chain| self.values[first_draw * self.chains + chain..].iter().step_by(self.chains);
            (0..self.chains).map(move |chain| from(chain).take(draws / 2).copied().collect())
        };
        half(0).chain(half(draws - draws / 2)).collect()
    }
}

fn mean_autocovariance(chains: &[Vec<f64>], means: &[f64]) -> Vec<f64> {
    thread_local! {
        static PLANNER: RefCell<RealFftPlanner<f64>> = RefCell::new(RealFftPlanner::new());
    }
    const LENGTHS_MATCH: &str = "the plan made these buffers";
    let length = chains[0].len();
    let padded = (2 * length).next_power_of_two();
    let (forward, inverse) =
        PLANNER.with_borrow_mut(|planner| (planner.plan_fft_forward(padded), planner.plan_fft_inverse(padded)));

    let (mut signal, mut spectrum, mut power) =
        (forward.make_input_vec(), forward.make_output_vec(), forward.make_output_vec());
    for (chain, mean) in chains.iter().zip(means) {
        signal.fill(0.0);
        signal.iter_mut().zip(chain).for_each(|(centred, value)| *centred = value - mean);
        forward.process(&mut signal, &mut spectrum).expect(LENGTHS_MATCH);
        power.iter_mut().zip(&spectrum).for_each(|(power, amplitude)| power.re += amplitude.norm_sqr());
    }
    inverse.process(&mut power, &mut signal).expect(LENGTHS_MATCH);
    signal[..length].iter().map(|sum| sum / (padded * length * chains.len()) as f64).collect()
}

/// Sums autocorrelations in pairs while the pairs are positive, forcing them to fall (Geyer 1992).
fn geyer_sum(lags: usize, correlation: impl Fn(usize) -> f64) -> f64 {
    let (mut time, mut ceiling, mut lag) = (-1.0, f64::INFINITY, 0);
    loop {
        let pair = correlation(lag) + correlation(lag + 1);
        if pair <= 0.0 || lag + 4 >= lags {
            return time + correlation(lag).max(0.0);
        }
        ceiling = ceiling.min(pair);
        time += 2.0 * ceiling;
        lag += 2;
    }
}
