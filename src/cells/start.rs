//! Rough estimates from the traces, and starting points scattered around them.

use rand::RngExt;
use rand_distr::StandardNormal;
use rayon::prelude::*;

use super::Cells;
use super::model::{Kinetics, Model};
use crate::diagnostics::Spread;
use crate::kernel::Memory;
use crate::math::random::{Purpose, Seed};

/// Single traces say little of the shape. A delay of this shape has a cv of 0.45.
const TYPICAL_SHAPE: f64 = 5.0;

/// For each ensemble in turn: shifts of its log delay and log shape, and how widely its cells scatter.
const ENSEMBLE_STARTS: [(f64, f64, f64); 4] = [(-0.1, -0.7, 0.5), (0.1, 0.7, 0.5), (-0.1, 0.7, 1.0), (0.1, -0.7, 1.0)];
/// The sds of the scatter in log birth rate, log delay and log shape.
const SCATTER: [f64; 3] = [0.15, 0.2, 0.7];

/// A birth rate and a delay, read off the straight part of a trace.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rough {
    birth: f64,
    delay: f64,
}

impl Rough {
    /// A rough estimate for each cell.
    pub fn of_each(cells: &Cells) -> Vec<Self> {
        (0..cells.traces().cells()).into_par_iter().map(|cell| Self::of(cells, cell)).collect()
    }

    /// The medians over cells.
    pub fn typical(each: &[Self]) -> Self {
        let median = |value: fn(&Self) -> f64| Spread::of(&mut each.iter().map(value).collect::<Vec<_>>()).q50;
        Self { birth: median(|rough| rough.birth), delay: median(|rough| rough.delay) }
    }

    /// Draws a line through the later half of a cell's births, back to where it meets zero.
    fn of(cells: &Cells, cell: usize) -> Self {
        let mut total = 0.0;
        let born: Vec<(f64, f64)> = (cells.changes(cell))
            .map(|change| {
                total += change.step + change.deaths;
                (change.end.time, total)
            })
            .collect();
        let (end, total) = (born[born.len() - 1].0, total.max(1.0));
        let earlier = &born[..born.len() - 1];
        let (middle, by_middle) = *earlier.iter().rfind(|(_, so_far)| *so_far <= total / 2.0).unwrap_or(&born[0]);
        let birth = ((total - by_middle.max(0.0)) / (end - middle)).min(total * 10.0 / end);
        Self { birth, delay: (end - total / birth).max(end / 100.0) }
    }

    pub fn kinetics(self) -> Kinetics<f64> {
        Kinetics { ln_birth: self.birth.ln(), ln_delay: self.delay.ln(), ln_shape: TYPICAL_SHAPE.ln() }
    }
}

/// Writes each walker's starting point as its proposal, ready to be scored.
pub(super) fn scatter(memory: &mut Memory, model: &Model, each: &[Rough], seed: Seed) {
    let layout = memory.shape.layout;
    for (cell, rough) in each.iter().enumerate() {
        let (centre, mut random) = (rough.kinetics(), seed.stream(Purpose::Start, 0, cell));
        for walker in 0..layout.walkers() {
            let (delay_shift, shape_shift, width) =
                ENSEMBLE_STARTS[walker / layout.ensemble_size() % ENSEMBLE_STARTS.len()];
            let [birth, delay, shape] = SCATTER.map(|sd| sd * width * random.sample::<f64, _>(StandardNormal));
            let start = Kinetics {
                ln_birth: centre.ln_birth + birth,
                ln_delay: centre.ln_delay + delay_shift + delay,
                ln_shape: centre.ln_shape + shape_shift + shape,
            };
            for (axis, &parameter) in model.parameters.iter().enumerate() {
                memory.set(cell, walker, model.record().proposal() + axis, start.coordinate(parameter) as f32);
            }
        }
    }
}
