//! A trace table's header and body, with a row of units or the extra header rows of a TrackMate export set aside.

use std::collections::HashSet;
use std::ops::Deref;

use super::header::keyword;
use super::number::is_number;
use super::time_axis::is_unit_of_times;
use super::{Headed, Line, Table};
use crate::error::{Error, Result};
use crate::math::median;

/// From version 7, TrackMate follows its keys with rows of names, of short names and of units.
const TRACKMATE_ROWS: usize = 3;

pub(super) struct Sheet<'a> {
    headed: Headed<'a>,
    extra_rows: usize,
    /// What was set aside.
    pub remarks: Vec<String>,
}

impl<'a> Sheet<'a> {
    pub fn new(table: &'a Table) -> Result<Self> {
        let mut headed = Headed::new(table)?;
        let remarks = Vec::from_iter(headed.drop_summary_rows()?);
        let mut sheet = Self { headed, extra_rows: 0, remarks };
        if let Some(&frame) = sheet.columns_named(&["frame"]).first().filter(|_| sheet.is_from_trackmate()) {
            let is_extra = |line: &Line<'_>| !matches!(line.optional_number(frame), Ok(Some(_)));
            sheet.extra_rows = sheet.body().take(TRACKMATE_ROWS).take_while(is_extra).count();
        } else if let Some(first) = sheet.body().next().filter(|_| sheet.rows() > 1) {
            let gives_units = (0..sheet.width).any(|column| is_unit_of_times(sheet.name(column), first.field(column)));
            sheet.extra_rows = usize::from(gives_units && !first.fields().any(is_number));
        }
        Ok(sheet)
    }

    /// In a wide table with no header, takes a first row of track numbers as one, or asks.
    pub fn find_numbered_cells(&mut self) -> Result<()> {
        /// Fewer numbers rise, or are whole, by chance.
        const ENOUGH: usize = 6;
        let top: Vec<Line<'_>> = self.body().take(3).collect();
        let (None, &[first, second, third]) = (self.header, &top[..]) else { return Ok(()) };
        let has_corner = first.field(0).is_empty() && self.body().skip(1).all(|line| line.value(0).is_some());
        let columns = usize::from(has_corner)..self.width;
        let values = |line: Line<'_>| Vec::from_iter(columns.clone().filter_map(|column| line.value(column)));
        let ids = values(first);
        let distinct: HashSet<u64> = ids.iter().map(|id| id.to_bits()).collect();
        if distinct.len() < columns.len().max(3) || ids.iter().any(|&id| id < 0.0 || id.fract() != 0.0) {
            return Ok(());
        }

        let change = |one: Line<'_>, other: Line<'_>| {
            let changes = columns.clone().filter_map(|column| Some((one.value(column)? - other.value(column)?).abs()));
            median(changes.chain([0.0]).collect())
        };
        let is_apart = change(first, second) > 5.0 * change(second, third).max(1.0);
        let below = [values(second), values(third)].concat();
        let is_alone_whole = 5 * below.iter().filter(|value| value.fract() != 0.0).count() > 4 * below.len();
        let rises = ids.is_sorted() && !values(second).is_sorted_by(|one, next| one < next);
        let counts_up = ids.len() >= ENOUGH && ids.array_windows().all(|[one, next]| next - one == 1.0);
        let signs = [is_apart, is_alone_whole, rises, counts_up, has_corner].into_iter().filter(|&sign| sign).count();
        if signs > 1 {
            self.headed.raise_first_row();
            self.remarks.push("the numbers in the first row name the cells".into());
        } else if is_apart || (signs == 1 && ids.len() >= ENOUGH) {
            return Err(first.place(0).error(
                "this row may be the cells' numbers or their first readings; if it names them, put a letter before \
                 each number, and if not, add a row of names above it",
            ));
        }
        Ok(())
    }

    /// Whether a column holds a whole number that goes up by one on each row.
    pub fn counts_rows(&self, column: usize) -> bool {
        let first = self.body().next().and_then(|line| line.value(column)).filter(|first| first.fract() == 0.0);
        first.is_some_and(|first| {
            self.body().enumerate().all(|(row, line)| line.value(column) == Some(first + row as f64))
        })
    }

    /// A column, for a message.
    pub fn describe(&self, column: usize) -> String {
        match self.name(column) {
            "" => format!("column {}", column + 1),
            name => format!("column {name:?}"),
        }
    }

    /// An error that lists the columns.
    pub fn fault(&self, cause: &str) -> Error {
        self.table.source().place().error(format!("{cause}; {}", self.listing()))
    }

    pub fn is_from_trackmate(&self) -> bool {
        self.columns_named(&["trackid", "positiont"]).len() == 2
    }

    pub fn body(&self) -> impl ExactSizeIterator<Item = Line<'a>> + Clone + use<'a> {
        self.headed.body().skip(self.extra_rows)
    }

    pub fn rows(&self) -> usize {
        self.body().len()
    }

    /// A column's entry in the row of units, which is empty if there is none.
    pub fn unit(&self, column: usize) -> &'a str {
        self.headed.body().take(self.extra_rows).next_back().map_or("", |line| line.field(column))
    }
}

impl<'a> Deref for Sheet<'a> {
    type Target = Headed<'a>;

    fn deref(&self) -> &Headed<'a> {
        &self.headed
    }
}

/// Whether this is what pandas, R or a person calls the row numbers of a data frame.
pub(super) fn names_row_numbers(name: &str) -> bool {
    name == "...1" || ["unnamed0", "unnamed01", "index", "level0", "rowid", "rownames"].contains(&&*keyword(name))
}
