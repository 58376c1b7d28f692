//! The delayed birth–death model of a cell population (Cortez, Hong, Choi, Kim and Josić).
//!
//! A walker is a whole state: the population laws and the imaging, held on the CPU, and a record
//! per cell, held on the device. Given the former its cells are independent, so each cell is a block.

pub mod analysis;
mod baseline;
mod conditional;
mod counts;
mod data;
pub mod delay;
mod estimates;
mod filter;
mod fit;
mod forecast;
mod gain_chain;
mod guide;
mod guide_fit;
mod imaging;
mod jitter;
mod job;
mod joint;
mod kernels;
mod likelihood;
mod looks_exact;
mod model;
mod moments;
mod newton;
mod offers;
mod options;
pub mod paper;
pub(crate) mod population;
mod positions;
pub(crate) mod priors;
pub mod production;
mod ridge;
mod settle;
mod shared;
mod simulate;
mod start;
mod survey;
mod sweep;
mod warm_up;

pub use data::Cells;
pub use estimates::CellEstimates;
pub use fit::CellsFit;
pub use job::CellsJob;
pub use options::{Course, DelayLaw, Extra, Likelihood, Method, Observation, Options, Pooling, Prior, Setting};
pub use simulate::{CellTruth, Microscope, Simulated, SimulatedDelay, Simulation, Variation};
