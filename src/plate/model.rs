//! A circuit on some wells over a window, as a target to sample.

use std::ops::Range;

use serde::Serialize;
use serde_json::{Value, json};

use super::LEVELS;
use super::curve::Curve;
use super::formulas::{Formulas, conditions};
use super::prepare::{Culture, FEWEST_READINGS};
use super::space::PlateSpace;
use super::{Circuit, Exclusion, NoiseLaw, Plate, WellRate, Window, appendix, correlated};
use crate::ensemble::sampler::Target;
use crate::error::{Error, Result};
use crate::formula::{Checked, Graph, Node, Program};
use crate::input::{Headed, Well};
use crate::math::Real;
use crate::math::elementary::LN_ZERO;
use crate::math::random::Seed;

/// How Hill and Data terms are compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Likelihood {
    /// Allows for wells that run high or low, and for derivative estimates that share readings.
    #[default]
    Correlated,
    /// Parkin's: each reading is independent evidence, and a delay moves in whole readings, with resampling.
    Appendix,
}

/// The law of the residuals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Residuals {
    /// Normal.
    #[default]
    Normal,
    /// Cauchy, which lets outliers count for little.
    Cauchy,
}

/// The choice of likelihood.
#[derive(Clone, Copy, Debug, Default, clap::Args, Serialize)]
#[group(id = "PlateOptions")]
pub struct Options {
    /// How Hill and Data terms are compared
    #[arg(long, value_enum, default_value_t)]
    pub likelihood: Likelihood,
    /// The law of the residuals
    #[arg(long, value_enum, default_value_t)]
    pub residuals: Residuals,
}

/// One channel's part of a likelihood, row by row.
pub(super) struct Terms<'g> {
    pub log_likelihood: Node<'g>,
    /// The sums of a row's Data terms and of its Hill terms, and how many of each there are.
    pub data: Node<'g>,
    pub hill: Node<'g>,
    pub count: Node<'g>,
    pub residuals: Vec<Residual<'g>>,
}

/// The parts of one residual in every row. Only figures use them.
pub(super) struct Residual<'g> {
    pub is_present: Node<'g>,
    pub hours: Node<'g>,
    pub data: Node<'g>,
    pub hill: Node<'g>,
    pub sd: Node<'g>,
}

/// A well's Data and Hill terms in one channel at one time.
#[derive(Clone, Debug)]
pub struct WellTerm {
    /// The well.
    pub well: Well,
    /// The channel.
    pub channel: String,
    /// The time.
    pub hours: f64,
    /// Production as measured.
    pub data: f64,
    /// Production as modelled.
    pub hill: f64,
    /// The standard deviation that the likelihood allows their difference.
    pub sd: f64,
}

/// All that a likelihood is built from.
#[derive(Clone)]
pub(super) struct Model<'a> {
    pub plate: &'a Plate,
    pub cultures: Vec<&'a Culture>,
    pub circuit: Circuit,
    pub options: Options,
    pub window: Window,
    pub seed: Seed,
    /// By channel and culture, the readings that are scored.
    pub scored: Vec<Vec<Range<usize>>>,
    /// Readings in the window that aren't.
    pub exclusions: Vec<Exclusion>,
}

impl<'a> Model<'a> {
    pub fn new(
        plate: &'a Plate,
        cultures: Vec<&'a Culture>,
        circuit: Circuit,
        options: Options,
        seed: Seed,
    ) -> Result<Self> {
        let top = |curve: &Curve| curve.values.iter().fold(0.0, |top, value| value.abs().max(top));
        for (channel, name) in plate.channels.iter().enumerate() {
            let levels = cultures.iter().map(|one| top(&one.curves.signals[channel]) / top(&one.curves.density));
            let level = levels.fold(0.0, f64::max);
            if level > 0.0 && !LEVELS.contains(&level) {
                let (least, most) = LEVELS.into_inner();
                let cause =
                    format!("{name} per density is about {level:.0e}; rescale it to between {least:e} and {most:e}");
                return Err(Error::Usage(cause));
            }
        }
        Self { plate, cultures, circuit, options, window: plate.window, seed, scored: vec![], exclusions: vec![] }
            .over(plate.window)
    }

    /// The same model over another window.
    pub fn over(&self, window: Window) -> Result<Self> {
        let mut model = Self { window, scored: Vec::new(), exclusions: Vec::new(), ..self.clone() };
        // The appendix's delay keeps the number of terms by resampling, and so needs no margins.
        let has_margins = f64::from(self.options.likelihood == Likelihood::Correlated);
        let delays: Vec<[f64; 2]> = self.with_formulas(1, |formulas| {
            Ok(formulas.delays.iter().map(|delay| [has_margins * delay.low, has_margins * delay.high]).collect())
        })?;
        for channel in 0..self.circuit.channels.len() {
            let scored: Vec<_> = self.cultures.iter().map(|culture| model.screen(culture, channel, &delays)).collect();
            if scored.iter().all(Range::is_empty) {
                let name = &self.plate.channels[channel];
                return Err(Error::Usage(format!(
                    "no well has {FEWEST_READINGS} usable readings of {name} from {window}; change --from or --until"
                )));
            }
            model.scored.push(scored);
        }
        Ok(model)
    }

    /// The readings in the window that can be scored under any of the `delays`. Notes why the others can't.
    fn screen(&mut self, culture: &Culture, channel: usize, delays: &[[f64; 2]]) -> Range<usize> {
        let (density, signals) = (&culture.curves.density, &culture.curves.signals);
        let (signal, step) = (&signals[channel], density.step());
        let mut kept = signal.between(self.window.from, self.window.until);
        let mut keep = |from: f64, until: f64, reason: &str| {
            let allowed = signal.between(from, until);
            let left_out =
                kept.clone().filter(|reading| !allowed.contains(reading)).map(|reading| signal.times[reading]);
            let name = &self.plate.channels[channel];
            self.exclusions.extend(Exclusion::of_readings(culture.sample.well, name, left_out.collect(), reason));
            kept = kept.start.max(allowed.start)..kept.end.min(allowed.end).max(kept.start.max(allowed.start));
            kept.len()
        };
        let thin =
            density.points().rfind(|&(time, value)| time <= self.window.until && value < self.plate.least_density);
        keep(thin.map_or(0.0, |(time, _)| time + step / 2.0), f64::INFINITY, "the density is too near the blank");
        keep(density.times[0] - step, density.last_time() + step, "the density was not read then");
        let mut count = keep(delays[channel][1], f64::INFINITY, "sooner than the longest maturation delay");
        for input in self.circuit.inputs_of(channel) {
            let lead = if input == channel { 0.0 } else { delays[input][1] - delays[channel][0] };
            let reason = format!("its rate depends on readings of {} that are lacking", self.plate.channels[input]);
            count = keep(0.0, signals[input].last_time() - lead + step / 2.0, &reason);
        }
        if count < FEWEST_READINGS {
            keep(f64::INFINITY, f64::INFINITY, "too few readings are left in the window");
        }
        kept
    }

    fn with_formulas<T>(&self, rows_per_well: usize, work: impl FnOnce(&mut Formulas<'_>) -> Result<T>) -> Result<T> {
        let samples = self.cultures.iter().flat_map(|culture| std::iter::repeat_n(&culture.sample, rows_per_well));
        let (graph, table) = (Graph::default(), conditions(&self.circuit, &self.plate.map, samples));
        work(&mut Formulas::new(&graph, &self.circuit, &Headed::new(&table)?)?)
    }

    fn rows_per_well(&self) -> usize {
        match self.options.likelihood {
            Likelihood::Correlated => 1,
            Likelihood::Appendix => appendix::rows_per_well(self),
        }
    }

    /// Each channel's terms.
    fn terms<'g>(&self, formulas: &mut Formulas<'g>) -> Result<Vec<Terms<'g>>> {
        let of_channel = |channel| match self.options.likelihood {
            Likelihood::Correlated => correlated::terms(self, formulas, channel),
            Likelihood::Appendix => appendix::terms(self, formulas, channel),
        };
        (0..self.circuit.channels.len()).map(of_channel).collect()
    }

    /// The posterior, and its priors for a run's record.
    pub fn target(&self) -> Result<(Target, Value)> {
        let rows = self.cultures.len() * self.rows_per_well();
        self.with_formulas(self.rows_per_well(), |formulas| {
            let graph = formulas.graph;
            let terms = self.terms(formulas)?;
            let of_row = terms.iter().fold(graph.constant(0.0), |all, terms| all + terms.log_likelihood);
            let likelihood =
                Node::select(formulas.faults().above(0.0), graph.constant(-LN_ZERO), of_row).sum_over(rows);

            let (parameters, noise) = (&formulas.parameters, formulas.noise.clone());
            let scales = (parameters.dimensions..)
                .zip(&noise)
                .map(|(axis, scale)| Checked::new(scale.log_prior(graph.input(axis))));
            let priors = parameters.log_priors.iter().map(|(_, prior)| *prior).chain(scales);
            let prior = priors.fold(Checked::new(graph.constant(0.0)), |all, one| all + one).as_log_density();
            let (program, data) = Program::new(&[prior, likelihood], rows);

            let mut priors = self.circuit.contents.parameters.to_json();
            let mut space = PlateSpace { circuit: parameters.space(), noise };
            for quantity in &mut space.circuit.quantities {
                let name = quantity.name.split('[').next().unwrap_or_default();
                quantity.unit = self.circuit.contents.units.get(name).cloned().unwrap_or_default();
            }
            for scale in &space.noise {
                let name = &scale.quantity.name;
                if space.circuit.quantities.iter().any(|quantity| quantity.name == *name) {
                    return Err(self
                        .circuit
                        .source()
                        .place()
                        .error(format!("`{name}` is a parameter of the noise; choose another name")));
                }
                priors[name] = json!(scale.prior());
            }
            Ok((Target::new(space, program, data), priors))
        })
    }

    /// The number of the circuit's own parameters, which come first among the quantities.
    pub fn parameters(&self) -> Result<usize> {
        self.with_formulas(1, |formulas| Ok(formulas.parameters.dimensions))
    }

    /// By channel and culture, the mean Data and Hill terms when the parameters have these `values`.
    pub fn rates(&self, values: &[f64]) -> Result<Vec<Vec<WellRate>>> {
        let rows = self.rows_per_well();
        self.with_formulas(rows, |formulas| {
            formulas.fix(values)?;
            let total = |node: Node<'_>, culture: usize| -> f64 {
                let known = node.known().expect("every parameter is fixed");
                (culture * rows..(culture + 1) * rows).map(|row| known[row.min(known.len() - 1)]).sum()
            };
            let of_channel = |(terms, channel): (&Terms<'_>, &String)| {
                let rate = |(position, culture): (usize, &&Culture)| {
                    let count = Some(total(terms.count, position)).filter(|&count| count > 0.0)?;
                    let (data, hill) = (total(terms.data, position) / count, total(terms.hill, position) / count);
                    let sample = &culture.sample;
                    let (doses, labels) = (sample.doses.clone(), sample.labels.clone());
                    Some(WellRate { well: sample.well, channel: channel.clone(), doses, labels, data, hill })
                };
                self.cultures.iter().enumerate().filter_map(rate).collect()
            };
            Ok(self.terms(formulas)?.iter().zip(&self.plate.channels).map(of_channel).collect())
        })
    }

    /// Every term that is scored, when the circuit's parameters have these `values` and those of the `noise` theirs.
    pub fn well_terms(&self, values: &[f64], noise: Vec<(String, f64)>) -> Result<Vec<WellTerm>> {
        let rows = self.rows_per_well();
        self.with_formulas(rows, |formulas| {
            formulas.fix(values)?;
            formulas.fixed_noise = noise;
            let mut all = Vec::new();
            for (terms, channel) in self.terms(formulas)?.iter().zip(&self.plate.channels) {
                let known =
                    Vec::from_iter(terms.residuals.iter().map(|&Residual { is_present, hours, data, hill, sd }| {
                        [is_present, hours, data, hill, sd].map(|node| node.known().expect("every parameter is fixed"))
                    }));
                for (row, parts) in
                    (0..self.cultures.len() * rows).flat_map(|row| known.iter().map(move |one| (row, one)))
                {
                    let [is_present, hours, data, hill, sd] =
                        parts.each_ref().map(|part| part[row.min(part.len() - 1)]);
                    let (well, channel) = (self.cultures[row / rows].sample.well, channel.clone());
                    all.extend((is_present > 0.0).then_some(WellTerm { well, channel, hours, data, hill, sd }));
                }
            }
            Ok(all)
        })
    }

    /// The appendix's noise law for each channel, if that likelihood is used.
    pub fn noise_laws(&self) -> Vec<NoiseLaw> {
        let channels = (0..self.scored.len()).filter(|_| self.options.likelihood == Likelihood::Appendix);
        channels.map(|channel| NoiseLaw::estimate(self, channel)).collect()
    }
}
