//! Reads a result folder back.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use zarrs::array::Array;
use zarrs::filesystem::FilesystemStore;

use super::run_record::FORMAT_VERSION;
use crate::ensemble::Quantity;
use crate::error::{Place, Result};
use crate::input::{Headed, Source, Table};

/// The results of a fit of any kind.
#[derive(Clone, Debug)]
pub struct SavedFit {
    /// The folder.
    pub path: PathBuf,
    /// Its `run.json`.
    pub run: Value,
}

impl SavedFit {
    /// Opens a result folder of this version.
    pub fn open(path: &Path) -> Result<Self> {
        if !path.join("run.json").is_file() {
            return Err(Place::file(path).error("is not a folder of results: it has no run.json"));
        }
        let (source, bytes) = Source::read(&path.join("run.json"))?;
        let run: Value = serde_json::from_slice(&bytes).map_err(|cause| source.place().error(cause))?;
        if run["format_version"] != FORMAT_VERSION {
            let cause =
                format!("has format version {}, and this lagwalk reads {FORMAT_VERSION}", run["format_version"]);
            return Err(source.place().error(cause));
        }
        Ok(Self { path: path.to_owned(), run })
    }

    /// The rows of the summary.
    pub fn quantities(&self) -> Result<Vec<Quantity>> {
        let table = Table::read(&self.path.join("summary.csv"))?;
        let unit = table.line(0).fields().position(|name| name == "unit");
        let unit = unit.ok_or_else(|| table.source().place().error("has no column \"unit\""))?;
        Ok(table
            .lines()
            .skip(1)
            .map(|line| Quantity { name: line.field(0).into(), unit: line.field(unit).into() })
            .collect())
    }

    /// All draws of one of the [`Self::quantities`].
    pub fn draws(&self, name: &str) -> Result<Vec<f64>> {
        let path = self.path.join("posterior.zarr");
        let read = || -> std::result::Result<Vec<f64>, Box<dyn std::error::Error>> {
            let array = Array::open(Arc::new(FilesystemStore::new(&path)?), &format!("/posterior/{name}"))?;
            let draws: Vec<f64> = array.retrieve_array_subset(&array.subset_all())?;
            if draws.is_empty() || draws.iter().any(|draw| draw.is_nan()) {
                Err("some are missing".into())
            } else {
                Ok(draws)
            }
        };
        read().map_err(|cause| Place::file(&path).error(format!("the draws of {name} can't be read: {cause}")))
    }

    /// The draws of each of the population's predictive laws, if the fit has them.
    pub fn population(&self) -> Result<Vec<(String, Vec<f64>)>> {
        let path = self.path.join("population.csv");
        if !path.exists() {
            return Ok(Vec::new());
        }
        let table = Table::read(&path)?;
        let table = Headed::new(&table)?;
        let column = |column| {
            let draws: Result<_> = table.body().map(|line| line.required_number(column, "draw")).collect();
            Ok((table.name(column).to_owned(), draws?))
        };
        (0..table.width).map(column).collect()
    }
}
