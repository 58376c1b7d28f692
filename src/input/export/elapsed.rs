//! Times since the start of a run, as instruments write them.

use crate::error::Result;
use crate::input::Line;
use crate::input::header::keyword;

const DAY: f64 = 86_400.0;

/// What the label of a row or column of times says about them.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct TimeLabel {
    /// Seconds in a bare number.
    unit: Option<f64>,
    /// Seconds in the last part of a time such as `1:30`.
    short_clock_unit: Option<f64>,
}

impl TimeLabel {
    pub const MINUTES_AND_SECONDS: Self = Self { unit: None, short_clock_unit: Some(1.0) };

    /// Reads a label such as `Time`, `time_h`, `Time [ms]` or `Time (hh:mm)`.
    pub fn of(label: &str) -> Option<Self> {
        let word = keyword(label);
        let prefixes = ["timein", "time", "elapsedtime", "elapsed", "zeit", "t"];
        let after_prefix = prefixes.into_iter().filter_map(|prefix| word.strip_prefix(prefix));
        after_prefix.chain((word.len() > 2).then_some(&*word)).find_map(|rest| match rest {
            "" | "hhmmss" | "hmmss" => Some(Self::default()),
            "mmss" => Some(Self::MINUTES_AND_SECONDS),
            "hhmm" | "hmm" => Some(Self { unit: None, short_clock_unit: Some(60.0) }),
            _ => seconds_in(rest).map(|unit| Self { unit: Some(unit), short_clock_unit: None }),
        })
    }

    /// This label, with what it leaves open taken from `other`.
    pub fn or(self, other: Self) -> Self {
        Self { unit: self.unit.or(other.unit), short_clock_unit: self.short_clock_unit.or(other.short_clock_unit) }
    }

    /// This label, given its `times`. If `1:00:00` comes after `59:00`, the shorter ones are minutes and seconds.
    pub fn settled_by<'a>(self, mut times: impl Iterator<Item = &'a str>) -> Self {
        let first_long = times.find(|time| time.matches(':').count() == 2);
        let is_first_hour = first_long.is_some_and(|time| time.trim_start_matches('0').starts_with("1:"));
        if is_first_hour { self.or(Self::MINUTES_AND_SECONDS) } else { self }
    }

    /// The seconds in a field, if it is a time.
    pub fn read(self, line: Line<'_>, column: usize) -> Option<f64> {
        let text = line.field(column);
        let seconds = match line.number_in(text) {
            Ok(number) => number * self.unit?,
            Err(_) if text.contains(':') => self.clock(text)?,
            Err(_) => spelled_out(line, text)?,
        };
        // To the microsecond, so that 0.1 h is 360 s exactly. Adding zero removes a minus sign from it.
        Some((seconds * 1e6).round() / 1e6 + 0.0).filter(|seconds| seconds.is_finite())
    }

    /// The seconds in a field that must be a time.
    pub fn require(self, line: Line<'_>, column: usize) -> Result<f64> {
        self.read(line, column).ok_or_else(|| {
            let text = line.field(column);
            line.place(column).error(match line.number_in(text) {
                _ if text.is_empty() => "the time is missing".into(),
                Ok(_) => format!("the time {text} has no unit; name the column time_s, time_min or time_h"),
                Err(cause) if self.unit.is_some() => cause,
                Err(_) if Self::MINUTES_AND_SECONDS.read(line, column).is_some() => {
                    format!("{text} may be hours or minutes; name the times \"Time (hh:mm)\" or \"Time (mm:ss)\"")
                }
                Err(_) => format!("{text:?} is not a time, such as 1:30:00, 5400s or 1 h 30 min"),
            })
        })
    }

    /// `h:mm:ss`, with days in front as `1.02:00:00` or `1:02:00:00`.
    fn clock(self, text: &str) -> Option<f64> {
        let (first, rest) = text.split_once(':')?;
        let parts = first.split('.').chain(rest.split(':')).map(|part| part.replace(',', ".").parse::<f64>().ok());
        match parts.collect::<Option<Vec<f64>>>()?[..] {
            // Only seconds come to the thousandth.
            [minutes, seconds] if rest.len() == "00.000".len() => Some(60.0 * minutes + seconds),
            [larger, smaller] => Some((60.0 * larger + smaller) * self.short_clock_unit?),
            [hours, minutes, seconds] => Some(3600.0 * hours + 60.0 * minutes + seconds),
            [days, hours, minutes, seconds] => Some(DAY * days + 3600.0 * hours + 60.0 * minutes + seconds),
            _ => None,
        }
    }
}

fn seconds_in(unit: &str) -> Option<f64> {
    match unit {
        "ms" => Some(1e-3),
        "s" | "sec" | "secs" | "second" | "seconds" => Some(1.0),
        "min" | "mins" | "minute" | "minutes" => Some(60.0),
        "h" | "hr" | "hrs" | "hour" | "hours" => Some(3600.0),
        "d" | "day" | "days" => Some(DAY),
        _ => None,
    }
}

/// The seconds in `text` such as `599s` or `1 h 15 min`, from a field of `line`.
pub(super) fn spelled_out(line: Line<'_>, text: &str) -> Option<f64> {
    let (mut rest, mut seconds) = (text, None);
    while !rest.is_empty() {
        let (number, after) = rest.split_at(rest.find(char::is_alphabetic)?);
        let (unit, after) = after.split_at(after.find(|letter: char| !letter.is_alphabetic()).unwrap_or(after.len()));
        *seconds.get_or_insert(0.0) += line.number_in(number.trim()).ok()? * seconds_in(unit)?;
        rest = after.trim_start();
    }
    seconds
}

/// Restores the days that a spreadsheet drops when it shows 24:10:00 as 0:10:00.
pub(super) fn restore_days(times: &mut [f64]) {
    let mut days = 0.0;
    for index in 2..times.len() {
        let (previous, last_step) = (times[index - 1], times[index - 1] - times[index - 2]);
        let step_if_wrapped = times[index] + days + DAY - previous;
        if times[index] + days < previous && (0.0..=3.0 * last_step).contains(&step_if_wrapped) {
            days += DAY;
        }
        times[index] += days;
    }
}

/// For each of `times`, how often the clock has started again before it.
pub(super) fn restarts(times: &[f64]) -> Vec<usize> {
    let mut count = 0;
    let mut counted = |index: usize| {
        count += usize::from(index > 0 && times[index] <= times[index - 1]);
        count
    };
    (0..times.len()).map(&mut counted).collect()
}
