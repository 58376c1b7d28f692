//! Special functions, arranged so that f32 loses no digits to cancellation.

use super::Real;

/// ½ ln 2π.
pub const HALF_LN_TAU: f64 = 0.918_938_533_204_672_7;

/// The polynomial with these coefficients, constant term first.
#[inline(always)]
pub fn polynomial<R: Real, const N: usize>(x: R, coefficients: [f64; N]) -> R {
    let mut value = x.constant(coefficients[N - 1]);
    for power in (0..N - 1).rev() {
        value = value.mul_add(x, x.constant(coefficients[power]));
    }
    value
}

/// The series of ln(1 + excess) = 2 atanh(s), as 2s and the rest. For excess in -0.3..0.42.
#[inline(always)]
fn atanh_series<R: Real>(excess: R) -> (R, R) {
    let s = excess / (excess + 2.0);
    let square = s * s;
    (s, s * square * polynomial(square, [2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0]))
}

/// ln(1 + excess), for excess in -0.3..0.42.
#[inline(always)]
pub fn ln_near_one<R: Real>(excess: R) -> R {
    let (s, rest) = atanh_series(excess);
    s + s + rest
}

/// excess - ln(1 + excess), given that logarithm. Near zero the logarithm is not used.
#[inline(always)]
pub fn log_gap<R: Real>(excess: R, logarithm: R) -> R {
    let (s, rest) = atanh_series(excess.at_least(-0.3));
    R::select(excess.abs().below(0.3), excess * s - rest, excess - logarithm)
}

/// eˣ - 1 - x.
#[inline(always)]
pub fn exp_gap<R: Real>(x: R) -> R {
    let series = [1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0, 1.0 / 5040.0, 1.0 / 40320.0];
    R::select(x.abs().below(0.5), x * x * polynomial(x, series), x.at_most(60.0).exp() - 1.0 - x)
}

/// ln x! - x ln x + x, for x ≥ 0: what is left of ln x! once the terms that cancel are gone.
#[inline(always)]
pub fn ln_factorial_rest<R: Real>(x: R) -> R {
    // Stirling's series is good to 3e-9 from 4 up.
    let small = x.below(4.0);
    let raised = R::select(small, x + 4.0, x);
    let inverse = raised.recip();
    let series = inverse * polynomial(inverse * inverse, [1.0 / 12.0, -1.0 / 360.0, 1.0 / 1260.0, -1.0 / 1680.0]);
    let ln_raised = raised.ln();
    let lowering = R::branch(
        small,
        #[inline(always)]
        || {
            let x = x.at_most(4.0);
            let factors = (x + 1.0) * (x + 2.0) * (x + 3.0) * raised;
            raised * ln_raised - x * x.at_least(1e-30).ln() - factors.ln() - 4.0
        },
        #[inline(always)]
        || x.constant(0.0),
    );
    ln_raised * 0.5 + series + lowering + HALF_LN_TAU
}

/// The normal law's upper tail over its density, for z ≥ 0.
#[inline(always)]
pub fn mills_ratio<R: Real>(z: R) -> R {
    // A minimax fit in 1/(1 + z/4) over all z ≥ 0, with a relative error of 4e-8.
    const FIT: [f64; 10] = [
        0.249_999_991_5,
        0.250_002_159_5,
        0.234_285_408_9,
        0.204_548_663_2,
        0.147_828_742_8,
        0.159_670_147_2,
        -0.079_504_383_52,
        0.239_626_765_5,
        -0.202_729_603_9,
        0.049_586_203_63,
    ];
    let s = z.constant(4.0) / (z + 4.0);
    s * polynomial(s, FIT)
}

/// eˣ, with exponents below −64 squeezed into −72..−64, so that the result keeps falling within f32.
#[inline(always)]
pub fn squeezed_exp<R: Real>(x: R) -> R {
    const FROM: f64 = 64.0;
    const ROOM: f64 = 8.0;
    let depth = (-x - FROM).at_least(0.0);
    (x.at_least(-FROM) - depth / (depth + ROOM) * ROOM).exp()
}

/// (1 − e⁻ˣ)/x, the average of e⁻ᵗ from 0 to x ≥ 0.
#[inline(always)]
pub fn average_decay<R: Real>(x: R) -> R {
    R::branch(
        x.below(0.25),
        #[inline(always)]
        || polynomial(x, [1.0, -1.0 / 2.0, 1.0 / 6.0, -1.0 / 24.0, 1.0 / 120.0, -1.0 / 720.0]),
        #[inline(always)]
        || (-(-x).exp() + 1.0) / x.at_least(0.25),
    )
}

/// ln x!, for x ≥ 0. It loses digits for a large x, where [`ln_factorial_rest`] doesn't.
#[inline(always)]
pub fn ln_factorial<R: Real>(x: R) -> R {
    ln_factorial_rest(x) + x * (x.at_least(1e-30).ln() - 1.0)
}
