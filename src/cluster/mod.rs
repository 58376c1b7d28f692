//! Shared machines: what a scheduler allots to this process, and the processes that share one fit.

mod allotment;
mod memory;
#[cfg(feature = "mpi")]
mod mpi;
mod ranks;

pub use allotment::{Card, Environment};
pub use memory::require_memory;
pub use ranks::Ranks;
