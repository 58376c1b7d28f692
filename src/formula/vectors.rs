//! How scalars, vectors and columns combine.

use super::parse::{Expr, Kind, Span};
use super::{Checked, Node, Scope, Value, functions};
use crate::error::{Result, suggestion};

impl<'g> Scope<'g> {
    /// Applies `function` to matching elements. A vector that meets a column, or another group, is looked up by row.
    pub(super) fn broadcast(
        &self,
        operands: &[Value<'g>],
        span: &Span,
        mut function: impl FnMut(&[Checked<'g>]) -> Result<Checked<'g>>,
    ) -> Result<Value<'g>> {
        let mut groups: Vec<usize> = operands
            .iter()
            .filter_map(|operand| if let Value::Vector { group, .. } = operand { Some(*group) } else { None })
            .collect();
        groups.dedup();
        let has_rows = operands.iter().any(|operand| matches!(operand, Value::Rows(_)));
        let at = |element: usize| -> Vec<_> {
            operands.iter().map(|operand| *operand.elements().get(element).unwrap_or(&operand.elements()[0])).collect()
        };
        match (&groups[..], has_rows) {
            ([], false) => function(&at(0)).map(Value::Scalar),
            (&[group], false) => {
                let elements = (0..self.groups[group].labels.len()).map(|element| function(&at(element)));
                Ok(Value::Vector { group, elements: elements.collect::<Result<_>>()? })
            }
            _ => {
                let by_row = |operand: &Value<'g>| match operand {
                    Value::Vector { group, elements } => match self.groups[*group].positions {
                        Some(positions) => Ok(self.gather(elements, positions)),
                        None => {
                            self.fail(span, "a vector of fixed size can only meet numbers, or vectors of that size")
                        }
                    },
                    other => Ok(other.elements()[0]),
                };
                function(&operands.iter().map(by_row).collect::<Result<Vec<_>>>()?).map(Value::Rows)
            }
        }
    }

    fn gather(&self, elements: &[Checked<'g>], positions: Node<'g>) -> Checked<'g> {
        let (values, faults): (Vec<_>, Vec<_>) = elements.iter().map(|element| (element.value, element.faults)).unzip();
        Checked { value: self.graph.gather(&values, positions), faults: self.graph.gather(&faults, positions) }
    }

    /// `vector[index]`: one element by its label, or for each row the element that a column names.
    pub(super) fn index(&mut self, vector: &Expr, index: &Expr) -> Result<Value<'g>> {
        let Value::Vector { group, elements } = self.value(vector)? else {
            return self.fail(&vector.span, "this is not a vector; declare one as `\"name[column]\" = \"prior\"`");
        };
        let labels = &self.groups[group].labels;
        let position = |label: &str, place: String| match labels.iter().position(|known| known == label) {
            Some(position) => Ok(position),
            None => {
                let hint = suggestion(label, labels.iter().map(String::as_str));
                self.fail(&index.span, format!("the vector has no element {label:?}{place}{hint}"))
            }
        };
        match &index.kind {
            Kind::Number(number) => Ok(Value::Scalar(elements[position(&number.to_string(), String::new())?])),
            Kind::Text(label) => Ok(Value::Scalar(elements[position(label, String::new())?])),
            Kind::Name(name) if *name == self.groups[group].name => {
                self.own_index = Some(vector.span.start..index.span.end + 1);
                Ok(Value::Vector { group, elements })
            }
            Kind::Name(name) => {
                let of_row = |(row, label): (usize, String)| {
                    position(&label, String::new())
                        .or_else(|_| position(&label, self.columns.describe_row(row)))
                        .map(|at| at as f64)
                };
                let positions = self.labels(name, &index.span)?.into_iter().enumerate().map(of_row);
                Ok(Value::Rows(self.gather(&elements, self.graph.column(positions.collect::<Result<_>>()?))))
            }
            _ => self.fail(&index.span, "an index is a column, a number or a label in quotes"),
        }
    }

    /// For each row, whether the column's having this label is as `wanted`.
    pub(super) fn has_label(&self, column: &str, label: &str, wanted: bool, span: &Span) -> Result<Value<'g>> {
        let labels = self.labels(column, span)?;
        if !labels.iter().any(|known| known == label) {
            let hint = suggestion(label, labels.iter().map(String::as_str));
            return self.fail(span, format!("no row has {label:?} in `{column}`{hint}"));
        }
        let holds = labels.iter().map(|known| f64::from((known == label) == wanted)).collect();
        Ok(Value::Rows(Checked::new(self.graph.column(holds))))
    }

    fn labels(&self, column: &str, span: &Span) -> Result<Vec<String>> {
        self.columns.labels(column)?.map_or_else(|| self.no_such_column(column, span), Ok)
    }

    pub(super) fn no_such_column<T>(&self, column: &str, span: &Span) -> Result<T> {
        self.fail(span, format!("the data have no column `{column}`{}", suggestion(column, self.columns.names())))
    }

    /// `sum`, `mean` or `sd`, over a vector's elements or a column's rows.
    pub(super) fn statistic(&self, name: &str, values: Value<'g>, span: &Span) -> Result<Value<'g>> {
        let count = if let Value::Rows(_) = values { self.columns.rows() } else { values.elements().len() } as f64;
        let scaled_total = |values: &Value<'g>, divisor: f64| {
            let total = self.total(values);
            Value::Scalar(Checked { value: total.value / divisor, ..total })
        };
        let call =
            |name: &str, operands: &[Value<'g>]| self.apply(operands, span, |operands| functions::call(name, operands));
        match name {
            "sum" => Ok(scaled_total(&values, 1.0)),
            "mean" => Ok(scaled_total(&values, count)),
            _ if count < 2.0 => self.fail(span, "an sd needs two or more values"),
            _ => {
                let deviations = call("-", &[values.clone(), scaled_total(&values, count)])?;
                call("sqrt", &[scaled_total(&call("*", &[deviations.clone(), deviations])?, count - 1.0)])
            }
        }
    }
}
