//! A [`Node`] is itself a [`Real`], so the formulas in [`crate::math`] add themselves to a graph.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Sub};

use super::Node;
use super::operations::Op;
use crate::math::{Real, Word, fold_while};

impl Node<'_> {
    fn unary(self, op: Op) -> Self {
        self.graph.apply(op, [self; 3])
    }

    fn binary(self, op: Op, other: Self) -> Self {
        self.graph.apply(op, [self, other, self])
    }
}

macro_rules! operator {
    ($trait:ident, $method:ident) => {
        impl $trait for Node<'_> {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                self.binary(Op::$trait, other)
            }
        }

        impl $trait<f64> for Node<'_> {
            type Output = Self;
            fn $method(self, other: f64) -> Self {
                self.binary(Op::$trait, self.constant(other))
            }
        }
    };
}

operator!(Add, add);
operator!(Sub, sub);
operator!(Mul, mul);
operator!(Div, div);

impl Neg for Node<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.unary(Op::Neg)
    }
}

/// A condition, as a node that is 1 or 0.
#[derive(Clone, Copy)]
pub struct Truth<'g>(pub Node<'g>);

impl BitAnd for Truth<'_> {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self(self.0.binary(Op::Mul, other.0))
    }
}

impl BitOr for Truth<'_> {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0.max(other.0))
    }
}

impl Not for Truth<'_> {
    type Output = Self;
    fn not(self) -> Self {
        self.0.below(0.5)
    }
}

/// A graph draws no random numbers.
#[derive(Clone, Copy)]
pub enum NoWord {}

impl BitXor for NoWord {
    type Output = Self;
    fn bitxor(self, _: Self) -> Self {
        self
    }
}

impl Word for NoWord {
    fn constant(self, _: u32) -> Self {
        self
    }

    fn wrapping_add(self, _: Self) -> Self {
        self
    }

    fn rotate_left(self, _: u32) -> Self {
        self
    }
}

impl<'g> Real for Node<'g> {
    type Mask = Truth<'g>;
    type Word = NoWord;
    type Index = usize;
    type Array = Vec<Self>;

    fn constant(self, value: f64) -> Self {
        self.graph.constant(value)
    }

    fn to_index(self) -> usize {
        self.as_constant().expect("a graph's loops are unrolled, so their indices are constants") as usize
    }

    fn uniform(bits: NoWord) -> Self {
        match bits {}
    }

    fn mul_add(self, factor: Self, addend: Self) -> Self {
        self * factor + addend
    }

    fn exp(self) -> Self {
        self.unary(Op::Exp)
    }

    fn ln(self) -> Self {
        self.unary(Op::Ln)
    }

    fn ln_with_excess(self, excess: Self) -> Self {
        self.binary(Op::LnWithExcess, excess)
    }

    fn ln_add_exp(self, other: Self) -> Self {
        self.binary(Op::LnAddExp, other)
    }

    fn sqrt(self) -> Self {
        self.unary(Op::Sqrt)
    }

    fn abs(self) -> Self {
        self.unary(Op::Abs)
    }

    fn floor(self) -> Self {
        self.unary(Op::Floor)
    }

    fn min(self, other: Self) -> Self {
        self.binary(Op::Min, other)
    }

    fn max(self, other: Self) -> Self {
        self.binary(Op::Max, other)
    }

    fn less_than(self, other: Self) -> Truth<'g> {
        Truth(self.binary(Op::Less, other))
    }

    fn is_nan(self) -> Truth<'g> {
        !(self.below(1.0) | self.above(0.0))
    }

    fn select(mask: Truth<'g>, if_true: Self, if_false: Self) -> Self {
        mask.0.graph.apply(Op::Select, [mask.0, if_true, if_false])
    }

    fn branch(mask: Truth<'g>, if_true: impl FnOnce() -> Self, if_false: impl FnOnce() -> Self) -> Self {
        Self::select(mask, if_true(), if_false())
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
        body: impl FnMut(usize, [Self; N]) -> ([Self; N], Truth<'g>),
    ) -> [Self; N] {
        fold_while(most, start, body, |_| true)
    }

    fn zeros(self, length: usize) -> Vec<Self> {
        vec![self.constant(0.0); length]
    }
}
