//! The distributions that users can name. A new one is an entry in [`FAMILIES`] and its match arms.

use std::f64::consts::{LN_2, PI};

use super::Real;
use super::elementary::{LN_ZERO, ln_1p, ln_logistic_slope, ln_or_zero};
use super::special::{HALF_LN_TAU, ln_factorial_rest, log_gap};

/// A family of distributions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "FAMILIES gives each one's name and arguments")]
pub enum Family {
    Flat,
    HalfFlat,
    Normal,
    HalfNormal,
    Cauchy,
    HalfCauchy,
    StudentT,
    Laplace,
    Logistic,
    LogNormal,
    Exponential,
    Gamma,
    InverseGamma,
    Weibull,
    Beta,
    Uniform,
    LogUniform,
    Poisson,
    NegativeBinomial,
    Bernoulli,
    BernoulliLogit,
    Binomial,
}

use Family::*;

/// Each family's name, and the names of its arguments.
pub const FAMILIES: &[(&str, Family, &[&str])] = &[
    ("flat", Flat, &[]),
    ("half_flat", HalfFlat, &[]),
    ("normal", Normal, &["mean", "sd"]),
    ("half_normal", HalfNormal, &["scale"]),
    ("cauchy", Cauchy, &["location", "scale"]),
    ("half_cauchy", HalfCauchy, &["scale"]),
    ("student_t", StudentT, &["freedom", "location", "scale"]),
    ("laplace", Laplace, &["location", "scale"]),
    ("logistic", Logistic, &["location", "scale"]),
    ("lognormal", LogNormal, &["log_mean", "log_sd"]),
    ("exponential", Exponential, &["rate"]),
    ("gamma", Gamma, &["shape", "rate"]),
    ("inverse_gamma", InverseGamma, &["shape", "scale"]),
    ("weibull", Weibull, &["shape", "scale"]),
    ("beta", Beta, &["alpha", "beta"]),
    ("uniform", Uniform, &["low", "high"]),
    ("log_uniform", LogUniform, &["low", "high"]),
    ("poisson", Poisson, &["mean"]),
    ("negative_binomial", NegativeBinomial, &["mean", "dispersion"]),
    ("bernoulli", Bernoulli, &["probability"]),
    ("bernoulli_logit", BernoulliLogit, &["log_odds"]),
    ("binomial", Binomial, &["trials", "probability"]),
];

/// The values that a continuous distribution can take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Support<R> {
    /// Any.
    Line,
    /// Those above zero.
    Positive,
    /// Those above zero, of about this scale, where zero itself is likely. Only a prior is ever given this.
    FromZero(R),
    /// Those between two bounds.
    Between(R, R),
    /// Those between two bounds, spread evenly, so that the bounds themselves are likely.
    Evenly(R, R),
    /// Those between two positive bounds, spread evenly in their logarithm.
    LogBetween(R, R),
}

/// The coordinate of the scale of a [`Support::FromZero`]. Coordinates are roots down to about 1, and logarithms below.
pub const ROOT_OF_SCALE: f64 = 100.0;

/// The coordinate of the upper bound of a [`Support::Evenly`]. Coordinates are linear to within about 1 of the bounds.
pub const EVEN_SPAN: f64 = 100.0;

impl Family {
    /// The support, or `None` for counts. `like` is any value of the evaluator.
    pub fn support<R: Real>(self, like: R, arguments: &[R]) -> Option<Support<R>> {
        Some(match self {
            Flat | Normal | Cauchy | StudentT | Laplace | Logistic => Support::Line,
            HalfFlat | HalfNormal | HalfCauchy | LogNormal | Exponential | Gamma | InverseGamma | Weibull => {
                Support::Positive
            }
            Beta => Support::Between(like.constant(0.0), like.constant(1.0)),
            Uniform => Support::Evenly(arguments[0], arguments[1]),
            LogUniform => Support::LogBetween(arguments[0], arguments[1]),
            Poisson | NegativeBinomial | Bernoulli | BernoulliLogit | Binomial => return None,
        })
    }

    /// Whether the density integrates to one.
    pub fn is_proper(self) -> bool {
        !matches!(self, Flat | HalfFlat)
    }

    /// Whether the `arguments` make no distribution, as a negative sd doesn't.
    pub fn rejects<R: Real>(self, like: R, arguments: &[R]) -> R::Mask {
        let not_positive = |index: usize| !arguments[index].above(0.0);
        let not_a_share = |index: usize| arguments[index].below(0.0) | arguments[index].above(1.0);
        match self {
            Flat | HalfFlat | BernoulliLogit => like.constant(0.0).below(0.0),
            HalfNormal | HalfCauchy | Exponential => not_positive(0),
            Normal | Cauchy | Laplace | Logistic | LogNormal => not_positive(1),
            StudentT => not_positive(0) | not_positive(2),
            Gamma | InverseGamma | Weibull | Beta => not_positive(0) | not_positive(1),
            Uniform => !arguments[0].less_than(arguments[1]),
            LogUniform => not_positive(0) | !arguments[0].less_than(arguments[1]),
            Poisson => arguments[0].below(0.0),
            NegativeBinomial => arguments[0].below(0.0) | not_positive(1),
            Bernoulli => not_a_share(0),
            Binomial => not_a_count(arguments[0]) | not_a_share(1),
        }
    }

    /// Whether `x` can't be drawn.
    pub fn excludes<R: Real>(self, x: R, arguments: &[R]) -> R::Mask {
        match (self, self.support(x, arguments)) {
            (HalfFlat | HalfNormal | HalfCauchy | Exponential, _) => x.below(0.0),
            (Beta, _) => !(x.above(0.0) & x.below(1.0)),
            (Bernoulli | BernoulliLogit, _) => not_a_count(x) | x.above(1.0),
            (Binomial, _) => not_a_count(x) | arguments[0].less_than(x),
            (_, None) => not_a_count(x),
            (_, Some(Support::Line)) => x.constant(0.0).below(0.0),
            (_, Some(Support::Positive | Support::FromZero(_))) => !x.above(0.0),
            (_, Some(Support::Between(low, high) | Support::Evenly(low, high) | Support::LogBetween(low, high))) => {
                x.less_than(low) | high.less_than(x)
            }
        }
    }

    /// The normalized log density or probability, with [`LN_ZERO`] where `x` can't be drawn.
    pub fn log_density<R: Real>(self, x: R, arguments: &[R]) -> R {
        let argument = |index: usize| arguments.get(index).copied().unwrap_or(x);
        let (a, b, c) = (argument(0), argument(1), argument(2));
        let (zero, one) = (x.constant(0.0), x.constant(1.0));
        let inside = match self {
            Flat | HalfFlat => zero,
            // The scale multiplies last, so that a sum over rows can take it outside.
            Normal => (x - a).square() * (b.recip().square() * -0.5) + -(b.ln() + HALF_LN_TAU),
            HalfNormal => Normal.log_density(x, &[zero, a]) + LN_2,
            Cauchy => -ln_1p(((x - a) / b).square()) - (b.ln() + PI.ln()),
            HalfCauchy => Cauchy.log_density(x, &[zero, a]) + LN_2,
            StudentT => ln_1p(((x - b) / c).square() / a) * ((a + 1.0) * -0.5) + (student_constant(a) - c.ln()),
            Laplace => -(x - a).abs() / b - (b.ln() + LN_2),
            Logistic => ln_logistic_slope((x - a) / b) - b.ln(),
            LogNormal => Normal.log_density(x.ln(), &[a, b]) - x.ln(),
            Exponential => a.ln() - a * x,
            Gamma => poisson_kernel(a, b * x) + a.ln() - x.ln(),
            InverseGamma => poisson_kernel(a, b / x) + a.ln() - x.ln(),
            Weibull => {
                let exponent = a * (x.ln() - b.ln());
                exponent - exponent.exp() + a.ln() - x.ln()
            }
            Beta => binomial_kernel([a, b], [x, one - x]) + (a * b / (a + b)).ln() - (x.ln() + ln_1p(-x)),
            Uniform => -(b - a).ln(),
            LogUniform => -(b / a).ln().ln() - x.ln(),
            Poisson => poisson_kernel(x, a),
            NegativeBinomial => binomial_kernel([x, b], [a / (a + b), b / (a + b)]) - ln_1p(x / b),
            Bernoulli => ln_or_zero(R::select(x.above(0.5), a, one - a)),
            BernoulliLogit => -(a * (x * -2.0 + 1.0)).at_least(0.0) - ln_1p((-a.abs()).exp()),
            Binomial => binomial_kernel([x, a - x], [b, one - b]),
        };
        R::select(self.excludes(x, arguments), x.constant(LN_ZERO), inside)
    }

    /// The centre and width of starting points, on the scale where the support is the whole line.
    ///
    /// For any interval that is the logit. A flat prior has no width to go by.
    pub fn start<R: Real>(self, like: R, arguments: &[R]) -> (R, Option<R>) {
        let argument = |index: usize| arguments.get(index).copied().unwrap_or(like);
        let (a, b, constant) = (argument(0), argument(1), |value| like.constant(value));
        // Vague priors such as gamma(0.001, 0.001) have their mass where nothing can be computed.
        let log_width = |width: R| Some(width.at_most(3.0));
        match self {
            Normal | Cauchy | Laplace | Logistic => (a, Some(b)),
            StudentT => (b, Some(argument(2))),
            HalfFlat => (constant(0.0), Some(constant(3.0))),
            HalfNormal | HalfCauchy => (a.ln() - 0.5, Some(constant(1.2))),
            LogNormal => (a, log_width(b)),
            Exponential => (-a.ln() - 0.5, Some(constant(1.2))),
            Gamma => ((a / b).ln(), log_width(a.sqrt().recip())),
            InverseGamma => ((b / a).ln(), log_width(a.sqrt().recip())),
            Weibull => (b.ln(), log_width(a.recip())),
            Beta => ((a / b).ln(), log_width((a.recip() + b.recip()).sqrt())),
            Uniform | LogUniform => (constant(0.0), Some(constant(1.7))),
            Flat | Poisson | NegativeBinomial | Bernoulli | BernoulliLogit | Binomial => (constant(0.0), None),
        }
    }
}

fn not_a_count<R: Real>(x: R) -> R::Mask {
    x.below(0.0) | x.floor().less_than(x)
}

/// ln(meanᶜ e^-mean / c!) for any count c ≥ 0, whole or not, in a form whose terms don't cancel (Loader 2000).
fn poisson_kernel<R: Real>(count: R, mean: R) -> R {
    let divisor = R::select(count.above(0.0), count, count.constant(1.0));
    let deviance = count * log_gap((mean - count) / divisor, ln_or_zero(mean / divisor).at_least(-1e20));
    -R::select(count.above(0.0), deviance, mean) - ln_factorial_rest(count)
}

/// The binomial log probability of two `counts`, whole or not, with these `shares`.
fn binomial_kernel<R: Real>(counts: [R; 2], shares: [R; 2]) -> R {
    let total = counts[0] + counts[1];
    poisson_kernel(counts[0], total * shares[0])
        + poisson_kernel(counts[1], total * shares[1])
        + ln_factorial_rest(total)
}

/// ln Γ((ν+1)/2) - ln Γ(ν/2) - ½ ln νπ.
fn student_constant<R: Real>(freedom: R) -> R {
    let half = freedom * 0.5;
    ln_factorial_rest(half + 0.5) - ln_factorial_rest(half) + (half - 0.5) * ln_1p(freedom.recip())
        - (0.5 + HALF_LN_TAU)
}
