//! Reads a result folder back.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use serde_json::Value;
use zarrs::array::{Array, ArraySubset};
use zarrs::filesystem::FilesystemStore;
use zarrs::group::Group;
use zarrs::storage::ReadableStorageTraits;

use super::SavedTable;
use super::manifest::Manifest;
use super::run_record::FORMAT_VERSION;
use crate::diagnostics::{Spread, Undetermined, mean_and_variance};
use crate::ensemble::Quantity;
use crate::error::{Place, Result};
use crate::input::Source;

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
        if run.get("lagwalk_version").is_none() {
            return Err(source.place().error("was not written by lagwalk"));
        } else if run["format_version"] != FORMAT_VERSION {
            let cause =
                format!("has format version {}, and this lagwalk reads {FORMAT_VERSION}", run["format_version"]);
            return Err(source.place().error(cause));
        }
        Ok(Self { path: path.to_owned(), run })
    }

    /// The number at a JSON `pointer` into the run's record, or NaN.
    pub fn number(&self, pointer: &str) -> f64 {
        self.run.pointer(pointer).and_then(Value::as_f64).unwrap_or(f64::NAN)
    }

    /// The text there, or nothing.
    pub fn text(&self, pointer: &str) -> &str {
        self.run.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    /// The items of the list there, if there is one.
    pub fn list(&self, pointer: &str) -> &[Value] {
        self.run.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    /// The rows of the summary.
    pub fn estimates(&self) -> Vec<Estimate> {
        let estimate = |(name, saved): (&String, &Value)| {
            let [mean, sd, q05, q50, q95, bulk, of_mean, rhat] =
                ["mean", "sd", "q05", "q50", "q95", "ess_bulk", "ess_mean", "rhat"]
                    .map(|key| saved[key].as_f64().unwrap_or(f64::NAN));
            let [unit, array] = ["unit", "array"].map(|key| saved[key].as_str().unwrap_or_default().to_owned());
            Estimate {
                quantity: Quantity { name: name.clone(), unit },
                spread: Spread { mean, sd, q05, q50, q95 },
                ess: bulk.min(of_mean),
                rhat,
                array,
                element: saved["element"].as_u64().unwrap_or(0) as usize,
            }
        };
        self.run["convergence"]["quantities"].as_object().into_iter().flatten().map(estimate).collect()
    }

    /// All draws of each of these [`Self::estimates`].
    pub fn chains(&self, estimates: &[Estimate]) -> Result<Vec<Chains>> {
        let path = self.path.join("posterior.zarr");
        let names = BTreeSet::from_iter(estimates.iter().map(|estimate| &estimate.array));
        let read = |name: &String| -> std::result::Result<Vec<_>, Box<dyn std::error::Error>> {
            let array = Array::open(Arc::new(FilesystemStore::new(&path)?), &format!("/posterior/{name}"))?;
            let values: Vec<f64> = array.retrieve_array_subset(&array.subset_all())?;
            let [walkers, elements] = [0, 2].map(|axis| array.shape().get(axis).map_or(1, |&length| length as usize));
            let own = estimates.iter().enumerate().filter(|(_, estimate)| estimate.array == *name);
            own.map(|(position, estimate)| {
                let values = Vec::from_iter(values.iter().skip(estimate.element).step_by(elements.max(1)).copied());
                // A chunk that is missing reads as NaN.
                let is_whole = estimate.element < elements
                    && !values.is_empty()
                    && (estimate.spread.mean.is_nan() || !values.iter().any(|value| value.is_nan()));
                is_whole.ok_or("some are missing")?;
                // The first release's chunks have no checksums.
                estimate.is_of(&values).ok_or("they are damaged, and no longer have the mean that run.json gives")?;
                Ok((position, Chains { walkers, values }))
            })
            .collect()
        };
        let read = |name| {
            read(name).map_err(|cause| Place::file(&path).error(format!("the draws of {name} can't be read: {cause}")))
        };
        let mut all =
            Vec::from_iter(names.into_par_iter().map(read).collect::<Result<Vec<_>>>()?.into_iter().flatten());
        all.sort_by_key(|&(position, _)| position);
        Ok(all.into_iter().map(|(_, chains)| chains).collect())
    }

    /// Refuses a `posterior.zarr` that has lost a chunk of any array, or whose population draws are damaged.
    pub fn check_draws(&self) -> Result<()> {
        let path = self.path.join("posterior.zarr");
        let check = || -> std::result::Result<(), Box<dyn std::error::Error>> {
            let store = Arc::new(FilesystemStore::new(&path)?);
            for array in Group::open(store.clone(), "/")?.child_groups()?.iter().flat_map(Group::child_arrays).flatten()
            {
                // A chunk of nothing but the fill value isn't stored, and only a derived quantity can be all NaN.
                for chunk in ArraySubset::new_with_shape(array.chunk_grid_shape().to_vec()).indices() {
                    let is_there = store.size_key(&array.chunk_key(&chunk))?.is_some();
                    let is_judged_below = array.path().as_str().starts_with("/posterior/");
                    (is_there || is_judged_below).ok_or(format!("a chunk of {} is missing", array.path()))?;
                }
            }
            Ok(())
        };
        check().map_err(|cause| Place::file(&path).error(cause))?;
        self.chains(&self.estimates()).map(drop)
    }

    /// One of the folder's CSV files.
    pub fn table(&self, file: &str) -> Result<SavedTable> {
        if self.holds(file) { SavedTable::read(&self.path.join(file), None) } else { Ok(SavedTable::default()) }
    }

    /// Whether `file` is one of these results, and not the user's own file of that name.
    pub(super) fn holds(&self, file: &str) -> bool {
        let manifest = Manifest::read(&self.path);
        self.path.join(file).exists() && (manifest.lists(file) || !manifest.lists("run.json"))
    }

    /// Whether the model failed its fit check, or the frames are too coarse for it.
    pub fn misfits(&self) -> bool {
        self.run["findings"]["fit_check"]["passed"] == false || self.run["findings"]["frames"]["too_coarse"] == true
    }

    /// Whether the data leave a main quantity open.
    pub fn is_undetermined(&self) -> bool {
        self.list("/findings/undetermined").iter().filter_map(|one| one["name"].as_str()).any(Undetermined::is_main)
            || self.list("/findings/groups").iter().any(|group| group["undetermined"].get(0).is_some())
    }

    /// The rows of `cells.csv`. Of over twice `most`, only that many, evenly spaced.
    pub fn some_cells(&self, most: usize) -> Result<SavedTable> {
        if self.holds("cells.csv") && self.number("/data/cells") as usize > 2 * most {
            SavedTable::read(&self.path.join("cells.csv"), Some(most))
        } else {
            self.table("cells.csv")
        }
    }
}

/// A row of the summary.
#[derive(Clone, Debug)]
pub struct Estimate {
    /// Its name and unit.
    pub quantity: Quantity,
    /// Where it lies.
    pub spread: Spread,
    /// Its effective sample size.
    pub ess: f64,
    /// Its nested R-hat.
    pub rhat: f64,
    array: String,
    element: usize,
}

impl Estimate {
    fn is_of(&self, draws: &[f64]) -> bool {
        /// Room for rounding in a sum of millions.
        const TOLERANCE: f64 = 1e-9;
        let Spread { mean, sd, .. } = self.spread;
        !(mean + sd).is_finite() || (mean_and_variance(draws).0 - mean).abs() <= TOLERANCE * (mean.abs() + sd)
    }
}

/// The draws of one quantity.
#[derive(Clone, Debug)]
pub struct Chains {
    /// The number of walkers.
    pub walkers: usize,
    /// By walker, then by draw.
    pub values: Vec<f64>,
}

impl Chains {
    /// One walker's draws.
    pub fn of(&self, walker: usize) -> &[f64] {
        let draws = self.values.len() / self.walkers;
        &self.values[walker * draws..][..draws]
    }
}
