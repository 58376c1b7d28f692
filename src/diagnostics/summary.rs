//! Posterior summaries, with their diagnostics.

use rayon::prelude::*;

use super::ranks::Ranks;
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
        let moments = mean_and_variance(values);
        Self::new(moments, values.len(), |ranks| {
            ranks.map(|rank| *values.select_nth_unstable_by(rank, f64::total_cmp).1)
        })
    }

    /// Each quantile lies between two of the `order_statistics` of `count` draws.
    fn new((mean, variance): (f64, f64), count: usize, order_statistics: impl FnOnce([usize; 6]) -> [f64; 6]) -> Self {
        let positions = [0.05, 0.5, 0.95].map(|share| share * (count - 1) as f64);
        let ends = order_statistics(std::array::from_fn(|end| (positions[end / 2] as usize + end % 2).min(count - 1)));
        let [q05, q50, q95] =
            [0, 1, 2].map(|which| ends[2 * which] + (ends[2 * which + 1] - ends[2 * which]) * positions[which].fract());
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
    quantities.par_iter().map(|&series| summarize_one(series)).collect()
}

fn summarize_one(series: Series<'_>) -> Summary {
    let ranks = Ranks::new(series.values);
    let spread =
        Spread::new(mean_and_variance(series.values), series.values.len(), |wanted| ranks.order_statistics(wanted));
    let ranked = ranks.normal_scores(|value| value);
    let (bulk, bulk_rhat) = (Mixing::of(series.with(&ranked)), nested_rhat(series.with(&ranked)));
    drop(ranked);
    let folded_rhat = nested_rhat(series.with(&ranks.normal_scores(|value| (value - spread.q50).abs())));
    let quantile_ess = |quantile: f64| Mixing::of_transformed(series, |value| f64::from(value <= quantile)).ess;
    Summary {
        spread,
        ess_bulk: bulk.ess,
        ess_mean: Mixing::of(series).ess,
        ess_tail: quantile_ess(spread.q05).min(quantile_ess(spread.q95)),
        rhat: bulk_rhat.max(folded_rhat),
        autocorrelation_time: bulk.time,
        drift: bulk.drift,
    }
}
