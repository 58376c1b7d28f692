//! A fit of cells from start to finish.

use super::likelihood::Score;
use super::model::{BIRTH, Method, Model, Options, Parameter};
use super::start::Rough;
use super::sweep::{Population, Sampler};
use super::warm_up::TUNED_MOVES;
use super::{CellEstimates, Cells};
use crate::backend::{Device, Pass, Swarm};
use crate::ensemble::{Chain, Draws, Posterior, Progress, Quantity, Run, Settings};
use crate::error::Result;
use crate::kernel::{Kernel, Layout};

/// Four ensembles of eight, which fill two tiles. More only lengthen warm-up on a CPU.
const FEWEST_WALKERS: usize = 32;
/// Beyond this the CPU's updates of the laws set the pace.
const MOST_GPU_WALKERS: usize = 1024;
/// Pairs of cell and walker that keep a large GPU busy.
const GPU_THREADS: usize = 1 << 18;

/// Cells and a model, ready to fit.
#[derive(Clone, Debug)]
pub struct CellsJob {
    pub(super) cells: Cells,
    pub(super) model: Model,
    pub(super) rough: Vec<Rough>,
}

/// The outcome of a fit of cells.
#[derive(Clone, Debug)]
pub struct CellsFit {
    /// The population-level quantities.
    pub posterior: Posterior,
    /// The single cells.
    pub cells: CellEstimates,
}

impl CellsJob {
    /// Sets up the model, scaling its priors to the data where they call for it.
    pub fn new(cells: Cells, options: Options) -> Self {
        let rough = Rough::of_each(&cells);
        Self { cells, model: Model::new(options, Rough::typical(&rough)), rough }
    }

    /// The cells.
    pub fn cells(&self) -> &Cells {
        &self.cells
    }

    /// The prior on each parameter's population law, by the parameter's name.
    pub fn priors(&self) -> serde_json::Value {
        let names = self.model.parameters.iter().map(|parameter| parameter.name());
        names.zip(&self.model.hyperpriors).map(|(name, prior)| (name, serde_json::json!(prior))).collect()
    }

    /// The work of one pass over the fewest walkers that a GPU would speed up, for [`Device::open`].
    pub fn operations(&self) -> usize {
        match self.model.options.method {
            Method::Marginal => {
                self.cells.traces().cells() * FEWEST_WALKERS * self.score(Method::Marginal).needs().operations
            }
            // The count updates take most of the time, and stay on the CPU.
            Method::Gibbs => 0,
        }
    }

    /// The walkers that a fit would use.
    pub fn layout(&self, device: &Device, settings: &Settings) -> Result<Layout> {
        let filling =
            (GPU_THREADS / self.cells.traces().cells()).next_multiple_of(FEWEST_WALKERS).min(MOST_GPU_WALKERS);
        settings.layout(FEWEST_WALKERS, if device.is_hardware_gpu() { filling } else { FEWEST_WALKERS })
    }

    /// The WGSL of every kernel of a fit.
    pub fn shaders(&self, settings: &Settings) -> Result<String> {
        let device = Device::cpu();
        let mut sampler = Sampler::new(self, &device, self.layout(&device, settings)?, settings.seed)?;
        if let Some(score) = self.score_given_counts() {
            sampler.start_sampling_counts(score)?;
        }
        Ok(sampler.swarm.shaders())
    }

    /// For benchmarks: warmed-up walkers, and a pass of each kernel over them, by name.
    ///
    /// Each pass ends in a sum, so that a GPU has finished when it returns. `tally` is that sum alone.
    pub fn kernel_passes(&self, device: &Device) -> Result<(Swarm, Vec<Pass>)> {
        let settings = Settings::with_seed(0);
        let mut sampler = Sampler::new(self, device, self.layout(device, &settings)?, settings.seed)?;
        sampler.warm_up(&mut Run::begin(settings, &|_| ()), None)?;
        let passes = sampler.passes();
        Ok((sampler.swarm, passes))
    }

    /// Warms up and samples, telling `listener` how it goes.
    pub fn fit(&self, device: &Device, settings: Settings, listener: &(dyn Fn(Progress) + Sync)) -> Result<CellsFit> {
        // From inside the pool, handing out a pass takes a microsecond instead of tens.
        rayon::scope(|_| {
            let mut run = Run::begin(settings, listener);
            let layout = self.layout(device, &settings)?;
            let mut sampler = Sampler::new(self, device, layout, settings.seed)?;
            sampler.warm_up(&mut run, self.score_given_counts())?;

            let estimates = CellEstimates::new(&self.model, self.cells.death_rates(), layout, settings.ess);
            let mut chain = Recording { sampler, estimates };
            let quantities = self.quantities();
            let draws = Draws::new(layout, quantities.len());
            Ok(CellsFit { posterior: run.sample(&mut chain, quantities, draws)?, cells: chain.estimates })
        })
    }

    pub(super) fn score(&self, method: Method) -> Score {
        let traces = self.cells.traces();
        Score { model: self.model.clone(), method, intervals: traces.frames() / traces.cells() - 1 }
    }

    fn score_given_counts(&self) -> Option<Score> {
        (self.model.options.method == Method::Gibbs).then(|| self.score(Method::Gibbs))
    }

    /// What [`reported_values`] gives.
    fn quantities(&self) -> Vec<Quantity> {
        let time_unit = self.cells.traces().time_unit();
        let of_law = |parameter: &Parameter| {
            let name = parameter.name();
            [(format!("{name}_mean"), parameter.unit(time_unit)), (format!("{name}_cv"), String::new())]
        };
        let averages = [Parameter::Birth, Parameter::Delay]
            .map(|parameter| (format!("cells_{}_average", parameter.name()), parameter.unit(time_unit)));
        let all = self.model.parameters.iter().flat_map(of_law).chain(averages);
        all.map(|(name, unit)| Quantity { name, unit }).collect()
    }
}

fn reported_values(population: &Population) -> Vec<f64> {
    let averages = [population.totals[BIRTH].ln_average.exp(), population.average_delay];
    population.point().iter().map(|logarithm| logarithm.exp()).chain(averages).collect()
}

/// A warmed-up sampler whose sweeps are kept.
struct Recording {
    sampler: Sampler,
    estimates: CellEstimates,
}

impl Chain for Recording {
    fn advance(&mut self, _: usize, draws: &mut Draws) -> Result<()> {
        self.sampler.sweep(TUNED_MOVES[draws.steps() % TUNED_MOVES.len()])?;
        let values: Vec<_> = self.sampler.populations.iter().map(reported_values).collect();
        draws.push(|quantity, walker| values[walker][quantity]);
        self.estimates.record(|| self.sampler.swarm.records())
    }
}
