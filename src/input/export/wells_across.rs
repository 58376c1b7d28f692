//! Blocks with a column per well and a row per time: Gen5, Magellan, and the transposed forms of the others.

use super::Collector;
use super::collector::marker;
use super::elapsed::TimeLabel;
use super::plates::PLATE_HEADINGS;
use super::titles;
use crate::error::Result;
use crate::input::header::keyword;
use crate::input::number::is_number;
use crate::input::summaries::is_summary;
use crate::input::{Line, Well};

/// BMG puts rows of sample names and groups between the wells and the values.
const MAX_HEADER_ROWS: usize = 4;

pub(super) fn read<'a>(lines: &[Line<'a>], collector: &mut Collector<'a>) -> Result<()> {
    let mut start = 0;
    while start < lines.len() {
        let Some(mut block) = Block::at(&lines[start..], TimeLabel::default())? else {
            start += 1;
            continue;
        };
        let channels = match block.heading(|heading| ["content", "channel"].contains(&&*keyword(heading)).then_some(()))
        {
            Some((column, ())) => block.body.iter().map(|line| line.field(column)).collect(),
            None => {
                let temperature_of = block.heading(titles::in_temperature_heading).map(|(_, name)| name);
                let title = titles::channel(&lines[..start], temperature_of);
                titles::along(&mut block.times, block.has_time_label, (lines, start), title)?
            }
        };
        block.collect(&channels, collector)?;
        start += block.header.len() + block.body.len();
    }
    Ok(())
}

/// A header that names wells, and the rows of values under it.
pub(super) struct Block<'a, 'b> {
    header: &'b [Line<'a>],
    body: &'b [Line<'a>],
    wells: Vec<(usize, Well)>,
    has_time_label: bool,
    /// The time of each row of the body.
    pub times: Vec<f64>,
}

impl<'a, 'b> Block<'a, 'b> {
    /// The block at the top of `lines`, if there is one. Times without a label of their own follow `assumed`.
    pub fn at(lines: &'b [Line<'a>], assumed: TimeLabel) -> Result<Option<Self>> {
        let named = |(column, field)| Some((column, Well::named(field)?));
        let mut wells: Vec<(usize, Well)> = lines[0].fields().enumerate().skip(1).filter_map(named).collect();
        // The first column holds the times or a title, unless the times were moved behind the wells.
        if wells
            .first()
            .is_some_and(|&(first, _)| lines[0].fields().skip(first).any(|field| TimeLabel::of(field).is_some()))
        {
            wells.splice(..0, named((0, lines[0].field(0))));
        }
        let has_values = |line: &Line<'_>| {
            wells.iter().any(|&(column, _)| is_number(line.field(column)) || marker(line.field(column)).is_some())
        };
        let Some(&(first_well, _)) = wells.first().filter(|_| !lines[0].fields().any(is_number)) else {
            return Ok(None);
        };
        let Some(header_rows) = lines.iter().take(MAX_HEADER_ROWS + 1).position(has_values) else { return Ok(None) };
        let (header, rest) = lines.split_at(header_rows);

        let mut block = Self { header, body: rest, wells: wells.clone(), has_time_label: true, times: Vec::new() };
        let unlabelled = || Some(((0..first_well).find(|&column| assumed.read(rest[0], column).is_some())?, assumed));
        let labelled = block.heading(TimeLabel::of).map(|(column, label)| (column, label.or(assumed)));
        let Some((time_column, label)) = labelled.or_else(unlabelled) else { return Ok(None) };
        // A run that was stopped early leaves rows with a time and nothing else.
        let belongs = |line: &&Line<'_>| has_values(line) || label.read(**line, time_column).is_some();
        block.body = &rest[..rest.iter().take_while(belongs).count()];
        let sums_up = |line: &&Line<'_>| line.fields().take(first_well).any(is_summary);
        if !sums_up(&&rest[0]) {
            block.body = &block.body[..block.body.len() - block.body.iter().rev().take_while(sums_up).count()];
        }
        block.has_time_label = labelled.is_some();
        let label = label.settled_by(block.body.iter().map(|line| line.field(time_column)));
        block.times = block.body.iter().map(|line| label.require(*line, time_column)).collect::<Result<_>>()?;
        Ok(Some(block))
    }

    /// The first heading outside the wells that `read` understands, and its column.
    fn heading<T>(&self, read: impl Fn(&'a str) -> Option<T>) -> Option<(usize, T)> {
        let columns = (0..self.wells[0].0).chain(self.wells[self.wells.len() - 1].0 + 1..self.header[0].filled_width());
        columns
            .into_iter()
            .find_map(|column| Some((column, self.header.iter().find_map(|line| read(line.field(column)))?)))
    }

    /// Adds the values, given the channel of each row.
    pub fn collect(&self, channels: &[&str], collector: &mut Collector<'a>) -> Result<()> {
        let plate = self.heading(|heading| PLATE_HEADINGS.contains(&&*keyword(heading)).then_some(()));
        for ((line, &seconds), channel) in self.body.iter().zip(&self.times).zip(channels) {
            if let Some((column, ())) = plate {
                collector.plate = Some(line.label(column));
            }
            if line.filled_width() > self.header[0].filled_width() {
                let cause = format!("this row is longer than its header on line {}", self.header[0].number());
                return Err(line.place(line.filled_width() - 1).error(cause));
            }
            self.wells.iter().try_for_each(|&(column, well)| collector.add(channel, well, seconds, *line, column))?;
        }
        Ok(())
    }
}
