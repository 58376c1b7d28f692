//! Rank normalization, which makes diagnostics hold for heavy tails (Vehtari et al. 2021).
//!
//! Sorting every draw would cost more than drawing it. So draws are ranked against *knots*: all
//! of them in a small run, and an evenly spread sample in a large one. Draws between the same two
//! knots count as tied.

use std::f64::consts::GOLDEN_RATIO;

use statrs::distribution::{ContinuousCDF, Normal};

/// Up to this many draws, ranks are exact.
const EXACT_UP_TO: usize = 4096;
const SAMPLED_KNOTS: usize = 511;

/// Draws, binned by the knots.
pub(super) struct Ranks<'a> {
    values: &'a [f64],
    knots: Vec<f64>,
    /// For each draw, the number of knots that aren't above it.
    bins: Vec<u16>,
    counts: Vec<usize>,
}

impl<'a> Ranks<'a> {
    pub fn new(values: &'a [f64]) -> Self {
        // Multiples of the golden ratio fall on all walkers and all steps alike.
        let spread = |knot: usize| values[((knot as f64 * GOLDEN_RATIO).fract() * values.len() as f64) as usize];
        let mut knots =
            if values.len() <= EXACT_UP_TO { values.to_vec() } else { (0..SAMPLED_KNOTS).map(spread).collect() };
        knots.retain(|knot| !knot.is_nan());
        knots.sort_unstable_by(f64::total_cmp);
        knots.dedup();

        let bins = bins(values, &knots);
        let mut counts = vec![0; knots.len() + 1];
        bins.iter().for_each(|&bin| counts[usize::from(bin)] += 1);
        Self { values, knots, bins, counts }
    }

    /// The exact draw of each of `ranks`, which count from 0.
    pub fn order_statistics<const N: usize>(&self, ranks: [usize; N]) -> [f64; N] {
        let ends: Vec<usize> = (self.counts.iter())
            .scan(0, |total, count| {
                *total += count;
                Some(*total)
            })
            .collect();
        let bins = ranks.map(|rank| ends.partition_point(|&end| end <= rank));
        let mut is_wanted = vec![false; self.counts.len()];
        bins.iter().for_each(|&bin| is_wanted[bin] = true);
        let wanted: Vec<_> =
            self.bins.iter().zip(self.values).filter(|(bin, _)| is_wanted[usize::from(**bin)]).collect();
        std::array::from_fn(|which| {
            let bin = bins[which];
            let mut own = Vec::from_iter(
                wanted.iter().filter(|(other, _)| usize::from(**other) == bin).map(|(_, value)| **value),
            );
            *own.select_nth_unstable_by(ranks[which] + self.counts[bin] - ends[bin], f64::total_cmp).1
        })
    }

    /// The standard normal quantile that stands for the rank of each draw, after a `transform`.
    pub fn normal_scores(&self, transform: impl Fn(f64) -> f64) -> Vec<f64> {
        let lower_knot = |bin: usize| self.knots.get(bin.saturating_sub(1)).map_or(0.0, |&knot| transform(knot));
        let mut order: Vec<usize> = (0..self.counts.len()).collect();
        order.sort_by(|&one, &other| lower_knot(one).total_cmp(&lower_knot(other)));

        let (mut scores, mut below) = (vec![0.0; self.counts.len()], 0);
        for ties in order.chunk_by(|&one, &next| lower_knot(one) == lower_knot(next)) {
            let tied: usize = ties.iter().map(|&bin| self.counts[bin]).sum();
            // Blom's plotting position of the mean rank.
            let position = (below as f64 + tied as f64 / 2.0 + 0.125) / (self.values.len() as f64 + 0.25);
            ties.iter().for_each(|&bin| scores[bin] = Normal::standard().inverse_cdf(position));
            below += tied;
        }
        self.bins.iter().map(|&bin| scores[usize::from(bin)]).collect()
    }
}

/// For each value, the number of `knots` that aren't above it.
fn bins(values: &[f64], knots: &[f64]) -> Vec<u16> {
    // Each step of a binary search waits for the last, so this many go side by side.
    const ABREAST: usize = 16;
    let mut padded = knots.to_vec();
    padded.resize((knots.len() + 1).next_power_of_two(), f64::NAN);
    let mut bins = vec![0; values.len()];
    for (bins, values) in bins.chunks_mut(ABREAST).zip(values.chunks(ABREAST)) {
        for step in (0..padded.len().ilog2()).rev().map(|power| 1_u16 << power) {
            for (bin, &value) in bins.iter_mut().zip(values) {
                *bin += step * u16::from(padded[usize::from(*bin + step - 1)] <= value);
            }
        }
    }
    bins
}
