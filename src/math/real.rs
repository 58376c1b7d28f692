//! The number traits that formulas are written against.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Sub};

/// The largest [`Real::BATCH`], and a multiple of all others.
pub const LARGEST_BATCH: usize = 8;

/// A floating-point value: one f64, sixteen f32 lanes, or an f32 in a shader being printed.
///
/// WGSL may assume that NaN and infinity never occur, so formulas keep their arguments in range
/// and never test a result for them.
pub trait Real:
    Copy
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
{
    /// The outcome of a comparison.
    type Mask: Copy + BitAnd<Output = Self::Mask> + BitOr<Output = Self::Mask> + Not<Output = Self::Mask>;
    /// Random bits, one word per value.
    type Word: Word;
    /// A loop counter or position, the same in all lanes.
    type Index: Copy
        + From<usize>
        + Add<Output = Self::Index>
        + Sub<Output = Self::Index>
        + Mul<Output = Self::Index>
        + Add<usize, Output = Self::Index>
        + Mul<usize, Output = Self::Index>;

    /// Scratch space of a thread's own.
    type Array: Array<Self>;

    /// The largest argument of [`Real::exp`], and minus the smallest whose result isn't lost.
    const EXP_RANGE: f64 = 87.0;

    /// How many values are best worked on together: as many as leave the processor some registers to work in.
    const BATCH: usize = 1;

    /// A constant on the same evaluator as `self`.
    fn constant(self, value: f64) -> Self;
    /// A whole number that is the same in all lanes, as an index.
    fn to_index(self) -> Self::Index;
    /// Maps random bits to one of 2²³ evenly spaced values strictly between 0 and 1.
    fn uniform(bits: Self::Word) -> Self;

    /// `self * factor + addend`, fused where the hardware can.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// The exponential.
    fn exp(self) -> Self;
    /// The natural logarithm of a positive value.
    fn ln(self) -> Self;
    /// The logarithm of `self`, given `self - 1` too, so that it keeps its precision near 1.
    fn ln_with_excess(self, excess: Self) -> Self;
    /// The square root.
    fn sqrt(self) -> Self;
    /// The absolute value.
    fn abs(self) -> Self;
    /// The largest whole number not above `self`.
    fn floor(self) -> Self;
    /// The smaller of two values.
    fn min(self, other: Self) -> Self;
    /// The larger of two values.
    fn max(self, other: Self) -> Self;
    /// `self < other`.
    fn less_than(self, other: Self) -> Self::Mask;
    /// Whether a value from a user's own code is NaN. A last resort: WGSL needn't produce one.
    fn is_nan(self) -> Self::Mask;

    /// Picks between two values that are both already computed.
    fn select(mask: Self::Mask, if_true: Self, if_false: Self) -> Self;
    /// Like [`Real::select`], but skips a side that no lane needs.
    fn branch(mask: Self::Mask, if_true: impl FnOnce() -> Self, if_false: impl FnOnce() -> Self) -> Self;
    /// Folds `body` over the indices below `count`. In a shader this stays a loop.
    fn fold<const N: usize>(
        count: Self::Index,
        start: [Self; N],
        body: impl FnMut(Self::Index, [Self; N]) -> [Self; N],
    ) -> [Self; N];

    /// Like [`Real::fold`], but ends after a step whose mask holds in no lane.
    ///
    /// A lane that is done may be stepped again while others go on, which must not change its result.
    fn fold_while<const N: usize>(
        most: Self::Index,
        start: [Self; N],
        body: impl FnMut(Self::Index, [Self; N]) -> ([Self; N], Self::Mask),
    ) -> [Self; N];
    /// An array of this many zeros, on the same evaluator as `self`.
    fn zeros(self, length: usize) -> Self::Array;

    /// Runs `body` for its effects on each index below `count`.
    #[inline(always)]
    fn repeat(count: Self::Index, mut body: impl FnMut(Self::Index)) {
        Self::fold(
            count,
            [],
            #[inline(always)]
            |index, []| {
                body(index);
                []
            },
        );
    }

    /// Adds up `term` over the indices below `count`, on top of `self`.
    #[inline(always)]
    fn plus_sum(self, count: Self::Index, mut term: impl FnMut(Self::Index) -> Self) -> Self {
        let [total] = Self::fold(
            count,
            [self],
            #[inline(always)]
            |index, [total]| [total + term(index)],
        );
        total
    }

    /// Does `work` in a function of its own that may use the evaluator's instructions, so that callers share its code.
    #[inline(always)]
    fn out_of_line<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    /// The exponential of any value: zero below the range, and capped above it.
    #[inline(always)]
    fn exp_or_zero(self) -> Self {
        self.within(Self::EXP_RANGE).exp().only_if(self.above(-Self::EXP_RANGE))
    }

    /// ln(eˢᵉˡᶠ + eᵒᵗʰᵉʳ). It is here so that a tape can take it as one operation.
    #[inline(always)]
    fn ln_add_exp(self, other: Self) -> Self {
        super::elementary::ln_sum_of_exps(self, other)
    }

    /// `1 / self`.
    #[inline(always)]
    fn recip(self) -> Self {
        self.constant(1.0) / self
    }

    /// `self * self`.
    #[inline(always)]
    fn square(self) -> Self {
        self * self
    }

    /// `self`, raised to `bound` if below it.
    #[inline(always)]
    fn at_least(self, bound: f64) -> Self {
        self.max(self.constant(bound))
    }

    /// `self`, lowered to `bound` if above it.
    #[inline(always)]
    fn at_most(self, bound: f64) -> Self {
        self.min(self.constant(bound))
    }

    /// `self`, clamped to `-bound..=bound`.
    #[inline(always)]
    fn within(self, bound: f64) -> Self {
        self.at_least(-bound).at_most(bound)
    }

    /// `self < bound`.
    #[inline(always)]
    fn below(self, bound: f64) -> Self::Mask {
        self.less_than(self.constant(bound))
    }

    /// `self > bound`.
    #[inline(always)]
    fn above(self, bound: f64) -> Self::Mask {
        self.constant(bound).less_than(self)
    }

    /// `self` where `mask` holds, and zero elsewhere.
    #[inline(always)]
    fn only_if(self, mask: Self::Mask) -> Self {
        Self::select(mask, self, self.constant(0.0))
    }
}

/// Values that a loop can index.
pub trait Array<R: Real> {
    /// The value at `index`.
    fn at(&self, index: R::Index) -> R;
    /// Overwrites the value at `index`.
    fn put(&mut self, index: R::Index, value: R);
}

impl<R: Real<Index = usize>> Array<R> for Vec<R> {
    #[inline(always)]
    fn at(&self, index: usize) -> R {
        self[index]
    }

    #[inline(always)]
    fn put(&mut self, index: usize, value: R) {
        self[index] = value;
    }
}

/// [`Real::fold`] on lanes. The iterator's own might not be inlined.
#[inline(always)]
pub(crate) fn fold<State>(count: usize, mut state: State, mut body: impl FnMut(usize, State) -> State) -> State {
    for index in 0..count {
        state = body(index, state);
    }
    state
}

/// [`Real::fold_while`] on an evaluator that runs it, given whether a mask holds in `any` lane.
#[inline(always)]
pub(crate) fn fold_while<State, Mask>(
    most: usize,
    mut state: State,
    mut body: impl FnMut(usize, State) -> (State, Mask),
    any: impl Fn(Mask) -> bool,
) -> State {
    for index in 0..most {
        let goes_on;
        (state, goes_on) = body(index, state);
        if !any(goes_on) {
            break;
        }
    }
    state
}

/// A 32-bit word with the operations that the random number generator needs.
pub trait Word: Copy + BitXor<Output = Self> {
    /// A constant on the same evaluator as `self`.
    fn constant(self, value: u32) -> Self;
    /// Addition modulo 2³².
    fn wrapping_add(self, other: Self) -> Self;
    /// Rotation by 1 to 31 bits.
    fn rotate_left(self, bits: u32) -> Self;
}

/// The nearest finite f32, or zero for NaN. WGSL has no way to write anything else.
pub fn to_finite_f32(value: f64) -> f32 {
    if value.is_nan() { 0.0 } else { (value as f32).clamp(f32::MIN, f32::MAX) }
}
