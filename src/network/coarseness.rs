//! Whether the frames are close enough for the likelihood, which takes counts between them as independent and hazards as linear.

use std::sync::Arc;

use serde::Serialize;

use super::check::some_cells;
use super::counts::settle_counts;
use super::job::Problem;
use super::likelihood::Score;
use super::model::Which;
use super::{Estimates, NetworkFit, NetworkJob};
use crate::backend::{Device, Swarm};
use crate::cells::analysis::pearson;
use crate::diagnostics::mean_and_variance;
use crate::error::Result;
use crate::formula::Registers;
use crate::kernel::Layout;
use crate::math::random::Seed;

/// Rates can be off by about the turnover as a share of themselves, or by its square if the likelihood is corrected.
const MAX_RATE_ERROR: f64 = 0.1;
const MAX_INTERPOLATION_ERROR: f64 = 0.05;
/// In posterior sds.
const MAX_SHIFT: f64 = 1.0;
/// The shift is worked out from this many draws, or from more within a budget of frames.
const DRAWS: std::ops::RangeInclusive<usize> = 32..=256;
const FRAME_BUDGET: usize = 20_000_000;

/// How far the frames are from being infinitely close.
#[derive(Clone, Debug, Serialize)]
pub struct Coarseness {
    /// Whether the estimates are biased by enough to matter.
    pub too_coarse: bool,
    /// Whether the corrected likelihood would remove some of that.
    #[serde(skip)]
    pub is_correctable: bool,
    /// How, in plain words.
    pub problems: Vec<String>,
    /// For each species, the share of a chance excess that undelayed reactions undo or add from one frame to the next.
    pub turnover: Vec<f64>,
    /// For each reaction, the error of a hazard that is linear between frames, as a share of the hazard.
    pub interpolation_error: Vec<f64>,
    /// For each row of the summary, the bias that turnover causes, to first order and in posterior sds.
    /// A corrected likelihood has none.
    pub shift: Vec<f64>,
    /// The standard error of each shift.
    pub shift_error: f64,
}

/// The hazards of one cell under one draw.
struct Hazards<'a> {
    job: &'a NetworkJob,
    cell: usize,
    tape: Registers<'a, f64>,
}

impl<'a> Hazards<'a> {
    fn new(job: &'a NetworkJob, cell: usize, parameters: &[f64]) -> Self {
        let (_, tape) = job.network().kinetics.prepare(0.0, |parameter| parameters[parameter]);
        Self { job, cell, tape }
    }

    /// Each hazard at a frame, with an `extra` molecule of one species.
    fn at(&self, frame: usize, extra: Option<usize>) -> impl Iterator<Item = f64> {
        let network = self.job.network();
        self.tape.run(|input, count| {
            let species = input - network.unknowns();
            count[0].set(self.job.traces[species].of(self.cell)[frame].value + f64::from(extra == Some(species)));
        });
        (0..network.reactions.len()).map(|reaction| self.tape.output(reaction, 0).max(0.0))
    }

    /// How much one more molecule of a species lowers its own expected change over the interval up to a frame.
    fn damping(&self, frame: usize, species: usize) -> f64 {
        let drift = |extra| {
            let terms = self.job.network().reactions.iter().zip(self.at(frame, extra));
            terms
                .filter(|(reaction, _)| reaction.delay.is_none())
                .map(|(reaction, hazard)| reaction.change[species] as f64 * hazard)
                .sum::<f64>()
        };
        let frames = self.job.traces[0].of(self.cell);
        (drift(None) - drift(Some(species))) * (frames[frame].time - frames[frame - 1].time)
    }
}

impl Coarseness {
    /// Judges the frames by the rates that `fit` found.
    pub fn new(job: &NetworkJob, fit: &NetworkFit, seed: Seed) -> Result<Self> {
        let network = job.network();
        let (mut turnover, mut intervals) = (vec![0.0; network.species.len()], 0.0);
        let mut bends = vec![[0.0, f64::MIN_POSITIVE]; network.reactions.len()];
        for (cell, parameters) in some_cells(job, &fit.cells, 1) {
            let (hazards, frames) = (Hazards::new(job, cell, &parameters), job.traces[0].of(cell).len());
            for (species, total) in turnover.iter_mut().enumerate() {
                *total += (1..frames).map(|frame| hazards.damping(frame, species).abs()).sum::<f64>();
            }
            intervals += (frames - 1) as f64;
            let seen: Vec<Vec<f64>> = (0..frames).map(|frame| hazards.at(frame, None).collect()).collect();
            for (reaction, [error, total]) in bends.iter_mut().enumerate() {
                for [before, now, after] in seen.windows(3).map(|three| [0, 1, 2].map(|frame| three[frame][reaction])) {
                    // The trapezoid rule is off by a twelfth of the second difference.
                    (*error, *total) = (*error + (before - 2.0 * now + after).abs() / 12.0, *total + now);
                }
            }
        }
        turnover.iter_mut().for_each(|total| *total /= intervals);
        let interpolation_error: Vec<f64> = bends.iter().map(|[error, total]| (error / total).min(1.0)).collect();
        let is_corrected = job.problem.model.is_corrected;
        let (shift, shift_error) = if is_corrected { (Vec::new(), 0.0) } else { shifts(job, &fit.cells, seed)? };

        let remedy = if is_corrected { "" } else { "; --likelihood corrected removes most of that" };
        let worst = |values: &[f64], limit: f64| {
            let largest = values.iter().copied().enumerate().max_by(|one, other| one.1.abs().total_cmp(&other.1.abs()));
            largest.filter(|(_, value)| value.abs() > limit)
        };
        let problems = [
            worst(&turnover, if is_corrected { MAX_RATE_ERROR.sqrt() } else { MAX_RATE_ERROR }).map(|(species, share)| {
                let (name, percent) = (&network.species[species], 100.0 * share);
                format!("about {percent:.0}% of `{name}` turns over between frames, which biases its rates{remedy}")
            }),
            worst(&interpolation_error, MAX_INTERPOLATION_ERROR).map(|(reaction, share)| {
                let (text, percent) = (&network.reactions[reaction].text, 100.0 * share);
                format!("the hazard of `{text}` changes so fast that its integral between frames is off by about {percent:.0}%")
            }),
            worst(&shift, MAX_SHIFT + 2.0 * shift_error).map(|(row, sds)| {
                let (name, side) = (&fit.posterior.quantities[row].name, if sds > 0.0 { "high" } else { "low" });
                format!("for this much data the spacing makes `{name}` too {side} by about {:.1} of its sds{remedy}", sds.abs())
            }),
        ];
        let is_correctable = !is_corrected && matches!(problems, [Some(_), ..] | [.., Some(_)]);
        let problems = Vec::from_iter(problems.into_iter().flatten());
        Ok(Self {
            too_coarse: !problems.is_empty(),
            is_correctable,
            problems,
            turnover,
            interpolation_error,
            shift,
            shift_error,
        })
    }
}

/// Each quantity's bias in sds, and the standard error of those.
///
/// To first order, correcting the likelihood would move a quantity by its covariance with the correction's log.
fn shifts(job: &NetworkJob, estimates: &Estimates, seed: Seed) -> Result<(Vec<f64>, f64)> {
    let (Problem { model, data }, traces) = (job.most_summed(), &job.traces[0]);
    let draws = estimates.some_draws((FRAME_BUDGET / traces.frames()).clamp(*DRAWS.start(), *DRAWS.end()));
    let (layout, record) = (Layout::new(1, draws.len()), model.record());
    let mut swarm = Swarm::new(&Device::cpu(), model.shape(layout, 0, 0), data.clone(), seed)?;
    for (walker, &draw) in draws.iter().cycle().take(layout.walkers()).enumerate() {
        let shared = estimates.parameters(0, draw).into_iter().take(model.shared);
        shared.enumerate().for_each(|(row, value)| swarm.set_global(walker, row, value));
        let memory = swarm.records_mut()?;
        for (at, value) in estimates.draw(draw).1.iter().enumerate() {
            for first_row in [0, record.proposal()] {
                memory.set(at / model.per_cell, walker, first_row + at % model.per_cell, value.ln());
            }
        }
    }
    settle_counts(&mut swarm, model)?;
    let mut corrections = vec![0.0; draws.len()];
    for (sign, model) in [(1.0, Arc::new(model.with_correction(true))), (-1.0, model.clone())] {
        let score = Score::under(swarm.load(Score(model.clone())), &model, Which::Current);
        swarm.run(&[score])?;
        let (memory, row) = (swarm.records()?, record.proposal() + record.score(0));
        for (walker, correction) in corrections.iter_mut().enumerate() {
            *correction += sign * (0..traces.cells()).map(|cell| f64::from(memory.get(cell, walker, row))).sum::<f64>();
        }
    }
    let sd = mean_and_variance(&corrections).1.sqrt();
    let shift = |row: usize| {
        let values: Vec<f64> = draws.iter().map(|&draw| f64::from(estimates.draw(draw).0[row])).collect();
        pearson(&values, &corrections).map_or(0.0, |correlation| -correlation * sd)
    };
    Ok(((0..estimates.draw(0).0.len()).map(shift).collect(), sd / (draws.len() as f64).sqrt()))
}
