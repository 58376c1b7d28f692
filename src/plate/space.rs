//! The coordinates of a plate's model: the circuit's parameters, then those of the noise.

use nalgebra::DMatrix;
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::ensemble::Quantity;
use crate::ensemble::sampler::Space;
use crate::formula::ParameterSpace;
use crate::math::Real;
use crate::math::random::Stream;
use crate::math::special::HALF_LN_TAU;

/// A parameter that the likelihood brings along. Its coordinate has a normal prior.
#[derive(Clone, Debug)]
pub(super) struct Nuisance {
    pub quantity: Quantity,
    /// Whether the coordinate is its logarithm.
    pub is_positive: bool,
    pub centre: f64,
    pub sd: f64,
}

impl Nuisance {
    pub fn value<R: Real>(&self, coordinate: R) -> R {
        if self.is_positive { coordinate.exp() } else { coordinate }
    }

    pub fn log_prior<R: Real>(&self, coordinate: R) -> R {
        ((coordinate - self.centre) * self.sd.recip()).square() * -0.5 - (self.sd.ln() + HALF_LN_TAU)
    }

    pub fn prior(&self) -> String {
        format!("{}({}, {})", if self.is_positive { "lognormal" } else { "normal" }, self.centre as f32, self.sd as f32)
    }
}

pub(super) struct PlateSpace {
    pub circuit: ParameterSpace,
    pub noise: Vec<Nuisance>,
}

impl Space for PlateSpace {
    fn dimensions(&self) -> usize {
        self.circuit.dimensions() + self.noise.len()
    }

    fn quantities(&self) -> Vec<Quantity> {
        self.circuit.quantities().into_iter().chain(self.noise.iter().map(|scale| scale.quantity.clone())).collect()
    }

    fn has_proper_prior(&self) -> bool {
        self.circuit.has_proper_prior()
    }

    fn starts(&self, count: usize, spread: f64, random: &mut Stream) -> DMatrix<f64> {
        let circuit = self.circuit.starts(count, spread, random);
        self.above_noise(circuit, |scale, _| {
            let Nuisance { centre, sd, .. } = self.noise[scale];
            centre + spread * sd * random.sample::<f64, _>(StandardNormal)
        })
    }

    fn report(&self, points: &DMatrix<f64>) -> DMatrix<f64> {
        let first_scale = self.circuit.dimensions();
        let circuit = self.circuit.report(&points.rows(0, first_scale).into_owned());
        self.above_noise(circuit, |scale, point| self.noise[scale].value(points[(first_scale + scale, point)]))
    }

    fn parameters(&self) -> Vec<usize> {
        self.circuit.parameters().into_iter().chain((self.circuit.quantities.len()..).take(self.noise.len())).collect()
    }

    fn coordinates(&self, values: &DMatrix<f64>) -> Option<DMatrix<f64>> {
        let first_scale = self.circuit.dimensions();
        let circuit = self.circuit.coordinates(&values.rows(0, first_scale).into_owned())?;
        Some(self.above_noise(circuit, |scale, point| {
            let value = values[(first_scale + scale, point)];
            if self.noise[scale].is_positive { value.ln() } else { value }
        }))
    }

    /// The noise has normal priors on its coordinates, which keep it from its bounds.
    fn bounds(&self, points: &DMatrix<f64>) -> DMatrix<f64> {
        self.circuit.bounds(points).resize_vertically(2 * self.dimensions(), f64::MAX)
    }
}

impl PlateSpace {
    /// The `circuit`'s rows, with a row for each noise scale under them.
    fn above_noise(&self, circuit: DMatrix<f64>, mut value: impl FnMut(usize, usize) -> f64) -> DMatrix<f64> {
        DMatrix::from_fn(circuit.nrows() + self.noise.len(), circuit.ncols(), |row, point| {
            row.checked_sub(circuit.nrows()).map_or_else(|| circuit[(row, point)], |scale| value(scale, point))
        })
    }
}
