//! The files of what follows from fits of cells.

use serde_json::{Map, Value, json};

use super::Folder;
use super::tables::CsvFile;
use crate::cells::analysis::{Analysis, Correlation, Refit, Trajectory};
use crate::cells::paper::Number;
use crate::diagnostics::Spread;
use crate::error::Result;

/// What [`write_paper_numbers`] writes.
pub const PAPER_FILES: &[&str] = &["figures.csv", "figures.html"];

/// The part of `run.json` that is particular to cells.
pub(super) fn findings(analysis: &Analysis) -> Value {
    let population: Map<_, _> =
        analysis.new_cells.spreads().map(|(name, spread)| (name.into(), json!(spread))).collect();
    let of_refit = |Refit { change, posterior }: &Refit| {
        let by_name = |of: fn(Spread) -> f64| {
            let named = posterior.quantities.iter().zip(&posterior.summaries);
            Value::from_iter(named.map(|(quantity, summary)| (&quantity.name, of(summary.spread))))
        };
        json!({
            "change": change.to_string(),
            "converged": posterior.verdict.converged,
            "means": by_name(|spread| spread.mean),
            "medians": by_name(|spread| spread.q50),
        })
    };
    json!({
        "fit_check": analysis.check,
        "undetermined": analysis.undetermined,
        "population": population,
        "refits": Vec::from_iter(analysis.refits.iter().map(of_refit)),
        "hold_out": analysis.hold_out,
    })
}

/// Writes `population.csv`, with a row for each cell drawn from the laws.
pub(super) fn write_new_cells(folder: &Folder, parameters: &[&str], rows: &[Vec<f64>]) -> Result<()> {
    CsvFile::write(&folder.stage("population.csv"), parameters, |file| {
        rows.iter().try_for_each(|row| numbers_to_end(file, row.iter().copied()))
    })
}

pub(super) fn write_analysis(folder: &Folder, names: &[String], analysis: &Analysis) -> Result<()> {
    write_new_cells(folder, &analysis.new_cells.names, &analysis.new_cells.rows)?;
    let header = "first,second,of_means,mean,q05,q95,population_q05,population_q95";
    CsvFile::write(&folder.stage("correlations.csv"), header.split(','), |file| {
        analysis.correlations.iter().try_for_each(|Correlation { names, of_means, among_cells, in_population }| {
            names.iter().try_for_each(|name| file.text(name))?;
            let intervals = [among_cells, in_population].into_iter().flat_map(|spread| [spread.q05, spread.q95]);
            numbers_to_end(file, [*of_means, among_cells.mean].into_iter().chain(intervals))
        })
    })?;
    CsvFile::write(&folder.stage("trajectories.csv"), ["cell", "time", "observed", "mean", "q05", "q95"], |file| {
        analysis.check.trajectories.iter().try_for_each(|&Trajectory { cell, time, observed, predicted }| {
            file.text(&names[cell])?;
            numbers_to_end(file, [time, observed, predicted.mean, predicted.q05, predicted.q95])
        })
    })?;
    if analysis.refits.is_empty() {
        return Ok(());
    }
    CsvFile::write(&folder.stage("refits.csv"), ["change", "converged", "name", "mean", "sd", "q05", "q95"], |file| {
        analysis.refits.iter().try_for_each(|Refit { change, posterior }| {
            posterior.quantities.iter().zip(&posterior.summaries).try_for_each(|(quantity, summary)| {
                let labels = [change.to_string(), posterior.verdict.converged.to_string(), quantity.name.clone()];
                labels.iter().try_for_each(|label| file.text(label))?;
                numbers_to_end(file, [summary.spread.mean, summary.spread.sd, summary.spread.q05, summary.spread.q95])
            })
        })
    })
}

/// Writes the numbers behind the paper's figures.
pub fn write_paper_numbers(folder: &Folder, numbers: &[Number]) -> Result<()> {
    CsvFile::write(&folder.stage("figures.csv"), ["figure", "case", "quantity", "converged", "value"], |file| {
        numbers.iter().try_for_each(|Number { figure, case, quantity, converged, value }| {
            [figure, case, quantity, &converged.to_string()].into_iter().try_for_each(|text| file.text(text))?;
            numbers_to_end(file, [*value])
        })
    })
}

/// Ends a row with numbers, to the precision that kernels have.
pub(super) fn numbers_to_end(file: &mut CsvFile, numbers: impl IntoIterator<Item = f64>) -> csv::Result<()> {
    file.numbers(numbers.into_iter().map(|number| number as f32))?;
    file.end_row()
}
