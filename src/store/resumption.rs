//! `checkpoint/command.bin`: what `lagwalk resume` needs to give a fit's command again.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::likeness::difference;
use crate::checkpoint::{Archive, Kept};
use crate::error::{Place, Result};
use crate::input::{InMemory, Source};

/// Within a folder of results.
pub(super) const CHECKPOINT_FOLDER: &str = "checkpoint";
pub(super) const COMMAND_FILE: &str = "command.bin";

/// A fit's command, with all that was settled when it began.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Resumption {
    /// The arguments as they were given.
    pub arguments: Vec<OsString>,
    /// The working directory.
    pub directory: OsString,
    /// The seed, whether given or not.
    pub seed: u64,
    /// The effective sample size at which to stop, which an extension raises.
    pub ess: f64,
    /// Or else the steps to take.
    pub steps: Option<usize>,
    /// The hash of each input.
    pub hashes: Vec<String>,
    /// The data, the model and the priors, with every default spelled out. Format 3 has none.
    #[serde(skip)]
    pub description: Value,
    /// Inputs that exist nowhere else.
    #[serde(skip)]
    pub in_memory: Vec<InMemory>,
}

impl Resumption {
    /// Reads that of the results in `folder`.
    pub fn read(folder: &Path) -> Result<Self> {
        let (path, mut saved) = (Self::path(folder), Self::default());
        if !path.is_file() {
            return Err(Place::file(folder).error("holds no checkpoint, so there is no fit to resume"));
        }
        let mut archive = Archive::open(&path, "give the fit's command again with --force")?;
        let mut sizes = Vec::<(String, usize)>::new();
        archive.all(&mut [&mut saved, &mut sizes])?;
        for (name, size) in sizes {
            let mut bytes = vec![0; size];
            archive.array(&mut bytes)?;
            saved.in_memory.push(InMemory { name, bytes: Arc::new(bytes) });
        }
        if archive.format() >= 4 {
            saved.description =
                serde_json::from_slice(&archive.read::<Vec<u8>>()?).map_err(|cause| Place::file(&path).error(cause))?;
        }
        Ok(saved)
    }

    /// How the fit's `description` today differs from the one that it began with, as in `model, delay: 1 against 2`.
    pub fn change_in(&self, description: &Value) -> Option<String> {
        let change = difference(&self.description, description, false).filter(|_| !self.description.is_null())?;
        Some(change.trim_prefix(", ").into())
    }

    /// Refuses `inputs` that differ from those that the fit began with.
    pub fn check_inputs(&self, inputs: &[Source]) -> Result<()> {
        let has_changed = |(position, input): &(usize, &Source)| self.hashes.get(*position) != Some(&input.sha256);
        inputs.iter().enumerate().find(has_changed).map_or(Ok(()), |(_, input)| {
            Err(input.place().error("has changed since the fit began; put it back as it was, or start a new fit"))
        })
    }

    /// Where the checkpoints of the fit in `folder` are.
    pub fn folder(folder: &Path) -> PathBuf {
        folder.join(CHECKPOINT_FOLDER)
    }

    pub(super) fn path(folder: &Path) -> PathBuf {
        Self::folder(folder).join(COMMAND_FILE)
    }

    pub(super) fn write(&self, path: &Path) -> Result<()> {
        // Waiting for the disk would double the time of a small fit. The system writes it out within seconds.
        Archive::save(path, false, |archive| {
            self.clone().keep(archive)?;
            Vec::from_iter(self.in_memory.iter().map(|file| (file.name.clone(), file.bytes.len()))).keep(archive)?;
            self.in_memory.iter().try_for_each(|file| archive.array(&mut file.bytes.to_vec()))?;
            self.description.to_string().into_bytes().keep(archive)
        })
    }
}
