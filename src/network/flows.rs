//! The net counts of a group of channels in one interval, and their probability.

use super::balance::Group;
use super::means::Means;
use super::model::Model;
use crate::kernel::{Index, Walker};
use crate::math::Real;
use crate::math::counts::{log_poisson, log_skellam};

/// A sum ends where its terms are this many nats below the largest. They are log-concave, so under 1e-5 is left out.
const NEGLIGIBLE_NATS: f64 = 12.0;
/// A sum near the posterior needs a quarter of this. Far from it, a part of the sum still leads the right way.
const MOST_TERMS: usize = 96;
/// Terms this many to a standard deviation give the whole sum to 1e-5, by Poisson's summation formula.
const TERMS_PER_SD: f64 = 1.2;
const UNBOUNDED: f64 = 1e9;

/// A channel's net count, and the mean counts of its two sides.
#[derive(Clone, Copy)]
pub(super) struct Flow<R> {
    pub net: R,
    pub forward: R,
    pub backward: Option<R>,
}

impl<R: Real> Flow<R> {
    /// The channel at `position` in its `group`, with the walker's own count if that is sampled.
    #[inline(always)]
    pub fn read<W: Walker<Real = R>>(
        walker: &W,
        (model, means): (&Model, &Means<R>),
        (group, position): (&Group, usize),
        interval: Index<W>,
    ) -> Self {
        let channel = &model.balance.channels[group.channels[position]];
        let mut net = model.valid_net(walker, interval, group.channels[position]);
        if let Some(first_slot) = group.first_slot {
            for (slot, direction) in (first_slot..).zip(&group.directions) {
                net = net + walker.get(model.slot_row(interval, slot)) * direction[position];
            }
        }
        let forward = means.of(walker, model, &channel.forward, interval);
        if channel.backward.is_empty() {
            Self { net, forward, backward: None }
        } else {
            Self { net, forward, backward: Some(means.of(walker, model, &channel.backward, interval)) }
        }
    }

    /// The log probability of this `net` count.
    #[inline(always)]
    pub fn log_probability(&self, net: R) -> R {
        match self.backward {
            Some(backward) => log_skellam(net, self.forward, backward),
            None => log_poisson(net.at_least(0.0), self.forward),
        }
    }
}

/// Flows, and how each changes with one step along a direction that the data can't see.
#[derive(Clone, Copy)]
pub(super) struct Line<'a, R> {
    pub flows: &'a [Flow<R>],
    pub steps: &'a [R],
}

impl<R: Real> Line<'_, R> {
    #[inline(always)]
    pub fn log_probability(self, shift: R) -> R {
        let mut total = shift.constant(0.0);
        for (flow, step) in self.flows.iter().zip(self.steps) {
            total = total + flow.log_probability(step.mul_add(shift, flow.net));
        }
        total
    }

    /// The least and the greatest shift that leave no count negative.
    #[inline(always)]
    pub fn range(self) -> [R; 2] {
        let far = self.steps[0].constant(UNBOUNDED);
        let (mut least, mut most) = (-far, far);
        for (flow, &step) in self.flows.iter().zip(self.steps) {
            if flow.backward.is_none() {
                let room = ((flow.net + 0.5) / step.abs().at_least(1.0)).floor();
                least = least.max(R::select(step.above(0.0), -room, -far));
                most = most.min(R::select(step.below(0.0), room, far));
            }
        }
        [least, most]
    }

    /// The shift's mean and variance, were each count normal. The variance doesn't depend on the counts.
    #[inline(always)]
    pub fn normal_picture(self) -> [R; 2] {
        let zero = self.steps[0].constant(0.0);
        let (mut pull, mut precision) = (zero, zero + 1e-9);
        for (flow, &step) in self.flows.iter().zip(self.steps) {
            let backward = flow.backward.unwrap_or(zero);
            let weight = step / (flow.forward + backward + 1e-6);
            (pull, precision) =
                (weight.mul_add(flow.forward - backward - flow.net, pull), weight.mul_add(step, precision));
        }
        let variance = precision.recip();
        [pull * variance, variance]
    }

    /// A valid shift near the likeliest.
    #[inline(always)]
    pub fn likely_shift(self, [least, most]: [R; 2]) -> R {
        (self.normal_picture()[0] + 0.5).floor().max(least).min(most)
    }

    /// How many steps apart the terms of a sum may be that has its bulk near `shift`.
    #[inline(always)]
    fn stride(self, shift: R) -> R {
        let mut precision = shift.constant(1e-9);
        for (flow, &step) in self.flows.iter().zip(self.steps) {
            let (net, backward) = (step.mul_add(shift, flow.net), flow.backward.unwrap_or(shift.constant(0.0)));
            let events = net.mul_add(net, flow.forward * backward * 4.0).sqrt();
            precision = precision + step.square() / (events.min(flow.forward + backward) + 1e-6);
        }
        (precision * (TERMS_PER_SD * TERMS_PER_SD)).recip().sqrt().floor().at_least(1.0)
    }

    /// The log of the probability summed over all shifts: upwards from a likely one, and then downwards.
    #[inline(always)]
    pub fn log_sum(self) -> R {
        let range @ [least, most] = self.range();
        let start = self.likely_shift(range);
        let (stride, zero) = (self.stride(start), start.constant(0.0));
        let none = zero - 1e30;
        let [_, _, top, total, ..] = R::fold_while(
            MOST_TERMS.into(),
            [start, stride, none, zero, none, none],
            #[inline(always)]
            |_, [shift, step, top, total, last, first]| {
                let is_live = step.abs().above(0.0);
                let term = R::select(is_live, self.log_probability(shift), none);
                let ratio = (-(term - top).abs()).at_least(-40.0).exp().only_if(is_live);
                let total = R::select(top.less_than(term), total.mul_add(ratio, zero + 1.0), total + ratio);
                let (top, first) = (top.max(term), R::select(first.below(-1e29), term, first));

                // Log-concave terms fall ever faster, which bounds the next one.
                let next = shift + step;
                let is_spent = (term + (term - last)).less_than(top - NEGLIGIBLE_NATS)
                    | most.less_than(next)
                    | next.less_than(least);
                let turns = is_spent & step.above(0.0) & !(start - stride).less_than(least);
                let step = R::select(turns, -step, step.only_if(!is_spent));
                let next = R::select(turns, start - stride, R::select(is_spent, start, next));
                ([next, step, top, total, R::select(turns, first, term), first], step.abs().above(0.0))
            },
        );
        top + (total * stride).ln()
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::math::random::{Purpose, Seed};

    /// Means run from 0.001 to 3,000, and counts lie up to about three sds from them.
    #[test]
    fn a_sum_along_a_line_leaves_out_nothing_that_matters() {
        let random = &mut Seed(1).stream(Purpose::Start, 0, 0);
        for steps in [&[1.0, 5.0][..], &[2.0, -1.0, 1.0], &[1.0, 1.0], &[-3.0, 2.0]].repeat(150) {
            let flow = |_| {
                let [forward, backward] = [(); 2].map(|()| random.random_range(-7.0..8.0_f64).exp());
                let backward = random.random_bool(0.4).then_some(backward);
                let spread = (forward + backward.unwrap_or(0.0) + 0.3).sqrt() * random.random_range(-3.0..3.0);
                let net = (forward - backward.unwrap_or(0.0) + spread).round();
                Flow { net: if backward.is_some() { net } else { net.max(0.0) }, forward, backward }
            };
            let flows: Vec<_> = steps.iter().map(flow).collect();
            let line = Line { flows: &flows, steps };
            let is_valid = |shift: &f64| {
                flows.iter().zip(steps).all(|(flow, step)| flow.backward.is_some() || flow.net + step * shift >= 0.0)
            };
            let whole = (-900..=900)
                .map(f64::from)
                .filter(is_valid)
                .map(|shift| line.log_probability(shift).exp())
                .sum::<f64>()
                .ln();
            assert!((line.log_sum() - whole).abs() < 1e-4, "{}, not {whole}", line.log_sum());
        }
    }
}
