//! A posterior in words.

use crate::diagnostics::{Summary, Undetermined};
use crate::ensemble::sampler::Sampled;
use crate::ensemble::{Mode, Posterior};
use crate::report::{rounded, within};
use comfy_table::{CellAlignment, Table, presets};

use super::{Caller, Ending};

/// The heading of a failed fit check.
pub const POOR_FIT: &str = "THE MODEL DOES NOT DESCRIBE THESE DATA, so the intervals below are too narrow:";

/// Prints any `problems` under a `heading`. They come before the estimates, so that nobody reads those without them.
pub fn warning<'a>(caller: &Caller<'_>, heading: &str, problems: impl IntoIterator<Item = &'a String>) {
    let lines: String = problems.into_iter().map(|problem| format!("\n  - {problem}")).collect();
    if !lines.is_empty() {
        caller.say(format_args!("{heading}{lines}"));
    }
}

/// Prints the summary table, with each quantity's `truth` if it is known, and the verdict.
pub fn posterior(caller: &Caller<'_>, posterior: &Posterior, truth: Option<&dyn Fn(&str) -> f64>) -> Ending {
    let mut table = Table::new();
    let header = ["median", "5%", "95%", "mean", "sd", "ess", "R-hat", "unit"];
    table.load_style(presets::NOTHING).set_header([""].into_iter().chain(truth.map(|_| "truth")).chain(header));
    for (quantity, summary @ Summary { spread, rhat, .. }) in posterior.quantities.iter().zip(&posterior.summaries) {
        let values = truth.map(|truth| truth(&quantity.name)).into_iter().chain([
            spread.q50,
            spread.q05,
            spread.q95,
            spread.mean,
            spread.sd,
        ]);
        let ending = [format!("{:.0}", summary.ess()), format!("{rhat:.3}"), quantity.unit.clone()];
        table.add_row(
            [quantity.name.clone()].into_iter().chain(values.map(|value| within(value, *spread))).chain(ending),
        );
    }
    let numeric_columns = table.column_count() - 2;
    table
        .column_iter_mut()
        .skip(1)
        .take(numeric_columns)
        .for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    caller.say(format_args!("\n{}\n", table.trim_fmt()));

    let Posterior { draws, verdict, warm_up_steps, .. } = posterior;
    caller.say(format_args!(
        "{} after {warm_up_steps} steps of warm-up and {} of sampling, by {} walkers in {:.2} s.",
        if verdict.converged { "Converged" } else { "NOT CONVERGED" },
        draws.steps(),
        draws.layout().walkers(),
        posterior.warm_up_seconds + posterior.sampling_seconds,
    ));
    verdict.problems.iter().for_each(|problem| caller.say(format_args!("  - {problem}")));
    if verdict.converged { Ending::Done } else { Ending::NotConverged }
}

/// Lists what the data leave open.
pub fn undetermined(caller: &Caller<'_>, all: &[Undetermined]) {
    let lines = Vec::from_iter(all.iter().map(|one| format!("{}: {}", one.name, one.reason)));
    warning(caller, "The data don't determine:", &lines);
}

/// Lists the `modes`, unless the verdict has done so.
pub fn modes(caller: &Caller<'_>, posterior: &Posterior, modes: &[Mode]) {
    if posterior.verdict.converged && !modes.is_empty() {
        caller.say(format_args!("The posterior has {} modes, which the table averages over:", modes.len()));
        modes.iter().for_each(|mode| caller.say(format_args!("  - {mode}")));
    }
}

/// Prints what the general sampler found besides the posterior.
pub fn findings(caller: &Caller<'_>, Sampled { posterior, findings }: &Sampled) {
    caller.say(format_args!("Moves: {}.", findings.moves));
    if findings.used_f64 {
        caller.say("Single precision was too coarse for this model, so its density was computed in f64 on the CPU.");
    }
    if findings.undefined_proposals > 0 {
        caller.say(format_args!(
            "{} proposals were rejected because the density was undefined (NaN) there.",
            findings.undefined_proposals
        ));
    }
    modes(caller, posterior, &findings.modes);
    if let Some(evidence) = &findings.evidence {
        let caveat = if evidence.prior_is_proper { "" } else { ", counting each flat prior as a density of 1" };
        let [value, error] = [evidence.log_evidence, evidence.error].map(|value| rounded(value, evidence.error));
        caller.say(format_args!("Log evidence: {value} ± {error}{caveat}."));
    }
}
