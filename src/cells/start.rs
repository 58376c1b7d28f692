//! Rough estimates from the traces, and starting points scattered around them.

use rand::RngExt;
use rand_distr::StandardNormal;
use rayon::prelude::*;

use super::model::{Model, Parameter};
use super::{Cells, Course, DelayLaw, Extra, Options};
use crate::input::Frame;
use crate::kernel::Memory;
use crate::math::median;
use crate::math::random::{Purpose, Seed, Stream};

/// Single traces say little of the shape. A delay of this shape has a cv of 0.45.
const TYPICAL_SHAPE: f64 = 5.0;

/// For each ensemble in turn: shifts of its log delay and log shape, and how widely its cells scatter.
const ENSEMBLE_STARTS: [(f64, f64, f64); 4] = [(-0.1, -0.7, 0.5), (0.1, 0.7, 0.5), (-0.1, 0.7, 1.0), (0.1, -0.7, 1.0)];

/// A cell's parameters, read off the outline of its trace.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rough {
    pub birth: f64,
    pub delay: f64,
    pub shape: f64,
    pub death: f64,
    pub onset: f64,
    pub basal: f64,
    pub decay: f64,
    /// With exact counts, some molecule was made by this time.
    pub first_rise: f64,
}

impl Rough {
    /// A rough estimate for each cell, whose reading with no molecules is `offset`.
    pub fn of_each(cells: &Cells, options: &Options, offset: f64) -> Vec<Self> {
        let each = || (0..cells.traces().cells()).into_par_iter();
        let common_death = cells.death_rates().is_none().then(|| {
            let saturation =
                median(each().map(|cell| Outline::of(cells.traces().of(cell), 0.0, 0.0).saturation()).collect());
            // Production that fades explains most of a plateau.
            if options.production == Course::Decaying { saturation / 5.0 } else { saturation }
        });
        let of_cell = |cell| {
            let death = common_death.unwrap_or_else(|| cells.given_death(cell));
            Self::of(cells.traces().of(cell), options, death, offset)
        };
        each().map(of_cell).collect()
    }

    /// The medians over cells.
    pub fn typical(each: &[Self]) -> Self {
        let middle = |value: fn(&Self) -> f64| median(each.iter().map(value).collect());
        Self {
            birth: middle(|rough| rough.birth),
            delay: middle(|rough| rough.delay),
            shape: TYPICAL_SHAPE,
            death: middle(|rough| rough.death),
            onset: middle(|rough| rough.onset),
            basal: middle(|rough| rough.basal),
            decay: middle(|rough| rough.decay),
            first_rise: middle(|rough| rough.first_rise),
        }
    }

    fn of(frames: &[Frame], options: &Options, death: f64, offset: f64) -> Self {
        let (first, has_basal) = (frames[0].value - offset, options.basal == Extra::Fit);
        // A basal level is taken as steady, so that only the rise above it counts.
        let mut outline = Outline::of(frames, death, if has_basal { frames[0].value } else { offset });
        if !has_basal {
            outline.add_start(first.max(0.0) * (1.0 + death * frames[0].time / 2.0));
        }
        let (birth, wait) = outline.line(if options.production == Course::Decaying { [0.1, 0.4] } else { [0.5, 1.0] });
        let onset = if options.onset == Extra::Fit { wait / 2.0 } else { 0.0 };
        let rise = frames.array_windows().find(|[before, after]| after.value > before.value);
        Self {
            birth,
            delay: wait - onset,
            shape: TYPICAL_SHAPE,
            death,
            onset,
            basal: (first * death).max(birth / 100.0),
            decay: outline.saturation(),
            first_rise: rise.map_or(f64::INFINITY, |[_, after]| after.time),
        }
    }

    /// The logarithm of one parameter.
    pub fn coordinate(&self, parameter: Parameter) -> f64 {
        let value = match parameter {
            Parameter::Birth => self.birth,
            Parameter::Delay => self.delay,
            Parameter::Rate => self.shape / self.delay,
            Parameter::Shape => self.shape,
            Parameter::Death => self.death,
            Parameter::Onset => self.onset,
            Parameter::Basal => self.basal,
            Parameter::Decay => self.decay,
        };
        value.ln()
    }

    /// A starting point nearby, in the manner of one ensemble.
    pub fn scattered(mut self, model: &Model, ensemble: usize, random: &mut Stream) -> Self {
        let (delay_shift, shape_shift, width) = ENSEMBLE_STARTS[ensemble % ENSEMBLE_STARTS.len()];
        for &parameter in &model.parameters {
            let (value, shift, sd) = match parameter {
                Parameter::Birth => (&mut self.birth, 0.0, 0.15),
                Parameter::Delay | Parameter::Rate => (&mut self.delay, delay_shift, 0.2),
                Parameter::Shape => (&mut self.shape, shape_shift, 0.7),
                Parameter::Death => (&mut self.death, delay_shift, 0.3),
                Parameter::Onset => (&mut self.onset, -delay_shift, 0.3),
                Parameter::Basal => (&mut self.basal, 0.0, 0.3),
                Parameter::Decay => (&mut self.decay, 0.0, 0.3),
            };
            *value *= (shift + sd * width * random.sample::<f64, _>(StandardNormal)).exp();
        }
        if model.imaging.is_none() && model.options.basal == Extra::None {
            let sharp_start = if model.options.delay == DelayLaw::Fixed { &mut self.delay } else { &mut self.onset };
            *sharp_start = sharp_start.min(self.first_rise * random.random_range(0.8..0.99));
        }
        self
    }
}

/// The molecules made by each frame's time.
struct Outline {
    made: Vec<Frame>,
    /// Stands for the total of a trace that never rises.
    least: f64,
}

impl Outline {
    fn of(frames: &[Frame], death: f64, baseline: f64) -> Self {
        let mut total = 0.0;
        let add = |(before, after): (&Frame, &Frame)| {
            let turnover = death * (after.time - before.time);
            let level = before.value.midpoint(after.value) - baseline;
            total += after.value - before.value + turnover * level;
            Frame { time: after.time, value: total }
        };
        let made = frames[..1].iter().chain(frames).zip(frames).map(add).collect();
        let largest = frames.iter().map(|frame| frame.value.abs()).fold(0.0, f64::max);
        Self { made, least: if largest > 0.0 { largest / 100.0 } else { 1.0 } }
    }

    /// Counts what was made before the first frame.
    fn add_start(&mut self, made: f64) {
        if self.made[0].time > 0.0 {
            self.made.iter_mut().for_each(|frame| frame.value += made);
        }
    }

    fn end(&self) -> f64 {
        self.made[self.made.len() - 1].time
    }

    fn total(&self) -> f64 {
        self.made.iter().map(|frame| frame.value).fold(self.least, f64::max)
    }

    /// When this share of the total was first reached.
    fn time_at(&self, share: f64) -> f64 {
        let level = share * self.total();
        let Some(index) = self.made.iter().position(|frame| frame.value >= level) else { return self.end() };
        let before = if index == 0 { Frame { time: 0.0, value: 0.0 } } else { self.made[index - 1] };
        let after = self.made[index];
        before.time + (after.time - before.time) * (level - before.value) / (after.value - before.value)
    }

    /// The slope of the line through two shares of the total, and the time at which it meets zero.
    fn line(&self, [low, high]: [f64; 2]) -> (f64, f64) {
        let (end, total) = (self.end(), self.total());
        let span = (self.time_at(high) - self.time_at(low)).max((high - low) * end / 30.0);
        let slope = total * (high - low) / span;
        (slope, (self.time_at(low) - low * total / slope).max(end / 100.0))
    }

    /// The rate at which the rise levels off, from how soon it reaches 1 − 1/e of its total.
    fn saturation(&self) -> f64 {
        let wait = self.line([0.1, 0.4]).1;
        let rising = (self.time_at(0.63) - wait).max(self.end() / 300.0);
        let straightness = rising / (0.63 * (self.end() - wait)).max(rising);
        ((1.0 - straightness.powi(3)) / rising).max(0.3 / self.end())
    }
}

/// Writes each walker's starting point as its proposal, ready to be scored.
pub(super) fn scatter(memory: &mut Memory, model: &Model, each: &[Rough], seed: Seed) {
    let (layout, first) = (memory.shape.layout, memory.data.first_block());
    memory.blocks_mut().zip(&each[first..]).enumerate().for_each(|(block, (mut records, rough))| {
        let mut random = seed.stream(Purpose::Start, 0, first + block);
        for walker in 0..layout.walkers() {
            let start = rough.scattered(model, walker / layout.ensemble_size(), &mut random);
            for (axis, &parameter) in model.parameters.iter().enumerate() {
                records.set(walker, model.record().proposal() + axis, start.coordinate(parameter) as f32);
            }
        }
    });
}
