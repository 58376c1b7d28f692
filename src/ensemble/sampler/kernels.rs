//! The kernels of a step, from a proposal to its record, and the memory that they share.

use std::sync::Arc;

use nalgebra::DMatrix;

use super::{Density, DensityRows};
use crate::backend::Swarm;
use crate::ensemble::moves::{Independent, Profile, lower_product};
use crate::ensemble::{Gaussian, Record};
use crate::kernel::{Kernel, Needs, Walker};
use crate::math::elementary::LN_ZERO;
use crate::math::special::HALF_LN_TAU;
use crate::math::{Real, to_finite_f32};

/// A walker at inverse temperature β targets base + β·tilt. These are the two scores of its state.
pub(super) const BASE: usize = 0;
pub(super) const TILT: usize = 1;
/// A log density beyond this, either way, is a stand-in for infinity.
pub(super) const FINITE_LIMIT: f64 = -LN_ZERO / 10.0;

/// A walker's globals. A missing neighbour has a negative β.
pub(super) mod global {
    pub const BETA: usize = 0;
    pub const HOTTER_BETA: usize = 1;
    pub const COLDER_BETA: usize = 2;
    pub const SEAT: usize = 3;
    /// How far the fitted densities of the walker's rung lie past those of the coldest.
    pub const DENSITY_OFFSET: usize = 4;
    pub const COUNT: usize = 5;
}

/// Where things sit in a walker's record and in the table, which starts with the frame's mean and factor.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rows {
    pub dimensions: usize,
}

impl Rows {
    pub fn record(self) -> Record {
        Record { dimensions: self.dimensions, scores: 2 }
    }

    /// Counts the walker's proposals whose density was undefined.
    pub fn undefined(self) -> usize {
        self.record().rows()
    }

    /// The log of the walker's own step size while it climbs.
    pub fn ln_stride(self) -> usize {
        self.undefined() + 1
    }

    /// The proposal's log prior and log-likelihood, as the target gave them.
    pub fn density(self) -> [usize; 2] {
        [self.undefined() + 2, self.undefined() + 3]
    }

    /// The proposal in the target's own coordinates. Other moves work in the same rows, earlier.
    pub fn point(self) -> usize {
        self.undefined() + 4
    }

    pub fn spare(self) -> usize {
        self.point() + Independent::work_rows(self.dimensions)
    }

    /// The first entry of the factor that shapes the steps of the climb.
    pub fn step_shape(self) -> usize {
        self.dimensions * (self.dimensions + 1)
    }

    /// A fitted density of one `rung`.
    pub fn independent(self, profile: Profile, rung: usize) -> Independent {
        let earlier = if profile == Profile::Kde { self.unplaced(Profile::Student).entries() } else { 0 };
        Independent { first_entry: self.table_entries(rung) + earlier, ..self.unplaced(profile) }
    }

    fn unplaced(self, profile: Profile) -> Independent {
        let (dimensions, offset_global) = (self.dimensions, global::DENSITY_OFFSET);
        Independent { profile, dimensions, first_entry: 0, offset_global, first_work_row: self.point() }
    }

    /// Writes the frame at the start of the table.
    pub fn send_frame(self, swarm: &mut Swarm, Gaussian { mean, factor }: &Gaussian) {
        write_entries(swarm.tables_mut(), mean.iter().chain(&factor.transpose()));
    }

    pub fn send_step_shape(self, swarm: &mut Swarm, factor: &DMatrix<f64>) {
        write_entries(&mut swarm.tables_mut()[self.step_shape()..], factor.transpose().iter());
    }

    /// The size of the table for this many `rungs`.
    pub fn table_entries(self, rungs: usize) -> usize {
        let per_rung = self.unplaced(Profile::Student).entries() + self.unplaced(Profile::Kde).entries();
        self.step_shape() + self.dimensions * self.dimensions + rungs * per_rung
    }
}

fn write_entries<'a>(entries: &mut [f32], values: impl Iterator<Item = &'a f64>) {
    entries.iter_mut().zip(values).for_each(|(entry, &value)| *entry = to_finite_f32(value));
}

/// Takes the proposal out of the frame.
pub(super) struct LeaveFrame(pub Rows);

impl Kernel for LeaveFrame {
    #[inline(always)]
    fn run<W: Walker>(&self, walker: &mut W) {
        let (dimensions, record) = (self.0.dimensions, self.0.record());
        W::Real::repeat(
            dimensions.into(),
            #[inline(always)]
            |row| {
                let offset = lower_product(
                    walker,
                    (dimensions.into(), dimensions),
                    row,
                    #[inline(always)]
                    |column| walker.get(column + record.proposal()),
                );
                walker.set(row + self.0.point(), walker.table(row) + offset);
            },
        );
    }

    fn needs(&self) -> Needs {
        let iterations = self.0.dimensions * (self.0.dimensions + 3) / 2;
        Needs { operations: 2 * iterations + 50, iterations, ..Needs::default() }
    }
}

/// Evaluates a target's density at the proposal.
pub(super) struct Score<D>(pub Arc<D>, pub Rows);

impl<D: Density> Kernel for Score<D> {
    #[inline(always)]
    fn run<W: Walker>(&self, walker: &mut W) {
        let density = self.0.at(walker, DensityRows { point: self.1.point(), spare: self.1.spare() });
        let [prior, likelihood] = self.1.density();
        walker.set(prior, density.prior);
        walker.set(likelihood, density.likelihood);
    }
}

/// Accepts or rejects the scored proposal. With an argument of 1 it accepts, whatever the score.
pub(super) struct Judge {
    pub rows: Rows,
    /// Where the prior can't be the base, a normal law of this sd in the frame stands in.
    pub reference_sd: Option<f64>,
}

impl Kernel for Judge {
    #[inline(always)]
    fn run<W: Walker>(&self, walker: &mut W) {
        let (record, [prior, likelihood]) = (self.rows.record(), self.rows.density());
        let (prior, prior_undefined) = sanitize(walker.get(prior));
        let (likelihood, likelihood_undefined) = sanitize(walker.get(likelihood));
        let is_forced = walker.argument().above(0.5);
        // Where the prior rules a point out, the likelihood needn't make sense.
        let counts = (prior_undefined | (likelihood_undefined & prior.above(-FINITE_LIMIT))) & !is_forced;
        walker.set(self.rows.undefined(), walker.get(self.rows.undefined()) + walker.constant(1.0).only_if(counts));

        let (base, tilt) = match self.reference_sd {
            None => (prior, likelihood),
            Some(sd) => {
                let squares = walker.constant(0.0).plus_sum(
                    record.dimensions.into(),
                    #[inline(always)]
                    |axis| walker.get(axis + record.proposal()).square(),
                );
                let base = squares * (-0.5 / (sd * sd)) - record.dimensions as f64 * (sd.ln() + HALF_LN_TAU);
                (base, prior + likelihood - base)
            }
        };
        walker.set(record.proposal() + record.score(BASE), base);
        walker.set(record.proposal() + record.score(TILT), tilt);
        let change = record.change(walker, record.score(BASE))
            + walker.global(global::BETA) * record.change(walker, record.score(TILT));
        let factor = walker.get(record.log_factor());
        walker.set(record.log_factor(), factor.only_if(!is_forced));
        record.accept_or_reject(walker, change.only_if(!is_forced) + walker.argument());
    }

    fn needs(&self) -> Needs {
        Needs { operations: 200 + 4 * self.rows.dimensions, ..Needs::default() }
    }
}

/// A log density with anything not finite made impossible, and whether it was undefined.
#[inline(always)]
fn sanitize<R: Real>(log_density: R) -> (R, R::Mask) {
    let is_undefined = log_density.is_nan() | log_density.above(FINITE_LIMIT);
    (
        R::select(is_undefined | log_density.below(-FINITE_LIMIT), log_density.constant(LN_ZERO), log_density),
        is_undefined,
    )
}

/// Hands the state to the host. With one block, a sum over blocks is the value itself.
pub(super) struct Emit(pub Record);

impl Kernel for Emit {
    #[inline(always)]
    fn run<W: Walker>(&self, walker: &mut W) {
        W::Real::repeat(
            self.0.proposal().into(),
            #[inline(always)]
            |row| walker.add_to_sum(row, walker.get(row)),
        );
    }

    fn needs(&self) -> Needs {
        Needs { sums: self.0.proposal(), operations: 20 + 4 * self.0.dimensions, ..Needs::default() }
    }
}

/// Proposes the state of the walker at the same place in the other half of the next rung: a hotter one
/// for an argument of 1, a colder one for -1. The half that `decides` goes first, and the other follows it.
pub(super) struct OfferSwap {
    pub record: Record,
    pub rung_seats: usize,
    pub decides: bool,
}

impl Kernel for OfferSwap {
    #[inline(always)]
    fn run<W: Walker>(&self, walker: &mut W) {
        let record = self.record;
        let goes_hotter = walker.argument().above(0.0);
        let other_beta =
            W::Real::select(goes_hotter, walker.global(global::HOTTER_BETA), walker.global(global::COLDER_BETA));
        let has_mate = !other_beta.below(0.0);
        let mate = walker.global(global::SEAT) + (walker.argument() * self.rung_seats as f64).only_if(has_mate);
        W::Real::repeat(
            record.proposal().into(),
            #[inline(always)]
            |row| walker.set(row + record.proposal(), walker.partner(mate, row)),
        );
        let swaps = if self.decides {
            let change = (walker.global(global::BETA) - other_beta) * record.change(walker, record.score(TILT));
            walker.uniforms(0)[0].ln().less_than(change)
        } else {
            walker.partner(mate, record.log_factor()).above(0.5)
        };
        walker.set(record.log_factor(), walker.constant(1.0).only_if(swaps & has_mate));
    }
}

/// Carries out the swaps that [`OfferSwap`] decided.
pub(super) struct Swap(pub Record);

impl Kernel for Swap {
    #[inline(always)]
    fn run<W: Walker>(&self, walker: &mut W) {
        self.0.adopt_if(walker, walker.get(self.0.log_factor()).above(0.5));
    }
}
