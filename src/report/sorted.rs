//! The quantiles and the density of some draws.

use std::f64::consts::GOLDEN_RATIO;

/// Enough to draw a smooth curve.
const MOST_DRAWS: usize = 4096;
const BINS: usize = 96;
/// Positive values are shown on a log scale if one in a hundred is over this many times their median.
const LOG_FACTOR: f64 = 12.0;

/// At most `most` positions among `count`, spread evenly with no period that a walker's length could share.
pub fn picks(count: usize, most: usize) -> impl Iterator<Item = usize> {
    let jitter = |pick: usize| (pick as f64 * GOLDEN_RATIO).fract();
    (0..count.min(most)).map(move |pick| {
        if count <= most { pick } else { ((pick as f64 + jitter(pick)) * count as f64 / most as f64) as usize }
    })
}

/// Some finite values in rising order. There is at least one.
pub struct Sorted(Vec<f64>);

impl Sorted {
    pub fn of(values: &[f64]) -> Self {
        let picked = picks(values.len(), MOST_DRAWS).map(|at| values[at]);
        let mut sorted = Vec::from_iter(picked.filter(|value| value.is_finite()));
        sorted.sort_unstable_by(f64::total_cmp);
        Self(if sorted.is_empty() { vec![0.0] } else { sorted })
    }

    pub fn quantile(&self, share: f64) -> f64 {
        self.0[(share * (self.0.len() - 1) as f64).round() as usize]
    }

    /// The share of values up to `value`.
    pub fn share_to(&self, value: f64) -> f64 {
        self.0.partition_point(|&own| own <= value) as f64 / self.0.len() as f64
    }

    pub fn is_constant(&self) -> bool {
        self.quantile(0.0) == self.quantile(1.0)
    }

    pub fn needs_log_scale(&self) -> bool {
        self.0[0] > 0.0 && self.quantile(0.99) > LOG_FACTOR * self.quantile(0.5)
    }

    /// Where nearly all values lie. A long tail is cut, so that it doesn't squash the rest.
    pub fn range(&self) -> [f64; 2] {
        let [low, high] = [0.02, 0.98].map(|share| self.quantile(share));
        let reach = if self.needs_log_scale() { f64::INFINITY } else { (high - low) / 2.0 };
        [self.quantile(0.0005).max(low - reach), self.quantile(0.9995).min(high + reach)]
    }

    /// The density over [`Self::range`], of the value or of its logarithm. A constant has none.
    pub fn density(&self, is_log: bool) -> Vec<[f64; 2]> {
        let warp = |value: f64| if is_log { value.ln() } else { value };
        let [low, high] = self.range().map(warp);
        let width = (high - low) / BINS as f64;
        if !(width > 0.0 && width.is_finite()) {
            return Vec::new();
        }
        let mut counts = [0.0; BINS];
        let places = self.0.iter().map(|&value| (warp(value) - low) / width);
        places.filter(|place| (0.0..BINS as f64).contains(place)).for_each(|place| counts[place as usize] += 1.0);
        // Silverman's rule, held narrow enough to show separate modes.
        let spread = (warp(self.quantile(0.75)) - warp(self.quantile(0.25))) / 1.34;
        let bandwidth = (1.1 * spread * (self.0.len() as f64).powf(-0.2) / width).clamp(1.0, 3.5);
        let kernel = Vec::from_iter((0..12).map(|gap| (-0.5 * (f64::from(gap) / bandwidth).powi(2)).exp()));
        let point = |bin: usize| {
            // Only the weights inside the range count, so a density that ends at a bound isn't pulled down there.
            let near = bin.saturating_sub(kernel.len() - 1)..(bin + kernel.len()).min(BINS);
            let (total, weights) = near
                .map(|other| (counts[other], kernel[other.abs_diff(bin)]))
                .fold((0.0, 0.0), |(total, weights), (count, weight)| (total + count * weight, weights + weight));
            let middle = low + (bin as f64 + 0.5) * width;
            [if is_log { middle.exp() } else { middle }, total / weights / (self.0.len() as f64 * width)]
        };
        (0..BINS).map(point).collect()
    }
}

#[cfg(test)]
mod tests {
    use statrs::distribution::{Continuous, ContinuousCDF, Exp};

    use super::*;

    #[test]
    fn the_density_of_a_bounded_law_is_found_up_to_its_bound() {
        let law = Exp::new(2.0).unwrap();
        let sorted = Sorted::of(&Vec::from_iter((0..50_000).map(|at| law.inverse_cdf((f64::from(at) + 0.5) / 5e4))));
        assert!((sorted.quantile(0.5) / law.inverse_cdf(0.5) - 1.0).abs() < 0.01);
        // Smoothing over a bandwidth of 0.08 lowers the peak of 2 by about a tenth.
        assert!(sorted.density(false).iter().all(|&[x, density]| (density - law.pdf(x)).abs() < 0.25));
    }
}
