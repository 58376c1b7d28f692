//! The discretized likelihood of one cell.

use super::data::Change;
use super::delay::GammaDelay;
use super::model::{Kinetics, Method, Model};
use crate::kernel::{Index, Kernel, Needs, Walker};
use crate::math::Real;
use crate::math::counts::{log_poisson_shortfall, log_skellam};

/// Roughly the arithmetic operations that one interval takes.
pub(super) const INTERVAL_OPERATIONS: usize = 150;

/// An interval between two frames, under one walker's kinetics.
pub(super) struct Interval<W: Walker> {
    pub index: Index<W>,
    /// The change in the count.
    pub step: W::Real,
    /// The mean numbers of births and deaths.
    pub births: W::Real,
    pub deaths: W::Real,
}

/// Adds up `term` over the intervals of the walker's cell.
#[inline(always)]
pub(super) fn sum_intervals<W: Walker>(
    walker: &mut W,
    kinetics: Kinetics<W::Real>,
    mut term: impl FnMut(&mut W, Interval<W>) -> W::Real,
) -> W::Real {
    let birth_rate = kinetics.ln_birth.within(30.0).exp();
    let delay = GammaDelay::new(kinetics.ln_shape, kinetics.ln_delay);
    let first = Change::read(walker, 0.into()).end;
    let [total, ..] = W::Real::fold(
        Change::intervals(walker),
        [walker.constant(0.0), first.time, delay.integral(first)],
        #[inline(always)]
        |index, [total, start, integral_to_start]| {
            let Change { end, step, deaths } = Change::read(walker, index + 1);
            let integral = delay.integral(end);
            let births = birth_rate * delay.exposure([start, end.time], [integral_to_start, integral]);
            [total + term(walker, Interval { index, step, births, deaths }), end.time, integral]
        },
    );
    total
}

/// Scores the proposed position.
pub(super) struct Score {
    pub model: Model,
    /// With [`Method::Gibbs`] the score is given the births in the rows after the record, up to a constant.
    pub method: Method,
    /// Intervals in a typical cell.
    pub intervals: usize,
}

impl Kernel for Score {
    #[inline(always)]
    fn run<W: Walker>(&self, walker: &mut W) {
        let record = self.model.record();
        let kinetics = self.model.kinetics(
            #[inline(always)]
            |axis| walker.get(record.proposal() + axis),
        );
        let log_likelihood = sum_intervals(
            walker,
            kinetics,
            #[inline(always)]
            |walker, Interval { index, step, births, deaths }| match self.method {
                Method::Marginal => log_skellam(step, births, deaths),
                Method::Gibbs => log_poisson_shortfall(walker.get(index + record.rows()), births),
            },
        );
        walker.set(record.proposal() + record.score(0), log_likelihood);
    }

    fn needs(&self) -> Needs {
        Needs { operations: (self.intervals + 1) * INTERVAL_OPERATIONS, ..Needs::default() }
    }
}
