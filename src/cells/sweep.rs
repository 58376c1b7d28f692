//! One Gibbs sweep: the laws given the cells, laws and cells together, then the cells given the laws.

use nalgebra::DVector;
use rand::RngExt;
use rand_distr::Exp1;
use rayon::prelude::*;

use super::CellsJob;
use super::counts::{StartCounts, UpdateCounts};
use super::guide::{Carry, GuideTable, GuidedDraw};
use super::kernels::{AcceptEach, AdoptAll, Globals, Laws, Tally};
use super::likelihood::Score;
use super::model::{Method, Model};
use super::population::{Law, Totals};
use super::start;
use crate::backend::{Device, KernelId, Launch, Pass, Swarm};
use crate::ensemble::Gaussian;
use crate::ensemble::moves::{DifferentialEvolution, Propose, Stretch};
use crate::error::Result;
use crate::kernel::{Half, Kernel, Layout, Needs, Shape, Sums};
use crate::math::random::{Purpose, Seed};

/// How a sweep moves each cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CellMove {
    Guided,
    DifferentialEvolution,
    Stretch,
}

/// The proposal of new laws that carry all cells along.
///
/// Where single cells say little about a parameter they pin its law and are pinned by it, and
/// alternating between the two crawls.
#[derive(Clone, Debug)]
pub(super) struct JointMove {
    /// The posterior of the laws, as warm-up saw it.
    pub fitted: Gaussian,
    pub step: f64,
}

/// The part of a walker that lives on the CPU.
#[derive(Clone, Debug)]
pub(super) struct Population {
    pub laws: Vec<Law>,
    pub totals: Vec<Totals>,
    pub average_delay: f64,
}

impl Population {
    /// The laws as one point: the log mean and log cv of each in turn.
    pub fn point(&self) -> DVector<f64> {
        DVector::from_iterator(2 * self.laws.len(), self.laws.iter().flat_map(|law| [law.ln_mean, law.ln_cv]))
    }
}

/// A walker's proposed laws, and the level that their log ratio must pass.
struct Offer {
    laws: Vec<Law>,
    threshold: f64,
}

struct Kernels {
    stretch: KernelId,
    differential_evolution: KernelId,
    guided: KernelId,
    carry: KernelId,
    score: KernelId,
    accept_each: KernelId,
    adopt_all: KernelId,
    tally: KernelId,
    tally_proposed: KernelId,
}

/// All walkers, and the steps that move them.
pub(super) struct Sampler {
    pub model: Model,
    pub swarm: Swarm,
    pub populations: Vec<Population>,
    pub joint_move: Option<JointMove>,
    pub cells: usize,
    kernels: Kernels,
    score_needs: Needs,
    samples_counts: bool,
    seed: Seed,
    sweeps: u64,
}

impl Sampler {
    /// Walkers at their starting points, with the counts summed out.
    pub fn new(job: &CellsJob, device: &Device, layout: Layout, seed: Seed) -> Result<Self> {
        let (model, traces) = (job.model.clone(), job.cells.traces());
        let record = model.record();
        let count_rows = if model.options.method == Method::Gibbs { traces.most_frames() - 1 } else { 0 };
        let tally = |laws| Tally(model.clone(), laws);
        let shape = Shape {
            layout,
            rows: record.rows() + count_rows,
            globals: Globals(record).rows(),
            table: GuideTable { dimensions: record.dimensions }.entries(),
            sums: tally(Laws::Current).needs().sums,
        };
        let mut swarm = Swarm::new(device, shape, job.cells.block_data(), seed)?;
        start::scatter(swarm.records_mut()?, &model, &job.rough, seed);

        let score = job.score(Method::Marginal);
        let score_needs = score.needs();
        let kernels = Kernels {
            stretch: swarm.load(Propose(Stretch, record)),
            differential_evolution: swarm.load(Propose(DifferentialEvolution, record)),
            guided: swarm.load(Propose(GuidedDraw, record)),
            carry: swarm.load(Propose(Carry, record)),
            score: swarm.load(score),
            accept_each: swarm.load(AcceptEach(record)),
            adopt_all: swarm.load(AdoptAll(record)),
            tally: swarm.load(tally(Laws::Current)),
            tally_proposed: swarm.load(tally(Laws::Proposed)),
        };
        let typical = start::Rough::typical(&job.rough).kinetics();
        let laws = model.parameters.iter().map(|&one| Law { ln_mean: typical.coordinate(one), ln_cv: 0.0 }).collect();
        let population = Population { laws, totals: Vec::new(), average_delay: 0.0 };
        let mut sampler = Self {
            model,
            swarm,
            populations: vec![population; layout.walkers()],
            joint_move: None,
            cells: traces.cells(),
            kernels,
            score_needs,
            samples_counts: false,
            seed,
            sweeps: 0,
        };
        sampler.run_and_tally(sampler.adopt_proposals())?;
        for population in &mut sampler.populations {
            population.laws = population.totals.iter().map(|totals| totals.matching_law()).collect();
        }
        Ok(sampler)
    }

    /// From now on, samples the reaction counts and scores cells given them.
    pub fn start_sampling_counts(&mut self, score: Score) -> Result<()> {
        self.swarm.run_on_cpu(&StartCounts(self.model.clone()), self.score_needs)?;
        self.kernels.score = self.swarm.load(score);
        self.samples_counts = true;
        self.move_cells(Vec::new(), CellMove::Guided)
    }

    /// Takes one sweep. Returns the share of walkers that accepted the joint move.
    pub fn sweep(&mut self, cell_move: CellMove) -> Result<f64> {
        self.sweeps += 1;
        let offers = self.update_laws();
        let (mut pending, mut accepted) = (Vec::new(), 0);
        if !offers.is_empty() {
            accepted = self.judge(offers)?;
            pending.push(self.kernels.adopt_all.on(Half::Both));
        }
        self.move_cells(pending, cell_move)?;
        Ok(accepted as f64 / self.populations.len() as f64)
    }

    /// Redraws each walker's laws given its cells, and draws its offer for the joint move.
    fn update_laws(&mut self) -> Vec<Offer> {
        let (hyperpriors, joint_move, seed, sweeps) =
            (&self.model.hyperpriors, &self.joint_move, self.seed, self.sweeps);
        let update = |(walker, population): (usize, &mut Population)| {
            let random = &mut seed.stream(Purpose::Population, sweeps, walker);
            let mut log_posterior = 0.0;
            for ((law, &totals), hyperprior) in population.laws.iter_mut().zip(&population.totals).zip(hyperpriors) {
                *law = hyperprior.update(*law, totals, random);
                log_posterior += hyperprior.log_posterior(*law, totals);
            }
            let JointMove { fitted, step } = joint_move.as_ref()?;
            let (point, log_factor) = fitted.step_from(&population.point(), *step, random);
            Some(Offer {
                laws: point.as_slice().chunks(2).map(|pair| Law { ln_mean: pair[0], ln_cv: pair[1] }).collect(),
                threshold: log_posterior - log_factor - random.sample::<f64, _>(Exp1),
            })
        };
        self.populations.par_iter_mut().enumerate().with_min_len(8).filter_map(update).collect()
    }

    /// Carries every cell to its walker's offered laws, and accepts or rejects each walker as a whole.
    fn judge(&mut self, offers: Vec<Offer>) -> Result<usize> {
        self.send_current_laws();
        for (walker, offer) in offers.iter().enumerate() {
            send_laws(&mut self.swarm, &self.model, walker, Laws::Proposed, &offer.laws);
        }
        let Kernels { carry, score, tally_proposed, .. } = self.kernels;
        let sums = self.swarm.run(&[carry, score, tally_proposed].map(|kernel| kernel.on(Half::Both)))?;

        let mut accepted = 0;
        for (walker, Offer { laws, threshold }) in offers.into_iter().enumerate() {
            let parts = self.model.hyperpriors.iter().zip(&laws).zip(totals(&sums, walker, &laws, self.cells));
            let log_posterior: f64 =
                parts.map(|((hyperprior, &law), totals)| hyperprior.log_posterior(law, totals)).sum();
            let accepts = log_posterior + sums.of(walker)(Tally::LOG_RATIO) > threshold;
            self.swarm.set_global(walker, Globals(self.model.record()).accepted_row(), f64::from(accepts));
            if accepts {
                self.populations[walker].laws = laws;
                accepted += 1;
            }
        }
        Ok(accepted)
    }

    /// After the `pending` launches, updates the counts if they are sampled, and moves each cell.
    fn move_cells(&mut self, mut pending: Vec<Launch>, cell_move: CellMove) -> Result<()> {
        if self.samples_counts {
            self.send_current_laws();
            self.swarm.run(&pending)?;
            self.swarm.run_on_cpu(&UpdateCounts(self.model.clone()), self.score_needs)?;
            pending = self.adopt_proposals();
        }
        let (propose, halves) = self.proposal(cell_move);
        let Kernels { score, accept_each, .. } = self.kernels;
        pending
            .extend(halves.iter().flat_map(|&half| [propose.on(half).with(1.0), score.on(half), accept_each.on(half)]));
        self.run_and_tally(pending)
    }

    /// A move's kernel, and the walkers that each of its launches takes.
    fn proposal(&self, cell_move: CellMove) -> (KernelId, &'static [Half]) {
        match cell_move {
            CellMove::Guided => (self.kernels.guided, &[Half::Both]),
            CellMove::DifferentialEvolution => (self.kernels.differential_evolution, &[Half::First, Half::Second]),
            CellMove::Stretch => (self.kernels.stretch, &[Half::First, Half::Second]),
        }
    }

    /// See [`CellsJob::kernel_passes`].
    pub fn passes(&self) -> Vec<Pass> {
        let Kernels { score, carry, accept_each, tally, .. } = self.kernels;
        let whole = |kernel| (kernel, &[Half::Both][..]);
        let kernels = [
            ("likelihood", whole(score)),
            ("accept", whole(accept_each)),
            ("guided", self.proposal(CellMove::Guided)),
            ("stretch", self.proposal(CellMove::Stretch)),
            ("differential-evolution", self.proposal(CellMove::DifferentialEvolution)),
            ("carry", whole(carry)),
            ("tally", (tally, &[])),
        ];
        let launches = |(kernel, halves): (KernelId, &[Half])| {
            halves.iter().map(|&half| kernel.on(half).with(1.0)).chain([tally.on(Half::Both)]).collect()
        };
        kernels.map(|(name, kernel)| (name, launches(kernel))).into()
    }

    /// Launches that score every proposal and make it the current state.
    fn adopt_proposals(&self) -> Vec<Launch> {
        vec![self.kernels.score.on(Half::Both), self.kernels.adopt_all.on(Half::Both).with(1.0)]
    }

    fn run_and_tally(&mut self, mut launches: Vec<Launch>) -> Result<()> {
        self.send_current_laws();
        launches.push(self.kernels.tally.on(Half::Both));
        let sums = self.swarm.run(&launches)?;
        for (walker, population) in self.populations.iter_mut().enumerate() {
            population.totals = totals(&sums, walker, &population.laws, self.cells).collect();
            population.average_delay = sums.of(walker)(Tally::DELAY) / self.cells as f64;
        }
        Ok(())
    }

    fn send_current_laws(&mut self) {
        for (walker, population) in self.populations.iter().enumerate() {
            send_laws(&mut self.swarm, &self.model, walker, Laws::Current, &population.laws);
        }
    }
}

fn send_laws(swarm: &mut Swarm, model: &Model, walker: usize, which: Laws, laws: &[Law]) {
    for (axis, law) in laws.iter().enumerate() {
        let [shape, ln_mean] = Globals(model.record()).law_rows(which, axis);
        swarm.set_global(walker, shape, law.shape());
        swarm.set_global(walker, ln_mean, law.ln_mean);
    }
}

/// A walker's totals, from sums that were centred on its `laws` as rounded to f32.
fn totals(sums: &Sums, walker: usize, laws: &[Law], cells: usize) -> impl Iterator<Item = Totals> {
    let of_law = move |(axis, law): (usize, &Law)| {
        Totals::new(cells, f64::from(law.ln_mean as f32), Tally::totals(axis).map(sums.of(walker)))
    };
    laws.iter().enumerate().map(of_law)
}
