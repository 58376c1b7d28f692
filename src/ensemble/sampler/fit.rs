//! A fit of a target from start to finish.

use nalgebra::DVector;
use rayon::prelude::*;
use serde::Serialize;

use super::evidence::Bridges;
use super::walkers::{Snapshot, Walkers};
use super::warm_up::{Tuned, WarmUp};
use super::{Evidence, MAX_DIMENSIONS, Mix, Target};
use crate::backend::{Device, Pass, Swarm};
use crate::checkpoint::{Archive, Kept};
use crate::cluster::require_memory;
use crate::ensemble::{
    Census, Chain, Draws, ENSEMBLES, Listener, MAX_WALKERS, Mode, Positions, Posterior, Revision, Run, Settings, State,
    Verdict,
};
use crate::error::{Error, Result};
use crate::kernel::{Layout, TILE};

const REVISION: Revision = ("ensemble", 1);
const USUAL_WALKERS: usize = 1024;
/// Warm-up takes about as many steps with fewer walkers. So a CPU uses this many for a costly
/// model, and any device does for each rung of a ladder.
const FRUGAL_WALKERS: usize = 256;
const COSTLY_OPERATIONS: usize = 100_000;
/// About a tenth of a millisecond for a step of all scouts.
const SCOUTING_OPERATIONS: usize = 1_500_000;
const MAX_TEMPERATURES: usize = 64;
/// Between rungs that swap less often than this, the evidence and its error can't be believed.
const LEAST_SWAP_RATE: f64 = 0.02;

/// How to move the walkers of a [`Target`].
#[derive(Clone, Debug, Default, clap::Args, Serialize)]
pub struct Options {
    /// One or more of stretch, walk, de, side, snooker, kde and student, with weights if wanted, as in
    /// de:0.8,snooker:0.2 [default: chosen in warm-up]
    #[arg(long, value_name = "MOVES")]
    pub moves: Option<Mix>,
    /// Temper with this many temperatures, which also gives the evidence
    #[arg(long, value_name = "N")]
    pub temperatures: Option<usize>,
}

/// What a run found out besides the posterior.
#[derive(Clone, Debug, Serialize)]
pub struct Findings {
    /// The moves that sampling took.
    pub moves: Mix,
    /// Whether the density was computed in f64 on the CPU.
    pub used_f64: bool,
    /// Proposals that were rejected because the density was NaN, since the walkers reached the posterior.
    pub undefined_proposals: u64,
    /// How often warm-up moved a stranded walker.
    pub rescued_walkers: usize,
    /// Each quantity at the draw of highest density over the unbounded coordinates.
    pub best_point: Vec<(String, f64)>,
    /// The modes, if there is more than one.
    pub modes: Vec<Mode>,
    /// The evidence, if the run was tempered.
    pub evidence: Option<Evidence>,
}

/// The outcome of sampling a [`Target`].
#[derive(Clone, Debug)]
pub struct Sampled {
    /// The draws and their summaries.
    pub posterior: Posterior,
    /// All else.
    pub findings: Findings,
}

impl Target {
    /// The work of one pass over the walkers that a GPU would speed up, for [`Device::open`].
    pub fn operations(&self, options: &Options) -> usize {
        let walkers = USUAL_WALKERS.max(FRUGAL_WALKERS * options.temperatures.unwrap_or(1).min(MAX_TEMPERATURES));
        if self.kernel.is_some() { walkers * self.needs.operations } else { 0 }
    }

    /// The walkers that a fit would use at each temperature.
    pub fn layout(&self, device: &Device, settings: &Settings, options: &Options) -> Result<Layout> {
        let (dimensions, rungs) = (self.dimensions(), options.temperatures.unwrap_or(1));
        let is_costly = self.needs.operations >= COSTLY_OPERATIONS && !device.is_hardware_gpu();
        let suitable = if is_costly || rungs > 1 { FRUGAL_WALKERS } else { USUAL_WALKERS };
        // The other half of an ensemble must span every direction.
        let walkers = settings.layout(2 * ENSEMBLES * (dimensions + 1).max(4), suitable)?.walkers();
        // Each rung has fitted densities of its own, so no tile may span two.
        let layout = Layout::new(ENSEMBLES, if rungs > 1 { walkers.next_multiple_of(2 * TILE) } else { walkers });
        let fault = if !(1..=MAX_DIMENSIONS).contains(&dimensions) {
            format!("a model needs from 1 to {MAX_DIMENSIONS} parameters, not {dimensions}")
        } else if !(1..=MAX_TEMPERATURES).contains(&rungs) {
            format!("--temperatures must be from 1 to {MAX_TEMPERATURES}, not {rungs}")
        } else if rungs * layout.walkers() > MAX_WALKERS {
            format!("--walkers times --temperatures must be at most {MAX_WALKERS}")
        } else if self.needs_gpu && matches!(device, Device::Cpu(_)) {
            "a density in WGSL needs a GPU".into()
        } else {
            return Ok(layout);
        };
        Err(Error::Usage(fault))
    }

    /// The WGSL of every kernel of a fit.
    pub fn shaders(&self, settings: &Settings, options: &Options) -> Result<String> {
        let (device, rungs) = (Device::cpu(), options.temperatures.unwrap_or(1));
        Ok(Walkers::new(self, &device, self.layout(&device, settings, options)?, rungs, settings.seed)?.swarm.shaders())
    }

    /// Finds starts, warms up and samples, telling `listener` how it goes.
    pub fn sample(
        &self,
        device: &Device,
        settings: Settings,
        options: &Options,
        listener: &dyn Listener,
    ) -> Result<Sampled> {
        Run::make((settings, listener), REVISION, bytemuck::cast_slice::<_, u8>(&self.data), |run| {
            let (layout, rungs) =
                (run.layout(self.layout(device, &settings, options)?), options.temperatures.unwrap_or(1));
            let mut warm_up =
                WarmUp::new(Walkers::new(self, device, layout, rungs, settings.seed)?, device, settings.seed);
            let series = self.quantities().len().max(self.dimensions() + 1);
            require_memory(Draws::least_bytes(layout, series))?;
            if run.needs_warm_up(&mut warm_up)? {
                warm_up.finish(run, self.scouts(device, layout).filter(|_| rungs == 1), options.moves.as_ref())?;
            }
            let WarmUp { walkers, tuned, .. } = warm_up;

            let quantities = self.quantities();
            let spacing = settings.steps.map_or_else(|| tuned.spacing(&walkers, device), |_| 1);
            let draws = Draws::new(walkers.layout, quantities.len()).thinned(spacing, settings.steps.unwrap_or(0));
            let clusters = walkers.clusters.iter().map(|one| (one.members.len(), &one.law));
            let height = |position: &DVector<f64>| {
                let point = &walkers.frame.mean + &walkers.frame.factor * position;
                self.height(point.as_slice())
            };
            let mut chain = Recording {
                census: Census::new(clusters, quantities.len(), Some(&height)),
                bridges: walkers.ladder.is_tempered().then(|| Bridges::new(&walkers.ladder)),
                best: (f64::NEG_INFINITY, Vec::new()),
                tuned,
                walkers,
            };
            let mut posterior = run.sample(&mut chain, quantities, draws)?;
            let findings = chain.conclude(&mut posterior)?;
            Ok(Sampled { posterior, findings })
        })
    }

    /// For benchmarks: warmed-up walkers, and some steps of each move.
    pub fn kernel_passes(&self, device: &Device) -> Result<(Swarm, Vec<Pass>)> {
        let settings = Settings::with_seed(0);
        let walkers =
            Walkers::new(self, device, self.layout(device, &settings, &Options::default())?, 1, settings.seed)?;
        let mut warm_up = WarmUp::new(walkers, device, settings.seed);
        warm_up.finish(&mut Run::unsaved(settings, &|_| ()), None, None)?;
        let passes = warm_up.walkers.passes()?;
        Ok((warm_up.walkers.swarm, passes))
    }

    /// Fewer walkers to find the posterior with, where that saves time.
    fn scouts(&self, device: &Device, walkers: Layout) -> Option<Layout> {
        // Each is a chance to find a narrow mode, so a cheap model has more.
        let affordable = (SCOUTING_OPERATIONS / self.needs.operations.max(1)).min(MAX_WALKERS);
        let scouts = Layout::new(ENSEMBLES, affordable.max(FRUGAL_WALKERS).max(4 * ENSEMBLES * self.dimensions()));
        (2 * scouts.walkers() <= walkers.walkers() && !device.is_hardware_gpu()).then_some(scouts)
    }
}

/// Warmed-up walkers whose steps are kept.
struct Recording<'t> {
    walkers: Walkers<'t>,
    tuned: Tuned,
    census: Option<Census>,
    bridges: Option<Bridges>,
    /// The highest log density so far, and the quantities there.
    best: (f64, Vec<f64>),
}

impl Kept for Recording<'_> {
    fn keep(&mut self, archive: &mut Archive) -> Result<()> {
        let Self { walkers, tuned, census, bridges, best } = self;
        archive.all(&mut [walkers, tuned, census, bridges, best])
    }
}

impl State for Recording<'_> {
    fn is_of_this_model(&mut self) -> Result<bool> {
        self.walkers.are_on_target()
    }
}

impl Chain for Recording<'_> {
    fn positions(&mut self) -> Result<Positions> {
        self.walkers.positions()
    }

    fn place(&mut self, positions: &Positions) -> Result<bool> {
        self.walkers.move_to(positions)
    }

    fn numerical_fault(&mut self) -> Result<Option<String>> {
        self.walkers.lasting_fault_of_range()
    }

    fn advance(&mut self, most_steps: usize, draws: &mut Draws) -> Result<()> {
        let (first, spacing) = (draws.steps(), draws.spacing());
        let end = first + most_steps.min(self.walkers.batch_steps(spacing));
        let snapshots = self.walkers.advance(&self.tuned.mix, first..end, spacing)?;
        let (Walkers { target, frame, ladder, .. }, cold) = (&mut self.walkers, draws.layout().walkers());
        let report = |snapshot: &Snapshot| {
            let positions = snapshot.positions.columns(0, cold).into_owned();
            (target.space.report(&frame.restore(&positions)), positions)
        };
        for (snapshot, (reported, positions)) in
            snapshots.iter().zip(snapshots.par_iter().map(report).collect::<Vec<_>>())
        {
            draws.skip_to(draws.steps().next_multiple_of(spacing));
            draws.push(|quantity, walker| reported[(quantity, walker)]);
            draws.push_log_densities(|walker| snapshot.log_densities[walker]);
            for (walker, &log_density) in snapshot.log_densities[..cold].iter().enumerate() {
                if log_density > self.best.0 {
                    self.best = (log_density, reported.column(walker).iter().copied().collect());
                }
            }
            if let Some(census) = &mut self.census {
                census.observe(&positions, &reported);
            }
            if let Some(bridges) = &mut self.bridges {
                ladder.observe(&snapshot.tilts);
                bridges.observe(ladder, &snapshot.tilts);
            }
        }
        draws.skip_to(end);
        Ok(())
    }

    fn expected_autocorrelation_time(&self) -> f64 {
        self.tuned.autocorrelation_time
    }

    /// The evidence must be as precise as the mean of a quantity whose sd is one nat.
    fn judge(&self, verdict: &mut Verdict, ess: f64) {
        if let Some(Evidence { error, .. }) = self.evidence().filter(|_| self.slowest_swap().is_none()) {
            verdict.require(
                error * error * ess,
                format!("the log evidence has an error of {error:.3}, over {:.3}", ess.sqrt().recip()),
            );
        }
    }
}

impl Recording<'_> {
    fn evidence(&self) -> Option<Evidence> {
        let Walkers { target, ladder, frame, exact_offset, .. } = &self.walkers;
        let is_proper = target.space.has_proper_prior();
        // The stand-in for an improper prior is normalized in the frame.
        let offset = exact_offset.unwrap_or(0.0) + if is_proper { 0.0 } else { frame.ln_volume() };
        self.bridges.as_ref().map(|bridges| bridges.evidence(ladder, offset, is_proper))
    }

    /// The lowest swap rate, if it is too low.
    fn slowest_swap(&self) -> Option<f64> {
        self.walkers.ladder.swap_rates().into_iter().reduce(f64::min).filter(|&rate| rate < LEAST_SWAP_RATE)
    }

    fn conclude(mut self, posterior: &mut Posterior) -> Result<Findings> {
        if let Some(rate) = self.slowest_swap() {
            posterior.verdict.fail(format!(
                "two temperatures swap only {:.1}% of the time, too seldom for the evidence; raise --temperatures",
                100.0 * rate
            ));
        }
        Ok(Findings {
            evidence: self.evidence(),
            moves: self.tuned.mix,
            used_f64: self.walkers.exact_offset.is_some(),
            rescued_walkers: self.tuned.rescued,
            best_point: posterior.quantities.iter().map(|quantity| quantity.name.clone()).zip(self.best.1).collect(),
            modes: self
                .census
                .map_or_default(|census| census.conclude(posterior, "try the default moves or --temperatures")),
            undefined_proposals: self.walkers.undefined_proposals()? - self.tuned.undefined_while_climbing,
        })
    }
}
