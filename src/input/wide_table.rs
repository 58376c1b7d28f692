//! Reads a wide table: a column per cell, and a row per frame.

use std::collections::HashMap;

use rayon::prelude::*;

use super::header::{is_text, keyword, words};
use super::sheet::{Sheet, names_row_numbers};
use super::time_axis::{TimeAxis, names_time};
use super::track::Track;
use super::{Frame, TraceOptions, measurements, summaries};
use crate::error::Result;

/// No cell gains exactly one molecule on each of this many frames.
const ROWS_TO_TELL_A_COUNTER: usize = 8;

/// The track in each column that holds a cell.
pub(super) fn read_wide(
    table: &Sheet<'_>,
    axis: &TimeAxis,
    options: &TraceOptions,
    remarks: &mut Vec<String>,
) -> Result<Vec<Track>> {
    let is_filled =
        |column: usize| !table.name(column).is_empty() || table.body().any(|line| !line.field(column).is_empty());
    let is_other =
        |&column: &usize| Some(column) != axis.column && !names_time(table.name(column)) && is_filled(column);
    let (of_rows, columns): (Vec<usize>, Vec<usize>) =
        (0..table.width).filter(is_other).partition(|&column| labels_rows(table, axis, column));
    remarks.extend(of_rows.iter().map(|&column| format!("{} labels the rows, and is no cell", table.describe(column))));
    let columns = measurements::choose(table, columns, options.value_column.as_deref(), remarks)?;

    let traces = read_columns(table, axis, &columns)?;
    summaries::refuse_columns(table, &columns)?;
    Ok(cell_names(table, &columns)?.into_iter().zip(traces).map(|(name, frames)| Track::new(name, frames)).collect())
}

/// The frames in each of `columns`.
pub(super) fn read_columns(table: &Sheet<'_>, axis: &TimeAxis, columns: &[usize]) -> Result<Vec<Vec<Frame>>> {
    let mut rows = Vec::new();
    let mut last_time = f64::NEG_INFINITY;
    for (row, line) in table.body().enumerate() {
        let time = axis.clock_time(row, line)?;
        if time <= last_time {
            let cause = format!(
                "time {time} follows {last_time}, but times must rise; for a row per reading, give --cell-column"
            );
            return Err(line.place(axis.column.unwrap_or(0)).error(cause));
        }
        last_time = time;
        rows.extend(axis.in_window(time).map(|time| (time, line)));
    }
    let trace = |&column: &usize| -> Result<Vec<Frame>> {
        let mut frames = Vec::with_capacity(rows.len());
        for &(time, line) in &rows {
            frames.extend(line.optional_number(column)?.map(|value| Frame { time, value }));
        }
        Ok(frames)
    };
    // Gathered before any fault is returned, so that the one reported doesn't depend on threads.
    let traces: Vec<Result<_>> = columns.par_iter().map(trace).collect();
    traces.into_iter().collect()
}

/// Whether a column holds a data frame's row numbers, a second clock, or the names of ImageJ's images.
fn labels_rows(table: &Sheet<'_>, axis: &TimeAxis, column: usize) -> bool {
    let Some(header) = table.header.filter(|_| table.width > 1 + usize::from(axis.column.is_some())) else {
        return false;
    };
    let (name, word) = (table.name(column), keyword(table.name(column)));
    let is_before_times = axis.column.is_some_and(|times| column < times);
    let is_clock = || words(name).first().is_some_and(|first| ["time", "timestamp", "elapsed"].contains(&&**first));
    // Filtering a data frame leaves gaps in its row numbers.
    let is_numbering = || {
        let numbers = Vec::from_iter(table.body().map_while(|line| line.value(column).filter(|it| it.fract() == 0.0)));
        let is_constant = numbers.iter().all(|&number| number == numbers[0] && number != 0.0);
        numbers.len() == table.rows().max(ROWS_TO_TELL_A_COUNTER)
            && (is_constant || numbers.is_sorted_by(|one, next| one < next))
    };
    let do_cells_follow = axis.column.is_some_and(|times| times + 1 < table.width);
    names_row_numbers(name)
|| (is_before_times && do_cells_follow && is_numbering())

        // R calls a column with no name X.
        || (is_before_times && (word == "x" || (column == 0 && header.field(0).is_empty())))
        || ((table.rows() >= ROWS_TO_TELL_A_COUNTER || header.field(column).is_empty()) && table.counts_rows(column))
        || (axis.column.is_some() && is_clock())
        || (word == "label" && table.body().all(|line| is_text(line.field(column))))
}

/// The header's names, with `cell1`, `cell2` and so on for columns that have none.
fn cell_names(table: &Sheet<'_>, columns: &[usize]) -> Result<Vec<String>> {
    let are_all_alike = columns.len() > 2 && columns.iter().all(|&column| table.name(column) == table.name(columns[0]));
    let mut seen = HashMap::new();
    let name = |(position, &column): (usize, &usize)| {
        let given = table.name(column);
        let name = if given.is_empty() || are_all_alike { format!("cell{}", position + 1) } else { given.to_owned() };
        match (seen.insert(name.clone(), column), table.header) {
            (Some(earlier), Some(header)) => {
                Err(header.place(column).error(format!("{name:?} also names column {}", earlier + 1)))
            }
            _ => Ok(name),
        }
    };
    columns.iter().enumerate().map(name).collect()
}
