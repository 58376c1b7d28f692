//! Any network of reactions with delays, counted in a population of cells (Cortez, Hong, Choi, Kim and Josić).
//!
//! Between two frames each reaction completes a Poisson number of times, whose mean is its hazard
//! convolved with its delay law. A walker is a whole state: the shared parameters and the
//! population laws, held on the CPU, and a record per cell, held on the device.

mod balance;
mod check;
mod climb;
mod coarseness;
pub mod convolution;
mod counts;
mod data;
mod equation;
mod estimates;
mod explain;
mod fit;
mod flows;
mod gillespie;
mod guide;
mod job;
mod joint;
mod kernels;
mod lattice;
mod likelihood;
mod means;
mod model;
mod model_file;
mod options;
mod peaks;
mod positions;
mod reaction;
mod search;
mod shared_rates;
mod simplex;
mod simulate;
mod survey;
mod team;
mod warm_up;

pub use check::{Check, Trajectory};
pub use coarseness::Coarseness;
pub use estimates::Estimates;
pub use fit::{NetworkFit, Split};
pub use job::NetworkJob;
pub use model_file::Network;
pub use options::{Likelihood, Options};
pub use simulate::{Simulated, Simulation};
