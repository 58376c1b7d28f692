//! Traces as the fitted model would produce them.

use rand::RngExt;
use rand_distr::{Binomial, Poisson, StandardNormal};

use crate::cells::data::Slot;
use crate::cells::filter::Kind;
use crate::cells::imaging::{Knob, Knobs};
use crate::cells::model::{Model, Parameter};
use crate::cells::production::Leg;
use crate::input::Frame;
use crate::math::random::Stream;

/// Whether the likelihood takes a trace's first reading as given.
pub(super) fn starts_from_first_reading(model: &Model) -> bool {
    model.imaging.is_none() || model.axis(Parameter::Basal).is_some()
}

/// A new trace in the same `slots`. Counts follow the exact law, whatever the likelihood approximates.
pub(super) fn replicate(
    model: &Model,
    slots: &[Slot],
    legs: &[Leg<f64>],
    (knobs, gains): (&Knobs, &[f64]),
    random: &mut Stream,
) -> Vec<Slot> {
    let (noise, offset) = (model.noise(knobs), Knob::Offset.value(knobs));
    let mut count = 0;
    let next = |(index, (&slot, leg)): (usize, (&Slot, &Leg<f64>))| {
        if index == 0 && starts_from_first_reading(model) {
            count = ((slot.value - offset) / noise.scale).round() as u64;
            return slot;
        }
        count -= Binomial::new(count, leg.loss.min(1.0)).map_or(0, |law| random.sample(law));
        count += Poisson::new(leg.arrivals / noise.scale).map_or(0, |law| random.sample::<f64, _>(law) as u64);
        let signal = count as f64 * noise.scale;
        match &model.imaging {
            None => Slot { value: signal, ..slot },
            Some(_) if slot.kind == Kind::Missing => slot,
            Some(imaging) => {
                let sd = (noise.floor_variance + noise.cv_squared * signal * signal).sqrt();
                let reading = offset + signal + sd * random.sample::<f64, _>(StandardNormal);
                imaging.slot(Frame {
                    time: slot.time,
                    value: gains.get(index).map_or(reading, |gain| reading * gain.exp()),
                })
            }
        }
    };
    slots.iter().zip(legs).enumerate().map(next).collect()
}
