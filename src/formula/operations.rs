//! The operations that graphs and tapes are made of.

use crate::math::Real;

/// Does an operation to a batch of values.
pub(super) trait Batchwise<R> {
    /// Applies `operation`, which reads only its first `ARGUMENTS`.
    fn apply<const ARGUMENTS: usize>(&mut self, operation: impl Fn([R; 3]) -> R);
}

/// Declares each operation once, for single values and for batches.
macro_rules! operations {
    ($($name:ident($($argument:ident),*) => $result:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(super) enum Op { $($name,)* }

        impl Op {
            /// How many arguments it reads.
            pub const fn arguments(self) -> usize {
                match self { $(Self::$name => [$(stringify!($argument)),*].len(),)* }
            }

            pub fn apply<R: Real>(self, arguments: [R; 3]) -> R {
                match self { $(Self::$name => { let [$($argument,)* ..] = arguments; $result })* }
            }

            /// The match is outside the batch, so that its cost is shared.
            #[inline(always)]
            pub fn apply_to_batch<R: Real>(self, batch: &mut impl Batchwise<R>) {
                match self {
                    $(Self::$name => batch.apply::<{ Op::$name.arguments() }>(
                        #[inline(always)]
                        |[$($argument,)* ..]| $result,
                    ),)*
                }
            }
        }
    };
}

operations! {
    Add(a, b) => a + b,
    Sub(a, b) => a - b,
    Mul(a, b) => a * b,
    Div(a, b) => a / b,
    Neg(a) => -a,
    Min(a, b) => a.min(b),
    Max(a, b) => a.max(b),
    Less(a, b) => a.constant(1.0).only_if(a.less_than(b)),
    Select(a, b, c) => R::select(a.above(0.5), b, c),
    Exp(a) => a.exp_or_zero(),
    // Adding zero times the argument keeps an overflow from coming out as a finite logarithm.
    Ln(a) => a.mul_add(a.constant(0.0), a.ln()),
    LnWithExcess(a, b) => a.mul_add(a.constant(0.0), a.ln_with_excess(b)),
    LnAddExp(a, b) => a.ln_add_exp(b),
    Sqrt(a) => a.sqrt(),
    Abs(a) => a.abs(),
    Floor(a) => a.floor(),
    // Only tapes have these: two operations in one, or arguments in another order.
    Square(a) => a.square(),
    SubFrom(a, b) => b - a,
    DivInto(a, b) => b / a,
    SquareAdd(a, b) => a.mul_add(a, b),
    MulAdd(a, b, c) => a.mul_add(b, c),
    MulSubFrom(a, b, c) => (-a).mul_add(b, c),
    AddProduct(a, b, c) => b.mul_add(c, a),
    SubProduct(a, b, c) => (-b).mul_add(c, a),
}

impl Op {
    /// Roughly its cost in arithmetic operations.
    pub fn cost(self) -> usize {
        match self {
            Self::Exp | Self::Ln | Self::LnWithExcess | Self::LnAddExp => 16,
            _ => self.arguments().max(2),
        }
    }

    /// The same operation with `first` as its first argument, if it has such a form.
    pub fn starting_from<T: Copy + PartialEq>(self, first: Option<T>, [a, b, c]: [T; 3]) -> (Self, [T; 3]) {
        let [is_a, is_b, is_c] = [a, b, c].map(|argument| Some(argument) == first);
        match self {
            Self::Mul if a == b => (Self::Square, [a; 3]),
            Self::MulAdd if a == b && !is_c => (Self::SquareAdd, [a, c, a]),
            _ if is_a => (self, [a, b, c]),
            Self::Add | Self::Mul | Self::MulAdd | Self::MulSubFrom if is_b => (self, [b, a, c]),
            Self::Sub if is_b => (Self::SubFrom, [b, a, c]),
            Self::Div if is_b => (Self::DivInto, [b, a, c]),
            Self::MulAdd if is_c => (Self::AddProduct, [c, a, b]),
            Self::MulSubFrom if is_c => (Self::SubProduct, [c, a, b]),
            _ => (self, [a, b, c]),
        }
    }
}
