//! A time course, and the few statistics that preparing one takes.

use std::ops::Range;

use nalgebra::{Matrix3, Vector3};

/// Values at rising times, in hours. Between them it is a straight line, and beyond them constant.
#[derive(Clone, Debug, Default)]
pub(super) struct Curve {
    pub times: Vec<f64>,
    pub values: Vec<f64>,
}

impl FromIterator<(f64, f64)> for Curve {
    fn from_iter<Points: IntoIterator<Item = (f64, f64)>>(points: Points) -> Self {
        let (times, values) = points.into_iter().unzip();
        Self { times, values }
    }
}

impl Curve {
    /// The curve that `value` gives at these `times`.
    pub fn of(times: &[f64], value: impl Fn(f64) -> f64) -> Self {
        times.iter().map(|&time| (time, value(time))).collect()
    }

    /// The median of some `curves`, at the times of the longest.
    pub fn median(curves: &[&Self]) -> Self {
        let times = curves.iter().map(|curve| &curve.times[..]).max_by_key(|times| times.len()).unwrap_or_default();
        Self::of(times, |time| median(curves.iter().map(|curve| curve.at(time))))
    }

    pub fn len(&self) -> usize {
        self.times.len()
    }

    pub fn points(&self) -> impl DoubleEndedIterator<Item = (f64, f64)> + ExactSizeIterator + Clone + '_ {
        self.times.iter().copied().zip(self.values.iter().copied())
    }

    pub fn last_time(&self) -> f64 {
        self.times.last().copied().unwrap_or(0.0)
    }

    pub fn peak(&self) -> f64 {
        self.values.iter().copied().fold(f64::NEG_INFINITY, f64::max)
    }

    /// The usual time between points.
    pub fn step(&self) -> f64 {
        median(self.times.array_windows().map(|[earlier, later]| later - earlier))
    }

    pub fn at(&self, time: f64) -> f64 {
        match self.times.partition_point(|&earlier| earlier <= time) {
            0 => self.values.first().copied().unwrap_or(0.0),
            next if next == self.len() => self.values[next - 1],
            next => {
                let share = (time - self.times[next - 1]) / (self.times[next] - self.times[next - 1]);
                self.values[next - 1] + share * (self.values[next] - self.values[next - 1])
            }
        }
    }

    /// The positions of the points from one time until another, both included.
    pub fn between(&self, from: f64, until: f64) -> Range<usize> {
        // Two seconds: a reader's clock jitters, and tables round their times.
        const SLACK: f64 = 2.0 / 3600.0;
        let start = self.times.partition_point(|&time| time < from - SLACK);
        start..self.times.partition_point(|&time| time <= until + SLACK).max(start)
    }

    pub fn subtract(&mut self, other: impl Fn(f64) -> f64) {
        self.values.iter_mut().zip(&self.times).for_each(|(value, &time)| *value -= other(time));
    }

    /// The slope of a line fitted to the points within `reach` of `time`.
    pub fn slope_near(&self, time: f64, reach: f64) -> f64 {
        Line::through(
            self.between(time - reach, time + reach).map(|point| (self.times[point], self.values[point], 1.0)),
        )
        .slope
    }

    /// Each value replaced by that of a parabola fitted to the points within `reach` of it.
    pub fn smoothed(&self, reach: f64) -> Self {
        Self::of(&self.times, |time| {
            let (near, mut normal, mut right) =
                (self.between(time - reach, time + reach), Matrix3::zeros(), Vector3::zeros());
            for point in near.clone() {
                let offset = (self.times[point] - time) / reach;
                let powers = Vector3::new(1.0, offset, offset * offset);
                (normal, right) = (normal + powers * powers.transpose(), right + powers * self.values[point]);
            }
            normal
                .try_inverse()
                .filter(|_| near.len() > 3)
                .map_or_else(|| self.at(time), |inverse| (inverse * right)[0])
        })
    }
}

/// A straight line.
pub(super) struct Line {
    pub intercept: f64,
    pub slope: f64,
}

impl Line {
    /// Least squares through points given as x, y and weight. With one x, it is level.
    pub fn through(points: impl Iterator<Item = (f64, f64, f64)> + Clone) -> Self {
        let total =
            |term: &dyn Fn(f64, f64) -> f64| points.clone().map(|(x, y, weight)| weight * term(x, y)).sum::<f64>();
        let weight = total(&|_, _| 1.0);
        let (mean_x, mean_y) = (total(&|x, _| x) / weight, total(&|_, y| y) / weight);
        let spread = total(&|x, _| (x - mean_x).powi(2));
        let slope = if spread > 0.0 { total(&|x, y| (x - mean_x) * (y - mean_y)) / spread } else { 0.0 };
        Self { intercept: mean_y - slope * mean_x, slope }
    }
}

/// The median, or zero if there are no values.
pub(super) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_unstable_by(f64::total_cmp);
    if values.is_empty() { 0.0 } else { (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0 }
}

/// The mean, or zero if there are no values.
pub(super) fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / f64::max(count, 1.0)
}

/// The sample standard deviation, or zero for fewer than two values.
pub(super) fn sd(values: &[f64]) -> f64 {
    if values.len() < 2 { 0.0 } else { crate::diagnostics::mean_and_variance(values).1.sqrt() }
}
