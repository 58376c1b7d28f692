//! Resolves the names in formulas, and adds the formulas to a graph.

use std::collections::BTreeMap;

use super::arithmetic::Truth;
use super::columns::{Columns, Group};
use super::functions::{self, FUNCTIONS};
use super::graph::Id;
use super::law::Law;
use super::parameters::Declared;
use super::parse::{Expr, Kind, Span};
use super::{Checked, Document, Formula, Graph, Node, Section, Value};
use crate::error::{Result, suggestion};
use crate::input::Headed;
use crate::math::elementary::LN_ZERO;

/// How deeply formulas may nest, counting through the names that they use.
const MAX_DEPTH: usize = 200;
const MAX_NODES: usize = 100_000;
const MAX_DEFINITIONS: usize = 2000;
/// `inf` in arithmetic, where it must survive sums in f32. Its last digits tell it from a number that a user wrote.
const INFINITY: f64 = -LN_ZERO * (1.0 + 1e-12);
/// Functions of a whole vector or column, or of a distribution.
const SPECIAL_FUNCTIONS: [&str; 5] = ["sum", "mean", "sd", "by_row", "log_pdf"];

pub(super) enum Binding<'g> {
    Ready(Value<'g>),
    Definition(Expr),
    Parameter(Declared),
    UnderWay,
}

/// The names that formulas can use: parameters, definitions, data columns, and any that the caller binds.
pub struct Scope<'g> {
    pub(super) graph: &'g Graph,
    pub(super) document: &'g Document,
    pub(super) columns: Columns<'g>,
    pub(super) groups: Vec<Group<'g>>,
    pub(super) names: BTreeMap<String, Binding<'g>>,
    depth: usize,
    /// Inside `if`, data for which a function is undefined may be just what the condition guards against.
    open_branches: usize,
    /// Where each sum of terms with different extents was written, by its node.
    pub(super) mixed_sums: BTreeMap<Id, Span>,
    /// Where the formula under way has indexed a vector by its own column, which reads as if by row.
    pub(super) own_index: Option<Span>,
    /// The same for each definition.
    own_indices: BTreeMap<String, Span>,
}

impl<'g> Scope<'g> {
    /// A scope for the formulas of `document`, with the columns of `data` if there are any.
    pub fn new(graph: &'g Graph, document: &'g Document, data: Option<&'g Headed<'g>>) -> Result<Self> {
        let columns = Columns::new(graph, data)?;
        let (groups, names, mixed_sums, own_index, own_indices) = Default::default();
        Ok(Self {
            graph,
            document,
            columns,
            groups,
            names,
            depth: 0,
            open_branches: 0,
            mixed_sums,
            own_index,
            own_indices,
        })
    }

    /// Gives a name a value, in place of any that it had.
    pub fn bind(&mut self, name: &str, value: Value<'g>) {
        self.names.insert(name.into(), Binding::Ready(value));
    }

    /// Gives a new name, which stands at `span` in the document, a value.
    pub fn introduce(&mut self, name: &str, span: Span, value: Node<'g>) -> Result<()> {
        self.add_name(name, span, Binding::Ready(Value::Scalar(Checked::new(value))))
    }

    /// The values of the arguments of a formula that is a call. What is called is for the caller to know.
    pub fn arguments(&mut self, formula: &Formula) -> Result<Vec<Value<'g>>> {
        let Kind::Call(_, arguments) = self.document.parse(formula)?.kind else { return Ok(Vec::new()) };
        arguments.iter().map(|argument| self.value(argument)).collect()
    }

    /// Adds definitions. They may come in any order, and are compiled when first used.
    pub fn define(&mut self, definitions: &Section) -> Result<()> {
        let entries = definitions.entries();
        if let Some((name, _)) = entries.get(MAX_DEFINITIONS) {
            return self.fail(&name.span(), format!("this is over the limit of {MAX_DEFINITIONS} definitions"));
        }
        entries.into_iter().try_for_each(|(name, formula)| {
            let definition = Binding::Definition(self.document.parse(formula)?);
            self.add_name(name.get_ref(), name.span(), definition)
        })
    }

    /// The value of a formula.
    pub fn compile(&mut self, formula: &Formula) -> Result<Value<'g>> {
        self.value(&self.document.parse(formula)?)
    }

    /// The log density of `observed` under the distribution that `formula` names.
    pub fn log_density(&mut self, formula: &Formula, observed: Value<'g>) -> Result<Value<'g>> {
        self.log_pdf(&self.document.parse(formula)?, observed)
    }

    /// The sum of a value over its rows or its elements.
    pub fn total(&self, value: &Value<'g>) -> Checked<'g> {
        let part = |node: Node<'g>| if let Value::Rows(_) = value { node.sum_over(self.columns.rows()) } else { node };
        let add =
            |all: Checked<'g>, one: &Checked<'g>| all + Checked { value: part(one.value), faults: part(one.faults) };
        value.elements().iter().fold(Checked::new(self.graph.constant(0.0)), add)
    }

    /// The value of a name, which stands at `span` in the document.
    pub fn lookup(&mut self, name: &str, span: Span) -> Result<Value<'g>> {
        let constant = |value| Value::Scalar(Checked::new(self.graph.constant(value)));
        let outer_index = self.own_index.take();
        let value = match self.names.insert(name.into(), Binding::UnderWay) {
            Some(Binding::Ready(value)) => value,
            Some(Binding::Definition(expr)) => {
                let value = self.value(&expr)?;
                self.own_indices.extend(self.own_index.take().map(|span| (name.into(), span)));
                value
            }
            Some(Binding::Parameter(declared)) => self.constrained(&declared)?,
            Some(Binding::UnderWay) => return self.fail(&span, format!("`{name}` is defined in terms of itself")),
            None => match (self.columns.numbers(name)?, name) {
                (Some(column), _) => Value::Rows(Checked::new(column)),
                (None, "pi") => constant(std::f64::consts::PI),
                (None, "inf") => constant(INFINITY),
                _ => {
                    let known = self
                        .names
                        .keys()
                        .map(String::as_str)
                        .chain(self.columns.names())
                        .filter(|&known| known != name);
                    let cause =
                        format!("`{name}` is not a parameter, a definition or a column{}", suggestion(name, known));
                    return self.fail(&span, cause);
                }
            },
        };
        self.own_index = outer_index.or_else(|| self.own_indices.get(name).cloned());
        self.bind(name, value.clone());
        Ok(value)
    }

    pub(super) fn fail<T>(&self, span: &Span, cause: impl std::fmt::Display) -> Result<T> {
        Err(self.document.error(span.clone(), cause))
    }

    pub(super) fn add_name(&mut self, name: &str, span: Span, binding: Binding<'g>) -> Result<()> {
        let is_word = name.starts_with(|letter: char| letter.is_alphabetic() || letter == '_')
            && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
        if !is_word || name.starts_with("__") || name.len() > 100 {
            self.fail(&span, "a name is a letter followed by up to 99 letters, digits or `_`")
        } else if ["chain", "draw", "and", "or", "not"].contains(&name) {
            self.fail(&span, format!("`{name}` is reserved; choose another name"))
        } else if self.names.insert(name.into(), binding).is_some() || self.columns.names().any(|column| column == name)
        {
            self.fail(&span, format!("`{name}` is already a parameter, a definition or a column"))
        } else {
            Ok(())
        }
    }

    pub(super) fn value(&mut self, expr: &Expr) -> Result<Value<'g>> {
        if self.depth == MAX_DEPTH || self.graph.size() > MAX_NODES {
            let cause =
                format!("the model is over the limit of {MAX_NODES} operations, or nests over {MAX_DEPTH} deep");
            return self.fail(&expr.span, cause);
        }
        self.depth += 1;
        let value = match &expr.kind {
            Kind::Number(value) => Ok(Value::Scalar(Checked::new(self.graph.constant(*value)))),
            Kind::Text(_) => self.fail(&expr.span, "text can only be compared with a column, or pick an element"),
            Kind::Name(name) => self.lookup(name, expr.span.clone()),
            Kind::Call(name, arguments) => self.call(name, arguments, &expr.span),
            Kind::Index(vector, index) => self.index(vector, index),
            Kind::Chain(first, rest) => self.chain(first, rest),
        };
        self.depth -= 1;
        value
    }

    fn chain(&mut self, first: &Expr, rest: &[(&str, Expr)]) -> Result<Value<'g>> {
        if let (Kind::Name(column), [(operator @ ("==" | "!="), Expr { kind: Kind::Text(text), span })]) =
            (&first.kind, rest)
        {
            return self.has_label(column, text, *operator == "==", span);
        }
        let mut operands = vec![self.value(first)?];
        let mut result = operands[0].clone();
        for (operator, operand) in rest {
            let next = operands.push_mut(self.value(operand)?).clone();
            result = self.apply_function(operator, &[result, next], &operand.span)?;
        }
        if let Some((operator, last)) = rest.last() {
            self.follow_sums(operator, &operands, &result, &(first.span.start..last.span.end));
        }
        Ok(result)
    }

    /// Where a function only orders its operands, `inf` lies beyond every number.
    fn apply_function(&self, name: &str, operands: &[Value<'g>], span: &Span) -> Result<Value<'g>> {
        let only_orders = ["<", "<=", ">", ">="].contains(&name);
        let is_idle = |bound: f64| name == if bound > 0.0 { "min" } else { "max" };
        let widened = |&operand: &Checked<'g>| match infinity_in(operand) {
            Some(bound) if only_orders || is_idle(bound) => Checked::new(self.graph.constant(f64::MAX.copysign(bound))),
            _ => operand,
        };
        self.apply(operands, span, |operands| functions::call(name, &Vec::from_iter(operands.iter().map(widened))))
    }

    fn call(&mut self, name: &str, arguments: &[Expr], span: &Span) -> Result<Value<'g>> {
        let expected = FUNCTIONS.iter().find(|(names, _)| names.contains(&name)).map(|function| function.1);
        match (name, arguments, expected) {
            ("log_pdf", [law, observed], _) => self.value(observed).and_then(|observed| self.log_pdf(law, observed)),
            ("log_pdf", ..) => self.fail(span, "write `log_pdf(distribution, x)`"),
            ("sum" | "mean" | "sd", [values], _) => {
                let (outer_index, values) = (self.own_index.take(), self.value(values)?);
                if let Some(index) = std::mem::replace(&mut self.own_index, outer_index) {
                    self.check_extent(name, &values, &index)?;
                }
                self.statistic(name, values, span)
            }
            ("by_row", [values], _) => {
                let operands = [self.value(values)?, Value::Rows(Checked::new(self.graph.constant(0.0)))];
                (self.columns.rows() > 0).ok_or_else(|| self.document.error(span.clone(), "there are no data"))?;
                self.broadcast(&operands, span, |operands| Ok(operands[0]))
            }
            ("sum" | "mean" | "sd" | "by_row", ..) => self.fail(span, format!("write `{name}(values)`")),
            (_, _, Some(names))
                if names.len() == arguments.len() || (names.ends_with(&["…"]) && arguments.len() >= 2) =>
            {
                self.open_branches += usize::from(name == "if");
                let arguments: Result<Vec<_>> = arguments.iter().map(|argument| self.value(argument)).collect();
                self.open_branches -= usize::from(name == "if");
                let arguments = arguments?;
                let result = self.apply_function(name, &arguments, span)?;
                self.follow_sums(name, &arguments, &result, span);
                Ok(result)
            }
            (_, _, Some(names)) => self.fail(span, format!("write `{name}({})`", names.join(", "))),
            _ if Law::is_named(name) => {
                self.fail(span, format!("`{name}` is a distribution; its log density is `log_pdf({name}(…), x)`"))
            }
            _ => {
                let known =
                    FUNCTIONS[1..].iter().flat_map(|function| function.0.iter().copied()).chain(SPECIAL_FUNCTIONS);
                self.fail(span, format!("there is no function `{name}`{}", suggestion(name, known)))
            }
        }
    }

    /// Reads a distribution and compiles its arguments.
    pub(super) fn law(&mut self, expr: &Expr) -> Result<(Law, Vec<Value<'g>>)> {
        let mut arguments = Vec::new();
        let law = Law::read(self.document, expr, &mut arguments)?;
        let finite = |argument: &Expr| match self.value(argument)? {
            Value::Scalar(one) if infinity_in(one).is_some() => self.fail(
                &argument.span,
                "a distribution takes no `inf`; for a flat prior with no bound, write `flat()` or `half_flat()`",
            ),
            value => Ok(value),
        };
        Ok((law, arguments.into_iter().map(finite).collect::<Result<_>>()?))
    }

    pub(super) fn log_pdf(&mut self, expr: &Expr, observed: Value<'g>) -> Result<Value<'g>> {
        let (law, mut operands) = self.law(expr)?;
        operands.push(observed);
        let mut impossible_row = None;
        let value = self.apply(&operands, &expr.span, |operands| {
            let values: Vec<_> = operands.iter().map(|operand| operand.value).collect();
            let (&x, arguments) = values.split_last().expect("the observed value is there");
            impossible_row = impossible_row.or(first_row_where(law.excludes(x, arguments)));
            let (log_density, rejects) = law.log_density(x, arguments);
            (Checked::from(log_density, Some(rejects), operands), Some(rejects))
        })?;
        match impossible_row.filter(|_| self.open_branches == 0) {
            Some(row) => self
                .fail(&expr.span, format!("this distribution can't give the value{}", self.columns.describe_row(row))),
            None => Ok(value),
        }
    }

    /// Applies `function` element by element, and refuses it if it is undefined whatever the parameters are.
    pub(super) fn apply(
        &self,
        operands: &[Value<'g>],
        span: &Span,
        mut function: impl FnMut(&[Checked<'g>]) -> (Checked<'g>, Option<Truth<'g>>),
    ) -> Result<Value<'g>> {
        self.broadcast(operands, span, |operands| match function(operands) {
            (_, Some(fault)) if self.open_branches == 0 && first_row_where(fault).is_some() => {
                let row = first_row_where(fault).filter(|_| fault.0.varies_by_row());
                let place = row.map_or_default(|row| self.columns.describe_row(row));
                self.fail(span, format!("this is undefined{place}: an argument is out of range, or a divisor is zero"))
            }
            (result, _) => Ok(result),
        })
    }
}

/// Plus or minus [`INFINITY`], if that is what the `number` is.
fn infinity_in(number: Checked<'_>) -> Option<f64> {
    number.value.as_constant().filter(|value| value.abs() == INFINITY)
}

/// The first row at which a condition holds whatever the parameters are.
fn first_row_where(condition: Truth<'_>) -> Option<usize> {
    condition.0.known()?.iter().position(|&holds| holds > 0.5)
}
