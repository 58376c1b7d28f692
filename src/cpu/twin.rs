//! Two tiles as one evaluator, each operation being done for both in turn.
//!
//! A likelihood is one long chain of steps that wait for each other, too long for the processor to look past. Where a
//! tile fills only one register, a second chain beside it uses the waits.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Sub};

use fearless_simd::Simd;

use super::lanes::{Lanes, Words};
use super::tile::TileWalker;
use crate::kernel::{Walker, compensated_sum};
use crate::math::{Real, Word, fold, fold_while};

/// A value, a mask, a word or a walker of each tile.
#[derive(Clone, Copy)]
pub struct Twin<T>(pub(super) T, pub(super) T);

/// Methods that are done for each tile: its own of the arguments before the semicolon, and the same of those after it.
macro_rules! for_each_tile {
    ($(fn $name:ident($self:ident $(, $own:ident)* $(; $same:ident: $type:ty)?) -> $output:ty;)*) => {$(
        #[inline(always)]
        fn $name($self $(, $own: Self)* $(, $same: $type)?) -> $output {
            Twin($self.0.$name($($own.0,)* $($same)?), $self.1.$name($($own.1,)* $($same)?))
        }
    )*};
}

macro_rules! operators {
    ($($trait:ident $(<$scalar:ty>)?: $name:ident($($arguments:tt)*);)*) => {$(
        impl<T: $trait<$($scalar,)? Output = T>> $trait$(<$scalar>)? for Twin<T> {
            type Output = Self;
            for_each_tile! { fn $name($($arguments)*) -> Self; }
        }
    )*};
}

operators! {
    Add: add(self, other);
    Sub: sub(self, other);
    Mul: mul(self, other);
    Div: div(self, other);
    Add<f64>: add(self; scalar: f64);
    Sub<f64>: sub(self; scalar: f64);
    Mul<f64>: mul(self; scalar: f64);
    Neg: neg(self);
    BitAnd: bitand(self, other);
    BitOr: bitor(self, other);
    BitXor: bitxor(self, other);
    Not: not(self);
}

impl<S: Simd> Word for Twin<Words<S>> {
    for_each_tile! {
        fn constant(self; value: u32) -> Self;
        fn wrapping_add(self, other) -> Self;
        fn rotate_left(self; bits: u32) -> Self;
    }
}

impl<S: Simd> Real for Twin<Lanes<S>> {
    type Mask = Twin<<Lanes<S> as Real>::Mask>;
    type Word = Twin<Words<S>>;
    type Index = usize;
    type Array = Vec<Self>;
    const BATCH: usize = Lanes::<S>::BATCH / 2;

    for_each_tile! {
        fn constant(self; value: f64) -> Self;
        fn mul_add(self, factor, addend) -> Self;
        fn exp(self) -> Self;
        fn exp_or_zero(self) -> Self;
        fn ln(self) -> Self;
        fn ln_with_excess(self, excess) -> Self;
        fn sqrt(self) -> Self;
        fn abs(self) -> Self;
        fn floor(self) -> Self;
        fn min(self, other) -> Self;
        fn max(self, other) -> Self;
        fn less_than(self, other) -> Self::Mask;
        fn is_nan(self) -> Self::Mask;
    }

    #[inline(always)]
    fn out_of_line<T>(self, work: impl FnOnce() -> T) -> T {
        self.0.out_of_line(work)
    }

    #[inline(always)]
    fn to_index(self) -> usize {
        self.0.to_index()
    }

    #[inline(always)]
    fn uniform(bits: Self::Word) -> Self {
        Self(Lanes::uniform(bits.0), Lanes::uniform(bits.1))
    }

    #[inline(always)]
    fn select(mask: Self::Mask, if_true: Self, if_false: Self) -> Self {
        Self(Lanes::select(mask.0, if_true.0, if_false.0), Lanes::select(mask.1, if_true.1, if_false.1))
    }

    #[inline(always)]
    fn branch(mask: Self::Mask, if_true: impl FnOnce() -> Self, if_false: impl FnOnce() -> Self) -> Self {
        let unused = Self(Lanes::unused(mask.0), Lanes::unused(mask.1));
        let if_true = if Lanes::any(mask.0 | mask.1) { if_true() } else { unused };
        let if_false = if Lanes::any(!(mask.0 & mask.1)) { if_false() } else { unused };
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
        fold_while(
            most,
            start,
            body,
            #[inline(always)]
            |mask| Lanes::any(mask.0 | mask.1),
        )
    }

    #[inline(always)]
    fn zeros(self, length: usize) -> Vec<Self> {
        vec![self.constant(0.0); length]
    }
}

/// Both tiles are of one block and one launch.
impl<S: Simd> Walker for Twin<TileWalker<'_, S>> {
    type Real = Twin<Lanes<S>>;

    #[inline(always)]
    fn get(&self, row: impl Into<usize>) -> Self::Real {
        let row = row.into();
        Twin(self.0.get(row), self.1.get(row))
    }

    #[inline(always)]
    fn global(&self, row: impl Into<usize>) -> Self::Real {
        let row = row.into();
        Twin(self.0.global(row), self.1.global(row))
    }

    #[inline(always)]
    fn constant(&self, value: f64) -> Self::Real {
        Twin::of(self.0.constant(value))
    }

    #[inline(always)]
    fn argument(&self) -> Self::Real {
        Twin::of(self.0.argument())
    }

    #[inline(always)]
    fn table(&self, entry: impl Into<usize>) -> Self::Real {
        Twin::of(self.0.table(entry))
    }

    #[inline(always)]
    fn data(&self, position: impl Into<usize>) -> Self::Real {
        Twin::of(self.0.data(position))
    }

    #[inline(always)]
    fn data_items(&self, item_size: usize) -> usize {
        self.0.data_items(item_size)
    }

    #[inline(always)]
    fn uniforms(&self, draw: impl Into<usize>) -> [Self::Real; 4] {
        let draw = draw.into();
        let ([a, b, c, d], [e, f, g, h]) = (self.0.uniforms(draw), self.1.uniforms(draw));
        [Twin(a, e), Twin(b, f), Twin(c, g), Twin(d, h)]
    }

    #[inline(always)]
    fn set(&mut self, row: impl Into<usize>, value: Self::Real) {
        let row = row.into();
        self.0.set(row, value.0);
        self.1.set(row, value.1);
    }

    #[inline(always)]
    fn add_to_sum(&mut self, sum: impl Into<usize>, value: Self::Real) {
        let sum = sum.into();
        self.0.add_to_sum(sum, value.0);
        self.1.add_to_sum(sum, value.1);
    }

    #[inline(always)]
    fn ensemble_seats(&self) -> (Self::Real, Self::Real) {
        let (one, other) = (self.0.ensemble_seats(), self.1.ensemble_seats());
        (Twin(one.0, other.0), Twin(one.1, other.1))
    }

    #[inline(always)]
    fn partner(&self, seat: Self::Real, row: impl Into<usize>) -> Self::Real {
        let row = row.into();
        Twin(self.0.partner(seat.0, row), self.1.partner(seat.1, row))
    }

    #[inline(always)]
    fn table_at(&self, first: Self::Real, offset: usize) -> Self::Real {
        Twin(self.0.table_at(first.0, offset), self.1.table_at(first.1, offset))
    }

    #[inline(always)]
    fn sum_batches(&self, count: usize, batch: impl FnMut(usize, usize) -> Self::Real) -> Self::Real {
        compensated_sum(self, count, batch)
    }
}

impl<T: Copy> Twin<T> {
    #[inline(always)]
    fn of(both: T) -> Self {
        Self(both, both)
    }
}
