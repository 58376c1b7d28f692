//! A fit of a plate from start to finish: each group, its check, and the refits that a failed check calls for.

use std::collections::BTreeSet;
use std::time::Instant;

use serde::Serialize;
use serde_json::{Value, json};

use super::model::Model;
use super::{
    Circuit, Exclusion, FitCheck, NoiseLaw, Options, Plate, Reporter, Response, Variables, WellRate, WellTerm, Window,
};
use crate::backend::Device;
use crate::diagnostics::{Spread, Summary, summarize};
use crate::ensemble::sampler::{self, Sampled, Target};
use crate::ensemble::{Draws, ENSEMBLES, Listener, Posterior, Quantity, Settings};
use crate::error::{Error, Result};
use crate::kernel::Layout;
use crate::math::random::Seed;

/// A half dose whose 90% interval spans this factor is not determined, wherever it lies.
const WIDEST_INTERVAL: f64 = 30.0;

/// Production that drifts by more than this share leaves no room to tell decay from it.
const LARGE_DRIFT: f64 = 0.1;

/// What is fitted.
#[derive(Clone, Debug)]
pub enum Subject {
    /// One reporter and one inducer.
    Reporter(Reporter),
    /// A circuit file, and what it reads.
    Circuit(Box<Circuit>, Variables),
}

impl Subject {
    /// What it reads.
    pub fn variables(&self) -> Variables {
        match self {
            Self::Reporter(reporter) => reporter.variables(),
            Self::Circuit(_, variables) => variables.clone(),
        }
    }
}

/// The wells that share a value of `--by`, or else all.
struct Group<'a> {
    label: Option<String>,
    model: Model<'a>,
    target: Target,
    priors: Value,
}

/// A plate with its models compiled.
pub struct PlateJob<'a> {
    plate: &'a Plate,
    variables: Variables,
    groups: Vec<Group<'a>>,
}

/// A fit on another window.
#[derive(Clone, Debug, Serialize)]
pub struct Refit {
    /// The window.
    pub window: Window,
    /// Whether it converged.
    pub converged: bool,
    /// The circuit's parameters, by name.
    pub estimates: Vec<(String, Spread)>,
}

/// The outcome for one group.
#[derive(Clone, Debug, Serialize)]
pub struct GroupFit {
    /// Its value of `--by`.
    pub label: Option<String>,
    /// Its draws.
    #[serde(skip)]
    pub sampled: Sampled,
    /// The verdict on the model.
    pub fit_check: FitCheck,
    /// If that failed, fits on an earlier and a later window, where the readings allow them.
    pub refits: Vec<Refit>,
    /// A sentence for each half dose or decay rate that the plate doesn't determine.
    pub undetermined: Vec<String>,
    /// The appendix's noise law for each channel, if that likelihood was used.
    pub noise_laws: Vec<NoiseLaw>,
    /// Each well's terms at the posterior medians.
    #[serde(skip)]
    pub rates: Vec<WellRate>,
    /// The same through the window.
    #[serde(skip)]
    pub terms: Vec<WellTerm>,
    /// The dose-response curves.
    #[serde(skip)]
    pub responses: Vec<Response>,
}

/// The outcome for a plate.
#[derive(Clone, Debug)]
pub struct PlateFit {
    /// Each group's.
    pub groups: Vec<GroupFit>,
    /// All groups' quantities, named as `half_dose[label]` under `--by`.
    pub posterior: Posterior,
}

impl GroupFit {
    /// For each of the circuit's parameters, its least and greatest median over the windows whose fits converged,
    /// if there were refits.
    pub fn window_spread(&self) -> Vec<(&str, [f64; 2])> {
        let converged = || self.refits.iter().filter(|refit| refit.converged);
        let ends = |position: usize| {
            let own = self.sampled.posterior.summaries[position].spread.q50;
            let medians = converged().map(|refit| refit.estimates[position].1.q50);
            medians.fold([own; 2], |[low, high], median| [low.min(median), high.max(median)])
        };
        let estimates = converged().take(1).flat_map(|refit| &refit.estimates);
        estimates.enumerate().map(|(position, (name, _))| (name.as_str(), ends(position))).collect()
    }
}

impl PlateFit {
    /// Whether every group passes its fit check.
    pub fn passes_check(&self) -> bool {
        self.groups.iter().all(|group| group.fit_check.passed)
    }
}

impl<'a> PlateJob<'a> {
    /// Compiles a model for each group. The `seed` fixes the appendix's resampling.
    pub fn new(plate: &'a Plate, subject: &Subject, options: Options, seed: Seed) -> Result<Self> {
        let mut groups: Vec<Group<'a>> = Vec::new();
        for label in
            plate.cultures.iter().map(|culture| &culture.sample).chain(&plate.stalled).map(|sample| &sample.compared)
        {
            if groups.iter().any(|group| group.label == *label) {
                continue;
            }
            let in_group = |cause: String| {
                Error::Usage(label.as_ref().map_or_default(|label| format!("in the group {label:?}: ")) + &cause)
            };
            let naming_group = |error| if let Error::Usage(cause) = error { in_group(cause) } else { error };
            let cultures: Vec<_> = plate.cultures.iter().filter(|culture| culture.sample.compared == *label).collect();
            let circuit = match subject {
                _ if cultures.is_empty() => return Err(in_group("no well grew; leave them out with --exclude".into())),
                Subject::Reporter(reporter) => reporter.circuit(plate, &cultures).map_err(naming_group)?,
                Subject::Circuit(circuit, _) => Circuit::clone(circuit),
            };
            let model = Model::new(plate, cultures, circuit, options, seed).map_err(naming_group)?;
            let (target, priors) = model.target()?;
            groups.push(Group { label: label.clone(), model, target, priors });
        }
        Ok(Self { plate, variables: subject.variables(), groups })
    }

    /// Each group's posterior.
    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.groups.iter().map(|group| &group.target)
    }

    /// Every well and reading that is left out, other than for lying outside the window.
    pub fn exclusions(&self) -> Vec<&Exclusion> {
        let mut all = Vec::from_iter(
            self.plate.exclusions.iter().chain(self.groups.iter().flat_map(|group| &group.model.exclusions)),
        );
        all.sort_by_key(|exclusion| exclusion.well);
        all
    }

    /// The priors, for a run's record.
    pub fn priors(&self) -> Value {
        self.by_group(|group| group.priors.clone())
    }

    /// The formulas, for a run's record.
    pub fn formulas(&self) -> Value {
        self.by_group(|group| group.model.circuit.to_json())
    }

    fn by_group(&self, value: impl Fn(&Group<'_>) -> Value) -> Value {
        match &self.groups[..] {
            [only @ Group { label: None, .. }] => value(only),
            groups => json!(serde_json::Map::from_iter(
                groups.iter().map(|group| (group.label.clone().unwrap_or_default(), value(group)))
            )),
        }
    }

    /// The walkers of each group. All have as many, since their draws are stored side by side.
    pub fn walkers(&self, device: &Device, settings: &Settings, moves: &sampler::Options) -> Result<usize> {
        let each = self.targets().map(|target| Ok(target.layout(device, settings, moves)?.walkers()));
        let each: BTreeSet<usize> = each.collect::<Result<_>>()?;
        let suits_all = |&walkers: &usize| {
            let settings = Settings { walkers: Some(walkers), ..*settings };
            self.targets().all(|target| target.layout(device, &settings, moves).is_ok())
        };
        Ok(each.into_iter().find(suits_all).expect("the most walkers are enough for every group"))
    }

    /// Fits and checks every group. A time limit holds for all fits together, and refits get what is left of it.
    pub fn fit(
        &self,
        device: &Device,
        settings: Settings,
        moves: &sampler::Options,
        listener: &dyn Listener,
    ) -> Result<PlateFit> {
        let began = Instant::now();
        let settings = Settings { walkers: Some(self.walkers(device, &settings, moves)?), ..settings };
        let sample = |target: &Target, group: usize, shares: usize| {
            let max_time = settings.max_time.map(|limit| limit.saturating_sub(began.elapsed()) / shares as u32);
            let seed = Seed(settings.seed.0.wrapping_add((group as u64) << 32));
            target.sample(device, Settings { max_time, seed, ..settings }, moves, listener)
        };
        let mut groups = Vec::new();
        for (position, group) in self.groups.iter().enumerate() {
            groups.push(self.judge(group, sample(&group.target, position, self.groups.len() - position)?)?);
        }
        for (position, (fit, group)) in
            groups.iter_mut().zip(&self.groups).enumerate().filter(|(_, (fit, _))| !fit.fit_check.passed)
        {
            for model in self.plate.window.neighbours().into_iter().filter_map(|window| group.model.over(window).ok()) {
                let Posterior { quantities, summaries, verdict, .. } =
                    sample(&model.target()?.0, position, 1)?.posterior;
                let estimates =
                    quantities.into_iter().zip(summaries).map(|(quantity, summary)| (quantity.name, summary.spread));
                let estimates = estimates.take(model.parameters()?).collect();
                fit.refits.push(Refit { window: model.window, converged: verdict.converged, estimates });
            }
        }
        Ok(PlateFit { posterior: side_by_side(&groups), groups })
    }

    fn judge(&self, group: &Group<'_>, sampled: Sampled) -> Result<GroupFit> {
        let Group { label, model, .. } = group;
        let spreads = sampled.posterior.summaries.iter().take(model.parameters()?).map(|summary| summary.spread);
        let (medians, sds): (Vec<f64>, Vec<f64>) = spreads.map(|spread| (spread.q50, spread.sd)).unzip();
        let stalled: Vec<_> = self.plate.stalled.iter().filter(|sample| sample.compared == *label).collect();
        let (fit_check, rates) = FitCheck::of(model, &self.variables, &stalled, &medians, &sds)?;
        let undetermined = self.undetermined(model, &sampled.posterior);
        let named = sampled.posterior.quantities.iter().zip(&sampled.posterior.summaries);
        let noise = named.map(|(quantity, summary)| (quantity.name.clone(), summary.spread.q50)).collect();
        Ok(GroupFit {
            label: label.clone(),
            terms: model.well_terms(&medians, noise)?,
            responses: Response::all(model, &sampled.posterior, medians.len()),
            sampled,
            fit_check,
            refits: Vec::new(),
            undetermined,
            noise_laws: model.noise_laws(),
            rates,
        })
    }

    fn undetermined(&self, model: &Model<'_>, posterior: &Posterior) -> Vec<String> {
        let half_doses = model.circuit.half_doses();
        let verdict = |(quantity, summary): (&Quantity, &Summary)| {
            let name = &quantity.name;
            let &(_, inducer) = half_doses.iter().find(|(half_dose, _)| name.split('[').next() == Some(half_dose))?;
            let doses =
                || model.cultures.iter().map(|culture| culture.sample.doses[inducer]).filter(|&dose| dose > 0.0);
            let (lowest, highest) = (doses().reduce(f64::min)? as f32, doses().reduce(f64::max)? as f32);
            let Spread { q05, q95, .. } = summary.spread;
            let reason = match (q05 < f64::from(lowest), q95 > f64::from(highest)) {
                (false, true) => format!(
                    "the response doesn't level off by the highest dose, {highest}. The data fix only a lower bound, and \
                     the ratio of the top rate to the half dose raised to the Hill coefficient"
                ),
                (true, false) => {
                    format!("it may lie below the lowest dose, {lowest}. The data fix only an upper bound")
                }
                _ if q95 > WIDEST_INTERVAL * q05 || q95 > f64::from(highest) => {
                    "the response is too weak or too scattered".into()
                }
                _ => return None,
            };
            Some(format!("{name} is not determined by this series of {}: {reason}.", self.variables.inducers[inducer]))
        };
        let drift = |(quantity, summary): (&Quantity, &Summary)| {
            (quantity.name.starts_with("drift_cv") && summary.spread.q05 > LARGE_DRIFT).then(|| {
                format!(
                    "Production is not steady over the window ({} = {:.2}), and decay can mimic that. Take the decay as not \
                     determined, and the rates as averages that depend on it.",
                    quantity.name, summary.spread.q50
                )
            })
        };
        posterior
            .quantities
            .iter()
            .zip(&posterior.summaries)
            .filter_map(|one| verdict(one).or_else(|| drift(one)))
            .collect()
    }
}

/// What a quantity is called in the summary, if it belongs to the group with this `label`.
pub fn name_in_group(name: &str, label: Option<&str>) -> String {
    match (label, name.strip_suffix(']')) {
        (None, _) => name.into(),
        (Some(label), Some(indexed)) => format!("{indexed}, {label}]"),
        (Some(label), None) => format!("{name}[{label}]"),
    }
}

/// The groups' posteriors as one. They are independent, so any pairing of draws will do: each is thinned to the shortest.
fn side_by_side(groups: &[GroupFit]) -> Posterior {
    let mut all = groups[0].sampled.posterior.clone();
    if groups[0].label.is_none() {
        return all;
    }
    (all.quantities, all.verdict.problems) = Default::default();
    (all.warm_up_steps, all.warm_up_seconds, all.sampling_seconds) = Default::default();
    let mut series = Vec::new();
    for GroupFit { label, sampled: Sampled { posterior, .. }, .. } in groups {
        let label = label.as_deref().unwrap_or_default();
        let tagged =
            |quantity: &Quantity| Quantity { name: name_in_group(&quantity.name, Some(label)), ..quantity.clone() };
        all.quantities.extend(posterior.quantities.iter().map(tagged));
        posterior.verdict.problems.iter().for_each(|problem| all.verdict.fail(format!("{label}: {problem}")));
        all.warm_up_steps = all.warm_up_steps.max(posterior.warm_up_steps);
        all.warm_up_seconds += posterior.warm_up_seconds;
        all.sampling_seconds += posterior.sampling_seconds;
        series.extend(posterior.draws.series());
    }
    let length = series.iter().map(|series| series.draws()).min().unwrap_or(0);
    // Groups that were resumed may differ in their walkers. A copy of one would count as an independent draw.
    let size = series.iter().map(|series| series.ensemble_size()).min().unwrap_or(0);
    all.draws = Draws::new(Layout::new(ENSEMBLES, ENSEMBLES * size), series.len());
    for draw in 0..length {
        all.draws.push(|quantity, walker| {
            let own = series[quantity];
            own.values[draw * own.draws() / length * own.walkers + walker / size * own.ensemble_size() + walker % size]
        });
    }
    // The summary is of the draws that are stored.
    all.summaries = summarize(&all.draws.series());
    all
}
