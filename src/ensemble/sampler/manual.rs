//! One ensemble that its caller starts and steps, with no warm-up and no stop rule, as in emcee.

use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use rayon::prelude::*;

use super::kernels::{Emit, FINITE_LIMIT, Judge, LeaveFrame, Rows, global};
use super::walkers::{BATCH_OPERATIONS, BATCH_VALUES, Snapshot, ranked, snapshot};
use super::{MAX_DIMENSIONS, Mix, MoveKind, Target};
use crate::backend::{Device, KernelId, Launch, Swarm};
use crate::ensemble::{Comparison, Gaussian, MAX_WALKERS};
use crate::error::{Error, Result};
use crate::kernel::{Half, Layout, Shape};
use crate::math::random::{Purpose, Seed};
use crate::math::to_finite_f32;

/// Steps between looks at whether f32 still serves.
const WINDOW: usize = 64;
/// The frame follows the walkers once they are this many times wider, narrower or further off than it.
/// It thus stands still after burn-in, which the snooker move needs to keep the posterior.
const FRAME_SLACK: f64 = 50.0;
/// Walkers whose f32 densities are compared with f64 in each window.
const COMPARED: usize = 8;

/// A move that takes partners, and how it is used.
#[derive(Clone, Copy, Debug)]
pub struct ManualMove {
    /// The move.
    pub kind: MoveKind,
    /// Its step, as a multiple of the textbook one.
    pub size: f64,
    /// Its share of the steps, in any unit.
    pub weight: f64,
}

/// Walkers that are placed by [`Self::place`], and moved by [`Self::step_with`] or [`Self::advance`].
///
/// Points lie end to end, a walker's coordinates together.
pub struct ManualEnsemble {
    swarm: Swarm,
    rows: Rows,
    mix: Mix,
    proposers: Vec<(ManualMove, KernelId)>,
    scorer: Option<Scorer>,
    frame: Gaussian,
    positions: DMatrix<f64>,
    log_densities: Vec<f64>,
    accepted: Vec<u64>,
    steps: usize,
    window_end: usize,
    seed: Seed,
}

/// A target, and the kernels that score and judge its proposals on the device.
struct Scorer {
    target: Target,
    scoring: [KernelId; 2],
    judge: KernelId,
    emit: KernelId,
    batch_steps: usize,
    is_precise: bool,
}

impl ManualEnsemble {
    /// Walkers for a density of the caller's, or for a `target` that has both a kernel and a form in f64.
    pub fn new(
        device: &Device,
        [walkers, dimensions]: [usize; 2],
        moves: &[ManualMove],
        target: Option<Target>,
        seed: Seed,
    ) -> Result<Self> {
        check(walkers, dimensions, moves, target.as_ref())?;
        let (rows, record) = (Rows { dimensions }, Rows { dimensions }.record());
        let batch_steps = (BATCH_VALUES / (record.proposal() * walkers)).clamp(1, WINDOW);
        let shape = Shape {
            layout: Layout::new(1, walkers),
            rows: rows.spare() + target.as_ref().map_or(0, |target| target.spare_rows),
            globals: global::COUNT,
            table: dimensions * (dimensions + 1),
            sums: record.proposal() * batch_steps,
        };
        let data = target.iter().flat_map(|target| target.data.iter().copied());
        let mut swarm = Swarm::new(device, shape, [data].into_iter().collect(), seed)?;
        (0..walkers).for_each(|walker| swarm.set_global(walker, global::BETA, 1.0));
        let scorer = target.and_then(|target| {
            Some(Scorer {
                scoring: [swarm.load(LeaveFrame(rows)), swarm.load_shared(target.kernel.clone()?, target.needs)],
                judge: swarm.load(Judge { rows, reference_sd: None }),
                emit: swarm.load(Emit(record)),
                batch_steps: (BATCH_OPERATIONS / (walkers * target.needs.operations.max(1))).clamp(1, batch_steps),
                is_precise: false,
                target,
            })
        });
        Ok(Self {
            proposers: moves.iter().map(|&one| (one, one.kind.load(&mut swarm, rows))).collect(),
            mix: Mix::new(moves.iter().map(|one| (one.kind, one.weight))),
            frame: Gaussian { mean: DVector::zeros(dimensions), factor: DMatrix::identity(dimensions, dimensions) },
            positions: DMatrix::zeros(dimensions, walkers),
            log_densities: vec![f64::NEG_INFINITY; walkers],
            accepted: vec![0; walkers],
            steps: 0,
            window_end: 0,
            swarm,
            rows,
            scorer,
            seed,
        })
    }

    /// The work of one pass over this many `walkers` that a GPU would speed up, for [`Device::open`].
    pub fn operations(target: &Target, walkers: usize) -> usize {
        walkers.saturating_mul(target.needs.operations)
    }

    /// Where the walkers are.
    pub fn positions(&self) -> &[f64] {
        self.positions.as_slice()
    }

    /// The log density at each walker.
    pub fn log_densities(&self) -> &[f64] {
        &self.log_densities
    }

    /// How many proposals each walker has accepted.
    pub fn accepted(&self) -> &[u64] {
        &self.accepted
    }

    /// The target's log densities at `points` in f64, which are minus infinity where it is undefined.
    pub fn target_densities(&self, points: &[f64]) -> Option<Vec<f64>> {
        self.scorer.as_ref().map(|scorer| exact_densities(&scorer.target, points))
    }

    /// Puts the walkers at `positions`, where they have these `log_densities`.
    pub fn place(&mut self, positions: &[f64], log_densities: &[f64]) {
        self.positions.copy_from_slice(positions);
        self.log_densities.copy_from_slice(log_densities);
        self.frame = Gaussian::fit(&self.positions);
        self.window_end = self.steps;
    }

    /// From now on, takes its random numbers from this `seed`.
    pub fn reseed(&mut self, seed: Seed) {
        self.seed = seed;
        self.swarm.reseed(seed);
    }

    /// Takes a step, for which `score` gives the log densities at each half's proposals.
    pub fn step_with<E: From<Error>>(
        &mut self,
        mut score: impl FnMut(&Self, &[f64]) -> std::result::Result<Vec<f64>, E>,
    ) -> std::result::Result<(), E> {
        self.open_window_if_due()?;
        let (record, seats) = (self.rows.record(), self.swarm.layout().seats());
        let mut random = self.seed.stream(Purpose::Population, self.steps as u64, 0);
        for half in [Half::First, Half::Second] {
            let walker_at = |seat: usize| 2 * seat + half.range().start;
            self.swarm.run(&[self.proposal(self.steps, half)])?;
            let memory = self.swarm.records()?;
            let proposed = DMatrix::from_fn(record.dimensions, seats, |axis, seat| {
                f64::from(memory.get(0, walker_at(seat), record.proposal() + axis))
            });
            let points = self.frame.restore(&proposed);
            let densities = score(self, points.as_slice())?;
            // The test is made here, in f64, since a caller's log densities can be of any size.
            let memory = self.swarm.records_mut()?;
            for (seat, density) in densities.into_iter().enumerate() {
                let walker = walker_at(seat);
                let log_factor = f64::from(memory.get(0, walker, record.log_factor()));
                if random.random::<f64>().ln() < density - self.log_densities[walker] + log_factor {
                    (0..record.dimensions).for_each(|axis| memory.set(0, walker, axis, proposed[(axis, seat)] as f32));
                    self.positions.set_column(walker, &points.column(seat));
                    self.log_densities[walker] = density;
                    self.accepted[walker] += 1;
                }
            }
        }
        self.steps += 1;
        Ok(())
    }

    /// Takes from one to `most_steps` steps on the target, and shows the ensemble to `observe` after each.
    pub fn advance(&mut self, most_steps: usize, mut observe: impl FnMut(&Self)) -> Result<()> {
        self.open_window_if_due()?;
        let scorer = self.scorer.as_ref().ok_or_else(|| Error::Usage("this ensemble has no target".into()))?;
        if !scorer.is_precise {
            self.step_with(|ensemble, points| Ok::<_, Error>(ensemble.target_densities(points).unwrap_or_default()))?;
            observe(self);
            return Ok(());
        }
        let steps = most_steps.min(scorer.batch_steps).min(self.window_end - self.steps);
        let mut launches = Vec::new();
        for step in self.steps..self.steps + steps {
            for half in [Half::First, Half::Second] {
                launches.push(self.proposal(step, half));
                launches.extend(scorer.scoring.into_iter().chain([scorer.judge]).map(|kernel| kernel.on(half)));
            }
            launches.push(scorer.emit.on(Half::Both));
        }
        let sums = self.swarm.run(&launches)?;
        for step in 0..steps {
            let before = self.positions.clone();
            self.adopt(snapshot(&sums, self.rows, self.accepted.len(), step));
            for (walker, accepted) in self.accepted.iter_mut().enumerate() {
                *accepted += u64::from(before.column(walker) != self.positions.column(walker));
            }
            self.steps += 1;
            observe(self);
        }
        Ok(())
    }

    fn adopt(&mut self, Snapshot { positions, log_densities, .. }: Snapshot) {
        self.positions = self.frame.restore(&positions);
        self.log_densities = log_densities.into_iter().map(or_impossible).collect();
    }

    fn proposal(&self, step: usize, half: Half) -> Launch {
        let kind = self.mix.at(step);
        let (one, kernel) = self.proposers.iter().find(|(one, _)| one.kind == kind).expect("the mix is of these moves");
        kernel.on(half).with(one.size)
    }

    /// Brings the frame and the device up to date with the walkers, and settles where the target is scored.
    fn open_window_if_due(&mut self) -> Result<()> {
        if self.steps < self.window_end {
            return Ok(());
        }
        self.window_end = self.steps + WINDOW;
        self.follow_walkers();
        let (standard, record) = (self.frame.standardize_all(&self.positions), self.rows.record());
        let memory = self.swarm.records_mut()?;
        for (walker, position) in standard.column_iter().enumerate() {
            for (axis, &x) in position.iter().enumerate() {
                memory.set(0, walker, axis, to_finite_f32(x));
                memory.set(0, walker, record.proposal() + axis, to_finite_f32(x));
            }
        }
        let Some(scorer) = &mut self.scorer else { return Ok(()) };
        self.rows.send_frame(&mut self.swarm, &self.frame);
        let [leave_frame, score] = scorer.scoring.map(|kernel| kernel.on(Half::Both));
        let launches = [leave_frame, score, scorer.judge.on(Half::Both).with(1.0), scorer.emit.on(Half::Both)];
        let placed = snapshot(&self.swarm.run(&launches)?, self.rows, self.accepted.len(), 0);

        let compared = Vec::from_iter((0..self.accepted.len()).step_by(self.accepted.len().div_ceil(COMPARED)));
        let exact = exact_densities(&scorer.target, self.positions.select_columns(&compared).as_slice());
        let pairs = compared.iter().zip(exact).map(|(&walker, exact)| [placed.log_densities[walker], exact]);
        scorer.is_precise = Comparison::new(pairs).is_precise();
        if scorer.is_precise {
            self.adopt(placed);
        } else {
            self.log_densities = exact_densities(&scorer.target, self.positions.as_slice());
        }
        Ok(())
    }

    /// Refits the frame if it no longer suits the walkers, less the worst, which may be stranded far out.
    fn follow_walkers(&mut self) {
        let mut ranked = ranked(&self.log_densities);
        ranked.truncate((ranked.len() * 3 / 4).max(self.rows.dimensions + 8));
        let inner = Gaussian::fit(&self.frame.standardize_all(&self.positions.select_columns(&ranked)));
        if inner.mean.amax() > FRAME_SLACK || inner.factor.diagonal().map(f64::ln).amax() > FRAME_SLACK.ln() {
            self.frame = self.frame.compose(&inner);
        }
    }
}

fn check(walkers: usize, dimensions: usize, moves: &[ManualMove], target: Option<&Target>) -> Result<()> {
    // A stretch needs only one partner. The other moves step within the span of the other half, and need up to four.
    let only_stretches = moves.iter().all(|one| one.kind == MoveKind::Stretch);
    let fewest = 2 * if only_stretches { dimensions } else { (dimensions + 1).max(4) };
    let is_repeated = |(index, one): (usize, &ManualMove)| moves[..index].iter().any(|other| other.kind == one.kind);
    let is_sound = |one: &ManualMove| [one.size, one.weight].iter().all(|value| value.is_finite() && *value > 0.0);
    let fault = if !(1..=MAX_DIMENSIONS).contains(&dimensions) {
        format!("a model needs from 1 to {MAX_DIMENSIONS} parameters, not {dimensions}")
    } else if !(fewest..=MAX_WALKERS).contains(&walkers) || !walkers.is_multiple_of(2) {
        format!("the walkers must be an even number from {fewest} to {MAX_WALKERS} for this model, not {walkers}")
    } else if moves.is_empty() || moves.iter().enumerate().any(is_repeated) || !moves.iter().all(is_sound) {
        "give one or more moves, each once, with a step size and a weight above zero".into()
    } else if let Some(one) = moves.iter().find(|one| one.kind.profile().is_some()) {
        format!("the {} move needs a warm-up", one.kind)
    } else if target.is_some_and(|target| target.dimensions() != dimensions) {
        format!("the model doesn't have {dimensions} parameters")
    } else if target.is_some_and(|target| target.kernel.is_none() || target.exact.is_none()) {
        "the target must have both a kernel and a form in f64".into()
    } else {
        return Ok(());
    };
    Err(Error::Usage(fault))
}

fn exact_densities(target: &Target, points: &[f64]) -> Vec<f64> {
    let densities = points.par_chunks(target.dimensions()).filter_map(|point| target.log_density(point));
    densities.map(|density| or_impossible(density.prior + density.likelihood)).collect()
}

fn or_impossible(log_density: f64) -> f64 {
    if log_density.abs() < FINITE_LIMIT { log_density } else { f64::NEG_INFINITY }
}
