//! A data table as formulas see it: columns of numbers, and groups that label its rows.

use std::collections::HashMap;

use super::{Graph, Node};
use crate::error::Result;
use crate::input::Headed;

/// The name that numbers the rows from 1, unless the data have a column of that name.
pub(super) const ROW: &str = "row";
const MAX_ROWS: usize = 2_000_000;

/// The labels of a vector's elements.
pub(super) struct Group<'g> {
    pub name: String,
    pub labels: Vec<String>,
    /// Each row's position among the labels, if they came from the data.
    pub positions: Option<Node<'g>>,
}

/// The data of a model, which may have none.
pub(super) struct Columns<'g> {
    graph: &'g Graph,
    table: Option<&'g Headed<'g>>,
}

impl<'g> Columns<'g> {
    pub fn new(graph: &'g Graph, table: Option<&'g Headed<'g>>) -> Result<Self> {
        match table {
            Some(table) if table.header.is_none() => {
                Err(table.table.source().place().error("needs a header that names its columns"))
            }
            Some(table) if table.rows() > MAX_ROWS => {
                Err(table.table.source().place().error(format!("has over {MAX_ROWS} rows")))
            }
            _ => Ok(Self { graph, table }),
        }
    }

    pub fn rows(&self) -> usize {
        self.table.map_or(0, Headed::rows)
    }

    pub fn names(&self) -> impl Iterator<Item = &'g str> + use<'g> {
        self.table.into_iter().flat_map(|table| (0..table.width).map(|column| table.name(column)).chain([ROW]))
    }

    /// The one column of this name, or failing that, of this name in other letter case.
    fn position(&self, name: &str) -> Result<Option<(&'g Headed<'g>, usize)>> {
        let Some((table, header)) = self.table.and_then(|table| Some((table, table.header?))) else { return Ok(None) };
        let named = |matches: fn(&str, &str) -> bool| {
            Vec::from_iter((0..table.width).filter(|&column| matches(table.name(column), name)))
        };
        let exact = named(str::eq);
        match if exact.is_empty() { named(str::eq_ignore_ascii_case) } else { exact }[..] {
            [] => Ok(None),
            [column] => Ok(Some((table, column))),
            [first, second, ..] => Err(header.place(second).error(format!("{name:?} also names column {}", first + 1))),
        }
    }

    pub fn numbers(&self, name: &str) -> Result<Option<Node<'g>>> {
        let values = match self.position(name)? {
            Some((table, column)) => {
                table.body().map(|line| line.required_number(column, "value")).collect::<Result<_>>()?
            }
            None if name == ROW && self.rows() > 0 => (1..=self.rows()).map(|row| row as f64).collect(),
            None => return Ok(None),
        };
        Ok(Some(self.graph.column(values)))
    }

    pub fn labels(&self, name: &str) -> Result<Option<Vec<String>>> {
        match self.position(name)? {
            Some((table, column)) => (table.body())
                .map(|line| match line.label(column) {
                    "" => Err(line.place(column).error("the label is missing")),
                    label => Ok(label.to_owned()),
                })
                .collect::<Result<_>>()
                .map(Some),
            None => Ok((name == ROW && self.rows() > 0).then(|| numbered(self.rows()))),
        }
    }

    /// The group that the column `name` makes, in order of first appearance, or if `name` is a number, one of that size.
    pub fn group(&self, name: &str) -> Result<Option<Group<'g>>> {
        if let Ok(size @ 1..=u16::MAX) = name.parse() {
            return Ok(Some(Group { name: name.into(), labels: numbered(size.into()), positions: None }));
        }
        Ok(self.labels(name)?.map(|of_rows| {
            let (mut labels, mut seen) = (Vec::new(), HashMap::new());
            let position = |label: String| {
                *seen.entry(label).or_insert_with_key(|label| {
                    labels.push(label.clone());
                    labels.len() as f64 - 1.0
                })
            };
            let positions = Some(self.graph.column(of_rows.into_iter().map(position).collect()));
            Group { name: name.into(), labels, positions }
        }))
    }

    /// Where a row is, for a message.
    pub fn describe_row(&self, row: usize) -> String {
        let line =
            self.table.and_then(|table| Some(table.table.source().place().line(table.body().nth(row)?.number())));
        line.map_or_default(|place| format!(" at {place}"))
    }
}

fn numbered(size: usize) -> Vec<String> {
    (1..=size).map(|number| number.to_string()).collect()
}
