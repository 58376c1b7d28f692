//! Works out which column of a trace table is time, and what its numbers mean.

use super::header::{keyword, words};
use super::measurements::is_from_imagej;
use super::sheet::{Sheet, names_row_numbers};
use super::{Line, TraceOptions};
use crate::error::{Error, Result};

/// A unit of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
pub enum TimeUnit {
    /// Seconds.
    #[value(name = "s")]
    #[serde(rename = "s")]
    Seconds,
    /// Minutes.
    #[value(name = "min")]
    #[serde(rename = "min")]
    Minutes,
    /// Hours.
    #[value(name = "h")]
    #[serde(rename = "h")]
    Hours,
}

impl TimeUnit {
    /// Its symbol.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Seconds => "s",
            Self::Minutes => "min",
            Self::Hours => "h",
        }
    }

    fn seconds(self) -> f64 {
        match self {
            Self::Seconds => 1.0,
            Self::Minutes => 60.0,
            Self::Hours => 3600.0,
        }
    }

    fn named(word: &str) -> Option<Self> {
        match word {
            "s" | "sec" | "secs" | "second" | "seconds" => Some(Self::Seconds),
            "min" | "mins" | "minute" | "minutes" => Some(Self::Minutes),
            "h" | "hr" | "hrs" | "hour" | "hours" => Some(Self::Hours),
            _ => None,
        }
    }
}

/// What a column's name says that it holds.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Times(Option<TimeUnit>),
    FrameNumbers,
}

impl Meaning {
    /// TrackMate's `POSITION_T` holds times only if the images had a unit of time.
    fn of_column(table: &Sheet<'_>, column: usize) -> Option<Self> {
        let (name, entry) = (table.name(column), table.unit(column));
        let unit =
            TimeUnit::named(&keyword(entry)).filter(|_| keyword(name) == "positiont" || is_unit_of_times(name, entry));
        unit.map(|unit| Self::Times(Some(unit))).or_else(|| Self::of(name))
    }

    fn of(name: &str) -> Option<Self> {
        let word = keyword(name);
        let unit = |prefix| word.strip_prefix(prefix).and_then(TimeUnit::named);
        match word.as_str() {
            "time" | "t" => Some(Self::Times(None)),
            // As a keyword, `time_s` reads the same.
            _ if name.eq_ignore_ascii_case("times") => Some(Self::Times(None)),
            "frame" | "frames" | "framenumber" | "timepoint" | "imagenumber" => Some(Self::FrameNumbers),
            // Cells may be lettered, and one letter is too little to go on.
            "s" | "h" => None,
            _ => ["time", "timein", "t", ""].into_iter().find_map(unit).map(|unit| Self::Times(Some(unit))),
        }
    }
}

/// Whether an `entry` is a unit that the times in a column of this `name` may have.
pub(super) fn is_unit_of_times(name: &str, entry: &str) -> bool {
    let unit = TimeUnit::named(&keyword(entry));
    unit.is_some() && [None, unit].into_iter().any(|named| Meaning::of(name) == Some(Meaning::Times(named)))
}

/// How to get the time since induction from a row.
#[derive(Debug)]
pub(super) struct TimeAxis {
    pub column: Option<usize>,
    pub unit: Option<TimeUnit>,
    /// The column's own unit, where its times are converted.
    converted_from: Option<&'static str>,
    /// What times are multiplied and then divided by, so that 120 s is 2 min exactly.
    scale: [f64; 2],
    induction: f64,
    until: f64,
}

impl TimeAxis {
    pub fn new(table: &Sheet<'_>, options: &TraceOptions) -> Result<Self> {
        let column = match options.time_column.as_deref() {
            Some("none") => None,
            Some(wanted) => Some(table.column(wanted, "--time-column")?),
            None => match named_column(table)? {
                Some(column) => Some(column),
                // ImageJ numbers its rows from 1, whenever the film began.
                None if options.induction_time.is_none() && is_from_imagej(table) => None,
                None => first_column_is_time(table)?.then_some(0),
            },
        };
        let meaning = column.and_then(|column| {
            let is_frames = || holds_frame_numbers(table, column, options).then_some(Meaning::FrameNumbers);
            Meaning::of_column(table, column).or_else(is_frames)
        });
        let fault = |cause: String| Err(table.table.source().place().error(cause));
        let own_unit = match (column, meaning) {
            (Some(column), Some(Meaning::Times(_))) if options.dt.is_some() => {
                return fault(format!("--dt is for frame numbers, but column {:?} holds times", table.name(column)));
            }
            (_, Some(Meaning::Times(unit))) => unit,
            (Some(column), Some(Meaning::FrameNumbers))
                if options.induction_time.is_none()
                    && table.body().all(|line| line.value(column).is_some_and(|frame| frame > 0.0)) =>
            {
                return fault(
                    "the frames don't count from 0, so the time of induction is unclear; give --induction-time, \
                     where frame n is at n times --dt"
                        .into(),
                );
            }
            _ => None,
        };
        let unit = options.time_unit.or(own_unit);
        let in_name = column.filter(|_| options.dt.is_none()).and_then(|column| last_word_as_unit(table.name(column)));
        let conversion = (own_unit.map(|own| (own.symbol(), own.seconds())).or(in_name))
            .zip(unit.map(TimeUnit::seconds))
            .filter(|((_, from), to)| from != to);

        let (step, induction) = (options.dt.unwrap_or(1.0), options.induction_time.unwrap_or(0.0));
        let until = options.until.unwrap_or(f64::INFINITY);
        if !(step > 0.0 && step.is_finite()) {
            return Err(Error::Usage(format!("--dt must be above zero, not {step}")));
        } else if !(induction.is_finite() && until > induction) {
            return Err(Error::Usage(format!("--until must be after the time of induction, {induction}")));
        }
        let scale = conversion.map_or([step, 1.0], |((_, from), to)| [from, to]);
        Ok(Self { column, unit, converted_from: conversion.map(|((symbol, _), _)| symbol), scale, induction, until })
    }

    /// The time on the table's own clock, of the body's row with this number.
    pub fn clock_time(&self, row: usize, line: Line<'_>) -> Result<f64> {
        let time = self.column.map_or(Ok(row as f64), |column| line.required_number(column, "time"))?;
        Ok(time * self.scale[0] / self.scale[1])
    }

    /// What was done to the times, if anything.
    pub fn remark(&self) -> Option<String> {
        Some(format!("times converted from {} to {}", self.converted_from?, self.unit?.symbol()))
    }

    /// The time since induction, if `clock_time` is in the window.
    pub fn in_window(&self, clock_time: f64) -> Option<f64> {
        // Three frames of 0.1 come to a little over 0.3.
        let slack = 1e-12 * clock_time.abs();
        (self.induction - slack..=self.until + slack)
            .contains(&clock_time)
            .then(|| (clock_time - self.induction).max(0.0))
    }
}

/// Whether a column's name marks it as times or frame numbers.
pub(super) fn names_time(name: &str) -> bool {
    Meaning::of(name).is_some()
}

/// The unit that ends a name such as `Elapsed (ms)`, and the seconds in it.
fn last_word_as_unit(name: &str) -> Option<(&'static str, f64)> {
    match words(name).get(1..)?.last()?.as_str() {
        "ms" | "msec" | "milliseconds" => Some(("ms", 1e-3)),
        "d" | "day" | "days" => Some(("days", 86_400.0)),
        word => TimeUnit::named(word).map(|unit| (unit.symbol(), unit.seconds())),
    }
}

/// Whether a column whose name says nothing numbers the frames: `--dt` says so, or R wrote it as row names.
fn holds_frame_numbers(table: &Sheet<'_>, column: usize, options: &TraceOptions) -> bool {
    let starts_at_one = || table.body().filter_map(|line| line.value(column)).reduce(f64::min) == Some(1.0);
    match options.dt {
        Some(_) => table.counts_rows(column) || starts_at_one(),
        None => options.time_column.is_none() && table.header.is_some() && table.counts_rows(column) && starts_at_one(),
    }
}

/// The column named as times, or failing that, as frame numbers.
fn named_column(table: &Sheet<'_>) -> Result<Option<usize>> {
    let named = (0..table.width).filter_map(|column| Some((column, Meaning::of_column(table, column)?)));
    let (frames, times): (Vec<_>, Vec<_>) = named.partition(|(_, meaning)| *meaning == Meaning::FrameNumbers);
    match if times.is_empty() { &frames[..] } else { &times[..] } {
        [] => Ok(None),
        [(column, _)] => Ok(Some(*column)),
        [(one, _), (other, _), ..] => Err(table.table.source().place().error(format!(
            "both {:?} and {:?} look like times; choose with --time-column",
            table.name(*one),
            table.name(*other)
        ))),
    }
}

/// Decides on a first column that isn't named as time, or asks.
fn first_column_is_time(table: &Sheet<'_>) -> Result<bool> {
    let values: Vec<f64> = table.body().filter_map(|line| line.optional_number(0).ok().flatten()).collect();
    if table.width == 1 || !values.is_sorted_by(|one, next| one < next) {
        return Ok(false);
    }
    let stem = |column| table.name(column).trim_end_matches(|letter: char| letter.is_ascii_digit());
    let is_unnamed = table.name(0).is_empty() || names_row_numbers(table.name(0));
    let is_named_like_a_cell = !is_unnamed && stem(0) == stem(1);
    let steps: Vec<f64> = values.array_windows().map(|[earlier, later]| later - earlier).collect();
    let is_even = steps.len() >= 2 && steps.iter().all(|step| (step - steps[0]).abs() <= 1e-3 * steps[0]);
    if is_named_like_a_cell || steps.is_empty() {
        Ok(false)
    } else if is_unnamed && is_even {
        Ok(true)
    } else {
        Err(table.table.source().place().column(1).error(
            "this column rises on every row, so it may be times or a cell; say which with --time-column 1 or --time-column none",
        ))
    }
}
