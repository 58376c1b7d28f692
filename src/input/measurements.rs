//! Wide tables with several measurements of each cell, as ImageJ's Multi Measure writes: `Area1,Mean1,Area2,…`.

use std::collections::HashMap;

use super::header::{keyword, words};
use super::listed;
use super::sheet::Sheet;
use crate::error::Result;

const SIGNALS: &[&str] = &[
    "mean",
    "intden",
    "rawintden",
    "median",
    "intensity",
    "meanintensity",
    "totalintensity",
    "signal",
    "fluorescence",
    "gfp",
    "yfp",
    "cfp",
    "rfp",
    "bfp",
    "mcherry",
];
const STATISTICS: &[&str] = &["min", "max", "stddev", "mode", "skew", "kurt"];
const STACK_POSITIONS: &[&str] = &["ch", "slice", "frame"];
const GEOMETRY: &[&str] = &[
    "x",
    "y",
    "z",
    "xm",
    "ym",
    "bx",
    "by",
    "centroid",
    "area",
    "volume",
    "size",
    "length",
    "width",
    "height",
    "radius",
    "perim",
    "perimeter",
    "major",
    "minor",
    "angle",
    "circ",
    "feret",
    "ar",
    "round",
    "solidity",
];

/// Whether a column's name speaks of brightness, as `mean_intensity` does.
pub(super) fn is_signal(name: &str) -> bool {
    let is_named = |word: &String| SIGNALS.iter().any(|signal| word.contains(signal)) || word.starts_with("fluo");
    !is_geometry(name) && words(name).iter().any(is_named)
}

/// Whether a column's name speaks of a cell's place or shape.
pub(super) fn is_geometry(name: &str) -> bool {
    words(name).iter().any(|word| GEOMETRY.contains(&&**word))
}

/// The measurement and the cell in a name such as `Mean1`, `Mean(left)` or `c1_area`.
fn split(name: &str) -> Option<(&str, String)> {
    let is_known = |part: &str| {
        [SIGNALS, STATISTICS, STACK_POSITIONS, GEOMETRY].iter().any(|known| known.contains(&&*keyword(part)))
    };
    let breaks = || name.char_indices().filter(|(_, letter)| !letter.is_alphabetic());
    let in_front = breaks().rev().filter(|&(at, _)| name[..at].ends_with(char::is_alphabetic));
    let behind = breaks().map(|(at, letter)| name.split_at(at + letter.len_utf8())).map(|(cell, what)| (what, cell));
    let mut splits = in_front.map(|(at, _)| name.split_at(at)).chain(behind);
    let (measurement, cell) = splits.find(|(what, cell)| is_known(what) && !keyword(cell).is_empty())?;
    Some((measurement.trim_matches(|letter: char| !letter.is_alphabetic()), keyword(cell)))
}

/// Whether the table has ImageJ's row numbers, and its names for a region's brightness.
pub(super) fn is_from_imagej(table: &Sheet<'_>) -> bool {
    let is_brightness = |column: usize| {
        let name = table.name(column);
        let measurement = keyword(split(name).map_or(name, |(measurement, _)| measurement));
        ["mean", "intden", "rawintden", "median"].contains(&&*measurement)
    };
    let starts_at_one = table.body().next().and_then(|line| line.value(0)) == Some(1.0);
    table.name(0).is_empty() && starts_at_one && table.counts_rows(0) && (1..table.width).any(is_brightness)
}

/// Whether some cell has columns for two measurements.
pub(super) fn are_several(table: &Sheet<'_>) -> bool {
    /// Enough to reach a cell's second column, unless more cells than this have a block for each measurement.
    const SAMPLED_COLUMNS: usize = 20_000;
    let mut first = HashMap::new();
    (0..table.width.min(SAMPLED_COLUMNS))
        .filter_map(|column| split(table.name(column)))
        .any(|(measurement, cell)| *first.entry(cell).or_insert(measurement) != measurement)
}

/// Those of `columns` that hold the `wanted` measurement: by default the mean, or the only signal.
pub(super) fn choose(
    table: &Sheet<'_>,
    mut columns: Vec<usize>,
    wanted: Option<&str>,
    remarks: &mut Vec<String>,
) -> Result<Vec<usize>> {
    if !are_several(table) {
        return Ok(columns);
    }
    let measurement = |column: usize| split(table.name(column)).map(|(measurement, _)| measurement);
    if let Some(&channel) = columns.iter().find(|&&column| measurement(column) == Some("Ch"))
        && let Some(first) = table.body().next()
        && let Some(other) = table.body().find(|line| line.field(channel) != first.field(channel))
    {
        return Err(other.place(channel).error("this row is of another channel; measure one channel at a time"));
    }
    let mut all: Vec<&str> = Vec::new();
    for name in columns.iter().filter_map(|&column| measurement(column)) {
        all.extend(all.iter().all(|known| keyword(known) != keyword(name)).then_some(name));
    }
    let signals = Vec::from_iter(all.iter().copied().filter(|name| is_signal(name)));
    let named = all.iter().copied().find(|name| keyword(name) == keyword(wanted.unwrap_or("mean")));
    let Some(chosen) = named.or_else(|| (wanted.is_none() && signals.len() == 1).then(|| signals[0])) else {
        let cause = format!("each cell has the measurements {}; choose one with --value-column", listed(all));
        return Err(table.table.source().place().error(cause));
    };
    let before = columns.len();
    columns.retain(|&column| measurement(column).is_some_and(|name| keyword(name) == keyword(chosen)));
    remarks.push(format!("the {chosen:?} columns are used, and {} others left out", before - columns.len()));
    Ok(columns)
}
