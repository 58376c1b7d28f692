//! A trace table's header and body, with a row of units or the extra header rows of a TrackMate export set aside.

use std::ops::Deref;

use super::number::is_number;
use super::time_axis::is_unit_of_times;
use super::{Headed, Line, Table};
use crate::error::Result;

/// From version 7, TrackMate follows its keys with rows of names, of short names and of units.
const TRACKMATE_ROWS: usize = 3;

pub(super) struct Sheet<'a> {
    headed: Headed<'a>,
    extra_rows: usize,
}

impl<'a> Sheet<'a> {
    pub fn new(table: &'a Table) -> Result<Self> {
        let mut sheet = Self { headed: Headed::new(table)?, extra_rows: 0 };
        if let Some(&frame) = sheet.columns_named(&["frame"]).first().filter(|_| sheet.is_from_trackmate()) {
            let is_extra = |line: &Line<'_>| !matches!(line.optional_number(frame), Ok(Some(_)));
            sheet.extra_rows = sheet.body().take(TRACKMATE_ROWS).take_while(is_extra).count();
        } else if let Some(first) = sheet.body().next().filter(|_| sheet.rows() > 1) {
            let gives_units = (0..sheet.width).any(|column| is_unit_of_times(sheet.name(column), first.field(column)));
            sheet.extra_rows = usize::from(gives_units && !first.fields().any(is_number));
        }
        Ok(sheet)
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
        self.headed.body().take(self.extra_rows).last().map_or("", |line| line.field(column))
    }
}

impl<'a> Deref for Sheet<'a> {
    type Target = Headed<'a>;

    fn deref(&self) -> &Headed<'a> {
        &self.headed
    }
}
