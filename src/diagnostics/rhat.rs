//! Nested R-hat (Margossian et al. 2024), with ensembles as superchains.

use super::{Series, mean_and_variance};

/// Near 1 when the ensembles' means differ by little, against the spread within an ensemble.
pub fn nested_rhat(series: Series<'_>) -> f64 {
    let draws = series.draws() as f64;
    let mut means = vec![0.0; series.walkers];
    for draw in series.values.chunks(series.walkers) {
        means.iter_mut().zip(draw).for_each(|(mean, value)| *mean += value / draws);
    }
    let squares_about_means =
        |draw: &[f64]| -> f64 { draw.iter().zip(&means).map(|(x, mean)| (x - mean).powi(2)).sum() };
    let squares: f64 = series.values.chunks(series.walkers).map(squares_about_means).sum();
    let within_walkers = squares / (draws - 1.0).max(1.0) / series.walkers as f64;

    let (ensemble_means, between_walkers): (Vec<f64>, Vec<f64>) =
        means.chunks(series.ensemble_size()).map(mean_and_variance).unzip();
    let between = mean_and_variance(&ensemble_means).1;
    if between == 0.0 { 1.0 } else { (1.0 + between / (within_walkers + mean_and_variance(&between_walkers).0)).sqrt() }
}
