//! Errors in what a Hill term is computed from: the density, and the levels of other channels.

use super::curve::Curve;
use super::formulas::Formulas;
use super::prepare::Curves;
use super::reading_noise::ReadingNoise;
use super::segments::{Segment, Wells};
use crate::formula::Node;
use crate::math::Real;

/// The correlation of reading noise in neighbouring segments, whose weights overlap.
const OVERLAP: f64 = 0.25;
/// Beyond this share an error is no longer small, and the level that it belongs to is too dim to matter.
const LARGEST_ERROR: f64 = 0.3;

/// For each segment, standard deviations as shares of the measured value.
pub(super) struct RegressorErrors<'g> {
    /// From the well's own blank, which is the same all day.
    blank: Vec<Node<'g>>,
    density: Vec<Node<'g>>,
    signals: Vec<Node<'g>>,
    elasticity: Node<'g>,
}

impl<'g> RegressorErrors<'g> {
    /// For the first `count` segments of a channel whose rate follows the levels that it reads with this `elasticity`.
    pub fn new(wells: &Wells<'_>, formulas: &Formulas<'g>, channel: usize, count: usize, elasticity: Node<'g>) -> Self {
        let model = wells.model;
        let noise_of = |curve: &dyn Fn(&Curves) -> &Curve| {
            ReadingNoise::of(model.cultures.iter().map(|culture| curve(&culture.curves)), model.window)
        };
        let each = |error: &dyn Fn(&Segment, &Curves) -> f64| {
            (0..count).map(|position| formulas.column(wells.each(position, 0.0, error))).collect()
        };
        // Triangular weights average as well as three quarters of their readings would.
        let variance = |segment: &Segment, noise: ReadingNoise, value: f64| {
            (noise.variance(value) / (0.75 * segment.readings as f64 * value * value)).min(LARGEST_ERROR.powi(2))
        };
        let density = |segment: &Segment, curves: &Curves| wells.exposure(segment, curves) / segment.integral(|_| 1.0);
        let density_noise = noise_of(&|curves| &curves.density);
        let inputs = formulas.circuit.inputs_of(channel).into_iter();
        let inputs: Vec<_> = inputs.map(|input| (input, noise_of(&|curves| &curves.signals[input]))).collect();
        let signals = |segment: &Segment, curves: &Curves| {
            let of_input = |&(input, noise): &(usize, ReadingNoise)| {
                let delay = formulas.delays[input];
                let lead = (delay.low + delay.high) / 2.0 - wells.usual_delay;
                variance(
                    segment,
                    noise,
                    segment.integral(|time| curves.signals[input].at(time + lead)) / segment.integral(|_| 1.0),
                )
            };
            inputs.iter().map(of_input).sum::<f64>().sqrt()
        };
        Self {
            blank: each(&|segment, curves| model.plate.blank_scatter / density(segment, curves)),
            density: each(&|segment, curves| variance(segment, density_noise, density(segment, curves)).sqrt()),
            signals: each(&signals),
            elasticity,
        }
    }

    /// What they add to the covariance of two segments, as a share of the squared rate.
    pub fn covariance(&self, one: usize, other: usize) -> Node<'g> {
        let overlap = [1.0, OVERLAP].get(one - other).copied().unwrap_or(0.0);
        let of_density = self.blank[one] * self.blank[other] + self.density[one] * self.density[other] * overlap;
        // The density divides the levels, and multiplies the rate.
        (self.elasticity - 1.0).square() * of_density
            + self.elasticity.square() * (self.signals[one] * self.signals[other] * overlap)
    }
}
