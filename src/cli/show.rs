//! What the terminal shows. Results go to standard output, and all else to standard error.

use std::fmt::Display;
use std::io::Write;

use comfy_table::{CellAlignment, Table, presets};
use indicatif::{ProgressBar, ProgressStyle};
use lagwalk::diagnostics::Summary;
use lagwalk::ensemble::sampler::Sampled;
use lagwalk::ensemble::{Posterior, Progress};

use super::Ending;

/// Prints a result. A reader that has gone away is no reason to fail, or to lose the files.
pub fn say(text: impl Display) {
    _ = writeln!(std::io::stdout(), "{text}");
}

/// Prints a remark.
pub fn note(text: impl Display) {
    _ = writeln!(std::io::stderr(), "{text}");
}

/// Runs `work` under a progress bar, which shows only on a terminal.
pub fn with_progress<T>(work: impl FnOnce(&(dyn Fn(Progress) + Sync)) -> T) -> T {
    let style = |template| ProgressStyle::with_template(template).expect("the template is valid");
    let bar = ProgressBar::no_length().with_style(style("warming up {spinner} {pos} steps, {elapsed}"));
    let outcome = work(&|progress| match progress {
        Progress::WarmingUp(steps) => bar.set_position(steps as u64),
        Progress::Sampling { steps, expected } => {
            if bar.length().is_none() {
                bar.set_style(style("sampling {bar:40} {pos} of about {len} steps, {elapsed}"));
            }
            if bar.length() != Some(expected as u64) {
                bar.set_length(expected as u64);
            }
            bar.set_position(steps as u64);
        }
    });
    bar.finish_and_clear();
    outcome
}

/// Prints the summary table, with each quantity's `truth` if it is known, and the verdict.
pub fn posterior(posterior: &Posterior, truth: Option<&dyn Fn(&str) -> f64>) -> Ending {
    let mut table = Table::new();
    let header = ["mean", "sd", "5%", "95%", "ess", "R-hat", "unit"];
    table.load_style(presets::NOTHING).set_header([""].into_iter().chain(truth.map(|_| "truth")).chain(header));
    for (quantity, summary @ Summary { spread, rhat, .. }) in posterior.quantities.iter().zip(&posterior.summaries) {
        let values = truth.map(|truth| truth(&quantity.name)).into_iter().chain([
            spread.mean,
            spread.sd,
            spread.q05,
            spread.q95,
        ]);
        let ending = [format!("{:.0}", summary.ess()), format!("{rhat:.3}"), quantity.unit.clone()];
        table.add_row(
            [quantity.name.clone()].into_iter().chain(values.map(|value| rounded(value, spread.sd))).chain(ending),
        );
    }
    let numeric_columns = table.column_count() - 2;
    table
        .column_iter_mut()
        .skip(1)
        .take(numeric_columns)
        .for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    say(format_args!("\n{}\n", table.trim_fmt()));

    let Posterior { draws, verdict, warm_up_steps, .. } = posterior;
    say(format_args!(
        "{} after {warm_up_steps} steps of warm-up and {} of sampling, by {} walkers in {:.2} s.",
        if verdict.converged { "Converged" } else { "NOT CONVERGED" },
        draws.steps(),
        draws.layout().walkers(),
        posterior.warm_up_seconds + posterior.sampling_seconds,
    ));
    verdict.problems.iter().for_each(|problem| say(format_args!("  - {problem}")));
    if verdict.converged { Ending::Done } else { Ending::NotConverged }
}

/// Prints what the general sampler found besides the posterior.
pub fn findings(Sampled { posterior, findings }: &Sampled) {
    say(format_args!("Moves: {}.", findings.moves));
    if findings.used_f64 {
        say("Single precision was too coarse for this model, so its density was computed in f64 on the CPU.");
    }
    if findings.undefined_proposals > 0 {
        say(format_args!(
            "{} proposals were rejected because the density was undefined (NaN) there.",
            findings.undefined_proposals
        ));
    }
    if posterior.verdict.converged && !findings.modes.is_empty() {
        say(format_args!("The posterior has {} modes, which the table averages over:", findings.modes.len()));
        findings.modes.iter().for_each(|mode| say(format_args!("  - {mode}")));
    }
    if let Some(evidence) = &findings.evidence {
        let caveat = if evidence.prior_is_proper { "" } else { ", counting each flat prior as a density of 1" };
        let [value, error] = [evidence.log_evidence, evidence.error].map(|value| rounded(value, evidence.error));
        say(format_args!("Log evidence: {value} ± {error}{caveat}."));
    }
}

/// `value` to the precision of two significant digits of `sd`.
fn rounded(value: f64, sd: f64) -> String {
    let last_digit = if sd > 0.0 { sd.log10().floor() - 1.0 } else { -3.0 };
    if (-7.0..7.0).contains(&last_digit) {
        format!("{value:.*}", (-last_digit).max(0.0) as usize)
    } else {
        format!("{value:.*e}", (value.abs().log10().floor() - last_digit).clamp(1.0, 15.0) as usize)
    }
}
