//! Delay laws, as the integral of their distribution function over time.

use crate::math::Real;
use crate::math::special::{ln_factorial_rest, log_gap, mills_ratio};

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
/// Once the density has fallen by this many nats past its mode, every delay counts as over.
const NEGLIGIBLE_NATS: f64 = 12.5;
/// A log below minus this is squeezed into a further [`SQUEEZE_ROOM`], to stay within f32.
const SQUEEZE_FROM: f64 = 64.0;
const SQUEEZE_ROOM: f64 = 8.0;

/// A time since induction, with its logarithm, which is data and so worth computing only once.
#[derive(Clone, Copy)]
pub struct Moment<R> {
    /// The time, zero or more.
    pub time: R,
    /// Its logarithm, or any finite value at time zero.
    pub ln_time: R,
}

/// A gamma delay, with all that doesn't depend on the time worked out.
///
/// The incomplete gamma function usually needs a series, a continued fraction and an expansion,
/// each with a loop that SIMD lanes would leave at different times. Here four steps of its
/// recurrence raise any shape to where Temme's uniform expansion alone is good to 1e-6.
#[derive(Clone, Copy)]
pub struct GammaDelay<R> {
    mean: R,
    raised_shape: R,
    root_shape: R,
    /// λ, the time over the raised law's mean, per unit of time.
    pace: R,
    ln_pace: R,
    ln_scale: R,
    mills_weight: R,
    temme: [R; TEMME.len()],
    recurrence: [R; 2],
    all_over: R,
}

impl<R: Real> GammaDelay<R> {
    /// The law with this shape and mean, given as logarithms.
    #[inline(always)]
    pub fn new(ln_shape: R, ln_mean: R) -> Self {
        let (ln_shape, ln_mean) = (ln_shape.within(14.0), ln_mean.within(30.0));
        let (shape, mean) = (ln_shape.exp(), ln_mean.exp());
        let raised_shape = shape + 4.0;
        let (inverse, root_shape) = (raised_shape.recip(), raised_shape.sqrt());
        let pace = shape * inverse / mean;

        // The backward recurrence of Gil, Segura and Temme (2012).
        let mut temme = [shape; TEMME.len()];
        for power in (0..TEMME.len()).rev() {
            temme[power] = match temme.get(power + 2) {
                Some(&higher) => higher * inverse * (power + 2) as f64 + TEMME[power],
                None => shape.constant(TEMME[power]),
            };
        }
        let nats = inverse * NEGLIGIBLE_NATS;
        Self {
            mean,
            raised_shape,
            root_shape,
            pace,
            ln_pace: pace.ln(),
            ln_scale: ln_mean - ln_shape - ln_factorial_rest(raised_shape),
            mills_weight: (temme[1] * inverse + 1.0) * root_shape,
            temme,
            recurrence: [(shape + 2.0) * (shape + 3.0) * inverse * inverse, (shape + 3.0) * inverse * 2.0],
            all_over: ((nats * 2.0).sqrt() + nats * 0.8 + 1.0) / pace,
        }
    }

    /// The integral of the distribution function from time zero to `moment`.
    #[inline(always)]
    pub fn integral(&self, moment: Moment<R>) -> R {
        let lambda = moment.time * self.pace;
        let tail = R::branch(
            moment.time.less_than(self.all_over),
            #[inline(always)]
            || self.tail(lambda, moment.ln_time + self.ln_pace),
            #[inline(always)]
            || lambda.constant(0.0),
        );
        (moment.time - self.mean).only_if(lambda.above(1.0)) + tail
    }

    /// κ, the integral over an interval, from [`Self::integral`] at its two ends.
    #[inline(always)]
    pub fn exposure(&self, [start, end]: [R; 2], [integral_to_start, integral_to_end]: [R; 2]) -> R {
        // Late in a long trace the difference of integrals would lose digits.
        R::select(start.less_than(self.all_over), (integral_to_end - integral_to_start).at_least(1e-37), end - start)
    }

    /// The integral up to λ = 1, and beyond that its excess over time − mean.
    #[inline(always)]
    fn tail(&self, lambda: R, ln_lambda: R) -> R {
        let excess = lambda - 1.0;
        let gap = log_gap(excess, ln_lambda).at_least(0.0);
        let distance = (gap + gap).sqrt();
        let is_late = lambda.above(1.0);
        let eta = R::select(is_late, distance, -distance).within(MAX_ETA);

        let mut series = self.temme[TEMME.len() - 1];
        for power in (0..TEMME.len() - 1).rev() {
            series = series.mul_add(eta, self.temme[power]);
        }
        let mills = self.mills_weight * mills_ratio(distance * self.root_shape);
        let signed_tail = R::select(is_late, -mills, mills) - series;
        let raised_part = (self.raised_shape * excess + 4.0).mul_add(signed_tail, self.raised_shape);
        let terms =
            (raised_part * lambda + 3.0).mul_add(lambda, self.recurrence[1]).mul_add(lambda, self.recurrence[0]);

        let exponent = self.ln_scale - ln_lambda * 4.0 - self.raised_shape * gap;
        let depth = (-exponent - SQUEEZE_FROM).at_least(0.0);
        let squeezed = exponent.at_least(-SQUEEZE_FROM) - depth / (depth + SQUEEZE_ROOM) * SQUEEZE_ROOM;
        squeezed.exp() * (lambda * terms)
    }
}
