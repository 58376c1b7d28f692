//! An output folder, whose earlier results are never lost by accident.

use std::fs;
use std::path::{Path, PathBuf};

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
    "summary.csv",
    "run.json",
];

/// A folder being written. Files are staged, and take their places only once all are complete.
#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    staging: tempfile::TempDir,
    files: &'static [&'static str],
    replace: bool,
}

impl Folder {
    /// Checks, before the work starts, that `files` can go to `path`. Only `replace` lets it hold some already.
    pub fn claim(path: &Path, files: &'static [&'static str], replace: bool) -> Result<Self> {
        Self::check_vacant(path, files, replace)?;
        fs::create_dir_all(path).map_err(Error::writing(path))?;
        let staging = tempfile::Builder::new().prefix(".partial-").tempdir_in(path).map_err(Error::writing(path))?;
        Ok(Self { path: path.to_owned(), staging, files, replace })
    }

    fn check_vacant(path: &Path, files: &[&str], replace: bool) -> Result<()> {
        let shown = path.display();
        match files.iter().rfind(|file| path.join(file).exists()) {
            _ if path.is_file() => Err(Error::Usage(format!("--out {shown} is a file, not a folder"))),
            // With no record of a run beside it, a file such as `wells.csv` may be the user's own.
            Some(file) if files.last().is_some_and(|record| record.ends_with(".json") && record != file) => {
                Err(Error::Usage(format!("{shown} holds {file}, which lagwalk didn't write; choose another --out")))
            }
            Some(file) if !replace => Err(Error::Usage(format!(
                "{shown} already holds {file}; choose another --out, or replace it with --force"
            ))),
            _ => Ok(()),
        }
    }

    /// Where to write one of the files.
    pub(super) fn stage(&self, file: &str) -> PathBuf {
        debug_assert!(self.files.contains(&file));
        self.staging.path().join(file)
    }

    /// Moves the staged files into place, and removes what earlier results they replace.
    pub fn commit(self) -> Result<()> {
        if Self::check_vacant(&self.path, self.files, self.replace).is_err() {
            let cause =
                format!("another run wrote there meanwhile; these results are in {}", self.staging.keep().display());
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
