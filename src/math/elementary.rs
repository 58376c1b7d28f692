//! Everyday functions, built from the few that every evaluator has.

use std::f64::consts::PI;

use super::Real;
use super::special::{HALF_LN_TAU, exp_gap, ln_factorial_rest, mills_ratio, polynomial};

/// The log of zero. It is finite so that it can be added up, and multiplied by zero.
pub const LN_ZERO: f64 = -1e30;

/// ln x, with [`LN_ZERO`] for x ≤ 0.
#[inline(always)]
pub fn ln_or_zero<R: Real>(x: R) -> R {
    R::select(x.above(0.0), x.ln(), x.constant(LN_ZERO))
}

/// ln(1 + x), for x > -1.
#[inline(always)]
pub fn ln_1p<R: Real>(x: R) -> R {
    (x + 1.0).ln_with_excess(x)
}

/// eˣ - 1.
#[inline(always)]
pub fn exp_m1<R: Real>(x: R) -> R {
    R::select(x.abs().below(0.5), x + exp_gap(x), x.exp() - 1.0)
}

/// ln(eᵃ + eᵇ), in one piece: a mixture spends most of its time here.
#[inline(always)]
pub(super) fn ln_sum_of_exps<R: Real>(a: R, b: R) -> R {
    // ln(1 + r) = 2 atanh(r/(2 + r)), whose argument is at most a third.
    const ATANH: [f64; 7] = [2.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0, 2.0 / 11.0, 2.0 / 13.0];
    // The bound changes nothing that f32 can hold, and keeps slow subnormal numbers out.
    let ratio = (-(a - b).abs()).at_least(-30.0).exp();
    let s = ratio / (ratio + 2.0);
    s.mul_add(polynomial(s.square(), ATANH), a.max(b))
}

/// 1/(1 + e⁻ˣ).
#[inline(always)]
pub fn logistic<R: Real>(x: R) -> R {
    let small = (-x.abs()).exp();
    R::select(x.below(0.0), small, x.constant(1.0)) / (small + 1.0)
}

/// ln(1 + eˣ).
#[inline(always)]
pub fn softplus<R: Real>(x: R) -> R {
    x.at_least(0.0) + ln_1p((-x.abs()).exp())
}

/// ln of the slope of [`logistic`].
#[inline(always)]
pub fn ln_logistic_slope<R: Real>(x: R) -> R {
    -x.abs() - ln_1p((-x.abs()).exp()) * 2.0
}

/// ln Γ(x), for x > 0.
#[inline(always)]
pub fn ln_gamma<R: Real>(x: R) -> R {
    ln_factorial_rest(x) + (x - 1.0) * x.ln() - x
}

/// The standard normal distribution function.
#[inline(always)]
pub fn normal_cdf<R: Real>(z: R) -> R {
    let tail = (z.square() * -0.5 - HALF_LN_TAU).exp() * mills_ratio(z.abs());
    R::select(z.below(0.0), tail, -tail + 1.0)
}

/// The sine and cosine of an angle from -½ to ½ of a turn. WGSL's own may be off by 5e-4.
#[inline(always)]
pub fn sine_and_cosine_of_turns<R: Real>(turns: R) -> [R; 2] {
    const SINE: [f64; 6] = [1.0, -1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362_880.0, -1.0 / 39_916_800.0];
    const COSINE: [f64; 7] =
        [1.0, -0.5, 1.0 / 24.0, -1.0 / 720.0, 1.0 / 40320.0, -1.0 / 3_628_800.0, 1.0 / 479_001_600.0];
    let half_angle = turns * PI;
    let sine = half_angle * polynomial(half_angle.square(), SINE);
    let cosine = polynomial(half_angle.square(), COSINE);
    [sine * cosine * 2.0, (cosine - sine) * (cosine + sine)]
}
