//! What follows from a fit of cells: whether the model describes the data, and what it predicts.

mod check;
mod correlations;
mod divergence;
mod hold_out;
mod new_cells;
mod refits;
mod replicate;
mod undetermined;

pub use check::{Check, Symptom, Trajectory};
pub use correlations::{Correlation, pearson};
pub use divergence::kl_divergence;
pub use hold_out::HoldOut;
pub use new_cells::NewCells;
pub use refits::{Change, Refit};

use super::{CellsFit, CellsJob};
use crate::diagnostics::{Spread, Undetermined};
use crate::math::random::{Purpose, Seed, Stream};

/// All that is worked out after a fit.
#[derive(Clone, Debug)]
pub struct Analysis {
    /// For each cell, the spread of each parameter.
    pub spreads: Vec<Vec<Spread>>,
    /// Whether the model describes the data.
    pub check: Check,
    /// Cells that the population might produce next.
    pub new_cells: NewCells,
    /// Each pair of parameters, across cells.
    pub correlations: Vec<Correlation>,
    /// What the data leave open.
    pub undetermined: Vec<Undetermined>,
    /// Fits of changed data, if any were made.
    pub refits: Vec<Refit>,
    /// The forecast of frames that the fit didn't see, if there are any.
    pub hold_out: Option<HoldOut>,
}

impl Analysis {
    /// The analyses that need no other fit and no other data.
    pub fn new(job: &CellsJob, fit: &CellsFit, seed: Seed) -> Self {
        let ((spreads, new_cells), check) =
            rayon::join(|| (fit.cells.spreads(), NewCells::new(job, fit, seed)), || Check::new(job, &fit.cells, seed));
        Self {
            correlations: Correlation::all(job, &fit.cells, &spreads, seed),
            undetermined: undetermined::undetermined(job, fit, &spreads),
            spreads,
            check,
            new_cells,
            refits: Vec::new(),
            hold_out: None,
        }
    }
}

/// What an analysis draws random numbers for.
#[derive(Clone, Copy)]
enum Use {
    Replicates = 100,
    NewCells,
    Correlations,
    Refits,
}

impl Use {
    /// A stream that no simulation with the same seed has.
    fn stream(self, seed: Seed, item: usize) -> Stream {
        seed.stream(Purpose::Simulation, self as u64, item)
    }
}

/// At most `most` of this many `cells`, evenly spaced.
fn some_cells(cells: usize, most: usize) -> Vec<usize> {
    (0..cells).step_by(cells.div_ceil(most)).collect()
}
