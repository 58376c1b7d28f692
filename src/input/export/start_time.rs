//! The date and time at which an export says that a run began.

use std::time::SystemTime;

use super::titles::label;
use crate::input::Line;
use crate::input::header::keyword;

/// A moment, read with the day first and with the month first, since the file doesn't say which it is.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct StartTime([Option<SystemTime>; 2]);

impl StartTime {
    /// That of the last `Start Time` row above the line with this number.
    pub fn above(lines: &[Line<'_>], number: usize) -> Option<Self> {
        lines[..lines.partition_point(|line| line.number() < number)].iter().rev().find_map(|&line| Self::of(line))
    }

    /// That of the first `Start Time` row.
    pub fn first(lines: &[Line<'_>]) -> Option<Self> {
        lines.iter().find_map(|&line| Self::of(line))
    }

    fn of(line: Line<'_>) -> Option<Self> {
        let (column, name) = label(line);
        if !["starttime", "startzeit"].contains(&&*keyword(name)) {
            return None;
        }
        let text = Vec::from_iter(line.fields().skip(column + 1)).join(" ").to_ascii_uppercase();
        let numbers =
            Vec::from_iter(text.split(|it: char| !it.is_ascii_digit()).filter_map(|it| it.parse::<u32>().ok()));
        let &[first, second, third, hour, minute, ref rest @ ..] = &numbers[..] else { return None };
        let hour = match (text.contains("AM"), text.contains("PM")) {
            (false, false) => hour,
            (_, is_afternoon) => hour % 12 + 12 * u32::from(is_afternoon),
        };
        let dates =
            if first > 31 { [[first, second, third]; 2] } else { [[third, second, first], [third, first, second]] };
        Some(Self(dates.map(|[year, month, day]| {
            let (year, second) = (if year < 100 { year + 2000 } else { year }, rest.first().unwrap_or(&0));
            humantime::parse_rfc3339(&format!("{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}Z")).ok()
        })))
    }

    /// How long after `earlier` this is, by each way of reading the dates under which it is later.
    pub fn seconds_after(self, earlier: Self) -> impl Iterator<Item = f64> {
        (self.0.into_iter().zip(earlier.0))
            .filter_map(|(own, other)| Some(own?.duration_since(other?).ok()?.as_secs_f64()))
    }
}
