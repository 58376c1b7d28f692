//! Reads plate readers' kinetic exports and tidy tables. A file is known by its shape, not by its maker.

mod collector;
mod elapsed;
mod softmax;
mod tidy;
mod titles;
mod wells_across;
mod wells_down;

use std::path::Path;

use self::collector::Collector;
use super::{Channel, Line, Readings, Source, Table, listed};
use crate::error::Result;

/// Reads whatever it recognizes among a table's rows, which may be nothing.
type Reader = fn(&[Line<'_>], &mut Collector) -> Result<()>;

const LAYOUTS: [(&str, Reader); 4] = [
    ("a tidy table", tidy::read),
    ("a SoftMax Pro export", softmax::read),
    ("an export with a column per well", wells_across::read),
    ("an export with a row per well", wells_down::read),
];

/// Reads every time course in a file, from all sheets if it is a workbook.
pub fn read_readings(path: &Path) -> Result<Readings> {
    let sheets = Table::read_sheets(path)?;
    let mut plates = Vec::new();
    let mut first_layout = None;
    for sheet in &sheets {
        if let Some((layout, channels)) = read_sheet(sheet)? {
            first_layout.get_or_insert(layout);
            plates.push((sheet.source().sheet.clone().unwrap_or_default(), channels));
        }
    }
    let source = sheets[0].source();
    let source = Source { sheet: source.sheet.clone().filter(|_| sheets.len() == 1), ..source.clone() };
    match first_layout {
        Some(layout) => Ok(Readings { source, layout, channels: join(plates) }),
        None => Err(source.place().error(format!(
            "holds no time courses in a known layout. Its first rows start with {}. Known are the kinetic exports of \
             BioTek Gen5, Tecan, BMG and SoftMax Pro as CSV, text or xlsx, and tables with the columns well, time_s \
             (or time_min, time_h) and one per channel",
            listed(sheets[0].lines().take(5).map(|line| line.fields().take(4).collect::<Vec<_>>().join(",")))
        ))),
    }
}

pub(super) fn read_sheet(sheet: &Table) -> Result<Option<(&'static str, Vec<Channel>)>> {
    let lines: Vec<Line<'_>> = sheet.lines().collect();
    for (layout, read) in LAYOUTS {
        let mut collector = Collector::default();
        read(&lines, &mut collector)?;
        let channels = collector.finish();
        if !channels.is_empty() {
            return Ok(Some((layout, channels)));
        }
    }
    Ok(None)
}

/// The channels of several named plates. If two share a name, each takes its plate's name in front.
fn join(plates: Vec<(String, Vec<Channel>)>) -> Vec<Channel> {
    let mut names = std::collections::HashSet::new();
    let are_distinct = plates.iter().flat_map(|(_, channels)| channels).all(|channel| names.insert(&channel.name));
    let renamed = |plate: &str, channel: Channel| Channel { name: format!("{plate}/{}", channel.name), ..channel };
    let mut joined = Vec::new();
    for (plate, channels) in plates {
        joined
            .extend(channels.into_iter().map(|channel| if are_distinct { channel } else { renamed(&plate, channel) }));
    }
    joined
}
