//! Writes results.

mod cell_files;
mod comparison;
mod folder;
mod plate_files;
mod run_record;
mod sample_files;
mod tables;
mod zarr;

pub use cell_files::{SIMULATED_CELL_FILES, write_cells_fit, write_simulated_cells};
pub use comparison::{Contrast, write_comparison};
pub use folder::{FIT_FILES, Folder};
pub use plate_files::print_readings;
pub use run_record::RunRecord;
pub use sample_files::write_sampled;
