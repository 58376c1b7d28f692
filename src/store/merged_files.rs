//! The files of merged runs.

use std::fs;

use serde_json::{Value, json};

use super::run_record::convergence;
use super::tables::{CsvFile, write_summary};
use super::zarr::Zarr;
use super::{FIT_FILES, Folder, Merged, SavedFit};
use crate::error::{Error, Result};
use crate::input::{Headed, Table};

/// Writes the joined summary, draws and cells. The other tables and the findings are the spokesman's.
pub fn write_merged(folder: &Folder, merged: &Merged, arguments: Vec<String>) -> Result<()> {
    let (Merged { runs, posterior, rhat_across_runs }, spokesman) = (merged, merged.spokesman());
    for &file in FIT_FILES.iter().filter(|file| file.ends_with(".csv") && spokesman.holds(file)) {
        match file {
            "summary.csv" => write_summary(&folder.stage(file), posterior)?,
            "cells.csv" => write_cells(folder, runs)?,
            _ => _ = fs::copy(spokesman.path.join(file), folder.stage(file)).map_err(Error::writing(file.as_ref()))?,
        }
    }
    Zarr::write(&folder.stage("posterior.zarr"), posterior, |_| Ok(()))?;

    let of_run = |SavedFit { path, run }: &SavedFit| {
        let (path, converged) = (path.display().to_string(), &run["convergence"]["converged"]);
        json!({ "path": path, "seed": run["seed"], "device": run["device"], "converged": converged })
    };
    let names = posterior.quantities.iter().map(|quantity| &quantity.name);
    let mut record = spokesman.run.clone();
    record["settings"]["walkers"] = posterior.draws.layout().walkers().into();
    record["settings"]["ensembles"] = posterior.draws.layout().ensembles().into();
    record["timings"] = json!({ "warm_up_s": posterior.warm_up_seconds, "sampling_s": posterior.sampling_seconds });
    record["convergence"] = convergence(posterior);
    record["merged"] = json!({
        "arguments": arguments,
        "runs": Value::from_iter(runs.iter().map(of_run)),
        "findings_of": spokesman.path.display().to_string(),
        "rhat_across_runs": Value::from_iter(names.zip(rhat_across_runs.iter().copied())),
    });
    let path = folder.stage("run.json");
    fs::write(&path, format!("{record:#}\n")).map_err(Error::writing(&path))
}

/// Pools each cell's means and variances, and averages its quantiles, which all estimate the same number.
fn write_cells(folder: &Folder, runs: &[SavedFit]) -> Result<()> {
    let first = Table::read(&runs[0].path.join("cells.csv"))?;
    let first = Headed::new(&first)?;
    let (width, is_sd) = (first.width - 1, Vec::from_iter((1..first.width).map(|at| first.name(at).ends_with("_sd"))));
    let mut pooled = vec![0.0_f64; first.rows() * width];
    for (earlier, run) in runs.iter().enumerate() {
        let table = Table::read(&run.path.join("cells.csv"))?;
        let table = Headed::new(&table)?;
        if (table.rows(), table.width) != (first.rows(), first.width) {
            return Err(table.table.source().place().error("has other cells or columns than the first run's"));
        }
        let weight = 1.0 / (earlier + 1) as f64;
        for (line, pooled) in table.body().zip(pooled.chunks_mut(width.max(1))) {
            // Each sd follows its mean, and takes in how far that lay from the earlier runs'.
            let mut gap = 0.0_f64;
            for (column, pooled) in pooled.iter_mut().enumerate() {
                let value = line.required_number(column + 1, "number")?;
                if is_sd[column] {
                    *pooled =
                        ((1.0 - weight) * (pooled.powi(2) + weight * gap.powi(2)) + weight * value.powi(2)).sqrt();
                } else {
                    gap = value - *pooled;
                    *pooled += weight * gap;
                }
            }
        }
    }
    CsvFile::write(&folder.stage("cells.csv"), (0..first.width).map(|column| first.name(column)), |file| {
        first.body().zip(pooled.chunks(width.max(1))).try_for_each(|(line, pooled)| {
            file.text(line.field(0))?;
            file.numbers(pooled.iter().map(|&value| value as f32))?;
            file.end_row()
        })
    })
}
