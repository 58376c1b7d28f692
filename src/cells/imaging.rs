//! The model of fluorescence: reading = frame gain × (offset + signal + noise).

use serde_json::{Value, json};

use super::baseline::Baseline;
use super::data::{Slot, given_or};
use super::filter::{Kind, Noise};
use super::jitter::Jitter;
use super::priors::{Density, WALL, Written};
use super::{Extra, Options, Setting};
use crate::error::{Error, Result};
use crate::input::{Frame, Traces};
use crate::math::median;

/// Gains are moved as one block, at a cost that grows with the square of their number.
const MAX_GAINS: usize = 1000;

/// A parameter of the imaging. Walkers hold the offset itself, and the logarithm of each other one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(super) enum Knob {
    Offset,
    /// Signal per molecule.
    Scale,
    /// The sd of the noise with no signal.
    Floor,
    /// The sd of the noise over the signal, where that is large.
    Cv,
    /// The sd of the log gains.
    FrameNoise,
}

/// A coordinate for each [`Knob`].
pub(super) type Knobs = [f64; 5];

impl Knob {
    pub const ALL: [Self; 5] = [Self::Offset, Self::Scale, Self::Floor, Self::Cv, Self::FrameNoise];

    pub fn name(self) -> &'static str {
        ["offset", "scale", "noise_floor", "noise_cv", "frame_noise"][self as usize]
    }

    pub fn unit(self) -> &'static str {
        ["signal", "signal/molecule", "signal", "", ""][self as usize]
    }

    pub fn value(self, knobs: &Knobs) -> f64 {
        if self == Self::Offset { knobs[0] } else { knobs[self as usize].exp() }
    }
}

/// How a data set's readings are modelled.
#[derive(Clone, Debug)]
pub(super) struct Imaging {
    /// The given values, and a start for the others.
    pub start: Knobs,
    priors: [Option<Density>; 5],
    /// How far a typical trace rises.
    pub peak: f64,
    /// The readings that each gain multiplies, clipped ones apart. Empty if there are no gains.
    pub readings_per_gain: Vec<f64>,
    /// Zeros stand for any reading below this, if the data are clipped.
    pub clip: Option<f64>,
    /// The sd of the noise that is added to readings that have none.
    pub dither: f64,
    /// The variance of what comes after the gain: rounding and dither.
    pub recording_variance: f64,
    /// The bound on a fitted sd of the log gains.
    pub most_frame_noise: f64,
    slot_times: Vec<f64>,
}

impl Imaging {
    /// Scales the priors to the `traces`, so that their unit doesn't matter.
    pub fn new(options: &Options, traces: &Traces) -> Result<Self> {
        let over_cells = |of: &dyn Fn(&[Frame]) -> f64| (0..traces.cells()).map(|cell| of(traces.of(cell))).collect();
        let extreme = |frames: &[Frame], pick: fn(f64, f64) -> f64| {
            frames.iter().map(|frame| frame.value).fold(frames[0].value, pick)
        };
        let mut rises: Vec<f64> = over_cells(&|frames| extreme(frames, f64::max) - extreme(frames, f64::min));
        rises.retain(|&rise| rise > 0.0);
        let peak = if rises.is_empty() { traces.values().map(f64::abs).fold(0.0, f64::max) } else { median(rises) };
        if !(1e-9..=1e12).contains(&peak) || traces.values().any(|value| value.abs() > 1e15) {
            return Err(Error::Usage(format!("traces rise by about {peak:e}; rescale them to between 1e-9 and 1e12")));
        }

        let Baseline { level: baseline, clip, dither, recording_variance } = Baseline::of(traces, peak);
        // Kernels hold readings in f32, whose steps would then be a fair part of the noise.
        if baseline.abs() > 1000.0 * peak {
            let cause = format!("traces start near {baseline:.3e} and rise by only {peak:.3e}; subtract that offset");
            return Err(Error::Usage(cause));
        }
        // Only tracks that start near induction show the baseline.
        let (first_time, last_time) = traces.window();
        let (centre, offset_sd) = match clip {
            Some(_) => (0.0, 0.01 * peak),
            None if first_time > 0.1 * last_time => (0.0, baseline.abs() + 0.1 * peak),
            None => (baseline, 0.1 * peak),
        };
        let lognormal = |median, log_sd| Some(Density::Lognormal { median, log_sd });
        let mut imaging = Self {
            // Noise that starts too large lets the cells find their way.
            start: [centre, (peak / 1000.0).ln(), (0.02 * peak).ln(), 0.08_f64.ln(), 0.05_f64.ln()],
            priors: [
                Some(Density::Normal { mean: centre, sd: offset_sd }),
                lognormal(peak / 1000.0, 2.0),
                lognormal(peak / 300.0, 1.5),
                lognormal(0.03, 1.5),
                lognormal(0.03, 1.0),
            ],
            peak,
            readings_per_gain: Vec::new(),
            clip,
            dither,
            recording_variance,
            most_frame_noise: f64::INFINITY,
            slot_times: slot_times(traces),
        };
        // A steady basal level looks just like an offset.
        let offset = options.offset.or((options.basal == Extra::Fit).then_some(Setting::Given(0.0)));
        let frame_noise = if imaging.slot_times.is_empty() { Some(Setting::Given(0.0)) } else { options.frame_noise };
        for (knob, setting) in [(Knob::Offset, offset), (Knob::Scale, options.scale), (Knob::FrameNoise, frame_noise)] {
            if let Some(Setting::Given(value)) = setting {
                let flag = knob.name().replace('_', "-");
                imaging
                    .set(knob, Written::Number(value))
                    .map_err(|cause| Error::Usage(format!("--{flag}: {cause}")))?;
            }
        }
        if given_or(frame_noise, 1.0) == 0.0 {
            imaging.slot_times.clear();
            return Ok(imaging);
        }
        let mut jitter = Jitter::default();
        for cell in 0..traces.cells() {
            let slots = imaging.slots(traces.of(cell));
            jitter.add(&slots);
            imaging.readings_per_gain.resize(imaging.readings_per_gain.len().max(slots.len()), 0.0);
            for (readings, slot) in imaging.readings_per_gain.iter_mut().zip(slots) {
                *readings += f64::from(slot.kind == Kind::Seen);
            }
        }
        imaging.most_frame_noise = jitter.most_frame_noise();
        if imaging.free().any(|knob| knob == Knob::FrameNoise) {
            imaging.start[Knob::FrameNoise as usize] = imaging.most_frame_noise.min(0.05).ln();
        }
        Ok(imaging)
    }

    /// Fixes a knob, or replaces its prior.
    pub fn set(&mut self, knob: Knob, written: Written) -> std::result::Result<(), &'static str> {
        let index = knob as usize;
        (self.start[index], self.priors[index]) = match (knob, written) {
            (Knob::Offset, Written::Number(value)) => (value, None),
            (Knob::Offset, Written::Density(normal @ Density::Normal { mean, .. })) => (mean, Some(normal)),
            (Knob::Offset, _) => return Err("the offset takes a number or a normal prior"),
            (Knob::Scale, Written::Number(value)) if value <= 0.0 => return Err("it must be above zero"),
            (_, Written::Number(value)) if value < 0.0 => return Err("it must be zero or more"),
            (Knob::FrameNoise, Written::Number(0.0)) if !self.readings_per_gain.is_empty() => {
                return Err("use --frame-noise 0");
            }
            (_, Written::Number(value)) => (value.max(1e-30).ln(), None),
            (Knob::FrameNoise, _) if self.slot_times.is_empty() => return Err("this model has no frame gains"),
            (_, Written::Density(density)) => (self.start[index], Some(density)),
            (_, Written::Hyperprior(_)) => return Err("expected a number, or the prior of one number"),
        };
        Ok(())
    }

    /// The knobs that are fitted.
    pub fn free(&self) -> impl Iterator<Item = Knob> {
        Knob::ALL.into_iter().filter(|&knob| self.priors[knob as usize].is_some())
    }

    pub fn priors(&self) -> impl Iterator<Item = (String, Value)> {
        Knob::ALL.into_iter().map(|knob| {
            let prior = match self.priors[knob as usize] {
                Some(density) if knob == Knob::FrameNoise => json!({ "prior": density, "at_most": self.most_frame_noise }),
                Some(density) => json!({ "prior": density }),
                None => json!({ "given": Some(knob.value(&self.start) as f32).filter(|value| value.abs() > 1e-29).unwrap_or(0.0) }),
            };
            (knob.name().to_owned(), prior)
        })
    }

    /// The log prior of one knob's coordinate.
    pub fn knob_prior(&self, knob: Knob, coordinate: f64) -> f64 {
        match (knob, self.priors[knob as usize]) {
            (_, None) => 0.0,
            (Knob::Offset, Some(Density::Normal { mean, sd })) => -0.5 * ((coordinate - mean) / sd).powi(2),
            (Knob::FrameNoise, Some(density)) => {
                density.of_log(coordinate) - (coordinate - self.most_frame_noise.ln()).max(0.0) * WALL
            }
            (_, Some(density)) => density.of_log(coordinate),
        }
    }

    /// Roughly the prior sd of a fitted knob's coordinate.
    pub fn prior_sd(&self, knob: Knob) -> f64 {
        match (knob, self.priors[knob as usize]) {
            (Knob::Offset, Some(Density::Normal { sd, .. })) => sd,
            (_, density) => density.map_or(1.0, Density::log_sd),
        }
    }

    /// The log density of the log `gains`, as a function of the log of their sd.
    pub fn gains_prior(gains: &[f64]) -> impl Fn(f64) -> f64 + use<> {
        let (count, squares) = (gains.len() as f64, gains.iter().map(|gain| gain * gain).sum::<f64>());
        move |ln_sd| -count * ln_sd - 0.5 * squares * (-2.0 * ln_sd).exp()
    }

    /// The terms of the log posterior that kernels leave out: the priors, and the gains' Jacobian.
    pub fn log_density(&self, knobs: &Knobs, gains: &[f64]) -> f64 {
        // Kernels divide by the gain as rounded, and many readings would magnify the difference.
        let jacobian = |(readings, gain): (&f64, &f64)| readings * f64::from((-gain).exp() as f32).ln();
        self.free().map(|knob| self.knob_prior(knob, knobs[knob as usize])).sum::<f64>()
            + Self::gains_prior(gains)(knobs[Knob::FrameNoise as usize])
            + self.readings_per_gain.iter().zip(gains).map(jacobian).sum::<f64>()
    }

    pub fn noise(&self, knobs: &Knobs) -> Noise<f64> {
        Noise {
            scale: Knob::Scale.value(knobs),
            floor_variance: Knob::Floor.value(knobs).powi(2) + self.recording_variance,
            cv_squared: Knob::Cv.value(knobs).powi(2),
        }
    }

    /// A reading as it is scored.
    pub fn slot(&self, frame: Frame) -> Slot {
        match self.clip {
            Some(clip) if frame.value < clip => Slot { time: frame.time, value: clip, kind: Kind::Clipped },
            _ => Slot::seen(frame),
        }
    }

    /// A trace with each reading in the slot of its gain, and the slots between them marked as missing.
    pub fn slots(&self, frames: &[Frame]) -> Vec<Slot> {
        let mut slots: Vec<Slot> = Vec::with_capacity(frames.len());
        for &frame in frames {
            let times = &self.slot_times;
            while slots.len() + 1 < times.len() && times[slots.len()].midpoint(times[slots.len() + 1]) < frame.time {
                let time = times[slots.len()].max(slots.last().map_or(0.0, |slot| slot.time));
                // The value serves as a first reading where the track starts late.
                slots.push(Slot { time, value: frame.value, kind: Kind::Missing });
            }
            slots.push(self.slot(frame));
        }
        slots
    }
}

/// The times of the frames that cells share. Where cells have clocks of their own, an even grid stands in.
fn slot_times(traces: &Traces) -> Vec<f64> {
    let mut times: Vec<f64> = Vec::new();
    for cell in 0..traces.cells() {
        for frame in traces.of(cell) {
            if let Err(position) = times.binary_search_by(|time| time.total_cmp(&frame.time))
                && times.len() <= MAX_GAINS
            {
                times.insert(position, frame.time);
            }
        }
    }
    let (spacing, (first, last)) = (traces.spacing(), traces.window());
    let even = ((last - first) / spacing).round() + 1.0;
    if times.len() as f64 > 2.0 * even.max(traces.most_frames() as f64) && even <= MAX_GAINS as f64 {
        times = (0..even as usize).map(|slot| first + slot as f64 * spacing).collect();
    }
    // A lone cell's gains would only repeat its own noise.
    if traces.cells() == 1 || times.len() > MAX_GAINS { Vec::new() } else { times }
}
