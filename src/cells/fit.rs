//! A fit of cells from start to finish, and the quantities that it reports.

use super::guide_fit::Observations;
use super::imaging::{Imaging, Knob};
use super::model::{BIRTH, Parameter};
use super::shared::{Axis, Population};
use super::sweep::Sampler;
use super::{CellEstimates, CellsJob, Pooling};
use crate::backend::{Device, Swarm};
use crate::checkpoint::{Archive, Kept};
use crate::cluster::require_memory;
use crate::diagnostics::summarize;
use crate::ensemble::{Chain, Draws, Listener, Positions, Posterior, Quantity, Revision, Run, Settings, State};
use crate::error::Result;

const REVISION: Revision = ("cells", 1);
/// With no pooling the stop rule also judges this many cells. With many more, some would always fail it by chance.
const JUDGED_CELLS: usize = 64;

/// The outcome of a fit of cells.
#[derive(Clone, Debug)]
pub struct CellsFit {
    /// The population-level quantities.
    pub posterior: Posterior,
    /// The single cells.
    pub cells: CellEstimates,
}

/// A row of the summary.
#[derive(Clone, Copy, Debug)]
pub(super) enum Reported {
    Shared(Axis),
    /// The mean birth rate in units of signal, which is known far better than the scale.
    SignalRate,
    AverageBirth,
    AverageDelay,
}

impl CellsJob {
    /// Warms up and samples, telling `listener` how it goes.
    pub fn fit(&self, device: &Device, settings: Settings, listener: &dyn Listener) -> Result<CellsFit> {
        let traces = self.cells.traces();
        let job = (traces.cells(), traces.frames(), self.model.imaging.is_some());
        Run::make((settings, listener), REVISION, job, |run| {
            let layout = run.layout(self.layout(device, &settings)?);
            let mut sampler = Sampler::new(self, device, layout, settings.seed, listener.ranks())?;
            require_memory(self.bytes_beside(&sampler.swarm))?;
            if run.needs_warm_up(&mut sampler)? {
                sampler.warm_up(run)?;
            }

            let (reported, judged) = (self.reported(), self.judged_cells());
            let of_cell = |&(cell, axis): &(usize, usize)| {
                let name =
                    format!("the {} of {}", self.model.parameters[axis].name(), self.cells.traces().names()[cell]);
                Quantity { name, unit: String::new() }
            };
            let quantities: Vec<_> =
                reported.iter().map(|&one| self.quantity(one)).chain(judged.iter().map(of_cell)).collect();
            let draws = Draws::new(layout, quantities.len());
            let reported_draws = (!judged.is_empty()).then(|| Draws::new(layout, reported.len()));
            let estimates = CellEstimates::new(self, &sampler.swarm, settings.ess);
            let mut chain = Recording { sampler, estimates, reported, judged, reported_draws };
            let mut posterior = run.sample(&mut chain, quantities, draws)?;
            if let Some(draws) = chain.reported_draws {
                posterior.quantities.truncate(chain.reported.len());
                (posterior.summaries, posterior.draws) = (summarize(&draws.series()), draws);
            }
            Ok(CellsFit { posterior, cells: chain.estimates.joined(listener.ranks()) })
        })
    }

    /// Roughly the memory that a fit takes besides its `swarm`.
    fn bytes_beside(&self, swarm: &Swarm) -> usize {
        /// Copies of each walker's gains in warm-up, going by the peak memory of a fit with 16,384 walkers.
        const GAIN_COPIES: usize = 8;
        let (layout, share) = (swarm.layout(), swarm.share());
        let observations = Observations::new(self.model.record(), 0, share.of, layout.walkers());
        Draws::least_bytes(layout, self.reported().len() + self.judged_cells().len())
            + observations.bytes_per_cell() * share.blocks.len()
            + GAIN_COPIES * layout.walkers() * self.model.gains() * size_of::<f64>()
    }

    pub(super) fn reported(&self) -> Vec<Reported> {
        let (knobs, laws) =
            Axis::all(&self.model).into_iter().partition::<Vec<_>, _>(|axis| matches!(axis, Axis::Knob(_)));
        let fits_scale = self.model.imaging.iter().flat_map(Imaging::free).any(|knob| knob == Knob::Scale);
        (laws.into_iter().map(Reported::Shared))
            .chain([Reported::AverageBirth, Reported::AverageDelay])
            .chain(fits_scale.then_some(Reported::SignalRate))
            .chain(knobs.into_iter().map(Reported::Shared))
            .collect()
    }

    /// The cells and axes that the stop rule judges besides.
    fn judged_cells(&self) -> Vec<(usize, usize)> {
        let cells = if self.model.options.pooling == Pooling::None { self.cells.traces().cells() } else { 0 };
        let axes = |cell| (0..self.model.parameters.len()).map(move |axis| (cell, axis));
        (0..cells).step_by(cells.div_ceil(JUDGED_CELLS).max(1)).flat_map(axes).collect()
    }

    pub(super) fn quantity(&self, reported: Reported) -> Quantity {
        let (time_unit, parameters) = (self.cells.traces().time_unit(), &self.model.parameters);
        let (name, unit) = match reported {
            Reported::Shared(Axis::Mean(law)) => {
                (format!("{}_mean", parameters[law].name()), parameters[law].unit(time_unit))
            }
            Reported::Shared(Axis::Cv(law)) => (format!("{}_cv", parameters[law].name()), String::new()),
            Reported::Shared(Axis::Knob(knob)) => (knob.name().into(), knob.unit().into()),
            Reported::SignalRate => ("cells_signal_rate_average".into(), format!("signal/{time_unit}")),
            Reported::AverageBirth => ("cells_birth_average".into(), Parameter::Birth.unit(time_unit)),
            Reported::AverageDelay => ("cells_delay_average".into(), Parameter::Delay.unit(time_unit)),
        };
        Quantity { name, unit }
    }

    pub(super) fn value(
        &self,
        reported: Reported,
        Population { shared, totals, average_delay, .. }: &Population,
    ) -> f64 {
        match reported {
            Reported::Shared(Axis::Mean(law)) => {
                (shared.laws[law].ln_mean - self.model.parameters[law].ln_unit(shared.ln_scale())).exp()
            }
            Reported::Shared(Axis::Cv(law)) => shared.laws[law].ln_cv.exp(),
            Reported::Shared(Axis::Knob(knob)) => knob.value(&shared.knobs),
            Reported::SignalRate => totals[BIRTH].ln_average.exp(),
            Reported::AverageBirth => (totals[BIRTH].ln_average - shared.ln_scale()).exp(),
            Reported::AverageDelay => *average_delay,
        }
    }
}

/// A warmed-up sampler whose sweeps are kept.
struct Recording<'a> {
    sampler: Sampler<'a>,
    estimates: CellEstimates,
    reported: Vec<Reported>,
    judged: Vec<(usize, usize)>,
    /// The reported quantities alone, where the run's own draws also hold judged cells.
    reported_draws: Option<Draws>,
}

impl Kept for Recording<'_> {
    fn keep(&mut self, archive: &mut Archive) -> Result<()> {
        let Self { sampler, estimates, reported: _, judged: _, reported_draws } = self;
        archive.all(&mut [sampler, estimates, reported_draws])
    }
}

impl State for Recording<'_> {
    fn is_of_this_model(&mut self) -> Result<bool> {
        self.sampler.is_of_this_model()
    }
}

impl Chain for Recording<'_> {
    fn positions(&mut self) -> Result<Positions> {
        self.sampler.positions()
    }

    fn place(&mut self, positions: &Positions) -> Result<bool> {
        self.sampler.place(positions)
    }

    fn numerical_fault(&mut self) -> Result<Option<String>> {
        Ok(self.sampler.against_f64()?.fault(self.sampler.swarm.share().ranks))
    }

    fn advance(&mut self, _: usize, draws: &mut Draws) -> Result<()> {
        let moves = self.sampler.tuned_moves();
        self.sampler.sweep(moves[draws.steps() % moves.len()], |_, _| ())?;
        let Sampler { job, swarm, populations, .. } = &mut self.sampler;
        let reported = |quantity: usize, walker: usize| job.value(self.reported[quantity], &populations[walker]);
        if let Some(reported_draws) = &mut self.reported_draws {
            // The run has taken over another sampler's draws.
            if reported_draws.steps() < draws.steps() {
                *reported_draws = draws.first(self.reported.len());
            }
            reported_draws.push(reported);
            let (share, walkers) = (swarm.share().clone(), populations.len());
            let memory = swarm.records()?;
            // Each cell is on one rank, and counts as zero on the others.
            let of_cell = |&(cell, axis): &(usize, usize)| {
                let block = share.locate(cell);
                (0..walkers).map(move |walker| block.map_or(0.0, |block| f64::from(memory.get(block, walker, axis))))
            };
            let mut judged = Vec::from_iter(self.judged.iter().flat_map(of_cell));
            share.ranks.sum(&mut judged);
            draws.push(|quantity, walker| match quantity.checked_sub(self.reported.len()) {
                None => reported(quantity, walker),
                Some(index) => judged[index * walkers + walker],
            });
        } else {
            draws.push(reported);
        }
        self.estimates.record(populations, swarm)
    }
}
