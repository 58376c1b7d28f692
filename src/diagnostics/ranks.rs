//! Rank normalization, which makes diagnostics hold for heavy tails (Vehtari et al. 2021).

use rayon::prelude::*;
use statrs::distribution::{ContinuousCDF, Normal};

/// The standard normal quantile that stands for each rank in a sample of one size.
pub(super) struct NormalScores {
    /// The lower half, in steps of half a rank, since ties share their mean rank.
    lower: Vec<f64>,
}

impl NormalScores {
    pub(super) fn new(size: usize) -> Self {
        // Blom's plotting position.
        let score = |step: usize| Normal::standard().inverse_cdf((step as f64 / 2.0 + 0.625) / (size as f64 + 0.25));
        Self { lower: (0..size).into_par_iter().with_min_len(4096).map(score).collect() }
    }

    /// Puts the score of each value at its position.
    pub(super) fn of(&self, sorted: &[Ranked]) -> Vec<f64> {
        let mut scores = vec![0.0; sorted.len()];
        let mut below = 0;
        for ties in sorted.chunk_by(|one, next| one.value == next.value) {
            let step = 2 * below + ties.len() - 1;
            let score = self.lower.get(step).copied().unwrap_or_else(|| -self.lower[2 * (sorted.len() - 1) - step]);
            ties.iter().for_each(|tie| scores[tie.position] = score);
            below += ties.len();
        }
        scores
    }
}

/// A value, and where it stood before sorting.
#[derive(Clone, Copy)]
pub(super) struct Ranked {
    pub value: f64,
    position: usize,
}

/// The values in rising order.
pub(super) fn sort(values: &[f64]) -> Vec<Ranked> {
    let mut sorted: Vec<_> = values.iter().enumerate().map(|(position, &value)| Ranked { value, position }).collect();
    sorted.sort_unstable_by(|one, other| one.value.total_cmp(&other.value));
    sorted
}

/// The distances of sorted values from `centre`, in rising order.
pub(super) fn fold(sorted: &[Ranked], centre: f64) -> Vec<Ranked> {
    let mut folded: Vec<_> = sorted.iter().map(|one| Ranked { value: (one.value - centre).abs(), ..*one }).collect();
    folded[..sorted.partition_point(|one| one.value < centre)].reverse();
    // The stable sort finds the two runs and merges them in linear time.
    folded.sort_by(|one, other| one.value.total_cmp(&other.value));
    folded
}
