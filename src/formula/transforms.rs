//! The maps between a sampler's unbounded coordinates and the supports of parameters.

use crate::math::Real;
use crate::math::distributions::{EVEN_SPAN, ROOT_OF_SCALE, Support};
use crate::math::elementary::{LN_ZERO, exp_m1, ln_logistic_slope, logistic, softplus};

/// The share of an evaluator's range of exponents that a positive parameter may use.
const USABLE_EXPONENTS: f64 = 0.92;

/// The value in `support` that a `coordinate` stands for, and the log of the map's slope.
///
/// A logarithm or a logit draws a posterior that reaches a bound out into a long tail. That bends every ridge which
/// ends there, and walkers stick in the bend. So where the prior makes the bound likely, they serve only close to it.
pub(super) fn constrain<R: Real>(support: Support<R>, coordinate: R) -> (R, R) {
    match support {
        Support::Line => (coordinate, coordinate.constant(0.0)),
        // Past the evaluator's range the value would stand still while its Jacobian grew, making a false mode.
        // On a graph, the exponential is zero there.
        Support::Positive => {
            let is_within = (coordinate.abs() * -USABLE_EXPONENTS.recip()).exp().above(0.0);
            (coordinate.exp(), R::select(is_within, coordinate, coordinate.constant(LN_ZERO)))
        }
        Support::FromZero(scale) => {
            let root = softplus(coordinate) * ROOT_OF_SCALE.recip();
            (scale * root.square(), (scale * (2.0 / ROOT_OF_SCALE)).ln() + root.ln() - softplus(-coordinate))
        }
        Support::Between(low, high) => {
            ((low + (high - low) * logistic(coordinate)).min(high), (high - low).ln() + ln_logistic_slope(coordinate))
        }
        // Each half is measured from its own bound. The other bound's part in it is under e⁻⁵⁰.
        Support::Evenly(low, high) => {
            let (step, is_low) = ((high - low) * EVEN_SPAN.recip(), coordinate.below(0.5 * EVEN_SPAN));
            let inward = coordinate.min(-coordinate + EVEN_SPAN);
            let distance = step * softplus(inward);
            (R::select(is_low, low + distance, high - distance), step.ln() - softplus(-inward))
        }
        Support::LogBetween(low, high) => {
            let (logarithm, ln_slope) = constrain(Support::Evenly(low.ln(), high.ln()), coordinate);
            (logarithm.exp().max(low).min(high), ln_slope + logarithm)
        }
    }
}

/// The inverse of [`constrain`], in f64. A value on its bound is taken as just inside it.
pub(super) fn unconstrain<R: Real>(support: Support<R>, value: R) -> R {
    let ln = |x: R| x.at_least(f64::MIN_POSITIVE).ln();
    let undo_softplus = |x: R| x + ln(-exp_m1(-x));
    match support {
        Support::Line => value,
        Support::Positive => ln(value),
        Support::FromZero(scale) => undo_softplus((value / scale).sqrt() * ROOT_OF_SCALE),
        Support::Between(low, high) => ln(value - low) - ln(high - value),
        Support::Evenly(low, high) => {
            let inward = undo_softplus((value - low).min(high - value) / (high - low) * EVEN_SPAN);
            R::select((value - low).less_than(high - value), inward, -inward + EVEN_SPAN)
        }
        Support::LogBetween(low, high) => unconstrain(Support::Evenly(low.ln(), high.ln()), value.ln()),
    }
}

/// The lower and the upper bound of a `support`. `like` is any value of the evaluator.
pub(super) fn bounds<R: Real>(support: Support<R>, like: R) -> [R; 2] {
    match support {
        Support::Line => [f64::MIN, f64::MAX].map(|bound| like.constant(bound)),
        Support::Positive | Support::FromZero(_) => [0.0, f64::MAX].map(|bound| like.constant(bound)),
        Support::Between(low, high) | Support::Evenly(low, high) | Support::LogBetween(low, high) => [low, high],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_map_has_its_inverse_and_the_slope_that_differences_give() {
        let wide = [-6.0, -0.3, 2.0, 49.9999, 50.0, 71.0, 99.0, 106.0];
        for (support, coordinates) in [
            (Support::Line, &wide[..]),
            (Support::Positive, &wide),
            (Support::FromZero(3.0), &wide),
            (Support::Between(0.0, 1.0), &wide[..3]),
            (Support::Evenly(-2.0, 5.0), &wide),
            (Support::LogBetween(0.1, 1e4), &wide),
        ] {
            for &coordinate in coordinates {
                let (value, ln_slope) = constrain(support, coordinate);
                let slope = (constrain(support, coordinate + 1e-4).0 - constrain(support, coordinate - 1e-4).0) / 2e-4;
                assert!((slope.ln() - ln_slope).abs() < 1e-5, "{support:?} at {coordinate}");
                assert!((unconstrain(support, value) - coordinate).abs() < 1e-5, "{support:?} at {coordinate}");
            }
        }
    }
}
