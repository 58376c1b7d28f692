//! Refuses sums whose spelling leaves open what they run over.

use super::parse::Span;
use super::{Checked, Formula, Scope, Value};
use crate::error::Result;

impl<'g> Scope<'g> {
    /// A formula's value, added up over its rows or its elements.
    pub fn compile_total(&mut self, formula: &Formula) -> Result<Checked<'g>> {
        let value = self.compile(formula)?;
        let Some(span) = self.mixed_sum_in(&value) else { return Ok(self.total(&value)) };
        let each = if let Value::Rows(_) = value { "row" } else { "element" };
        self.fail(
            &span,
            format!(
                "this adds a term `b`, with a value for each {each}, to a term `a` that has fewer. \
                 To count `a` once, write `a + sum(b)`. To count it for each {each}, write `sum(a + b)`"
            ),
        )
    }

    /// Notes where the `result` of `function` repeats one of the terms that it adds up, or passes such a sum on.
    pub(super) fn follow_sums(&mut self, function: &str, operands: &[Value<'g>], result: &Value<'g>, span: &Span) {
        let extent = |value: &Value<'g>| match value {
            Value::Scalar(_) => None,
            Value::Vector { group, .. } => Some(Some(*group)),
            Value::Rows(_) => Some(None),
        };
        let inherited = operands.iter().find_map(|operand| self.mixed_sum_in(operand));
        let mixed = match function {
            "+" | "-" => {
                // Terms of the data alone change no posterior, however often they count.
                let varies = |value: &&Value<'g>| value.elements().iter().any(|one| one.value.known().is_none());
                let mut extents = Vec::from_iter(operands.iter().filter(varies).map(extent));
                extents.dedup();
                inherited.or((extents.len() > 1).then(|| span.clone()))
            }
            "*" | "/" => inherited.filter(|_| operands.iter().filter(|operand| extent(operand).is_some()).count() == 1),
            "negate" | "if" => inherited,
            _ => None,
        };
        self.mixed_sums.extend(mixed.map(|span| (result.elements()[0].value.id, span)));
    }

    fn mixed_sum_in(&self, value: &Value<'g>) -> Option<Span> {
        self.mixed_sums.get(&value.elements()[0].value.id).filter(|_| !matches!(value, Value::Scalar(_))).cloned()
    }

    /// Refuses a `statistic` of a vector that was spelled as if by row, at `span`, where labels and rows differ.
    pub(super) fn check_extent(&self, statistic: &str, values: &Value<'g>, span: &Span) -> Result<()> {
        let Value::Vector { group, elements } = values else { return Ok(()) };
        let (column, labels, rows) = (&self.groups[*group].name, elements.len(), self.columns.rows());
        if labels == rows {
            return Ok(());
        }
        self.fail(
            span,
            format!(
                "a {statistic} of this could be over the {labels} labels of `{column}` or over the {rows} rows. For the \
                 labels, leave out `[{column}]`, as in `{statistic}(a)`. For the rows, write `{statistic}(by_row(a))`"
            ),
        )
    }
}
