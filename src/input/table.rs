//! A file as a grid of text, with each row's line number kept for messages.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::path::Path;

use super::number::{self, DecimalMark};
use super::{Source, files, text, workbook};
use crate::error::{Error, Place, Result};

/// Numbers looked at to find the decimal mark.
const SAMPLED_MARKS: usize = 99;

/// The rows of a file that aren't empty.
#[derive(Debug)]
pub struct Table {
    source: Source,
    /// All fields end to end, which keeps a table of a million cells compact.
    text: String,
    /// Where each field starts in `text`, and where the last one ends.
    bounds: Vec<u32>,
    rows: Vec<(u32, Range<u32>)>,
    decimal_mark: Option<DecimalMark>,
    /// Empty columns to the left of a sheet's table, which only messages count.
    margin: usize,
    /// A sheet's merged cells: for each column and first line, the last line and the text.
    merged: BTreeMap<(usize, usize), (usize, String)>,
    /// In a transposed table, the line of the file that each column came from.
    column_lines: Vec<usize>,
}

impl Table {
    /// Reads text split by commas, semicolons, tabs or spaces, or the one sheet of an xlsx workbook.
    /// Among several sheets, `book.xlsx#name` picks one.
    pub fn read(path: &Path) -> Result<Self> {
        let mut sheets = Self::read_sheets(path)?;
        if sheets.len() > 1 {
            return Err(Self::which_sheet(&sheets.iter().collect::<Vec<_>>()));
        }
        Ok(sheets.swap_remove(0))
    }

    /// Like [`Table::read`], but returns every sheet of a workbook that holds anything. There is at least one.
    pub fn read_sheets(path: &Path) -> Result<Vec<Self>> {
        let with_sheet = path.to_str().filter(|_| !files::on_disk(path).exists()).and_then(|text| {
            let mut splits = text.match_indices('#').map(|(at, _)| (Path::new(&text[..at]), Some(&text[at + 1..])));
            splits.find(|(file, _)| files::on_disk(file).is_file())
        });
        let (file, sheet) = with_sheet.unwrap_or((path, None));
        let (source, bytes) = Source::read(file)?;
        let tables = match sheet {
            _ if workbook::is_workbook(&bytes) => workbook::read_sheets(&source, &bytes, sheet)?,
            Some(sheet) => return Err(source.place().error(format!("is not xlsx, so it has no sheet {sheet:?}"))),
            None => vec![Self::of_text(source, &bytes)?],
        };
        if tables.iter().all(|table| table.rows.is_empty()) {
            Err(Place::file(path).error("is empty"))
        } else {
            Ok(tables)
        }
    }

    /// The error for a workbook in which each of these `sheets` could be meant.
    pub(super) fn which_sheet(sheets: &[&Self]) -> Error {
        let names: Vec<&str> = sheets.iter().filter_map(|sheet| sheet.source.sheet.as_deref()).collect();
        let path = &sheets[0].source.path;
        Place::file(path).error(format!(
            "has the sheets {names:?}; choose one, as in \"{}#{}\"",
            path.display(),
            names[0]
        ))
    }

    /// A table that the program made from what it read in `source`.
    pub(crate) fn of_rows(source: Source, rows: impl Iterator<Item = Vec<String>>) -> Self {
        let mut table = Self::of_sheet(source);
        (1..).zip(rows).for_each(|(line, fields)| table.push_row(line, fields.iter().map(String::as_str)));
        table
    }

    /// A sheet with no rows yet. Its numbers are written with points.
    pub(super) fn of_sheet(source: Source) -> Self {
        Self { decimal_mark: Some(DecimalMark::Point), ..Self::empty(source) }
    }

    pub(super) fn set_margin(&mut self, columns: usize) {
        self.margin = columns;
    }

    /// Notes that a merged cell with this `text` covers these `lines` of a column.
    pub(super) fn merge(&mut self, column: usize, lines: RangeInclusive<usize>, text: &str) {
        self.merged.insert((column, *lines.start()), (*lines.end(), text.to_owned()));
    }

    /// A table whose columns come from these `lines`. Each of its `rows` says which column of theirs it was.
    pub(super) fn transposed(&self, lines: &[Line<'_>], rows: impl Iterator<Item = (usize, Vec<String>)>) -> Self {
        let column_lines = lines.iter().map(|line| line.number).collect();
        let mut table = Self { decimal_mark: self.decimal_mark, column_lines, ..Self::empty(self.source.clone()) };
        rows.for_each(|(column, fields)| table.push_row(self.margin + column + 1, fields.iter().map(String::as_str)));
        table
    }

    pub(super) fn is_transposed(&self) -> bool {
        !self.column_lines.is_empty()
    }

    fn empty(source: Source) -> Self {
        Self {
            source,
            text: String::new(),
            bounds: vec![0],
            rows: Vec::new(),
            decimal_mark: None,
            margin: 0,
            merged: BTreeMap::new(),
            column_lines: Vec::new(),
        }
    }

    fn of_text(source: Source, bytes: &[u8]) -> Result<Self> {
        let Some(text) = text::decode(bytes).filter(|text| !text.contains('\0') && text.len() < u32::MAX as usize)
        else {
            return Err(source.place().error("is not a text table; save it as xlsx, or as CSV in UTF-8"));
        };
        let text = if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text };
        let delimiter = text::delimiter(&text);

        let mut table = Self::empty(source);
        let mut reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(delimiter)
            .from_reader(text.as_bytes());
        let mut record = csv::StringRecord::new();
        loop {
            // The reader's position is where the last record ended, before any empty lines.
            let (byte, line) = (reader.position().byte() as usize, reader.position().line() as usize);
            let line = line + text.as_bytes()[byte..].iter().take_while(|&&byte| byte == b'\n').count();
            if !reader.read_record(&mut record).map_err(|cause| table.source.place().line(line).error(cause))? {
                break;
            }
            table.push_row(line, record.iter().filter(|field| delimiter != b' ' || !matches!(*field, "" | "#")));
        }
        table.decimal_mark = if delimiter == b',' && !text.contains('"') { None } else { table.shown_decimal_mark() }
            .or((delimiter != b';' && !table.text.contains(',')).then_some(DecimalMark::Point));
        Ok(table)
    }

    pub(super) fn push_row<'a>(&mut self, line: usize, fields: impl Iterator<Item = &'a str>) {
        let (first, length_before) = (self.bounds.len() - 1, self.text.len());
        for field in fields {
            self.text.push_str(field.trim());
            self.bounds.push(self.text.len() as u32);
        }
        if self.text.len() == length_before {
            self.bounds.truncate(first + 1);
        } else {
            self.rows.push((line as u32, first as u32..self.bounds.len() as u32 - 1));
        }
    }

    /// The mark of most numbers that show one. A version number in an export's preamble must not decide.
    fn shown_decimal_mark(&self) -> Option<DecimalMark> {
        let fields = self.lines().flat_map(|line| line.fields()).filter(|field| field.contains(['.', ',']));
        let marks: Vec<DecimalMark> = fields.filter_map(DecimalMark::shown_by).take(SAMPLED_MARKS).collect();
        let votes = |mark: &DecimalMark| marks.iter().filter(|&other| other == mark).count();
        marks.iter().copied().rev().max_by_key(votes)
    }

    /// The file.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// The rows.
    pub fn lines(&self) -> impl ExactSizeIterator<Item = Line<'_>> + Clone {
        (0..self.rows.len()).map(|row| self.line(row))
    }

    /// One row, counting from 0 among those that aren't empty.
    pub fn line(&self, row: usize) -> Line<'_> {
        let (number, fields) = &self.rows[row];
        Line {
            table: self,
            number: *number as usize,
            bounds: &self.bounds[fields.start as usize..=fields.end as usize],
        }
    }
}

/// A row of a [`Table`]. Its columns count from 0.
#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    table: &'a Table,
    number: usize,
    bounds: &'a [u32],
}

impl<'a> Line<'a> {
    /// The line in the file, counting from 1.
    pub fn number(self) -> usize {
        self.number
    }

    /// The number of fields, empty ones included.
    pub fn width(self) -> usize {
        self.bounds.len() - 1
    }

    /// The number of fields up to the last that isn't empty.
    pub fn filled_width(self) -> usize {
        self.bounds.partition_point(|&bound| bound < self.bounds[self.width()])
    }

    /// A field without its surrounding spaces. Beyond the last, it is empty.
    pub fn field(self, column: usize) -> &'a str {
        match self.bounds.get(column..column + 2) {
            Some(&[start, end]) => &self.table.text[start as usize..end as usize],
            _ => "",
        }
    }

    /// A field that names something. A merged cell names all that it covers.
    pub fn label(self, column: usize) -> &'a str {
        match self.table.merged.range((column, 0)..=(column, self.number)).next_back() {
            Some((_, (last_line, text))) if self.number <= *last_line => text,
            _ => self.field(column),
        }
    }

    /// All fields.
    pub fn fields(self) -> impl Iterator<Item = &'a str> + Clone {
        (0..self.width()).map(move |column| self.field(column))
    }

    /// The number in a field, or `None` where the field says that it is missing.
    pub fn optional_number(self, column: usize) -> Result<Option<f64>> {
        let text = self.field(column);
        if !text.starts_with(|first: char| first.is_ascii_digit()) && number::is_missing(text) {
            return Ok(None);
        }
        self.number_in(text).map(Some).map_err(|cause| self.place(column).error(cause))
    }

    /// The number in a field, if that is what it holds.
    pub(super) fn value(self, column: usize) -> Option<f64> {
        self.number_in(self.field(column)).ok()
    }

    /// The number in `text`, which is from this row, or why there is none.
    pub(super) fn number_in(self, text: &str) -> std::result::Result<f64, String> {
        number::parse(text, self.table.decimal_mark)
    }

    /// The number in a field, which holds `what`.
    pub fn required_number(self, column: usize, what: &str) -> Result<f64> {
        self.optional_number(column)?.ok_or_else(|| self.place(column).error(format!("the {what} is missing")))
    }

    /// A field as a place to report a fault at.
    pub fn place(self, column: usize) -> Place {
        let file = self.table.source.place();
        match self.table.column_lines.get(column) {
            Some(&line) => file.line(line).column(self.number),
            None => file.line(self.number).column(self.table.margin + column + 1),
        }
    }
}
