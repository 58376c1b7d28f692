//! Plate maps: what is in each well, from a tidy table or from plate-shaped grids.

use std::collections::BTreeMap;
use std::path::Path;

use super::header::keyword;
use super::{Line, Source, Table, WELL_HEADINGS, Well, export, listed, summaries};
use crate::error::{Place, Result};

/// What a map says about one well in one column.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The text as it was written.
    pub text: String,
    /// The number that it starts with and the unit after that, or why there is none.
    amount: std::result::Result<(f64, String), String>,
    place: Place,
}

impl Entry {
    fn new(line: Line<'_>, column: usize, text: &str) -> Self {
        let unit_start = text.trim_end_matches(|letter: char| !letter.is_ascii_digit()).len();
        let (number, unit) = if unit_start == 0 { (text, "") } else { text.split_at(unit_start) };
        let amount = line.number_in(number).map(|number| (number, unit.trim_start_matches('.').trim().to_owned()));
        Self { text: text.to_owned(), amount, place: line.place(column) }
    }

    /// The number, and the unit written after it, as in `10 nM`.
    pub fn amount(&self) -> Result<(f64, &str)> {
        self.amount.as_ref().map(|(number, unit)| (*number, &**unit)).map_err(|cause| self.place.clone().error(cause))
    }

    /// Where it was written.
    pub fn place(&self) -> Place {
        self.place.clone()
    }

    /// Whether it is what a user means by `wanted`. Numbers match by value.
    pub fn is(&self, wanted: &str) -> bool {
        self.text == wanted
            || matches!(&self.amount, Ok((number, unit)) if wanted.parse() == Ok(*number) && (unit.is_empty() || *number == 0.0))
    }

    /// Whether two entries say the same.
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.text == other.text || (self.amount.is_ok() && self.amount == other.amount)
    }
}

/// The conditions of the wells. A well of which nothing is said is not on the map.
#[derive(Clone, Debug)]
pub struct PlateMap {
    /// The file.
    pub source: Source,
    /// The names of the columns, such as `strain` and `dose`.
    pub columns: Vec<String>,
    wells: BTreeMap<Well, BTreeMap<usize, Entry>>,
}

impl PlateMap {
    /// Reads a map. In a workbook, sheets of readings are passed over.
    pub fn read(path: &Path) -> Result<Self> {
        let sheets = Table::read_sheets(path)?;
        let is_map = |sheet: &&Table| !export::has_readings(sheet) && Self::of(sheet).is_ok();
        match &sheets[..] {
            [sheet] => Self::of(sheet),
            _ => match sheets.iter().filter(is_map).collect::<Vec<_>>()[..] {
                [sheet] => Self::of(sheet),
                _ => Err(Table::which_sheet(&sheets.iter().collect::<Vec<_>>())),
            },
        }
    }

    fn of(table: &Table) -> Result<Self> {
        let mut map = Self { source: table.source().clone(), columns: Vec::new(), wells: BTreeMap::new() };
        let lines: Vec<Line<'_>> = table.lines().collect();
        match lines.iter().position(|line| grid_corner(*line).is_some() || well_columns(*line).is_some()) {
            Some(row) if grid_corner(lines[row]).is_some() => map.read_grids(&lines)?,
            Some(row) => map.read_rows(lines[row], &lines[row + 1..])?,
            None => {}
        }
        if map.wells.is_empty() {
            return Err(map.source.place().error(format!(
                "maps no wells. Its first row has {}. A plate map is a table with a column \"well\", or grids with \
                 the numbers 1, 2, … above and the letters A, B, … beside them",
                listed(lines[0].fields())
            )));
        }
        Ok(map)
    }

    fn read_rows(&mut self, header: Line<'_>, body: &[Line<'_>]) -> Result<()> {
        let position = well_columns(header).unwrap_or_default();
        let restates_well = |name: &str| ["row", "column", "col"].contains(&&*keyword(name));
        let is_condition =
            |&(column, name): &(usize, &str)| !position.contains(&column) && !name.is_empty() && !restates_well(name);
        let conditions: Vec<(usize, &str)> = header.fields().enumerate().filter(is_condition).collect();
        conditions.iter().for_each(|(_, name)| _ = self.column_for(name));
        let mut first_rows: BTreeMap<Well, Line<'_>> = BTreeMap::new();
        for &line in body {
            if line.filled_width() > header.filled_width() {
                let cause = format!("this row is longer than its header on line {}", header.number());
                return Err(line.place(header.filled_width()).error(cause));
            }
            let name: String = position.iter().map(|&column| line.label(column)).collect();
            if position.iter().any(|&column| summaries::is_summary(line.field(column))) {
                continue;
            }
            let well = name.parse().map_err(|cause| line.place(position[0]).error(cause))?;
            let first = *first_rows.entry(well).or_insert(line);
            for &(column, name) in &conditions {
                let entry = |line: Line<'_>| Entry::new(line, column, line.label(column));
                check_agreement(well, name, &entry(first), &entry(line))?;
                self.set(well, name, entry(line))?;
            }
        }
        Ok(())
    }

    /// Each grid is one column of the map, named in its corner or in the row above it.
    fn read_grids(&mut self, lines: &[Line<'_>]) -> Result<()> {
        let mut grid = None;
        for (row, &line) in lines.iter().enumerate() {
            if let Some(corner) = grid_corner(line) {
                let is_title = |above: &&Line<'_>| {
                    above.filled_width() <= corner + 2 && Well::row_named(above.field(corner)).is_none()
                };
                let title = lines[..row].last().filter(is_title).map(|above| above.field(above.filled_width() - 1));
                let in_corner = Some(line.field(corner)).filter(|name| name.contains(char::is_alphanumeric));
                grid = Some((line, corner, in_corner.or(title).unwrap_or("value")));
            } else if let Some((header, corner, name)) = grid {
                let is_title = line.fields().filter(|field| !field.is_empty()).count() == 1;
                let letter = line.field(corner);
                if Well::row_named(letter).is_none() && !is_title && !summaries::is_summary(letter) {
                    return Err(line.place(corner).error(format!("{letter:?} is not a row's letter")));
                }
                for column in corner + 1..header.filled_width() {
                    if let Some(well) = Well::in_row_and_column(letter, header.field(column)) {
                        self.set_cell(well, name, line, column)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// The second line of a cell in the grid `name` goes to the column `name_2`, and so on.
    fn set_cell(&mut self, well: Well, name: &str, line: Line<'_>, column: usize) -> Result<()> {
        (1..).zip(line.label(column).lines()).try_for_each(|(part, text)| {
            let name = if part == 1 { name.to_owned() } else { format!("{name}_{part}") };
            self.set(well, &name, Entry::new(line, column, text.trim()))
        })
    }

    fn column_for(&mut self, name: &str) -> usize {
        self.columns.iter().position(|known| known == name).unwrap_or_else(|| {
            self.columns.push(name.to_owned());
            self.columns.len() - 1
        })
    }

    fn set(&mut self, well: Well, name: &str, entry: Entry) -> Result<()> {
        if entry.text.is_empty() {
            return Ok(());
        }
        let column = self.column_for(name);
        check_agreement(well, name, self.wells.entry(well).or_default().entry(column).or_insert(entry.clone()), &entry)
    }

    /// The column that the user means.
    pub fn column(&self, wanted: &str) -> Result<usize> {
        (self.columns.iter().position(|name| name == wanted))
            .or_else(|| self.columns.iter().position(|name| keyword(name) == keyword(wanted)))
            .ok_or_else(|| {
                self.source
                    .place()
                    .error(format!("has no column {wanted:?}; the columns are {}", listed(&self.columns)))
            })
    }

    /// The wells on the map, in order.
    pub fn wells(&self) -> impl Iterator<Item = Well> + '_ {
        self.wells.keys().copied()
    }

    /// What the map says about a well in a column, if anything.
    pub fn entry(&self, well: Well, column: usize) -> Option<&Entry> {
        self.wells.get(&well)?.get(&column)
    }
}

fn check_agreement(well: Well, column: &str, first: &Entry, second: &Entry) -> Result<()> {
    if first.agrees_with(second) {
        return Ok(());
    }
    Err(second.place().error(format!(
        "{well} is mapped twice with different conditions: its {column} is {:?} here, and {:?} at {}",
        second.text, first.text, first.place
    )))
}

/// The columns of a header that give the well: one for its name, or one each for its row and its column.
fn well_columns(header: Line<'_>) -> Option<Vec<usize>> {
    let named = |names: &[&str]| header.fields().position(|field| names.contains(&&*keyword(field)));
    let apart = || Some(vec![named(&["row", "wellrow"])?, named(&["column", "col", "wellcol", "wellcolumn"])?]);
    named(WELL_HEADINGS).map(|column| vec![column]).or_else(apart).filter(|_| header.filled_width() > 1)
}

/// The column of a grid's letters, if this row counts up its columns. A row of doses has a letter in front.
fn grid_corner(line: Line<'_>) -> Option<usize> {
    let number = |column: usize| line.field(column).trim_end_matches(".0").parse::<u8>().ok().map(usize::from);
    let (first, start) = (0..line.width()).find_map(|column| Some((column, number(column)?)))?;
    let corner = first.checked_sub(1)?;
    let counts_up = (first..line.filled_width()).all(|column| number(column) == Some(start + column - first));
    let is_corner = Well::row_named(line.field(corner)).is_none() && line.fields().take(corner).all(str::is_empty);
    (counts_up && is_corner && (1..=48).contains(&start) && line.filled_width() > first + 1).then_some(corner)
}
