//! Finds what the data leave open in a fit of cells.

use crate::cells::fit::Reported;
use crate::cells::imaging::Knob;
use crate::cells::shared::Axis;
use crate::cells::{CellsFit, CellsJob, Pooling};
use crate::diagnostics::{Spread, Undetermined, mean_and_variance};
use crate::math::median;

/// Above this share of the variance between cells, a cell's own trace adds little to the population law.
const MOST_UNCERTAINTY: f64 = 0.5;

pub(super) fn undetermined(job: &CellsJob, fit: &CellsFit, spreads: &[Vec<Spread>]) -> Vec<Undetermined> {
    let posterior = &fit.posterior;
    let of_quantity = |(index, reported): (usize, Reported)| {
        let widest = match reported {
            Reported::Shared(Axis::Cv(_)) => Undetermined::WIDEST_CV_FACTOR,
            // Noise that is too small to measure does no harm.
            Reported::Shared(Axis::Knob(knob)) if knob != Knob::Scale => return None,
            _ => Undetermined::WIDEST_FACTOR,
        };
        Undetermined::of_row(&posterior.quantities[index].name, posterior.summaries[index].spread, widest)
    };
    let of_cells = |(parameter, name): (usize, &str)| {
        let of_each = |of: fn(&Spread) -> f64| Vec::from_iter(spreads.iter().map(|cell| of(&cell[parameter])));
        let factor = median(of_each(|spread| spread.q95 / spread.q05));
        let within = mean_and_variance(&of_each(|spread| spread.sd.powi(2))).0;
        let between = mean_and_variance(&of_each(|spread| spread.mean)).1;
        let has_laws = job.options().pooling == Pooling::Hierarchical && spreads.len() > 3;
        let reason = if factor > Undetermined::WIDEST_FACTOR {
            format!("a typical cell's 90% interval spans a factor of {factor:.0}")
        } else if has_laws && within > MOST_UNCERTAINTY * (within + between) {
            "the estimates mostly repeat the population law".into()
        } else {
            return None;
        };
        Some(Undetermined { name: format!("{name} in single cells"), reason })
    };
    let quantities = job.reported().into_iter().enumerate().filter_map(of_quantity);
    quantities.chain(fit.cells.drawn().into_iter().enumerate().filter_map(of_cells)).collect()
}
