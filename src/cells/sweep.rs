//! One Gibbs sweep: the laws given the cells, the joint moves, then the cells given all that they share.

use rayon::prelude::*;

use super::counts::UpdateCounts;
use super::guide::{Carry, GuideTable, GuidedDraw};
use super::imaging::Imaging;
use super::joint::{GainLaw, JointMove};
use super::kernels::{AcceptEach, AdoptAll, Globals, Tally, Which};
use super::likelihood::{ScoreCounts, ScoreReadings};
use super::model::Model;
use super::population::{Law, Totals};
use super::ridge::Ridge;
use super::shared::{Population, Shared};
use super::warm_up::WarmUp;
use super::{CellsJob, Method, Pooling, start};
use crate::backend::{Device, KernelId, Launch, Pass, Share, Swarm};
use crate::checkpoint::{Archive, Kept};
use crate::cluster::Ranks;
use crate::ensemble::moves::{DifferentialEvolution, Propose, Stretch};
use crate::ensemble::{Comparison, State};
use crate::error::Result;
use crate::kernel::{Half, Kernel, Layout, Shape, Sums};
use crate::math::random::{Purpose, Seed, Stream};

/// How a sweep moves each cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CellMove {
    Guided,
    GuidedStep,
    DifferentialEvolution,
    Stretch,
}

#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(super) struct Kernels {
    stretch: KernelId,
    differential_evolution: KernelId,
    guided: KernelId,
    pub carry: KernelId,
    pub score: KernelId,
    /// Takes the place of `score` once counts are sampled.
    score_given_counts: Option<KernelId>,
    accept_each: KernelId,
    pub adopt_all: KernelId,
    tally: KernelId,
    pub tally_proposed: KernelId,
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
    pub kernels: Kernels,
    /// Launches that must run before the records are next used.
    pub pending: Vec<Launch>,
    pub warm_up: WarmUp,
    samples_counts: bool,
    seed: Seed,
    rounds: u64,
}

impl Kept for Sampler<'_> {
    fn keep(&mut self, archive: &mut Archive) -> Result<()> {
        let Self { swarm, populations, law_move, imaging_moves, gain_law, reference, .. } = self;
        archive.all(&mut [swarm, populations, law_move, imaging_moves, gain_law, reference])?;
        let Self { sweeps, kernels, pending, warm_up, samples_counts, rounds, .. } = self;
        archive.all(&mut [sweeps, kernels, pending, warm_up, samples_counts, rounds])
    }
}

impl State for Sampler<'_> {
    fn is_of_this_model(&mut self) -> Result<bool> {
        Ok(self.against_f64()?.is_of_one_model())
    }
}

impl<'a> Sampler<'a> {
    /// Walkers at their starting points, with the counts summed out. Each of the `ranks` holds a share of the cells.
    pub fn new(job: &'a CellsJob, device: &Device, layout: Layout, seed: Seed, ranks: Ranks) -> Result<Self> {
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
        let share = Share::new(ranks, traces.cells())?;
        let data = job.cells.block_data(model, share.blocks.clone());
        let mut swarm = Swarm::holding(share, device, shape, data, seed)?;
        start::scatter(swarm.records_mut()?, model, &job.rough, seed);

        let kernels = Kernels {
            stretch: swarm.load(Propose(Stretch, record)),
            differential_evolution: swarm.load(Propose(DifferentialEvolution, record)),
            guided: swarm.load(Propose(GuidedDraw(model.clone()), record)),
            carry: swarm.load(Propose(Carry(model.clone()), record)),
            score: match &model.imaging {
                &Some(Imaging { peak, recording_variance, .. }) => {
                    swarm.load(ScoreReadings { model: model.clone(), peak, recording_variance, needs })
                }
                None => swarm.load(ScoreCounts { model: model.clone(), method: Method::Marginal, needs }),
            },
            score_given_counts: (model.options.method == Method::Gibbs)
                .then(|| swarm.load(ScoreCounts { model: model.clone(), method: Method::Gibbs, needs })),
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
            warm_up: WarmUp::default(),
            samples_counts: false,
            seed,
            rounds: 0,
        };
        sampler.start_from_proposals()?;
        if model.options.pooling != Pooling::None {
            for Population { shared, totals, .. } in &mut sampler.populations {
                shared.laws = totals.iter().map(|totals| totals.matching_law()).collect();
            }
        }
        Ok(sampler)
    }

    /// From now on, samples the reaction counts and scores cells given them.
    pub fn start_sampling_counts(&mut self) -> Result<()> {
        self.kernels.score = self.kernels.score_given_counts.expect("the method samples counts");
        self.samples_counts = true;
        self.move_cells(CellMove::Guided, true)
    }

    /// Makes each cell's proposal its state, and draws any counts anew for it.
    pub fn start_from_proposals(&mut self) -> Result<()> {
        self.adopt_proposals();
        if self.samples_counts { self.move_cells(CellMove::Guided, true) } else { self.run_and_tally() }
    }

    /// Some cells' log-likelihoods against f64.
    pub fn against_f64(&mut self) -> Result<Comparison> {
        self.send_current();
        let (model, record, needs) = (self.model.clone(), self.model.record(), self.job.score_needs());
        match self.model.imaging {
            Some(Imaging { peak, recording_variance, .. }) => {
                Comparison::of_cells(&mut self.swarm, record, &ScoreReadings { model, peak, recording_variance, needs })
            }
            None => {
                let method = if self.samples_counts { Method::Gibbs } else { Method::Marginal };
                Comparison::of_cells(&mut self.swarm, record, &ScoreCounts { model, method, needs })
            }
        }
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
            let acceptance = self.try_states(|walker, all, random| {
                joint.propose(&all[walker].shared, Ridge::of(model), gain_law.as_ref(), random)
            })?;
            self.gain_law = gain_law;
            tune(joint, acceptance);
        }
        (self.law_move, self.imaging_moves) = (law_move, imaging_moves);
        self.move_cells(cell_move, false)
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
        let items = self.cells * self.populations.len();
        passes.map(|(name, launches)| Pass { name: name.into(), launches: tallied(launches).collect(), items }).into()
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

    pub fn send_current(&mut self) {
        for (walker, population) in self.populations.iter().enumerate() {
            Globals::send(&mut self.swarm, self.model, walker, Which::Current, [&population.shared, &self.reference]);
        }
    }
}

/// A walker's totals, from sums that were centred on its `laws` as rounded to f32.
pub(super) fn totals(sums: &Sums, walker: usize, laws: &[Law], cells: usize) -> Vec<Totals> {
    let of_law = move |(axis, law): (usize, &Law)| {
        Totals::new(cells, f64::from(law.ln_mean as f32), Tally::totals(axis).map(sums.of(walker)))
    };
    laws.iter().enumerate().map(of_law).collect()
}
