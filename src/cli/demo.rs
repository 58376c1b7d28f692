//! `lagwalk demo`.

use lagwalk::backend::Device;
use lagwalk::cells::{Cells, CellsJob, Likelihood, Method, Observation, Options, Prior, Simulation};
use lagwalk::error::Result;

use super::fit::SamplerFlags;
use super::show::note;
use super::{Ending, show};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sampler: SamplerFlags,
}

impl Args {
    pub fn run(self) -> Result<Ending> {
        let (simulation, settings) = (Simulation::default(), self.sampler.settings());
        let simulated = simulation.run(settings.seed)?;
        let truth = simulation.true_summary(&simulated);
        let options = Options {
            likelihood: Likelihood::Discretized,
            observation: Observation::Counts,
            prior: Prior::Weak,
            method: Method::Marginal,
        };
        let death_rates = simulated.truth.iter().map(|cell| cell.death).collect();
        let job = CellsJob::new(Cells::new(simulated.traces, death_rates)?, options);
        let device = Device::open(self.sampler.device, job.operations())?;
        note(format_args!(
            "Simulated {} cells over {} frames with seed {}. Fitting them on {device}.",
            simulation.cells, simulation.frames, settings.seed.0
        ));
        let fit = show::with_progress(|listener| job.fit(&device, settings, listener))?;
        Ok(show::posterior(&fit.posterior, Some(&|name| truth[name])))
    }
}
