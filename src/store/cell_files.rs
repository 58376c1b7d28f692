//! The files of a fit of cells, and of a simulation of cells.

use rayon::prelude::*;

use super::cell_analysis::{findings, write_analysis};
use super::tables::{CsvFile, write_summary};
use super::zarr::Zarr;
use super::{Folder, RunRecord, SetAside};
use crate::cells::analysis::Analysis;
use crate::cells::{CellTruth, CellsFit, Simulated};
use crate::diagnostics::Spread;
use crate::error::Result;

/// What [`write_simulated_cells`] writes.
pub const SIMULATED_CELL_FILES: &[&str] = &["traces.csv", "death_rates.csv", "truth.csv", "simulation.json"];

/// Writes a fit of the cells with these `names`.
pub fn write_cells_fit(
    folder: &Folder,
    record: &RunRecord,
    names: &[String],
    fit: &CellsFit,
    analysis: &Analysis,
) -> Result<()> {
    write_summary(&folder.stage("summary.csv"), &fit.posterior)?;
    let cells = &fit.cells;
    write_cell_estimates(folder, names, &cells.names(), &analysis.spreads)?;
    let (kept, over_cells) =
        ((cells.walkers(), &cells.sweeps()[..]), |parameter, draw| cells.over_cells(parameter, draw));
    let (draws, tables) = rayon::join(
        || {
            Zarr::write(&folder.stage("posterior.zarr"), &fit.posterior, |zarr| {
                write_cell_draws(zarr, names, &cells.drawn(), kept, over_cells)
            })
        },
        || write_analysis(folder, names, analysis),
    );
    draws.and(tables)?;
    record.write(&folder.stage("run.json"), &fit.posterior, findings(analysis))
}

pub(super) fn write_cell_estimates(
    folder: &Folder,
    names: &[String],
    parameters: &[&str],
    spreads: &[Vec<Spread>],
) -> Result<()> {
    let columns = parameters.iter().flat_map(|name| ["mean", "sd", "q05", "q95"].map(|kind| format!("{name}_{kind}")));
    let header = ["cell".to_owned()].into_iter().chain(columns);
    CsvFile::write_long(&folder.stage("cells.csv"), header, names.len(), |file, cell| {
        file.text(&names[cell])?;
        let numbers = spreads[cell].iter().flat_map(|spread| [spread.mean, spread.sd, spread.q05, spread.q95]);
        file.numbers(numbers.map(|number| number as f32))?;
        file.end_row()
    })
}

/// Cells keep fewer draws than the population, so they have a group of their own.
///
/// `over_cells` gives one of the `parameters` in one draw, and draws are ordered by walker and then by sweep.
pub(super) fn write_cell_draws<Values: Iterator<Item = f32>>(
    zarr: &Zarr<'_>,
    names: &[String],
    parameters: &[&str],
    (walkers, sweeps): (&[usize], &[usize]),
    over_cells: impl Fn(usize, usize) -> Values + Sync,
) -> Result<()> {
    // These take 128 MiB. Beyond that, the first cells stand for all.
    const MOST_VALUES: usize = 1 << 25;
    let names = &names[..names.len().min(MOST_VALUES / (parameters.len() * walkers.len() * sweeps.len()))];
    zarr.draws_group("posterior_cells", walkers, sweeps)?;
    zarr.array("posterior_cells/cell", &[("cell", names.len())], names.to_vec())?;
    let dimensions = [("chain", walkers.len()), ("draw", sweeps.len()), ("cell", names.len())];
    parameters.iter().enumerate().try_for_each(|(parameter, name)| {
        zarr.array_in_parts(&format!("posterior_cells/{name}"), &dimensions, |part| {
            let draws = part.start * sweeps.len()..part.end * sweeps.len();
            draws.into_par_iter().flat_map_iter(|draw| over_cells(parameter, draw).take(names.len())).collect()
        })
    })
}

/// Writes traces and death rates that `lagwalk cells` reads, the true values, and the `settings`.
pub fn write_simulated_cells(
    folder: Folder,
    settings: &serde_json::Value,
    simulated: &Simulated,
) -> Result<Option<SetAside>> {
    let Simulated { traces, truth } = simulated;
    let names = || traces.names().iter().map(String::as_str);
    CsvFile::write(&folder.stage("traces.csv"), ["time"].into_iter().chain(names()), |file| {
        traces.of(0).iter().enumerate().try_for_each(|(frame, first)| {
            // As f32, three steps of 0.1 print as 0.3.
            file.numbers([first.time as f32])?;
            file.numbers((0..traces.cells()).map(|cell| traces.of(cell)[frame].value as f32))?;
            file.end_row()
        })
    })?;
    let write_cells = |file_name, header: &[&str]| {
        CsvFile::write(&folder.stage(file_name), header, |file| {
            names().zip(truth).try_for_each(|(name, cell)| {
                file.text(name)?;
                let CellTruth { death, birth, delay, shape, onset, basal, decay } = *cell;
                let values = [death, birth, delay, delay / shape.sqrt(), shape, onset, basal, decay];
                file.numbers(&values[..header.len() - 1])?;
                file.end_row()
            })
        })
    };
    write_cells("death_rates.csv", &["cell", "death"])?;
    write_cells("truth.csv", &["cell", "death", "birth", "delay", "delay_sd", "shape", "onset", "basal", "decay"])?;
    folder.write("simulation.json", &format!("{settings:#}\n"))?;
    folder.commit()
}
