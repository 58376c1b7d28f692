//! Single-cell traces in memory.

use super::TimeUnit;
use crate::error::{Error, Result};
use crate::math::median;

/// The most frames that a cell may have.
pub const MAX_FRAMES: usize = 10_000;

/// One reading of one cell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Frame {
    /// The time since induction.
    pub time: f64,
    /// The reading.
    pub value: f64,
}

/// Named cells, each with two or more frames at rising times of its own.
#[derive(Clone, Debug, PartialEq)]
pub struct Traces {
    names: Vec<String>,
    frames: Vec<Vec<Frame>>,
    time_unit: Option<TimeUnit>,
}

impl Traces {
    /// Checks each cell's name and frames.
    pub fn new(cells: Vec<(String, Vec<Frame>)>, time_unit: Option<TimeUnit>) -> Result<Self> {
        if cells.is_empty() {
            return Err(Error::Usage("there are no cells".into()));
        }
        for (name, frames) in &cells {
            let is_sound = |frame: &Frame| frame.time.is_finite() && frame.time >= 0.0 && frame.value.is_finite();
            if !(2..=MAX_FRAMES).contains(&frames.len()) {
                let count = frames.len();
                return Err(Error::Usage(format!(
                    "{name} needs from 2 to {MAX_FRAMES} frames in the window, and has {count}"
                )));
            } else if !frames.iter().all(is_sound) || !frames.is_sorted_by(|one, next| one.time < next.time) {
                return Err(Error::Usage(format!("{name} must have finite values, at rising times from zero on")));
            }
        }
        let (names, frames) = cells.into_iter().unzip();
        Ok(Self { names, frames, time_unit })
    }

    /// Other cells, on the same clock.
    pub fn with_cells(&self, cells: Vec<(String, Vec<Frame>)>) -> Result<Self> {
        Self::new(cells, self.time_unit)
    }

    /// Every reading.
    pub fn values(&self) -> impl Iterator<Item = f64> {
        self.frames.iter().flatten().map(|frame| frame.value)
    }

    /// The usual time between frames.
    pub fn spacing(&self) -> f64 {
        let of_cell =
            |frames: &Vec<Frame>| median(frames.array_windows().map(|[one, next]| next.time - one.time).collect());
        median(self.frames.iter().map(of_cell).collect())
    }

    /// The number of cells.
    pub fn cells(&self) -> usize {
        self.names.len()
    }

    /// The cells' names.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The frames of one cell.
    pub fn of(&self, cell: usize) -> &[Frame] {
        &self.frames[cell]
    }

    /// The number of frames over all cells.
    pub fn frames(&self) -> usize {
        self.frames.iter().map(Vec::len).sum()
    }

    /// The number of frames of the cell that has the most.
    pub fn most_frames(&self) -> usize {
        self.frames.iter().map(Vec::len).max().unwrap_or(0)
    }

    /// The earliest and the latest time.
    pub fn window(&self) -> (f64, f64) {
        let widen = |(first, last): (f64, f64), frames: &Vec<Frame>| {
            (first.min(frames[0].time), last.max(frames[frames.len() - 1].time))
        };
        self.frames.iter().fold((f64::INFINITY, 0.0), widen)
    }

    /// The unit of time as results show it, which is `time` if nothing said what it is.
    pub fn time_unit(&self) -> &'static str {
        self.time_unit.map_or("time", TimeUnit::symbol)
    }
}
