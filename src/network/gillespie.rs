//! One cell's exact history, by the delayed Gillespie algorithm (Barrio et al. 2006).

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rand::RngExt;
use rand_distr::Exp1;

use super::Network;
use super::data::MAX_COUNT;
use crate::cells::SimulatedDelay;
use crate::math::random::Stream;

/// The most reactions that may be under way at once.
const MAX_UNDER_WAY: usize = 20_000_000;
/// The pace of a cell is judged after each so many events.
const EVENTS_PER_LOOK: u64 = 1 << 20;

impl Network {
    /// The counts at each of `times`, frame after frame, from `start` at the first. A fault is worded to follow the cell's name.
    ///
    /// `parameters` are the shared ones and then the cell's own. A cell that is set to need over `most_events` is given up.
    pub(super) fn history(
        &self,
        parameters: &[f64],
        (start, times): (&[f64], &[f64]),
        most_events: f64,
        random: &mut Stream,
    ) -> Result<Vec<f64>, String> {
        let (moments, hazards) = self.kinetics.prepare::<_, false>(0.0, |parameter| parameters[parameter]);
        let mut outputs = (0..).map(|output| moments.output(output, 0).exp());
        let mut sampler = |law| {
            Some((outputs.next()?, outputs.next()?)).map(|(shape, mean)| SimulatedDelay::from(law).sampler(mean, shape))
        };
        let delays: Vec<_> = self.reactions.iter().map(|reaction| reaction.delay.and_then(&mut sampler)).collect();

        // Times are never negative, so their bits sort as they do.
        let mut under_way = BinaryHeap::<Reverse<(u64, usize)>>::new();
        let (mut counts, mut history) = (start.to_vec(), Vec::with_capacity(times.len() * start.len()));
        let (mut now, mut frame, mut has_changed) = (times[0], 0, true);
        let mut running_totals = vec![0.0; self.reactions.len()];
        for events in 1_u64.. {
            if has_changed {
                hazards.run(|input, count| count[0].set(counts[input - parameters.len()]));
                let mut total = 0.0;
                for (reaction, running_total) in running_totals.iter_mut().enumerate() {
                    let hazard = hazards.output(reaction, 0);
                    if !(0.0..f64::INFINITY).contains(&hazard) {
                        let text = &self.reactions[reaction].text;
                        return Err(format!(
                            "has a negative or undefined hazard or delay for `{text}` at time {}",
                            now as f32
                        ));
                    }
                    total += hazard;
                    *running_total = total;
                }
            }
            let total = running_totals[running_totals.len() - 1];
            let next_start = if total > 0.0 { now + random.sample::<f64, _>(Exp1) / total } else { f64::INFINITY };
            let next_completion = under_way.peek().map_or(f64::INFINITY, |Reverse((time, _))| f64::from_bits(*time));
            now = next_start.min(next_completion);
            while frame < times.len() && times[frame] < now {
                history.extend(&counts);
                frame += 1;
            }
            if frame == times.len() {
                break;
            }
            let elapsed = (now - times[0]) / (times[times.len() - 1] - times[0]);
            if events % EVENTS_PER_LOOK == 0
                && (events as f64 > most_events * elapsed || under_way.len() > MAX_UNDER_WAY)
            {
                return Err("needs too many reactions; lower the rates, the cells or the duration".into());
            }

            // Waiting times have no memory, so one that a completion interrupts is simply drawn again.
            let reaction = if next_completion <= next_start {
                under_way.pop().map_or(0, |Reverse((_, reaction))| reaction)
            } else {
                let pick = random.random::<f64>() * total;
                let reaction =
                    running_totals[..running_totals.len() - 1].iter().filter(|&&below| below <= pick).count();
                if let Some(delay) = &delays[reaction] {
                    under_way.push(Reverse(((now + delay(random)).to_bits(), reaction)));
                    has_changed = false;
                    continue;
                }
                reaction
            };
            // A delayed reaction whose reactants were used up meanwhile comes to nothing.
            let change = &self.reactions[reaction].change;
            has_changed = counts.iter().zip(change).all(|(&count, &change)| count + change as f64 >= 0.0);
            for (species, (count, &change)) in counts.iter_mut().zip(change).enumerate().filter(|_| has_changed) {
                *count += change as f64;
                if *count > MAX_COUNT {
                    return Err(format!("has over {MAX_COUNT} of `{}` at time {}", self.species[species], now as f32));
                }
            }
        }
        Ok(history)
    }
}
