//! The posterior predictive check: each reading against its forecast, in the data and in replicates of them.

use rand::RngExt;
use rand_distr::StandardNormal;
use rayon::prelude::*;
use serde::Serialize;

use super::replicate::{replicate, starts_from_first_reading};
use super::{Use, some_cells};
use crate::cells::data::Slot;
use crate::cells::filter::Kind;
use crate::cells::forecast::Forecast;
use crate::cells::{CellEstimates, CellsJob};
use crate::diagnostics::{Spread, mean_and_variance};
use crate::math::random::Seed;

const REPLICATES: usize = 40;
/// Readings that the check looks at, in whole cells. More would only find misfits too small to matter.
const MOST_READINGS: usize = 40_000;
/// In sds of the replicates. Chance passes this about once in 3,000.
const SIGNIFICANT: f64 = 4.0;
/// A reading this many sds from its forecast is an outlier.
const OUTLYING: f64 = 4.0;

/// Each statistic's name, and the departure that is too small to matter.
const STATISTICS: [(&str, f64); 5] =
    [("scatter", 0.15), ("memory", 0.08), ("shared", 0.02), ("outliers", 0.005), ("gain_drift", 0.3)];

/// One statistic of the forecast errors.
#[derive(Clone, Debug, Serialize)]
pub struct Symptom {
    /// Its name.
    pub name: &'static str,
    /// Its value in the data.
    pub observed: f64,
    /// Its mean in the replicates.
    pub expected: f64,
    /// Its sd in the replicates.
    pub sd: f64,
    /// What is wrong, if the data stand out by a margin that matters.
    pub problem: Option<String>,
}

/// One reading, and where the fitted model puts it.
#[derive(Clone, Copy, Debug)]
pub struct Trajectory {
    /// The cell's position.
    pub cell: usize,
    /// The time since induction.
    pub time: f64,
    /// The reading.
    pub observed: f64,
    /// The replicates.
    pub predicted: Spread,
}

/// Whether the model describes the data.
#[derive(Clone, Debug, Serialize)]
pub struct Check {
    /// Whether no symptom has a problem.
    pub passed: bool,
    /// The number of cells looked at.
    pub cells: usize,
    /// The statistics.
    pub symptoms: Vec<Symptom>,
    /// Each reading of those cells.
    #[serde(skip)]
    pub trajectories: Vec<Trajectory>,
}

impl Check {
    pub(super) fn new(job: &CellsJob, estimates: &CellEstimates, seed: Seed) -> Self {
        let (model, traces) = (&job.model, job.cells.traces());
        let cells = some_cells(traces.cells(), (MOST_READINGS * traces.cells()).div_ceil(traces.frames()));
        let slots: Vec<Vec<Slot>> = cells.iter().map(|&cell| job.cells.slots(cell, model)).collect();
        let mut times: Vec<f64> = slots.iter().flatten().map(|slot| slot.time).collect();
        times.sort_unstable_by(f64::total_cmp);
        times.dedup();
        let frame_of = |slot: &Slot| times.partition_point(|&time| time < slot.time);
        let frames: Vec<Vec<usize>> = slots.iter().map(|slots| slots.iter().map(frame_of).collect()).collect();

        let of_draw = |&draw: &usize| {
            let (random, imaging @ (knobs, gains)) = (&mut Use::Replicates.stream(seed, draw), estimates.imaging(draw));
            let mut errors = [(); 2].map(|()| Errors::new(times.len(), usize::from(starts_from_first_reading(model))));
            let mut values = Vec::new();
            for ((&cell, slots), frames) in cells.iter().zip(&slots).zip(&frames) {
                let legs = model.legs(&estimates.position(cell, draw), job.cells.given_death(cell), slots);
                let copy = replicate(model, slots, &legs, imaging, random);
                for (errors, slots) in errors.iter_mut().zip([slots, &copy]) {
                    errors.add(slots, frames, &model.forecasts(slots, &legs, knobs, gains));
                }
                values.extend(copy.iter().filter_map(reading));
            }
            let fresh_gains: Vec<f64> = gains.iter().map(|_| random.sample(StandardNormal)).collect();
            ([errors[0].statistics(gains), errors[1].statistics(&fresh_gains)], values)
        };
        let (statistics, values): (Vec<_>, Vec<_>) = estimates.some_draws(REPLICATES).par_iter().map(of_draw).unzip();

        let judge = |(index, (name, harmless)): (usize, (&'static str, f64))| {
            let [(observed, _), (expected, variance)] = [0, 1]
                .map(|which| mean_and_variance(&Vec::from_iter(statistics.iter().map(|both| both[which][index]))));
            // Only the scatter and the memory can be too low.
            let departure = if index < 2 { (observed - expected).abs() } else { observed - expected };
            let stands_out = departure > (SIGNIFICANT * variance.sqrt()).max(harmless) || departure.is_nan();
            Symptom {
                name,
                observed,
                expected,
                sd: variance.sqrt(),
                problem: stands_out.then(|| describe(name, observed, expected)),
            }
        };
        let symptoms: Vec<_> = STATISTICS.into_iter().enumerate().map(judge).collect();
        let readings = cells.iter().flat_map(|&cell| traces.of(cell).iter().map(move |frame| (cell, frame)));
        let trajectories = readings.enumerate().map(|(index, (cell, frame))| {
            let predicted = Spread::of(&mut Vec::from_iter(values.iter().map(|values| values[index])));
            Trajectory { cell, time: frame.time, observed: frame.value, predicted }
        });
        let passed = symptoms.iter().all(|symptom| symptom.problem.is_none());
        Self { passed, cells: cells.len(), symptoms, trajectories: trajectories.collect() }
    }

    /// What is wrong, in plain words.
    pub fn problems(&self) -> impl Iterator<Item = &String> {
        self.symptoms.iter().filter_map(|symptom| symptom.problem.as_ref())
    }
}

fn reading(slot: &Slot) -> Option<f64> {
    match slot.kind {
        Kind::Missing => None,
        Kind::Seen => Some(slot.value),
        Kind::Clipped => Some(0.0),
    }
}

fn describe(name: &str, observed: f64, expected: f64) -> String {
    match name {
        "scatter" => format!("readings scatter {:.2} times as much as the model allows", (observed / expected).sqrt()),
        "memory" if observed > expected => format!(
            "traces stay above or below the fitted curves for many frames, so the curves have the wrong shape \
             (successive errors correlate by {observed:.2}, not {expected:.2})"
        ),
        "memory" => format!(
            "readings zigzag from frame to frame, as noise does (successive errors correlate by {observed:.2}, not {expected:.2})"
        ),
        "shared" => format!(
            "cells miss the fitted curves in the same frames (their errors correlate by {observed:.2}, not {expected:.2})"
        ),
        "outliers" => {
            format!("{:.1}% of readings are far from their forecast, not {:.1}%", 100.0 * observed, 100.0 * expected)
        }
        _ => format!(
            "the frame gains follow a trend, so they stand in for something that the model lacks \
             (successive gains correlate by {observed:.2})"
        ),
    }
}

/// Sums of standardized forecast errors.
struct Errors {
    skipped: usize,
    successive: f64,
    outliers: f64,
    /// In each frame: the count, the sum, and the sum of squares.
    frames: Vec<[f64; 3]>,
}

impl Errors {
    fn new(frames: usize, skipped: usize) -> Self {
        Self { skipped, successive: 0.0, outliers: 0.0, frames: vec![[0.0; 3]; frames] }
    }

    fn add(&mut self, slots: &[Slot], frames: &[usize], forecasts: &[Forecast]) {
        let present = (0..slots.len()).filter(|&index| slots[index].kind != Kind::Missing);
        let mut last = 0.0;
        for index in present.skip(self.skipped) {
            let surprise = forecasts[index].surprise;
            let score = surprise.pull * surprise.variance.sqrt();
            self.outliers += f64::from(score.abs() > OUTLYING);
            // So that a few outliers don't set the other statistics.
            let score = score.clamp(-2.0 * OUTLYING, 2.0 * OUTLYING);
            self.successive += std::mem::replace(&mut last, score) * score;
            let [count, sum, squares] = &mut self.frames[frames[index]];
            (*count, *sum, *squares) = (*count + 1.0, *sum + score, *squares + score * score);
        }
    }

    /// The [`STATISTICS`].
    fn statistics(&self, gains: &[f64]) -> [f64; 5] {
        let total = |of: fn(&[f64; 3]) -> f64| self.frames.iter().map(of).sum::<f64>();
        let ratio = |above: f64, below: f64| if below > 0.0 { above / below } else { 0.0 };
        let (count, squares) = (total(|frame| frame[0]), total(|frame| frame[2]));
        [
            ratio(squares, count),
            ratio(self.successive, squares),
            ratio(total(|[_, sum, squares]| sum * sum - squares), total(|[count, _, squares]| (count - 1.0) * squares)),
            ratio(self.outliers, count),
            ratio(
                gains.array_windows().map(|[one, next]| one * next).sum(),
                gains.iter().map(|gain| gain * gain).sum(),
            ),
        ]
    }
}
