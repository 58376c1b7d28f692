//! Reads a long table: a row per reading, in any order.

use std::borrow::Cow;
use std::collections::HashMap;

use super::header::{keyword, words};
use super::interleaving::Series;
use super::measurements::{is_geometry, is_signal};
use super::sheet::{Sheet, names_row_numbers};
use super::time_axis::{TimeAxis, names_time};
use super::track::Track;
use super::{Frame, Line, TraceOptions, summaries};
use crate::error::Result;

pub(super) const CELL_NAMES: &[&str] = &["cell", "cellid", "cellname", "track", "trackid", "id"];
const VALUE_NAMES: &[&str] = &["value", "count", "counts", "molecules", "y", "signal", "intensity", "fluorescence"];
const PARENT_NAMES: &[&str] = &["parent", "parentid", "parenttrack", "parenttrackid", "mother", "motherid"];
/// Fields of view, in each of which a tracker numbers its tracks afresh.
const VIEW_NAMES: &[&str] = &[
    "position",
    "pos",
    "stageposition",
    "xy",
    "field",
    "fieldofview",
    "fov",
    "site",
    "scene",
    "series",
    "tile",
    "well",
    "lane",
    "trap",
    "chamber",
    "movie",
    "film",
];

/// The columns that together name a cell, if the table is long. Only a column that `is_free` is found by its name.
pub(super) fn cell_columns(
    table: &Sheet<'_>,
    axis: &TimeAxis,
    options: &TraceOptions,
    is_free: impl Fn(usize) -> bool,
) -> Result<Option<Vec<usize>>> {
    let named = CELL_NAMES.iter().find_map(|name| table.columns_named(&[name]).into_iter().find(|&it| is_free(it)));
    let mut cell = match (&options.cell_column, named) {
        (Some(wanted), _) => chosen_columns(table, wanted)?,
        (None, Some(column)) => vec![column],
        (None, None) => return Ok(None),
    };
    let Some(time) = axis.column else {
        let cause = "a table with a cell column needs a row per reading, and a time column: give --time-column";
        return Err(table.fault(cause));
    };
    let others = Vec::from_iter((0..table.width).filter(|column| *column != time && !cell.contains(column)));
    if others.len() < 2 {
        return Ok(Some(cell));
    }

    let series = |cell: &[usize]| {
        let tracked = table.body().filter(|line| !line.label(cell[cell.len() - 1]).is_empty());
        Series::sample(tracked, |line| cell_name(line, cell, None), |line| line.value(time))
    };
    let mut tracks = series(&cell);
    if options.cell_column.is_none() {
        let is_view = |&column: &usize| {
            let Some((view, split)) = view_name(table.name(column)).zip(tracks.split_by(column)) else { return false };
            // A position may also be a coordinate, or a rank in a channel.
            is_free(column) && (!view.starts_with("pos") || split.shares_times || split.takes_turns)
        };
        let views = Vec::from_iter(others.iter().copied().filter(is_view));
        if !views.is_empty() {
            cell = [views, cell].concat();
            tracks = series(&cell);
        }
    }
    let hides_cells = |&column: &usize| {
        let may_be_view = options.cell_column.is_none() && view_name(table.name(column)).is_some();
        tracks.split_by(column).is_some_and(|split| split.is_certain() || (may_be_view && split.is_denser))
    };
    let Some(column) = others.into_iter().find(hides_cells) else { return Ok(Some(cell)) };
    let flag = |&column: &usize| match table.name(column) {
        "" => (column + 1).to_string(),
        name => name.to_owned(),
    };
    Err(table.table.source().place().error(format!(
        "rows with one cell's name seem to be several traces, which {} tells apart; if they are different cells, give \
         --cell-column {:?}, and if not, keep only the rows to fit",
        table.describe(column),
        Vec::from_iter([column].iter().chain(&cell).map(flag)).join(",")
    )))
}

/// The columns that `--cell-column` lists. A name may hold a comma itself.
pub(super) fn chosen_columns(table: &Sheet<'_>, wanted: &str) -> Result<Vec<usize>> {
    let column = |name: &str| table.column(name.trim(), "--cell-column");
    column(wanted).map(|column| vec![column]).or_else(|_| wanted.split(',').map(column).collect())
}

/// What a name such as `Metadata_Well` or `position_id` calls a field of view.
fn view_name(name: &str) -> Option<&'static str> {
    let word = keyword(name);
    let word = word.trim_start_matches("metadata");
    let is_named = |view: &&str| {
        word.strip_prefix(view).is_some_and(|rest| ["", "id", "index", "name", "no", "nr", "number"].contains(&rest))
    };
    VIEW_NAMES.iter().copied().find(is_named)
}

/// The labels in the `cell` columns, joined by `/`. One column's label may be `replaced`.
pub(super) fn cell_name<'a>(line: Line<'a>, cell: &[usize], replaced: Option<(usize, &'a str)>) -> Cow<'a, str> {
    let label = |&column: &usize| replaced.filter(|(at, _)| *at == column).map_or(line.label(column), |(_, new)| new);
    match cell {
        [only] => label(only).into(),
        _ => Vec::from_iter(cell.iter().map(label)).join("/").into(),
    }
}

/// The column of readings.
pub(super) fn value_column(
    table: &Sheet<'_>,
    axis: &TimeAxis,
    cell: &[usize],
    options: &TraceOptions,
) -> Result<usize> {
    let others =
        Vec::from_iter((0..table.width).filter(|&column| Some(column) != axis.column && !cell.contains(&column)));
    let those =
        |holds: &dyn Fn(&str) -> bool| Vec::from_iter(others.iter().copied().filter(|&it| holds(table.name(it))));
    // Beside another coordinate or a signal, y is where the cell is.
    let is_y_a_place =
        !those(&|name| is_signal(name) || words(name).iter().any(|word| word == "x" || word == "z")).is_empty();
    let named = those(&|name| VALUE_NAMES.contains(&&*keyword(name)) && !(is_y_a_place && keyword(name) == "y"));
    let is_bookkeeping = |name: &str| {
        let is_label = [CELL_NAMES, PARENT_NAMES].iter().any(|names| names.contains(&&*keyword(name)));
        name.is_empty() || is_label || names_row_numbers(name) || names_time(name) || view_name(name).is_some()
    };
    let left = those(&|name| !is_bookkeeping(name) && !is_geometry(name));
    let value = match (&options.value_column, &others[..], &named[..], &left[..]) {
        (Some(wanted), ..) => table.column(wanted, "--value-column")?,
        (None, &[only], ..) | (None, _, &[only], _) => only,
        (None, _, [], &[only]) if is_signal(table.name(only)) => only,
        _ => return Err(table.fault("say which column holds the readings with --value-column")),
    };
    if !others.contains(&value) || cell.iter().any(|&column| Some(column) == axis.column) {
        return Err(table.fault("the cell, the time and the value must be three different columns"));
    }
    Ok(value)
}

pub(super) fn read_long(
    table: &Sheet<'_>,
    axis: &TimeAxis,
    cell: &[usize],
    value: usize,
    remarks: &mut Vec<String>,
) -> Result<Vec<Track>> {
    let parent_column = table.columns_named(PARENT_NAMES).first().copied();
    let named_as_cell = table.columns_named(CELL_NAMES).into_iter().rfind(|column| cell.contains(column));
    let own_column = named_as_cell.unwrap_or(cell[cell.len() - 1]);
    let (mut positions, mut untracked) = (HashMap::new(), 0);
    let mut cells: Vec<(Line<'_>, Vec<(Frame, usize)>)> = Vec::new();
    for (row, line) in table.body().enumerate() {
        match cell.iter().find(|&&column| line.label(column).is_empty()) {
            // TrackMate also lists the spots that no track took up.
            Some(_) if table.is_from_trackmate() => {
                untracked += 1;
                continue;
            }
            Some(&column) => return Err(line.place(column).error("the cell is missing")),
            None => {}
        }
        let position = *positions.entry(cell_name(line, cell, None)).or_insert_with(|| {
            cells.push((line, Vec::new()));
            cells.len() - 1
        });
        if let Some(time) = axis.in_window(axis.clock_time(row, line)?) {
            cells[position].1.extend(line.optional_number(value)?.map(|value| (Frame { time, value }, line.number())));
        }
    }
    remarks.extend((untracked > 0).then(|| format!("spots left out for being in no track: {untracked}")));
    if cells.len() > 1 {
        cells.iter().try_for_each(|(first, _)| summaries::refuse_name(*first, own_column))?;
    }

    // A parent that was gone by induction leaves its daughters as founders.
    let is_seen = |name: &Cow<'_, str>| positions.get(&**name).is_some_and(|&position| !cells[position].1.is_empty());
    let parent_of = |first: Line<'_>| {
        let named = first.field(parent_column?);
        let spellings =
            [named, named.trim_end_matches(".0")].map(|own| cell_name(first, cell, Some((own_column, own))));
        let parent = spellings.into_iter().find(is_seen)?;
        (parent != cell_name(first, cell, None)).then(|| parent.into_owned())
    };
    let parents: Vec<_> =
        cells.iter().map(|(first, readings)| parent_of(*first).filter(|_| !readings.is_empty())).collect();
    let track = |((first, mut readings), parent): ((Line<'_>, Vec<(Frame, usize)>), _)| {
        readings.sort_by(|one, other| one.0.time.total_cmp(&other.0.time));
        let repeat = readings.array_windows().position(|[one, next]| one.0.time == next.0.time);
        let split = repeat.map(|at| [readings[at].1, readings[at + 1].1]);
        readings.truncate(repeat.unwrap_or(readings.len()));
        let frames = readings.into_iter().map(|(frame, _)| frame).collect();
        Track { split, parent, ..Track::new(cell_name(first, cell, None).into_owned(), frames) }
    };
    Ok(cells.into_iter().zip(parents).map(track).collect())
}
