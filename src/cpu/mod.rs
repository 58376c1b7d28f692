//! Runs kernels on SIMD lanes and threads.

mod lanes;
mod schedule;
mod tile;

pub use lanes::Lanes;
pub use schedule::{Cpu, describe};
pub use tile::{Tile, TileKernel, TileWalker};
