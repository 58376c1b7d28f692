//! The WGSL evaluator: running a formula on it prints the formula as a shader function.

use std::cell::RefCell;
use std::fmt::{self, Display, Write};
use std::marker::PhantomData;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Sub};

use crate::math::special::ln_near_one;
use crate::math::{Array, Real, Word, to_finite_f32};

#[derive(Default)]
struct Printout {
    text: String,
    depth: usize,
    names: u32,
    /// Scalars declared with `var`, alone or in arrays.
    variables: usize,
}

thread_local! {
    // Operators take no context, so the function being printed lives here.
    static PRINTOUT: RefCell<Printout> = RefCell::default();
}

/// Prints the function with this `signature`, whose body is whatever `record` computes.
pub fn function(signature: &str, record: impl FnOnce()) -> String {
    print(|| block(format_args!("fn {signature}"), record)).text
}

/// How many scalars such a function would declare with `var`, alone or in arrays.
pub fn count_variables(record: impl FnOnce()) -> usize {
    print(record).variables
}

fn print(record: impl FnOnce()) -> Printout {
    let outer = PRINTOUT.take();
    record();
    PRINTOUT.replace(outer)
}

/// Binds a WGSL expression of type `T` to a fresh name.
pub fn value<T>(expression: impl Display) -> Value<T> {
    declare("let", fresh_name(), expression)
}

/// Appends a line to the function being printed.
pub fn line(line: impl Display) {
    PRINTOUT.with_borrow_mut(|Printout { text, depth, .. }| {
        writeln!(text, "{:indent$}{line}", "", indent = 4 * *depth).expect("a string takes any text");
    });
}

fn variable(first: impl Display) -> Value<f32> {
    declare("var", fresh_variable(1), first)
}

fn declare<T>(keyword: &str, name: Value<T>, expression: impl Display) -> Value<T> {
    line(format_args!("{keyword} {name} = {expression};"));
    name
}

fn fresh_variable<T>(scalars: usize) -> Value<T> {
    PRINTOUT.with_borrow_mut(|printout| printout.variables += scalars);
    fresh_name()
}

fn fresh_name<T>() -> Value<T> {
    PRINTOUT.with_borrow_mut(|printout| {
        printout.names += 1;
        Value { name: printout.names, kind: PhantomData }
    })
}

fn block(head: impl Display, contents: impl FnOnce()) {
    line(format_args!("{head} {{"));
    PRINTOUT.with_borrow_mut(|printout| printout.depth += 1);
    contents();
    PRINTOUT.with_borrow_mut(|printout| printout.depth -= 1);
    line("}");
}

/// A named value in the function being printed. `T` is `f32`, `u32`, `bool` or [`Floats`].
#[derive(Clone, Copy)]
pub struct Value<T> {
    name: u32,
    kind: PhantomData<T>,
}

impl<T> Display for Value<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "v{}", self.name)
    }
}

impl From<f64> for Value<f32> {
    fn from(constant: f64) -> Self {
        value(float_literal(constant))
    }
}

impl From<usize> for Value<u32> {
    fn from(constant: usize) -> Self {
        value(index_literal(constant))
    }
}

fn float_literal(value: f64) -> String {
    format!("{:e}f", to_finite_f32(value))
}

fn index_literal(value: usize) -> String {
    format!("{value}u")
}

macro_rules! operator {
    ($kind:ty, $trait:ident, $method:ident, $symbol:literal $(, $literal:ty, $print:ident)?) => {
        impl $trait for Value<$kind> {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                value(format_args!("{self} {} {other}", $symbol))
            }
        }

        $(impl $trait<$literal> for Value<$kind> {
            type Output = Self;
            fn $method(self, other: $literal) -> Self {
                value(format_args!("{self} {} {}", $symbol, $print(other)))
            }
        })?
    };
}

operator!(f32, Add, add, "+", f64, float_literal);
operator!(f32, Sub, sub, "-", f64, float_literal);
operator!(f32, Mul, mul, "*", f64, float_literal);
operator!(f32, Div, div, "/");
operator!(u32, Add, add, "+", usize, index_literal);
operator!(u32, Sub, sub, "-");
operator!(u32, Mul, mul, "*", usize, index_literal);
operator!(u32, BitXor, bitxor, "^");
operator!(bool, BitAnd, bitand, "&");
operator!(bool, BitOr, bitor, "|");

impl Neg for Value<f32> {
    type Output = Self;
    fn neg(self) -> Self {
        value(format_args!("-{self}"))
    }
}

impl Not for Value<bool> {
    type Output = Self;
    fn not(self) -> Self {
        value(format_args!("!{self}"))
    }
}

impl Real for Value<f32> {
    type Mask = Value<bool>;
    type Word = Value<u32>;
    type Index = Value<u32>;
    type Array = Value<Floats>;

    fn constant(self, value: f64) -> Self {
        value.into()
    }

    fn to_index(self) -> Self::Index {
        value(format_args!("u32({self})"))
    }

    fn uniform(bits: Self::Word) -> Self {
        value(format_args!("(f32({bits} >> 9u) + 0.5) * 0x1p-23f"))
    }

    // Drivers fuse this where it pays; an explicit `fma` is emulated where it doesn't.
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        value(format_args!("{self} * {factor} + {addend}"))
    }

    fn exp(self) -> Self {
        value(format_args!("exp({self})"))
    }

    fn ln(self) -> Self {
        value(format_args!("log({self})"))
    }

    // Near 1, WGSL bounds only the absolute error of `log`.
    fn ln_with_excess(self, excess: Self) -> Self {
        Self::select(excess.abs().below(0.3), ln_near_one(excess), self.ln())
    }

    fn sqrt(self) -> Self {
        value(format_args!("sqrt({self})"))
    }

    fn abs(self) -> Self {
        value(format_args!("abs({self})"))
    }

    fn floor(self) -> Self {
        value(format_args!("floor({self})"))
    }

    fn min(self, other: Self) -> Self {
        value(format_args!("min({self}, {other})"))
    }

    fn max(self, other: Self) -> Self {
        value(format_args!("max({self}, {other})"))
    }

    fn less_than(self, other: Self) -> Self::Mask {
        value(format_args!("{self} < {other}"))
    }

    // By its bits, since a compiler may drop `x != x`.
    fn is_nan(self) -> Self::Mask {
        value(format_args!("(bitcast<u32>({self}) & 0x7fffffffu) > 0x7f800000u"))
    }

    fn select(mask: Self::Mask, if_true: Self, if_false: Self) -> Self {
        value(format_args!("select({if_false}, {if_true}, {mask})"))
    }

    fn branch(mask: Self::Mask, if_true: impl FnOnce() -> Self, if_false: impl FnOnce() -> Self) -> Self {
        let result = variable("0f");
        block(format_args!("if {mask}"), || line(format!("{result} = {};", if_true())));
        block("else", || line(format!("{result} = {};", if_false())));
        result
    }

    fn fold<const N: usize>(
        count: Self::Index,
        start: [Self; N],
        mut step: impl FnMut(Self::Index, [Self; N]) -> [Self; N],
    ) -> [Self; N] {
        print_loop(count, start, |index, state| (step(index, state), None))
    }

    fn fold_while<const N: usize>(
        most: Self::Index,
        start: [Self; N],
        mut step: impl FnMut(Self::Index, [Self; N]) -> ([Self; N], Self::Mask),
    ) -> [Self; N] {
        print_loop(most, start, |index, state| {
            let (next, goes_on) = step(index, state);
            (next, Some(goes_on))
        })
    }

    fn zeros(self, length: usize) -> Self::Array {
        let array = fresh_variable(length);
        line(format_args!("var {array}: array<f32, {length}>;"));
        array
    }
}

/// Prints a loop, which ends early if its `step` gives a condition for going on.
fn print_loop<const N: usize>(
    count: Value<u32>,
    start: [Value<f32>; N],
    mut step: impl FnMut(Value<u32>, [Value<f32>; N]) -> ([Value<f32>; N], Option<Value<bool>>),
) -> [Value<f32>; N] {
    let state = start.map(variable);
    let index = fresh_variable(1);
    block(format_args!("for (var {index} = 0u; {index} < {count}; {index}++)"), || {
        // The step reads copies, so the assignments below can't disturb one another.
        let (next, goes_on) = step(index, state.map(value));
        for (variable, value) in state.iter().zip(next) {
            line(format_args!("{variable} = {value};"));
        }
        if let Some(goes_on) = goes_on {
            line(format_args!("if !{goes_on} {{ break; }}"));
        }
    });
    state
}

/// The type of an array in the function being printed.
#[derive(Clone, Copy)]
pub struct Floats;

impl Array<Value<f32>> for Value<Floats> {
    fn at(&self, index: Value<u32>) -> Value<f32> {
        value(format_args!("{self}[{index}]"))
    }

    fn put(&mut self, index: Value<u32>, value: Value<f32>) {
        line(format_args!("{self}[{index}] = {value};"));
    }
}

impl Word for Value<u32> {
    fn constant(self, value: u32) -> Self {
        (value as usize).into()
    }

    fn wrapping_add(self, other: Self) -> Self {
        self + other
    }

    fn rotate_left(self, bits: u32) -> Self {
        value(format_args!("({self} << {bits}u) | ({self} >> {}u)", 32 - bits))
    }
}
