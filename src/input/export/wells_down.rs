//! Blocks with a row per well and a column per time: Tecan Spark and i-control, BMG, and the transposed others.

use super::Collector;
use super::elapsed::{TimeLabel, spelled_out};
use super::titles::{self, label, lone};
use crate::error::Result;
use crate::input::header::keyword;
use crate::input::number::is_number;
use crate::input::summaries::is_summary;
use crate::input::{Line, Well};

/// A row of times, with the channel of each.
struct Axis<'a> {
    first_column: usize,
    times: Vec<f64>,
    channels: Vec<&'a str>,
}

pub(super) fn read<'a>(lines: &[Line<'a>], collector: &mut Collector<'a>) -> Result<()> {
    let mut axis: Option<Axis<'_>> = None;
    // With several reads per well, i-control names the well above its times, and gives their mean below.
    let mut averaged_well = None;
    let mut title = None;
    let mut row = 0;
    while row < lines.len() {
        let (line, heading) = (lines[row], keyword(label(lines[row]).1));
        if heading == "cycleswell" {
            let has_own_title = row > 0 && lone(lines[row - 1]).is_some();
            title = title.filter(|_| !has_own_title).or_else(|| Some(titles::channel(&lines[..row], None)));
            averaged_well = lines.get(row + 1).and_then(|line| Well::named(label(*line).1));
            row += 1;
        } else if let Some(new) = Axis::at(lines, row, title)? {
            axis = Some(new);
        } else if let (Some(axis), Some(well), "mean") = (&axis, averaged_well, &*heading) {
            axis.collect(well, line, collector)?;
        } else if let Some((axis, well)) = axis.as_ref().and_then(|axis| Some((axis, axis.well_of(line)?))) {
            axis.collect(well, line, collector)?;
        } else if let Some(well) = Well::named(label(line).1).filter(|_| row + 1 < lines.len()) {
            // i-control can follow each well with a row of its own times.
            let title = *title.get_or_insert_with(|| titles::channel(above_headings(lines, row), None));
            if let Some(own) = Axis::at(lines, row + 1, Some(title))? {
                own.collect(well, line, collector)?;
                row += 1;
            }
        } else if lone(line).is_some() {
            (axis, title, averaged_well) = (None, None, None);
        } else if !is_summary(&heading) && axis.as_ref().is_some_and(|axis| axis.is_mistyped_well(lines, row)) {
            return Err(line
                .place(label(line).0)
                .error(format!("this row has readings, but {:?} is not a well", label(line).1)));
        }
        row += 1;
    }
    Ok(())
}

/// The rows above `row`, less the cycle numbers and temperatures that belong to its block.
fn above_headings<'a, 'b>(lines: &'b [Line<'a>], row: usize) -> &'b [Line<'a>] {
    let is_heading = |line: &&Line<'_>| {
        ["cycle", "temp", "kineticread"].iter().any(|start| keyword(label(**line).1).starts_with(start))
            && lone(**line).is_none()
    };
    &lines[..row - lines[..row].iter().rev().take_while(is_heading).count()]
}

impl<'a> Axis<'a> {
    /// The axis that a row gives, if it is a row of times. Its `title` is looked up unless it is known.
    fn at(lines: &[Line<'a>], row: usize, title: Option<&'a str>) -> Result<Option<Self>> {
        let line = lines[row];
        let labelled = line.fields().take(4).enumerate().find_map(|(at, field)| Some((at + 1, TimeLabel::of(field)?)));
        let (first_column, time_label) = labelled.unwrap_or_default();
        let mut columns = first_column..line.filled_width().min(first_column + 4);
        let Some(first_column) = columns.find(|&column| time_label.read(line, column).is_some()) else {
            return Ok(Self::in_bmg_headings(line));
        };
        // A lone time is a preamble's, unless it stands under the cycles' numbers.
        let is_cycles = |above: &Line<'_>| ["cyclenr", "cycleswell"].contains(&&*keyword(label(*above).1));
        let has_one_cycle = labelled.is_some()
            && line.filled_width() == first_column + 1
            && lines[..row].iter().rev().take(2).any(is_cycles);
        if time_label.read(line, first_column + 1).is_none() && !has_one_cycle {
            return Ok(None);
        }
        let columns = first_column..line.filled_width();
        let times: Result<Vec<f64>> = columns.clone().map(|column| time_label.require(line, column)).collect();
        let Some(mut times) = (if labelled.is_some() { Some(times?) } else { times.ok() }) else { return Ok(None) };

        let names_columns = |above: &&Line<'_>| {
            keyword(label(**above).1).starts_with("well")
                && !above.field(first_column).is_empty()
                && !columns.clone().any(|column| is_number(above.field(column)))
        };
        let channels = match lines[..row].last().filter(names_columns) {
            Some(above) => {
                let names = Vec::from_iter(columns.map(|column| above.field(column)).filter(|name| !name.is_empty()));
                // Magellan names a channel only above its first time.
                if names.len() == times.len() { names } else { titles::by_restart(&times, &names, line)? }
            }
            None => {
                let above = above_headings(lines, row);
                let temperature_of = lines.get(row + 1).and_then(|next| titles::in_temperature_heading(label(*next).1));
                let title = title.unwrap_or_else(|| titles::channel(above, temperature_of));
                titles::along(&mut times, labelled.is_some(), (lines, above.len()), title)?
            }
        };
        Ok(Some(Self { first_column, times, channels }))
    }

    /// The axis in headings such as `Raw Data (600) 2 - 0 h 15 min`, which give channel, cycle and time at once.
    fn in_bmg_headings(line: Line<'a>) -> Option<Self> {
        let split = |heading: &'a str| {
            let (name, time) = heading.rsplit_once(" - ")?;
            Some((spelled_out(line, time)?, name.trim_end_matches(|letter: char| letter.is_ascii_digit()).trim_end()))
        };
        let first_column = line.fields().take(5).position(|heading| split(heading).is_some())?;
        let (times, channels) =
            (first_column..line.filled_width()).map(|column| split(line.field(column))).collect::<Option<_>>()?;
        Some(Self { first_column, times, channels })
    }

    /// The well that a row is about. BMG can give its row and its column apart.
    fn well_of(&self, line: Line<'_>) -> Option<Well> {
        let in_two_fields = || Well::in_row_and_column(line.field(0), line.field(1)).filter(|_| self.first_column > 1);
        in_two_fields().or_else(|| line.fields().take(self.first_column).find_map(Well::named))
    }

    /// Whether a row that names no well holds readings all the same. Before the first well, only BMG's can.
    fn is_mistyped_well(&self, lines: &[Line<'_>], row: usize) -> bool {
        let is_well = |row: usize| lines.get(row).is_some_and(|line| self.well_of(*line).is_some());
        let is_first_of_bmg = self.first_column > 1 && !lines[row].field(0).is_empty() && is_well(row + 1);
        let holds_readings = (0..2).all(|time| is_number(lines[row].field(self.first_column + time)));
        (is_well(row - 1) || is_first_of_bmg) && holds_readings && above_headings(lines, row + 1).len() > row
    }

    fn collect(&self, well: Well, line: Line<'a>, collector: &mut Collector<'a>) -> Result<()> {
        let end = self.first_column + self.times.len();
        if line.filled_width() > end {
            return Err(line.place(end).error("this value has no time"));
        }
        let mut columns = (self.first_column..).zip(self.times.iter().zip(&self.channels));
        columns.try_for_each(|(column, (&seconds, channel))| collector.add(channel, well, seconds, line, column))
    }
}
