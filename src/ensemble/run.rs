//! Draws from a warmed-up chain until the stop rule, a fixed length or a time limit ends it.

use std::time::Instant;

use super::stop_rule::MIN_AUTOCORRELATION_TIMES;
use super::{Draws, Settings, Verdict};
use crate::diagnostics::{Mixing, Summary, summarize};
use crate::error::Result;

/// The stop rule is first tried after this many steps, at the soonest.
const FIRST_CHECK: usize = 32;
/// A run is given up after this many steps, or after a tenth of them if it looks set to need more.
const MAX_STEPS: usize = 200_000;

/// Something that a fit reports.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Quantity {
    /// Its row in the summary.
    pub name: String,
    /// Its unit, if it has one.
    pub unit: String,
}

impl Quantity {
    /// Splits a name such as `effect[north]`, which is one element of a vector.
    pub fn variable_and_label(&self) -> (&str, Option<&str>) {
        let parts = self.name.strip_suffix(']').and_then(|name| name.split_once('['));
        parts.map_or((&self.name, None), |(variable, label)| (variable, Some(label)))
    }
}

/// A sampler that is ready to draw.
pub trait Chain {
    /// Takes at least one step and at most `most_steps`, recording each in `draws`.
    fn advance(&mut self, most_steps: usize, draws: &mut Draws) -> Result<()>;

    /// The longest autocorrelation time that warm-up saw, which spares checks that are bound to fail.
    fn expected_autocorrelation_time(&self) -> f64 {
        0.0
    }

    /// Adds any conditions of its own to the stop rule, for a run that aims at this `ess`.
    fn judge(&self, _verdict: &mut Verdict, _ess: f64) {}
}

/// How far a run has come.
#[derive(Clone, Copy, Debug)]
pub enum Progress {
    /// Warm-up has taken this many steps.
    WarmingUp(usize),
    /// Sampling has taken `steps` of an `expected` number, which changes as the run learns more.
    #[expect(missing_docs, reason = "the variant's comment names both")]
    Sampling { steps: usize, expected: usize },
}

/// The outcome of a run.
#[derive(Clone, Debug)]
pub struct Posterior {
    /// What was drawn.
    pub quantities: Vec<Quantity>,
    /// A summary of each quantity.
    pub summaries: Vec<Summary>,
    /// The draws since warm-up.
    pub draws: Draws,
    /// Whether to trust them.
    pub verdict: Verdict,
    /// Steps of warm-up.
    pub warm_up_steps: usize,
    /// Seconds of set-up and warm-up.
    pub warm_up_seconds: f64,
    /// Seconds of sampling and diagnostics.
    pub sampling_seconds: f64,
}

impl Posterior {
    /// The summary of the quantity with this name.
    pub fn summary(&self, name: &str) -> Option<&Summary> {
        self.quantities.iter().position(|quantity| quantity.name == name).map(|index| &self.summaries[index])
    }
}

/// A run under way: its settings, its clock and its listener.
pub struct Run<'a> {
    /// The settings.
    pub settings: Settings,
    began: Instant,
    warm_up_steps: usize,
    listener: &'a (dyn Fn(Progress) + Sync),
}

impl<'a> Run<'a> {
    /// Starts the clock.
    pub fn begin(settings: Settings, listener: &'a (dyn Fn(Progress) + Sync)) -> Self {
        Self { settings, began: Instant::now(), warm_up_steps: 0, listener }
    }

    /// Whether the time limit has passed.
    pub fn is_out_of_time(&self) -> bool {
        self.settings.max_time.is_some_and(|limit| self.began.elapsed() >= limit)
    }

    /// Counts steps of warm-up.
    pub fn warmed_up_for(&mut self, steps: usize) {
        self.warm_up_steps += steps;
        (self.listener)(Progress::WarmingUp(self.warm_up_steps));
    }

    /// Ends warm-up, and samples into the empty `draws`.
    pub fn sample(&self, chain: &mut impl Chain, quantities: Vec<Quantity>, mut draws: Draws) -> Result<Posterior> {
        let warm_up_seconds = self.began.elapsed().as_secs_f64();
        let last_step = self.settings.steps.unwrap_or(MAX_STEPS);
        let needed = (1.1 * MIN_AUTOCORRELATION_TIMES * chain.expected_autocorrelation_time()) as usize;
        let mut check = self.settings.steps.unwrap_or(needed.clamp(FIRST_CHECK, 8 * FIRST_CHECK));
        let mut expected = check;
        loop {
            while draws.steps() < check && (draws.steps() < Mixing::MIN_DRAWS || !self.is_out_of_time()) {
                chain.advance(check - draws.steps(), &mut draws)?;
                (self.listener)(Progress::Sampling { steps: draws.steps(), expected });
            }
            let series = draws.series();
            let summaries = summarize(&series);
            let mut verdict = Verdict::new(&quantities, &summaries, series[0].draws(), self.settings.ess);
            chain.judge(&mut verdict, self.settings.ess);
            let out_of_time = self.is_out_of_time();
            let is_hopeless = check >= MAX_STEPS / 10 && check as f64 * verdict.shortfall > MAX_STEPS as f64;
            if verdict.converged || out_of_time || is_hopeless || check == last_step {
                if out_of_time && !verdict.converged {
                    verdict.fail("the time limit was reached".into());
                }
                let sampling_seconds = self.began.elapsed().as_secs_f64() - warm_up_seconds;
                let warm_up_steps = self.warm_up_steps;
                return Ok(Posterior {
                    quantities,
                    summaries,
                    draws,
                    verdict,
                    warm_up_steps,
                    warm_up_seconds,
                    sampling_seconds,
                });
            }
            // Few checks, each a little past the forecast: they cost time, and each is a chance to stop on luck.
            let grown = |factor: f64| ((check as f64 * factor) as usize).min(last_step);
            let forecast = 1.1 * verdict.shortfall;
            (check, expected) = (grown(forecast.clamp(1.2, 3.0)), grown(forecast.max(1.2)));
        }
    }
}
