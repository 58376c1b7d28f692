//! What a kernel is, and the memory that it works on. Knows neither back end.
//!
//! The walkers of a run each hold one record per *block*. Blocks are parts of the state that are
//! independent given the walker's globals, such as the cells of a population. A kernel runs once
//! for each pair of block and walker.

mod layout;
mod memory;

pub use layout::{Half, Layout, Row, TILE};
pub use memory::{BlockData, Memory, Shape, Sums};

use crate::math::Real;

/// The index type of a walker's evaluator.
pub type Index<W> = <<W as Walker>::Real as Real>::Index;

/// One walker in one block, as a kernel sees it. On the CPU it stands for a tile of walkers.
pub trait Walker {
    /// The evaluator.
    type Real: Real;

    /// A constant.
    fn constant(&self, value: f64) -> Self::Real;
    /// The number passed with the launch.
    fn argument(&self) -> Self::Real;
    /// Four uniform values, fixed by the seed, the launch, the block, the walker and `draw`.
    fn uniforms(&self, draw: impl Into<Index<Self>>) -> [Self::Real; 4];

    /// A row of the walker's record.
    fn get(&self, row: impl Into<Index<Self>>) -> Self::Real;
    /// Overwrites a row of the walker's record.
    fn set(&mut self, row: impl Into<Index<Self>>, value: Self::Real);
    /// One of the walker's globals, which all of its blocks share.
    fn global(&self, row: impl Into<Index<Self>>) -> Self::Real;
    /// Adds to one of the walker's sums over all blocks.
    fn add_to_sum(&mut self, sum: impl Into<Index<Self>>, value: Self::Real);

    /// The seats of the walker's own ensemble within a half: the first, and how many.
    fn ensemble_seats(&self) -> (Self::Real, Self::Real);
    /// A row of the walker at `seat` in the other half. Only for a launch on one half.
    fn partner(&self, seat: Self::Real, row: impl Into<Index<Self>>) -> Self::Real;

    /// An entry of the block's table, which warm-up tunes.
    fn table(&self, entry: impl Into<Index<Self>>) -> Self::Real;
    /// A value of the block's data.
    fn data(&self, position: impl Into<Index<Self>>) -> Self::Real;
    /// How many data items of this many values the block has.
    fn data_items(&self, item_size: usize) -> Index<Self>;
}

/// Work for one walker in one block, written once for both back ends.
pub trait Kernel: Send + Sync + 'static {
    /// Does the work. Must be `#[inline(always)]`, as all [formulas](crate::math) are.
    fn run<W: Walker>(&self, walker: &mut W);

    /// What a launch of this kernel needs.
    fn needs(&self) -> Needs {
        Needs::default()
    }
}

/// What a back end must know of a kernel to plan its launches.
#[derive(Clone, Copy, Debug)]
pub struct Needs {
    /// How many sums it adds to.
    pub sums: usize,
    /// Roughly how many arithmetic operations it does for one walker in one block.
    pub operations: usize,
}

impl Default for Needs {
    fn default() -> Self {
        Self { sums: 0, operations: 300 }
    }
}

/// A launch with everything settled that a back end needs to carry it out.
#[derive(Clone, Copy, Debug)]
pub struct Planned {
    /// The kernel's position among those loaded.
    pub kernel: usize,
    /// What the kernel needs.
    pub needs: Needs,
    /// The walkers that it runs on.
    pub half: Half,
    /// See [`Walker::argument`].
    pub argument: f32,
    /// The key of its random numbers.
    pub key: [u32; 4],
    /// Where its sums start among those of the batch.
    pub first_sum: usize,
}
