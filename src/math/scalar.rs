//! The f64 evaluator: the reference, and what the orchestration on the CPU computes with.

use super::{Real, Word, fold_while};

impl Real for f64 {
    type Mask = bool;
    type Word = u32;
    type Index = usize;
    type Array = Vec<Self>;
    const EXP_RANGE: f64 = 700.0;
    const BATCH: usize = super::LARGEST_BATCH;

    fn constant(self, value: f64) -> Self {
        value
    }

    fn to_index(self) -> usize {
        self as usize
    }

    fn uniform(bits: u32) -> Self {
        (f64::from(bits >> 9) + 0.5) / f64::from(1 << 23)
    }

    // Fusing would be a library call in a build for plain x86-64.
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        self * factor + addend
    }

    fn exp(self) -> Self {
        self.exp()
    }

    fn ln(self) -> Self {
        self.ln()
    }

    fn ln_with_excess(self, excess: Self) -> Self {
        if excess.abs() < 0.5 { excess.ln_1p() } else { self.ln() }
    }

    fn sqrt(self) -> Self {
        self.sqrt()
    }

    fn abs(self) -> Self {
        self.abs()
    }

    fn floor(self) -> Self {
        self.floor()
    }

    fn min(self, other: Self) -> Self {
        self.min(other)
    }

    fn max(self, other: Self) -> Self {
        self.max(other)
    }

    fn less_than(self, other: Self) -> bool {
        self < other
    }

    fn is_nan(self) -> bool {
        self.is_nan()
    }

    fn select(mask: bool, if_true: Self, if_false: Self) -> Self {
        if mask { if_true } else { if_false }
    }

    fn branch(mask: bool, if_true: impl FnOnce() -> Self, if_false: impl FnOnce() -> Self) -> Self {
        if mask { if_true() } else { if_false() }
    }

    fn fold<const N: usize>(
        count: usize,
        start: [Self; N],
        mut body: impl FnMut(usize, [Self; N]) -> [Self; N],
    ) -> [Self; N] {
        (0..count).fold(start, |state, index| body(index, state))
    }

    fn fold_while<const N: usize>(
        most: usize,
        start: [Self; N],
        body: impl FnMut(usize, [Self; N]) -> ([Self; N], bool),
    ) -> [Self; N] {
        fold_while(most, start, body, |goes_on| goes_on)
    }

    fn zeros(self, length: usize) -> Vec<Self> {
        vec![self.constant(0.0); length]
    }
}

impl Word for u32 {
    fn constant(self, value: u32) -> Self {
        value
    }

    fn wrapping_add(self, other: Self) -> Self {
        self.wrapping_add(other)
    }

    fn rotate_left(self, bits: u32) -> Self {
        self.rotate_left(bits)
    }
}
