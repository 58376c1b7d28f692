//! Runs kernels on SIMD lanes and threads.

mod lanes;
mod schedule;
mod tile;
mod twin;

pub use lanes::Lanes;
pub use schedule::{Cpu, describe};
pub use tile::{LaneKernel, Tile, TileKernel, TileWalker};
pub use twin::Twin;
