//! Puts walkers where they can work: at their starts, off a dead end, and in f64 if f32 is too coarse.

use nalgebra::DMatrix;
use rand::RngExt;

use super::MoveKind::De;
use super::Range;
use super::kernels::FINITE_LIMIT;
use super::walkers::{Snapshot, Walkers, ranked};
use crate::ensemble::{Comparison, Gaussian};
use crate::error::{Error, Result};
use crate::math::random::{Purpose, Seed};

/// Walkers without a valid start try again at each of these multiples of the prior's width.
const SPREADS: [f64; 12] = [1.0, 1.0, 1.0, 0.3, 1.0, 0.1, 3.0, 0.01, 10.0, 1e-4, 100.0, 1e4];
/// A tail that gains this many nats over this step in a coordinate holds nothing by the end of a [`Range`].
const STRAGGLERS_GAIN: f64 = 3.0;
const STEP_INWARD: f64 = 10.0;

impl Walkers<'_> {
    /// Places every walker where the density is finite.
    pub fn start(&mut self, seed: Seed) -> Result<Snapshot> {
        let (space, walkers) = (&self.target.space, self.swarm.layout().walkers());
        let mut random = seed.stream(Purpose::Start, 0, 0);
        let mut draw = |spread| space.starts(walkers, spread, &mut random).map(|x| if x.is_finite() { x } else { 0.0 });
        let first = draw(1.0);
        self.frame = Gaussian::fit(&first);
        let (mut points, mut found) = (self.frame.standardize_all(&first), Vec::new());
        let is_valid = |snapshot: &Snapshot, walker: usize| snapshot.log_densities[walker] > -FINITE_LIMIT;
        for (attempt, spread) in SPREADS.into_iter().cycle().take(4 * SPREADS.len()).enumerate() {
            let snapshot = self.place(&points)?;
            found = (0..walkers).filter(|&walker| is_valid(&snapshot, walker)).collect();
            if found.len() == walkers {
                return Ok(snapshot);
            } else if attempt >= SPREADS.len() && found.len() > 4 * self.rows.dimensions {
                break;
            }
            let fresh = self.frame.standardize_all(&draw(spread));
            for walker in (0..walkers).filter(|&walker| !is_valid(&snapshot, walker)) {
                points.set_column(walker, &fresh.column(walker));
            }
        }
        if found.len() <= self.rows.dimensions {
            return if self.switch_to_exact() { self.start(seed) } else { Err(self.no_start(&first, found.len())) };
        }
        for walker in (0..walkers).filter(|walker| found.binary_search(walker).is_err()) {
            points.set_column(walker, &points.column(found[random.random_range(0..found.len())]).clone_owned());
        }
        self.place(&points)
    }

    fn no_start(&self, tried: &DMatrix<f64>, found: usize) -> Error {
        let point = tried.columns(0, 1).into_owned();
        let names = self.target.quantities().into_iter().map(|quantity| quantity.name);
        let values: Vec<_> =
            names.zip(&self.target.space.report(&point)).take(8).map(|(name, x)| format!("{name} = {x:.4}")).collect();
        let blame = (self.target.blame)(point.as_slice()).unwrap_or_else(|| "the log density is -inf or NaN".into());
        Error::Usage(format!(
            "no start was found: the density is finite at {found} of {} points tried. At {}, {blame}. \
             Give the parameters priors that keep them where the model makes sense",
            4 * SPREADS.len() * tried.ncols(),
            values.join(", ")
        ))
    }

    /// Puts the walkers where the fewer `scouts` of the same ensembles are.
    pub fn follow(&mut self, scouts: &Self, theirs: &Snapshot) -> Result<Snapshot> {
        let (size, their_size) = (self.layout.ensemble_size(), scouts.layout.ensemble_size());
        let leaders = Vec::from_iter(
            (0..self.layout.walkers()).map(|walker| walker / size * their_size + walker % size % their_size),
        );
        self.exact_offset = scouts.exact_offset;
        self.frame = scouts.frame.clone();
        self.place(&theirs.positions.select_columns(&leaders))
    }

    /// The cold walkers, from the highest density down.
    pub fn ranked(&self, now: &Snapshot) -> Vec<usize> {
        ranked(&now.log_densities[..self.layout.walkers()])
    }

    /// Moves each cold walker that is hopelessly low onto another, of its own ensemble if it can.
    pub fn rescue(&mut self, now: &mut Snapshot, seed: Seed, round: usize) -> Result<usize> {
        // A mode e¹⁰ times as wide as the highest on every axis can lie this low and still matter.
        let depth = 50.0 + 10.0 * self.rows.dimensions as f64;
        let ranked = self.ranked(now);
        let floor = now.log_densities[ranked[0]] - depth;
        let sound = ranked.partition_point(|&walker| now.log_densities[walker] >= floor);
        if sound == ranked.len() {
            return Ok(0);
        }
        // Copies of too few walkers would span too few directions, so the best few go first.
        let donors = &ranked[..sound.max(4 * self.rows.dimensions).min(ranked.len())];

        let (mut points, size) = (now.positions.clone(), self.layout.ensemble_size());
        let mut random = seed.stream(Purpose::Start, 1 + round as u64, 0);
        for &walker in &ranked[donors.len()..] {
            let own: Vec<usize> = donors.iter().copied().filter(|donor| donor / size == walker / size).collect();
            let donors = if own.len() > self.rows.dimensions { &own } else { donors };
            points.set_column(walker, &points.column(donors[random.random_range(0..donors.len())]).clone_owned());
        }
        *now = self.place(&points)?;
        Ok(ranked.len() - donors.len())
    }

    /// Takes a step, and compares its plausible proposals' scores with f64. Returns whether that turned the run to f64.
    ///
    /// Proposals, unlike states, also show a region that f32 wrongly rules out.
    pub fn check_precision(&mut self, now: &mut Snapshot) -> Result<bool> {
        const COMPARED: usize = 64;
        const PLAUSIBLE_NATS: f64 = 20.0;
        if self.exact_offset.is_some() || self.target.exact.is_none() {
            return Ok(false);
        } else if self.fault_of_range(now).is_some() {
            return Ok(self.switch_to_exact());
        }
        // A swap would overwrite the proposals.
        *now = self.step(De)?;
        let walkers = self.layout.walkers();
        let (points, given) = self.proposals(&Vec::from_iter((0..walkers).step_by(walkers.div_ceil(COMPARED))))?;
        let exact = self.exact_densities(&points).into_iter().map(|density| density.prior + density.likelihood);
        let pairs: Vec<(f64, f64)> = exact.zip(given).filter(|(exact, _)| exact.abs() < FINITE_LIMIT).collect();
        let best = pairs.iter().map(|pair| pair.0).fold(f64::NEG_INFINITY, f64::max);
        let mut ranked = pairs;
        ranked.sort_unstable_by(|one, other| other.0.total_cmp(&one.0));
        let plausible = ranked.partition_point(|pair| pair.0 >= best - PLAUSIBLE_NATS).max(ranked.len().min(4));
        let is_precise = Comparison::new(ranked[..plausible].iter().map(|&(exact, given)| [given, exact])).is_precise();
        Ok(!is_precise && self.switch_to_exact())
    }

    /// What is wrong, if the cold walkers crowd the ends of the numbers that they are scored in.
    pub fn fault_of_range(&self, now: &Snapshot) -> Option<String> {
        let range = if self.exact_offset.is_some() { Range::F64 } else { Range::F32 };
        let (points, best) = (self.cold_points(now), self.ranked(now)[0]);
        // A walker that the climb left far down a tail says nothing of the posterior. It would gain by coming in.
        let is_straggler = |axis: usize, walker: usize| {
            let mut inward = points.column(walker).clone_owned();
            inward[axis] += (points[(axis, best)] - inward[axis]).clamp(-STEP_INWARD, STEP_INWARD);
            self.target.height(inward.as_slice())
                > self.target.height(points.column(walker).as_slice()) + STRAGGLERS_GAIN
        };
        range.fault(&*self.target.space, &points, is_straggler)
    }

    /// The same of the walkers as they stand, once they have turned to f64 if that helps.
    pub fn lasting_fault_of_range(&mut self) -> Result<Option<String>> {
        let mut now = self.now()?;
        if self.fault_of_range(&now).is_some() && self.switch_to_exact() {
            now = self.place(&now.positions)?;
        }
        Ok(self.fault_of_range(&now))
    }

    /// Whether the cold walkers have the densities that the target gives them, and no wall holds them back.
    pub fn are_on_target(&mut self) -> Result<bool> {
        let now = self.now()?;
        let exact = self.exact_densities(&self.cold_points(&now)).into_iter();
        let exact = exact.map(|density| density.prior + density.likelihood - self.exact_offset.unwrap_or(0.0));
        let pairs = now.log_densities.iter().zip(exact).map(|(&saved, exact)| [saved, exact]);
        Ok(Comparison::new(pairs).is_of_one_model() && self.fault_of_range(&now).is_none())
    }

    /// Takes effect when the walkers are next placed.
    fn switch_to_exact(&mut self) -> bool {
        self.target.exact.is_some() && self.exact_offset.replace(0.0).is_none()
    }
}
