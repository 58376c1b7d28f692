//! Turns counts into noisy readings.

use rand::RngExt;
use rand_distr::StandardNormal;
use serde::Serialize;

use crate::input::Frame;
use crate::math::random::Stream;

/// Reading = frame gain × (offset + signal + noise). The default reads exact counts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Microscope {
    /// Signal per molecule.
    pub scale: f64,
    /// The reading of a cell with no molecules.
    pub offset: f64,
    /// The sd of the noise with no signal.
    pub noise_floor: f64,
    /// The sd of the noise over the signal, where that is large.
    pub noise_cv: f64,
    /// The sd of the log gain, which all cells in a frame share.
    pub frame_noise: f64,
    /// Whether negative readings become zero.
    pub clips: bool,
}

impl Default for Microscope {
    fn default() -> Self {
        Self { scale: 1.0, offset: 0.0, noise_floor: 0.0, noise_cv: 0.0, frame_noise: 0.0, clips: false }
    }
}

impl Microscope {
    /// The numbers, by their names in a fit's summary.
    pub fn named(&mut self) -> [(&'static str, &mut f64); 5] {
        [
            ("offset", &mut self.offset),
            ("scale", &mut self.scale),
            ("noise_floor", &mut self.noise_floor),
            ("noise_cv", &mut self.noise_cv),
            ("frame_noise", &mut self.frame_noise),
        ]
    }

    pub(super) fn gains(&self, frames: usize, random: &mut Stream) -> Vec<f64> {
        (0..frames).map(|_| (self.frame_noise * random.sample::<f64, _>(StandardNormal)).exp()).collect()
    }

    /// Replaces each count by its reading.
    pub(super) fn read(&self, frames: &mut [Frame], gains: &[f64], random: &mut Stream) {
        for (Frame { value, .. }, gain) in frames.iter_mut().zip(gains) {
            let signal = self.scale * *value;
            let noise = self.noise_floor.hypot(self.noise_cv * signal) * random.sample::<f64, _>(StandardNormal);
            let reading = gain * (self.offset + signal + noise);
            *value = if self.clips { reading.max(0.0) } else { reading };
        }
    }
}
