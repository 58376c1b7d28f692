//! A fit of a network from start to finish, and the quantities that it reports.

use std::time::Instant;

use rand::RngExt;
use serde::Serialize;

use super::explain::check_possible;
use super::model::Model;
use super::positions::{reported, reported_names};
use super::warm_up::Sampler;
use super::{Estimates, NetworkJob};
use crate::backend::Device;
use crate::cells::Variation;
use crate::checkpoint::{Archive, Kept};
use crate::cluster::{Ranks, require_memory};
use crate::diagnostics::{Summary, Undetermined};
use crate::ensemble::{
    Census, Chain, Draws, Listener, Mode, Positions, Posterior, Quantity, Revision, Run, Settings, State, Verdict,
};
use crate::error::Result;
use crate::math::random::{Purpose, Seed};

const REVISION: Revision = ("network", 1);

/// The outcome of a fit of a network.
#[derive(Clone, Debug)]
pub struct NetworkFit {
    /// The laws and the shared parameters.
    pub posterior: Posterior,
    /// The single cells.
    pub cells: Estimates,
    /// The modes, if there is more than one.
    pub modes: Vec<Mode>,
    /// Where the time of this process's sweeps after warm-up went.
    pub split: Split,
}

impl NetworkFit {
    /// The rows of the summary that the data leave open.
    pub fn undetermined(&self) -> Vec<Undetermined> {
        let of_row = |(Quantity { name, .. }, summary): (&Quantity, &Summary)| {
            let widest =
                if name.ends_with("_cv") { Undetermined::WIDEST_CV_FACTOR } else { Undetermined::WIDEST_FACTOR };
            Undetermined::of_row(name, summary.spread, widest)
        };
        self.posterior.quantities.iter().zip(&self.posterior.summaries).filter_map(of_row).collect()
    }

    /// Cells that the population might produce next: a row of per-cell parameters from the laws of each of many draws.
    pub fn new_cells(&self, seed: Seed) -> Vec<Vec<f64>> {
        const COUNT: usize = 4000;
        let (series, random) = (self.posterior.draws.series(), &mut seed.stream(Purpose::Resampling, 0, 0));
        let new_cell = |_| {
            let (laws, draw) =
                (series.chunks(2).take(self.cells.names.len()), random.random_range(0..series[0].values.len()));
            laws.map(|law| Variation { mean: law[0].values[draw], cv: law[1].values[draw] }.draw(random)).collect()
        };
        (0..COUNT).map(new_cell).collect()
    }
}

/// Seconds spent on sweeps. Where the two parts add up to more than the wall time, they overlapped.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Split {
    /// The number of sweeps.
    pub sweeps: usize,
    /// Their wall time.
    pub wall_s: f64,
    /// In kernels, on the GPU if there is one.
    pub kernels_s: f64,
    /// On the CPU between them: proposals, the laws, and any counts that are sampled.
    pub host_s: f64,
}

impl NetworkJob {
    /// Warms up and samples, telling `listener` how it goes.
    pub fn fit(&self, device: &Device, settings: Settings, listener: &dyn Listener) -> Result<NetworkFit> {
        Run::make((settings, listener), REVISION, self.problem.model.is_corrected, |run| {
            let layout = run.layout(self.layout(device, &settings)?);
            let mut sampler = Sampler::new(self, device, layout, settings.seed)?;
            let of_cells = Estimates::new(self, layout, settings.ess).most_bytes();
            require_memory(Draws::least_bytes(layout, sampler.teams[0].states.nrows()) + of_cells)?;
            if run.needs_warm_up(&mut sampler)? {
                sampler.warm_up(run)?;
            }
            sampler.teams.iter_mut().for_each(|team| team.split = Split::default());

            let names = reported_names(&self.problem.model).into_iter();
            let quantities = Vec::from_iter(names.map(|name| Quantity { name, unit: String::new() }));
            let (draws, estimates) = (Draws::new(layout, quantities.len()), Estimates::new(self, layout, settings.ess));
            let census = Census::new(sampler.laws().map(|law| (1, law)), quantities.len(), None);
            let mut chain =
                Recording { model: &self.problem.model, sampler, estimates, census, split: Split::default() };
            let mut posterior = run.sample(&mut chain, quantities, draws)?;
            let Recording { sampler, estimates, census, mut split, .. } = chain;
            let modes =
                census.map_or_default(|census| census.conclude(&mut posterior, "give priors that tell them apart"));
            for team in &sampler.teams {
                (split.kernels_s, split.host_s) =
                    (split.kernels_s + team.split.kernels_s, split.host_s + team.split.host_s);
            }
            if posterior.verdict.converged {
                check_possible(self, &estimates)?;
            }
            Ok(NetworkFit { posterior, cells: estimates, modes, split })
        })
    }
}

/// A warmed-up sampler whose sweeps are kept.
struct Recording<'a> {
    model: &'a Model,
    sampler: Sampler<'a>,
    estimates: Estimates,
    census: Option<Census>,
    split: Split,
}

impl Kept for Recording<'_> {
    fn keep(&mut self, archive: &mut Archive) -> Result<()> {
        archive.all(&mut [&mut self.sampler, &mut self.estimates, &mut self.census])
    }
}

impl State for Recording<'_> {
    fn is_of_this_model(&mut self) -> Result<bool> {
        self.sampler.is_of_this_model()
    }
}

impl Chain for Recording<'_> {
    fn positions(&mut self) -> Result<Positions> {
        self.sampler.positions(self.model)
    }

    fn place(&mut self, positions: &Positions) -> Result<bool> {
        self.sampler.place(self.model, positions)
    }

    fn numerical_fault(&mut self) -> Result<Option<String>> {
        let beyond_range = self.model.network.shared.fault_of_range(&self.sampler.states());
        Ok(beyond_range.or(self.sampler.against_f64()?.fault(Ranks::ALONE)))
    }

    fn advance(&mut self, most_steps: usize, draws: &mut Draws) -> Result<()> {
        let began = Instant::now();
        let swept = self.sampler.advance(most_steps)?;
        self.split.wall_s += began.elapsed().as_secs_f64();
        self.split.sweeps += swept.len();
        let reported: Vec<_> = swept.iter().map(|swept| reported(self.model, &swept.states)).collect();
        for (swept, values) in swept.iter().zip(&reported) {
            draws.push(|quantity, walker| values[(quantity, walker)]);
            self.census.iter_mut().for_each(|census| census.observe(&swept.states, values));
        }
        self.estimates.record(draws.steps() - 1, &reported[reported.len() - 1], &mut self.sampler.teams)
    }

    fn expected_autocorrelation_time(&self) -> f64 {
        self.sampler.autocorrelation_time()
    }

    fn judge(&self, verdict: &mut Verdict, _ess: f64) {
        self.census.iter().for_each(|census| census.judge(verdict));
    }

    fn is_hopeless(&self) -> bool {
        self.sampler.is_stranded()
    }
}
