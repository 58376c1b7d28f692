//! A well's readings in a few bins, and the balance of production from each bin to the next.
//!
//! Fluorescence obeys dF/dt = cH − ρF. The mean of F over one bin, less its mean over the bin before,
//! is therefore a weighted integral of the right side, with weights that rise through the first bin
//! and fall through the second. No reading is lost and none is divided by a noisy density.

use std::ops::Range;

use super::curve::{Curve, mean};
use super::model::Model;
use super::prepare::Curves;
use super::reading_noise::ReadingNoise;

/// From the middle of one bin to the middle of the next.
#[derive(Clone, Debug)]
pub(super) struct Segment {
    /// The rise in mean fluorescence, and the weighted integral of the fluorescence.
    pub rise: f64,
    pub signal_integral: f64,
    /// The variance of each bin's mean.
    pub bin_variances: [f64; 2],
    pub readings: usize,
    /// The middle of each interval between readings, and its length times its weight.
    intervals: Vec<(f64, f64)>,
}

impl Segment {
    /// The segments between at most `bins` bins of equal counts of these `readings`.
    pub fn all(signal: &Curve, readings: Range<usize>, bins: usize, noise: ReadingNoise) -> Vec<Self> {
        let bins = bins.min(readings.len());
        let edge = |bin: usize| readings.start + bin * readings.len() / bins;
        (1..bins).map(|bin| Self::new(signal, edge(bin - 1)..edge(bin), edge(bin)..edge(bin + 1), noise)).collect()
    }

    fn new(signal: &Curve, first: Range<usize>, second: Range<usize>, noise: ReadingNoise) -> Self {
        let share_after = |bin: &Range<usize>, reading: usize| {
            bin.clone().filter(|&later| later > reading).count() as f64 / bin.len() as f64
        };
        let interval = |reading: usize| {
            let (start, end) = (signal.times[reading], signal.times[reading + 1]);
            ((start + end) / 2.0, (end - start) * (share_after(&second, reading) - share_after(&first, reading)))
        };
        let intervals: Vec<(f64, f64)> = (first.start..second.end - 1).map(interval).collect();
        let level = |bin: &Range<usize>| mean(signal.values[bin.clone()].iter().copied());
        Self {
            rise: level(&second) - level(&first),
            signal_integral: intervals.iter().map(|&(time, weight)| weight * signal.at(time)).sum(),
            bin_variances: [&first, &second].map(|bin| noise.variance(level(bin)) / bin.len() as f64),
            readings: first.len() + second.len(),
            intervals,
        }
    }

    /// The weighted integral of a function of time.
    pub fn integral(&self, value: impl Fn(f64) -> f64) -> f64 {
        self.intervals.iter().map(|&(time, weight)| weight * value(time)).sum()
    }

    /// Two times at which a rate's mean stands for its integral against the `density`: Gauss's rule.
    pub fn nodes(&self, density: impl Fn(f64) -> f64) -> [f64; 2] {
        let moment =
            |term: &dyn Fn(f64) -> f64| self.integral(|time| density(time) * term(time)) / self.integral(&density);
        let centre = moment(&|time| time);
        let spread = moment(&|time| (time - centre).powi(2)).sqrt();
        [centre - spread, centre + spread]
    }
}

/// One channel of the wells, cut into segments.
pub(super) struct Wells<'a> {
    pub model: &'a Model<'a>,
    /// By culture. A well may have fewer than others, or none.
    pub segments: Vec<Vec<Segment>>,
    /// The middle of the channel's range of delays.
    pub usual_delay: f64,
}

impl Wells<'_> {
    /// For each well, a value of its segment at `position`, or `absent` if it has none there.
    pub fn each(&self, position: usize, absent: f64, value: impl Fn(&Segment, &Curves) -> f64) -> Vec<f64> {
        let wells = self.segments.iter().zip(&self.model.cultures);
        wells
            .map(|(segments, culture)| segments.get(position).map_or(absent, |segment| value(segment, &culture.curves)))
            .collect()
    }

    /// The density when what is read at `time` was made.
    pub fn density(&self, curves: &Curves, time: f64, delay: f64) -> f64 {
        curves.density.at(time - delay).max(self.model.plate.least_density / 2.0)
    }

    /// The integral of the density, which turns a segment's amounts into rates.
    pub fn exposure(&self, segment: &Segment, curves: &Curves) -> f64 {
        segment.integral(|time| self.density(curves, time, self.usual_delay))
    }
}
