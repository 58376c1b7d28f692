//! The operators and functions that work on one number at a time.

use std::f64::consts::{LN_2, LN_10, SQRT_2, TAU};

use super::arithmetic::Truth;
use super::{Checked, Node};
use crate::math::Real;
use crate::math::elementary::*;

/// Each function's name, and the names of its arguments. A last one of `…` means any number more.
pub(super) const FUNCTIONS: &[(&[&str], &[&str])] = &[
    (&["+", "-", "*", "/", "<", "<=", ">", ">=", "==", "!=", "and", "or"], &["a", "b"]),
    (&["negate", "not", "abs", "floor", "ceil", "sqrt", "exp", "expm1", "log", "ln", "log2", "log10", "log1p"], &["x"]),
    (&["sin", "cos", "tan", "tanh", "logit", "inv_logit", "softplus", "lgamma", "erf", "normal_cdf"], &["x"]),
    (&["pow"], &["base", "exponent"]),
    (&["min", "max", "log_sum_exp"], &["a", "b", "…"]),
    (&["if"], &["condition", "then", "otherwise"]),
    (&["hill"], &["x", "coefficient", "half_dose"]),
];

/// Applies the function `name`, which is in [`FUNCTIONS`]. Also returns where the function itself is undefined.
pub(super) fn call<'g>(name: &str, arguments: &[Checked<'g>]) -> (Checked<'g>, Option<Truth<'g>>) {
    if let ("if", &[condition, then, otherwise]) = (name, arguments) {
        let holds = is_true(condition.value);
        let faults = condition.faults + Node::select(holds, then.faults, otherwise.faults);
        return (Checked { value: Node::select(holds, then.value, otherwise.value), faults }, None);
    }
    let values: Vec<_> = arguments.iter().map(|argument| argument.value).collect();
    let (value, fault) = match name {
        "min" | "max" | "log_sum_exp" => (reduce(name, &values), None),
        "hill" => hill(values[0], values[1], values[2]),
        "pow" => power(values[0], values[1]),
        _ if values.len() == 2 => binary(name, values[0], values[1]),
        _ => unary(name, values[0]),
    };
    (Checked::from(value, fault, arguments), fault)
}

type Outcome<'g> = (Node<'g>, Option<Truth<'g>>);

fn is_true(x: Node<'_>) -> Truth<'_> {
    x.abs().above(0.0)
}

fn reduce<'g>(name: &str, values: &[Node<'g>]) -> Node<'g> {
    let pair = match name {
        "min" => Node::min,
        "max" => Node::max,
        _ => Node::ln_add_exp,
    };
    values[1..].iter().copied().fold(values[0], pair)
}

fn binary<'g>(name: &str, a: Node<'g>, b: Node<'g>) -> Outcome<'g> {
    let truth = match name {
        "+" => return (a + b, None),
        "-" => return (a - b, None),
        "*" => return (a * b, None),
        "/" => return (a / b, Some(!is_true(b))),
        "<" => a.less_than(b),
        "<=" => !b.less_than(a),
        ">" => b.less_than(a),
        ">=" => !a.less_than(b),
        "==" => !is_true(a - b),
        "!=" => is_true(a - b),
        "and" => is_true(a) & is_true(b),
        "or" => is_true(a) | is_true(b),
        _ => unreachable!("{name} is listed as taking two arguments"),
    };
    (truth.0, None)
}

fn unary<'g>(name: &str, x: Node<'g>) -> Outcome<'g> {
    let (is_negative, one) = (Some(x.below(0.0)), x.constant(1.0));
    let waves = || {
        let turns = x * TAU.recip();
        sine_and_cosine_of_turns(turns - (turns + 0.5).floor())
    };
    match name {
        "negate" => (-x, None),
        "not" => ((!is_true(x)).0, None),
        "abs" => (x.abs(), None),
        "floor" => (x.floor(), None),
        "ceil" => (-(-x).floor(), None),
        "sqrt" => (x.sqrt(), is_negative),
        "exp" => (x.exp(), None),
        "expm1" => (exp_m1(x), None),
        "log" | "ln" => (ln_or_zero(x), is_negative),
        "log2" => (ln_or_zero(x) * LN_2.recip(), is_negative),
        "log10" => (ln_or_zero(x) * LN_10.recip(), is_negative),
        "log1p" => (Node::select(x.above(-1.0), ln_1p(x), x.constant(LN_ZERO)), Some(x.below(-1.0))),
        "sin" => (waves()[0], None),
        "cos" => (waves()[1], None),
        "tan" => (waves()[0] / waves()[1], None),
        "tanh" => {
            let grown = exp_m1(x.within(20.0) * 2.0);
            (grown / (grown + 2.0), None)
        }
        "logit" => (ln_or_zero(x) - ln_or_zero(one - x), Some(x.below(0.0) | x.above(1.0))),
        "inv_logit" => (logistic(x), None),
        "softplus" => (softplus(x), None),
        "lgamma" => (ln_gamma(x), Some(!x.above(0.0))),
        "erf" => (normal_cdf(x * SQRT_2) * 2.0 - 1.0, None),
        "normal_cdf" => (normal_cdf(x), None),
        _ => unreachable!("{name} is listed as taking one argument"),
    }
}

/// A whole constant exponent multiplies out, so its base may be negative.
fn power<'g>(base: Node<'g>, exponent: Node<'g>) -> Outcome<'g> {
    let whole =
        exponent.as_constant().filter(|exponent| exponent.fract() == 0.0 && exponent.abs() <= f64::from(u16::MAX));
    let Some(whole) = whole else {
        let is_pole = !base.above(0.0) & exponent.below(0.0);
        return ((exponent * ln_or_zero(base)).exp(), Some(base.below(0.0) | is_pole));
    };
    let (mut result, mut factor, mut left) = (base.constant(1.0), base, whole.abs() as u32);
    while left > 0 {
        result = if left % 2 == 1 { result * factor } else { result };
        (factor, left) = (factor.square(), left / 2);
    }
    if whole < 0.0 { (result.recip(), Some(!is_true(base))) } else { (result, None) }
}

/// xⁿ/(Kⁿ + xⁿ), by logarithms so that no power overflows.
fn hill<'g>(x: Node<'g>, coefficient: Node<'g>, half_dose: Node<'g>) -> Outcome<'g> {
    let odds_against = (coefficient * (half_dose.ln() - ln_or_zero(x))).exp();
    ((odds_against + 1.0).recip(), Some(x.below(0.0) | !half_dose.above(0.0)))
}
