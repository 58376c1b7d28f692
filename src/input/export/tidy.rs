//! Tables with a row per well and time.

use super::Collector;
use super::collector::marker;
use super::elapsed::TimeLabel;
use crate::error::Result;
use crate::input::header::keyword;
use crate::input::number::is_number;
use crate::input::{Line, WELL_HEADINGS, Well};

/// Title rows are looked for among this many rows.
const TOP_ROWS: usize = 30;

pub(super) fn read(lines: &[Line<'_>], collector: &mut Collector) -> Result<()> {
    let named = |line: Line<'_>, names: &[&str]| line.fields().position(|field| names.contains(&&*keyword(field)));
    let as_header = |(row, &line): (usize, &Line<'_>)| {
        let time = line.fields().enumerate().find_map(|(column, field)| Some((column, TimeLabel::of(field)?)))?;
        let is_export = line.fields().filter_map(Well::named).count() > 2 || time.1.read(line, time.0 + 1).is_some();
        (!is_export).then_some((row, named(line, WELL_HEADINGS)?, time))
    };
    let Some((row, well_column, (time_column, label))) = lines.iter().take(TOP_ROWS).enumerate().find_map(as_header)
    else {
        return Ok(());
    };
    let (header, body) = (lines[row], &lines[row + 1..]);

    let long_form = named(header, &["channel", "measure", "measurement"]).zip(named(header, &["value", "reading"]));
    // Text columns, such as a strain's name, are no channels.
    let is_channel = |&column: &usize| {
        ![well_column, time_column].contains(&column)
            && !header.field(column).is_empty()
            && body.iter().any(|line| is_number(line.field(column)) || marker(line.field(column)).is_some())
    };
    let value_columns: Vec<usize> = match long_form {
        Some((_, value)) => vec![value],
        None => (0..header.width()).filter(is_channel).collect(),
    };
    for &line in body {
        if line.filled_width() > header.filled_width() {
            let cause = format!("this row is longer than its header on line {}", header.number());
            return Err(line.place(header.filled_width()).error(cause));
        }
        let well = line.field(well_column).parse().map_err(|cause| line.place(well_column).error(cause))?;
        let seconds = label.require(line, time_column)?;
        for &column in &value_columns {
            let channel = long_form.map_or(header.field(column), |(channel, _)| line.field(channel));
            collector.add(channel, well, seconds, line, column)?;
        }
    }
    Ok(())
}
