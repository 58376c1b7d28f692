//! The top of a fit's page: the answer, whether to trust it, and the table of estimates.

use std::path::Path;

use maud::{Markup, html};
use serde_json::Value;

use super::meanings::{heading, meaning};
use super::numbers::{brief, counted, plain, rounded, within};
use super::page::{Section, Tone, card, table, verdict};
use crate::store::{Estimate, SavedFit};

const MOST_CARDS: usize = 5;
const MOST_ROWS: usize = 2000;

/// The positions of the estimates that answer the user's question.
pub fn headlines(fit: &SavedFit, estimates: &[Estimate]) -> Vec<usize> {
    let first_of =
        |names: &[&str]| names.iter().find_map(|name| estimates.iter().position(|one| one.quantity.name == *name));
    match fit.text("/command") {
        "cells" => [
            &["delay_mean", "cells_delay_average"][..],
            &["birth_mean", "cells_birth_average"],
            &["delay_cv"],
            &["birth_cv"],
            &["death_mean"],
        ]
        .into_iter()
        .filter_map(first_of)
        .collect(),
        // The same quantity of each group says more than all of the first group.
        "plate" if fit.list("/findings/groups").len() > 1 => {
            let variable = |at: usize| estimates[at].quantity.variable_and_label().0;
            (0..estimates.len()).filter(|&at| variable(at) == variable(0)).take(MOST_CARDS).collect()
        }
        _ => (0..estimates.len().min(MOST_CARDS)).collect(),
    }
}

/// The page's title, and a line on the data.
pub fn titles(fit: &SavedFit) -> (String, String) {
    let file = Path::new(fit.text("/inputs/0/path")).file_name().unwrap_or_default().to_string_lossy();
    let number = |key: &str| fit.number(&format!("/data/{key}"));
    let data = if number("cells") > 0.0 {
        let [first, last] = ["first_time", "last_time"].map(|end| plain(number(end)));
        let unit =
            Some(fit.text("/data/time_unit")).filter(|&unit| unit != "time").unwrap_or("in the table's unit of time");
        format!(
            "{} cells and {} readings, from {first} to {last} {unit}",
            counted(number("cells")),
            counted(number("readings"))
        )
    } else if number("wells") > 0.0 {
        format!("{} wells, from {:.2} to {:.2} h", number("wells"), number("window/from_h"), number("window/until_h"))
    } else if number("rows") > 0.0 {
        format!("{} rows of data", counted(number("rows")))
    } else {
        "No table of data".into()
    };
    let kind = match fit.text("/command") {
        "cells" => "Birth rates and delays",
        "network" => "Reaction network",
        "plate" => "Dose response",
        _ => "Posterior",
    };
    (format!("{kind}: {file}"), format!("{data}. Estimates are posterior medians with 90% credible intervals."))
}

/// The answer and the verdicts. A bad verdict comes first, so that nobody reads the numbers without it.
pub fn opening(fit: &SavedFit, estimates: &[Estimate]) -> Markup {
    let card = |estimate: &Estimate| {
        let (spread, label) = (estimate.spread, heading(fit, estimate));
        card(&label, &within(spread.q50, spread), &estimate.quantity.unit, &format!("90%: {}", interval(estimate)))
    };
    let verdicts = [convergence(fit, estimates), fit_check(fit), frames(fit)];
    html! {
        @for (_, verdict) in verdicts.iter().filter(|(is_bad, _)| *is_bad) { (verdict) }
        .cards { @for at in headlines(fit, estimates) { (card(&estimates[at])) } }
        @for (_, verdict) in verdicts.iter().filter(|(is_bad, _)| !is_bad) { (verdict) }
        (doubts(fit))
    }
}

fn interval(Estimate { spread, .. }: &Estimate) -> String {
    format!("{} to {}", within(spread.q05, *spread), within(spread.q95, *spread))
}

pub fn sentences(items: &[Value]) -> Vec<String> {
    items.iter().filter_map(Value::as_str).map(str::to_owned).collect()
}

/// The least effective sample size and the largest R-hat.
pub fn worst_diagnostics(estimates: &[Estimate]) -> (String, String) {
    let worst = |of: fn(&Estimate) -> f64, pick: fn(f64, f64) -> f64| estimates.iter().map(of).fold(f64::NAN, pick);
    (counted(worst(|one| one.ess, f64::min)), format!("{:.3}", worst(|one| one.rhat, f64::max)))
}

fn convergence(fit: &SavedFit, estimates: &[Estimate]) -> (bool, Markup) {
    if fit.run["convergence"]["converged"] != true {
        let problems = sentences(fit.list("/convergence/problems"));
        return (
            true,
            verdict(Tone::Bad, "The sampler did not converge.", "Don't quote the numbers on this page.", &problems),
        );
    }
    let ((ess, rhat), ensembles) = (worst_diagnostics(estimates), fit.number("/settings/ensembles"));
    let meaning = format!(
        "Its {ensembles} independent ensembles agree (R-hat up to {rhat}), and each estimate rests on {ess} or more effective draws."
    );
    (false, verdict(Tone::Good, "The sampler converged.", &meaning, &[]))
}

/// What the fit check found wrong.
pub fn misfits(fit: &SavedFit) -> Vec<String> {
    let symptoms = fit.list("/findings/fit_check/symptoms").iter().filter_map(|symptom| symptom["problem"].as_str());
    sentences(fit.list("/findings/fit_check/problems")).into_iter().chain(symptoms.map(str::to_owned)).collect()
}

fn fit_check(fit: &SavedFit) -> (bool, Markup) {
    let passed = fit.run["findings"]["fit_check"]["passed"].as_bool();
    let (tone, claim, meaning) = match (passed, fit.text("/command")) {
        (None, _) => {
            (Tone::Neutral, "The fit to the data was not checked.", "The estimates hold as far as your model does.")
        }
        (Some(false), _) => (
            Tone::Bad,
            "The model does not describe these data.",
            "The intervals are too narrow, and the estimates may be biased.",
        ),
        _ if fit.run["convergence"]["converged"] != true => {
            (Tone::Neutral, "The fit to the data can't be judged yet.", "That takes a run that has converged.")
        }
        (Some(true), "plate") => (
            Tone::Good,
            "The model describes the data.",
            "The wells follow the fitted response, and grow alike at every dose.",
        ),
        (Some(true), _) => {
            (Tone::Good, "The model describes the data.", "The traces scatter around the fit as the model allows.")
        }
    };
    (passed == Some(false), verdict(tone, claim, meaning, &misfits(fit)))
}

/// Of a network, whose likelihood needs frames close together.
fn frames(fit: &SavedFit) -> (bool, Markup) {
    let (are_coarse, problems) =
        (fit.run["findings"]["frames"]["too_coarse"] == true, sentences(fit.list("/findings/frames/problems")));
    (
        are_coarse,
        html! { @if are_coarse { (verdict(Tone::Bad, "The frames are too coarse.", "The estimates are biased.", &problems)) } },
    )
}

/// What the general sampler found, for the whole fit or for each group of a plate, with the group's label.
pub fn sampler_findings(fit: &SavedFit) -> Vec<(Option<&str>, &Value)> {
    let groups = fit.list("/findings/groups").iter().map(|group| (group["label"].as_str(), &group["sampler"]));
    groups.chain([(None, &fit.run["findings"])]).filter(|(_, findings)| findings["moves"].is_string()).collect()
}

fn doubts(fit: &SavedFit) -> Markup {
    let named = |one: &Value| Some(format!("{}: {}", one["name"].as_str()?, one["reason"].as_str()?));
    let mut open = Vec::from_iter(fit.list("/findings/undetermined").iter().filter_map(named));
    for group in fit.list("/findings/groups") {
        let about = group["label"].as_str().map_or_default(|label| format!("{label}: "));
        let own = group["undetermined"].as_array().into_iter().flatten().filter_map(Value::as_str);
        open.extend(own.map(|sentence| format!("{about}{sentence}")));
    }
    let of_groups = fit.list("/findings/groups").iter().filter_map(|group| group["sampler"]["modes"].as_array());
    let modes = of_groups.map(Vec::len).fold(fit.list("/findings/modes").len(), usize::max);
    html! {
        @if !open.is_empty() { (verdict(Tone::Doubtful, "The data leave some things open.", "Don't read these as measurements.", &open)) }
        @if modes > 1 {
            (verdict(Tone::Doubtful, &format!("The posterior has {modes} separate modes."), "A mean may lie between them, so look at the marginals.", &[]))
        }
    }
}

/// The whole summary, and the other tables of numbers that the fit has.
pub fn estimates(fit: &SavedFit, estimates: &[Estimate]) -> Section {
    let has_meanings = estimates.iter().any(|estimate| meaning(fit, estimate).is_some());
    let has_units = estimates.iter().any(|estimate| !estimate.quantity.unit.is_empty());
    let shown = |fields: [String; 9]| {
        let kept = fields.into_iter().zip([true, has_meanings, has_units].into_iter().chain([true; 6]));
        Vec::from_iter(kept.filter_map(|(field, is_kept)| is_kept.then_some(field)))
    };
    let row = |one @ Estimate { quantity, spread, ess, rhat, .. }: &Estimate| {
        let [median, mean, sd] =
            [within(spread.q50, *spread), within(spread.mean, *spread), rounded(spread.sd, spread.sd)];
        let meaning = meaning(fit, one).unwrap_or_default();
        shown([
            quantity.name.clone(),
            meaning,
            quantity.unit.clone(),
            median,
            interval(one),
            mean,
            sd,
            counted(*ess),
            format!("{rhat:.3}"),
        ])
    };
    let header =
        shown(["Name", "Meaning", "Unit", "Median", "90% interval", "Mean", "SD", "ESS", "R-hat"].map(String::from));
    let [evidence, error] = ["log_evidence", "error"].map(|key| fit.number(&format!("/findings/evidence/{key}")));
    let [held_out, coverage] = ["readings", "coverage"].map(|key| fit.number(&format!("/findings/hold_out/{key}")));
    let body = html! {
        (table(&header, &Vec::from_iter(estimates.iter().take(MOST_ROWS).map(row)), header.len() - 6..header.len()))
        p.note {
            "ESS is the number of independent draws that would give the same precision. R-hat compares the ensembles, \
             and is 1 when they agree. "
            @if estimates.len() > MOST_ROWS { "The other rows are in summary.csv. " }
            @if evidence.is_finite() { "The log evidence is " (rounded(evidence, error)) " ± " (rounded(error, error)) ". " }
            @if held_out > 0.0 { "Of " (counted(held_out)) " held-out readings, " ((100.0 * coverage).round()) "% are inside their 90% forecast." }
        }
        (refits(fit, estimates))
    };
    Section { title: "Estimates", body }
}

fn converged(refits: &Value) -> impl Iterator<Item = &Value> {
    refits.as_array().into_iter().flatten().filter(|refit| refit["converged"] == true)
}

/// Each estimate's range over the refits that converged, beside its interval.
fn refits(fit: &SavedFit, estimates: &[Estimate]) -> Markup {
    let of_cells = &fit.run["findings"]["refits"];
    // The first release kept only the means of a refit of cells.
    let has_means = of_cells[0].is_object() && of_cells[0].get("medians").is_none();
    let row = |estimate: &Estimate| {
        let name = &estimate.quantity.name;
        let (key, own) = if has_means { ("means", estimate.spread.mean) } else { ("medians", estimate.spread.q50) };
        let mut values = Vec::from_iter(converged(of_cells).filter_map(|refit| refit[key][name].as_f64()));
        for group in fit.list("/findings/groups") {
            let spreads = converged(&group["refits"]).filter_map(|refit| refit["estimates"].as_object()).flatten();
            let own = spreads.filter(|(own, _)| crate::plate::name_in_group(own, group["label"].as_str()) == *name);
            values.extend(own.filter_map(|(_, spread)| spread["q50"].as_f64()));
        }
        values.extend((!values.is_empty()).then_some(own));
        let [low, high] = [f64::min, f64::max].map(|pick| values.iter().copied().reduce(pick));
        Some(vec![name.clone(), interval(estimate), format!("{} to {}", brief(low?), brief(high?))])
    };
    let rows = Vec::from_iter(estimates.iter().take(MOST_ROWS).filter_map(row));
    html! {
        @if !rows.is_empty() {
            h3 { "Refits" }
            p.note { "The same model on other windows or on less data. Where the range is wider than the interval, quote the range." }
            (table(&["Name", "90% interval", "Range over the fits"], &rows, 1..3))
        }
    }
}
