//! Reads plate readers' kinetic exports and tidy tables. A file is known by its shape, not by its maker.

mod collector;
mod elapsed;
mod plates;
mod restarts;
mod segments;
mod softmax;
mod start_time;
mod tidy;
mod titles;
mod wells_across;
mod wells_down;

use std::path::Path;

use self::collector::Collector;
use self::segments::{Joined, Segment};
use self::start_time::StartTime;
use super::{Line, Readings, Source, Table, listed};
use crate::error::Result;

/// Reads whatever it recognizes among a table's rows, which may be nothing.
type Reader = for<'a> fn(&[Line<'a>], &mut Collector<'a>) -> Result<()>;

const LAYOUTS: [(&str, Reader); 4] = [
    ("a tidy table", tidy::read),
    ("a SoftMax Pro export", softmax::read),
    ("an export with a column per well", wells_across::read),
    ("an export with a row per well", wells_down::read),
];

/// Reads every time course in a file, from all sheets if it is a workbook.
pub fn read_readings(path: &Path) -> Result<Readings> {
    let sheets = Table::read_sheets(path)?;
    let (mut segments, mut first_layout, mut joined) = (Vec::new(), None, Joined::Not);
    for sheet in &sheets {
        let lines = Vec::from_iter(sheet.lines());
        if let Some((layout, collector)) = collect(&lines)? {
            first_layout.get_or_insert(layout);
            let channels = restarts::in_order(collector, &lines, &mut joined)?;
            let name = sheet.source().sheet.clone().unwrap_or_default();
            segments.push((name, Segment { start: StartTime::first(&lines), channels }));
        }
    }
    segments::join_sheets(&mut segments, &mut joined);
    let source = sheets[0].source();
    let source = Source { sheet: source.sheet.clone().filter(|_| sheets.len() == 1), ..source.clone() };
    match first_layout {
        Some(layout) => Ok(Readings { source, layout, remark: joined.remark(), channels: plates::of_sheets(segments) }),
        None => Err(source.place().error(format!(
            "holds no time courses in a known layout. Its first rows start with {}. Known are the kinetic exports of \
             BioTek Gen5, Tecan, BMG and SoftMax Pro as CSV, text or xlsx, and tables with the columns well, time_s \
             (or time_min, time_h) and one per channel",
            listed(sheets[0].lines().take(5).map(|line| line.fields().take(4).collect::<Vec<_>>().join(",")))
        ))),
    }
}

/// Whether a sheet holds readings, sound or not.
pub(super) fn has_readings(sheet: &Table) -> bool {
    !matches!(collect(&Vec::from_iter(sheet.lines())), Ok(None))
}

/// The readings among a sheet's `lines` and their layout, if there are any.
fn collect<'a>(lines: &[Line<'a>]) -> Result<Option<(&'static str, Collector<'a>)>> {
    let sections = plates::sections(lines);
    for (layout, read) in LAYOUTS {
        let mut collector = Collector::default();
        for &(plate, lines) in &sections {
            collector.plate = plate;
            read(lines, &mut collector)?;
        }
        if !collector.channels.is_empty() {
            return Ok(Some((layout, collector)));
        }
    }
    Ok(None)
}
