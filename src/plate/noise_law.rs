//! The appendix's Data terms, and its law for their noise, which is estimated from the plate.

use std::f64::consts::PI;

use serde::Serialize;

use super::curve::{Curve, mean, sd};
use super::model::Model;
use super::prepare::Culture;
use crate::math::special::HALF_LN_TAU;

/// The decay that the noise law assumes: 2·10⁻⁴ a second, per hour.
const ASSUMED_DECAY: f64 = 0.72;
/// Each well's highest Data terms stand for its plateau.
const PLATEAU_TERMS: usize = 4;

/// The two parts of a Data term: (dF/dt)/c, and F/c, which decay multiplies.
pub(super) struct DataTerms {
    pub change: Curve,
    pub level: Curve,
}

impl DataTerms {
    pub fn of(model: &Model<'_>, culture: &Culture, channel: usize) -> Self {
        let signal = &culture.curves.signals[channel];
        let per_density =
            |time: f64, amount: f64| (time, amount / culture.curves.density.at(time).max(model.plate.least_density));
        let slope = |reading: usize| {
            let (before, after) = (reading.saturating_sub(1), (reading + 1).min(signal.len() - 1));
            (signal.values[after] - signal.values[before]) / (signal.times[after] - signal.times[before])
        };
        Self {
            change: (0..signal.len()).map(|reading| per_density(signal.times[reading], slope(reading))).collect(),
            level: signal.points().map(|(time, value)| per_density(time, value)).collect(),
        }
    }
}

/// The standard deviation of a residual: `floor + slope × |Hill term|`.
#[derive(Clone, Debug, Serialize)]
pub struct NoiseLaw {
    /// The channel.
    pub channel: String,
    /// From the wells with no inducer, or failing those, from the dimmest condition.
    pub floor: f64,
    /// From the plateaus of each condition's wells.
    pub slope: f64,
    /// The log-likelihood of the scaled plateau terms under a normal law, less that under a Cauchy law.
    pub normal_over_cauchy: f64,
}

impl NoiseLaw {
    pub(super) fn estimate(model: &Model<'_>, channel: usize) -> Self {
        // For each condition: a well that has it, all of its Data terms, and those of its plateaus.
        let mut conditions: Vec<(&Culture, Vec<f64>, Vec<f64>)> = Vec::new();
        for (&culture, scored) in
            model.cultures.iter().zip(&model.scored[channel]).filter(|(_, scored)| !scored.is_empty())
        {
            let DataTerms { change, level } = DataTerms::of(model, culture, channel);
            let mut terms: Vec<f64> =
                scored.clone().map(|at| change.values[at] + ASSUMED_DECAY * level.values[at]).collect();
            terms.sort_unstable_by(|one, other| other.total_cmp(one));
            let is_alike = |other: &Culture| {
                other.sample.doses == culture.sample.doses && other.sample.labels == culture.sample.labels
            };
            let position = conditions.iter().position(|known| is_alike(known.0)).unwrap_or_else(|| {
                conditions.push((culture, Vec::new(), Vec::new()));
                conditions.len() - 1
            });
            conditions[position].2.extend(terms.iter().take(PLATEAU_TERMS));
            conditions[position].1.extend(terms);
        }
        let centre = |terms: &[f64]| mean(terms.iter().copied());
        let uninduced = conditions.iter().filter(|known| known.0.sample.doses.iter().all(|&dose| dose == 0.0));
        let dimmest = conditions.iter().min_by(|one, other| centre(&one.1).total_cmp(&centre(&other.1)));
        let top = conditions.iter().map(|known| centre(&known.2).abs()).fold(super::LEAST_RATE, f64::max);
        // A repressed reporter is brightest with no inducer, and then those wells show no floor.
        let quiet = uninduced
            .filter(|known| centre(&known.1) < top / 2.0)
            .flat_map(|known| known.1.clone())
            .collect::<Vec<_>>();
        let floor = sd(dimmest.filter(|_| quiet.is_empty()).map_or(&quiet, |known| &known.1)).max(1e-4 * top);

        let plateaus = || conditions.iter().map(|known| (centre(&known.2), &known.2));
        let rise: f64 = plateaus().map(|(level, terms)| level.abs() * (sd(terms) - floor)).sum();
        let slope = (rise / plateaus().map(|(level, _)| level * level).sum::<f64>()).max(0.0);
        let scaled = plateaus()
            .flat_map(|(level, terms)| terms.iter().map(move |term| (term - level) / (floor + slope * level.abs())));
        let normal_over_cauchy =
            scaled.map(|z| -0.5 * z * z - HALF_LN_TAU + (PI / 2.0 * (1.0 + 4.0 * z * z)).ln()).sum();
        Self { channel: model.plate.channels[channel].clone(), floor, slope, normal_over_cauchy }
    }
}
