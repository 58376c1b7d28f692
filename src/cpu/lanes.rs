//! The SIMD evaluator: sixteen f32 values, in as many registers as the processor needs for them.

use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E};
use std::ops::{Add, BitXor, Div, Mul, Neg, Sub};

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16, mask32x16, u32x16};

use crate::kernel::{Row, TILE};
use crate::math::special::{ln_near_one, polynomial};
use crate::math::{LARGEST_BATCH, Real, Word, fold, fold_while};

const IS_X86: bool = cfg!(any(target_arch = "x86", target_arch = "x86_64"));

/// One f32 for each walker of a tile.
#[derive(Clone, Copy)]
pub struct Lanes<S: Simd>(f32x16<S>);

/// One word for each walker of a tile.
#[derive(Clone, Copy)]
pub struct Words<S: Simd>(pub(super) u32x16<S>);

impl<S: Simd> Lanes<S> {
    /// The same value in every lane.
    #[inline(always)]
    pub fn splat(simd: S, value: f32) -> Self {
        Self(f32x16::splat(simd, value))
    }

    /// Loads a row.
    #[inline(always)]
    pub fn load(simd: S, row: &Row) -> Self {
        Self(f32x16::load_array_ref(simd, &row.0))
    }

    /// The values as a row.
    #[inline(always)]
    pub fn to_row(self) -> Row {
        Row(self.0.to_array())
    }

    /// Whether `mask` holds in any lane.
    #[inline(always)]
    pub fn any(mask: mask32x16<S>) -> bool {
        mask.any_true()
    }

    /// Stands in for the side of a branch on `mask` that no lane takes.
    #[inline(always)]
    pub(super) fn unused(mask: mask32x16<S>) -> Self {
        Self::splat(mask.token(), 0.0)
    }

    #[inline(always)]
    pub(super) fn to_indices(self) -> [u32; TILE] {
        self.0.to_int::<i32x16<S>>().cast_unsigned().to_array()
    }

    /// x86's instruction gives `other` if either is NaN, so a clamp turns NaN into its bound. NEON's gives NaN.
    #[inline(always)]
    fn min_as_on_x86(self, other: Self) -> Self {
        Self::select(self.less_than(other), self, other)
    }

    #[inline(always)]
    fn max_as_on_x86(self, other: Self) -> Self {
        Self::select(other.less_than(self), self, other)
    }

    /// Splits a positive value into a power of two and a factor between √½ and √2, less one.
    #[inline(always)]
    fn split_exponent(self) -> (Self, Self) {
        let origin = FRAC_1_SQRT_2.to_bits();
        let shifted = self.0.to_bits() - origin;
        let exponent = (shifted.cast_signed() >> 23).to_float();
        (Self(exponent), Self(f32x16::from_bits((shifted & 0x007f_ffff) + origin)) - 1.0)
    }
}

macro_rules! operator {
    ($trait:ident, $method:ident) => {
        impl<S: Simd> $trait for Lanes<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0))
            }
        }

        impl<S: Simd> $trait<f64> for Lanes<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                Self(self.0.$method(other as f32))
            }
        }
    };
}

operator!(Add, add);
operator!(Sub, sub);
operator!(Mul, mul);
operator!(Div, div);

impl<S: Simd> Neg for Lanes<S> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl<S: Simd> Real for Lanes<S> {
    type Mask = mask32x16<S>;
    type Word = Words<S>;
    type Index = usize;
    type Array = Vec<Self>;
    const BATCH: usize = if S::f32s::LEN == TILE { LARGEST_BATCH } else { LARGEST_BATCH / 2 };

    #[inline(never)]
    fn out_of_line<T>(self, work: impl FnOnce() -> T) -> T {
        self.0.simd.vectorize(work)
    }

    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        Self::splat(self.0.simd, value as f32)
    }

    #[inline(always)]
    fn to_index(self) -> usize {
        self.0[0] as i32 as usize
    }

    #[inline(always)]
    fn uniform(bits: Words<S>) -> Self {
        (Self((bits.0 >> 9).cast_signed().to_float()) + 0.5) * (1.0 / f64::from(1 << 23))
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(self.0.mul_add(factor.0, addend.0))
    }

    #[inline(always)]
    fn exp(self) -> Self {
        // ln 2 in two parts, the first short enough that its multiples are exact.
        const LN_2_HIGH: f64 = 355.0 / 512.0;
        const LN_2_LOW: f64 = std::f64::consts::LN_2 - LN_2_HIGH;
        // Adding this rounds to a whole number and leaves it in the low bits.
        const ROUNDER: f64 = (3 << 22) as f64;
        let x = self.within(Self::EXP_RANGE);
        let rounded = x.mul_add(x.constant(f64::from(LOG2_E)), x.constant(ROUNDER));
        let power = rounded - ROUNDER;
        let rest = power.mul_add(x.constant(-LN_2_LOW), power.mul_add(x.constant(-LN_2_HIGH), x));
        let series = [1.0, 1.0, 0.5, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0, 1.0 / 5040.0];
        polynomial(rest, series) * Self(f32x16::from_bits((rounded.0.to_bits() + 127) << 23))
    }

    #[inline(always)]
    fn exp_or_zero(self) -> Self {
        self.exp().only_if(self.above(-Self::EXP_RANGE))
    }

    #[inline(always)]
    fn ln(self) -> Self {
        let (power, excess) = self.split_exponent();
        power.mul_add(self.constant(std::f64::consts::LN_2), ln_near_one(excess))
    }

    #[inline(always)]
    fn ln_with_excess(self, excess: Self) -> Self {
        let (power, rounded_excess) = self.split_exponent();
        let excess = Self::select(power.0.simd_eq(0.0), excess, rounded_excess);
        power.mul_add(self.constant(std::f64::consts::LN_2), ln_near_one(excess))
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        Self(self.0.sqrt())
    }

    #[inline(always)]
    fn abs(self) -> Self {
        Self(self.0.abs())
    }

    #[inline(always)]
    fn floor(self) -> Self {
        Self(self.0.floor())
    }

    #[inline(always)]
    fn min(self, other: Self) -> Self {
        if IS_X86 { Self(self.0.min(other.0)) } else { self.min_as_on_x86(other) }
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        if IS_X86 { Self(self.0.max(other.0)) } else { self.max_as_on_x86(other) }
    }

    #[inline(always)]
    fn less_than(self, other: Self) -> Self::Mask {
        self.0.simd_lt(other.0)
    }

    #[inline(always)]
    fn is_nan(self) -> Self::Mask {
        self.0.is_nan()
    }

    #[inline(always)]
    fn select(mask: Self::Mask, if_true: Self, if_false: Self) -> Self {
        Self(mask.select(if_true.0, if_false.0))
    }

    #[inline(always)]
    fn branch(mask: Self::Mask, if_true: impl FnOnce() -> Self, if_false: impl FnOnce() -> Self) -> Self {
        let unused = Self::unused(mask);
        let if_true = if mask.any_true() { if_true() } else { unused };
        let if_false = if mask.any_false() { if_false() } else { unused };
        Self::select(mask, if_true, if_false)
    }

    #[inline(always)]
    fn fold<const N: usize>(
        count: usize,
        start: [Self; N],
        body: impl FnMut(usize, [Self; N]) -> [Self; N],
    ) -> [Self; N] {
        fold(count, start, body)
    }

    #[inline(always)]
    fn fold_while<const N: usize>(
        most: usize,
        start: [Self; N],
        body: impl FnMut(usize, [Self; N]) -> ([Self; N], Self::Mask),
    ) -> [Self; N] {
        fold_while(most, start, body, Self::any)
    }

    #[inline(always)]
    fn zeros(self, length: usize) -> Vec<Self> {
        vec![self.constant(0.0); length]
    }
}

impl<S: Simd> BitXor for Words<S> {
    type Output = Self;
    #[inline(always)]
    fn bitxor(self, other: Self) -> Self {
        Self(self.0 ^ other.0)
    }
}

impl<S: Simd> Word for Words<S> {
    #[inline(always)]
    fn constant(self, value: u32) -> Self {
        Self(u32x16::splat(self.0.simd, value))
    }

    #[inline(always)]
    fn wrapping_add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }

    #[inline(always)]
    fn rotate_left(self, bits: u32) -> Self {
        Self((self.0 << bits) | (self.0 >> (32 - bits)))
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};

    use super::*;

    #[test]
    fn min_and_max_give_the_second_value_if_either_is_nan() {
        fn all_forms<S: Simd>(simd: S, pair: [f32; 2]) -> [u32; 4] {
            let [one, other] = pair.map(|value| Lanes::splat(simd, value));
            [one.min(other), one.min_as_on_x86(other), one.max(other), one.max_as_on_x86(other)]
                .map(|lanes| lanes.to_row().0[0].to_bits())
        }
        let nan = f32::NAN;
        for [one, other, least, most] in [
            [1.0, 2.0, 1.0, 2.0],
            [2.0, 1.0, 1.0, 2.0],
            [nan, 1.0, 1.0, 1.0],
            [1.0, nan, nan, nan],
            [0.0, -0.0, -0.0, -0.0],
        ] {
            let found = dispatch!(Level::new(), simd => all_forms(simd, [one, other]));
            assert_eq!(found, [least, least, most, most].map(f32::to_bits), "{one}, {other}");
        }
    }
}
