//! `posterior.zarr`: draws in Zarr version 3, in the groups and dimensions that ArviZ expects.

use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;
use zarrs::array::{ArrayBuilder, DataType, Element, FillValue, data_type};
use zarrs::filesystem::FilesystemStore;
use zarrs::group::GroupBuilder;

use super::run_record::FORMAT_VERSION;
use crate::diagnostics::Series;
use crate::ensemble::{Posterior, Quantity};
use crate::error::{Error, Result};

/// The most values in one chunk. Arrays are cut along their last dimension.
const CHUNK_VALUES: usize = 1 << 22;

type Fallible = std::result::Result<(), Box<dyn std::error::Error>>;

/// A type that arrays are stored in.
pub(super) trait Stored: Element {
    fn stored_as() -> (DataType, FillValue);
}

macro_rules! stored {
    ($type:ty, $data_type:ident, $fill:expr) => {
        impl Stored for $type {
            fn stored_as() -> (DataType, FillValue) {
                (data_type::$data_type(), $fill.into())
            }
        }
    };
}

stored!(f64, float64, f64::NAN);
stored!(f32, float32, f32::NAN);
stored!(i64, int64, -1_i64);
stored!(String, string, "");

/// A store being written.
pub(super) struct Zarr<'a> {
    path: &'a Path,
    store: Arc<FilesystemStore>,
}

impl<'a> Zarr<'a> {
    /// Starts a store with the draws of `posterior`.
    pub fn create(path: &'a Path, posterior: &Posterior) -> Result<Self> {
        let zarr = Self { path, store: Arc::new(FilesystemStore::new(path).map_err(Error::writing(path))?) };
        zarr.group("")?;

        let (series, layout) = (posterior.draws.series(), posterior.draws.layout());
        let (walkers, draws) = (layout.walkers(), series[0].draws());
        let steps: Vec<_> = (0..draws).map(|draw| draw * posterior.draws.spacing()).collect();
        zarr.draws_group("posterior", &Vec::from_iter(0..walkers), &steps)?;
        let named: Vec<_> = posterior.quantities.iter().map(Quantity::variable_and_label).zip(series).collect();
        for elements in named.chunk_by(|((one, _), _), ((next, _), _)| one == next) {
            let ((variable, label), _) = elements[0];
            let labelled_by = format!("{variable}_dim_0");
            let mut dimensions = vec![("chain", walkers), ("draw", draws)];
            if label.is_some() {
                dimensions.push((&labelled_by, elements.len()));
                let labels = elements.iter().map(|((_, label), _)| label.unwrap_or_default().to_owned()).collect();
                zarr.array(&format!("posterior/{labelled_by}"), &dimensions[2..], labels)?;
            }
            let values = by_walker(&Vec::from_iter(elements.iter().map(|(_, series)| *series)));
            zarr.array(&format!("posterior/{variable}"), &dimensions, values)?;
        }

        zarr.draws_group("sample_stats", &Vec::from_iter(0..walkers), &steps)?;
        let ensembles = (0..walkers).map(|walker| (walker / layout.ensemble_size()) as i64).collect();
        zarr.array("sample_stats/ensemble", &[("chain", walkers)], ensembles)?;
        Ok(zarr)
    }

    /// Adds a group whose chains are these `walkers`, and whose draws were made at these `steps`.
    pub fn draws_group(&self, name: &str, walkers: &[usize], steps: &[usize]) -> Result<()> {
        self.group(name)?;
        [("chain", walkers), ("draw", steps)].into_iter().try_for_each(|(dimension, labels)| {
            let values = labels.iter().map(|&label| label as i64).collect();
            self.array(&format!("{name}/{dimension}"), &[(dimension, labels.len())], values)
        })
    }

    /// Adds an array, with its last dimension varying fastest in `values`.
    pub fn array<T: Stored>(&self, name: &str, dimensions: &[(&str, usize)], values: Vec<T>) -> Result<()> {
        self.attempt(|| {
            let shape: Vec<u64> = dimensions.iter().map(|&(_, length)| length as u64).collect();
            let mut chunk = shape.clone();
            chunk[shape.len() - 1] = shape[shape.len() - 1].div_ceil(values.len().div_ceil(CHUNK_VALUES) as u64);
            let (data_type, fill) = T::stored_as();
            let array = ArrayBuilder::new(shape, chunk, data_type, fill)
                .dimension_names(Some(dimensions.iter().map(|&(name, _)| name)))
                .build(self.store.clone(), &format!("/{name}"))?;
            array.store_metadata()?;
            Ok(array.store_array_subset(&array.subset_all(), values)?)
        })
    }

    fn group(&self, name: &str) -> Result<()> {
        self.attempt(|| {
            let mut group = GroupBuilder::new().build(self.store.clone(), &format!("/{name}"))?;
            group.attributes_mut().extend([
                ("inference_library".into(), "lagwalk".into()),
                ("inference_library_version".into(), env!("CARGO_PKG_VERSION").into()),
                ("format_version".into(), FORMAT_VERSION.into()),
            ]);
            Ok(group.store_metadata()?)
        })
    }

    fn attempt(&self, write: impl FnOnce() -> Fallible) -> Result<()> {
        write().map_err(Error::writing(self.path))
    }
}

/// The draws of a variable's `elements`, ordered by walker, draw and element.
fn by_walker(elements: &[Series<'_>]) -> Vec<f64> {
    // This many walkers share a cache line in each draw.
    const TOGETHER: usize = 8;
    let (walkers, per_walker) = (elements[0].walkers, elements[0].draws() * elements.len());
    let mut values = vec![0.0; walkers * per_walker];
    values.par_chunks_mut(TOGETHER * per_walker).enumerate().for_each(|(group, values)| {
        for position in 0..per_walker {
            let drawn =
                &elements[position % elements.len()].values[position / elements.len() * walkers + group * TOGETHER..];
            values[position..].iter_mut().step_by(per_walker).zip(drawn).for_each(|(value, &drawn)| *value = drawn);
        }
    });
    values
}
