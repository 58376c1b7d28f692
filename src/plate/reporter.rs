//! One reporter and one inducer: a circuit that needs no file, with priors scaled to the plate.

use std::str::FromStr;

use super::curve::{Line, mean};
use super::prepare::Culture;
use super::{Circuit, Plate, RATE_UNIT, Variables};
use crate::error::{Error, Result};
use crate::formula::Document;

/// A maturation delay.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delay {
    /// This many hours.
    Known(f64),
    /// Fitted, within an hour.
    Fitted,
}

impl FromStr for Delay {
    type Err = humantime::DurationError;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        if text == "fit" { Ok(Self::Fitted) } else { super::selection::hours(text).map(Self::Known) }
    }
}

/// A reporter whose rate follows a Hill curve of one inducer.
#[derive(Clone, Debug)]
pub struct Reporter {
    /// The channel of cell density.
    pub density: String,
    /// The reporter's channel.
    pub channel: String,
    /// The plate map's column of doses.
    pub inducer: String,
    /// Its maturation delay.
    pub delay: Delay,
}

impl Reporter {
    /// What it reads.
    pub fn variables(&self) -> Variables {
        let Self { density, channel, inducer, .. } = self.clone();
        Variables { density, channels: vec![channel], inducers: vec![inducer], groups: Vec::new() }
    }

    /// The circuit for these `cultures`. If their rate falls with the dose, the inducer represses.
    pub(super) fn circuit(&self, plate: &Plate, cultures: &[&Culture]) -> Result<Circuit> {
        let mut doses: Vec<f64> = cultures.iter().map(|culture| culture.sample.doses[0]).collect();
        doses.sort_unstable_by(f64::total_cmp);
        doses.dedup();
        if doses.len() < 3 {
            let cause = format!(
                "a Hill curve takes three or more doses, and the wells that grew have {} = {doses:?}",
                self.inducer
            );
            return Err(Error::Usage(cause));
        }
        let rank = |culture: &Culture| doses.partition_point(|&dose| dose < culture.sample.doses[0]) as f64;
        let rates: Vec<_> = cultures.iter().map(|culture| (rank(culture), rough_rate(plate, culture), 1.0)).collect();
        let top_rate = rates.iter().map(|rate| rate.1.abs()).fold(super::LEAST_RATE, f64::max);
        let [lowest, highest] = [doses[usize::from(doses[0] == 0.0)].ln(), doses[doses.len() - 1].ln()];
        let priors = format!(
            "half_dose = 'lognormal({:.3}, {:.3})'\nhill = 'lognormal(0.4, 0.7)'\nmax_rate = 'lognormal({:.3}, 2)'\n\
             basal_rate = 'normal(0, {top_rate:.3e})'\ndecay = 'half_normal(1)'",
            (lowest + highest) / 2.0,
            (highest - lowest) / 4.0 + 1.0,
            top_rate.ln(),
        );
        let represses = Line::through(rates.into_iter()).slope < 0.0;
        circuit(&priors, represses, self.delay, &plate.dose_units[0], "")
    }
}

/// The circuit with these `priors`, followed by `more` tables.
pub(super) fn circuit(priors: &str, represses: bool, delay: Delay, dose_unit: &str, more: &str) -> Result<Circuit> {
    let response = if represses { "(1 - hill(dose, hill, half_dose))" } else { "hill(dose, hill, half_dose)" };
    let delay = match delay {
        Delay::Known(hours) => format!("{hours:?}"),
        Delay::Fitted => "'uniform(0, 1)'".into(),
    };
    let dose_unit = toml::Value::from(dose_unit);
    let text = format!(
        "inducers = ['dose']\n[parameters]\n{priors}\ndelay = {delay}\n\
         [channel.reporter]\nrate = 'basal_rate + max_rate * {response}'\ndecay = 'decay'\ndelay = 'delay'\n\
         [units]\nhalf_dose = {dose_unit}\nmax_rate = '{RATE_UNIT}'\nbasal_rate = '{RATE_UNIT}'\ndecay = '1/h'\ndelay = 'h'\n{more}"
    );
    Circuit::new(Document::from_text("the model of one reporter", text))
}

/// A well's production per density over the window, under a middling decay.
fn rough_rate(plate: &Plate, culture: &Culture) -> f64 {
    const DECAY: f64 = 0.2;
    let (signal, window) = (&culture.curves.signals[0], plate.window);
    let (from, until) = (window.from.max(signal.times[0]), window.until.min(signal.last_time()));
    let times = || signal.times[signal.between(from, until)].iter();
    let density = mean(times().map(|&time| culture.curves.density.at(time))).max(plate.least_density);
    let slope = if until > from { (signal.at(until) - signal.at(from)) / (until - from) } else { 0.0 };
    (slope + DECAY * mean(times().map(|&time| signal.at(time)))) / density
}
