//! The small kernels that join a walker's cells to its population laws.

use super::model::Model;
use super::population::LawOnDevice;
use crate::ensemble::Record;
use crate::kernel::{Kernel, Needs, Walker};
use crate::math::Real;
use crate::math::special::exp_gap;

/// One of a walker's two sets of population laws.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Laws {
    Current,
    Proposed,
}

/// The rows of a walker's globals: its current laws, its proposed laws, and whether those were accepted.
#[derive(Clone, Copy)]
pub(super) struct Globals(pub Record);

impl Globals {
    /// The rows of a law's shape and of its log mean.
    pub fn law_rows(self, laws: Laws, axis: usize) -> [usize; 2] {
        let first = 2 * (laws as usize * self.0.dimensions + axis);
        [first, first + 1]
    }

    pub fn accepted_row(self) -> usize {
        4 * self.0.dimensions
    }

    pub fn rows(self) -> usize {
        self.accepted_row() + 1
    }

    #[inline(always)]
    pub fn law<W: Walker>(self, walker: &W, laws: Laws, axis: usize) -> LawOnDevice<W::Real> {
        let [shape, ln_mean] = self.law_rows(laws, axis);
        LawOnDevice { shape: walker.global(shape), ln_mean: walker.global(ln_mean) }
    }
}

/// Accepts or rejects each cell's proposal on its own, under the current laws.
pub(super) struct AcceptEach(pub Record);

impl Kernel for AcceptEach {
    #[inline(always)]
    fn run<W: Walker>(&self, walker: &mut W) {
        let record = self.0;
        let mut change = record.change(walker, record.score(0));
        for axis in 0..record.dimensions {
            let law = Globals(record).law(walker, Laws::Current, axis);
            change =
                change + (law.log_density(walker.get(record.proposal() + axis)) - law.log_density(walker.get(axis)));
        }
        record.accept_or_reject(walker, change);
    }
}

/// Adopts the proposals of all cells of each walker whose laws were accepted, or with an argument of 1, of every walker.
pub(super) struct AdoptAll(pub Record);

impl Kernel for AdoptAll {
    #[inline(always)]
    fn run<W: Walker>(&self, walker: &mut W) {
        let accepted = walker.global(Globals(self.0).accepted_row()) + walker.argument();
        self.0.adopt_if(walker, accepted.above(0.5));
    }
}

/// Sums over cells what the host needs to know of the current or the proposed state.
pub(super) struct Tally(pub Model, pub Laws);

impl Tally {
    /// The sum of the mean delays.
    pub const DELAY: usize = 0;
    /// The sum of the proposals' log factors and changes in log-likelihood.
    pub const LOG_RATIO: usize = 1;

    /// The two sums that `Totals::new` takes.
    pub fn totals(axis: usize) -> [usize; 2] {
        [2 + 2 * axis, 3 + 2 * axis]
    }
}

impl Kernel for Tally {
    #[inline(always)]
    fn run<W: Walker>(&self, walker: &mut W) {
        let Self(model, laws) = self;
        let record = model.record();
        let first_row = if *laws == Laws::Proposed { record.proposal() } else { 0 };
        for axis in 0..record.dimensions {
            let offset = walker.get(first_row + axis) - Globals(record).law(walker, *laws, axis).ln_mean;
            let [offsets, gaps] = Self::totals(axis);
            walker.add_to_sum(offsets, offset);
            walker.add_to_sum(gaps, exp_gap(offset));
        }
        let kinetics = model.kinetics(
            #[inline(always)]
            |axis| walker.get(first_row + axis),
        );
        walker.add_to_sum(Self::DELAY, kinetics.ln_delay.at_most(30.0).exp());
        if *laws == Laws::Proposed {
            walker
                .add_to_sum(Self::LOG_RATIO, record.change(walker, record.score(0)) + walker.get(record.log_factor()));
        }
    }

    fn needs(&self) -> Needs {
        Needs { sums: Self::totals(self.0.parameters.len())[0], ..Needs::default() }
    }
}
