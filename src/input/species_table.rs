//! Reads traces of several species: a row per cell and time, and a column per species.

use super::divisions::undivided;
use super::long_table::{cell_columns, read_long};
use super::padding::unpad;
use super::sheet::Sheet;
use super::time_axis::{TimeAxis, names_time};
use super::trace_table::{drop_short, read_upright};
use super::track::Track;
use super::wide_table::{read_columns, read_wide};
use super::{Table, TraceOptions, Traces, measurements};
use crate::error::{Error, Result};

/// The traces of each of `species`, all at the same times of the same cells, and how the table was understood.
///
/// With no cell column the table is of one cell, or has a column per cell if there is only one species.
pub fn read_species(table: &Table, species: &[String], options: &TraceOptions) -> Result<(Vec<Traces>, String)> {
    read_upright(table, options, |sheet, options| read_sheet(sheet, species, options))
}

fn read_sheet(sheet: &Sheet<'_>, species: &[String], options: &TraceOptions) -> Result<(Vec<Traces>, String)> {
    // A species may have a name, such as T, that would otherwise mark its column as the times or the cells.
    let is_free = |column: &usize| !species.iter().any(|name| name == sheet.name(*column));
    let times = (0..sheet.width).filter(is_free).find(|&column| names_time(sheet.name(column)));
    let time_column =
        times.filter(|_| species.iter().any(|name| names_time(name))).map(|column| (column + 1).to_string());
    let options = &TraceOptions { time_column: options.time_column.clone().or(time_column), ..options.clone() };
    let (axis, place) = (TimeAxis::new(sheet, options)?, || sheet.table.source().place());
    let cell = cell_columns(sheet, &axis, options, |column| is_free(&column))?;
    let is_wide = cell.is_none() && species.len() == 1 && measurements::are_several(sheet);
    let (mut all, mut layout, mut remarks) = (Vec::new(), "", Vec::new());
    for name in species {
        remarks = Vec::from_iter(sheet.remarks.iter().cloned().chain(axis.remark()));
        let unobserved = |why: String| {
            place().error(format!("species `{name}` has no observations, and a fit needs every species counted: {why}"))
        };
        let value = if is_wide { None } else { column_of(sheet, name, species, options)? };
        let tracks;
        (tracks, layout) = match (&cell, value) {
            (Some(cell), Some(value)) => (read_long(sheet, &axis, cell, value, &mut remarks)?, "a row per reading"),
            (None, Some(value)) => {
                let frames = read_columns(sheet, &axis, &[value])?.concat();
                (vec![Track::new("cell1".into(), frames)], "one cell")
            }
            (None, None) if species.len() == 1 => {
                let layout = if sheet.table.is_transposed() { "a row per cell" } else { "a column per cell" };
                (read_wide(sheet, &axis, options, &mut remarks)?, layout)
            }
            (_, None) => return Err(unobserved(sheet.listing())),
        };
        if tracks.iter().all(|track| track.frames.is_empty()) {
            return Err(unobserved("its column has no readings in the window".into()));
        }
        all.push(tracks);
    }
    unpad(&mut all, &mut remarks);
    let mut of_divisions = Vec::new();
    let cut = |tracks| {
        of_divisions.clear();
        // Reactions may halve a count, so a fall is no sign of a division.
        undivided(tracks, options.divisions, false, place(), &mut of_divisions)
    };
    let mut all: Vec<_> = all.into_iter().map(cut).collect::<Result<_>>()?;
    remarks.append(&mut of_divisions);

    for (one, other) in (1..species.len()).flat_map(|other| [(0, other), (other, 0)]) {
        for ((cell, frames), (_, others)) in all[one].iter().zip(&all[other]) {
            let lacks = |time: &f64| others.binary_search_by(|frame| frame.time.total_cmp(time)).is_err();
            if let Some(time) = frames.iter().map(|frame| frame.time).find(lacks) {
                let (time, name) = (time as f32, &species[other]);
                let cause = format!("cell {cell:?} has no count of `{name}` at time {time}");
                return Err(place().error(format!("{cause}, and a fit needs every species counted in every frame")));
            }
        }
    }
    drop_short(&mut all, &mut remarks);
    let traces = all.into_iter().map(|cells| Traces::new(cells, axis.unit).map_err(|cause| place().error(cause)));
    Ok((traces.collect::<Result<_>>()?, [vec![layout.to_owned()], remarks].concat().join("; ")))
}

/// The column with a species' name, in any case unless that is what tells two species apart.
fn column_of(sheet: &Sheet<'_>, name: &str, species: &[String], options: &TraceOptions) -> Result<Option<usize>> {
    if let Some(wanted) = &options.value_column {
        return match species {
            [_] => sheet.column(wanted, "--value-column").map(Some),
            _ => {
                Err(Error::Usage("--value-column is for a network of one species; name each column for its own".into()))
            }
        };
    }
    let heeds_case = species.iter().any(|other| other != name && other.eq_ignore_ascii_case(name))
        || (0..sheet.width).any(|column| sheet.name(column) == name);
    let mut columns = (0..sheet.width).filter(|&column| {
        if heeds_case { sheet.name(column) == name } else { sheet.name(column).eq_ignore_ascii_case(name) }
    });
    match (columns.next(), columns.next().zip(sheet.header)) {
        (Some(first), Some((second, header))) => {
            Err(header.place(second).error(format!("{name:?} also names column {}", first + 1)))
        }
        (column, _) => Ok(column),
    }
}
