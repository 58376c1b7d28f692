//! Which model is fitted: the user's options, and the parameters and priors that follow from them.

use serde::Serialize;

use super::population::Hyperprior;
use super::start::Rough;
use crate::ensemble::Record;
use crate::math::Real;

/// The priors on the population laws.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Prior {
    /// Broad log-normal priors on each law's mean and cv, scaled to the data.
    #[default]
    Weak,
    /// The paper's maximal data information prior. It is strongly informative about the delay's spread.
    Mdip,
}

/// How a pair of frames is scored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Likelihood {
    /// The paper's: births and deaths between frames are independent Poisson counts.
    Discretized,
}

/// What the values in a trace are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Observation {
    /// Exact numbers of molecules.
    Counts,
}

/// How the unseen numbers of births and deaths are handled. The posterior is the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// Sum them out.
    #[default]
    Marginal,
    /// Sample them with Skellam jumps, as the paper does. Slower.
    Gibbs,
}

/// The choices that define a fit of cells.
#[derive(Clone, Copy, Debug, clap::Args, Serialize)]
pub struct Options {
    /// How a pair of frames is scored
    #[arg(long)]
    pub likelihood: Likelihood,
    /// What the values in the traces are
    #[arg(long)]
    pub observation: Observation,
    /// The priors on the population laws
    #[arg(long, value_enum, default_value_t)]
    pub prior: Prior,
    /// How the unseen numbers of births and deaths are handled
    #[arg(long, value_enum, default_value_t)]
    pub method: Method,
}

/// Something that varies between cells by a gamma law. Walkers hold its logarithm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Parameter {
    /// Births started per unit of time.
    Birth,
    /// The delay's mean.
    Delay,
    /// The delay's rate parameter, shape over mean.
    Rate,
    /// The delay's shape parameter.
    Shape,
}

impl Parameter {
    pub fn name(self) -> &'static str {
        match self {
            Self::Birth => "birth",
            Self::Delay => "delay",
            Self::Rate => "rate",
            Self::Shape => "shape",
        }
    }

    pub fn unit(self, time_unit: &str) -> String {
        match self {
            Self::Birth => format!("molecules/{time_unit}"),
            Self::Delay => time_unit.to_owned(),
            Self::Rate => format!("1/{time_unit}"),
            Self::Shape => String::new(),
        }
    }
}

/// The most parameters that a cell has.
pub(super) const MAX_PARAMETERS: usize = 3;
/// The row of the birth rate, in every model.
pub(super) const BIRTH: usize = 0;

/// The logarithms of a cell's birth rate, mean delay and delay shape.
#[derive(Clone, Copy, Debug)]
pub(super) struct Kinetics<R> {
    pub ln_birth: R,
    pub ln_delay: R,
    pub ln_shape: R,
}

impl Kinetics<f64> {
    /// The logarithm of one parameter.
    pub fn coordinate(self, parameter: Parameter) -> f64 {
        match parameter {
            Parameter::Birth => self.ln_birth,
            Parameter::Delay => self.ln_delay,
            Parameter::Rate => self.ln_shape - self.ln_delay,
            Parameter::Shape => self.ln_shape,
        }
    }
}

/// The parameters of a cell, and the priors on their laws.
#[derive(Clone, Debug)]
pub(super) struct Model {
    pub options: Options,
    pub parameters: Vec<Parameter>,
    pub hyperpriors: Vec<Hyperprior>,
}

impl Model {
    /// The model for cells of which `typical` is a rough picture.
    pub fn new(options: Options, typical: Rough) -> Self {
        let (parameters, hyperpriors) = match options.prior {
            Prior::Weak => [Parameter::Birth, Parameter::Delay, Parameter::Shape]
                .map(|parameter| (parameter, Hyperprior::weak(typical.kinetics().coordinate(parameter).exp()))),
            Prior::Mdip => [
                (Parameter::Birth, Hyperprior::RATIONAL),
                (Parameter::Rate, Hyperprior::Mdip),
                (Parameter::Shape, Hyperprior::Mdip),
            ],
        }
        .into_iter()
        .unzip();
        Self { options, parameters, hyperpriors }
    }

    /// A cell's record. Its one score is the log-likelihood.
    pub fn record(&self) -> Record {
        Record { dimensions: self.parameters.len(), scores: 1 }
    }

    /// The kinetics at the position with these coordinates.
    #[inline(always)]
    pub fn kinetics<R: Real>(&self, coordinate: impl Fn(usize) -> R) -> Kinetics<R> {
        let (timing, ln_shape) = (coordinate(1), coordinate(2));
        let ln_delay = if self.parameters[1] == Parameter::Rate { ln_shape - timing } else { timing };
        Kinetics { ln_birth: coordinate(BIRTH), ln_delay, ln_shape }
    }
}
