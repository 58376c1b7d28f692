//! Autocorrelation time and effective sample size.
//!
//! Walkers of one ensemble are not independent chains, but the means of different ensembles are.
//! So the split-chain estimator of Vehtari et al. (2021) is applied to those means.

use std::cell::RefCell;

use realfft::RealFftPlanner;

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
        let whole = Self::of_ensemble_means(series);
        // A few ensembles give noisy autocorrelations, in which a faint slow component is lost.
        // Parts of ensembles show it, though they may not be independent. So take the worse of the two.
        let divides_evenly = |parts: &usize| series.ensemble_size().is_multiple_of(*parts);
        let Some(parts) = (2..=MOST_PARTS).rfind(divides_evenly) else { return whole };
        let fine = Self::of_ensemble_means(Series { ensembles: series.ensembles * parts, ..series });
        Self { ess: whole.ess.min(fine.ess), time: whole.time.max(fine.time), ..whole }
    }

    fn of_ensemble_means(series: Series<'_>) -> Self {
        let (chains, variance_within_ensembles) = split_ensemble_means(series);
        let length = chains[0].len() as f64;
        let count = length * chains.len() as f64;
        let means: Vec<f64> = chains.iter().map(|chain| mean_and_variance(chain).0).collect();
        let covariances = mean_autocovariance(&chains, &means);
        let within = covariances[0] * length / (length - 1.0);
        let pooled = covariances[0] + mean_and_variance(&means).1;
        if pooled == 0.0 {
            // Nothing varies, as with the indicator of a tail that ties fill.
            return Self { ess: count * series.ensemble_size() as f64, time: 1.0, drift: 0.0 };
        }

        let correlation = |lag: usize| if lag == 0 { 1.0 } else { 1.0 - (within - covariances[lag]) / pooled };
        let time = geyer_sum(covariances.len(), correlation).max(1.0 / count.log10());
        let variance_of_mean = pooled * time / count;
        let (early, late) = means.split_at(series.ensembles);
        Self {
            ess: (pooled + variance_within_ensembles) / variance_of_mean,
            time,
            drift: (mean_and_variance(late).0 - mean_and_variance(early).0) / (2.0 * variance_of_mean.sqrt()),
        }
    }
}

/// Each ensemble's mean over time, first halves then second halves, and the variance about those means.
fn split_ensemble_means(series: Series<'_>) -> (Vec<Vec<f64>>, f64) {
    let (length, size) = (series.draws() / 2, series.ensemble_size());
    let mut chains = vec![Vec::with_capacity(length); 2 * series.ensembles];
    let mut squares = 0.0;
    for (half, first_draw) in [0, series.draws() - length].into_iter().enumerate() {
        for draw in series.values.chunks(series.walkers).skip(first_draw).take(length) {
            for (ensemble, walkers) in draw.chunks(size).enumerate() {
                let (mean, variance) = mean_and_variance(walkers);
                chains[half * series.ensembles + ensemble].push(mean);
                squares += variance * (size - 1) as f64;
            }
        }
    }
    (chains, squares / (2 * length * series.walkers) as f64)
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
