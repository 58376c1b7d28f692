//! An output folder, whose earlier results are never lost by accident.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use super::resumption::{CHECKPOINT_FOLDER, COMMAND_FILE};
use super::{Resumption, SavedFit};
use crate::error::{Error, Result};

/// All that a fit of any kind may write. `run.json` is last, so a folder that has it is whole.
pub const FIT_FILES: &[&str] = &[
    "posterior.zarr",
    "comparison.csv",
    "cells.csv",
    "population.csv",
    "correlations.csv",
    "trajectories.csv",
    "refits.csv",
    "wells.csv",
    "exclusions.csv",
    "terms.csv",
    "responses.csv",
    "summary.csv",
    "methods.md",
    "report.html",
    "run.json",
];

const LOCK_FILE: &str = ".lock";
const STAGING_PREFIX: &str = ".partial-";

/// A folder being written, by this process alone. Files are staged, and take their places only once all are complete.
#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    staging: tempfile::TempDir,
    files: &'static [&'static str],
    replace: bool,
    _lock: Lock,
}

/// The system releases it however the process ends.
#[derive(Debug)]
struct Lock(File);

/// Closing the file isn't enough, because a child that another thread has just forked holds it open too.
impl Drop for Lock {
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}

impl Folder {
    /// Checks, before the work starts, that `files` can go to `path`. Only `replace` lets it hold some already.
    pub fn claim(path: &Path, files: &'static [&'static str], replace: bool) -> Result<Self> {
        if path.is_file() {
            return Err(Error::Usage(format!("--out {} is a file, not a folder", path.display())));
        }
        // A folder that was never lagwalk's is refused before anything is put in it.
        if !path.join(LOCK_FILE).exists() {
            Self::check_vacant(path, files, replace)?;
        }
        let lock = Self::lock(path)?;
        Self::check_vacant(path, files, replace)?;
        let staging = tempfile::Builder::new().prefix(STAGING_PREFIX).tempdir_in(path).map_err(Error::writing(path))?;
        Ok(Self { path: path.to_owned(), staging, files, replace, _lock: lock })
    }

    /// Also clears away what a killed run had staged.
    fn lock(path: &Path) -> Result<Lock> {
        let lock = fs::create_dir_all(path)
            .and_then(|()| File::options().append(true).create(true).open(path.join(LOCK_FILE)));
        let lock = lock.map_err(Error::writing(path))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                return Err(Error::Usage(format!(
                    "another run is writing to {}; wait for it, or choose another --out",
                    path.display()
                )));
            }
            // Some network file systems have no locks. There, `commit` still notices another run's results.
            Err(TryLockError::Error(_)) => {}
            Ok(()) => (fs::read_dir(path).into_iter().flatten().flatten())
                .filter(|entry| entry.file_name().to_string_lossy().starts_with(STAGING_PREFIX))
                .for_each(|entry| _ = fs::remove_dir_all(entry.path())),
        }
        Ok(Lock(lock))
    }

    fn check_vacant(path: &Path, files: &[&str], replace: bool) -> Result<()> {
        let (shown, is_begun) = (path.display(), Resumption::path(path).exists());
        let record = files.last().filter(|record| record.ends_with(".json"));
        match files.iter().rfind(|file| path.join(file).exists()) {
            // With no record of a run beside it, a file such as `wells.csv` may be the user's own.
            Some(file) if record.is_some_and(|record| record != file) && !(is_begun && files == FIT_FILES) => {
                Err(Error::Usage(format!("{shown} holds {file}, which lagwalk didn't write; choose another --out")))
            }
            Some(file) if !replace => Err(Error::Usage(format!(
                "{shown} already holds {file}; choose another --out, or replace it with --force"
            ))),
            _ => Ok(()),
        }
    }

    /// Starts the checkpoints of a new fit, in place of any old ones.
    pub fn begin_fit(&self, resumption: &Resumption) -> Result<()> {
        let (shown, folder) = (self.path.display(), self.path.join(CHECKPOINT_FOLDER));
        if folder.exists() && !Resumption::path(&self.path).exists() {
            let cause = format!("{shown} holds {CHECKPOINT_FOLDER}, which lagwalk didn't write; choose another --out");
            return Err(Error::Usage(cause));
        } else if folder.exists() && !self.replace {
            return Err(Error::Usage(format!(
                "{shown} holds an unfinished fit; continue it with `lagwalk resume {shown}`, or start again with --force"
            )));
        }
        let staged = self.staging.path().join(CHECKPOINT_FOLDER);
        fs::create_dir(&staged).map_err(Error::writing(&folder))?;
        resumption.write(&staged.join(COMMAND_FILE))?;
        if folder.exists() {
            fs::rename(&folder, self.staging.path().join("old-checkpoint")).map_err(Error::writing(&folder))?;
        }
        fs::rename(&staged, &folder).map_err(Error::writing(&folder))
    }

    /// Keeps the checkpoints of an earlier fit, and notes what it now aims at.
    pub fn resume_fit(&self, resumption: &Resumption) -> Result<()> {
        resumption.write(&Resumption::path(&self.path))
    }

    /// Forgets a fit that failed before it saved anything, so that the folder is free for the next try.
    pub fn abandon_fit(&self) {
        let folder = self.path.join(CHECKPOINT_FOLDER);
        if fs::read_dir(&folder).is_ok_and(|files| files.count() == 1) {
            _ = fs::remove_dir_all(folder);
        }
    }

    /// The fit whose files have been staged.
    pub fn staged_fit(&self) -> Result<SavedFit> {
        SavedFit::open(self.staging.path())
    }

    /// Stages a file of text.
    pub fn write(&self, file: &str, text: &str) -> Result<()> {
        fs::write(self.stage(file), text).map_err(Error::writing(&self.path.join(file)))
    }

    /// Where to write one of the files.
    pub(super) fn stage(&self, file: &str) -> PathBuf {
        assert!(self.files.contains(&file));
        self.staging.path().join(file)
    }

    /// Moves the staged files into place, and removes what earlier results they replace.
    pub fn commit(self) -> Result<()> {
        if Self::check_vacant(&self.path, self.files, self.replace).is_err() {
            let (staged, name) = (self.staging.path(), format!("results-{}", std::process::id()));
            fs::rename(staged, self.path.join(&name)).map_err(Error::writing(staged))?;
            let cause = format!("something else wrote there meanwhile; these results are in its folder {name}");
            return Err(Error::Write { path: self.path, cause });
        }
        // The old files go into the staging folder, and are removed with it.
        let old =
            self.files.iter().rev().map(|file| (self.path.join(file), self.staging.path().join(format!("old-{file}"))));
        let new = self.files.iter().map(|file| (self.stage(file), self.path.join(file)));
        for (from, to) in old.chain(new).filter(|(from, _)| from.exists()) {
            fs::rename(&from, &to).map_err(Error::writing(&to))?;
        }
        Ok(())
    }
}
