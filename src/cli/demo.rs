//! `lagwalk demo`.

use lagwalk::backend::Device;
use lagwalk::cells::{CellsJob, Options, Simulation};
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
        let job = CellsJob::new(simulated.cells()?, Options::default())?;
        let device = Device::open(self.sampler.device, job.operations())?;
        note(format_args!(
            "Simulated {} cells over {} frames with seed {}. Fitting them on {device}.",
            simulation.cells, simulation.frames, settings.seed.0
        ));
        let fit = show::with_progress(|listener| job.fit(&device, settings, listener))?;
        Ok(show::posterior(&fit.posterior, Some(&|name| truth[name])))
    }
}
