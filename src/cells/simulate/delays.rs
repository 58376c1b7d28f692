//! Draws of single delays.

use rand::RngExt;
use rand_distr::{Beta, Distribution, Gamma, LogNormal, Weibull};
use serde::{Deserialize, Serialize};

use crate::cells::DelayLaw;
use crate::cells::delay::weibull_inverse_power;
use crate::math::random::Stream;
use crate::math::special::ln_factorial;

/// How the delay varies between the births of one simulated cell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SimulatedDelay {
    /// A gamma law.
    #[default]
    Gamma,
    /// Not at all.
    Fixed,
    /// A log-normal law.
    Lognormal,
    /// An inverse-gamma law.
    InverseGamma,
    /// A Weibull law.
    Weibull,
    /// A beta law, stretched from zero to 2 + 2/shape times its mean.
    Beta,
}

impl From<DelayLaw> for SimulatedDelay {
    fn from(law: DelayLaw) -> Self {
        match law {
            DelayLaw::Gamma => Self::Gamma,
            DelayLaw::Fixed => Self::Fixed,
            DelayLaw::Lognormal => Self::Lognormal,
            DelayLaw::InverseGamma => Self::InverseGamma,
            DelayLaw::Weibull => Self::Weibull,
        }
    }
}

type Sampler = Box<dyn Fn(&mut Stream) -> f64>;

impl SimulatedDelay {
    /// Draws delays of this `mean` and (mean/sd)².
    pub fn sampler(self, mean: f64, shape: f64) -> Sampler {
        fn scaled<E>(
            law: Result<impl Distribution<f64> + 'static, E>,
            to: impl Fn(f64) -> f64 + 'static,
        ) -> Option<Sampler> {
            law.ok().map(|law| Box::new(move |random: &mut Stream| to(random.sample(&law))) as Sampler)
        }
        let sampler = match self {
            Self::Fixed => None,
            Self::Gamma => scaled(Gamma::new(shape, mean / shape), |delay| delay),
            Self::Lognormal => scaled(LogNormal::from_mean_cv(mean, shape.sqrt().recip()), |delay| delay),
            Self::InverseGamma => scaled(Gamma::new(shape + 2.0, 1.0), move |draw| mean * (shape + 1.0) / draw),
            Self::Weibull => {
                let inverse_power = weibull_inverse_power(shape.recip());
                scaled(Weibull::new(mean / ln_factorial(inverse_power).exp(), inverse_power.recip()), |delay| delay)
            }
            Self::Beta => {
                scaled(Beta::new(shape / 2.0, shape / 2.0 + 1.0), move |share| share * mean * (2.0 + 2.0 / shape))
            }
        };
        sampler.unwrap_or_else(|| Box::new(move |_| mean))
    }
}
