//! The instrument's own noise, measured from how rough its curves are.

use super::Window;
use super::curve::{Curve, Line, mean};

/// The variance of one reading: a floor, plus a share of the squared value.
#[derive(Clone, Copy, Debug)]
pub(super) struct ReadingNoise {
    floor: f64,
    share: f64,
}

impl ReadingNoise {
    /// From how far each reading lies off the cubic through its four neighbours.
    pub fn of<'a>(curves: impl Iterator<Item = &'a Curve>, window: Window) -> Self {
        /// A bubble counts as no more than four standard deviations.
        const OUTLIER: f64 = 16.0;
        let mut squares: Vec<(f64, f64)> = Vec::new();
        for curve in curves {
            let inside = curve.between(window.from, window.until).filter(|point| (2..curve.len() - 2).contains(point));
            squares.extend(inside.map(|point| (curve.values[point].powi(2), roughness(curve, point))));
        }
        // Exact data would otherwise have no variance at all.
        let least = (1e-8 * mean(squares.iter().map(|square| square.0))).max(1e-40);
        let mut noise = Self { floor: mean(squares.iter().map(|square| square.1)).max(least), share: 0.0 };
        for _ in 0..if squares.is_empty() { 0 } else { 12 } {
            let weighted = squares.iter().map(|&(level, square)| {
                let expected = noise.floor + noise.share * level;
                (level, square.min(OUTLIER * expected), expected.powi(-2))
            });
            let Line { intercept, slope } = Line::through(weighted);
            noise = Self { floor: intercept.max(noise.floor / 10.0).max(least), share: slope.max(0.0) };
        }
        noise
    }

    pub fn variance(self, value: f64) -> f64 {
        self.floor + self.share * value * value
    }
}

/// An estimate of one reading's variance, from the five around `point`.
fn roughness(curve: &Curve, point: usize) -> f64 {
    let neighbours = [point - 2, point - 1, point + 1, point + 2];
    let lagrange = |one: usize| -> f64 {
        let others = neighbours.iter().filter(|&&other| other != one).map(|&other| curve.times[other]);
        others.map(|time| (curve.times[point] - time) / (curve.times[one] - time)).product()
    };
    let predicted: f64 = neighbours.iter().map(|&one| lagrange(one) * curve.values[one]).sum();
    (curve.values[point] - predicted).powi(2) / (1.0 + neighbours.iter().map(|&one| lagrange(one).powi(2)).sum::<f64>())
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::math::random::{Purpose, Seed};

    #[test]
    fn floor_and_share_are_recovered_from_steep_curves() {
        let mut random = Seed(1).stream(Purpose::Start, 0, 0);
        let mut read = |step: usize| {
            let (time, error) = (step as f64 / 6.0, random.sample::<f64, _>(rand_distr::StandardNormal));
            let value = 20.0 * time.exp();
            (time, value + error * (100.0 + (0.01 * value).powi(2)).sqrt())
        };
        let curves: Vec<Curve> = (0..400).map(|_| (0..48).map(&mut read).collect()).collect();
        let noise = ReadingNoise::of(curves.iter(), Window { from: 0.0, until: 8.0 });
        // The standard errors are about 2% and 4%.
        assert!((noise.floor / 100.0 - 1.0).abs() < 0.1 && (noise.share / 1e-4 - 1.0).abs() < 0.2, "{noise:?}");
    }
}
