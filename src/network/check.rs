//! Whether the fitted network describes the data: each change between frames against its forecast.

use rayon::prelude::*;
use serde::Serialize;

use super::means::Means;
use super::model::Model;
use super::{Estimates, NetworkJob};
use crate::diagnostics::Spread;
use crate::kernel::ExactWalker;
use crate::math::random::{Purpose, Seed};

/// Frames that a check looks at, in whole cells. More would only find misfits too small to matter.
const MOST_FRAMES: usize = 40_000;
/// In standard errors. A departure must be this large, and also more than is harmless.
const SIGNIFICANT: f64 = 4.0;
const HARMLESS_SCATTER: f64 = 0.15;
const HARMLESS_MEMORY: f64 = 0.08;
/// A small data set is checked under up to this many draws, so that its verdict doesn't hang on one.
const MOST_DRAWS: usize = 8;
const REPLICATES: usize = 40;
/// Replicates are simulated of no more cells than this, nor than take this many events.
const MOST_REPLICATED_CELLS: usize = 12;
const EVENT_BUDGET: f64 = 2e6;

/// One count, and where simulations of its cell put it.
#[derive(Clone, Copy, Debug)]
pub struct Trajectory {
    /// The cell's position.
    pub cell: usize,
    /// The species' position.
    pub species: usize,
    /// The frame's position.
    pub frame: usize,
    /// The simulations.
    pub predicted: Spread,
}

/// Whether the model describes the data.
#[derive(Clone, Debug, Serialize)]
pub struct Check {
    /// Whether there is no problem.
    pub passed: bool,
    /// What is wrong, in plain words.
    pub problems: Vec<String>,
    /// The number of cells looked at.
    pub cells: usize,
    /// For each species, the variance of its forecast errors over what the model allows.
    pub scatter: Vec<f64>,
    /// For each species, the correlation of its successive errors.
    pub memory: Vec<f64>,
    /// For each species, the excess that noise in proportion to the readings would cause, over what the model allows.
    pub reading_noise: Vec<f64>,
    /// Each count of a few cells.
    #[serde(skip)]
    pub trajectories: Vec<Trajectory>,
}

/// The cells that a check looks at, each with one of the draws, this many `times` over.
pub(super) fn some_cells(job: &NetworkJob, estimates: &Estimates, times: usize) -> Vec<(usize, Vec<f64>)> {
    let (traces, draws) = (&job.traces[0], estimates.some_draws(usize::MAX));
    let cells = (0..traces.cells()).step_by(traces.frames().div_ceil(MOST_FRAMES));
    let cells = std::iter::repeat_n(cells, times).flatten();
    cells.zip(draws.iter().cycle()).map(|(cell, &draw)| (cell, estimates.parameters(cell, draw))).collect()
}

/// Each reaction's mean count under these `parameters`, interval after interval, if they are all defined.
pub(super) fn mean_counts(model: &Model, data: &[f32], parameters: &[f64]) -> Option<Vec<f64>> {
    let data: Vec<f64> = data.iter().map(|&value| f64::from(value)).collect();
    let (walker, reactions) =
        (ExactWalker { record: &mut [], data: &data, globals: &[] }, model.network.reactions.len());
    let means = Means::new(&walker, model, |parameter| parameters[parameter]);
    let mean = |at: usize| means.of(&walker, model, &[at % reactions], at / reactions);
    (!means.is_undefined).then(|| (0..data[Model::INTERVALS] as usize * reactions).map(mean).collect())
}

/// A sum over frames whose terms have mean zero if the model is right.
#[derive(Clone, Copy, Default)]
struct Statistic {
    sum: f64,
    variance: f64,
}

impl Statistic {
    fn add(&mut self, term: f64, variance: f64) {
        (self.sum, self.variance) = (self.sum + term, self.variance + variance);
    }

    /// Whether it is significant and over what is `harmless`, where each frame was added this many `times`.
    fn stands_out(self, harmless: f64, times: usize) -> bool {
        self.sum.abs() > harmless.max(SIGNIFICANT * (self.variance * times as f64).sqrt())
    }
}

/// The errors of one species' forecasts.
#[derive(Default)]
struct Errors {
    /// The sum of their variances under the model.
    allowed: f64,
    scatter: Statistic,
    memory: Statistic,
    /// The score for noise in proportion to the readings, which adds to e² and takes from e·e′, and its scale.
    noise: (Statistic, f64),
}

impl Errors {
    /// Adds the `error` that followed the `last` one and this `count`, with its second and fourth cumulants.
    fn add(&mut self, [last, error]: [f64; 2], count: f64, [variance, fourth]: [f64; 2]) {
        let (scatter, memory) = (error * error - variance, error * last);
        self.allowed += variance;
        self.scatter.add(scatter, scatter * scatter);
        self.memory.add(memory, memory * memory);
        // A few frames carry this sum, so their squares alone would hide it. A third of those and two thirds of their
        // expectations bound the tails as a normal variance does (Delyon 2009).
        let (weight, term) = ((count / (variance + 1.0)).powi(2), scatter - memory);
        let expected = fourth + variance * (2.0 * variance + last * last);
        self.noise.0.add(weight * term, weight * weight * (term * term + 2.0 * expected) / 3.0);
        self.noise.1 += weight * variance;
    }
}

impl Check {
    /// Checks the fit that gave these `estimates`.
    pub fn new(job: &NetworkJob, estimates: &Estimates, seed: Seed) -> Self {
        let times = (MOST_FRAMES / job.traces[0].frames()).clamp(1, MOST_DRAWS);
        let (network, cells) = (job.network(), some_cells(job, estimates, times));
        let model = job.problem.model.with_correction(false);
        let of_cell = |(cell, parameters): &(usize, Vec<f64>)| {
            mean_counts(&model, job.problem.data.of(*cell..cell + 1), parameters).unwrap_or_default()
        };
        let means: Vec<_> = cells.par_iter().map(of_cell).collect();

        let (mut problems, mut scatters, mut memories, mut noises) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (species, (name, traces)) in network.species.iter().zip(&job.traces).enumerate() {
            let mut errors = Errors::default();
            for ((cell, _), means) in cells.iter().zip(&means) {
                let mut last = 0.0;
                for ([before, after], means) in
                    traces.of(*cell).array_windows().zip(means.chunks(network.reactions.len()))
                {
                    let changes = network.reactions.iter().map(|reaction| reaction.change[species] as f64);
                    let moment = |power: i32| {
                        changes.clone().zip(means).map(|(change, mean)| change.powi(power) * mean).sum::<f64>()
                    };
                    let error = after.value - before.value - moment(1);
                    errors.add([last, error], before.value, [moment(2), moment(4)]);
                    last = error;
                }
            }
            let (allowed, (noise, noise_scale)) = (errors.allowed.max(f64::MIN_POSITIVE), errors.noise);
            let scatter = 1.0 + errors.scatter.sum / allowed;
            let memory = errors.memory.sum / (allowed * scatter.max(1.0));
            if errors.scatter.stands_out(HARMLESS_SCATTER * allowed, times) {
                problems.push(format!(
                    "the changes of `{name}` scatter {:.2} times as much as the reactions allow",
                    scatter.sqrt()
                ));
            }
            if errors.memory.stands_out(HARMLESS_MEMORY * allowed, times) {
                let sign = if memory > 0.0 {
                    "stays above or below its forecast for many frames, so a hazard or a delay has the wrong form"
                } else {
                    "zigzags from frame to frame, as noisy readings do and exact counts don't"
                };
                problems.push(format!("`{name}` {sign} (successive errors correlate by {memory:.2})"));
            } else if noise.sum > 0.0 && noise.stands_out(HARMLESS_SCATTER * noise_scale, times) {
                problems.push(format!(
                    "`{name}` jitters more where it is high, as noisy readings do and exact counts don't"
                ));
            }
            noises.push(noise.sum / noise_scale.max(f64::MIN_POSITIVE));
            scatters.push(scatter);
            memories.push(memory);
        }

        let mut events = 0.0;
        let is_affordable = |(_, means): &(_, &Vec<f64>)| {
            events += REPLICATES as f64 * means.iter().sum::<f64>();
            events < EVENT_BUDGET
        };
        let replicated =
            cells.iter().zip(&means).take(MOST_REPLICATED_CELLS.min(cells.len() / times)).take_while(is_affordable);
        let trajectories = replicated.flat_map(|((cell, _), _)| replicate(job, estimates, *cell, seed)).collect();
        Self {
            passed: problems.is_empty(),
            problems,
            cells: cells.len() / times,
            scatter: scatters,
            memory: memories,
            reading_noise: noises,
            trajectories,
        }
    }
}

/// Simulates a cell from its first counts, under several draws of its parameters.
fn replicate(job: &NetworkJob, estimates: &Estimates, cell: usize, seed: Seed) -> Vec<Trajectory> {
    let start: Vec<f64> = job.traces.iter().map(|traces| traces.of(cell)[0].value).collect();
    let times: Vec<f64> = job.traces[0].of(cell).iter().map(|frame| frame.time).collect();
    let simulate = |draw: usize| {
        let random = &mut seed.stream(Purpose::Simulation, 1 + draw as u64, cell);
        job.network().history(&estimates.parameters(cell, draw), (&start, &times), EVENT_BUDGET, random).ok()
    };
    let histories: Vec<_> = estimates.some_draws(REPLICATES).into_par_iter().filter_map(simulate).collect();
    let trajectory = |index: usize| {
        let predicted = Spread::of(&mut Vec::from_iter(histories.iter().map(|history| history[index])));
        Trajectory { cell, species: index % start.len(), frame: index / start.len(), predicted }
    };
    (0..histories.get(1).map_or(0, Vec::len)).map(trajectory).collect()
}
