//! The checkpoints of one command, which may make several runs: a plate's groups, or a fit and its refits.

use std::fs;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use crate::error::{Error, Result};

/// A folder with a checkpoint for each run that has lasted long enough to need one.
#[derive(Debug)]
pub struct Checkpoints {
    folder: PathBuf,
    interval: Duration,
    runs: AtomicUsize,
    is_unfinished: AtomicBool,
}

impl Checkpoints {
    /// Runs save themselves into `folder`, which must exist, at this `interval`. They continue from what it holds.
    pub fn new(folder: PathBuf, interval: Duration) -> Self {
        Self { folder, interval, runs: 0.into(), is_unfinished: false.into() }
    }

    /// Deletes the runs' files in `folder`, and nothing else.
    pub fn clear(folder: &Path) -> Result<()> {
        run_files(folder, "run-").try_for_each(|file| fs::remove_file(&file).map_err(Error::writing(&file)))
    }

    /// Whether the first run has begun, and the folder holds one by another name than its `file`.
    pub(crate) fn holds_another_first_run(&self, file: &Path) -> bool {
        self.runs.load(Ordering::Relaxed) == 1
            && run_files(&self.folder, "run-1-").any(|other| other.file_prefix() != file.file_prefix())
    }

    /// Whether a time limit has cut any run short.
    pub fn is_unfinished(&self) -> bool {
        self.is_unfinished.load(Ordering::Relaxed)
    }

    pub(crate) fn mark_unfinished(&self) {
        self.is_unfinished.store(true, Ordering::Relaxed);
    }

    pub(crate) fn interval(&self) -> Duration {
        self.interval
    }

    /// The file of the next run. A longer first run may call for other later ones, so the name also tells the `job`.
    pub(crate) fn next_file(&self, job: impl Hash) -> PathBuf {
        let mut hasher = crc32fast::Hasher::new();
        job.hash(&mut hasher);
        self.folder.join(format!("run-{}-{:08x}.bin", self.runs.fetch_add(1, Ordering::Relaxed) + 1, hasher.finish()))
    }
}

fn run_files(folder: &Path, prefix: &str) -> impl Iterator<Item = PathBuf> {
    let is_of_a_run = move |file: &PathBuf| {
        let name = file.file_prefix().and_then(|name| name.to_str()).filter(|name| name.starts_with(prefix));
        let has_hash = |name: &str| name.rsplit('-').next().is_some_and(|hash| u32::from_str_radix(hash, 16).is_ok());
        name.is_some_and(has_hash) && file.extension().is_some_and(|kind| kind == "bin" || kind == "partial")
    };
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).filter(is_of_a_run)
}
