//! The delayed birth–death model of a cell population (Cortez, Hong, Choi, Kim and Josić).
//!
//! A walker is a whole state: the population laws, held on the CPU, and a record per cell, held
//! on the device. Given a walker's laws its cells are independent, so each cell is a block.

mod counts;
mod data;
pub mod delay;
mod estimates;
mod fit;
mod guide;
mod guide_fit;
mod kernels;
mod likelihood;
mod model;
mod population;
mod simulate;
mod start;
mod sweep;
mod warm_up;

pub use data::Cells;
pub use estimates::CellEstimates;
pub use fit::{CellsFit, CellsJob};
pub use model::{Likelihood, Method, Observation, Options, Prior};
pub use simulate::{CellTruth, DelayLaw, Simulated, Simulation, Variation};
