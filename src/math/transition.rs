//! The chance that survivors and arrivals add up to a count: a binomial count plus a Poisson one.

use super::Real;
use super::special::{HALF_LN_TAU, ln_factorial};

/// Below this variance of the tilted law, the saddle point is off by more than 1e-5.
const FEW_EVENTS: f64 = 16.0;
/// Enough for a sum that starts at the nearer end of the survivors' range.
const TERMS: u32 = 20;

/// A count at two times.
#[derive(Clone, Copy)]
pub struct Transition<R> {
    /// The earlier count.
    pub before: R,
    /// The later count.
    pub after: R,
    /// The logs of the factorials in the terms with the most survivors and with none.
    pub ln_ways: [R; 2],
}

impl Transition<f64> {
    /// Works out the part that depends on the counts alone.
    pub fn new(before: f64, after: f64) -> Self {
        let most = ln_factorial(before) - ln_factorial(before.min(after)) - ln_factorial((after - before).abs());
        Self { before, after, ln_ways: [most, -ln_factorial(after)] }
    }
}

impl<R: Real> Transition<R> {
    /// The log probability that Binomial(before, `survival`) + Poisson(`arrivals`) is the later count.
    ///
    /// `loss` is 1 − `survival`, which f32 can't recover. An impossible count gets a finite, very low value.
    #[inline(always)]
    pub fn log_probability(self, survival: R, loss: R, arrivals: R) -> R {
        let Self { before, after, .. } = self;
        let step = after - before;
        let (survival, loss) = (survival.at_least(1e-15), loss.at_least(1e-20));
        let arrivals = arrivals.max(step.at_least(1.0) * 1e-36);

        // The tilt that makes the later count the mean solves a quadratic. Each root's form avoids cancellation.
        let (lost_arrivals, is_by_product) = (arrivals * loss, (arrivals * loss - step * survival).above(0.0));
        let linear = lost_arrivals - step * survival;
        let sum = linear.mul_add(linear, lost_arrivals * survival * after * 4.0).sqrt() + linear.abs();
        let numerator = R::select(is_by_product, after * loss * 2.0, sum);
        let tilt = (numerator / R::select(is_by_product, sum, survival * arrivals * 2.0).at_least(1e-37))
            .at_least(1e-30)
            .at_most(1e37);
        let normalizer = survival.mul_add(tilt, loss).recip();
        let (surviving, dying, arrived) = (survival * tilt * normalizer, loss * normalizer, arrivals * tilt);
        let variance = (before * surviving).mul_add(dying, arrived);

        R::branch(
            variance.below(FEW_EVENTS),
            #[inline(always)]
            || {
                R::branch(
                    (before * surviving).less_than((before * dying).min(arrived)),
                    #[inline(always)]
                    || self.sum_from_no_survivors(survival, loss, arrivals),
                    #[inline(always)]
                    || self.sum_from_most_survivors(survival, loss, arrivals),
                )
            },
            #[inline(always)]
            || {
                let exponent = self.tilted_exponent(survival, loss, arrivals, tilt);
                exponent + saddle_point_factor(variance, arrived, [surviving, dying])
            },
        )
    }

    /// Each term has one more death and one more arrival. The sum is kept as one fraction, scaled to fit f32.
    #[inline(always)]
    fn sum_from_most_survivors(self, survival: R, loss: R, arrivals: R) -> R {
        let (survivors, size) = (self.before.min(self.after), (self.after - self.before).abs());
        let unit = ((size + 1.0) * 64.0).recip();
        let odds = loss * arrivals * unit / survival;
        let (mut numerator, mut denominator) = (size.constant(1.0), size.constant(1.0));
        for term in (1..TERMS + 1).rev() {
            let term = f64::from(term);
            denominator = denominator * ((size + term) * (unit * term));
            numerator = numerator.mul_add((survivors - (term - 1.0)).at_least(0.0) * odds, denominator);
        }
        let falls = self.after.less_than(self.before);
        let ln_change = R::select(falls, loss, arrivals).ln_with_excess(R::select(falls, -survival, arrivals - 1.0));
        survivors * survival.ln_with_excess(-loss) + size * ln_change - arrivals
            + (self.ln_ways[0] + (numerator / denominator).ln())
    }

    #[inline(always)]
    fn sum_from_no_survivors(self, survival: R, loss: R, arrivals: R) -> R {
        let odds = survival / (loss * arrivals).at_least(1e-30);
        let mut sum = odds.constant(1.0);
        for term in (1..TERMS + 1).rev() {
            let term = f64::from(term);
            let pairs = (self.before - (term - 1.0)).at_least(0.0) * (self.after - (term - 1.0)).at_least(0.0);
            sum = sum * (pairs * odds * term.recip()) + 1.0;
        }
        self.before * loss.ln_with_excess(-survival) + self.after * arrivals.ln() - arrivals
            + (self.ln_ways[1] + sum.ln())
    }

    /// The cumulant function at the tilt, less its tangent, in terms no larger than the rarer fate's count.
    #[inline(always)]
    fn tilted_exponent(self, survival: R, loss: R, arrivals: R, tilt: R) -> R {
        let (excess, most_survive) = (tilt - 1.0, survival.above(0.5));
        let shift = excess * R::select(most_survive, -loss / tilt, survival);
        let count = R::select(most_survive, self.after - self.before, self.after);
        self.before * (shift + 1.0).ln_with_excess(shift) + (arrivals * excess - count * tilt.ln_with_excess(excess))
    }
}

/// The log of the normal factor, with two corrections from the tilted law's cumulants (Daniels 1954).
#[inline(always)]
fn saddle_point_factor<R: Real>(variance: R, arrived: R, [surviving, dying]: [R; 2]) -> R {
    let inverse = variance.recip();
    let (poisson, spread) = (arrived * inverse, surviving * dying);
    let binomial = -poisson + 1.0;
    let skew = binomial * (dying - surviving);
    // The third to sixth cumulants, each over the variance.
    let third = poisson + skew;
    let fourth = binomial * spread * -6.0 + 1.0;
    let fifth = third - skew * spread * 12.0;
    let sixth = binomial * spread * (spread * 120.0 - 30.0) + 1.0;
    let square = third.square();
    let first = fourth * (1.0 / 8.0) - square * (5.0 / 24.0);
    let second =
        (fourth.square() * 4.0 - sixth + third * fifth * 7.0 + square * (square * 15.0 - fourth * 25.0)) * (1.0 / 48.0);
    second.mul_add(inverse, first) * inverse - variance.ln() * 0.5 - HALF_LN_TAU
}
