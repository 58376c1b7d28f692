//! What the terminal shows of the analyses of a fit of cells.

use super::{Caller, show};
use crate::cells::analysis::{Analysis, HoldOut, Refit};
use crate::ensemble::Posterior;
pub use crate::report::brief;
use comfy_table::{Table, presets};

/// Prints a table of text under a `header`.
pub fn table(
    caller: &Caller<'_>,
    header: impl IntoIterator<Item = impl ToString>,
    rows: impl IntoIterator<Item = Vec<String>>,
) {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header.into_iter().map(|name| name.to_string())).add_rows(rows);
    caller.say(format_args!("\n{}\n", table.trim_fmt()));
}

pub fn findings(caller: &Caller<'_>, analysis: &Analysis) {
    if analysis.check.passed {
        caller.say("The fit check passed: traces simulated from the fit look like the data.");
    }
    show::undetermined(caller, &analysis.undetermined);
}

pub fn hold_out(caller: &Caller<'_>, HoldOut { readings, coverage, relative_error, relative_bias }: &HoldOut) {
    let [coverage, error, bias] = [coverage, relative_error, relative_bias].map(|share| 100.0 * share);
    caller.say(format_args!(
        "Of {readings} held-out readings, {coverage:.0}% are inside their 90% forecast. \
         Forecasts miss by {error:.1}%, with a bias of {bias:+.1}%."
    ));
}

/// Sets the range of the medians over the fits that converged beside each interval.
pub fn refits(caller: &Caller<'_>, posterior: &Posterior, refits: &[Refit]) {
    let (refits, failed): (Vec<_>, Vec<_>) = refits.iter().partition(|refit| refit.posterior.verdict.converged);
    for Refit { change, .. } in failed {
        caller.say(format_args!("The refit ({change}) did not converge, and is left out."));
    }
    if refits.is_empty() {
        return;
    }
    caller.say(
        "\nMedians of the same model on changed data. Where their range is wider than the interval, quote the range.",
    );
    let label = |refit: &Refit| refit.change.to_string();
    let header = ["", "90% interval", "range", "all data"]
        .map(String::from)
        .into_iter()
        .chain(refits.iter().copied().map(label));
    let rows = posterior.quantities.iter().zip(&posterior.summaries).map(|(quantity, summary)| {
        let others =
            refits.iter().map(|refit| refit.posterior.summary(&quantity.name).map_or(f64::NAN, |one| one.spread.q50));
        let medians: Vec<f64> = [summary.spread.q50].into_iter().chain(others).collect();
        let [low, high] = [f64::min, f64::max].map(|pick| medians.iter().copied().fold(medians[0], pick));
        let spans = [(summary.spread.q05, summary.spread.q95), (low, high)]
            .map(|(low, high)| format!("{} to {}", brief(low), brief(high)));
        [quantity.name.clone()].into_iter().chain(spans).chain(medians.into_iter().map(brief)).collect()
    });
    table(caller, header, rows);
}
