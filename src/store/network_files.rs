//! The files of a fit of a network, and of a simulation of one.

use serde_json::{Map, Value, json};

use super::cell_analysis::{numbers_to_end, write_new_cells};
use super::cell_files::{write_cell_draws, write_cell_estimates};
use super::tables::{CsvFile, write_summary};
use super::zarr::Zarr;
use super::{Folder, RunRecord, SetAside};
use crate::diagnostics::Spread;
use crate::error::Result;
use crate::network::{Check, Coarseness, NetworkFit, NetworkJob, Simulated, Trajectory};

/// What [`write_simulated_network`] writes.
pub const SIMULATED_NETWORK_FILES: &[&str] = &["traces.csv", "truth.csv", "simulation.json"];

/// Writes the fit of `job`, with what its checks found.
pub fn write_network_fit(
    folder: &Folder,
    record: &RunRecord,
    job: &NetworkJob,
    fit @ NetworkFit { posterior, cells, modes, split }: &NetworkFit,
    (check, coarseness): (&Check, &Coarseness),
) -> Result<()> {
    let (traces, names) = (job.traces(), Vec::from_iter(cells.names.iter().map(String::as_str)));
    write_summary(&folder.stage("summary.csv"), posterior)?;
    Zarr::write(&folder.stage("posterior.zarr"), posterior, |zarr| {
        let (kept, over_cells) =
            ((&cells.walkers[..], cells.sweeps()), |parameter, draw| cells.over_cells(parameter, draw));
        if names.is_empty() { Ok(()) } else { write_cell_draws(zarr, traces[0].names(), &names, kept, over_cells) }
    })?;
    let new_cells = fit.new_cells(record.settings.seed);
    if !names.is_empty() {
        write_cell_estimates(folder, traces[0].names(), &names, &cells.spreads())?;
        write_new_cells(folder, &names, &new_cells)?;
    }
    let header = ["cell", "species", "time", "observed", "mean", "q05", "q95"];
    CsvFile::write(&folder.stage("trajectories.csv"), header, |file| {
        check.trajectories.iter().try_for_each(|&Trajectory { cell, species, frame, predicted }| {
            file.text(&traces[0].names()[cell])?;
            file.text(&job.network().species()[species])?;
            let frame = traces[species].of(cell)[frame];
            numbers_to_end(file, [frame.time, frame.value, predicted.mean, predicted.q05, predicted.q95])
        })
    })?;

    let spread = |column: usize| json!(Spread::of(&mut Vec::from_iter(new_cells.iter().map(|row| row[column]))));
    let population: Map<_, _> = names.iter().enumerate().map(|(column, &name)| (name.into(), spread(column))).collect();
    let findings = json!({
        "fit_check": check,
        "frames": coarseness,
        "undetermined": fit.undetermined(),
        "population": population,
        "modes": modes,
    });
    record.write_with_sweeps(&folder.stage("run.json"), posterior, findings, Some(json!(split)))
}

/// Writes traces that `lagwalk network` reads, each cell's true values, and the `settings`.
pub fn write_simulated_network(
    folder: Folder,
    settings: &Value,
    species: &[String],
    simulated: &Simulated,
) -> Result<Option<SetAside>> {
    let Simulated { traces, names, cells } = simulated;
    let header = |first: &[&str], rest: &[String]| {
        Vec::from_iter(first.iter().map(|&name| name.to_owned()).chain(rest.to_vec()))
    };
    CsvFile::write(&folder.stage("traces.csv"), header(&["cell", "time"], species), |file| {
        traces[0].names().iter().enumerate().try_for_each(|(cell, name)| {
            traces[0].of(cell).iter().enumerate().try_for_each(|(frame, first)| {
                file.text(name)?;
                // As f32, three steps of 0.1 print as 0.3.
                file.numbers([first.time as f32])?;
                file.numbers(traces.iter().map(|traces| traces.of(cell)[frame].value as u32))?;
                file.end_row()
            })
        })
    })?;
    CsvFile::write(&folder.stage("truth.csv"), header(&["cell"], names), |file| {
        traces[0].names().iter().zip(cells).try_for_each(|(name, values)| {
            file.text(name)?;
            file.numbers(values)?;
            file.end_row()
        })
    })?;
    folder.write("simulation.json", &format!("{settings:#}\n"))?;
    folder.commit()
}
