//! The Gibbs blocks for the reaction counts that aren't summed out. They run on the CPU.

use std::sync::Arc;

use fearless_simd::Simd;

use super::flows::{Flow, Line};
use super::likelihood::means_at;
use super::model::{Model, Which};
use crate::backend::Swarm;
use crate::cpu::{LaneKernel, Lanes, TileWalker};
use crate::ensemble::count_jump::{Shifted, conjugate_draw, skellam_jump};
use crate::error::Result;
use crate::kernel::Walker;
use crate::math::Real;
use crate::math::random::normals;

/// What an update does.
#[derive(Clone, Copy, PartialEq)]
enum Task {
    /// Sets the counts near their likeliest numbers.
    Start,
    Jump,
    /// Jumps, and then draws the rates that have a gamma conditional.
    JumpAndDraw,
}

/// Moves every interval's counts, and proposes the current position or a conjugate draw from it.
struct UpdateCounts(Arc<Model>, Task);

/// Gives the counts about their law at the current parameters, from any valid start.
pub(super) fn settle_counts(swarm: &mut Swarm, model: &Arc<Model>) -> Result<()> {
    let tasks = [[Task::Start; 3].as_slice(), &[Task::Jump; 8]].concat();
    tasks.into_iter().try_for_each(|task| update(swarm, model, task))
}

/// Jumps the counts, and proposes a position that must then be scored and adopted.
pub(super) fn update_counts(swarm: &mut Swarm, model: &Arc<Model>) -> Result<()> {
    update(swarm, model, Task::JumpAndDraw)
}

fn update(swarm: &mut Swarm, model: &Arc<Model>, task: Task) -> Result<()> {
    if !model.samples_counts() {
        return Ok(());
    }
    swarm.run_on_cpu(&UpdateCounts(model.clone(), task), model.score_needs())
}

impl LaneKernel for UpdateCounts {
    #[inline(always)]
    fn run_lanes<S: Simd>(&self, walker: &mut TileWalker<'_, S>) {
        let (model, task, zero) = (&*self.0, self.1, walker.constant(0.0));
        let means = means_at(walker, model, 0, 0);
        let mut totals = vec![[zero; 2]; model.network.reactions.len()];
        let (mut flows, mut steps, mut mix) = (Vec::new(), Vec::new(), Vec::new());
        let (mut moving, mut moving_steps, mut draw) = (Vec::new(), Vec::new(), model.per_cell);
        for interval in 0..walker.data(Model::INTERVALS).to_index() {
            for group in &model.balance.groups {
                flows.clear();
                for position in 0..group.channels.len() {
                    flows.push(Flow::read(walker, (model, &means), (group, position), interval));
                }
                let (first_slot, dimensions) = group.first_slot.map_or((0, 0), |first| (first, group.directions.len()));
                // Near zero counts no fixed trade need lead to a valid state, so a last jump takes a random mix.
                for turn in 0..group.trades.len() + usize::from(dimensions > 1) {
                    mix.clear();
                    for &weight in group.trades.get(turn).into_iter().flatten() {
                        mix.push(zero + weight);
                    }
                    while mix.len() < dimensions {
                        draw += 1;
                        for normal in normals(walker.uniforms(draw)) {
                            mix.push((normal + 0.5).floor());
                        }
                    }
                    steps.clear();
                    steps.resize(flows.len(), zero);
                    for (direction, &weight) in group.directions.iter().zip(&mix) {
                        for (step, &entry) in steps.iter_mut().zip(direction) {
                            *step = *step + weight * entry;
                        }
                    }

                    draw += 1;
                    moving.clear();
                    moving_steps.clear();
                    for (&flow, &step) in flows.iter().zip(&steps) {
                        if Lanes::any(step.abs().above(0.0)) {
                            moving.push(flow);
                            moving_steps.push(step);
                        }
                    }
                    if moving.is_empty() {
                        continue;
                    }
                    let line = Line { flows: &moving, steps: &moving_steps };
                    let shift =
                        if task == Task::Start { line.likely_shift(line.range()) } else { jump(walker, draw, line) };
                    for (flow, step) in flows.iter_mut().zip(&steps) {
                        flow.net = step.mul_add(shift, flow.net);
                    }
                    for (slot, weight) in (first_slot..first_slot + dimensions).zip(&mix) {
                        let row = model.slot_row(interval, slot);
                        walker.set(row, weight.mul_add(shift, walker.get(row)));
                    }
                }
                for (flow, &channel) in flows.iter().zip(&group.channels) {
                    let [count, expected] = &mut totals[model.balance.channels[channel].forward[0]];
                    (*count, *expected) = (*count + flow.net, *expected + flow.forward);
                }
            }
        }
        propose(walker, model, task, &mut totals);
    }
}

#[inline(always)]
fn jump<S: Simd>(walker: &TileWalker<'_, S>, draw: usize, line: Line<'_, Lanes<S>>) -> Lanes<S> {
    // The jump's variance is twice its width, and the best step of a random walk is 2.4 sds.
    let ([least, most], width) = (line.range(), (line.normal_picture()[1] * 2.9 + 0.4).at_most(1e7));
    // A mix of no directions goes nowhere, and so needs no wide jump.
    let width = Real::select(width.below(1e7), width, width.constant(1.0));
    skellam_jump(
        walker,
        draw,
        #[inline(always)]
        |shift| Shifted {
            log_probability: line.log_probability(shift),
            is_valid: !(shift.less_than(least) | most.less_than(shift)),
            width,
        },
    )
}

/// `totals` has each reaction's count and its exposure, where the reaction is counted.
#[inline(always)]
fn propose<S: Simd>(walker: &mut TileWalker<'_, S>, model: &Model, task: Task, totals: &mut [[Lanes<S>; 2]]) {
    for axis in 0..model.per_cell {
        let mut ln_value = walker.get(axis);
        if let (Task::JumpAndDraw, Some(reactions)) = (task, model.counted_for(model.shared + axis)) {
            let (law, mut seen) = (model.law(walker, Which::Current, axis), [ln_value.constant(0.0); 2]);
            for &reaction in reactions {
                seen = [seen[0] + totals[reaction][0], seen[1] + totals[reaction][1]];
            }
            let drawn = conjugate_draw(walker, axis, [law.shape, law.ln_mean, ln_value], seen);
            // Another parameter may multiply the same hazards.
            for &reaction in reactions {
                totals[reaction][1] = totals[reaction][1] * (drawn - ln_value).exp();
            }
            ln_value = drawn;
        }
        walker.set(model.record().proposal() + axis, ln_value);
    }
    for (reaction, &[count, exposure]) in totals.iter().enumerate() {
        walker.set(model.total_rows(reaction)[0], count);
        walker.set(model.total_rows(reaction)[1], exposure);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use statrs::distribution::{ChiSquared, ContinuousCDF, Discrete, Poisson};

    use super::*;
    use crate::backend::Device;
    use crate::cells::Method;
    use crate::formula::Document;
    use crate::input::{Frame, Traces};
    use crate::kernel::{ExactWalker, Layout};
    use crate::math::random::Seed;
    use crate::network::job::Problem;
    use crate::network::{Network, Options};

    const WALKERS: usize = 8000;

    /// Jumps the counts of one interval, in which `reactions` of these means take the species from `before` to `after`.
    fn assert_enumerated_law(reactions: &[(&str, f64)], [before, after]: [[i64; 2]; 2]) {
        let tables =
            reactions.iter().map(|(change, mean)| format!("[[reaction]]\nchange = '{change}'\nhazard = {mean}\n"));
        let text = format!("species = ['A', 'B']\n{}", String::from_iter(tables));
        let network = Network::compile(Document::from_text("tiny", text)).unwrap();
        let traces = [0, 1].map(|species| {
            let frames =
                [(0.0, before), (1.0, after)].map(|(time, counts)| Frame { time, value: counts[species] as f64 });
            Traces::new(vec![("cell".into(), frames.into())], None).unwrap()
        });
        let Problem { model, data } =
            Problem::new(network, &traces, Options { method: Method::Gibbs, ..Options::default() }).unwrap();
        assert_eq!(model.balance.slots, 2);
        let exact_data: Vec<f64> = data.of(0..1).iter().map(|&value| f64::from(value)).collect();
        let mut swarm = Swarm::new(&Device::cpu(), model.shape(Layout::new(1, WALKERS), 0, 0), data, Seed(1)).unwrap();
        (0..600).for_each(|_| update_counts(&mut swarm, &model).unwrap());

        let (mut drawn, group) = (HashMap::<Vec<u64>, f64>::new(), &model.balance.groups[0]);
        let rows = model.total_rows(0)[0];
        for record in swarm.records().unwrap().gather(&Vec::from_iter(0..WALKERS), rows).chunks(rows) {
            let record = &mut Vec::from_iter(record.iter().map(|&value| f64::from(value)));
            let (walker, mut counts) =
                (ExactWalker { record, data: &exact_data, globals: &[] }, vec![0; reactions.len()]);
            let means = means_at(&walker, &model, 0, 0);
            for (position, &channel) in group.channels.iter().enumerate() {
                counts[channel] = Flow::read(&walker, (&model, &means), (group, position), 0).net as i64 as u64;
            }
            *drawn.entry(counts).or_default() += 1.0;
        }

        let all = (0..1_u64 << (4 * reactions.len()))
            .map(|code| Vec::from_iter((0..reactions.len()).map(|at| code >> (4 * at) & 15)));
        let change = |counts: &[u64], species: usize| {
            counts
                .iter()
                .zip(&model.network.reactions)
                .map(|(&count, reaction)| count as i64 * reaction.change[species])
                .sum::<i64>()
        };
        let weight = |counts: &[u64]| {
            counts
                .iter()
                .zip(reactions)
                .map(|(&count, &(_, mean))| Poisson::new(mean).unwrap().pmf(count))
                .product::<f64>()
        };
        let valid: Vec<_> =
            all.filter(|counts| [0, 1].map(|species| before[species] + change(counts, species)) == after).collect();
        assert!(drawn.keys().all(|counts| valid.contains(counts)));
        let scale = WALKERS as f64 / valid.iter().map(|counts| weight(counts)).sum::<f64>();
        let pairs = valid.iter().map(|counts| (drawn.get(counts).unwrap_or(&0.0), scale * weight(counts)));
        let terms: Vec<f64> =
            pairs.filter(|pair| pair.1 > 20.0).map(|(seen, due)| (seen - due).powi(2) / due).collect();
        let chance = ChiSquared::new(terms.len() as f64).unwrap().sf(terms.iter().sum());
        assert!(terms.len() > 1 && chance > 1e-4, "{reactions:?} to {after:?}: {chance}");
    }

    #[test]
    fn jumps_reach_the_enumerated_law_near_zero_counts() {
        let conversion = [("-> A", 0.9), ("A -> B", 0.6), ("A ->", 0.4), ("B ->", 1.3)];
        assert_enumerated_law(&conversion, [[2, 2], [2, 2]]);
        assert_enumerated_law(&conversion, [[3, 1], [1, 2]]);
    }

    /// Each total can be made in two ways, and the three differences between them are no two's multiples.
    #[test]
    fn jumps_reach_counts_that_no_single_direction_leads_to() {
        for total in [8, 9, 10] {
            assert_enumerated_law(&[("-> 3 A", 1.2), ("-> 4 A", 0.8), ("-> 5 A", 0.6)], [[0, 0], [total, 0]]);
        }
    }
}
