//! The part of a checkpoint that outlives a sampler: draws and walkers by name, in the units of the results.
//!
//! Its encoding, with that of [`Draws`], is a stored format. A change to either needs a new version of that.

use super::Draws;
use crate::checkpoint::{Archive, Kept};
use crate::error::Result;

/// Where each walker stands.
#[derive(Clone, Debug, Default)]
pub struct Positions {
    /// Parameters with a value for each walker.
    pub shared: Vec<(String, Vec<f64>)>,
    /// Parameters of single cells, ordered by cell and then by walker. Under MPI, those of this rank's cells.
    pub of_cells: Vec<(String, Vec<f32>)>,
}

impl Positions {
    /// The shared parameters with these `names`, if there are just those.
    pub fn shared(&self, names: &[impl AsRef<str>]) -> Option<Vec<&[f64]>> {
        find(&self.shared, names)
    }

    /// The same for the parameters of single cells.
    pub fn of_cells(&self, names: &[impl AsRef<str>]) -> Option<Vec<&[f32]>> {
        find(&self.of_cells, names)
    }
}

fn find<'a, T>(all: &'a [(String, Vec<T>)], names: &[impl AsRef<str>]) -> Option<Vec<&'a [T]>> {
    let values = |name: &str| all.iter().find(|(own, _)| own == name).map(|(_, values)| &values[..]);
    (all.len() == names.len()).then(|| names.iter().map(|name| values(name.as_ref())).collect())?
}

impl Kept for Positions {
    fn keep(&mut self, archive: &mut Archive) -> Result<()> {
        let mut sizes = Vec::from_iter(self.of_cells.iter().map(|(name, values)| (name.clone(), values.len())));
        archive.all(&mut [&mut self.shared, &mut sizes])?;
        if archive.is_restoring() {
            self.of_cells = sizes.into_iter().map(|(name, size)| (name, vec![0.0; size])).collect();
        }
        self.of_cells.iter_mut().try_for_each(|(_, values)| archive.array(values))
    }
}

/// A run as it stood while sampling.
pub(super) struct Portable {
    /// What each column of the draws is.
    pub names: Vec<String>,
    pub draws: Draws,
    pub positions: Positions,
}

impl Portable {
    /// Saves the parts of one, or that there is none. The parts stay where they lie, since they may be large.
    pub fn save(archive: &mut Archive, parts: Option<(&[String], &mut Draws, &mut Positions)>) -> Result<()> {
        parts.is_some().keep(archive)?;
        parts.map_or(Ok(()), |(names, draws, positions)| archive.all(&mut [&mut names.to_vec(), draws, positions]))
    }

    pub fn read(archive: &mut Archive) -> Result<Option<Self>> {
        if !archive.read::<bool>()? {
            return Ok(None);
        }
        let (names, draws, mut positions) = (archive.read()?, archive.read()?, Positions::default());
        positions.keep(archive).map(|()| Some(Self { names, draws, positions }))
    }
}

#[cfg(test)]
impl Positions {
    /// The largest relative difference from `other`, which has the same names.
    pub(crate) fn distance(&self, other: &Self) -> f64 {
        let values = |Self { shared, of_cells }: &Self| {
            let of_cells = of_cells.iter().flat_map(|(_, values)| values).map(|&value| f64::from(value));
            Vec::from_iter(shared.iter().flat_map(|(_, values)| values).copied().chain(of_cells))
        };
        values(self).iter().zip(values(other)).map(|(one, other)| (other / one - 1.0).abs()).fold(0.0, f64::max)
    }
}
