//! The files of a fit of a plate, and of a simulated plate.

use std::io::ErrorKind;
use std::path::Path;

use rayon::prelude::*;
use serde_json::{Value, json};

use super::tables::{CsvFile, write_summary};
use super::zarr::Zarr;
use super::{Contrast, Folder, RunRecord, SetAside, write_comparison};
use crate::error::{Error, Result, printable};
use crate::input::Channel;
use crate::plate::{Exclusion, GroupFit, PlateFit, Refit, Simulated, Variables};

/// Writes readings to standard output as CSV. A reader that has seen enough is no error.
pub fn print_readings(channels: &[Channel]) -> Result<()> {
    let is_broken_pipe =
        |cause: &csv::Error| matches!(cause.kind(), csv::ErrorKind::Io(cause) if cause.kind() == ErrorKind::BrokenPipe);
    let plate = channels.iter().any(|channel| channel.plate.is_some()).then_some("plate");
    let columns = READING_COLUMNS.into_iter().chain(plate);
    match CsvFile::write_to(Box::new(std::io::stdout()), columns, |file| reading_rows(file, channels)) {
        Err(cause) if !is_broken_pipe(&cause) => Err(Error::writing(Path::new("standard output"))(cause)),
        _ => Ok(()),
    }
}

const READING_COLUMNS: [&str; 4] = ["well", "channel", "time_s", "value"];

fn reading_rows(file: &mut CsvFile, channels: &[Channel]) -> csv::Result<()> {
    for channel in channels {
        let (name, plate) = (printable(&channel.name), channel.plate.as_ref().map(printable));
        for (well, reading) in channel.wells.iter().flat_map(|(well, all)| all.iter().map(move |one| (well, one))) {
            file.numbers([well])?;
            file.text(&name)?;
            file.numbers([reading.seconds])?;
            match reading.value {
                Ok(value) => file.numbers([value])?,
                Err(marker) => file.text(marker)?,
            }
            plate.iter().try_for_each(|plate| file.text(plate))?;
            file.end_row()?;
        }
    }
    Ok(())
}

/// What [`write_simulated_plate`] writes.
pub const SIMULATED_PLATE_FILES: &[&str] = &["readings.csv", "layout.csv", "truth.csv", "simulation.json"];

/// Writes readings and a plate map that `lagwalk plate` reads, the true values, and the `settings`.
pub fn write_simulated_plate(folder: Folder, settings: &Value, simulated: &Simulated) -> Result<Option<SetAside>> {
    CsvFile::write(&folder.stage("readings.csv"), READING_COLUMNS, |file| reading_rows(file, &simulated.channels))?;
    CsvFile::write(&folder.stage("layout.csv"), &simulated.layout[0], |file| {
        simulated.layout[1..]
            .iter()
            .try_for_each(|row| row.iter().try_for_each(|field| file.text(field)).and_then(|()| file.end_row()))
    })?;
    CsvFile::write(&folder.stage("truth.csv"), ["name", "value"], |file| {
        simulated
            .truth
            .iter()
            .try_for_each(|(name, value)| file.text(name).and(file.numbers([value])).and(file.end_row()))
    })?;
    folder.write("simulation.json", &format!("{settings:#}\n"))?;
    folder.commit()
}

/// Writes a fit of a plate, with the [`contrasts_of`] its groups.
pub fn write_plate_fit(
    folder: &Folder,
    record: &RunRecord,
    variables: &Variables,
    exclusions: &[&Exclusion],
    (fit, contrasts): (&PlateFit, &[Contrast]),
) -> Result<()> {
    write_summary(&folder.stage("summary.csv"), &fit.posterior)?;
    Zarr::write(&folder.stage("posterior.zarr"), &fit.posterior, |_| Ok(()))?;
    write_wells(&folder.stage("wells.csv"), variables, fit)?;
    write_terms(&folder.stage("terms.csv"), fit)?;
    write_responses(&folder.stage("responses.csv"), variables, fit)?;
    write_exclusions(&folder.stage("exclusions.csv"), exclusions)?;
    if !contrasts.is_empty() {
        write_comparison(&folder.stage("comparison.csv"), contrasts)?;
    }
    let problems = fit.groups.iter().flat_map(|group| {
        let label = group.label.as_ref().map_or_default(|label| format!("{label}: "));
        group.fit_check.problems.iter().map(move |problem| format!("{label}{problem}"))
    });
    let findings = json!({
        "fit_check": { "passed": fit.passes_check(), "problems": problems.collect::<Vec<_>>() },
        "groups": fit.groups.iter().map(group_findings).collect::<Vec<_>>(),
    });
    record.write(&folder.stage("run.json"), &fit.posterior, findings)
}

/// Each group against each one before it.
pub fn contrasts_of(groups: &[GroupFit]) -> Vec<Contrast> {
    let pairs =
        (0..groups.len()).flat_map(|first| groups[first + 1..].iter().map(move |second| [&groups[first], second]));
    let compare = |pair: [&GroupFit; 2]| {
        Contrast::of_posteriors(
            pair.map(|group| group.label.as_deref().unwrap_or_default()),
            pair.map(|group| &group.sampled.posterior),
        )
    };
    pairs.collect::<Vec<_>>().into_par_iter().flat_map_iter(compare).collect()
}

fn group_findings(group: &GroupFit) -> Value {
    let refit = |Refit { window, converged, estimates }: &Refit| {
        let estimates = Value::from_iter(estimates.iter().map(|(name, spread)| (name, json!(spread))));
        json!({ "window": window, "converged": converged, "estimates": estimates })
    };
    let posterior = &group.sampled.posterior;
    let middle = posterior.quantities.iter().zip(posterior.draws.series()).map(|(quantity, series)| {
        let mut draws = series.values.to_vec();
        let ends = [0.025, 0.975].map(|share| {
            *draws.select_nth_unstable_by((share * series.values.len() as f64) as usize, f64::total_cmp).1
        });
        (&quantity.name, json!(ends))
    });
    json!({
        "label": group.label,
        "fit_check": group.fit_check,
        "undetermined": group.undetermined,
        "refits": group.refits.iter().map(refit).collect::<Vec<_>>(),
        "window_spread": Value::from_iter(group.window_spread().into_iter().map(|(name, ends)| (name, json!(ends)))),
        "middle_95": Value::from_iter(middle),
        "noise_laws": group.noise_laws,
        "sampler": group.sampled.findings,
    })
}

fn write_wells(path: &Path, variables: &Variables, fit: &PlateFit) -> Result<()> {
    let conditions = variables.inducers.iter().chain(&variables.groups).map(String::as_str);
    let header = ["well", "group", "channel"].into_iter().chain(conditions).chain(["data_term", "hill_term"]);
    CsvFile::write(path, header, |file| {
        for (group, rate) in fit.groups.iter().flat_map(|group| group.rates.iter().map(move |rate| (group, rate))) {
            file.numbers([rate.well])?;
            [group.label.as_deref().unwrap_or_default(), &rate.channel]
                .into_iter()
                .try_for_each(|text| file.text(text))?;
            file.numbers(&rate.doses)?;
            rate.labels.iter().try_for_each(|label| file.text(label))?;
            file.numbers([rate.data as f32, rate.hill as f32])?;
            file.end_row()?;
        }
        Ok(())
    })
}

fn write_terms(path: &Path, fit: &PlateFit) -> Result<()> {
    CsvFile::write(path, ["well", "group", "channel", "time_h", "data_term", "hill_term", "sd"], |file| {
        for (group, term) in fit.groups.iter().flat_map(|group| group.terms.iter().map(move |term| (group, term))) {
            file.numbers([term.well])?;
            file.text(group.label.as_deref().unwrap_or_default())?;
            file.text(&term.channel)?;
            file.numbers([term.hours, term.data, term.hill, term.sd].map(|number| number as f32))?;
            file.end_row()?;
        }
        Ok(())
    })
}

fn write_responses(path: &Path, variables: &Variables, fit: &PlateFit) -> Result<()> {
    let conditions = variables.inducers.iter().chain(&variables.groups).map(String::as_str);
    let header = ["group", "channel", "along"].into_iter().chain(conditions).chain(["q05", "q50", "q95"]);
    CsvFile::write(path, header, |file| {
        for (group, point) in fit.groups.iter().flat_map(|group| group.responses.iter().map(move |one| (group, one))) {
            [group.label.as_deref().unwrap_or_default(), &point.channel, &variables.inducers[point.along]]
                .into_iter()
                .try_for_each(|text| file.text(text))?;
            file.numbers(&point.doses)?;
            point.labels.iter().try_for_each(|label| file.text(label))?;
            file.numbers([point.rate.q05, point.rate.q50, point.rate.q95].map(|rate| rate as f32))?;
            file.end_row()?;
        }
        Ok(())
    })
}

/// A row for each well, and for each single reading, that was left out.
fn write_exclusions(path: &Path, exclusions: &[&Exclusion]) -> Result<()> {
    CsvFile::write(path, ["well", "channel", "time_h", "reason"], |file| {
        for Exclusion { well, channel, hours, reason } in exclusions {
            for time in hours.iter().map(|time| format!("{time:.4}")).chain(hours.is_empty().then(String::new)) {
                file.numbers([well])?;
                [channel.as_deref().unwrap_or_default(), &time, reason]
                    .into_iter()
                    .try_for_each(|text| file.text(text))?;
                file.end_row()?;
            }
        }
        Ok(())
    })
}
