//! Which model is fitted: the parameters and priors that follow from the user's options and the data.

use serde_json::{Map, Value, json};

use super::imaging::{Imaging, Knob};
use super::population::{Law, LawOnDevice};
use super::priors::{Density, Hyperprior, Written};
use super::production::{Kinetics, Scheme};
use super::start::Rough;
use super::{Cells, Course, DelayLaw, Extra, Likelihood, Method, Observation, Options, Pooling, Prior};
use crate::ensemble::Record;
use crate::error::{Error, Result};
use crate::math::Real;
use crate::math::special::exp_gap;

/// Something that varies between cells by a gamma law. Walkers hold its logarithm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Parameter {
    /// Births started per unit of time. With fluorescence, walkers hold it in units of signal.
    Birth,
    /// The delay's mean.
    Delay,
    /// The delay's rate parameter, shape over mean.
    Rate,
    /// The delay's (mean/sd)².
    Shape,
    Death,
    Onset,
    /// In the units of the birth rate.
    Basal,
    Decay,
}

impl Parameter {
    pub fn name(self) -> &'static str {
        match self {
            Self::Birth => "birth",
            Self::Delay => "delay",
            Self::Rate => "rate",
            Self::Shape => "shape",
            Self::Death => "death",
            Self::Onset => "onset",
            Self::Basal => "basal",
            Self::Decay => "decay",
        }
    }

    pub fn unit(self, time_unit: &str) -> String {
        match self {
            Self::Birth | Self::Basal => format!("molecules/{time_unit}"),
            Self::Delay | Self::Onset => time_unit.to_owned(),
            Self::Rate | Self::Death | Self::Decay => format!("1/{time_unit}"),
            Self::Shape => String::new(),
        }
    }

    /// The log of what walkers hold over what is reported, at this log of the signal per molecule.
    pub fn ln_unit(self, ln_scale: f64) -> f64 {
        if matches!(self, Self::Birth | Self::Basal) { ln_scale } else { 0.0 }
    }
}

/// The most parameters that a cell has.
pub(super) const MAX_PARAMETERS: usize = 7;
/// The row of the birth rate, in every model.
pub(super) const BIRTH: usize = 0;
/// With no population, a parameter stays within e to this power of its rough scale, so that vague priors are proper.
const LONE_REACH: f64 = 7.0;

/// Kernels clamp a cell's log parameters to this, so that nothing overflows f32.
const LN_RANGE: f64 = 30.0;
/// A typical cell must be this far inside the clamp.
const LN_MARGIN: f64 = 4.0;

/// The parameters of a cell, those of the imaging, and their priors.
#[derive(Clone, Debug)]
pub(super) struct Model {
    /// With the observation settled.
    pub options: Options,
    pub scheme: Scheme,
    pub parameters: Vec<Parameter>,
    pub hyperpriors: Vec<Hyperprior>,
    /// The log of each parameter's rough scale, as walkers hold it.
    pub centres: Vec<f64>,
    pub imaging: Option<Imaging>,
}

impl Model {
    /// The model for `cells`, of which `typical` is a rough picture.
    pub fn new(options: Options, cells: &Cells, typical: &Rough, imaging: Option<Imaging>) -> Result<Self> {
        check(&options)?;
        let is_fixed = options.delay == DelayLaw::Fixed;
        let timing = if options.prior == Prior::Weak || is_fixed { Parameter::Delay } else { Parameter::Rate };
        let candidates = [
            (Parameter::Birth, true),
            (timing, true),
            (Parameter::Shape, !is_fixed),
            (Parameter::Death, cells.death_rates().is_none()),
            (Parameter::Onset, options.onset == Extra::Fit),
            (Parameter::Basal, options.basal == Extra::Fit),
            (Parameter::Decay, options.production == Course::Decaying),
        ];
        let parameters: Vec<_> = candidates.into_iter().filter_map(|(one, is_in)| is_in.then_some(one)).collect();
        let centres: Vec<_> = parameters.iter().map(|&parameter| typical.coordinate(parameter)).collect();
        let is_too_far = |(_, centre): &(_, &f64)| centre.abs() > LN_RANGE - LN_MARGIN;
        if let Some((parameter, centre)) = parameters.iter().zip(&centres).find(is_too_far) {
            return Err(Error::Usage(format!(
                "the cells' {} is about {:.0e}, and must be from 1e-11 to 1e11; rescale the times or the values",
                parameter.name(),
                centre.exp()
            )));
        }
        let ln_scale = imaging.as_ref().map_or(0.0, |imaging| imaging.start[Knob::Scale as usize]);
        let hyperpriors = (parameters.iter().zip(&centres))
            .map(|(&parameter, centre)| usual_prior(&options, parameter, (centre - parameter.ln_unit(ln_scale)).exp()))
            .collect();
        let scheme = Scheme {
            delay: options.delay,
            thins_arrivals: options.likelihood == Likelihood::Exact,
            parts: if is_fixed { 1 } else { parts(&options, cells, typical) },
        };
        let mut model = Self { options, scheme, parameters, hyperpriors, centres, imaging };
        for text in model.options.hyperprior.clone() {
            model.set_prior(&text).map_err(|cause| Error::Usage(format!("--hyperprior {text:?}: {cause}")))?;
        }
        Ok(model)
    }

    fn set_prior(&mut self, text: &str) -> std::result::Result<(), String> {
        let (name, written) = text.split_once('=').ok_or("expected NAME=PRIOR")?;
        let (name, written) = (name.trim(), Written::parse(written)?);
        if let Some((imaging, knob)) = self.imaging.as_mut().zip(Knob::ALL.into_iter().find(|knob| knob.name() == name))
        {
            return imaging.set(knob, written).map_err(Into::into);
        }
        let (stem, part) = name.split_once('_').unwrap_or((name, ""));
        let Some(axis) = self.parameters.iter().position(|parameter| parameter.name() == stem) else {
            let knobs = Knob::ALL.iter().filter(|_| self.imaging.is_some()).map(|knob| knob.name());
            let names: Vec<_> = self.parameters.iter().map(|parameter| parameter.name()).chain(knobs).collect();
            return Err(format!("this model has no {name}; it has {}", names.join(", ")));
        };
        let has_laws = self.options.pooling == Pooling::Hierarchical;
        let (mean, cv) = match self.hyperpriors[axis] {
            Hyperprior::Independent { mean, cv } => (mean, cv),
            _ => (Density::Lognormal { median: self.rough_scale(axis), log_sd: 2.0 }, Hyperprior::WEAK_CV),
        };
        self.hyperpriors[axis] = match (part, written) {
            ("mean", Written::Density(mean)) => Hyperprior::Independent { mean, cv },
            ("cv", Written::Density(cv)) if has_laws => Hyperprior::Independent { mean, cv },
            ("", Written::Hyperprior(whole)) if has_laws => whole,
            _ if !has_laws => return Err(format!("with no population law, only {stem}_mean takes a prior")),
            _ => {
                return Err(format!(
                    "{stem}_mean and {stem}_cv take the prior of one number, and {stem} takes rational, mdip or folded_normal"
                ));
            }
        };
        Ok(())
    }

    /// A parameter's rough scale, as it is reported.
    fn rough_scale(&self, axis: usize) -> f64 {
        (self.centres[axis] - self.starting_unit(axis)).exp()
    }

    fn starting_unit(&self, axis: usize) -> f64 {
        self.parameters[axis].ln_unit(self.imaging.as_ref().map_or(0.0, |imaging| imaging.start[Knob::Scale as usize]))
    }

    /// Each prior, by the name of what it is on.
    pub fn priors(&self) -> Value {
        let of_axis = |axis: usize| match (self.options.pooling, self.hyperpriors[axis]) {
            (Pooling::None | Pooling::Complete, Hyperprior::Independent { mean, .. }) => {
                let bounds = [-LONE_REACH, LONE_REACH].map(|reach| self.rough_scale(axis) * reach.exp());
                json!({ "prior": mean, "bounds": bounds })
            }
            (_, hyperprior) => json!(hyperprior),
        };
        let of_cells = self.parameters.iter().enumerate().map(|(axis, one)| (one.name().to_owned(), of_axis(axis)));
        Value::Object(of_cells.chain(self.imaging.iter().flat_map(Imaging::priors)).collect::<Map<_, _>>())
    }

    /// A cell's record. Its one score is the log-likelihood.
    pub fn record(&self) -> Record {
        Record { dimensions: self.parameters.len(), scores: 1 }
    }

    pub fn axis(&self, parameter: Parameter) -> Option<usize> {
        self.parameters.iter().position(|&one| one == parameter)
    }

    /// The number of frames that have a gain.
    pub fn gains(&self) -> usize {
        self.imaging.as_ref().map_or(0, |imaging| imaging.readings_per_gain.len())
    }

    /// The law that a walker starts with. With no pooling it stays, as the guides' picture of the prior.
    pub fn starting_law(&self, axis: usize) -> Law {
        match (self.options.pooling, self.hyperpriors[axis]) {
            (Pooling::None, Hyperprior::Independent { mean, .. }) => {
                let ln_mean = match mean {
                    Density::Lognormal { median, .. } => median.ln() + self.starting_unit(axis),
                    _ => self.centres[axis],
                };
                Law { ln_mean, ln_cv: mean.log_sd().ln() }
            }
            _ => Law { ln_mean: self.centres[axis], ln_cv: 0.0 },
        }
    }

    /// The log density of a cell's log parameter, up to a constant, under its `law` if cells have one.
    #[inline(always)]
    pub fn cell_prior<R: Real>(&self, axis: usize, law: LawOnDevice<R>, coordinate: R) -> R {
        match self.options.pooling {
            Pooling::Hierarchical => -law.shape * exp_gap(coordinate - law.ln_mean),
            Pooling::None | Pooling::Complete => self.lone_prior(axis, coordinate, self.starting_unit(axis)),
        }
    }

    /// The log prior of a log parameter that no population law governs.
    #[inline(always)]
    pub fn lone_prior<R: Real>(&self, axis: usize, coordinate: R, ln_unit: f64) -> R {
        let wall = ((coordinate - self.centres[axis]).abs() - LONE_REACH).at_least(0.0).square() * -50.0;
        match self.hyperpriors[axis] {
            Hyperprior::Independent { mean, .. } => mean.of_log(coordinate - ln_unit) + wall,
            _ => wall,
        }
    }

    /// The log of the mean delay, from a position's second and third coordinates. Only a rate needs the third.
    #[inline(always)]
    pub fn ln_delay<R: Real>(&self, [timing, shape]: [R; 2]) -> R {
        if self.parameters[1] == Parameter::Rate { shape - timing } else { timing }
    }

    /// The kinetics at the position with these coordinates, of a cell with this death rate if that is given.
    #[inline(always)]
    pub fn kinetics<R: Real>(&self, coordinate: impl Fn(usize) -> R, death: R) -> Kinetics<R> {
        let mut kinetics = Kinetics {
            birth: coordinate(BIRTH).within(LN_RANGE).exp(),
            ln_delay: self.ln_delay([coordinate(1), coordinate(2.min(self.parameters.len() - 1))]),
            ln_shape: death.constant(0.0),
            death,
            onset: None,
            basal: None,
            decay: None,
        };
        for (axis, &parameter) in self.parameters.iter().enumerate().skip(2) {
            if parameter == Parameter::Shape {
                kinetics.ln_shape = coordinate(axis);
                continue;
            }
            let value = coordinate(axis).within(LN_RANGE).exp();
            match parameter {
                Parameter::Death => kinetics.death = value,
                Parameter::Onset => kinetics.onset = Some(value),
                Parameter::Basal => kinetics.basal = Some(value),
                _ => kinetics.decay = Some(value),
            }
        }
        kinetics
    }
}

fn check(options: &Options) -> Result<()> {
    let is_noisy = options.observation == Observation::Fluorescence;
    let fault = if options.delay == DelayLaw::Fixed && options.onset == Extra::Fit {
        "an onset and a fixed delay can't be told apart; drop --onset fit, and read the delay as their sum"
    } else if is_noisy && options.method == Method::Gibbs {
        "--method gibbs is for exact counts, and these values are taken as fluorescence; \
         drop it, or insist with --observation counts"
    } else if is_noisy && options.likelihood == Likelihood::Discretized {
        "--likelihood discretized is for exact counts, and these values are taken as fluorescence; \
         drop it, or insist with --observation counts"
    } else {
        return Ok(());
    };
    Err(Error::Usage(fault.into()))
}

/// The prior that `options` name, for a parameter of about this `scale`.
fn usual_prior(options: &Options, parameter: Parameter, scale: f64) -> Hyperprior {
    match (options.prior, parameter) {
        (Prior::Weak, _) | (_, Parameter::Onset | Parameter::Basal | Parameter::Decay) => Hyperprior::weak(scale),
        _ if options.pooling != Pooling::Hierarchical => {
            Hyperprior::Independent { mean: Density::Gamma { shape: 0.001, rate: 0.001 }, cv: Hyperprior::WEAK_CV }
        }
        (Prior::Rational, _) | (_, Parameter::Birth | Parameter::Death) => Hyperprior::RATIONAL,
        (Prior::Mdip, _) => Hyperprior::Mdip,
        (Prior::FoldedNormal, _) => Hyperprior::folded_normal(scale),
    }
}

/// How many parts a leg needs for its arrivals to be right within about 0.1%.
fn parts(options: &Options, cells: &Cells, typical: &Rough) -> usize {
    // The most that the rates' sum times a part's length may be.
    const PART_TURNOVER: f64 = 0.25;
    // Mesa's software driver ends a thread's loops after 65,535 iterations.
    let most = (50_000 / cells.traces().most_frames()).saturating_sub(1).clamp(1, 8);
    let decay = if options.production == Course::Decaying { typical.decay } else { 0.0 };
    let of_cell = |cell: usize| {
        let death = cells.death_rates().map_or(typical.death, |rates| rates[cell]);
        let rate = if options.likelihood == Likelihood::Exact { death + decay } else { decay };
        // Once the delays are over, one part is exact.
        let early = cells.traces().of(cell).array_windows().filter(|[one, _]| one.time < 3.0 * typical.delay);
        early.map(|[one, next]| rate * (next.time - one.time)).fold(0.0, f64::max)
    };
    let turnover = (0..cells.traces().cells()).map(of_cell).fold(0.0, f64::max);
    ((turnover / PART_TURNOVER).ceil() as usize).clamp(1, most)
}
