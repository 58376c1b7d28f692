//! Log probabilities of counts. An impossible count gets a finite, very low value.

use super::Real;
use super::special::{HALF_LN_TAU, ln_factorial_rest, log_gap, polynomial};

/// A mean is raised to this share of its count, so that their ratio fits in f32.
const SMALLEST_RATIO: f64 = 1e-37;

/// The Poisson log probability of `count` at `mean`, less its largest value over all means.
#[inline(always)]
pub fn log_poisson_shortfall<R: Real>(count: R, mean: R) -> R {
    let divisor = count.at_least(1.0);
    let ratio = (mean / divisor).at_least(SMALLEST_RATIO);
    -R::select(count.below(0.5), mean, count * log_gap((mean - count) / divisor, ratio.ln()))
}

/// The Poisson log probability of `count` at `mean`.
#[inline(always)]
pub fn log_poisson<R: Real>(count: R, mean: R) -> R {
    log_poisson_shortfall(count, mean) - ln_factorial_rest(count)
}

/// The log probability that a Poisson count of mean `births`, less one of mean `deaths`, is `step`.
#[inline(always)]
pub fn log_skellam<R: Real>(step: R, births: R, deaths: R) -> R {
    let falls = step.below(0.0);
    let (lead, trail) = (R::select(falls, deaths, births), R::select(falls, births, deaths));
    let size = step.abs();
    let events_squared = size.mul_add(size, lead * trail * 4.0);
    R::branch(
        events_squared.below(FEW_EVENTS * FEW_EVENTS),
        #[inline(always)]
        || skellam_series(size, lead, trail),
        #[inline(always)]
        || skellam_saddle_point(size, lead, trail, events_squared.sqrt()),
    )
}

/// Below this many likely births and deaths, the saddle point is off by more than 1e-5.
const FEW_EVENTS: f64 = 8.0;

/// Sums over the number of trailing events, as one fraction.
#[inline(always)]
fn skellam_series<R: Real>(size: R, lead: R, trail: R) -> R {
    const TERMS: u32 = 12;
    let product = lead * trail;
    let (mut numerator, mut denominator) = (size.constant(1.0), size.constant(1.0));
    for trailing in (1..TERMS + 1).rev() {
        denominator = denominator * ((size + f64::from(trailing)) * f64::from(trailing));
        numerator = numerator.mul_add(product, denominator);
    }
    for factor in 2..FEW_EVENTS as u32 {
        let factor = f64::from(factor);
        denominator = R::select(size.below(factor), denominator, denominator * factor);
    }
    size * lead.at_least(SMALLEST_RATIO).ln() + (numerator / denominator).ln() - lead - trail
}

/// Debye's uniform expansion of the Bessel function, to four terms of its logarithm.
///
/// The exponent is written in terms of the step's distance from its mean, because its usual
/// terms are as large as the counts and cancel.
#[inline(always)]
fn skellam_saddle_point<R: Real>(size: R, lead: R, trail: R, events: R) -> R {
    let surprise = size - (lead - trail);
    let extra_events = surprise * ((size + (lead - trail)) / (events + lead + trail));
    let twice_leading = size + events;
    let half_over_lead = (lead + lead).max(twice_leading * SMALLEST_RATIO).recip();
    let ln_tilt = (twice_leading * half_over_lead).ln_with_excess((extra_events + surprise) * half_over_lead);

    let inverse = events.recip();
    let q = (size * inverse).square();
    let first = polynomial(q, [1.0 / 8.0, -5.0 / 24.0]);
    let second = polynomial(q, [1.0 / 16.0, -6.0 / 16.0, 5.0 / 16.0]);
    let third = polynomial(q, [25.0 / 384.0, -531.0 / 640.0, 221.0 / 128.0, -1105.0 / 1152.0]);
    let fourth = polynomial(q, [13.0 / 128.0, -71.0 / 32.0, 531.0 / 64.0, -339.0 / 32.0, 565.0 / 128.0]);
    let correction = fourth.mul_add(inverse, third).mul_add(inverse, second).mul_add(inverse, first) * inverse;
    extra_events - size * ln_tilt + (correction - events.ln() * 0.5 - HALF_LN_TAU)
}
