//! When a run has converged.

use super::Quantity;
use crate::diagnostics::Summary;

const MAX_RHAT: f64 = 1.01;
/// Pooling a large ensemble passes R-hat after two steps, so the run must also be long.
pub(super) const MIN_AUTOCORRELATION_TIMES: f64 = 20.0;
/// In standard errors. Chance passes this once in two thousand.
const MAX_DRIFT: f64 = 3.5;

/// Whether the draws meet the stop rule.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Verdict {
    /// Whether every condition holds.
    pub converged: bool,
    /// Each condition that fails, at its worst quantity.
    pub problems: Vec<String>,
    /// About how many times longer the run must be.
    #[serde(skip)]
    pub(super) shortfall: f64,
}

impl Verdict {
    /// The problem of a run that its time limit cut short.
    pub(crate) const OUT_OF_TIME: &str = "the time limit was reached";

    /// Judges the summaries of `draws` draws per walker against a target `ess`.
    pub(crate) fn new(quantities: &[Quantity], summaries: &[Summary], draws: usize, ess: f64) -> Self {
        let mut verdict = Self { converged: true, problems: Vec::new(), shortfall: 0.0 };
        // Ranks look well mixed even when the walkers have run off to infinity.
        if let Some((quantity, _)) =
            quantities.iter().zip(summaries).find(|(_, summary)| !summary.spread.mean.is_finite())
        {
            let problem = format!(
                "{} has draws that overflow or are undefined, as under an improper posterior; narrow the priors",
                quantity.name
            );
            return Self { converged: false, problems: vec![problem], shortfall: f64::INFINITY };
        }
        let mut require = |shortfall: &dyn Fn(&Summary) -> f64, describe: &dyn Fn(&Summary) -> String| {
            let or_worst = |summary| Some(shortfall(summary)).filter(|ratio| !ratio.is_nan()).unwrap_or(f64::INFINITY);
            let ratios = summaries.iter().map(or_worst).enumerate();
            let Some((worst, ratio)) = ratios.max_by(|one, other| one.1.total_cmp(&other.1)) else { return };
            verdict.require(ratio, format!("{} {}", quantities[worst].name, describe(&summaries[worst])));
        };
        let least_ess = |summary: &Summary| summary.ess().min(summary.ess_tail);
        let times = |summary: &Summary| draws as f64 / summary.autocorrelation_time;
        require(&|summary| ess / least_ess(summary), &|summary| {
            format!("has an effective sample size of {:.0}, under {ess}", least_ess(summary).floor())
        });
        require(&|summary| (summary.rhat - 1.0) / (MAX_RHAT - 1.0), &|summary| {
            format!("differs between ensembles: R-hat is {:.3}, over {MAX_RHAT}", summary.rhat)
        });
        require(&|summary| MIN_AUTOCORRELATION_TIMES / times(summary), &|summary| {
            format!("ran for {:.1} autocorrelation times, under {MIN_AUTOCORRELATION_TIMES}", times(summary))
        });
        require(&|summary| summary.drift.abs() / MAX_DRIFT, &|summary| {
            format!("drifted by {:.1} standard errors between the halves of the run", summary.drift.abs())
        });
        verdict
    }

    /// Adds a condition that a run `shortfall` times as long would meet. It is a `problem` if that is over 1.
    pub fn require(&mut self, shortfall: f64, problem: String) {
        self.shortfall = self.shortfall.max(shortfall);
        if shortfall > 1.0 {
            self.fail(problem);
        }
    }

    /// Adds a reason that may be the cause of all the others.
    pub(super) fn fail_first(&mut self, problem: String) {
        self.fail(problem);
        self.problems.rotate_right(1);
    }

    /// Adds a reason not to trust the run.
    pub fn fail(&mut self, problem: String) {
        self.converged = false;
        self.problems.push(problem);
    }
}
