//! Writes results.

mod cell_analysis;
mod cell_files;
mod comparison;
mod folder;
mod likeness;
mod manifest;
mod merge;
mod merged_files;
mod network_files;
mod plate_files;
mod resumption;
mod run_record;
mod sample_files;
mod saved_fit;
mod saved_table;
mod tables;
mod zarr;

pub use cell_analysis::{PAPER_FILES, write_paper_numbers};
pub use cell_files::{SIMULATED_CELL_FILES, write_cells_fit, write_simulated_cells};
pub use comparison::{COMPARISON_FILES, Contrast, write_comparison, write_comparison_folder};
pub use folder::{FIT_FILES, Folder, SetAside};
pub use merge::Merged;
pub use merged_files::write_merged;
pub use network_files::{SIMULATED_NETWORK_FILES, write_network_fit, write_simulated_network};
pub use plate_files::{SIMULATED_PLATE_FILES, contrasts_of, print_readings, write_plate_fit, write_simulated_plate};
pub use resumption::Resumption;
pub use run_record::RunRecord;
pub use sample_files::write_sampled;
pub use saved_fit::{Chains, Estimate, SavedFit};
pub use saved_table::{SavedRow, SavedTable};
