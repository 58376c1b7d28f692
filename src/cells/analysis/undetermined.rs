//! Finds what the data leave open, so that a prior isn't read as a measurement.

use serde::Serialize;

use crate::cells::fit::Reported;
use crate::cells::imaging::Knob;
use crate::cells::shared::Axis;
use crate::cells::{CellsFit, CellsJob, Pooling};
use crate::diagnostics::{Spread, mean_and_variance};
use crate::math::median;

/// A 90% interval whose ends differ by more than this factor is no measurement.
const WIDEST_FACTOR: f64 = 3.0;
/// The weak prior on a cv spans a factor of 27.
const WIDEST_CV_FACTOR: f64 = 4.0;
/// Above this share of the variance between cells, a cell's own trace adds little to the population law.
const MOST_UNCERTAINTY: f64 = 0.5;

/// Something that the data don't determine.
#[derive(Clone, Debug, Serialize)]
pub struct Undetermined {
    /// A row of the summary, or a parameter of single cells.
    pub name: String,
    /// How that shows.
    pub reason: String,
}

impl Undetermined {
    pub(super) fn all(job: &CellsJob, fit: &CellsFit, spreads: &[Vec<Spread>]) -> Vec<Self> {
        let posterior = &fit.posterior;
        let of_quantity = |(index, reported): (usize, Reported)| {
            let widest = match reported {
                Reported::Shared(Axis::Cv(_)) => WIDEST_CV_FACTOR,
                // Noise that is too small to measure does no harm.
                Reported::Shared(Axis::Knob(knob)) if knob != Knob::Scale => return None,
                _ => WIDEST_FACTOR,
            };
            let factor = posterior.summaries[index].spread.q95 / posterior.summaries[index].spread.q05;
            let reason = format!("its 90% interval spans a factor of {factor:.0}, so the prior sets much of it");
            (factor > widest).then(|| Self { name: posterior.quantities[index].name.clone(), reason })
        };
        let of_cells = |(parameter, name): (usize, &str)| {
            let of_each = |of: fn(&Spread) -> f64| Vec::from_iter(spreads.iter().map(|cell| of(&cell[parameter])));
            let factor = median(of_each(|spread| spread.q95 / spread.q05));
            let within = mean_and_variance(&of_each(|spread| spread.sd.powi(2))).0;
            let between = mean_and_variance(&of_each(|spread| spread.mean)).1;
            let has_laws = job.options().pooling == Pooling::Hierarchical && spreads.len() > 3;
            let reason = if factor > WIDEST_FACTOR {
                format!("a typical cell's 90% interval spans a factor of {factor:.0}")
            } else if has_laws && within > MOST_UNCERTAINTY * (within + between) {
                "the estimates mostly repeat the population law".into()
            } else {
                return None;
            };
            Some(Self { name: format!("{name} in single cells"), reason })
        };
        let quantities = job.reported().into_iter().enumerate().filter_map(of_quantity);
        quantities.chain(fit.cells.drawn().into_iter().enumerate().filter_map(of_cells)).collect()
    }
}
