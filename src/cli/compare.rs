//! `lagwalk compare`.

use std::path::PathBuf;

use crate::cells::analysis::kl_divergence;
use crate::ensemble::Quantity;
use crate::error::{Error, Result};
use crate::report::Comparison;
use crate::store::{COMPARISON_FILES, Contrast, Estimate, Folder, SavedFit, write_comparison_folder};
use rayon::prelude::*;
use serde_json::Value;

use super::show_cells::table;
use super::{Caller, Ending};

/// The parts of a run's data that decide what its numbers mean.
const WINDOW_KEYS: [(&str, &str); 5] = [
    ("first_time", "window's start"),
    ("last_time", "window's end"),
    ("window", "window"),
    ("window_s", "window"),
    ("time_unit", "unit of time"),
];

#[derive(clap::Args)]
pub struct Args {
    /// The results to compare against
    first: PathBuf,
    /// The other results. Differences are these less the first
    second: PathBuf,
    /// The folder for the comparison
    #[arg(long, value_name = "DIR", default_value = "comparison")]
    out: PathBuf,
    /// Replace a comparison that is already there
    #[arg(long)]
    force: bool,
}

impl Args {
    pub fn run(self, caller: &Caller<'_>) -> Result<Ending> {
        let fits = [SavedFit::open(&self.first)?, SavedFit::open(&self.second)?];
        let labels = [&self.first, &self.second].map(|path| path.display().to_string());
        let mut cautions = cautions(&fits);
        let (mut common, others) = ([Vec::new(), Vec::new()], fits[1].estimates());
        for estimate in fits[0].estimates() {
            let Quantity { name, unit } = &estimate.quantity;
            match others.iter().find(|other| other.quantity.name == *name) {
                Some(other) if other.quantity.unit == *unit => {
                    common[0].push(estimate);
                    common[1].push(other.clone());
                }
                Some(other) => {
                    cautions
                        .push(format!("{name} is left out: its units differ, {unit} against {}", other.quantity.unit));
                }
                None => (),
            }
        }
        let chains = [fits[0].chains(&common[0])?, fits[1].chains(&common[1])?];
        let contrast = |(at, estimate): (usize, &Estimate)| {
            Contrast::new(
                &estimate.quantity.name,
                [&labels[0], &labels[1]],
                [&chains[0][at].values, &chains[1][at].values],
            )
        };
        let contrasts: Vec<_> = common[0].par_iter().enumerate().map(contrast).collect();
        if contrasts.is_empty() {
            return Err(Error::Usage(format!("the two fits have no quantity in common; {}", cautions.join("; "))));
        }
        let divergences = divergences(&fits)?;
        let folder = Folder::claim(&self.out, COMPARISON_FILES, self.force)?;

        if !cautions.is_empty() {
            caller.say("TAKE CARE, since a difference below may come from this and not from the samples:");
            cautions.iter().for_each(|caution| caller.say(format_args!("  - {caution}")));
        }
        let comparison = Comparison {
            fits: &fits,
            labels: &labels,
            cautions: &cautions,
            estimates: &common[0],
            chains: &chains,
            contrasts: &contrasts,
            divergences: &divergences,
        };
        comparison.tables().into_iter().for_each(|(header, rows)| table(caller, header, rows));
        write_comparison_folder(&folder, (&labels, &cautions), &contrasts, &divergences)?;
        folder.write("report.html", &comparison.page()?)?;
        folder.commit()?.inspect(|moved| caller.note(moved));
        caller.note(format_args!("The comparison is in {}.", self.out.display()));
        Ok(Ending::Done)
    }
}

/// Each way in which the fits aren't like for like, or can't be trusted.
fn cautions(fits: &[SavedFit; 2]) -> Vec<String> {
    let [first, second] = [&fits[0].run, &fits[1].run];
    let differs =
        |what: String, one: &Value, other: &Value| (one != other).then(|| format!("{what}: {one} against {other}"));
    let mut cautions = Vec::from_iter(differs("the kinds of fit differ".into(), &first["command"], &second["command"]));
    for (key, what) in WINDOW_KEYS {
        cautions.extend(differs(format!("the {what} differs"), &first["data"][key], &second["data"][key]));
    }
    for (key, choice) in first["model"].as_object().into_iter().flatten() {
        cautions.extend(differs(format!("the models differ in {key}"), choice, &second["model"][key]));
    }
    if (first["data"]["death_rate"] == "fit") != (second["data"]["death_rate"] == "fit") {
        cautions.push("the models differ: only one fits the death rate".into());
    }
    for SavedFit { path, run } in fits {
        let doubts =
            [("/convergence/converged", "did not converge"), ("/findings/fit_check/passed", "failed its fit check")];
        let held = doubts.into_iter().filter(|(pointer, _)| run.pointer(pointer) == Some(&Value::Bool(false)));
        let is_coarse = run["findings"]["frames"]["too_coarse"] == true;
        cautions.extend(is_coarse.then(|| format!("{} has frames that are too coarse", path.display())));
        cautions.extend(held.map(|(_, doubt)| format!("{} {doubt}", path.display())));
    }
    cautions
}

/// Of each predictive law that both fits have in the same units.
fn divergences([first, second]: &[SavedFit; 2]) -> Result<Vec<(String, [f64; 2])>> {
    let (laws, is_alike) = (
        [first.table("population.csv")?, second.table("population.csv")?],
        first.run["data"]["time_unit"] == second.run["data"]["time_unit"],
    );
    let both_ways = |name: &String| {
        let [one, other] = laws.each_ref().map(|laws| laws.numbers(name));
        Some((name.clone(), [kl_divergence(&one, &other)?, kl_divergence(&other, &one)?]))
    };
    Ok(laws[0].header.iter().filter(|name| is_alike && laws[1].header.contains(name)).filter_map(both_ways).collect())
}
