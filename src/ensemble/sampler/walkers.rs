//! The walkers of a target, and the steps that move them.

use std::ops::Range;

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::climb::{Climb, FIRST_STRIDE};
use super::kernels::{BASE, Emit, FINITE_LIMIT, Judge, LeaveFrame, OfferSwap, Rows, Swap, TILT, global};
use super::ladder::Ladder;
use super::{LogDensity, Mix, MoveKind, Target};
use crate::backend::{Device, KernelId, Launch, Pass, Swarm};
use crate::checkpoint::{Archive, Kept};
use crate::ensemble::{Cluster, ENSEMBLES, Gaussian};
use crate::error::Result;
use crate::kernel::{Half, Layout, Shape, Sums};
use crate::math::random::Seed;
use crate::math::to_finite_f32;

/// The hottest rung's sd, in posterior sds, where the prior is improper and can't serve.
const REFERENCE_SD: f64 = 10.0;
/// With more coordinates, proposing and judging take longer than a dispatch does.
const FUSED_DIMENSIONS: usize = 32;
/// A batch of steps ends at this many values for the host, or at this many operations.
pub(super) const BATCH_VALUES: usize = 1 << 20;
pub(super) const BATCH_OPERATIONS: usize = 1 << 32;

/// All walkers after one step, the coldest first.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Snapshot {
    /// In the frame, a column each.
    #[serde(with = "crate::checkpoint::matrix")]
    pub positions: DMatrix<f64>,
    pub tilts: Vec<f64>,
    /// The untempered log density.
    pub log_densities: Vec<f64>,
}

impl Snapshot {
    /// From the rows of each walker's `state`.
    fn read<Row: Fn(usize) -> f64>(rows: Rows, walkers: usize, state: impl Fn(usize) -> Row) -> Self {
        let record = rows.record();
        let mut positions = Vec::with_capacity(rows.dimensions * walkers);
        let read = |walker: usize| {
            let row = state(walker);
            positions.extend((0..rows.dimensions).map(&row));
            let tilt = row(record.score(TILT));
            (tilt, tilt + row(record.score(BASE)))
        };
        let (tilts, log_densities) = (0..walkers).map(read).unzip();
        Self { positions: DMatrix::from_vec(rows.dimensions, walkers, positions), tilts, log_densities }
    }

    /// A walker's coordinate, or past the last one, its log density.
    pub fn coordinate(&self, axis: usize, walker: usize) -> f64 {
        if axis < self.positions.nrows() { self.positions[(axis, walker)] } else { self.log_densities[walker] }
    }
}

/// Walkers, from the highest of their `log_densities` down.
pub(super) fn ranked(log_densities: &[f64]) -> Vec<usize> {
    let mut ranked = Vec::from_iter(0..log_densities.len());
    ranked.sort_unstable_by(|&one, &other| log_densities[other].total_cmp(&log_densities[one]));
    ranked
}

struct Kernels {
    moves: [KernelId; MoveKind::ALL.len()],
    climb: KernelId,
    leave_frame: KernelId,
    score: Option<KernelId>,
    judge: KernelId,
    emit: KernelId,
    offer_swap: [KernelId; 2],
    swap: KernelId,
}

pub(super) struct Walkers<'t> {
    pub target: &'t Target,
    pub swarm: Swarm,
    /// The walkers of one rung.
    pub layout: Layout,
    pub rows: Rows,
    pub frame: Gaussian,
    /// The lower triangular factor, in the frame, that shapes the steps of [`Climb`].
    pub step_shape: DMatrix<f64>,
    pub ladder: Ladder,
    /// The step size of each move, as a share of the textbook one.
    pub sizes: [f64; MoveKind::ALL.len()],
    pub clusters: Vec<Cluster>,
    /// Set when the host scores in f64: a constant taken off the log-likelihood, so that f32 can hold the rest.
    pub exact_offset: Option<f64>,
    kernels: Kernels,
    batch_operations: usize,
    pending: Vec<Launch>,
    pending_snapshots: usize,
    snapshots: Vec<Snapshot>,
    swaps: usize,
}

impl<'t> Walkers<'t> {
    /// Walkers that have yet to be placed.
    pub fn new(target: &'t Target, device: &Device, layout: Layout, rungs: usize, seed: Seed) -> Result<Self> {
        let rows = Rows { dimensions: target.dimensions() };
        let (record, everyone) = (rows.record(), Layout::new(rungs * ENSEMBLES, rungs * layout.walkers()));
        let sums = record.proposal() * (BATCH_VALUES / (record.proposal() * everyone.walkers())).max(1);
        let shape = Shape {
            layout: everyone,
            rows: rows.spare() + target.spare_rows,
            globals: global::COUNT,
            table: rows.table_entries(rungs),
            sums,
        };
        let mut swarm = Swarm::new(device, shape, [target.data.iter().copied()].into_iter().collect(), seed)?;

        let reference_sd = (rungs > 1 && !target.space.has_proper_prior()).then_some(REFERENCE_SD);
        let kernels = Kernels {
            moves: MoveKind::ALL.map(|kind| kind.load(&mut swarm, rows)),
            climb: swarm.load(Climb(rows)),
            leave_frame: swarm.load(LeaveFrame(rows)),
            score: target.kernel.clone().map(|kernel| swarm.load_shared(kernel, target.needs)),
            judge: swarm.load(Judge { rows, reference_sd }),
            emit: swarm.load(Emit(record)),
            offer_swap: [true, false]
                .map(|decides| swarm.load(OfferSwap { record, rung_seats: layout.seats(), decides })),
            swap: swarm.load(Swap(record)),
        };
        if rows.dimensions <= FUSED_DIMENSIONS {
            let moves = MoveKind::candidates().map(|kind| kernels.moves[kind as usize]);
            swarm.fuse(moves.chain([kernels.climb, kernels.leave_frame, kernels.judge]).chain(kernels.score));
        }
        let mut walkers = Self {
            target,
            swarm,
            layout,
            rows,
            frame: Gaussian {
                mean: DVector::zeros(rows.dimensions),
                factor: DMatrix::identity(rows.dimensions, rows.dimensions),
            },
            step_shape: DMatrix::from_diagonal_element(rows.dimensions, rows.dimensions, FIRST_STRIDE),
            ladder: Ladder::new(rungs),
            sizes: [1.0; MoveKind::ALL.len()],
            clusters: Vec::new(),
            exact_offset: kernels.score.is_none().then_some(0.0),
            kernels,
            batch_operations: BATCH_OPERATIONS * if device.is_hardware_gpu() { 32 } else { 1 },
            pending: Vec::new(),
            pending_snapshots: 0,
            snapshots: Vec::new(),
            swaps: 0,
        };
        walkers.send_ladder();
        Ok(walkers)
    }

    pub fn send_ladder(&mut self) {
        let betas = self.ladder.betas();
        for walker in 0..self.swarm.layout().walkers() {
            let rung = walker / self.layout.walkers();
            let beta = |rung: usize| betas.get(rung).copied().unwrap_or(-1.0);
            self.swarm.set_global(walker, global::BETA, beta(rung));
            self.swarm.set_global(walker, global::HOTTER_BETA, beta(rung + 1));
            self.swarm.set_global(walker, global::COLDER_BETA, beta(rung.wrapping_sub(1)));
            self.swarm.set_global(walker, global::SEAT, (walker / 2) as f64);
            let offset = self.rows.table_entries(rung) - self.rows.table_entries(0);
            self.swarm.set_global(walker, global::DENSITY_OFFSET, offset as f64);
        }
    }

    /// Changes to the frame that is `inner` in the present one, leaving the walkers where they are `now`.
    ///
    /// Fitting each frame within the last keeps directions that are too thin for a covariance in f64.
    pub fn reframe(&mut self, now: &Snapshot, inner: &Gaussian) -> Result<Snapshot> {
        self.frame = self.frame.compose(inner);
        self.step_shape = inner.whitening() * &self.step_shape;
        self.place(&inner.standardize_all(&now.positions))
    }

    /// Puts the walkers at `positions` in the frame.
    pub fn place(&mut self, positions: &DMatrix<f64>) -> Result<Snapshot> {
        self.rows.send_frame(&mut self.swarm, &self.frame);
        let (memory, first_row) = (self.swarm.records_mut()?, self.rows.record().proposal());
        for (walker, position) in positions.column_iter().enumerate() {
            position
                .iter()
                .enumerate()
                .for_each(|(axis, &x)| memory.set(0, walker, first_row + axis, to_finite_f32(x)));
        }
        if self.exact_offset.is_some() {
            let sampled = self.exact_densities(&self.frame.restore(&positions.columns(0, ENSEMBLES * 8).into_owned()));
            let likelihoods =
                sampled.iter().map(|density| density.likelihood).filter(|value| value.abs() < FINITE_LIMIT);
            self.exact_offset = Some(likelihoods.reduce(f64::max).unwrap_or(0.0));
        }
        self.score(Half::Both)?;
        self.pending.push(self.kernels.judge.on(Half::Both).with(1.0));
        self.queue_snapshot();
        Ok(self.take_snapshots()?.remove(0))
    }

    /// The most steps to take at once, if one in `spacing` is seen. It keeps a run responsive and its transfers small.
    pub fn batch_steps(&self, spacing: usize) -> usize {
        let walkers = self.swarm.layout().walkers();
        let by_work = self.batch_operations / (walkers * self.cost(MoveKind::Student));
        (spacing * (BATCH_VALUES / (self.rows.record().proposal() * walkers)).max(1)).min(by_work).max(1)
    }

    /// Roughly the operations that a step of this `kind` takes for each walker, its record included.
    pub fn cost(&self, kind: MoveKind) -> usize {
        let dimensions = self.rows.dimensions;
        let proposal = kind
            .profile()
            .map_or(150 + 50 * dimensions, |profile| self.rows.independent(profile, 0).operations(self.clusters.len()));
        let scoring = self.target.needs.operations * if self.exact_offset.is_some() { 16 } else { 1 };
        proposal + scoring + self.recording_cost()
    }

    /// The host's handling of a draw has no SIMD, which makes it worth this many operations.
    pub fn recording_cost(&self) -> usize {
        self.rows.dimensions * (1000 + 10 * self.rows.dimensions)
    }

    /// Takes some `steps` of a `mix`, at most [`Self::batch_steps`]. Returns those whose number is a multiple of `spacing`.
    pub fn advance(&mut self, mix: &Mix, steps: Range<usize>, spacing: usize) -> Result<Vec<Snapshot>> {
        for step in steps {
            self.queue_step(mix.at(step))?;
            self.queue_swaps();
            if step.is_multiple_of(spacing) {
                self.queue_snapshot();
            }
        }
        self.take_snapshots()
    }

    /// Takes one step, with no swap after it.
    pub fn step(&mut self, kind: MoveKind) -> Result<Snapshot> {
        self.queue_step(kind)?;
        self.queue_snapshot();
        Ok(self.take_snapshots()?.remove(0))
    }

    fn queue_step(&mut self, kind: MoveKind) -> Result<()> {
        let halves = if kind.profile().is_some() { &[Half::Both][..] } else { &[Half::First, Half::Second] };
        self.queue_move(self.kernels.moves[kind as usize], self.sizes[kind as usize], halves)
    }

    /// For benchmarks: some steps of each move, with their scoring. There are none if the host scores.
    pub fn passes(&mut self) -> Result<Vec<Pass>> {
        const STEPS: usize = 16;
        let kinds = MoveKind::ALL.into_iter().take(if self.exact_offset.is_some() { 0 } else { usize::MAX });
        let pass = |kind: MoveKind| {
            (0..STEPS).try_for_each(|_| self.queue_step(kind))?;
            self.pending.push(self.kernels.emit.on(Half::Both));
            let (launches, items) = (std::mem::take(&mut self.pending), STEPS * self.layout.walkers());
            Ok(Pass { name: format!("step of {kind}"), launches, items })
        };
        kinds.map(pass).collect()
    }

    /// Takes `steps` of [`Climb`], and then swaps.
    pub fn climb(&mut self, steps: usize) -> Result<Snapshot> {
        self.rows.send_step_shape(&mut self.swarm, &self.step_shape);
        for _ in 0..steps {
            self.queue_move(self.kernels.climb, 1.0, &[Half::Both])?;
        }
        self.queue_swaps();
        self.queue_snapshot();
        Ok(self.take_snapshots()?.remove(0))
    }

    fn queue_move(&mut self, propose: KernelId, size: f64, halves: &[Half]) -> Result<()> {
        for &half in halves {
            self.pending.push(propose.on(half).with(size));
            self.score(half)?;
            self.pending.push(self.kernels.judge.on(half));
        }
        Ok(())
    }

    fn queue_swaps(&mut self) {
        if self.ladder.is_tempered() {
            // Directions alternate, so a state that keeps swapping keeps going the same way.
            self.swaps += 1;
            let direction = if self.swaps.is_multiple_of(2) { 1.0 } else { -1.0 };
            let [decide, follow] = self.kernels.offer_swap;
            self.pending.extend([decide.on(Half::First).with(direction), follow.on(Half::Second).with(-direction)]);
            self.pending.push(self.kernels.swap.on(Half::Both));
        }
    }

    fn queue_snapshot(&mut self) {
        self.pending.push(self.kernels.emit.on(Half::Both));
        self.pending_snapshots += 1;
    }

    fn take_snapshots(&mut self) -> Result<Vec<Snapshot>> {
        self.flush()?;
        Ok(std::mem::take(&mut self.snapshots))
    }

    /// The latest proposals of some `walkers` in the target's coordinates, and the densities that they were given.
    pub fn proposals(&mut self, walkers: &[usize]) -> Result<(DMatrix<f64>, Vec<f64>)> {
        let (memory, rows) = (self.swarm.records()?, self.rows);
        let value = |walker: usize, row: usize| f64::from(memory.get(0, walker, row));
        let positions = DMatrix::from_fn(rows.dimensions, walkers.len(), |axis, at| {
            value(walkers[at], rows.record().proposal() + axis)
        });
        let densities = walkers.iter().map(|&walker| rows.density().map(|row| value(walker, row)).iter().sum());
        Ok((self.frame.restore(&positions), densities.collect()))
    }

    /// The walkers as they stand. Unlike a step's snapshot, it draws no random numbers.
    pub fn now(&mut self) -> Result<Snapshot> {
        let walkers = self.swarm.layout().walkers();
        let memory = self.swarm.records()?;
        Ok(Snapshot::read(self.rows, walkers, |walker| move |row| f64::from(memory.get(0, walker, row))))
    }

    /// Where the cold walkers are `now`, in the target's coordinates.
    pub fn cold_points(&self, now: &Snapshot) -> DMatrix<f64> {
        self.frame.restore(&now.positions.columns(0, self.layout.walkers()).into_owned())
    }

    /// The densities at `points` in f64, or nothing if the target has no such form.
    pub fn exact_densities(&self, points: &DMatrix<f64>) -> Vec<LogDensity<f64>> {
        points.as_slice().par_chunks(points.nrows()).filter_map(|point| self.target.log_density(point)).collect()
    }

    /// How many proposals have had an undefined density.
    pub fn undefined_proposals(&mut self) -> Result<u64> {
        let (walkers, row) = (self.swarm.layout().walkers(), self.rows.undefined());
        let memory = self.swarm.records()?;
        Ok((0..walkers).map(|walker| memory.get(0, walker, row) as u64).sum())
    }

    /// Queues the scoring of a half's proposals, or does it on the host.
    fn score(&mut self, half: Half) -> Result<()> {
        let Some(offset) = self.exact_offset else {
            self.pending
                .extend([self.kernels.leave_frame].into_iter().chain(self.kernels.score).map(|kernel| kernel.on(half)));
            return Ok(());
        };
        self.flush()?;
        let walkers =
            Vec::from_iter((0..self.swarm.layout().walkers()).filter(|walker| half.range().contains(&(walker % 2))));
        let points = self.proposals(&walkers)?.0;
        let (densities, [prior, likelihood]) = (self.exact_densities(&points), self.rows.density());
        let memory = self.swarm.records_mut()?;
        for (walker, density) in walkers.into_iter().zip(densities) {
            memory.set(0, walker, prior, density.prior as f32);
            memory.set(0, walker, likelihood, (density.likelihood - offset) as f32);
        }
        Ok(())
    }

    /// Runs the queued launches.
    fn flush(&mut self) -> Result<()> {
        let sums = self.swarm.run(&std::mem::take(&mut self.pending))?;
        let (rows, walkers, steps) =
            (self.rows, self.swarm.layout().walkers(), std::mem::take(&mut self.pending_snapshots));
        self.snapshots.par_extend((0..steps).into_par_iter().map(|step| snapshot(&sums, rows, walkers, step)));
        Ok(())
    }
}

/// Between steps, no launch or snapshot is waiting.
impl Kept for Walkers<'_> {
    fn keep(&mut self, archive: &mut Archive) -> Result<()> {
        archive.array(self.step_shape.as_mut_slice())?;
        let Self { swarm, frame, ladder, sizes, clusters, exact_offset, swaps, .. } = self;
        archive.all(&mut [swarm, frame, ladder, sizes, clusters, exact_offset, swaps])
    }
}

pub(super) fn snapshot(sums: &Sums, rows: Rows, walkers: usize, step: usize) -> Snapshot {
    Snapshot::read(rows, walkers, |walker| {
        let (of_walker, first) = (sums.of(walker), step * rows.record().proposal());
        move |row| of_walker(first + row)
    })
}
