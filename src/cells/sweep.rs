//! One Gibbs sweep: the laws given the cells, the joint moves, then the cells given all that they share.

use rand::RngExt;
use rand_distr::Exp1;
use rayon::prelude::*;

use super::counts::UpdateCounts;
use super::guide::{Carry, GuideTable, GuidedDraw};
use super::joint::{GainLaw, JointMove};
use super::kernels::{AcceptEach, AdoptAll, Globals, Tally, Which};
use super::likelihood::{ScoreCounts, ScoreReadings};
use super::model::{Model, Parameter};
use super::population::{Law, Totals};
use super::shared::{Population, Shared};
use super::trade::Trade;
use super::{CellsJob, Method, Pooling, start};
use crate::backend::{Device, KernelId, Launch, Pass, Swarm};
use crate::ensemble::moves::{DifferentialEvolution, Propose, Stretch};
use crate::error::Result;
use crate::kernel::{Half, Kernel, Layout, Shape, Sums};
use crate::math::median;
use crate::math::random::{Purpose, Seed, Stream};

/// How a sweep moves each cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CellMove {
    Guided,
    GuidedStep,
    DifferentialEvolution,
    Stretch,
    /// Only for a model with an onset.
    Trade,
}

/// How cells follow a proposed shared state.
#[derive(Clone, Copy)]
enum Mover {
    Carry,
    Trade(KernelId),
}

#[derive(Clone, Copy)]
struct Kernels {
    stretch: KernelId,
    differential_evolution: KernelId,
    guided: KernelId,
    carry: KernelId,
    trade: Option<KernelId>,
    score: KernelId,
    accept_each: KernelId,
    adopt_all: KernelId,
    tally: KernelId,
    tally_proposed: KernelId,
}

/// All walkers, and the steps that move them.
pub(super) struct Sampler<'a> {
    pub job: &'a CellsJob,
    pub model: &'a Model,
    pub swarm: Swarm,
    pub populations: Vec<Population>,
    /// The joint move of every sweep, then those that take turns.
    pub law_move: Option<JointMove>,
    pub imaging_moves: Vec<JointMove>,
    pub gain_law: Option<GainLaw>,
    /// The imaging at which the guides were fitted.
    pub reference: Shared,
    pub cells: usize,
    pub sweeps: usize,
    kernels: Kernels,
    /// Launches that must run before the records are next used.
    pending: Vec<Launch>,
    samples_counts: bool,
    seed: Seed,
    rounds: u64,
}

impl<'a> Sampler<'a> {
    /// Walkers at their starting points, with the counts summed out.
    pub fn new(job: &'a CellsJob, device: &Device, layout: Layout, seed: Seed) -> Result<Self> {
        let (model, traces) = (&job.model, job.cells.traces());
        let (record, needs) = (model.record(), job.score_needs());
        let count_rows = if model.options.method == Method::Gibbs { traces.most_frames() } else { 0 };
        let tally = |which| Tally(model.clone(), which);
        let shape = Shape {
            layout,
            rows: record.rows() + count_rows,
            globals: Globals::of(model).rows(),
            table: GuideTable::of(model).entries(),
            sums: tally(Which::Current).needs().sums,
        };
        let mut swarm = Swarm::new(device, shape, job.cells.block_data(model), seed)?;
        start::scatter(swarm.records_mut()?, model, &job.rough, seed);

        let kernels = Kernels {
            stretch: swarm.load(Propose(Stretch, record)),
            differential_evolution: swarm.load(Propose(DifferentialEvolution, record)),
            guided: swarm.load(Propose(GuidedDraw(model.clone()), record)),
            carry: swarm.load(Propose(Carry(model.clone()), record)),
            trade: model
                .axis(Parameter::Onset)
                .map(|onset| swarm.load(Propose(Trade { model: model.clone(), onset }, record))),
            score: match &model.imaging {
                Some(imaging) => swarm.load(ScoreReadings { model: model.clone(), peak: imaging.peak, needs }),
                None => swarm.load(ScoreCounts { model: model.clone(), method: Method::Marginal, needs }),
            },
            accept_each: swarm.load(AcceptEach(model.clone())),
            adopt_all: swarm.load(AdoptAll(model.clone())),
            tally: swarm.load(tally(Which::Current)),
            tally_proposed: swarm.load(tally(Which::Proposed)),
        };
        let shared = Shared::start(model);
        let population =
            Population { shared: shared.clone(), totals: Vec::new(), average_delay: 0.0, log_likelihood: 0.0 };
        let mut sampler = Self {
            job,
            model,
            swarm,
            populations: vec![population; layout.walkers()],
            law_move: None,
            imaging_moves: Vec::new(),
            gain_law: None,
            reference: shared,
            cells: traces.cells(),
            sweeps: 0,
            kernels,
            pending: Vec::new(),
            samples_counts: false,
            seed,
            rounds: 0,
        };
        sampler.adopt_proposals();
        sampler.run_and_tally()?;
        if model.options.pooling != Pooling::None {
            for Population { shared, totals, .. } in &mut sampler.populations {
                shared.laws = totals.iter().map(|totals| totals.matching_law()).collect();
            }
        }
        Ok(sampler)
    }

    /// From now on, samples the reaction counts and scores cells given them.
    pub fn start_sampling_counts(&mut self) -> Result<()> {
        let needs = self.job.score_needs();
        self.kernels.score = self.swarm.load(ScoreCounts { model: self.model.clone(), method: Method::Gibbs, needs });
        self.samples_counts = true;
        self.move_cells(CellMove::Guided, true)
    }

    /// A stream for each walker that no other call gives.
    pub fn streams(&mut self) -> impl Fn(usize) -> Stream + Sync + use<> {
        self.rounds += 1;
        let (seed, round) = (self.seed, self.rounds);
        move |walker| seed.stream(Purpose::Population, round, walker)
    }

    /// Takes one sweep. After each joint move, `tune` gets it and the share of walkers that accepted.
    pub fn sweep(&mut self, cell_move: CellMove, tune: impl Fn(&mut JointMove, f64)) -> Result<()> {
        self.sweeps += 1;
        let (model, streams) = (self.model, self.streams());
        let imaging = model.imaging.as_ref().filter(|_| !self.imaging_moves.is_empty());
        self.populations.par_iter_mut().enumerate().with_min_len(8).for_each(|(walker, population)| {
            let random = &mut streams(walker);
            population.shared.update_laws(model, &population.totals, random);
            imaging.inspect(|imaging| population.shared.update_frame_noise(imaging, random));
        });

        let (mut law_move, mut imaging_moves) = (self.law_move.take(), std::mem::take(&mut self.imaging_moves));
        let turn = self.sweeps % imaging_moves.len().max(1);
        for joint in law_move.iter_mut().chain(imaging_moves.get_mut(turn)) {
            let gain_law = self.gain_law.take();
            let acceptance =
                self.try_states(|walker, all, random| joint.propose(&all[walker].shared, gain_law.as_ref(), random))?;
            self.gain_law = gain_law;
            tune(joint, acceptance);
        }
        (self.law_move, self.imaging_moves) = (law_move, imaging_moves);
        self.trade_onsets()?;
        self.move_cells(cell_move, false)
    }

    /// Trades all onsets against the delays at once, by a factor of about the size that the cells can bear.
    fn trade_onsets(&mut self) -> Result<()> {
        let Some((onset, trade)) = self.model.axis(Parameter::Onset).zip(self.kernels.trade) else { return Ok(()) };
        if self.model.options.pooling == Pooling::Hierarchical {
            let reach = 2.0 / (self.cells as f64).sqrt();
            self.try_states_by(Mover::Trade(trade), |walker, all, random| {
                let mut state = all[walker].shared.clone();
                state.laws[onset].ln_mean += reach * random.random_range(-1.0..1.0) * random.random_range(0.05..1.0);
                (state, 0.0)
            })?;
        }
        Ok(())
    }

    /// Offers each walker the state and log Hastings factor from `propose`. Returns the share that accept.
    pub fn try_states(
        &mut self,
        propose: impl Fn(usize, &[Population], &mut Stream) -> (Shared, f64) + Sync,
    ) -> Result<f64> {
        self.try_states_by(Mover::Carry, propose)
    }

    fn try_states_by(
        &mut self,
        mover: Mover,
        propose: impl Fn(usize, &[Population], &mut Stream) -> (Shared, f64) + Sync,
    ) -> Result<f64> {
        let (streams, all, model) = (self.streams(), &self.populations, self.model);
        let offer = |walker: usize| {
            let (random, Population { shared, totals, .. }) = (&mut streams(walker), &all[walker]);
            let (state, log_factor) = propose(walker, all, random);
            (state, shared.log_density(model, totals) - log_factor - random.sample::<f64, _>(Exp1))
        };
        let (states, thresholds): (Vec<_>, Vec<_>) = (0..all.len()).into_par_iter().with_min_len(8).map(offer).unzip();
        let sums = self.propose_at(mover, &states)?;

        let mut accepted = 0;
        for (walker, (mut state, threshold)) in states.into_iter().zip(thresholds).enumerate() {
            let totals = totals(&sums, walker, &state.laws, self.cells);
            // A trade changes the spread of the delay and of its shape, so their laws shift as the cells do.
            for axis in (1..3).filter(|_| matches!(mover, Mover::Trade(_))) {
                let (law, [old, new]) = (
                    &mut state.laws[axis],
                    [&self.populations[walker].totals, &totals].map(|all| all[axis].matching_law()),
                );
                *law =
                    Law { ln_mean: law.ln_mean + new.ln_mean - old.ln_mean, ln_cv: law.ln_cv + new.ln_cv - old.ln_cv };
            }
            let log_ratio = state.log_density(model, &totals) + sums.of(walker)(Tally::SCORE) - threshold;
            let accepts = log_ratio > 0.0 || threshold == f64::NEG_INFINITY;
            self.swarm.set_global(walker, Globals::of(model).accepted_row(), f64::from(accepts));
            if accepts {
                (self.populations[walker].shared, self.populations[walker].totals) = (state, totals);
                accepted += 1;
            }
        }
        self.pending.push(self.kernels.adopt_all.on(Half::Both));
        Ok(f64::from(accepted) / self.populations.len() as f64)
    }

    /// Moves all walkers to their `states`, if a typical one's log posterior grows by at least `least`.
    pub fn adopt_if_better(&mut self, states: Vec<Shared>, least: f64) -> Result<bool> {
        let sums = self.carry_to(&states)?;
        let growth = |(walker, (state, old)): (usize, (&Shared, &Population))| {
            let new = state.log_density(self.model, &totals(&sums, walker, &state.laws, self.cells));
            (new + sums.of(walker)(Tally::SCORE) - old.shared.log_density(self.model, &old.totals)).max(f64::MIN)
        };
        let is_better = median(states.iter().zip(&self.populations).enumerate().map(growth).collect()) >= least;
        if is_better {
            self.populations.iter_mut().zip(states).for_each(|(population, state)| population.shared = state);
            self.pending.push(self.kernels.adopt_all.on(Half::Both).with(1.0));
            self.run_and_tally()?;
        }
        Ok(is_better)
    }

    /// Carries each walker's cells to its one of the `states`, and scores them there as proposals.
    pub fn carry_to(&mut self, states: &[Shared]) -> Result<Sums> {
        self.propose_at(Mover::Carry, states)
    }

    fn propose_at(&mut self, mover: Mover, states: &[Shared]) -> Result<Sums> {
        self.send_current();
        for (walker, state) in states.iter().enumerate() {
            Globals::send(&mut self.swarm, self.model, walker, Which::Proposed, [state, &self.reference]);
        }
        let Kernels { carry, score, tally_proposed, .. } = self.kernels;
        let propose = if let Mover::Trade(trade) = mover { trade } else { carry };
        self.pending.extend([propose, score, tally_proposed].map(|kernel| kernel.on(Half::Both)));
        self.swarm.run(&std::mem::take(&mut self.pending))
    }

    /// Updates the counts if they are sampled, from scratch if that `starts` here, and moves each cell.
    fn move_cells(&mut self, cell_move: CellMove, starts: bool) -> Result<()> {
        if self.samples_counts {
            self.send_current();
            self.swarm.run(&std::mem::take(&mut self.pending))?;
            self.swarm.run_on_cpu(&UpdateCounts { model: self.model.clone(), starts }, self.job.score_needs())?;
            self.adopt_proposals();
        }
        if self.model.options.pooling != Pooling::Complete {
            let Kernels { score, accept_each, .. } = self.kernels;
            for (propose, half) in self.proposals(cell_move) {
                self.pending.extend([propose, score.on(half), accept_each.on(half)]);
            }
        }
        self.run_and_tally()
    }

    /// A move's launches, and the walkers that each takes.
    fn proposals(&self, cell_move: CellMove) -> Vec<(Launch, Half)> {
        let (kernel, argument, halves) = match cell_move {
            CellMove::Guided => (self.kernels.guided, 1.0, &[Half::Both][..]),
            CellMove::GuidedStep => (self.kernels.guided, 0.0, &[Half::Both][..]),
            CellMove::DifferentialEvolution => {
                (self.kernels.differential_evolution, 1.0, &[Half::First, Half::Second][..])
            }
            CellMove::Trade => (self.kernels.trade.unwrap_or(self.kernels.guided), 1.0, &[Half::Both][..]),
            CellMove::Stretch => (self.kernels.stretch, 1.0, &[Half::First, Half::Second][..]),
        };
        halves.iter().map(|&half| (kernel.on(half).with(argument), half)).collect()
    }

    /// See [`CellsJob::kernel_passes`].
    pub fn passes(&self) -> Vec<Pass> {
        let Kernels { score, carry, accept_each, tally, .. } = self.kernels;
        let whole = |kernel: KernelId| vec![(kernel.on(Half::Both), Half::Both)];
        let passes = [
            ("likelihood", whole(score)),
            ("accept", whole(accept_each)),
            ("guided", self.proposals(CellMove::Guided)),
            ("stretch", self.proposals(CellMove::Stretch)),
            ("differential-evolution", self.proposals(CellMove::DifferentialEvolution)),
            ("carry", whole(carry)),
            ("tally", Vec::new()),
        ];
        let tallied =
            |launches: Vec<(Launch, Half)>| launches.into_iter().map(|one| one.0).chain([tally.on(Half::Both)]);
        passes.map(|(name, launches)| (name, tallied(launches).collect())).into()
    }

    /// Queues launches that score every proposal and make it the current state.
    fn adopt_proposals(&mut self) {
        self.pending.extend([self.kernels.score.on(Half::Both), self.kernels.adopt_all.on(Half::Both).with(1.0)]);
    }

    /// Runs what is pending, and brings each walker's totals up to date.
    pub fn run_and_tally(&mut self) -> Result<()> {
        self.send_current();
        self.pending.push(self.kernels.tally.on(Half::Both));
        let sums = self.swarm.run(&std::mem::take(&mut self.pending))?;
        for (walker, population) in self.populations.iter_mut().enumerate() {
            population.totals = totals(&sums, walker, &population.shared.laws, self.cells);
            population.average_delay = sums.of(walker)(Tally::DELAY) / self.cells as f64;
            population.log_likelihood = sums.of(walker)(Tally::SCORE);
        }
        Ok(())
    }

    fn send_current(&mut self) {
        for (walker, population) in self.populations.iter().enumerate() {
            Globals::send(&mut self.swarm, self.model, walker, Which::Current, [&population.shared, &self.reference]);
        }
    }
}

/// A walker's totals, from sums that were centred on its `laws` as rounded to f32.
fn totals(sums: &Sums, walker: usize, laws: &[Law], cells: usize) -> Vec<Totals> {
    let of_law = move |(axis, law): (usize, &Law)| {
        Totals::new(cells, f64::from(law.ln_mean as f32), Tally::totals(axis).map(sums.of(walker)))
    };
    laws.iter().enumerate().map(of_law).collect()
}
