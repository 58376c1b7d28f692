//! Walkers that share a swarm, and the Gibbs sweep that moves them.
//!
//! A walker's *state* is a column: its shared coordinates, its laws' log means, and their log cvs.

use std::sync::Arc;
use std::time::Instant;

use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use rand_distr::{Exp1, StandardNormal};
use rayon::prelude::*;

use super::counts::{settle_counts, update_counts};
use super::fit::Split;
use super::guide::{Carry, Guided, guide_entries};
use super::job::Problem;
use super::joint::{JointMove, Tuning};
use super::kernels::{AcceptEach, AdoptAll, Tally};
use super::likelihood::Score;
use super::model::{Model, Which};
use super::peaks::{MOST_PEAKS, Peak};
use super::shared_rates::redraw;
use crate::backend::{Device, KernelId, Launch, Swarm};
use crate::cells::population::{Law, Totals};
use crate::checkpoint::{Archive, Kept};
use crate::ensemble::Comparison;
use crate::ensemble::moves::Propose;
use crate::error::Result;
use crate::kernel::{Half, Layout, Sums};
use crate::math::random::{Purpose, Seed, Stream};

/// Walkers that are worth handing to another thread.
const WALKERS_PER_TASK: usize = 32;

/// A sweep that has begun.
pub(super) struct Prepared {
    joint: JointMove,
    proposed: DMatrix<f64>,
    /// Each walker's generator, and the part of its log ratio that needs no cells.
    walkers: Vec<(Stream, f64)>,
}

/// What a sweep leaves.
pub(super) struct Swept {
    pub states: DMatrix<f64>,
    /// Which joint move it made, and the share of walkers that accepted it.
    pub acceptance: (JointMove, f64),
}

pub(super) struct Team {
    model: Arc<Model>,
    pub swarm: Swarm,
    pub states: DMatrix<f64>,
    pub split: Split,
    cells: usize,
    seed: Seed,
    sweeps: u64,
    owes_adoption: bool,
    score: KernelId,
    guided: Launch,
    accept_each: Launch,
    carry: Launch,
    tally: Launch,
    adopt: Launch,
}

impl Kept for Team {
    fn keep(&mut self, archive: &mut Archive) -> Result<()> {
        archive.array(self.states.as_mut_slice())?;
        archive.all(&mut [&mut self.swarm, &mut self.sweeps])
    }
}

impl Team {
    pub fn new(Problem { model, data }: &Problem, device: &Device, layout: Layout, seed: Seed) -> Result<Self> {
        let shape = model.shape(layout, MOST_PEAKS * guide_entries(model), Tally::sums(model));
        let (mut swarm, record) = (Swarm::new(device, shape, data.clone(), seed)?, model.record());
        Ok(Self {
            score: swarm.load(Score(model.clone())),
            guided: swarm.load(Propose(Guided(model.clone()), record)).on(Half::Both),
            accept_each: swarm.load(AcceptEach(model.clone())).on(Half::Both),
            carry: swarm.load(Propose(Carry(model.clone()), record)).on(Half::Both),
            tally: swarm.load(Tally(model.clone())).on(Half::Both),
            adopt: swarm.load(AdoptAll(model.clone())).on(Half::Both),
            states: DMatrix::zeros(model.shared + 2 * model.per_cell, layout.walkers()),
            model: model.clone(),
            split: Split::default(),
            cells: data.blocks(),
            sweeps: 0,
            owes_adoption: false,
            swarm,
            seed,
        })
    }

    /// Draws each state about its walker's peak, carries each cell there, and gives the counts and the cells a few moves.
    pub fn start<'a>(&mut self, peak_of: impl Fn(usize) -> &'a Peak, tuning: &Tuning) -> Result<()> {
        let (random, memory) = (&mut self.seed.stream(Purpose::Start, 1, 0), self.swarm.records_mut()?);
        let mut tops = self.states.clone();
        for (walker, mut state) in self.states.column_iter_mut().enumerate() {
            let Peak { picture, guess, .. } = peak_of(walker);
            tops.set_column(walker, &picture.mean);
            state
                .copy_from(&(&picture.mean + &picture.factor * state.map(|_| random.sample::<f64, _>(StandardNormal))));
            for (cell, own) in guess.own.column_iter().enumerate() {
                own.iter().enumerate().for_each(|(axis, &top)| memory.set(cell, walker, axis, top as f32));
            }
        }
        self.send(Which::Current, &tops, tuning);
        self.send(Which::Proposed, &self.states.clone(), tuning);
        self.swarm.run(&[self.carry])?;
        self.start_from_proposals(tuning)?;
        self.swarm.run(&self.cell_moves().repeat(3)).map(drop)
    }

    /// Makes each cell's proposal its state, and draws any counts anew for it.
    pub fn start_from_proposals(&mut self, tuning: &Tuning) -> Result<()> {
        self.swarm.run(&[self.adopt.with(1.0)])?;
        self.send(Which::Current, &self.states.clone(), tuning);
        settle_counts(&mut self.swarm, &self.model)?;
        self.swarm.run(&self.adoption()).map(drop)
    }

    /// Some cells' log-likelihoods against f64. The team must have settled.
    pub fn against_f64(&mut self, tuning: &Tuning) -> Result<Comparison> {
        self.send(Which::Current, &self.states.clone(), tuning);
        Comparison::of_cells(&mut self.swarm, self.model.record(), &Score(self.model.clone()))
    }

    /// Scores the proposal and takes it.
    fn adoption(&self) -> [Launch; 2] {
        [Score::under(self.score, &self.model, Which::Current), self.adopt.with(1.0)]
    }

    fn cell_moves(&self) -> Vec<Launch> {
        // Sampled counts move a cell's conditional law away from its guide.
        let steps = if self.model.samples_counts() { 0.6 } else { 0.2 };
        let moves = [self.guided.with(steps), Score::under(self.score, &self.model, Which::Current), self.accept_each];
        if self.model.per_cell > 0 { moves.into() } else { Vec::new() }
    }

    /// Begins a sweep on the host: moves any counts, and proposes each walker's state.
    pub fn prepare(&mut self, tuning: &Tuning) -> Result<Prepared> {
        let began = Instant::now();
        self.sweeps += 1;
        self.move_counts(tuning)?;
        let joint = tuning.move_of(&self.model, self.sweeps);
        let (proposed, walkers) = self.propose(joint, tuning);
        self.send(Which::Current, &self.states.clone(), tuning);
        self.send(Which::Proposed, &proposed, tuning);
        self.split.host_s += began.elapsed().as_secs_f64();
        Ok(Prepared { joint, proposed, walkers })
    }

    /// Goes on with it on the device: moves each cell, and scores the proposed states.
    pub fn run(&mut self) -> Result<Sums> {
        let began = Instant::now();
        let mut launches = Vec::from_iter(std::mem::take(&mut self.owes_adoption).then_some(self.adopt));
        launches.extend(self.adoption().into_iter().filter(|_| self.model.samples_counts()));
        launches.extend(self.cell_moves());
        launches.extend([self.carry, Score::under(self.score, &self.model, Which::Proposed), self.tally]);
        let sums = self.swarm.run(&launches);
        self.split.kernels_s += began.elapsed().as_secs_f64();
        sums
    }

    /// Ends it on the host. The cells of a walker that moved follow when the team next runs or settles.
    pub fn conclude(&mut self, Prepared { joint, proposed, mut walkers }: Prepared, sums: &Sums) -> Swept {
        let began = Instant::now();
        let accepted = self.judge(&proposed, sums, &mut walkers);
        for (walker, &is_accepted) in accepted.iter().enumerate() {
            self.swarm.set_global(walker, self.model.accepted_row(), f64::from(is_accepted));
        }
        self.owes_adoption = true;
        self.split.host_s += began.elapsed().as_secs_f64();
        let share = accepted.iter().filter(|&&is_accepted| is_accepted).count() as f64 / accepted.len() as f64;
        Swept { states: self.states.clone(), acceptance: (joint, share) }
    }

    /// Brings the cells up to date with the states.
    pub fn settle(&mut self) -> Result<()> {
        if std::mem::take(&mut self.owes_adoption) { self.swarm.run(&[self.adopt]).map(drop) } else { Ok(()) }
    }

    /// Jumps any counts that are sampled, and redraws the rates that they pin.
    fn move_counts(&mut self, tuning: &Tuning) -> Result<()> {
        if !self.model.samples_counts() {
            return Ok(());
        }
        self.settle()?;
        self.send(Which::Current, &self.states.clone(), tuning);
        update_counts(&mut self.swarm, &self.model)?;
        let (memory, size) = (self.swarm.records()?, self.states.nrows());
        self.states.as_mut_slice().par_chunks_mut(size).enumerate().for_each(|(walker, state)| {
            redraw(&self.model, memory, walker, state, &mut self.seed.stream(Purpose::Resampling, self.sweeps, walker));
        });
        Ok(())
    }

    /// The parts of a [`Prepared`] sweep.
    fn propose(&self, joint: JointMove, tuning: &Tuning) -> (DMatrix<f64>, Vec<(Stream, f64)>) {
        /// Laws beyond this would overflow f32, and have no weight under the prior.
        const REACH: [f64; 2] = [50.0, 10.0];
        let (model, size) = (&self.model, self.states.nrows());
        let is_within_reach = |(new, _): &(DVector<f64>, f64)| {
            let mut laws = new.as_slice()[model.shared..].iter().enumerate();
            laws.all(|(row, coordinate)| coordinate.abs() < REACH[row / model.per_cell])
        };
        let mut proposed = self.states.clone();
        let propose = |(walker, state): (usize, &mut [f64])| {
            let mut random = self.seed.stream(Purpose::Population, self.sweeps, walker);
            let Some((new, log_factor)) = tuning.propose(joint, state, &mut random).filter(is_within_reach) else {
                return (random, f64::NEG_INFINITY);
            };
            state.copy_from_slice(new.as_slice());
            (random, log_factor)
        };
        let states = proposed.as_mut_slice().par_chunks_mut(size).enumerate().with_min_len(WALKERS_PER_TASK);
        let mut walkers: Vec<_> = states.map(propose).collect();
        let [old, new] = [&self.states, &proposed].map(|states| model.network.shared.log_priors(states));
        walkers.iter_mut().enumerate().for_each(|(walker, (_, log_ratio))| *log_ratio += new[walker] - old[walker]);
        (proposed, walkers)
    }

    /// Accepts or rejects each proposed state, and then redraws the laws given their cells.
    fn judge(&mut self, proposed: &DMatrix<f64>, sums: &Sums, walkers: &mut [(Stream, f64)]) -> Vec<bool> {
        let (model, cells, size) = (&*self.model, self.cells, proposed.nrows());
        let judge = |(walker, (state, (random, log_ratio))): (usize, (&mut [f64], &mut (Stream, f64)))| {
            let (sum, new) = (sums.of(walker), &proposed.as_slice()[walker * size..][..size]);
            let population = |state: &[f64], which: Which, axis: usize| {
                let law = model.law_in(state, axis);
                (law, Totals::new(cells, f64::from(law.ln_mean as f32), Tally::totals(which, axis).map(&sum)))
            };
            let mut log_ratio = *log_ratio + sum(Tally::CHANGE);
            for (axis, parameter) in model.network.per_cell.iter().enumerate() {
                let density = |(law, totals)| parameter.hyperprior().log_posterior(law, totals, 0.0);
                log_ratio +=
                    density(population(new, Which::Proposed, axis)) - density(population(state, Which::Current, axis));
            }
            let is_accepted = -random.sample::<f64, _>(Exp1) < log_ratio;
            if is_accepted {
                state.copy_from_slice(new);
            }
            for (axis, parameter) in model.network.per_cell.iter().enumerate() {
                let (law, totals) = population(state, if is_accepted { Which::Proposed } else { Which::Current }, axis);
                let Law { ln_mean, ln_cv } = parameter.hyperprior().update(law, totals, 0.0, random);
                (state[model.shared + axis], state[model.shared + model.per_cell + axis]) = (ln_mean, ln_cv);
            }
            is_accepted
        };
        let states = self.states.as_mut_slice().par_chunks_mut(size).zip(walkers).enumerate();
        states.with_min_len(WALKERS_PER_TASK).map(judge).collect()
    }

    fn send(&mut self, which: Which, states: &DMatrix<f64>, tuning: &Tuning) {
        let (model, values) = (&self.model, self.model.network.shared.values(states));
        for (walker, state) in states.as_slice().chunks(states.nrows()).enumerate() {
            let peak = tuning.peaks.nearest(state);
            let drifts = (0..model.shared).map(|axis| state[axis] - tuning.peaks.0[peak].picture.mean[axis]);
            let laws =
                (0..model.per_cell).map(|axis| model.law_in(state, axis)).flat_map(|law| [law.shape(), law.ln_mean]);
            let globals = (0..model.shared).map(|axis| values[(axis, walker)]).chain(drifts).chain(laws);
            (model.first_global(which)..)
                .zip(globals.chain([(peak * guide_entries(model)) as f64]))
                .for_each(|(row, value)| self.swarm.set_global(walker, row, value));
        }
    }
}
