//! Offers each walker a new shared state, with all of its cells following, and judges it as a whole.

use rand::RngExt;
use rand_distr::Exp1;
use rayon::prelude::*;

use super::kernels::{Globals, Tally, Which};
use super::shared::{Population, Shared};
use super::sweep::{Kernels, Sampler, totals};
use crate::error::Result;
use crate::kernel::{Half, Sums};
use crate::math::random::Stream;

impl Sampler<'_> {
    /// Offers each walker the state and log Hastings factor from `propose`. Returns the share that accept.
    pub fn try_states(
        &mut self,
        propose: impl Fn(usize, &[Population], &mut Stream) -> (Shared, f64) + Sync,
    ) -> Result<f64> {
        let (streams, all, model) = (self.streams(), &self.populations, self.model);
        let offer = |walker: usize| {
            let (random, Population { shared, totals, .. }) = (&mut streams(walker), &all[walker]);
            let (state, log_factor) = propose(walker, all, random);
            (state, shared.log_density(model, totals) - log_factor - random.sample::<f64, _>(Exp1))
        };
        let (states, thresholds): (Vec<_>, Vec<_>) = (0..all.len()).into_par_iter().with_min_len(8).map(offer).unzip();
        let sums = self.carry_to(&states)?;

        let mut accepted = 0;
        for (walker, (state, threshold)) in states.into_iter().zip(thresholds).enumerate() {
            let totals = totals(&sums, walker, &state.laws, self.cells);
            let log_ratio = state.log_density(model, &totals) + sums.of(walker)(Tally::SCORE) - threshold;
            let accepts = log_ratio > 0.0;
            self.swarm.set_global(walker, Globals::of(model).accepted_row(), f64::from(accepts));
            if accepts {
                (self.populations[walker].shared, self.populations[walker].totals) = (state, totals);
                accepted += 1;
            }
        }
        self.pending.push(self.kernels.adopt_all.on(Half::Both));
        Ok(f64::from(accepted) / self.populations.len() as f64)
    }

    /// Moves each walker to its one of the `states`, whatever that does to its posterior.
    pub fn impose(&mut self, states: Vec<Shared>) -> Result<()> {
        self.propose_at(&states, true)?;
        self.populations.iter_mut().zip(states).for_each(|(population, state)| population.shared = state);
        self.pending.push(self.kernels.adopt_all.on(Half::Both).with(1.0));
        self.run_and_tally()
    }

    /// How much each walker's log posterior would grow at its one of the `states`.
    pub fn growths(&mut self, states: &[Shared]) -> Result<Vec<f64>> {
        let sums = self.carry_to(states)?;
        let growth = |(walker, (state, old)): (usize, (&Shared, &Population))| {
            let new = state.log_density(self.model, &totals(&sums, walker, &state.laws, self.cells));
            new + sums.of(walker)(Tally::SCORE) - old.shared.log_density(self.model, &old.totals)
        };
        Ok(states.iter().zip(&self.populations).enumerate().map(growth).collect())
    }

    /// Carries each walker's cells to its one of the `states`, and scores them there as proposals.
    pub fn carry_to(&mut self, states: &[Shared]) -> Result<Sums> {
        self.propose_at(states, false)
    }

    fn propose_at(&mut self, states: &[Shared], is_imposed: bool) -> Result<Sums> {
        self.send_current();
        for (walker, state) in states.iter().enumerate() {
            Globals::send(&mut self.swarm, self.model, walker, Which::Proposed, [state, &self.reference]);
        }
        let Kernels { carry, score, tally_proposed, .. } = self.kernels;
        let propose = carry.on(Half::Both).with(f64::from(is_imposed));
        self.pending.extend([propose, score.on(Half::Both), tally_proposed.on(Half::Both)]);
        self.swarm.run(&std::mem::take(&mut self.pending))
    }
}
