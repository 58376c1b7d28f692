//! The sentences on a fit's data and its model.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{code, listed, tame};
use crate::report::answer::sentences;
use crate::report::numbers::{counted, plain};
use crate::store::SavedFit;

pub fn describe(fit: &SavedFit) -> String {
    let (file, data) = (code(fit.text("/inputs/0/path")), traces(fit).map_or_default(|data| format!(" to {data}")));
    match fit.text("/command") {
        "cells" => cells(fit),
        "plate" => plate(fit),
        "network" => {
            format!("The reaction network in {file} was fitted{data} (after Cortez et al. 2022).{}", network(fit))
        }
        _ => format!("The model in {file} was fitted{data}.{}", formulas(&fit.run["model"]["formulas"])),
    }
}

fn network(fit: &SavedFit) -> String {
    let reaction = |reaction: &Value| {
        let parts =
            reaction.as_object().into_iter().flatten().filter(|(key, value)| *key != "change" && !value.is_null());
        let parts = parts.map(|(key, value)| format!("{key} {}", code(value.as_str().unwrap_or(&value.to_string()))));
        format!("{} ({})", code(reaction["change"].as_str().unwrap_or_default()), Vec::from_iter(parts).join(", "))
    };
    let correction = if fit.text("/model/options/likelihood") == "corrected" {
        ", corrected for each reaction's effect on its own hazard"
    } else {
        ""
    };
    let varies = fit.run["findings"]["population"].as_object().is_some_and(|laws| !laws.is_empty());
    format!(
        " Its reactions were {}. Their numbers between frames were taken as independent Poisson counts{correction}.{}{}",
        listed(fit.list("/model/reactions").iter().map(reaction)),
        formulas(&fit.run["model"]["define"]),
        if varies { " Parameters that have a mean and a cv varied between cells by gamma laws." } else { "" },
    )
}

/// The data of a fit of single cells, or of a table of rows.
fn traces(fit: &SavedFit) -> Option<String> {
    let number = |key: &str| fit.number(&format!("/data/{key}"));
    let ([first, last], unit) =
        (["first_time", "last_time"].map(|end| plain(number(end))), fit.text("/data/time_unit"));
    let window = if unit == "time" { format!("times {first} to {last}") } else { format!("{first} to {last} {unit}") };
    let of_cells = || {
        format!(
            "{} readings of {} cells, taken at {window} after induction",
            counted(number("readings")),
            counted(number("cells"))
        )
    };
    (number("cells") > 0.0)
        .then(of_cells)
        .or((number("rows") > 0.0).then(|| format!("{} rows of data", counted(number("rows")))))
}

fn cells(fit: &SavedFit) -> String {
    let choice = |key: &str| fit.text(&format!("/model/{key}"));
    let mut text =
        format!("A delayed birth–death model (Cortez et al. 2022) was fitted to {}.", traces(fit).unwrap_or_default());
    text += &match choice("delay") {
        "fixed" => " Within a cell, every birth took the same delay.".into(),
        law => format!(
            " Within a cell, the delays of births followed {} {law} law.",
            if law.starts_with('i') { "an" } else { "a" }
        ),
    };
    text += &match fit.text("/data/death_rate") {
        "fit" => " Death rates were fitted.".into(),
        rate if rate.parse::<f64>().is_ok() => format!(
            " The death rate was fixed at {rate} per {}.",
            fit.text("/data/time_unit").replace("time", "unit of time")
        ),
        _ => " Each cell's death rate was fixed at a given value.".into(),
    };
    let said = [
        (
            "pooling",
            "hierarchical",
            "Each parameter varied between cells by a gamma law, whose mean and coefficient of variation were fitted.",
        ),
        ("pooling", "none", "Cells were fitted with no pooling."),
        ("pooling", "complete", "All cells were taken to be alike."),
        ("onset", "fit", "Each cell's births began at an onset time of its own."),
        ("basal", "fit", "Each cell also had a basal rate of production."),
        ("production", "decaying", "Production faded exponentially."),
        ("observation", "counts", "Readings were taken as exact counts of molecules."),
        (
            "observation",
            "fluorescence",
            "Readings were taken as noisy fluorescence, linear in the number of molecules.",
        ),
        ("likelihood", "discretized", "Births and deaths between frames were taken as independent Poisson counts."),
        ("method", "gibbs", "The unseen numbers of births and deaths were sampled."),
    ];
    text.extend(
        said.iter().filter(|(key, value, _)| choice(key) == *value).map(|(.., sentence)| format!(" {sentence}")),
    );
    if fit.run["data"]["clipped"] == true {
        text += " Zeros were taken as censored readings.";
    }
    if fit.text("/data/reading_options/divisions") == "truncate" {
        text += " Tracks were cut at their first division.";
    }
    text
}

fn plate(fit: &SavedFit) -> String {
    let names =
        |kind: &str| listed(sentences(fit.list(&format!("/data/variables/{kind}"))).iter().map(|name| code(name)));
    let likelihood = match fit.text("/model/likelihood") {
        "appendix" => "an independent residual for each reading",
        _ => "correlated residuals that allow for variation between wells, drift within them and reading noise",
    };
    let mut text = format!(
        "Production of {} per density ({}) in {} wells, from {:.2} to {:.2} h, was fitted as a function of {} by comparing measured \
         with modelled rates (after Parkin), with {likelihood}, under a {} law.{}",
        names("channels"),
        code(fit.text("/data/variables/density")),
        fit.number("/data/wells"),
        fit.number("/data/window/from_h"),
        fit.number("/data/window/until_h"),
        names("inducers"),
        fit.text("/model/residuals").replace("cauchy", "Cauchy"),
        formulas(&fit.run["model"]["formulas"]),
    );
    if let by @ [_, ..] = fit.text("/data/selection/by").as_bytes() {
        text += &format!(" Each value of {} was fitted apart.", code(&String::from_utf8_lossy(by)));
    }
    text.extend(sentences(fit.list("/data/corrections")).iter().map(|sentence| format!(" {}", tame(sentence))));
    let mut reasons = BTreeMap::<String, Vec<String>>::new();
    for exclusion in fit.list("/data/exclusions") {
        let [well, reason] = ["well", "reason"].map(|key| tame(exclusion[key].as_str().unwrap_or_default()));
        let part =
            exclusion["channel"].as_str().map_or_default(|channel| format!("some readings of {} in ", code(channel)));
        reasons.entry(format!("{part}\0 ({reason})")).or_default().push(well);
    }
    let left_out = reasons.into_iter().map(|(pattern, wells)| match wells.len() {
        ..=8 => pattern.replace('\0', &wells.join(", ")),
        count => pattern.replace('\0', &format!("{count} wells")),
    });
    match Vec::from_iter(left_out).join("; ") {
        left_out if left_out.is_empty() => text + " No well was left out.",
        left_out => format!("{text} Left out were: {left_out}."),
    }
}

/// The formulas that are `written` at any depth, each once.
fn formulas(written: &Value) -> String {
    let (mut found, mut pending) = (Vec::new(), vec![("", "", written)]);
    while let Some((table, name, value)) = pending.pop() {
        match value {
            Value::Object(entries) => {
                pending.extend(entries.iter().rev().map(|(key, value)| (name, key.as_str(), value)))
            }
            Value::Array(items) => pending.extend(items.iter().rev().map(|item| (table, name, item))),
            Value::String(formula) if formula != name => {
                let name = if ["rate", "decay", "delay"].contains(&name) && !["", "define"].contains(&table) {
                    &format!("{table}.{name}")
                } else {
                    name
                };
                let written = code(&format!("{name} {} {formula}", if table == "observe" { '~' } else { '=' }));
                found.extend((!found.contains(&written)).then_some(written));
            }
            _ => {}
        }
    }
    if found.is_empty() { String::new() } else { format!(" The model had {}.", listed(found)) }
}
