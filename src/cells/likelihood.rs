//! The likelihood of one cell: of exact counts, or of noisy readings.

use super::data::Items;
use super::filter::Belief;
use super::kernels::Globals;
use super::model::{Model, Parameter};
use super::production::{Leg, Production};
use super::{Likelihood, Method};
use crate::kernel::{Index, Kernel, Needs, Walker};
use crate::math::Real;
use crate::math::counts::{log_poisson_shortfall, log_skellam};
use crate::math::transition::Transition;

/// Nats for a rise that comes before any molecule can.
const IMPOSSIBLE: f64 = 1e4;

/// What scoring a cell of this many `frames` needs.
pub(super) fn score_needs(model: &Model, frames: usize) -> Needs {
    Needs {
        operations: frames * (70 + 80 * model.scheme.parts),
        iterations: frames * (1 + model.scheme.parts),
        ..Needs::default()
    }
}

/// The production of the walker's cell at the position that starts at `first_row`.
#[inline(always)]
fn production<W: Walker>(walker: &W, model: &Model, first_row: usize) -> Production<W::Real> {
    let kinetics = model.kinetics(
        #[inline(always)]
        |axis| walker.get(first_row + axis),
        Items::of(model).death(walker),
    );
    Production::new(kinetics, model.scheme)
}

/// The interval up to a count, under one walker's kinetics. Nothing happens up to the first.
pub(super) struct Interval<W: Walker> {
    pub index: Index<W>,
    pub before: W::Real,
    pub after: W::Real,
    pub leg: Leg<W::Real>,
    pub likelihood: Likelihood,
}

impl<W: Walker> Interval<W> {
    /// The mean number of deaths.
    #[inline(always)]
    pub fn deaths(&self) -> W::Real {
        match self.likelihood {
            Likelihood::Exact => self.before * self.leg.loss,
            Likelihood::Discretized => (self.before + self.after) * self.leg.turnover * 0.5,
        }
    }
}

/// Adds up `term` over the intervals of the walker's cell, at the position that starts at `first_row`.
#[inline(always)]
pub(super) fn sum_intervals<W: Walker>(
    walker: &mut W,
    model: &Model,
    first_row: usize,
    mut term: impl FnMut(&mut W, Interval<W>) -> W::Real,
) -> W::Real {
    let (items, production) = (Items::of(model), production(walker, model, first_row));
    let (zero, [time, share, integral, flow]) = (walker.constant(0.0), production.start());
    let [total, ..] = W::Real::fold(
        items.count(walker),
        [zero, zero, items.value(walker, 0.into()), time, share, integral, flow],
        #[inline(always)]
        |index, [mut total, has_begun, before, time, share, integral, flow]| {
            let (end, after) = (items.moment(walker, index), items.value(walker, index));
            let (leg, [time, share, integral, flow]) = production.advance([time, share, integral, flow], end);
            let leg = Leg {
                turnover: leg.turnover * has_begun,
                survival: leg.survival.max(-has_begun + 1.0),
                loss: leg.loss * has_begun,
                arrivals: leg.arrivals * has_begun,
            };
            if let Some(earliest) = production.earliest_arrival() {
                let is_too_soon = before.less_than(after) & !earliest.less_than(end.time);
                total = total - (earliest / end.time.at_least(1e-20) * IMPOSSIBLE).only_if(is_too_soon);
            }
            let interval = Interval { index, before, after, leg, likelihood: model.options.likelihood };
            [total + term(walker, interval), zero + 1.0, after, time, share, integral, flow]
        },
    );
    total
}

/// Scores the proposed position against exact counts.
pub(super) struct ScoreCounts {
    pub model: Model,
    /// With [`Method::Gibbs`] the score is given the births in the rows after the record, up to a constant.
    pub method: Method,
    pub needs: Needs,
}

impl Kernel for ScoreCounts {
    const IS_CHAINED: bool = true;

    #[inline(always)]
    fn run<W: Walker>(&self, walker: &mut W) {
        let (record, items) = (self.model.record(), Items::of(&self.model));
        let fits_death = self.model.axis(Parameter::Death).is_some();
        let log_likelihood = sum_intervals(
            walker,
            &self.model,
            record.proposal(),
            #[inline(always)]
            |walker, interval| {
                let Interval { index, before, after, leg, likelihood } = interval;
                match (self.method, likelihood) {
                    (Method::Marginal, Likelihood::Discretized) => {
                        log_skellam(after - before, leg.arrivals, interval.deaths())
                    }
                    (Method::Marginal, Likelihood::Exact) => {
                        let ln_ways = [items.extra(walker, index, 0), items.extra(walker, index, 1)];
                        Transition { before, after, ln_ways }.log_probability(leg.survival, leg.loss, leg.arrivals)
                    }
                    (Method::Gibbs, _) => {
                        let births = walker.get(index + record.rows());
                        let mut term = log_poisson_shortfall(births, leg.arrivals);
                        if fits_death {
                            term = term + log_poisson_shortfall(births - (after - before), interval.deaths());
                        }
                        // A binomial count is two Poisson ones, given their sum.
                        if fits_death && likelihood == Likelihood::Exact {
                            term = term + log_poisson_shortfall(after - births, before * leg.survival);
                        }
                        term
                    }
                }
            },
        );
        walker.set(record.proposal() + record.score(0), log_likelihood);
    }

    fn needs(&self) -> Needs {
        self.needs
    }
}

/// Scores the proposed position against noisy readings, leaving out the gains' Jacobian.
pub(super) struct ScoreReadings {
    pub model: Model,
    pub peak: f64,
    pub recording_variance: f64,
    pub needs: Needs,
}

impl Kernel for ScoreReadings {
    const IS_CHAINED: bool = true;

    #[inline(always)]
    fn run<W: Walker>(&self, walker: &mut W) {
        let (record, items, globals) = (self.model.record(), Items::of(&self.model), Globals::of(&self.model));
        let production = production(walker, &self.model, record.proposal());
        let (offset, noise) = globals.offset_and_noise(walker);
        let has_basal = self.model.axis(Parameter::Basal).is_some();
        let start = Belief::at_induction(has_basal, items.value(walker, 0.into()) - offset, self.peak);
        let [time, share, integral, flow] = production.start();
        let [total, ..] = W::Real::fold(
            items.count(walker),
            [walker.constant(0.0), start.mean, start.variance, time, share, integral, flow],
            #[inline(always)]
            |slot, [total, mean, variance, time, share, integral, flow]| {
                let (leg, [time, share, integral, flow]) =
                    production.advance([time, share, integral, flow], items.moment(walker, slot));
                let inverse_gain = globals.inverse_gain(walker, slot);
                let signal = items.value(walker, slot) * inverse_gain - offset;
                let noise = noise.in_frame(inverse_gain, self.recording_variance);
                let (Belief { mean, variance }, surprise) =
                    Belief { mean, variance }.after(leg, noise).observe(signal, items.extra(walker, slot, 0), noise);
                [total + surprise.log_likelihood, mean, variance, time, share, integral, flow]
            },
        );
        walker.set(record.proposal() + record.score(0), total);
    }

    fn needs(&self) -> Needs {
        self.needs
    }
}
