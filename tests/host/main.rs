//! Tests that need no GPU.

mod bench;
mod cell_analyses;
mod clusters;
mod command_line;
mod diagnostics;
#[cfg(target_os = "linux")]
mod drivers;
mod fluorescence;
mod memory;
mod merging;
mod model_files;
#[cfg(feature = "mpi")]
mod mpi;
mod network;
mod plate;
mod plate_likelihoods;
mod plate_readers;
mod properties;
mod resuming;
mod shader_limits;
mod simulator;
#[path = "../support/mod.rs"]
mod support;
mod trace_tables;
mod workbooks;
