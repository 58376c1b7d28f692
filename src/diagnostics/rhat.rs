//! Nested R-hat (Margossian et al. 2024), with ensembles as superchains and each walker split in two.

use super::{Series, mean_and_variance};

/// Near 1 when the ensembles' means differ by little, against the spread within an ensemble.
pub fn nested_rhat(series: Series<'_>) -> f64 {
    let length = series.draws() / 2 * series.walkers;
    let halves = [&series.values[..length], &series.values[series.values.len() - length..]];
    let [(early, early_variance), (late, late_variance)] =
        halves.map(|half| walker_means_and_variance(series.with(half)));

    let ensembles = early.chunks(series.ensemble_size()).zip(late.chunks(series.ensemble_size()));
    let (ensemble_means, between_walkers): (Vec<f64>, Vec<f64>) =
        ensembles.map(|(early, late)| mean_and_variance(&[early, late].concat())).unzip();
    let within = (early_variance + late_variance) / 2.0 + mean_and_variance(&between_walkers).0;
    let between = mean_and_variance(&ensemble_means).1;
    if between == 0.0 { 1.0 } else { (1.0 + between / within).sqrt() }
}

/// Each walker's mean, and the average variance about it.
fn walker_means_and_variance(series: Series<'_>) -> (Vec<f64>, f64) {
    let draws = series.draws() as f64;
    let (mut means, mut squares) = (vec![0.0; series.walkers], vec![0.0; series.walkers]);
    for draw in series.values.chunks(series.walkers) {
        means.iter_mut().zip(draw).for_each(|(sum, value)| *sum += value);
    }
    means.iter_mut().for_each(|mean| *mean /= draws);
    for draw in series.values.chunks(series.walkers) {
        squares.iter_mut().zip(draw.iter().zip(&means)).for_each(|(sum, (value, mean))| *sum += (value - mean).powi(2));
    }
    (means, squares.iter().sum::<f64>() / (draws - 1.0).max(1.0) / series.walkers as f64)
}
