//! Validation on frames that the fit didn't see.

use std::collections::HashMap;

use rayon::prelude::*;
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, Normal};

use super::some_cells;
use crate::cells::data::Slot;
use crate::cells::filter::Kind;
use crate::cells::imaging::Knob;
use crate::cells::{CellEstimates, Cells, CellsJob};

const DRAWS: usize = 100;
const MOST_CELLS: usize = 1000;

/// How well each cell's later readings are forecast from its fitted ones.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct HoldOut {
    /// The number of readings forecast.
    pub readings: usize,
    /// The share of them inside their 90% interval.
    pub coverage: f64,
    /// The root mean square error, over that of the readings.
    pub relative_error: f64,
    /// The sum of the forecasts over that of the readings, less 1.
    pub relative_bias: f64,
}

impl HoldOut {
    /// Forecasts the readings of `whole` that come after those of the fitted `job`, if there are any.
    pub fn new(job: &CellsJob, estimates: &CellEstimates, whole: &Cells) -> Option<Self> {
        let (model, traces, draws) = (&job.model, job.cells.traces(), estimates.some_draws(DRAWS));
        let positions: HashMap<&String, usize> = whole.traces().names().iter().zip(0..).collect();
        let of_cell = |cell: usize| {
            let later = &whole.traces().of(positions[&traces.names()[cell]])[traces.of(cell).len()..];
            let mut slots = job.cells.slots(cell, model);
            let fitted = slots.len();
            slots.extend(later.iter().map(|&frame| Slot { kind: Kind::Missing, ..Slot::seen(frame) }));
            // Each reading, its forecast, and the chance of a lower one.
            let mut outcomes: Vec<[f64; 3]> = later.iter().map(|frame| [frame.value, 0.0, 0.0]).collect();
            for &draw in &draws {
                let (knobs, gains) = estimates.imaging(draw);
                let legs = model.legs(&estimates.position(cell, draw), job.cells.given_death(cell), &slots);
                let gain_sd = if gains.is_empty() { 0.0 } else { Knob::FrameNoise.value(knobs) };
                for ([value, forecast, chance], one) in
                    outcomes.iter_mut().zip(&model.forecasts(&slots, &legs, knobs, gains)[fitted..])
                {
                    let mean = Knob::Offset.value(knobs) + one.belief.mean;
                    let sd = (one.surprise.variance + (gain_sd * mean).powi(2)).sqrt();
                    *forecast += mean / draws.len() as f64;
                    *chance += Normal::standard().cdf((*value - mean) / sd) / draws.len() as f64;
                }
            }
            outcomes
        };
        let outcomes: Vec<_> = some_cells(traces.cells(), MOST_CELLS).into_par_iter().flat_map_iter(of_cell).collect();
        let total = |of: fn(&[f64; 3]) -> f64| outcomes.iter().map(of).sum::<f64>();
        (!outcomes.is_empty()).then(|| Self {
            readings: outcomes.len(),
            coverage: total(|[.., chance]| f64::from((0.05..=0.95).contains(chance))) / outcomes.len() as f64,
            relative_error: (total(|[value, mean, _]| (value - mean).powi(2)) / total(|[value, ..]| value * value))
                .sqrt(),
            relative_bias: total(|[_, mean, _]| *mean) / total(|[value, ..]| *value) - 1.0,
        })
    }
}
