//! Tests that need no GPU.

mod bench;
mod cell_analyses;
mod clusters;
mod command_line;
mod diagnostics;
#[cfg(target_os = "linux")]
mod drivers;
mod fluorescence;
mod folders;
mod memory;
mod merging;
mod model_files;
#[cfg(feature = "mpi")]
mod mpi;
mod network;
mod number_range;
mod plate;
mod plate_likelihoods;
mod plate_readers;
mod plate_runs;
mod properties;
mod releases;
mod resuming;
mod shader_limits;
mod simulator;
mod summaries;
#[path = "../support/mod.rs"]
mod support;
mod trace_layouts;
mod trace_tables;
mod verdicts;
mod workbooks;
