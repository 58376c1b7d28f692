//! The fit check: do the wells follow the model's dose response, and do they grow alike?
//!
//! Both questions are F tests on one number per well, with the noise taken from the wells' own scatter.
//! The fitted noise would not do, because a poor fit inflates it. Where the wells are too few to show their
//! scatter, the test of the response makes up the rest from how much wells usually vary.

use nalgebra::DVector;
use rayon::prelude::*;
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, FisherSnedecor};

use super::curve::median;
use super::model::Model;
use super::selection::Sample;
use super::{USUAL_WELL_CV, Variables};
use crate::error::Result;
use crate::input::Well;

/// A check fails only if chance would give its departure this seldom, over all the patterns that it tries…
const CHANCE: f64 = 0.003;
/// …and the departure is this share of the top rate of production, or of the usual rate of growth.
const LARGE_DEPARTURE: f64 = 0.15;
/// The degrees of freedom that are made up to.
const FEWEST_DEGREES: f64 = 16.0;
/// Dim wells are taken to scatter as if they had this share of the top rate more.
const DIM_WELLS: f64 = 0.05;

/// A well's mean Data term and mean Hill term in one channel.
#[derive(Clone, Debug)]
pub struct WellRate {
    /// The well.
    pub well: Well,
    /// The channel.
    pub channel: String,
    /// Its dose of each inducer.
    pub doses: Vec<f64>,
    /// Its label in each group.
    pub labels: Vec<String>,
    /// Production as measured.
    pub data: f64,
    /// Production as modelled.
    pub hill: f64,
}

/// The verdict on a fit.
#[derive(Clone, Debug, Serialize)]
pub struct FitCheck {
    /// Whether no problem was found.
    pub passed: bool,
    /// Each problem, as a sentence.
    pub problems: Vec<String>,
}

impl FitCheck {
    /// Checks `model` at the parameters' `medians`, whose `sds` size the steps of derivatives. Also returns the rates there.
    pub(super) fn of(
        model: &Model<'_>,
        variables: &Variables,
        stalled: &[&Sample],
        medians: &[f64],
        sds: &[f64],
    ) -> Result<(Self, Vec<WellRate>)> {
        let rates = model.rates(medians)?;
        let nudged = |parameter: usize| {
            let mut values = medians.to_vec();
            values[parameter] += 1e-4 * sds[parameter].min(medians[parameter].abs()).max(1e-6 * sds[parameter]);
            model.rates(&values)
        };
        let nudged: Vec<_> = (0..medians.len()).into_par_iter().map(nudged).collect::<Result<_>>()?;
        let of_channel = |(channel, wells): (usize, &Vec<WellRate>)| {
            response_problem(
                wells,
                &Vec::from_iter(nudged.iter().map(|rates| &rates[channel][..])),
                &variables.inducers,
            )
        };
        let problems: Vec<String> = rates
            .iter()
            .enumerate()
            .filter_map(of_channel)
            .chain(growth_problem(model, stalled, &variables.inducers))
            .collect();
        Ok((Self { passed: problems.is_empty(), problems }, rates.concat()))
    }
}

/// `nudged` has the same wells with each parameter changed a little.
fn response_problem(wells: &[WellRate], nudged: &[&[WellRate]], inducers: &[String]) -> Option<String> {
    let top = wells.iter().map(|well| well.hill.abs()).fold(1e-30, f64::max);
    let each = |value: &dyn Fn(usize) -> f64| DVector::from_fn(wells.len(), |well, _| value(well));
    let sds = each(&|well| wells[well].hill.abs() + DIM_WELLS * top);
    let fitted = nudged.iter().map(|other| each(&|well| other[well].hill - wells[well].hill));
    let regression = Regression::new(each(&|well| wells[well].data - wells[well].hill), sds.clone(), fitted);

    let doses: Vec<&[f64]> = wells.iter().map(|well| &well.doses[..]).collect();
    let mut patterns = patterns(&doses, inducers, &[STEP, RAMP, BUMP]);
    patterns.iter_mut().for_each(|pattern| pattern.columns[0].component_mul_assign(&sds));
    let is_like =
        |one: usize, other: usize| wells[one].doses == wells[other].doses && wells[one].labels == wells[other].labels;
    let firsts = (0..wells.len()).filter(|&well| (0..well).all(|earlier| !is_like(earlier, well)));
    let columns = firsts.map(|first| each(&|well| f64::from(is_like(first, well)))).collect();
    patterns.push(Pattern { description: "more than wells vary".into(), columns, rivals: 1 });

    let (pattern, departure, chance) = regression.strongest(&patterns, Some(USUAL_WELL_CV))?;
    (departure.amax() > LARGE_DEPARTURE * top).then(|| {
        format!(
            "The response of {} is not the model's Hill curve: it departs from it {}, by up to {:.0}% of the top rate (p = {chance:.0e}).",
            wells[0].channel,
            pattern.description,
            100.0 * departure.amax() / top,
        )
    })
}

fn growth_problem(model: &Model<'_>, stalled: &[&Sample], inducers: &[String]) -> Option<String> {
    let (window, least) = (model.window, model.plate.least_density);
    let growth = model.cultures.iter().map(|culture| {
        let density = &culture.curves.density;
        let logarithm: super::curve::Curve =
            density.points().map(|(time, value)| (time, value.max(least).ln())).collect();
        logarithm.slope_near((window.from + window.until) / 2.0, (window.until - window.from) / 2.0)
    });
    let growth: Vec<f64> = growth.chain(stalled.iter().map(|_| 0.0)).collect();
    let samples = model.cultures.iter().map(|culture| &culture.sample).chain(stalled.iter().copied());
    let samples: Vec<&Sample> = samples.collect();
    let doses: Vec<&[f64]> = samples.iter().map(|sample| &sample.doses[..]).collect();

    // Strains may grow at rates of their own.
    let strain =
        |first: &&Sample| DVector::from_fn(samples.len(), |well, _| f64::from(samples[well].labels == first.labels));
    let regression = Regression::new(
        DVector::from_vec(growth.clone()),
        DVector::repeat(samples.len(), 1.0),
        samples.iter().map(strain),
    );
    let patterns = patterns(&doses, inducers, &[STEP, RAMP]);
    let (pattern, departure, chance) = regression.strongest(&patterns, None)?;
    let (usual, change) = (median(growth), departure.max() - departure.min());
    let direction = if departure.dot(&pattern.columns[0]) < 0.0 { "slower" } else { "faster" };
    (change > LARGE_DEPARTURE * usual && usual > 0.02).then(|| {
        let share = 100.0 * change / usual;
        format!("Growth depends on the dose: in the window it is {direction} {}, by up to {share:.0}% of the usual rate (p = {chance:.0e}).", pattern.description)
    })
}

/// A way in which wells might depart from a fit.
struct Pattern {
    description: String,
    columns: Vec<DVector<f64>>,
    /// How many of its kind are tried, itself included.
    rivals: usize,
}

/// Where a pattern lies against its dose, and its height so many doses above that one.
type Shape = (&'static str, fn(f64) -> f64);

const STEP: Shape = ("above", |above| above.clamp(0.0, 1.0));
const RAMP: Shape = ("above", |above| above.max(0.0));
const BUMP: Shape = ("around", |above| (2.0 - above.abs()).max(0.0));

/// Each of the `shapes` at each dose of each inducer. Doses count by rank, as in a dilution series.
fn patterns(doses: &[&[f64]], inducers: &[String], shapes: &[Shape]) -> Vec<Pattern> {
    let mut found = Vec::new();
    for (inducer, name) in inducers.iter().enumerate() {
        let mut series: Vec<f64> = doses.iter().map(|doses| doses[inducer]).collect();
        series.sort_unstable_by(f64::total_cmp);
        series.dedup();
        let rank = |well: usize, _| series.partition_point(|&dose| dose < doses[well][inducer]) as f64;
        let ranks = DVector::from_fn(doses.len(), rank);
        for (own_rank, dose) in series[..series.len() - 1].iter().enumerate() {
            for (place, height) in shapes {
                found.push((
                    format!("{place} {name} = {}", *dose as f32),
                    ranks.map(|rank| height(rank - own_rank as f64)),
                ));
            }
        }
    }
    let rivals = found.len();
    found.into_iter().map(|(description, column)| Pattern { description, columns: vec![column], rivals }).collect()
}

/// Weighted least squares by Gram–Schmidt, which drops columns that add nothing.
#[derive(Clone)]
struct Regression {
    residual: DVector<f64>,
    sds: DVector<f64>,
    basis: Vec<DVector<f64>>,
}

impl Regression {
    fn new(values: DVector<f64>, sds: DVector<f64>, columns: impl Iterator<Item = DVector<f64>>) -> Self {
        Self { residual: values.component_div(&sds), sds, basis: Vec::new() }.with(columns)
    }

    fn with(mut self, columns: impl Iterator<Item = DVector<f64>>) -> Self {
        for column in columns.map(|column| column.component_div(&self.sds)) {
            let rest = self.basis.iter().fold(column.clone(), |rest, unit| &rest - unit * unit.dot(&rest));
            if let Some(unit) = rest.try_normalize(1e-3 * column.norm()) {
                self.residual -= &unit * unit.dot(&self.residual);
                self.basis.push(unit);
            }
        }
        self
    }

    /// The pattern that chance explains least, if it is significant: with what it adds to the fit, and its p-value.
    fn strongest<'a>(
        &self,
        patterns: &'a [Pattern],
        usual_sd: Option<f64>,
    ) -> Option<(&'a Pattern, DVector<f64>, f64)> {
        let test = |pattern: &'a Pattern| {
            let wider = self.clone().with(pattern.columns.iter().cloned());
            let (added, left) =
                ((wider.basis.len() - self.basis.len()) as f64, self.sds.len() as f64 - wider.basis.len() as f64);
            let explained = &self.residual - &wider.residual;
            let (made_up, sd) = usual_sd.map_or((0.0, 0.0), |sd| ((FEWEST_DEGREES - left).max(0.0), sd));
            let variance = (wider.residual.norm_squared() + made_up * sd * sd).max(1e-30) / (left + made_up);
            let ratio = explained.norm_squared() / added / variance;
            let law = FisherSnedecor::new(added, left + made_up).ok().filter(|_| ratio.is_finite())?;
            Some((pattern, explained.component_mul(&self.sds), (law.sf(ratio) * pattern.rivals as f64).max(1e-99)))
        };
        patterns.iter().filter_map(test).min_by(|one, other| one.2.total_cmp(&other.2)).filter(|best| best.2 < CHANCE)
    }
}
