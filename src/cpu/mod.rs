//! Runs kernels on SIMD lanes and threads.

mod lanes;
mod schedule;
mod tile;

pub use lanes::Lanes;
pub use schedule::{Cpu, describe};
pub use tile::{LaneKernel, Tile, TileKernel, TileWalker};
