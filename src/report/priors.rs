//! The priors in a run's record, as formulas and as curves.

use nalgebra::DMatrix;
use serde_json::Value;

use super::numbers::plain;
use crate::formula::{self, Checked, Document, Formula, Graph, Scope, Tape};
use crate::store::{Estimate, SavedFit};

/// A curve spans where the prior is above this share of its peak.
const LEAST_HEIGHT: f64 = 0.03;
const POINTS: usize = 100;

/// Each prior as a model file would write it, by the name of what it is on. A known value is a bare number.
pub fn written(fit: &SavedFit) -> Vec<(String, String)> {
    let has_groups = fit.list("/findings/groups").iter().any(|group| group["label"].is_string());
    let entries = |priors: &Value| {
        Vec::from_iter(priors.as_object().into_iter().flatten().flat_map(|(name, prior)| of(fit, name, prior)))
    };
    if !has_groups {
        return entries(&fit.run["priors"]);
    }
    let of_group = |(label, priors): (&String, &Value)| {
        Vec::from_iter(
            entries(priors).into_iter().map(|(name, prior)| (crate::plate::name_in_group(&name, Some(label)), prior)),
        )
    };
    fit.run["priors"].as_object().into_iter().flatten().flat_map(of_group).collect()
}

fn of(fit: &SavedFit, name: &str, prior: &Value) -> Vec<(String, String)> {
    let number = |value: &Value| value.as_f64().unwrap_or(f64::NAN);
    let call = |family: &str, arguments: &[f64]| {
        format!("{family}({})", Vec::from_iter(arguments.iter().copied().map(plain)).join(", "))
    };
    let density = |law: &Value| match law["law"].as_str().unwrap_or_default() {
        "lognormal" => call("lognormal", &[number(&law["median"]).ln(), number(&law["log_sd"])]),
        family => {
            call(family, &Vec::from_iter(law.as_object().into_iter().flatten().filter_map(|(_, value)| value.as_f64())))
        }
    };
    let one = |suffix: &str, text: String| vec![(format!("{name}{suffix}"), text)];
    match (prior, &prior["prior"]) {
        (Value::String(text), _) => one("", text.clone()),
        (Value::Number(_), _) => one("", prior.to_string()),
        // Cells that are all alike report their common value as the mean.
        (_, law @ Value::Object(_)) if prior["bounds"].is_array() && fit.text("/model/pooling") == "complete" => {
            one("_mean", density(law))
        }
        (_, law @ Value::Object(_)) => one("", density(law)),
        (_, Value::String(kind)) => match kind.as_str() {
            "independent" => [one("_mean", density(&prior["mean"])), one("_cv", density(&prior["cv"]))].concat(),
            "rational" => one("", call("rational", &["min_shape", "max_shape"].map(|key| number(&prior[key])))),
            "folded-normal" => {
                let parts =
                    [&prior["means"][0], &prior["means"][1], &prior["sds"][0], &prior["sds"][1], &prior["correlation"]];
                one("", call("folded_normal", &parts.map(number)))
            }
            _ => one("", call(kind, &[])),
        },
        _ if prior["given"].is_number() => one("", plain(number(&prior["given"]))),
        _ => one("", prior.to_string()),
    }
}

/// A prior's shape over the range that it favours, with its peak at 1.
pub struct Curve {
    pub points: Vec<[f64; 2]>,
    /// Whether it is the density of the logarithm.
    pub is_log: bool,
}

impl Curve {
    /// The prior of an `estimate` whose draws lie in `range`, if it has one with no other parameter in it.
    pub fn of(written: &[(String, String)], estimate: &Estimate, [low, high]: [f64; 2]) -> Option<Self> {
        let (name, variable) = (&estimate.quantity.name, estimate.quantity.variable_and_label().0);
        let named = |is_it: &dyn Fn(&str) -> bool| written.iter().find(|(own, _)| is_it(own));
        let (_, prior) = named(&|own| own == name).or_else(|| named(&|own| own.split('[').next() == Some(variable)))?;
        let (middle, sd) = (estimate.spread.q50, estimate.spread.sd);
        let is_log = low > 0.0 && ["lognormal", "log_uniform"].iter().any(|family| prior.trim().starts_with(family));
        let [warp, unwarp] = [f64::ln, f64::exp].map(|map| move |x: f64| if is_log { map(x) } else { x });
        let evaluate =
            |places: &[f64]| heights(prior, &Vec::from_iter(places.iter().map(|&place| unwarp(place))), is_log);

        // Steps that grow away from the posterior find a prior of any width.
        let (reach, unit) = if is_log { (9.0, 0.01) } else { (16.0, sd) };
        let search =
            Vec::from_iter((-300..=300).map(|step| warp(middle) + unit * (f64::from(step) * reach / 300.0).sinh()));
        let found = evaluate(&search)?;
        let first = found.iter().position(|&height| height > LEAST_HEIGHT)?;
        let last = found.iter().rposition(|&height| height > LEAST_HEIGHT)?;
        // A flat prior has no end, and a bound should show as a step.
        let from = if first == 0 { warp(low) - 3.0 * unit } else { search[first - 1].min(warp(low)) };
        let to = search.get(last + 1).map_or(warp(high) + 3.0 * unit, |end| end.max(warp(high)));
        let places = Vec::from_iter((0..=POINTS).map(|point| from + (to - from) * point as f64 / POINTS as f64));
        let points = places.iter().zip(evaluate(&places)?).map(|(&place, height)| [unwarp(place), height]).collect();
        Some(Self { points, is_log })
    }
}

/// The density that a `prior` gives these `values` or their logarithms, over its greatest.
fn heights(prior: &str, values: &[f64], is_log: bool) -> Option<Vec<f64>> {
    let (graph, document) = (Graph::default(), Document::from_text("a prior", prior));
    let (formula, unknown) = (Formula::new(0..prior.len(), prior.into()), Checked::new(graph.input(0)));
    let density =
        Scope::new(&graph, &document, None).ok()?.log_density(&formula, formula::Value::Scalar(unknown)).ok()?;
    let tape = Tape::new(&[density.elements()[0].as_log_density()]);
    let densities = tape.evaluate(&DMatrix::from_row_slice(1, values.len(), values));
    let of_value = |(at, value): (usize, &f64)| densities[at] + if is_log { value.ln() } else { 0.0 };
    // What is impossible or undefined comes back as a huge number.
    let logs = Vec::from_iter(
        values.iter().enumerate().map(of_value).map(|log| if log.abs() < 1e20 { log } else { f64::NEG_INFINITY }),
    );
    let peak = logs.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    peak.is_finite().then(|| logs.iter().map(|log| (log - peak).exp()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prior_is_drawn_only_if_its_arguments_are_known() {
        let found = heights("lognormal(log(10), 1)", &[10.0, 10.0 * 1_f64.exp()], true).unwrap();
        assert!(found[0] == 1.0 && (found[1] - (-0.5_f64).exp()).abs() < 1e-6, "{found:?}");
        assert_eq!(heights("uniform(0, 1)", &[-0.1, 0.5], false), Some(vec![0.0, 1.0]));
        assert_eq!(heights("normal(mu, 1)", &[0.0, 1.0], false), None);
    }
}
