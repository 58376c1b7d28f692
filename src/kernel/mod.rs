//! What a kernel is, and the memory that it works on. Knows neither back end.
//!
//! The walkers of a run each hold one record per *block*. Blocks are parts of the state that are
//! independent given the walker's globals, such as the cells of a population. A kernel runs once
//! for each pair of block and walker.

mod exact;
mod layout;
mod memory;

pub use exact::{ExactWalker, compensated_sum};
pub use layout::{Half, Layout, Row, TILE};
pub use memory::{BlockData, BlockRecords, Memory, Shape, Sums};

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
    /// The entry of the block's table at an `offset` from a `first` one that may differ between walkers.
    fn table_at(&self, first: Self::Real, offset: Index<Self>) -> Self::Real;
    /// A value of the block's data.
    fn data(&self, position: impl Into<Index<Self>>) -> Self::Real;
    /// A batch of the block's data from the `first` value on, by their place in it.
    #[inline(always)]
    fn data_batch(&self, first: Index<Self>) -> impl Fn(usize) -> Self::Real {
        move |place| self.data(first + place)
    }
    /// How many data items of this many values the block has.
    fn data_items(&self, item_size: usize) -> Index<Self>;

    /// Adds up independent terms over `count` items, given a batch's first item and its length, which is
    /// at most [`Real::BATCH`].
    ///
    /// A GPU may share the items among a workgroup whose threads all run the rest of the kernel alike.
    /// So state [`Needs::items`], call this outside any branch, and never read a row and then change it.
    fn sum_batches(&self, count: usize, batch: impl FnMut(Index<Self>, usize) -> Self::Real) -> Self::Real;

    /// [`Walker::sum_batches`], an item at a time.
    #[inline(always)]
    fn sum_items(&self, count: usize, mut term: impl FnMut(Index<Self>) -> Self::Real) -> Self::Real {
        self.sum_batches(
            count,
            #[inline(always)]
            |first, length| {
                let mut total = self.constant(0.0);
                for offset in 0..length {
                    total = total + term(first + offset);
                }
                total
            },
        )
    }
}

/// Work for one walker in one block, written once for both back ends.
pub trait Kernel: Send + Sync + 'static {
    /// Whether its steps mostly wait for each other. The CPU may then run two tiles at once, for a longer build.
    const IS_CHAINED: bool = false;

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
    /// How many items it sums by [`Walker::sum_batches`].
    pub items: usize,
    /// How many loop iterations it makes in all, if that can be tens of thousands.
    pub iterations: usize,
}

impl Default for Needs {
    fn default() -> Self {
        Self { sums: 0, operations: 300, items: 0, iterations: 0 }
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
