//! The Kullback–Leibler divergence between two laws of a positive quantity, from their draws.

/// The divergence from the law of `first` to that of `second` in nats, by nearest neighbours (Wang, Kulkarni and Verdú 2009).
///
/// `None` where draws are too few or often repeat, as they do for a quantity that was given.
pub fn kl_divergence(first: &[f64], second: &[f64]) -> Option<f64> {
    const NEIGHBOURS: usize = 10;
    // The divergence is the same on any scale, and the estimate is best where the tails are short.
    let [first, second] = [first, second].map(|values| {
        let mut logs: Vec<f64> = values.iter().map(|value| value.max(f64::MIN_POSITIVE).ln()).collect();
        logs.sort_unstable_by(f64::total_cmp);
        logs
    });
    if first.len().min(second.len()) <= 10 * NEIGHBOURS {
        return None;
    }
    let reach = |sorted: &[f64], at: f64, neighbours: usize| {
        let middle = sorted.partition_point(|&value| value < at);
        let windows =
            sorted[middle.saturating_sub(neighbours)..(middle + neighbours).min(sorted.len())].windows(neighbours);
        windows.map(|window| (at - window[0]).max(window[neighbours - 1] - at)).fold(f64::INFINITY, f64::min)
    };
    let log_ratios = first.iter().map(|&at| (reach(&second, at, NEIGHBOURS) / reach(&first, at, NEIGHBOURS + 1)).ln());
    let finite: Vec<f64> = log_ratios.filter(|ratio| ratio.is_finite()).collect();
    let estimate =
        finite.iter().sum::<f64>() / finite.len() as f64 + (second.len() as f64 / (first.len() - 1) as f64).ln();
    (20 * finite.len() > 19 * first.len()).then_some(estimate.max(0.0))
}
