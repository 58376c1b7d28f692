//! Recognizes a wide table that has a row per cell, and transposes it.

use std::collections::HashSet;

use super::header::{is_text, keyword};
use super::long_table::{CELL_NAMES, cell_name, chosen_columns};
use super::sheet::{Sheet, names_row_numbers};
use super::time_axis::names_time;
use super::{Line, Table, TraceOptions, summaries};
use crate::error::Result;

/// What may stand before the number that heads a frame. R puts `X` or `V` there.
const PREFIXES: &[&str] = &["", "t", "time", "timepoint", "tp", "f", "frame", "x", "v"];
/// Bounds on von Neumann's ratio, which is 2 for values in random order and near 0 along a time course.
const SMOOTH: f64 = 0.5;
const ROUGH: f64 = 1.0;
/// Fewer values lie on a smooth curve by chance more than once in 200 times.
const FEWEST_TO_JUDGE: usize = 8;
const SAMPLED: usize = 300;

/// The table with a column per cell, if it has a row per cell.
pub(super) fn transposed(sheet: &Sheet<'_>, options: &TraceOptions) -> Result<Option<Table>> {
    let Some(top) = sheet.header.or(sheet.body().next()) else { return Ok(None) };
    let is_ordered = options.time_column.is_some() || options.value_column.is_some();
    let first = (0..sheet.width).find(|&column| heading(top, column).is_some());
    let Some(mut first) = first.filter(|_| !is_ordered) else { return Ok(None) };
    let end = sheet.width - (0..sheet.width).rev().take_while(|&it| summaries::is_summary(top.field(it))).count();
    let numbers: Option<Vec<f64>> = (first..end).map(|column| Some(heading(top, column)?.1)).collect();
    let numbers = numbers.filter(|numbers| numbers.len() >= 3 && numbers.is_sorted_by(|one, next| one < next));
    let steps_by = |step: f64| numbers.iter().flat_map(|all| all.array_windows()).all(|[one, next]| next - one == step);
    let corner = top.field(0);
    let has_corner = corner.is_empty() || names_time(corner) || CELL_NAMES.contains(&&*keyword(corner));
    let has_headings =
        numbers.as_ref().is_some_and(|all| sheet.header.is_some() || has_corner || steps_by(all[1] - all[0]));
    let rows = Vec::from_iter(sheet.body().skip(usize::from(has_headings && sheet.header.is_none())));
    if rows.is_empty() || end < first + 3 || (sheet.header.is_some() && !has_headings) {
        return Ok(None);
    } else if first == 0 && !has_headings && rows.len() > 2 && sheet.counts_rows(0) {
        first = 1;
    }

    let is_name = |line: &Line<'_>| {
        let name = line.field(0);
        is_text(name) && name.starts_with(char::is_alphabetic) && heading(*line, 0).is_none()
    };
    let has_names = rows.iter().all(is_name);
    if (usize::from(has_names)..first).any(|column| names_time(top.field(column))) {
        return Ok(None);
    }
    let named = (0..first).find(|&column| has_headings && CELL_NAMES.contains(&&*keyword(top.field(column))));
    let cell = match &options.cell_column {
        Some(wanted) if has_headings && sheet.header.is_none() && wanted.eq_ignore_ascii_case(corner) => vec![0],
        Some(wanted) => chosen_columns(sheet, wanted)?,
        None => named.map_or_else(|| Vec::from_iter(0..first.min(1)), |column| vec![column]),
    };
    let name = |(row, &line): (usize, &Line<'_>)| match &*cell_name(line, &cell, None) {
        "" => format!("cell{}", row + 1),
        name => name.to_owned(),
    };
    let names = Vec::from_iter(rows.iter().enumerate().map(name));
    if names.iter().collect::<HashSet<_>>().len() < names.len() || cell.iter().any(|&column| column >= first) {
        return Ok(None);
    }

    let [down, across] = roughness(&rows, first..end);
    let runs_across = end - first >= FEWEST_TO_JUDGE && across < SMOOTH && (across < down || rows.len() == 1);
    let runs_down = rows.len() >= FEWEST_TO_JUDGE && down < SMOOTH && across > ROUGH;
    let is_unnamed = first == 0 || !has_headings || corner.is_empty() || names_row_numbers(corner);
    let has_cell_rows = match (options.cell_column.is_some(), has_names || named.is_some()) {
        (true, _) => true,
        (_, true) => !runs_down,
        _ if runs_across && (down <= ROUGH || !is_unnamed) => {
            return Err(sheet.table.source().place().error(
                "the values change more smoothly along the rows than down the columns, so each row may be a cell. If \
                 so, give --cell-column 1, with the cells' names in that column; if not, --time-column 1 or \
                 --time-column none",
            ));
        }
        _ => runs_across && rows.len() > 1,
    };
    if !has_cell_rows {
        return Ok(None);
    }

    let (_, _, unit) = heading(top, first).filter(|_| has_headings).unwrap_or_default();
    let clock = match unit {
        _ if has_headings && names_time(corner) => corner.to_owned(),
        "" if !has_headings || steps_by(1.0) => "frame".into(),
        unit => format!("time {unit}"),
    };
    let frame = |column: usize| {
        let time = heading(top, column).filter(|_| has_headings).map(|(text, ..)| text.to_owned());
        let time = time.unwrap_or_else(|| (column - first).to_string());
        (column, [time].into_iter().chain(rows.iter().map(|line| line.field(column).to_owned())).collect())
    };
    let header = (0, [vec![clock], names].concat());
    Ok(Some(sheet.table.transposed(&[&[top], &rows[..]].concat(), [header].into_iter().chain((first..end).map(frame)))))
}

/// The number in a heading such as `4`, `t4` or `4 min`, as text and as a value, and the unit after it.
fn heading(line: Line<'_>, column: usize) -> Option<(&str, f64, &str)> {
    let field = line.field(column);
    let (prefix, rest) = field.split_at(field.find(|letter: char| letter.is_ascii_digit() || letter == '-')?);
    let (number, unit) = rest.split_at(rest.rfind(|letter: char| letter.is_ascii_digit())? + 1);
    let is_known = PREFIXES.contains(&&*keyword(prefix)) && names_time(&format!("time {unit}"));
    is_known.then_some((number, line.number_in(number).ok()?, unit))
}

/// Von Neumann's ratio, for the means of the rows and for those of the columns. Cells come in no order, and frames do.
fn roughness(rows: &[Line<'_>], columns: std::ops::Range<usize>) -> [f64; 2] {
    let rows = Vec::from_iter(rows.iter().step_by(rows.len().div_ceil(SAMPLED)));
    let columns = Vec::from_iter(columns.clone().step_by(columns.len().div_ceil(SAMPLED)));
    let mean = |values: Vec<f64>| (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64);
    let of_rows = rows.iter().filter_map(|line| mean(columns.iter().filter_map(|&it| line.value(it)).collect()));
    let of_columns = columns.iter().filter_map(|&it| mean(rows.iter().filter_map(|line| line.value(it)).collect()));
    [Vec::from_iter(of_rows), Vec::from_iter(of_columns)].map(|means| {
        let centre = mean(means.clone()).unwrap_or(0.0);
        let steps: f64 = means.array_windows().map(|[one, next]| (next - one).powi(2)).sum();
        steps / means.iter().map(|value| (value - centre).powi(2)).sum::<f64>()
    })
}
