//! Proposals. Each is a kernel that fills in a [`Record`]'s proposed position and log factor.
//!
//! A move's launch argument scales its step, and 1 is the textbook size.

mod differential_evolution;
mod independent;
mod side;
mod snooker;
mod stretch;
mod walk;

pub use differential_evolution::DifferentialEvolution;
pub use independent::{Independent, Profile};
pub use side::Side;
pub use snooker::Snooker;
pub use stretch::Stretch;
pub use walk::Walk;

use super::Record;
use crate::kernel::{Index, Kernel, Needs, Walker};
use crate::math::Real;
use crate::math::random::normals;

/// The best random walk on a normal target steps this/√d standard deviations (Roberts et al. 1997).
const BEST_STEP: f64 = 2.38;

/// A way to propose a new position.
pub trait Move: Send + Sync + 'static {
    /// Proposes a position, and returns the log of its Hastings factor.
    fn propose<W: Walker>(&self, walker: &mut W, record: Record) -> W::Real;

    /// What that needs in this many `dimensions`.
    fn needs(&self, dimensions: usize) -> Needs {
        Needs { operations: 150 + 50 * dimensions, ..Needs::default() }
    }
}

/// The kernel of a move.
pub struct Propose<M>(pub M, pub Record);

impl<M: Move> Kernel for Propose<M> {
    #[inline(always)]
    fn run<W: Walker>(&self, walker: &mut W) {
        let log_factor = self.0.propose(walker, self.1);
        walker.set(self.1.log_factor(), log_factor);
    }

    fn needs(&self) -> Needs {
        self.0.needs(self.1.dimensions)
    }
}

/// Fills at least `count` rows, in fours, with normal values of this `sd`. It uses the walker's draws from 1 on.
#[inline(always)]
pub(super) fn draw_normals<W: Walker>(walker: &mut W, first_row: usize, count: usize, sd: W::Real) {
    W::Real::repeat(
        count.div_ceil(4).into(),
        #[inline(always)]
        |quartet| {
            for (offset, &normal) in normals(walker.uniforms(quartet + 1)).iter().enumerate() {
                walker.set(quartet * 4 + (first_row + offset), normal * sd);
            }
        },
    );
}

/// One `row` of the product of a `vector` and a lower triangular matrix in the table, given by its first entry and size.
#[inline(always)]
pub(super) fn lower_product<W: Walker>(
    walker: &W,
    (first_entry, size): (Index<W>, usize),
    row: Index<W>,
    vector: impl Fn(Index<W>) -> W::Real,
) -> W::Real {
    let first = first_entry + row * size;
    walker.constant(0.0).plus_sum(
        row + 1,
        #[inline(always)]
        |column| walker.table(first + column) * vector(column),
    )
}

/// Steps by a `multiple` of the difference between two partners. That is symmetric, so the log factor returned is zero.
#[inline(always)]
fn step_by_difference<W: Walker>(walker: &mut W, record: Record, picks: [W::Real; 2], multiple: W::Real) -> W::Real {
    let [from, to] = partners(walker, picks);
    record.propose(
        walker,
        #[inline(always)]
        |walker, axis| multiple.mul_add(walker.partner(to, axis) - walker.partner(from, axis), walker.get(axis)),
    );
    walker.constant(0.0)
}

/// The seats of `N` different partners from the other half of the walker's own ensemble.
#[inline(always)]
pub fn partners<W: Walker, const N: usize>(walker: &W, uniforms: [W::Real; N]) -> [W::Real; N] {
    let (first, count) = walker.ensemble_seats();
    let mut seats = uniforms;
    for pick in 0..N {
        let left = count - pick as f64;
        seats[pick] = first + (uniforms[pick] * left).floor().min(left - 1.0);
    }
    // Each pick counted only the seats left at its turn: step it past those taken before.
    for taken in (0..N).rev() {
        for later in taken + 1..N {
            seats[later] = W::Real::select(seats[later].less_than(seats[taken]), seats[later], seats[later] + 1.0);
        }
    }
    seats
}
