//! The drawing after warm-up, which the stop rule, a fixed length or a time limit ends.

use std::time::Duration;

use super::Run;
use crate::checkpoint::Archive;
use crate::diagnostics::{Mixing, summarize};
use crate::ensemble::stop_rule::MIN_AUTOCORRELATION_TIMES;
use crate::ensemble::{Chain, Draws, Posterior, Progress, Quantity, Verdict};
use crate::error::Result;

/// The stop rule is first tried after this many steps, at the soonest.
const FIRST_CHECK: usize = 32;
/// A run is given up after this many steps, or after a tenth of them if it looks set to need more.
const MAX_STEPS: usize = 200_000;
/// A finished run is saved only if repeating its unsaved steps would take this long, and a second more for
/// each [`BYTES_WORTH_A_SECOND`]. So saving adds a few percent at most.
const WORTH_SAVING: Duration = Duration::from_secs(2);
const BYTES_WORTH_A_SECOND: f64 = 2e7;

/// A sampler that is drawing.
struct Sampling<'a, C> {
    chain: &'a mut C,
    names: Vec<String>,
    draws: Draws,
    /// The step at which the stop rule is next tried.
    check: usize,
}

impl Run<'_> {
    /// Ends warm-up, and samples into the empty `draws`. If sampling was under way, restores both them and the `chain`.
    pub fn sample(&mut self, chain: &mut impl Chain, quantities: Vec<Quantity>, draws: Draws) -> Result<Posterior> {
        let warm_up_seconds = self.course.warm_up_seconds.unwrap_or(self.seconds());
        self.course.warm_up_seconds = Some(warm_up_seconds);
        let needed = (1.1 * MIN_AUTOCORRELATION_TIMES * chain.expected_autocorrelation_time()) as usize;
        let names = quantities.iter().map(|quantity| quantity.name.clone()).collect();
        let mut sampling = Sampling { chain, names, draws, check: needed.clamp(FIRST_CHECK, 8 * FIRST_CHECK) };
        let taken_over = self.go_on(&mut sampling)?;
        // A new sampler knows nothing of single cells until it has drawn for itself.
        let fewest_steps = taken_over + Mixing::MIN_DRAWS * sampling.draws.spacing();
        let last_step = self.settings.steps.unwrap_or(MAX_STEPS).max(if taken_over > 0 { sampling.check } else { 0 });
        if self.settings.steps.is_some() {
            sampling.check = last_step;
        }
        let mut expected = sampling.check;
        loop {
            while sampling.draws.steps() < sampling.check {
                self.pause(|run| run.save_sampling(&mut sampling))?;
                let Sampling { chain, draws, check, .. } = &mut sampling;
                if self.is_out_of_time && draws.steps() >= fewest_steps {
                    break;
                }
                chain.advance(*check - draws.steps(), draws)?;
                self.listener.hear(Progress::Sampling { steps: draws.steps(), expected });
            }
            let Sampling { ref mut chain, ref draws, check, .. } = sampling;
            let series = draws.series();
            let summaries = summarize(&series);
            let mut verdict = Verdict::new(&quantities, &summaries, series[0].draws(), self.settings.ess);
            chain.judge(&mut verdict, self.settings.ess);
            // A time limit may have left the walkers anywhere.
            let fault = if self.is_out_of_time && !verdict.converged { None } else { chain.numerical_fault()? };
            let is_hopeless = fault.is_some()
                || chain.is_hopeless()
                || check >= MAX_STEPS / 10 && check as f64 * verdict.shortfall > MAX_STEPS as f64
                || summaries.iter().any(|summary| !summary.spread.mean.is_finite());
            fault.into_iter().for_each(|fault| verdict.fail_first(fault));
            if verdict.converged || self.is_out_of_time || is_hopeless || check >= last_step {
                self.conclude(&mut verdict, &mut sampling)?;
                let (warm_up_steps, sampling_seconds) = (self.course.warm_up_steps, self.seconds() - warm_up_seconds);
                return Ok(Posterior {
                    quantities,
                    summaries,
                    draws: sampling.draws,
                    verdict,
                    warm_up_steps,
                    warm_up_seconds,
                    sampling_seconds,
                });
            }
            // Few checks, each a little past the forecast: they cost time, and each is a chance to stop on luck.
            let grown = |factor: f64| ((check as f64 * factor) as usize).clamp(check + 1, last_step);
            let forecast = 1.1 * verdict.shortfall;
            (sampling.check, expected) = (grown(forecast.clamp(1.2, 3.0)), grown(forecast.max(1.2)));
        }
    }

    /// Takes what the checkpoint has of sampling. Returns the steps of any draws that another sampler made.
    fn go_on(&mut self, Sampling { chain, names, draws, check }: &mut Sampling<'_, impl Chain>) -> Result<usize> {
        match (self.saved.take(), self.portable.take()) {
            (Some(archive), None) => self.restore(archive, *chain, &mut [draws, check])?,
            (Some(archive), Some(portable)) => {
                *draws = portable.draws;
                self.restore(archive, *chain, &mut [check])?;
            }
            (None, Some(portable)) if portable.names == *names && chain.place(&portable.positions)? => {
                (*check, *draws) = (*check + portable.draws.steps(), portable.draws);
                return Ok(draws.steps());
            }
            (None, Some(_)) => self.listener.remark("The saved draws are of other parameters, so they are dropped."),
            (None, None) => {}
        }
        Ok(0)
    }

    /// Notes a run that was cut short, and saves a finished one so that it can be extended.
    fn conclude(&mut self, verdict: &mut Verdict, sampling: &mut Sampling<'_, impl Chain>) -> Result<()> {
        let Some((checkpoints, _)) = self.file.as_ref().filter(|_| !self.is_out_of_time) else {
            if self.is_out_of_time && (!verdict.converged || self.settings.steps.is_some()) {
                verdict.fail(Verdict::OUT_OF_TIME.into());
                self.file.iter().for_each(|(checkpoints, _)| checkpoints.mark_unfinished());
            }
            return Ok(());
        };
        let (unsaved, interval) = (self.last_saved.elapsed(), checkpoints.interval());
        let is_worth_saving = unsaved >= WORTH_SAVING.min(interval) && {
            let bytes = Archive::size_of(&mut [sampling.chain, &mut sampling.draws])?;
            let worth = WORTH_SAVING + Duration::from_secs_f64(bytes as f64 / BYTES_WORTH_A_SECOND);
            unsaved >= worth.min(interval)
        };
        if self.listener.ranks().any([is_worth_saving]) == [true] {
            // On a nearly full disk, the results matter more.
            _ = self.save_sampling(sampling);
        }
        Ok(())
    }

    fn save_sampling(&mut self, Sampling { chain, names, draws, check }: &mut Sampling<'_, impl Chain>) -> Result<()> {
        let mut positions = chain.positions()?;
        self.save(Some((names, draws, &mut positions)), &mut [*chain, check])
    }
}
