//! Joins independent runs of one fit.

use std::path::Path;

use rayon::prelude::*;
use serde_json::Value;

use super::likeness::{difference, without};
use super::{Chains, SavedFit};
use crate::diagnostics::{Mixing, Series, summarize};
use crate::ensemble::{Draws, Posterior, Quantity, Verdict};
use crate::error::{Error, Place, Result};
use crate::kernel::Layout;

/// Runs of one fit, and their draws taken together.
pub struct Merged {
    /// The runs.
    pub runs: Vec<SavedFit>,
    /// All ensembles of all runs. Each R-hat is the larger of that across ensembles and that across runs.
    pub posterior: Posterior,
    /// Each quantity's nested R-hat, with whole runs as the superchains.
    pub rhat_across_runs: Vec<f64>,
}

impl Merged {
    /// Refuses `runs` of different data or models, and any two with the same seed.
    pub fn new(runs: Vec<SavedFit>) -> Result<Self> {
        check_alike(&runs)?;
        let quantities = Vec::from_iter(runs[0].estimates().into_iter().map(|estimate| estimate.quantity));
        let draws = join_draws(&runs, &quantities)?;
        let series = draws.series();
        let by_run = Vec::from_iter(series.iter().map(|&series| Series { ensembles: runs.len(), ..series }));
        let rhat_across_runs = Vec::from_iter(summarize(&by_run).iter().map(|summary| summary.rhat));
        let mut summaries = summarize(&series);
        summaries.iter_mut().zip(&rhat_across_runs).for_each(|(summary, &rhat)| summary.rhat = summary.rhat.max(rhat));

        let numbers =
            |pointer| runs.iter().map(move |run| run.run.pointer(pointer).and_then(Value::as_f64).unwrap_or(0.0));
        let ess = numbers("/settings/ess").fold(0.0, f64::max);
        let mut verdict = Verdict::new(&quantities, &summaries, series[0].draws(), ess);
        for run in &runs {
            lasting_problems(run, &quantities)
                .for_each(|problem| verdict.fail(format!("{}: {problem}", run.path.display())));
        }
        let posterior = Posterior {
            quantities,
            summaries,
            draws,
            verdict,
            warm_up_steps: numbers("/convergence/warm_up_steps").fold(0.0, f64::max) as usize,
            warm_up_seconds: numbers("/timings/warm_up_s").sum(),
            sampling_seconds: numbers("/timings/sampling_s").sum(),
        };
        Ok(Self { runs, posterior, rhat_across_runs })
    }

    /// The run whose checks stand for all: the first to fail its fit check, or else the first.
    pub fn spokesman(&self) -> &SavedFit {
        self.runs.iter().find(|run| run.misfits()).unwrap_or(&self.runs[0])
    }
}

fn check_alike(runs: &[SavedFit]) -> Result<()> {
    let first =
        runs.first().filter(|_| runs.len() > 1).ok_or_else(|| Error::Usage("merge needs two or more runs".into()))?;
    let expected = identity(first);
    for (index, run) in runs.iter().enumerate() {
        let refuse = |cause: String| Err(Place::file(&run.path).error(cause));
        let are_of_one_release = run.run["lagwalk_version"] == first.run["lagwalk_version"];
        let differing = identity(run).into_iter().zip(&expected).find_map(|((part, own), (_, theirs))| {
            difference(&own, theirs, are_of_one_release).map(|difference| (part, difference))
        });
        if !run.run["merged"].is_null() {
            return refuse("is merged already; merge the runs that it was made of".into());
        } else if let Some((part, difference)) = differing {
            return refuse(format!("differs from {} in its {part}{difference}", first.path.display()));
        } else if let Some(twin) = runs[..index].iter().find(|other| other.run["seed"] == run.run["seed"]) {
            let (twin, seed) = (twin.path.display(), &run.run["seed"]);
            return refuse(format!("has the same seed as {twin}, {seed}, so the two are not independent"));
        }
    }
    Ok(())
}

/// All that decides a run's posterior, by what a message calls it.
fn identity(SavedFit { run, .. }: &SavedFit) -> [(&'static str, Value); 5] {
    let inputs = run["inputs"].as_array().map_or(&[][..], Vec::as_slice);
    let contents = inputs
        .iter()
        .map(|input| Value::from_iter([("sha256", input["sha256"].clone()), ("sheet", input["sheet"].clone())]));
    [
        ("command", run["command"].clone()),
        ("input files", contents.collect()),
        ("model", run["model"].clone()),
        // Files count by their contents, wherever they lay.
        ("data", without(&run["data"], |_, value| inputs.iter().any(|input| input["path"] == *value))),
        ("priors", run["priors"].clone()),
    ]
}

/// A run's reasons for distrust that the stop rule can't judge again from the joined draws, such as unmixed modes.
fn lasting_problems<'a>(run: &'a SavedFit, quantities: &'a [Quantity]) -> impl Iterator<Item = &'a str> {
    let problems = run.run["convergence"]["problems"].as_array().into_iter().flatten().filter_map(Value::as_str);
    problems.filter(|problem| {
        *problem != Verdict::OUT_OF_TIME && !quantities.iter().any(|one| problem.starts_with(&format!("{} ", one.name)))
    })
}

/// Every ensemble of every run, cut to the smallest ensemble and thinned evenly to the shortest run.
fn join_draws(runs: &[SavedFit], quantities: &[Quantity]) -> Result<Draws> {
    let shapes = runs.iter().map(SavedFit::shape).collect::<Result<Vec<_>>>()?;
    let ensembles = shapes[0].0.ensembles();
    let size = shapes.iter().map(|(layout, _)| layout.ensemble_size()).fold(usize::MAX, usize::min);
    let (of_run, layout) = (ensembles * size, Layout::new(runs.len() * ensembles, runs.len() * ensembles * size));
    let length = shapes.iter().map(|&(_, draws)| draws).fold(Draws::capacity(layout, quantities.len()), usize::min);

    // By run and quantity, and then by walker and draw.
    let mut picked = vec![Vec::new(); runs.len()];
    picked.par_iter_mut().zip(runs).zip(shapes).try_for_each(|((picked, run), (own, draws))| {
        let chains = run.chains(&run.estimates())?;
        let is_whole = chains.iter().all(|one| one.values.len() == own.walkers() * draws);
        if !is_whole || (chains.len(), own.ensembles()) != (quantities.len(), ensembles) {
            return Err(misshapen(&run.path));
        }
        for Chains { values, .. } in chains {
            let walkers = values.chunks(draws).enumerate().filter(|(at, _)| at % own.ensemble_size() < size);
            picked.push(Vec::from_iter(
                walkers.flat_map(|(_, walker)| (0..length).map(|draw| walker[draw * draws / length])),
            ));
        }
        Ok(())
    })?;
    let mut joined = Draws::new(layout, quantities.len());
    for draw in 0..length {
        joined.push(|quantity, walker| picked[walker / of_run][quantity][walker % of_run * length + draw]);
    }
    Ok(joined)
}

fn misshapen(run: &Path) -> Error {
    Place::file(run).error("has draws that don't match its run.json")
}

impl SavedFit {
    /// The walkers, and the draws that each kept.
    fn shape(&self) -> Result<(Layout, usize)> {
        let count =
            |pointer| Some(self.run.pointer(pointer)?.as_u64()? as usize).filter(|count| (1..1 << 31).contains(count));
        let shape = || {
            let draws = count("/convergence/steps")?.div_ceil(count("/convergence/steps_per_draw")?);
            let layout = Layout::new(count("/settings/ensembles")?, count("/settings/walkers")?);
            (draws >= Mixing::MIN_DRAWS).then_some((layout, draws))
        };
        shape().ok_or_else(|| misshapen(&self.path))
    }
}
