//! `posterior.zarr`: draws in Zarr version 3, in the groups and dimensions that ArviZ expects.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;
use serde_json::{Map, Value, json};
use zarrs::array::codec::Crc32cCodec;
use zarrs::array::{ArrayBuilder, ArraySubset, DataType, Element, FillValue, data_type};
use zarrs::group::GroupBuilder;
use zarrs::storage::store::MemoryStore;
use zarrs::storage::{ListableStorageTraits, ReadableStorageTraits, WritableStorageTraits};

use super::run_record::FORMAT_VERSION;
use crate::diagnostics::Series;
use crate::ensemble::{Posterior, Quantity};
use crate::error::{Error, Result};

/// An array is cut into whole chains, about this many values to a chunk. Only one chunk is in memory at a time.
const CHUNK_VALUES: usize = 1 << 22;

type Fallible<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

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

/// The quantities that make one array, such as all named `effect[…]`.
pub(super) struct Variable {
    pub array: String,
    /// Their positions among all quantities.
    pub elements: Vec<usize>,
}

impl Variable {
    /// Where disks ignore case, the later of `K` and `k` gets a trailing `_`.
    pub fn all(quantities: &[Quantity]) -> Vec<Self> {
        let folded = |name: &str| if cfg!(target_os = "linux") { name.to_owned() } else { name.to_lowercase() };
        let (mut all, mut positions) = (Vec::<Self>::new(), HashMap::new());
        let mut taken = HashSet::new();
        for (at, (variable, _)) in quantities.iter().map(Quantity::variable_and_label).enumerate() {
            let position = *positions.entry(variable).or_insert_with(|| {
                let mut array = variable.to_owned();
                while !taken.insert(folded(&array)) {
                    array.push('_');
                }
                all.push(Self { array, elements: Vec::new() });
                all.len() - 1
            });
            all[position].elements.push(at);
        }
        all
    }
}

/// A store being written.
pub(super) struct Zarr<'a> {
    path: &'a Path,
    /// Holds each file until [`Zarr::flush`]. The library's own store waits for the disk after each, which takes longer
    /// than a small fit.
    store: Arc<MemoryStore>,
    nodes: RefCell<Vec<String>>,
}

impl<'a> Zarr<'a> {
    /// Writes a store with the draws of `posterior`, and any `more` groups.
    pub fn write(path: &'a Path, posterior: &Posterior, more: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let zarr = Self { path, store: Arc::default(), nodes: RefCell::default() };
        zarr.group("")?;

        let (series, layout) = (posterior.draws.series(), posterior.draws.layout());
        let (walkers, draws) = (layout.walkers(), series[0].draws());
        let steps: Vec<_> = (0..draws).map(|draw| draw * posterior.draws.spacing()).collect();
        zarr.draws_group("posterior", &Vec::from_iter(0..walkers), &steps)?;
        for Variable { array, elements } in Variable::all(&posterior.quantities) {
            let labels =
                Vec::from_iter(elements.iter().filter_map(|&at| posterior.quantities[at].variable_and_label().1));
            let labelled_by = format!("{array}_dim_0");
            let mut dimensions = vec![("chain", walkers), ("draw", draws)];
            if !labels.is_empty() {
                dimensions.push((&labelled_by, labels.len()));
                let labels = labels.into_iter().map(str::to_owned).collect();
                zarr.array(&format!("posterior/{labelled_by}"), &dimensions[2..], labels)?;
            }
            let elements = Vec::from_iter(elements.iter().map(|&at| series[at]));
            zarr.array_in_parts(&format!("posterior/{array}"), &dimensions, |part| by_walker(&elements, part))?;
        }

        zarr.draws_group("sample_stats", &Vec::from_iter(0..walkers), &steps)?;
        let ensembles = (0..walkers).map(|walker| (walker / layout.ensemble_size()) as i64).collect();
        zarr.array("sample_stats/ensemble", &[("chain", walkers)], ensembles)?;
        if let Some(log_densities) = posterior.draws.log_densities() {
            let dimensions = [("chain", walkers), ("draw", draws)];
            zarr.array_in_parts("sample_stats/lp", &dimensions, |part| by_walker(&[log_densities], part))?;
        }
        more(&zarr)?;
        zarr.consolidate()
    }

    /// Adds a group whose chains are these `walkers`, and whose draws were made at these `steps`.
    pub fn draws_group(&self, name: &str, walkers: &[usize], steps: &[usize]) -> Result<()> {
        self.group(name)?;
        [("chain", walkers), ("draw", steps)].into_iter().try_for_each(|(dimension, labels)| {
            let values = labels.iter().map(|&label| label as i64).collect();
            self.array(&format!("{name}/{dimension}"), &[(dimension, labels.len())], values)
        })
    }

    /// Adds a small array, with its last dimension varying fastest in `values`.
    pub fn array<T: Stored + Clone>(&self, name: &str, dimensions: &[(&str, usize)], values: Vec<T>) -> Result<()> {
        let row = values.len() / dimensions[0].1;
        self.array_in_parts(name, dimensions, |part| values[part.start * row..part.end * row].to_vec())
    }

    /// Adds an array, given its `values` for any part of its first dimension.
    pub fn array_in_parts<T: Stored>(
        &self,
        name: &str,
        dimensions: &[(&str, usize)],
        values: impl Fn(Range<usize>) -> Vec<T>,
    ) -> Result<()> {
        self.attempt(|| {
            let shape: Vec<u64> = dimensions.iter().map(|&(_, length)| length as u64).collect();
            let (mut chunk, (_, rows)) = (shape.clone(), dimensions[0]);
            let part = rows.div_ceil((shape.iter().product::<u64>() as usize).div_ceil(CHUNK_VALUES));
            chunk[0] = part as u64;
            let (data_type, fill) = T::stored_as();
            let array = ArrayBuilder::new(shape.clone(), chunk, data_type, fill)
                .bytes_to_bytes_codecs(vec![Arc::new(Crc32cCodec::new())])
                .dimension_names(Some(dimensions.iter().map(|&(name, _)| name)))
                .build(self.store.clone(), &format!("/{name}"))?;
            array.store_metadata()?;
            self.nodes.borrow_mut().push(name.into());
            for first in (0..rows).step_by(part) {
                let (mut ranges, end) = (Vec::from_iter(shape.iter().map(|&length| 0..length)), rows.min(first + part));
                ranges[0] = first as u64..end as u64;
                array.store_array_subset(&ArraySubset::new_with_ranges(&ranges), values(first..end))?;
                self.flush()?;
            }
            Ok(())
        })
    }

    /// Repeats all metadata in the root, where xarray looks first.
    ///
    /// The files are copied as they are: zarrs would shorten a codec to its bare name, which zarr-python refuses.
    fn consolidate(&self) -> Result<()> {
        self.attempt(|| {
            let read = |node: &str| -> Fallible<Value> {
                Ok(serde_json::from_slice(&fs::read(self.path.join(node).join("zarr.json"))?)?)
            };
            let (mut root, mut metadata) = (read("")?, Map::new());
            for node in self.nodes.borrow().iter().filter(|node| !node.is_empty()) {
                metadata.insert(node.clone(), read(node)?);
            }
            root["consolidated_metadata"] = json!({ "kind": "inline", "must_understand": false, "metadata": metadata });
            Ok(fs::write(self.path.join("zarr.json"), root.to_string())?)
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
            self.nodes.borrow_mut().push(name.into());
            group.store_metadata()?;
            self.flush()
        })
    }

    fn flush(&self) -> Fallible {
        for key in self.store.list()? {
            fs::create_dir_all(self.path.join(key.parent().as_str()))?;
            fs::write(self.path.join(key.as_str()), self.store.get(&key)?.unwrap_or_default())?;
            self.store.erase(&key)?;
        }
        Ok(())
    }

    fn attempt(&self, write: impl FnOnce() -> Fallible) -> Result<()> {
        write().map_err(Error::writing(self.path))
    }
}

/// The draws of a variable's `elements` by a `part` of the walkers, ordered by walker, draw and element.
fn by_walker(elements: &[Series<'_>], part: Range<usize>) -> Vec<f64> {
    // This many walkers share a cache line in each draw.
    const TOGETHER: usize = 8;
    let (walkers, per_walker) = (elements[0].walkers, elements[0].draws() * elements.len());
    let mut values = vec![0.0; part.len() * per_walker];
    values.par_chunks_mut(TOGETHER * per_walker).enumerate().for_each(|(group, values)| {
        for position in 0..per_walker {
            let drawn = &elements[position % elements.len()].values
                [position / elements.len() * walkers + part.start + group * TOGETHER..];
            values[position..].iter_mut().step_by(per_walker).zip(drawn).for_each(|(value, &drawn)| *value = drawn);
        }
    });
    values
}
