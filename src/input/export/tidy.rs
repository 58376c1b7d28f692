//! Tables with a row per well and time, such as your own and Victor's list.

use super::Collector;
use super::collector::marker;
use super::elapsed::TimeLabel;
use super::plates::PLATE_HEADINGS;
use crate::error::Result;
use crate::input::header::keyword;
use crate::input::interleaving::Series;
use crate::input::number::is_number;
use crate::input::sheet::names_row_numbers;
use crate::input::summaries::is_summary;
use crate::input::{Line, WELL_HEADINGS, Well};

/// Title rows are looked for among this many rows.
const TOP_ROWS: usize = 30;
/// These tell plates apart if a well has a time course for each label.
const RUN_HEADINGS: &[&str] = &["day", "date", "run", "experiment", "batch", "replicate", "rep", "file", "filename"];
/// Numbers that are no readings.
const COUNTERS: &[&str] = &["repeat", "cycle", "cyclenr", "row", "column", "col"];

pub(super) fn read<'a>(lines: &[Line<'a>], collector: &mut Collector<'a>) -> Result<()> {
    let Some((row, columns)) = (0..lines.len().min(TOP_ROWS)).find_map(|row| Some((row, Columns::of(lines[row])?)))
    else {
        return Ok(());
    };
    let (header, body) = (lines[row], columns.body(&lines[row..]));
    let long_form = named(header, &["channel", "measure", "measurement"]).zip(named(header, &["value", "reading"]));
    // Text columns, such as a strain's name, are no channels.
    let is_channel = |&column: &usize| {
        let name = header.field(column);
        let is_label = [PLATE_HEADINGS, COUNTERS].iter().any(|names| names.contains(&&*keyword(name)));
        !(name.is_empty() || is_label || names_row_numbers(name) || column == columns.well)
            && !columns.times.contains(&column)
            && body.iter().any(|line| is_number(line.field(column)) || marker(line.field(column)).is_some())
    };
    let mut values: Vec<usize> = match long_form {
        Some((_, value)) => vec![value],
        None => (0..header.width()).filter(is_channel).collect(),
    };
    let Some(&last_value) = values.last() else { return Ok(()) };
    let is_run = |column: usize| RUN_HEADINGS.contains(&&*keyword(header.field(column)));
    let value = values.iter().copied().find(|&column| !is_run(column)).unwrap_or(last_value);
    let sampled = [value, columns.time_of(value, last_value)];
    let plate = columns.plate(header, &body, long_form.map(|(channel, _)| channel), sampled)?;
    values.retain(|&column| Some(column) != plate);

    collector.is_unordered = true;
    for &line in &body {
        if line.filled_width() > header.filled_width() {
            let cause = format!("this row is longer than its header on line {}", header.number());
            return Err(line.place(header.filled_width()).error(cause));
        }
        let well = line.label(columns.well).parse().map_err(|cause| line.place(columns.well).error(cause))?;
        match plate {
            Some(column) if line.label(column).is_empty() => {
                return Err(line.place(column).error("the plate is missing"));
            }
            Some(column) => collector.plate = Some(line.label(column)),
            None => {}
        }
        for &column in values.iter().filter(|&&column| !line.field(column).is_empty()) {
            let seconds = columns.label.require(line, columns.time_of(column, last_value))?;
            let channel = long_form.map_or(header.field(column), |(channel, _)| line.label(channel));
            collector.add(channel, well, seconds, line, column)?;
        }
    }
    Ok(())
}

fn named(header: Line<'_>, names: &[&str]) -> Option<usize> {
    header.fields().position(|field| names.contains(&&*keyword(field)))
}

/// Where the wells and the times are.
struct Columns {
    well: usize,
    /// Victor repeats the heading for each channel.
    times: Vec<usize>,
    label: TimeLabel,
}

impl Columns {
    fn of(header: Line<'_>) -> Option<Self> {
        let labelled = header.fields().enumerate().filter_map(|(column, field)| Some((column, TimeLabel::of(field)?)));
        // Beside another clock, `day` says which experiment this is.
        let (first, label) = labelled.min_by_key(|&(column, _)| keyword(header.field(column)) == "day")?;
        if header.fields().filter_map(Well::named).count() > 2 || label.read(header, first + 1).is_some() {
            return None;
        }
        // A data frame numbers a repeated heading, as in `Time.1`.
        let stem = |column: usize| keyword(header.field(column)).trim_end_matches(char::is_numeric).to_owned();
        let times = (first..header.width()).filter(|&column| stem(column) == stem(first)).collect();
        Some(Self { well: named(header, WELL_HEADINGS)?, times, label })
    }

    /// The column of times for a column of values: the one before it, unless the times come after their values.
    fn time_of(&self, value: usize, last_value: usize) -> usize {
        let before = self.times.partition_point(|&time| time < value);
        let do_times_follow = self.times[self.times.len() - 1] > last_value && self.times[0] > self.well + 1;
        self.times[if do_times_follow { before } else { before.saturating_sub(1) }]
    }

    /// The rows under the header at the top of `lines`, without summaries, or the other tables that follow Victor's.
    fn body<'a>(&self, lines: &[Line<'a>]) -> Vec<Line<'a>> {
        let is_reading = |line: &Line<'_>| {
            Well::named(line.label(self.well)).is_some() && self.label.read(*line, self.times[0]).is_some()
        };
        let starts_another = |row: usize| {
            let is_heading = !lines[row].fields().any(|field| is_number(field) || Well::named(field).is_some());
            is_heading && lines[row..].iter().all(|&line| Self::of(line).is_none())
        };
        let end = lines
            .iter()
            .rposition(is_reading)
            .map(|last| last + 1)
            .filter(|&end| end < lines.len() && starts_another(end));
        let is_kept = |line: &Line<'_>| {
            let sums_up = |column: usize| is_summary(line.field(column));
            !(sums_up(self.well) || (sums_up(0) && line.label(self.well).is_empty()))
        };
        lines[1..end.unwrap_or(lines.len())].iter().copied().filter(is_kept).collect()
    }

    /// The column that tells several plates apart, if there is one, going by one column of values and its times.
    fn plate(
        &self,
        header: Line<'_>,
        body: &[Line<'_>],
        channel: Option<usize>,
        [value, time]: [usize; 2],
    ) -> Result<Option<usize>> {
        let is_among = |column: usize, names: &[&str]| names.contains(&&*keyword(header.field(column)));
        let varies = |column: usize| {
            let mut labels = body.iter().map(|line| line.label(column)).filter(|label| !label.is_empty());
            labels.next().is_some_and(|first| labels.any(|label| label != first))
        };
        let others = || (0..header.width()).filter(|&it| it != self.well && !self.times.contains(&it));
        let named = others().find(|&column| is_among(column, PLATE_HEADINGS) && varies(column));
        let series = |plate: Option<usize>| {
            Series::sample(
                body.iter().copied().filter(|line| !line.field(value).is_empty()),
                |line| (Well::named(line.label(self.well)), [channel, plate].map(|it| it.map(|it| line.label(it)))),
                |line| self.label.read(line, time),
            )
        };
        let wells = series(named);
        let is_run = |&column: &usize| {
            is_among(column, RUN_HEADINGS) && wells.split_by(column).is_some_and(|it| it.shares_times || it.is_denser)
        };
        let run = others().find(is_run).filter(|_| named.is_none());
        let wells = run.map_or(wells, |run| series(Some(run)));
        match others().find(|&column| wells.split_by(column).is_some_and(|split| split.is_certain())) {
            Some(column) => Err(header.place(column).error(
                "this column tells apart several time courses of one well; if they are plates, name it `plate`, and if \
                 they are channels, name it `channel` and the readings `value`",
            )),
            None => Ok(named.or(run)),
        }
    }
}
