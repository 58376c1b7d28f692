//! Tells a table's title rows, its header and its body apart.

use std::collections::HashSet;
use std::ops::Range;

use super::number::{is_missing, is_number};
use super::{Line, Table, summaries};
use crate::error::Result;

/// Title rows are looked for among this many rows.
const TOP_ROWS: usize = 30;
/// Enough fields to tell a header from data, however wide the table.
const SAMPLED_FIELDS: usize = 1000;

/// A table's body, under its header if it has one.
#[derive(Clone, Debug)]
pub struct Headed<'a> {
    /// The whole table.
    pub table: &'a Table,
    /// The header.
    pub header: Option<Line<'a>>,
    /// The number of columns.
    pub width: usize,
    body: Range<usize>,
}

impl<'a> Headed<'a> {
    /// Finds the body, and checks that its rows are equally long.
    pub fn new(table: &'a Table) -> Result<Self> {
        let top: Vec<Line<'_>> = table.lines().take(TOP_ROWS).collect();
        let titles = (0..top.len() - 1).take_while(|&row| is_title(top[row], &top[row + 1..])).count();
        let header = Some(top[titles]).filter(|&line| is_header(line, top.get(titles + 1)));
        let width = top[titles..].iter().map(|line| line.filled_width()).max().unwrap_or(0).min(top[titles].width());
        let headed = Self { table, header, width, body: titles + usize::from(header.is_some())..table.lines().len() };

        if headed.rows() == 0 {
            return Err(table.source().place().error("has a header but no rows of numbers"));
        }
        if let Some(line) = headed.body().find(|line| line.width() < width || line.filled_width() > width) {
            let found = line.filled_width().max(line.width().min(width));
            let cause = format!("this row has {found} fields, but line {} has {width}", top[titles].number());
            return Err(line.place(found.min(width)).error(cause));
        }
        Ok(headed)
    }

    /// The rows under the header.
    pub fn body(&self) -> impl ExactSizeIterator<Item = Line<'a>> + DoubleEndedIterator + Clone + use<'a> {
        let table = self.table;
        self.body.clone().map(|row| table.line(row))
    }

    /// Takes the first row of the body as the header.
    pub(super) fn raise_first_row(&mut self) {
        self.header = self.body.next().map(|row| self.table.line(row));
    }

    /// Leaves out the rows at the foot that sum up the others, such as `Total`, and says so if there are any.
    pub fn drop_summary_rows(&mut self) -> Result<Option<String>> {
        let labels = summaries::at_foot(self)?;
        self.body.end -= labels.len();
        Ok((!labels.is_empty()).then(|| format!("rows left out for summing up the others: {}", listed(labels))))
    }

    /// The number of rows under the header.
    pub fn rows(&self) -> usize {
        self.body().len()
    }

    /// A column's name, which is empty if it has none. NumPy starts its headers with `#`.
    pub fn name(&self, column: usize) -> &'a str {
        self.header.map_or("", |header| header.field(column).trim_start_matches(['#', ' ']))
    }

    /// The columns whose names, by their `keyword`, are among `keywords`.
    pub fn columns_named(&self, keywords: &[&str]) -> Vec<usize> {
        (0..self.width).filter(|&column| keywords.contains(&keyword(self.name(column)).as_str())).collect()
    }

    /// The column that the user asked for with `flag`, by name or by position from 1.
    pub fn column(&self, wanted: &str, flag: &str) -> Result<usize> {
        let named =
            |matches: fn(&str, &str) -> bool| (0..self.width).find(|&column| matches(self.name(column), wanted));
        let by_position = wanted.parse().ok().filter(|position| (1..=self.width).contains(position));
        (by_position.map(|position: usize| position - 1))
            .or_else(|| named(str::eq))
            .or_else(|| named(str::eq_ignore_ascii_case))
            .ok_or_else(|| {
                self.table.source().place().error(format!("{flag} {wanted:?} is not a column; {}", self.listing()))
            })
    }

    /// The columns, for a message.
    pub fn listing(&self) -> String {
        if self.header.is_none() {
            return format!("the table has {} columns and no header", self.width);
        }
        format!("the columns are {}", listed((0..self.width).map(|column| self.name(column))))
    }
}

/// The first of some names in quotes, for a message.
pub fn listed(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const SHOWN: usize = 30;
    const LETTERS: usize = 60;
    let mut names =
        names.into_iter().map(|name| format!("{:?}", name.as_ref().chars().take(LETTERS).collect::<String>()));
    let shown: Vec<String> = names.by_ref().take(SHOWN).collect();
    shown.join(", ") + names.next().map_or("", |_| ", …")
}

/// A name's letters and digits in lower case, so that `Cell ID` and `cell_id` are one.
pub(super) fn keyword(name: &str) -> String {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// A name's words, as keywords.
pub(super) fn words(name: &str) -> Vec<String> {
    name.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty()).map(keyword).collect()
}

pub(super) fn is_text(field: &str) -> bool {
    !is_missing(field) && !is_number(field)
}

fn is_title(line: Line<'_>, below: &[Line<'_>]) -> bool {
    let widest = below.iter().map(|line| line.filled_width()).max().unwrap_or(0);
    let is_full_header =
        |line: &Line<'_>| line.filled_width() == widest && !line.fields().take(SAMPLED_FIELDS).any(is_number);
    let is_lone_field = line.filled_width() == 1 && widest > 1;
    // In a single column, only a phrase tells a title from a header above a mistyped number.
    let is_out_of_step = line.filled_width() != widest || (widest == 1 && line.field(0).contains(' '));
    is_text(line.field(0)) && (is_lone_field || is_out_of_step && below.iter().any(is_full_header))
}

/// Names may be numbers, as under `time,1,2,3`. A mistyped number must not turn data into a header.
fn is_header(line: Line<'_>, next: Option<&Line<'_>>) -> bool {
    let fields: Vec<&str> = line.fields().take(line.filled_width().min(SAMPLED_FIELDS)).collect();
    let numbers: Vec<&str> = fields.iter().copied().filter(|field| is_number(field)).collect();
    let counts_up_from =
        |first: usize| (first..).zip(&numbers).all(|(expected, number)| number.parse() == Ok(expected));
    let is_numbering = numbers.len() >= 3 && (counts_up_from(0) || counts_up_from(1));
    let are_labels = is_text(fields[0]) && numbers.iter().collect::<HashSet<_>>().len() == numbers.len();
    numbers.is_empty() || is_numbering || (are_labels && next.is_some_and(|next| is_number(next.field(0))))
}
