//! Formulas of parameters and of rows that the caller supplies, as part of a kernel.

use super::graph::Item;
use super::program::position_in;
use super::tape::Leaf;
use super::{Node, Registers, Tape};
use crate::math::Real;

/// Two tapes: one that runs once, with all that no [row input](super::Graph::row_input) changes, and one for each row.
#[derive(Clone, Debug)]
pub struct Staged {
    once: Tape,
    each: Tape,
}

impl Staged {
    /// The tapes of some outputs that are the same for all rows, and of some for `each` row.
    pub fn new<'g>(once: &[Node<'g>], each: &[Node<'g>]) -> Self {
        let mut once = once.to_vec();
        let each = Tape::with_leaves(each, |node| match node.entry().item {
            _ if !node.varies_by_row() => Some(Leaf::Fixed(position_in(&mut once, node))),
            Item::Input(position) => Some(Leaf::Loaded(position)),
            _ => None,
        });
        Self { once: Tape::new(&once), each }
    }

    /// Runs the first tape on each `input`. Returns it, and the second, ready for a row or a batch of them.
    #[inline(always)]
    pub fn prepare<R: Real, const BATCHED: bool>(
        &self,
        like: R,
        input: impl Fn(usize) -> R,
    ) -> (Registers<'_, R>, Registers<'_, R, BATCHED>) {
        let once = self.once.registers(like);
        once.run(
            #[inline(always)]
            |position, value| value[0].set(input(position)),
        );
        let each = Registers::new(
            &self.each,
            like,
            #[inline(always)]
            |output| once.output(output, 0),
        );
        (once, each)
    }

    /// Roughly the arithmetic operations for one row.
    pub fn operations(&self) -> usize {
        self.each.operations()
    }
}
