//! Posterior summaries, with their diagnostics.

use rayon::prelude::*;

use super::ranks::{self, NormalScores};
use super::{Mixing, Series, mean_and_variance, nested_rhat};

/// Where a quantity lies.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Spread {
    /// The mean.
    pub mean: f64,
    /// The standard deviation.
    pub sd: f64,
    /// The 5% quantile.
    pub q05: f64,
    /// The median.
    pub q50: f64,
    /// The 95% quantile.
    pub q95: f64,
}

impl Spread {
    /// The spread of some draws, which it reorders.
    pub fn of(values: &mut [f64]) -> Self {
        let (mean, variance) = mean_and_variance(values);
        let last = (values.len() - 1) as f64;
        let [q05, q50, q95] = [0.05, 0.5, 0.95].map(|share| {
            let position = share * last;
            let (_, &mut low, above) = values.select_nth_unstable_by(position as usize, f64::total_cmp);
            let high = above.iter().copied().reduce(f64::min).unwrap_or(low);
            low + (high - low) * position.fract()
        });
        Self { mean, sd: variance.sqrt(), q05, q50, q95 }
    }

    /// The spread of a known value.
    pub fn exactly(value: f64) -> Self {
        Self { mean: value, sd: 0.0, q05: value, q50: value, q95: value }
    }
}

/// A quantity's spread, and how well the run explored it.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct Summary {
    /// Where it lies.
    #[serde(flatten)]
    pub spread: Spread,
    /// The effective sample size of its ranks.
    pub ess_bulk: f64,
    /// The effective sample size of its mean, which a walker stuck far out lowers more than that of its ranks.
    pub ess_mean: f64,
    /// The smaller effective sample size of its 5% and 95% quantiles.
    pub ess_tail: f64,
    /// The larger nested R-hat of its ranks, and of the ranks of its distance from the median.
    pub rhat: f64,
    /// The autocorrelation time of its ranks, in stored draws.
    pub autocorrelation_time: f64,
    /// How far its ranks moved between the two halves of the run, in standard errors.
    pub drift: f64,
}

impl Summary {
    /// The effective sample size that results show: the smaller of those of its ranks and its mean.
    pub fn ess(&self) -> f64 {
        self.ess_bulk.min(self.ess_mean)
    }
}

/// Summarizes quantities that were drawn together.
pub fn summarize(quantities: &[Series<'_>]) -> Vec<Summary> {
    let scores = NormalScores::new(quantities.first().map_or(0, |series| series.values.len()));
    quantities.par_iter().map(|&series| summarize_one(series, &scores)).collect()
}

fn summarize_one(series: Series<'_>, scores: &NormalScores) -> Summary {
    let sorted = ranks::sort(series.values);
    let spread = Spread::of(&mut sorted.iter().map(|one| one.value).collect::<Vec<_>>());
    let (ranked, folded) = (scores.of(&sorted), scores.of(&ranks::fold(&sorted, spread.q50)));
    let bulk = Mixing::of(series.with(&ranked));
    let quantile_ess = |quantile: f64| {
        let is_below: Vec<f64> = series.values.iter().map(|&value| f64::from(value <= quantile)).collect();
        Mixing::of(series.with(&is_below)).ess
    };
    Summary {
        spread,
        ess_bulk: bulk.ess,
        ess_mean: Mixing::of(series).ess,
        ess_tail: quantile_ess(spread.q05).min(quantile_ess(spread.q95)),
        rhat: nested_rhat(series.with(&ranked)).max(nested_rhat(series.with(&folded))),
        autocorrelation_time: bulk.time,
        drift: bulk.drift,
    }
}
