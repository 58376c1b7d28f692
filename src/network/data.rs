//! Checks that a network can explain a cell's counts, and lays them out for kernels.

use rayon::prelude::*;

use super::explain::{Explainer, Outcome, of_all_cells};
use super::model::Model;
use super::reaction::Reaction;
use crate::error::Result;
use crate::formula::Registers;
use crate::input::{Frame, Traces};
use crate::kernel::BlockData;
use crate::math::LARGEST_BATCH;
use crate::math::random::{Purpose, Seed};

/// Sums of a few such counts are still whole numbers in f32.
pub(super) const MAX_COUNT: f64 = 4_000_000.0;
/// How far a frame may be from even spacing, in frames, where a reaction has a delay.
const MAX_JITTER: f64 = 0.05;
/// Parameters at which a hazard is tried before it counts as zero, or as undefined, whatever they are.
const TRIALS: usize = 16;

/// The data of all cells, given the `traces` of each species.
pub(super) fn block_data(model: &Model, traces: &[Traces]) -> Result<BlockData> {
    let network = &model.network;
    let random = &mut Seed(0).stream(Purpose::Start, 0, 0);
    let shared = network.shared.values(&network.shared.starts(TRIALS, 1.5, random));
    let prepare = |trial: usize| {
        let value = |parameter: usize| match parameter.checked_sub(model.shared) {
            None => shared[(parameter, trial)],
            Some(axis) => network.per_cell[axis].scale * (((trial * (2 * axis + 5)) % TRIALS) as f64 / 2.0 - 4.0).exp(),
        };
        let (_, hazards) = model.kinetics().prepare(0.0, value);
        hazards
    };
    let reader = || Reader {
        model,
        traces,
        trials: (0..TRIALS).map(prepare).collect(),
        explainer: Explainer::new(model, traces),
    };
    let cells = (0..traces[0].cells()).into_par_iter().map_init(reader, |reader, cell| reader.read(cell));
    of_all_cells(&traces[0], cells.collect())
}

struct Reader<'a> {
    model: &'a Model,
    traces: &'a [Traces],
    trials: Vec<Registers<'a, f64>>,
    explainer: Explainer<'a>,
}

impl Reader<'_> {
    fn read(&mut self, cell: usize) -> Outcome<Vec<f32>> {
        let (model, frames) = (self.model, self.traces[0].of(cell));
        let (reactions, intervals) = (&model.network.reactions, frames.len() - 1);
        let spacing = (frames[intervals].time - frames[0].time) / intervals as f64;
        self.check_counts(cell)?;
        if model.delays() > 0 {
            check_times(frames)?;
        }
        let active: Vec<[u64; 2]> = (0..frames.len()).map(|frame| self.active(cell, frame)).collect::<Outcome<_>>()?;
        // A hazard is above zero from the frame before the first that shows it.
        let earliest: Vec<f64> = (0..reactions.len())
            .map(|reaction| match active.iter().position(|[bits, _]| bits >> reaction & 1 == 1) {
                Some(frame) => frames[frame.saturating_sub(1)].time + reactions[reaction].shortest_delay,
                None => f64::INFINITY,
            })
            .collect();

        let reason = match model.is_corrected {
            true => "at the counts seen",
            false => "at the counts seen. If a molecule came and went between the frames, try --likelihood corrected",
        };
        let mut values = vec![intervals as f32, spacing as f32];
        // The hazards' tape takes whole batches of frames.
        for frame in 0..frames.len().next_multiple_of(LARGEST_BATCH) {
            values.extend(self.traces.iter().map(|traces| traces.of(cell)[frame.min(intervals)].value as f32));
            if frame >= intervals {
                values.resize(values.len() + 1 + model.balance.channels.len(), 0.0);
                continue;
            }
            let (start, end) = (frames[frame].time, frames[frame + 1].time);
            values.push(if model.delays() > 0 { spacing } else { end - start } as f32);
            let can_complete = |reaction: usize| match reactions[reaction].delay {
                Some(_) => earliest[reaction] < end,
                None => (active[frame][0] | active[frame + 1][1]) >> reaction & 1 == 1,
            };
            values.extend(self.explainer.nets(cell, frame, can_complete, reason)?.iter().map(|&net| net as f32));
        }
        Ok(values)
    }

    fn check_counts(&self, cell: usize) -> Outcome<()> {
        for (name, traces) in self.model.network.species.iter().zip(self.traces) {
            let is_no_count = |frame: &&Frame| !(0.0..=MAX_COUNT).contains(&frame.value) || frame.value.fract() != 0.0;
            if let Some(Frame { time, value }) = traces.of(cell).iter().find(is_no_count) {
                let time = *time as f32;
                return Err(format!(
                    "has {value} of `{name}` at time {time}, but a count is a whole number from 0 to {MAX_COUNT}"
                ));
            }
        }
        Ok(())
    }

    /// A bit for each reaction whose hazard at a frame can be above zero: where an interval starts, and where one ends.
    fn active(&self, cell: usize, frame: usize) -> Outcome<[u64; 2]> {
        let network = &self.model.network;
        let (all, mut active, mut defined) = ((1_u64 << network.reactions.len()) - 1, [0; 2], 0_u64);
        for trial in &self.trials {
            trial.run(|input, count| count[0].set(self.traces[input - network.unknowns()].of(cell)[frame].value));
            for (reaction, Reaction { delay, .. }) in network.reactions.iter().enumerate() {
                let closing = usize::from(self.model.is_corrected && delay.is_none()) * network.reactions.len();
                for (bits, output) in active.iter_mut().zip([reaction, closing + reaction]) {
                    *bits |= u64::from(trial.output(output, 0) > 0.0) << reaction;
                }
                defined |= u64::from(trial.output(reaction, 0) >= 0.0) << reaction;
            }
            if active == [all; 2] {
                break;
            }
        }
        match network.reactions.get(defined.trailing_ones() as usize) {
            Some(reaction) => Err(format!(
                "has counts at time {} for which the hazard or the delay of `{}` is negative or undefined",
                self.traces[0].of(cell)[frame].time as f32,
                reaction.text
            )),
            None => Ok(active),
        }
    }
}

/// A delay reaches back over the hazard's whole history, by weights that depend on the lag alone.
fn check_times(frames: &[Frame]) -> Outcome<()> {
    let gap = |pair: &[Frame]| pair[1].time - pair[0].time;
    let usual = crate::math::median(frames.windows(2).map(gap).collect());
    if frames[0].time > MAX_JITTER * usual {
        return Err(format!(
            "starts at time {}, but a delayed reaction needs each trace from when reactions begin; \
             if that is when the traces start, give --induction-time",
            frames[0].time as f32
        ));
    }
    match frames.windows(2).find(|pair| (gap(pair) - usual).abs() > MAX_JITTER * usual) {
        Some([before, after]) => Err(format!(
            "goes from time {} to {} where its frames are {} apart, but a delayed reaction needs evenly spaced frames",
            before.time as f32, after.time as f32, usual as f32
        )),
        _ => Ok(()),
    }
}
