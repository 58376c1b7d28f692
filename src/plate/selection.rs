//! Which wells a fit uses, and in what role.

use std::str::FromStr;
use std::time::Duration;

use serde::Serialize;

use super::{Exclusion, Variables};
use crate::error::{Error, Result};
use crate::input::{Entry, PlateMap, Well, listed};

/// The wells whose entry in a column of the plate map is a given value.
#[derive(Clone, Debug, Serialize)]
pub struct Condition {
    column: String,
    value: String,
}

impl FromStr for Condition {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let (column, value) = text.split_once('=').ok_or("write it as COLUMN=VALUE")?;
        Ok(Self { column: column.trim().into(), value: value.trim().into() })
    }
}

impl Condition {
    /// The wells that meet it, of which there must be some.
    fn wells(&self, map: &PlateMap) -> Result<Vec<Well>> {
        let column = map.column(&self.column)?;
        let meets = |&well: &Well| map.entry(well, column).map_or(self.value.is_empty(), |entry| entry.is(&self.value));
        let wells: Vec<Well> = map.wells().filter(meets).collect();
        if wells.is_empty() {
            let found = listed(distinct(map, map.wells(), column).into_iter().map(text_of));
            return Err(map.source.place().error(format!("no well has {}={}; found {found}", self.column, self.value)));
        }
        Ok(wells)
    }
}

/// The user's choice of wells and times.
#[derive(Clone, Debug, Default, clap::Args, Serialize)]
pub struct Selection {
    /// Fit only these wells. Repeat it to narrow them further. Controls stay
    #[arg(long = "where", value_name = "COLUMN=VALUE")]
    pub conditions: Vec<Condition>,
    /// Fit the wells with each value of this column apart, on one window, and compare them
    #[arg(long, value_name = "COLUMN")]
    pub by: Option<String>,
    /// Wells that differ in this column are replicates
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    pub pool: Vec<String>,
    /// The wells with medium alone
    #[arg(long, value_name = "COLUMN=VALUE")]
    pub blank: Vec<Condition>,
    /// The density that medium alone reads as [default: from the blank wells, or else estimated]
    #[arg(long, value_name = "NUMBER", allow_negative_numbers = true)]
    pub blank_density: Option<f64>,
    /// The wells with cells that have no reporter
    #[arg(long, value_name = "COLUMN=VALUE")]
    pub autofluorescence: Vec<Condition>,
    /// Leave out these wells, as in A1,B2
    #[arg(long, value_name = "WELLS", value_delimiter = ',')]
    pub exclude: Vec<Well>,
    /// The start of the window, such as 2h [default: from the growth curves]
    #[arg(long, value_name = "TIME", value_parser = hours)]
    pub from: Option<f64>,
    /// The end of the window [default: from the growth curves]
    #[arg(long, value_name = "TIME", value_parser = hours)]
    pub until: Option<f64>,
}

/// Reads a duration such as `90min` or `1.5h`, in hours.
pub fn hours(text: &str) -> std::result::Result<f64, humantime::DurationError> {
    humantime::parse_duration(text).map(|time: Duration| time.as_secs_f64() / 3600.0)
}

/// A well to be fitted, with what the map says of it.
#[derive(Clone, Debug)]
pub(super) struct Sample {
    pub well: Well,
    /// One for each of the circuit's inducers.
    pub doses: Vec<f64>,
    /// One for each of the circuit's groups.
    pub labels: Vec<String>,
    /// Its value in the column of `--by`.
    pub compared: Option<String>,
}

/// The wells, sorted by role.
pub(super) struct Roles {
    pub samples: Vec<Sample>,
    pub blanks: Vec<Well>,
    pub dark_controls: Vec<Well>,
    /// For each inducer, the unit written with its doses, or else its column's name.
    pub dose_units: Vec<String>,
    pub exclusions: Vec<Exclusion>,
}

impl Selection {
    pub(super) fn roles(&self, map: &PlateMap, variables: &Variables) -> Result<Roles> {
        let meeting =
            |conditions: &[Condition]| conditions.iter().map(|one| one.wells(map)).collect::<Result<Vec<_>>>();
        let (blanks, dark_controls) = (meeting(&self.blank)?.concat(), meeting(&self.autofluorescence)?.concat());
        let wanted = meeting(&self.conditions)?;
        let mut roles =
            Roles { samples: vec![], blanks: vec![], dark_controls: vec![], dose_units: vec![], exclusions: vec![] };
        let mut chosen = Vec::new();
        for well in map.wells() {
            if self.exclude.contains(&well) {
                roles.exclusions.push(Exclusion::of_well(well, "named by --exclude"));
            } else if blanks.contains(&well) {
                roles.blanks.push(well);
            } else if dark_controls.contains(&well) {
                roles.dark_controls.push(well);
            } else if wanted.iter().all(|wells| wells.contains(&well)) {
                chosen.push(well);
            } else {
                roles.exclusions.push(Exclusion::of_well(well, "not chosen by --where"));
            }
        }
        if chosen.is_empty() {
            return Err(Error::Usage("no well meets every --where and is neither a control nor excluded".into()));
        }

        let columns = |names: &[String]| names.iter().map(|name| map.column(name)).collect::<Result<Vec<_>>>();
        let (inducers, groups) = (columns(&variables.inducers)?, columns(&variables.groups)?);
        let by = self.by.as_deref().map(|name| map.column(name)).transpose()?;
        let required = |well: Well, column: usize| {
            map.entry(well, column).ok_or_else(|| {
                let name = &map.columns[column];
                map.source.place().error(format!("{well} has no {name}; fill it in, or {LEAVE_OUT}"))
            })
        };
        // Entries that agree, such as 1 and 1.0, get one spelling.
        let label = |well: Well, column: usize| {
            let entry = required(well, column)?;
            let first =
                chosen.iter().filter_map(|&other| map.entry(other, column)).find(|other| other.agrees_with(entry));
            Ok(first.unwrap_or(entry).text.clone())
        };
        roles.dose_units = vec![String::new(); inducers.len()];
        for &well in &chosen {
            let doses =
                inducers.iter().zip(&mut roles.dose_units).map(|(&column, unit)| dose(required(well, column)?, unit));
            roles.samples.push(Sample {
                well,
                doses: doses.collect::<Result<_>>()?,
                labels: groups.iter().map(|&column| label(well, column)).collect::<Result<_>>()?,
                compared: by.map(|column| label(well, column)).transpose()?,
            });
        }
        for (unit, &column) in roles.dose_units.iter_mut().zip(&inducers).filter(|(unit, _)| unit.is_empty()) {
            unit.clone_from(&map.columns[column]);
        }
        check_replicates(map, &roles.samples, &[inducers, groups, columns(&self.pool)?].concat())?;
        Ok(roles)
    }
}

const LEAVE_OUT: &str = "set the well aside with --blank, --where or --exclude";

/// Reads a dose, whose unit must be the `unit` of those before it.
fn dose(entry: &Entry, unit: &mut String) -> Result<f64> {
    let (amount, written) =
        entry.amount().map_err(|error| Error::Usage(format!("{error}; give a dose, or {LEAVE_OUT}")))?;
    if amount < 0.0 {
        return Err(entry.place().error("a dose can't be negative"));
    } else if amount > 0.0 && !written.is_empty() && unit.is_empty() {
        *unit = written.into();
    } else if amount > 0.0 && !written.is_empty() && written != unit {
        return Err(entry.place().error(format!("this dose is in {written}, and others are in {unit}; use one unit")));
    }
    Ok(amount)
}

/// Wells that are fitted together may differ only in the `explained` columns.
fn check_replicates(map: &PlateMap, samples: &[Sample], explained: &[usize]) -> Result<()> {
    for column in (0..map.columns.len()).filter(|column| !explained.contains(column)) {
        for (position, first) in samples.iter().enumerate() {
            let together = samples.iter().filter(|sample| sample.compared == first.compared).map(|sample| sample.well);
            if samples[..position].iter().any(|earlier| earlier.compared == first.compared) {
                continue;
            }
            let values = distinct(map, together, column);
            if values.len() > 1 {
                let name = &map.columns[column];
                return Err(map.source.place().error(format!(
                    "the chosen wells differ in {name}: {}. Choose one with --where {name}=VALUE, compare them with \
                     --by {name}, or say that they are replicates with --pool {name}",
                    listed(values.into_iter().map(text_of))
                )));
            }
        }
    }
    Ok(())
}

fn distinct(map: &PlateMap, wells: impl Iterator<Item = Well>, column: usize) -> Vec<Option<&Entry>> {
    let mut found: Vec<Option<&Entry>> = Vec::new();
    for entry in wells.map(|well| map.entry(well, column)) {
        let agrees = |known: &Option<&Entry>| {
            known.zip(entry).map_or(known.is_none() && entry.is_none(), |(a, b)| a.agrees_with(b))
        };
        if !found.iter().any(agrees) {
            found.push(entry);
        }
    }
    found
}

fn text_of(entry: Option<&Entry>) -> &str {
    entry.map_or("", |entry| &entry.text)
}
