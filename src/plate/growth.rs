//! What the growth curves say: which wells grew, and over what times a rate per cell can be read.

use serde::Serialize;

use super::Selection;
use super::curve::{Curve, median};
use super::prepare::{Culture, FEWEST_READINGS};
use crate::error::{Error, Result};

/// A well has grown if it gains this share of the usual gain in density.
const GROWN: f64 = 0.15;
/// The window opens at this share of the final density, before which the blank's error weighs too much.
const OPENING_DENSITY: f64 = 0.12;
/// It closes when growth has slowed to this share of its fastest, because production fades with it.
const CLOSING_GROWTH: f64 = 0.35;
/// A chosen window is widened until it holds this many readings.
const WANTED_READINGS: usize = 8;

/// The median of three readings in a row, so that one bubble is no growth.
fn gain(density: &Curve) -> f64 {
    let steady: Vec<f64> = density.values.windows(3).map(|three| median(three.iter().copied())).collect();
    steady.iter().copied().fold(f64::NEG_INFINITY, f64::max) - steady[0]
}

/// The upper quartile of the gains, unless it is so small that these cultures aren't meant to grow.
pub(super) fn usual_gain(cultures: &[Culture]) -> Option<f64> {
    let mut gains: Vec<f64> = cultures.iter().map(|culture| gain(&culture.curves.density)).collect();
    gains.sort_unstable_by(f64::total_cmp);
    let start = median(cultures.iter().map(|culture| culture.curves.density.values[0].abs()));
    [gains[gains.len() * 3 / 4], gains[gains.len() - 1]].into_iter().find(|&gain| gain > 0.25 * start)
}

pub(super) fn grows(density: &Curve, usual_gain: f64) -> bool {
    gain(density) >= GROWN * usual_gain
}

/// The times that a fit uses, in hours since the run began.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Window {
    /// The start.
    #[serde(rename = "from_h")]
    pub from: f64,
    /// The end.
    #[serde(rename = "until_h")]
    pub until: f64,
}

impl Window {
    /// The user's window, with any end that it leaves open taken from the `typical` density.
    pub(super) fn choose(typical: &Curve, least_density: f64, has_growth: bool, selection: &Selection) -> Result<Self> {
        let (times, last) = (&typical.times, typical.len() - 1);
        let opening = (OPENING_DENSITY * typical.peak()).max(2.0 * least_density);
        let mut first = match selection.from {
            Some(from) => typical.between(from, f64::INFINITY).start.min(last),
            None => typical.values.iter().position(|&density| density >= opening).unwrap_or(0),
        };
        let end = match selection.until {
            Some(until) => typical.between(f64::NEG_INFINITY, until).end.saturating_sub(1),
            None if has_growth => slowing(typical, first, least_density).max(first + WANTED_READINGS - 1).min(last),
            None => last,
        };
        if selection.from.is_none() {
            first = first.min((end + 1).saturating_sub(WANTED_READINGS));
        }
        // Half a step more takes in the same cycles of channels that are read a little earlier or later.
        let margin = typical.step() / 2.0;
        let window = Self {
            from: selection.from.unwrap_or((times[first] - margin).max(0.0)),
            until: selection.until.unwrap_or(times[end] + margin),
        };
        if typical.between(window.from, window.until).len() < FEWEST_READINGS {
            return Err(Error::Usage(format!(
                "the window, {window}, holds fewer than {FEWEST_READINGS} readings; they run from {:.2} h to {:.2} h",
                times[0], times[last]
            )));
        }
        Ok(window)
    }

    /// An earlier and a later window, which meet in the middle of this one.
    pub(super) fn neighbours(self) -> [Self; 2] {
        let (middle, reach) = ((self.from + self.until) / 2.0, (self.until - self.from) / 4.0);
        [Self { from: (self.from - reach).max(0.0), until: middle }, Self { from: middle, until: self.until + reach }]
    }
}

impl std::fmt::Display for Window {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{:.2} h to {:.2} h", self.from, self.until)
    }
}

/// The reading at which growth has slowed, after its fastest stretch from `first` on.
fn slowing(typical: &Curve, first: usize, least_density: f64) -> usize {
    let logarithm = Curve::of(&typical.times, |time| typical.at(time).max(least_density).ln());
    let reach = (1.5 * typical.step()).max(0.5);
    let rates: Vec<f64> = typical.times.iter().map(|&time| logarithm.slope_near(time, reach)).collect();
    let fastest = (first..rates.len()).max_by(|&one, &other| rates[one].total_cmp(&rates[other])).unwrap_or(first);
    (fastest..rates.len()).find(|&reading| rates[reading] < CLOSING_GROWTH * rates[fastest]).unwrap_or(rates.len())
}
