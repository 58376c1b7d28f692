//! The tails of a gamma law, with no loop that depends on the argument.
//!
//! The incomplete gamma function usually needs a series, a continued fraction and an expansion,
//! each with a loop that SIMD lanes would leave at different times. Here four steps of its
//! recurrence raise any shape to where Temme's uniform expansion alone is good to 1e-6.

use super::Real;
use super::special::{ln_factorial_rest, log_gap, mills_ratio, squeezed_exp};

/// Taylor coefficients of η/(λ − 1) from the first power on, where η²/2 = λ − 1 − ln λ.
const TEMME: [f64; 8] = [
    -1.0 / 3.0,
    1.0 / 12.0,
    -2.0 / 135.0,
    1.0 / 864.0,
    1.0 / 2835.0,
    -139.0 / 777_600.0,
    1.0 / 25515.0,
    -571.0 / 261_273_600.0,
];
/// The series in η diverges beyond 3.5, where its weight is already negligible.
const MAX_ETA: f64 = 3.0;
/// Once the density has fallen by this many nats past its mode, the upper tail counts as empty.
const NEGLIGIBLE_NATS: f64 = 12.5;

/// A gamma law of rate 1. Its argument x is given as λ = x / `raised_shape`.
#[derive(Clone, Copy)]
pub struct IncompleteGamma<R> {
    /// The shape plus 4.
    pub raised_shape: R,
    /// The λ beyond which the upper tail is negligible.
    pub all_over: R,
    root_shape: R,
    ln_weight: R,
    mills_weight: R,
    temme: [R; TEMME.len()],
    lowering: [R; 3],
}

/// The law at one x. Each value is multiplied by the weight that the law was made with.
#[derive(Clone, Copy)]
pub struct Tails<R> {
    /// The distribution function, less 1 where λ > 1.
    pub probability: R,
    /// Its integral from 0 to x, less x − shape where λ > 1.
    pub integral: R,
    /// The density of the law whose shape is one higher.
    pub next_density: R,
}

impl<R: Real> IncompleteGamma<R> {
    /// The law of this `shape`, weighted by e to the `ln_weight`.
    #[inline(always)]
    pub fn new(shape: R, ln_weight: R) -> Self {
        let raised_shape = shape + 4.0;
        let (inverse, root_shape) = (raised_shape.recip(), raised_shape.sqrt());

        // The backward recurrence of Gil, Segura and Temme (2012).
        let mut temme = [shape; TEMME.len()];
        for power in (0..TEMME.len()).rev() {
            temme[power] = match temme.get(power + 2) {
                Some(&higher) => higher * inverse * (power + 2) as f64 + TEMME[power],
                None => shape.constant(TEMME[power]),
            };
        }
        let nats = inverse * NEGLIGIBLE_NATS;
        let once = (shape + 3.0) * inverse;
        let twice = once * (shape + 2.0) * inverse;
        Self {
            raised_shape,
            all_over: (nats * 2.0).sqrt() + nats * 0.8 + 1.0,
            root_shape,
            ln_weight: ln_weight - ln_factorial_rest(raised_shape),
            mills_weight: (temme[1] * inverse + 1.0) * root_shape,
            temme,
            lowering: [once, twice, twice * (shape + 1.0) * inverse],
        }
    }

    /// The tails at `lambda`, or zeros where they aren't `needed`.
    #[inline(always)]
    pub fn tails(&self, lambda: R, ln_lambda: R, needed: R::Mask) -> Tails<R> {
        let lambda = lambda.at_most(1e5);
        let excess = lambda - 1.0;
        let gap = log_gap(excess, ln_lambda).at_least(0.0);
        let signed_tail = R::branch(
            needed,
            #[inline(always)]
            || self.raised_tail(gap, lambda.above(1.0)),
            #[inline(always)]
            || lambda.constant(0.0),
        );
        let scale = R::branch(
            needed,
            #[inline(always)]
            || squeezed_exp(self.ln_weight - ln_lambda * 4.0 - self.raised_shape * gap),
            #[inline(always)]
            || lambda.constant(0.0),
        );
        let [once, twice, thrice] = self.lowering;
        let raised_part = (self.raised_shape * excess + 4.0).mul_add(signed_tail, self.raised_shape);
        let integral = (raised_part * lambda + 3.0).mul_add(lambda, once + once).mul_add(lambda, twice);
        let probability = (signed_tail * lambda + 1.0).mul_add(lambda, once).mul_add(lambda, twice);
        Tails {
            probability: scale * probability.mul_add(lambda, thrice),
            integral: scale * (lambda * integral),
            next_density: scale * thrice,
        }
    }

    /// The raised law's nearer tail over its next density, negative for the upper tail.
    #[inline(always)]
    fn raised_tail(&self, gap: R, is_late: R::Mask) -> R {
        let distance = (gap + gap).sqrt();
        let eta = R::select(is_late, distance, -distance).within(MAX_ETA);
        let mut series = self.temme[TEMME.len() - 1];
        for power in (0..TEMME.len() - 1).rev() {
            series = series.mul_add(eta, self.temme[power]);
        }
        let mills = self.mills_weight * mills_ratio(distance * self.root_shape);
        R::select(is_late, -mills, mills) - series
    }
}
