//! What a cell's kinetics imply for the stretch between two frames.

use super::DelayLaw;
use super::delay::{Delay, Elapsed, Moment};
use crate::math::Real;
use crate::math::special::average_decay;

/// One cell's parameters. Those that the model lacks are `None`.
#[derive(Clone, Copy, Debug)]
pub struct Kinetics<R> {
    /// Births started per unit of time.
    pub birth: R,
    /// The log of the mean delay.
    pub ln_delay: R,
    /// The log of the delay's (mean/sd)².
    pub ln_shape: R,
    /// Deaths per molecule and unit of time.
    pub death: R,
    /// The time from induction to the first births.
    pub onset: Option<R>,
    /// Molecules completed per unit of time, whatever the induction.
    pub basal: Option<R>,
    /// The rate at which the birth rate fades.
    pub decay: Option<R>,
}

/// How a leg is worked out.
#[derive(Clone, Copy, Debug)]
pub struct Scheme {
    /// The law of the delay.
    pub delay: DelayLaw,
    /// Whether a molecule may die in the leg that it appears in.
    pub thins_arrivals: bool,
    /// The number of equal parts that a leg is integrated in.
    pub parts: usize,
}

/// The stretch from one frame to the next.
#[derive(Clone, Copy, Debug)]
pub struct Leg<R> {
    /// The death rate times the length.
    pub turnover: R,
    /// The share of molecules that survive.
    pub survival: R,
    /// The share that don't.
    pub loss: R,
    /// The mean number of new molecules.
    pub arrivals: R,
}

/// Where production stands: the time, the delay's [`Elapsed`] share and integral, and completions per birth rate.
pub type Stage<R> = [R; 4];

/// A cell's production, ready to be followed through time.
pub struct Production<R> {
    kinetics: Kinetics<R>,
    delay: Delay<R>,
    scheme: Scheme,
}

impl<R: Real> Production<R> {
    /// Sets up the delay law.
    #[inline(always)]
    pub fn new(kinetics: Kinetics<R>, scheme: Scheme) -> Self {
        Self { kinetics, delay: Delay::new(scheme.delay, kinetics.ln_shape, kinetics.ln_delay), scheme }
    }

    /// The stage at induction.
    #[inline(always)]
    pub fn start(&self) -> Stage<R> {
        [self.kinetics.birth.constant(0.0); 4]
    }

    /// The time before which no molecule can appear, if the model has one.
    #[inline(always)]
    pub fn earliest_arrival(&self) -> Option<R> {
        match (self.kinetics.basal, self.kinetics.onset, self.scheme.delay) {
            (Some(_), ..) => None,
            (_, None, DelayLaw::Fixed) => Some(self.delay.mean),
            (_, onset, _) => onset,
        }
    }

    /// The leg from `stage` to `end`, and the stage there.
    #[inline(always)]
    pub fn advance(&self, stage: Stage<R>, end: Moment<R>) -> (Leg<R>, Stage<R>) {
        let Kinetics { birth, death, onset, basal, .. } = self.kinetics;
        let (length, parts) = (end.time - stage[0], self.scheme.parts);
        let part = length * (parts as f64).recip();
        let kept = if parts > 1 && self.scheme.thins_arrivals { (-death * part).exp() } else { part.constant(1.0) };
        let [_, share, integral, flow, arrivals] = R::fold(
            parts.into(),
            [stage[0], stage[1], stage[2], stage[3], part.constant(0.0)],
            #[inline(always)]
            |_, [time, share, integral, flow, arrivals]| {
                let time = time + part;
                let moment = match onset {
                    Some(onset) => Moment::at(time - onset),
                    None if parts > 1 => Moment::at(time),
                    None => end,
                };
                let now = self.delay.elapsed(moment);
                let (fresh, flow) = self.arrivals(Elapsed { share, integral }, now, flow, part);
                [time, now.share, now.integral, flow, arrivals.mul_add(kept, fresh)]
            },
        );

        let turnover = death * length;
        let average = if self.scheme.thins_arrivals { average_decay(turnover) } else { part.constant(1.0) };
        let loss = turnover * average;
        let survival = R::branch(
            loss.below(0.5),
            #[inline(always)]
            || -loss + 1.0,
            #[inline(always)]
            || (-turnover).exp(),
        );
        let mut arrivals = birth * arrivals.at_least(1e-37);
        if let Some(basal) = basal {
            arrivals = (basal * length).mul_add(average, arrivals);
        }
        (Leg { turnover, survival, loss, arrivals }, [end.time, share, integral, flow])
    }

    /// The arrivals per birth rate over one part, and the flow of completions at its end.
    ///
    /// The `flow` at the start is carried exactly. What the delay law adds within the part is
    /// known by its mass and its mean age, and is discounted at the age that matters on average.
    #[inline(always)]
    fn arrivals(&self, before: Elapsed<R>, now: Elapsed<R>, flow: R, length: R) -> (R, R) {
        let mass = (now.share - before.share).at_least(0.0);
        // Late in a long trace the difference of integrals loses digits, and the bound takes over.
        let moment = (now.integral - before.integral - before.share * length).min(mass * length).at_least(0.0);
        if !self.scheme.thins_arrivals && self.kinetics.decay.is_none() {
            return (flow.mul_add(length, moment), now.share);
        }
        // The variance of the ages: that of an exponential slope with their mean, or the law's own if less.
        let age = moment / mass.at_least(1e-37);
        let per_length = length.at_least(1e-20).recip();
        let room = (-age * per_length + 1.0).at_least(0.0);
        let sloped = age * room.square() * (age * room * per_length * (4.0 / 3.0) + 1.0);
        let variance_over_age = sloped * self.delay.variance / sloped.mul_add(age, self.delay.variance + 1e-30);
        let typical_age = age + variance_over_age;

        let death = if self.scheme.thins_arrivals { self.kinetics.death } else { length.constant(0.0) };
        let Some(decay) = self.kinetics.decay else {
            let carried = flow * length * average_decay(death * length);
            return (moment.mul_add(average_decay(death * typical_age), carried), now.share);
        };
        let (slower, difference) = (decay.min(death), (decay - death).abs());
        let carried = flow * length * (-slower * length).exp() * average_decay(difference * length);
        let added = moment * (-slower * typical_age).exp() * average_decay(difference * typical_age);
        let ln_fading = decay * age * ((decay * variance_over_age * 0.5).at_most(0.5) - 1.0);
        (carried + added, flow.mul_add((-decay * length).exp(), mass * ln_fading.exp()))
    }
}
