//! Synthetic plates: logistic growth and a circuit's production, integrated, then read with noise.

use std::collections::BTreeMap;

use rand::RngExt;
use rand_distr::StandardNormal;
use serde::Serialize;

use super::curve::Curve;
use super::formulas::{Formulas, conditions};
use super::selection::{Sample, hours};
use super::{Circuit, Delay, reporter};
use crate::error::{Error, Result};
use crate::formula::{Graph, Node};
use crate::input::{Channel, Headed, Reading, Well, listed};
use crate::math::random::{Purpose, Seed};

/// The longest step of the integration, in hours.
const LONGEST_STEP: f64 = 1.0 / 60.0;
const MAX_STEPS: f64 = 20_000.0;
const BLANKS: usize = 8;
const START_DENSITY: f64 = 0.02;
const FINAL_DENSITY: f64 = 1.0;
/// What medium reads as, how that differs between wells, and the least noise of a reading.
const DENSITY_BACKGROUND: [f64; 3] = [0.09, 0.002, 0.001];
const SIGNAL_BACKGROUND: [f64; 3] = [400.0, 4.0, 5.0];

/// A run to simulate.
#[derive(Clone, Debug, clap::Args, Serialize)]
pub struct Simulation {
    /// Wells per condition [default: as many as fit on 96 wells beside 8 blanks]
    #[arg(long, value_name = "N")]
    pub replicates: Option<usize>,
    /// Readings per well and channel
    #[arg(long, value_name = "N", default_value_t = 100)]
    pub readings: usize,
    /// The time between readings
    #[arg(long, value_name = "TIME", default_value = "5min", value_parser = hours)]
    pub interval: f64,
    /// The growth rate at low density, per hour
    #[arg(long, value_name = "RATE", default_value_t = 0.94)]
    pub growth: f64,
    /// How production and inoculum vary between wells. Growth varies a quarter as much
    #[arg(long, value_name = "CV", default_value_t = 0.1)]
    pub well_cv: f64,
    /// The noise of a reading as a share of its value, on top of a floor
    #[arg(long, value_name = "CV", default_value_t = 0.01)]
    pub reading_cv: f64,
}

/// A synthetic plate.
#[derive(Clone, Debug)]
pub struct Simulated {
    /// The density, then each of the circuit's channels.
    pub channels: Vec<Channel>,
    /// The plate map, from its header on. Its column `sample` says `culture` or `blank`.
    pub layout: Vec<Vec<String>>,
    /// The parameters' true values.
    pub truth: Vec<(String, f64)>,
}

impl Circuit {
    /// One reporter under one inducer, to simulate at these `doses` with the `truth` named as a fit names it.
    pub fn of_reporter(truth: &[(&str, f64)], delay: f64, doses: &[f64]) -> Result<Self> {
        let each = |line: fn(&(&str, f64)) -> String| truth.iter().map(line).collect::<String>();
        if let Some((name, value)) = truth.iter().find(|(_, value)| !(0.0..1e12).contains(value)) {
            return Err(Error::Usage(format!("{name} can't be {value}")));
        }
        let values = each(|(name, value)| format!("{name} = {value:?}\n"));
        let tables =
            format!("[simulate]\ndoses.dose = {}\n[simulate.truth]\n{values}", toml::Value::from(doses.to_vec()));
        reporter::circuit(&each(|(name, _)| format!("{name} = 'flat()'\n")), false, Delay::Known(delay), "", &tables)
    }
}

impl Simulation {
    /// Simulates the experiment in the circuit's `[simulate]` table.
    pub fn run(&self, circuit: &Circuit, seed: Seed) -> Result<Simulated> {
        let are_sound =
            [self.growth / 10.0, self.well_cv, self.reading_cv].iter().all(|value| (0.0..=1.0).contains(value));
        if !are_sound || self.readings < 2 || self.interval <= 0.0 || self.readings as f64 * self.substeps() > MAX_STEPS
        {
            return Err(Error::Usage(format!(
                "give --growth from 0 to 10, each CV from 0 to 1, and 2 to {MAX_STEPS} readings within {MAX_STEPS} minutes"
            )));
        }
        let (samples, blanks) = self.design(circuit)?;
        let mut random = seed.stream(Purpose::Simulation, 0, 0);
        let mut normal = || random.sample::<f64, _>(StandardNormal);
        let mut factors = |cv: f64| {
            let log_sd = (cv * cv).ln_1p().sqrt();
            Vec::from_iter(samples.iter().map(|_| (log_sd * normal() - log_sd * log_sd / 2.0).exp()))
        };
        let growth: Vec<f64> = factors(self.well_cv / 4.0).iter().map(|factor| factor * self.growth).collect();
        let start: Vec<f64> = factors(self.well_cv).iter().map(|factor| factor * START_DENSITY).collect();
        let strengths: Vec<Vec<f64>> = circuit.channels.iter().map(|_| factors(self.well_cv)).collect();

        let table = conditions(circuit, circuit.source(), samples.iter());
        let cells = Cells::new(circuit, Headed::new(&table)?, growth, strengths)?;
        let curves =
            cells.integrate(start, self.interval / self.substeps(), self.readings * self.substeps() as usize)?;

        let variables = circuit.variables(Some(circuit.density().unwrap_or("OD600")))?;
        let wells = || samples.iter().map(|sample| sample.well).chain(blanks.iter().copied());
        let mut channels = Vec::new();
        for (position, (name, curves)) in
            [variables.density].into_iter().chain(variables.channels).zip(&curves).enumerate()
        {
            let ([medium, scatter, floor], digits) =
                if position == 0 { (DENSITY_BACKGROUND, 1e4) } else { (SIGNAL_BACKGROUND, 10.0) };
            let mut read = |well: usize| {
                let medium = medium + scatter * normal();
                // Each channel is read a little after the one before.
                let times = (0..self.readings).map(|cycle| (cycle as f64 + position as f64 / 20.0) * self.interval);
                Vec::from_iter(times.map(|time| {
                    let amount = curves.get(well).map_or(0.0, |curve: &Curve| curve.at(time));
                    let value = medium + amount + floor.hypot(self.reading_cv * amount) * normal();
                    Reading { seconds: (time * 3.6e6).round() / 1e3, value: Ok((value * digits).round() / digits) }
                }))
            };
            channels.push(Channel {
                plate: None,
                name,
                wells: BTreeMap::from_iter(wells().enumerate().map(|(at, well)| (well, read(at)))),
            });
        }

        let roles = ["sample"].into_iter().chain(samples.iter().map(|_| "culture"));
        let mut layout: Vec<Vec<String>> = table
            .lines()
            .zip(roles)
            .map(|(line, role)| line.fields().chain([role]).map(str::to_owned).collect())
            .collect();
        let empty = vec![String::new(); layout[0].len() - 2];
        layout.extend(blanks.iter().map(|well| [&[well.to_string()], &empty[..], &["blank".into()]].concat()));
        Ok(Simulated { channels, layout, truth: cells.truth })
    }

    fn substeps(&self) -> f64 {
        (self.interval / LONGEST_STEP - 1e-9).ceil().max(1.0)
    }

    /// Every combination of doses and labels, replicated, and then the blanks, on the smallest plate that holds them.
    fn design(&self, circuit: &Circuit) -> Result<(Vec<Sample>, Vec<Well>)> {
        let (contents, fault) = (&circuit.contents, |cause: String| circuit.source().place().error(cause));
        let experiment = contents
            .simulate
            .as_ref()
            .ok_or_else(|| fault("needs a [simulate] table with doses and the truth".into()))?;
        let series = contents.inducers.iter().map(|name| {
            let doses = experiment
                .doses
                .get(name)
                .filter(|doses| !doses.is_empty() && doses.iter().all(|dose| (0.0..1e30).contains(dose)));
            doses.ok_or_else(|| fault(format!("[simulate] needs `doses.{name}`, a list of numbers from 0 up")))
        });
        let labels = contents.groups.iter().map(|name| {
            let labels = experiment.labels.get(name).filter(|labels| !labels.is_empty());
            labels.ok_or_else(|| fault(format!("[simulate] needs `labels.{name}`, a list of names")))
        });
        let (series, labels) = (series.collect::<Result<Vec<_>>>()?, labels.collect::<Result<Vec<_>>>()?);
        let sizes = series.iter().map(|doses| doses.len()).chain(labels.iter().map(|labels| labels.len()));
        let combinations = sizes.fold(1, usize::saturating_mul);
        let cultures = combinations.saturating_mul(self.replicates.unwrap_or(((96 - BLANKS) / combinations).max(1)));
        let Some(columns) =
            [12, 24, 48].into_iter().find(|columns| (1..=columns * columns * 2 / 3 - BLANKS).contains(&cultures))
        else {
            return Err(Error::Usage(format!("a plate holds 1 to {} cultures, not {cultures}", 1536 - BLANKS)));
        };
        let well =
            |position: usize| Well::at(position / columns, position % columns).expect("the plate is large enough");
        let sample = |position: usize| {
            let mut rest = position;
            let mut digit = |size: usize| {
                let digit = rest % size;
                rest /= size;
                digit
            };
            let doses = series.iter().map(|doses| doses[digit(doses.len())]).collect();
            Sample {
                well: well(position),
                doses,
                labels: labels.iter().map(|labels| labels[digit(labels.len())].clone()).collect(),
                compared: None,
            }
        };
        Ok(((0..cultures).map(sample).collect(), (cultures..cultures + BLANKS).map(well).collect()))
    }
}

/// The cultures' equations. A state is the density and then each channel's total, by well.
struct Cells<'a> {
    circuit: &'a Circuit,
    conditions: Headed<'a>,
    truth: Vec<(String, f64)>,
    growth: Vec<f64>,
    /// By channel and well, the factor on production.
    strengths: Vec<Vec<f64>>,
}

impl<'a> Cells<'a> {
    fn new(circuit: &'a Circuit, conditions: Headed<'a>, growth: Vec<f64>, strengths: Vec<Vec<f64>>) -> Result<Self> {
        let graph = Graph::default();
        let parameters = Formulas::new(&graph, circuit, &conditions)?.parameters;
        let names: Vec<String> = parameters
            .space()
            .quantities
            .into_iter()
            .take(parameters.dimensions)
            .map(|quantity| quantity.name)
            .collect();
        let given = circuit.contents.simulate.as_ref().map(|experiment| &experiment.truth);
        let value = |name: &String| {
            let value = given.and_then(|given| given.get(name).or_else(|| given.get(name.split('[').next()?)));
            let cause = || format!("[simulate.truth] lacks {name:?}; the parameters are {}", listed(&names));
            value.map(|&value| (name.clone(), value)).ok_or_else(|| circuit.source().place().error(cause()))
        };
        let truth = names.iter().map(value).collect::<Result<_>>()?;
        Ok(Self { circuit, conditions, truth, growth, strengths })
    }

    fn with_formulas<T>(&self, work: impl FnOnce(&mut Formulas<'_>) -> Result<T>) -> Result<T> {
        let graph = Graph::default();
        let mut formulas = Formulas::new(&graph, self.circuit, &self.conditions)?;
        formulas.fix(&Vec::from_iter(self.truth.iter().map(|(_, value)| *value)))?;
        work(&mut formulas)
    }

    /// dc/dt = rc(1 − c/C), and dF/dt = cH − ρF.
    fn slopes(&self, time: f64, state: &[Vec<f64>]) -> Result<Vec<Vec<f64>>> {
        self.with_formulas(|formulas| {
            let state: Vec<Node<'_>> = state.iter().map(|values| formulas.column(values.clone())).collect();
            let (density, totals) = (state[0], &state[1..]);
            let levels: Vec<_> = totals.iter().map(|&total| total / density).enumerate().collect();
            let mut slopes =
                vec![formulas.column(self.growth.clone()) * density * (density * -FINAL_DENSITY.recip() + 1.0)];
            for (channel, &total) in totals.iter().enumerate() {
                let rate = formulas.rate(channel, formulas.graph.constant(time), &levels)?
                    * formulas.column(self.strengths[channel].clone());
                slopes.push(density * rate - formulas.decay(channel)? * total);
            }
            let by_well = |slope: &Node<'_>| {
                let known = slope.known().filter(|values| values.iter().all(|value| value.abs() < 1e30));
                let known = known.ok_or_else(|| {
                    self.circuit.source().place().error(format!("a rate is not finite at {time:.2} h"))
                })?;
                Ok((0..self.growth.len()).map(|well| known[well.min(known.len() - 1)]).collect())
            };
            slopes.iter().map(by_well).collect()
        })
    }

    /// By the midpoint rule. Returns what an ideal reader would see: each total shows after its delay.
    fn integrate(&self, start: Vec<f64>, step: f64, steps: usize) -> Result<Vec<Vec<Curve>>> {
        let delays = self.with_formulas(|formulas| {
            Ok(Vec::from_iter(formulas.delays.iter().map(|delay| delay.value.as_constant().unwrap_or(0.0))))
        })?;
        let mut state = vec![vec![0.0; start.len()]; 1 + delays.len()];
        let mut curves = vec![vec![Curve::default(); start.len()]; state.len()];
        state[0] = start;
        let advanced = |state: &[Vec<f64>], slopes: Vec<Vec<f64>>, by: f64| {
            let moved = |(values, slopes): (&Vec<f64>, Vec<f64>)| {
                values.iter().zip(slopes).map(|(value, slope)| value + by * slope).collect()
            };
            state.iter().zip(slopes).map(moved).collect::<Vec<Vec<f64>>>()
        };
        for time in (0..=steps).map(|count| count as f64 * step) {
            for ((curves, values), delay) in curves.iter_mut().zip(&state).zip([0.0].iter().chain(&delays)) {
                for (curve, &value) in curves.iter_mut().zip(values) {
                    curve.times.push(time + delay);
                    curve.values.push(value);
                }
            }
            let middle = advanced(&state, self.slopes(time, &state)?, step / 2.0);
            state = advanced(&state, self.slopes(time + step / 2.0, &middle)?, step);
        }
        Ok(curves)
    }
}
