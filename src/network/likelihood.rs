//! The likelihood of one cell.

use std::f64::consts::{PI, TAU};
use std::sync::Arc;

use super::flows::{Flow, Line};
use super::means::Means;
use super::model::{Model, Which};
use super::reaction::Reaction;
use crate::backend::{KernelId, Launch};
use crate::kernel::{Half, Index, Kernel, Needs, Walker};
use crate::math::Real;

/// The log-likelihood where a hazard is negative or undefined.
pub(super) const UNDEFINED: f64 = -1e15;

/// The means of the walker's cell, for shared parameters from one global on and its own from one row on.
#[inline(always)]
pub(super) fn means_at<W: Walker>(
    walker: &W,
    model: &Model,
    first_global: Index<W>,
    first_row: usize,
) -> Means<W::Real> {
    Means::new(
        walker,
        model,
        #[inline(always)]
        |parameter| match parameter.checked_sub(model.shared) {
            None => walker.global(first_global + parameter),
            Some(axis) => walker.get(first_row + axis).within(60.0).exp(),
        },
    )
}

/// The log probability of the cell's changes, and of any counts that are sampled.
#[inline(always)]
pub(super) fn log_likelihood<W: Walker>(walker: &W, model: &Model, means: &Means<W::Real>) -> W::Real {
    let total = if model.is_rough {
        rough_log_likelihood(walker, model, means)
    } else {
        poisson_log_likelihood(walker, model, means)
    };
    W::Real::select(means.is_undefined, total.constant(UNDEFINED), total.at_least(UNDEFINED))
}

#[inline(always)]
fn poisson_log_likelihood<W: Walker>(walker: &W, model: &Model, means: &Means<W::Real>) -> W::Real {
    let (zero, channels) = (walker.constant(0.0), model.balance.channels.len());
    let (mut flows, mut steps) =
        (vec![Flow { net: zero, forward: zero, backward: None }; channels], vec![zero; channels]);
    let [total, _] = W::Real::fold(
        walker.data(Model::INTERVALS).to_index(),
        [zero, zero],
        #[inline(always)]
        |interval, [total, lost]| {
            // Kahan's correction keeps the sum over a long trace as precise as its terms.
            let mut term = lost;
            for group in &model.balance.groups {
                let (summed, size) = (group.summed(), group.channels.len());
                for position in 0..size {
                    let flow = Flow::read(walker, (model, means), (group, position), interval);
                    match summed {
                        Some(direction) => {
                            (flows[position], steps[position]) = (flow, zero.constant(direction[position]))
                        }
                        None => term = term + flow.log_probability(flow.net),
                    }
                }
                if summed.is_some() {
                    term = term + Line { flows: &flows[..size], steps: &steps[..size] }.log_sum();
                }
            }
            let next = total + term;
            [next, term - (next - total)]
        },
    );
    total + means.rebate(walker, model)
}

/// As if each species' change were normal, and independent of the others'.
#[inline(always)]
fn rough_log_likelihood<W: Walker>(walker: &W, model: &Model, means: &Means<W::Real>) -> W::Real {
    let zero = walker.constant(0.0);
    zero.plus_sum(
        walker.data(Model::INTERVALS).to_index(),
        #[inline(always)]
        |interval| {
            let mut term = zero;
            for species in 0..model.network.species.len() {
                let mut error = model.count(walker, interval + 1, species) - model.count(walker, interval, species);
                let mut variance = zero;
                for (reaction, Reaction { change, .. }) in model.network.reactions.iter().enumerate() {
                    let (step, mean) = (change[species] as f64, means.of(walker, model, &[reaction], interval));
                    (error, variance) = (error - mean * step, variance + mean * (step * step));
                }
                // No probability is over 1.
                let spread = (variance * TAU).at_least(1.0);
                term = term - error.square() / spread * PI - spread.ln() * 0.5;
            }
            term
        },
    )
}

/// Scores the proposed position.
pub(super) struct Score(pub Arc<Model>);

impl Score {
    /// A launch under the shared parameters of one of the walkers' states.
    pub fn under(loaded: KernelId, model: &Model, which: Which) -> Launch {
        loaded.on(Half::Both).with(model.first_global(which) as f64)
    }
}

impl Kernel for Score {
    const IS_CHAINED: bool = true;

    #[inline(always)]
    fn run<W: Walker>(&self, walker: &mut W) {
        let (model, record) = (&*self.0, self.0.record());
        let means = means_at(walker, model, walker.argument().to_index(), record.proposal());
        walker.set(record.proposal() + record.score(0), log_likelihood(walker, model, &means));
    }

    fn needs(&self) -> Needs {
        self.0.score_needs()
    }
}
