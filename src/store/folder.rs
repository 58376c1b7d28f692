//! An output folder. Only what lagwalk wrote, and nobody has changed since, is ever replaced or deleted there.

use std::fmt;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use super::manifest::{Checksum, Manifest};
use super::resumption::{CHECKPOINT_FOLDER, COMMAND_FILE};
use super::{Resumption, SavedFit};
use crate::checkpoint::Checkpoints;
use crate::error::{Error, Result, shell_word};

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
    "methods.new.md",
    "report.html",
    "run.json",
];

const LOCK_FILE: &str = ".lock";
const STAGING_PREFIX: &str = ".lagwalk.partial-";
/// The file that closes each kind of results, and a key that lagwalk has always given it.
const RECORDS: [(&str, &str); 3] =
    [("run.json", "lagwalk_version"), ("comparison.json", "fits"), ("simulation.json", "settings")];

/// A folder being written, by this process alone. Files are staged, and take their places only once all are complete.
#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    staging: tempfile::TempDir,
    files: &'static [&'static str],
    replace: bool,
    _lock: Lock,
}

/// Files that had to make way for new results, and were moved because they may be the user's.
#[derive(Debug)]
pub struct SetAside {
    files: Vec<&'static str>,
    folder: PathBuf,
}

impl fmt::Display for SetAside {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (files, folder) = (self.files.join(", "), self.folder.display());
        write!(out, "Moved to {folder}, since they may hold work of yours: {files}.")
    }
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
        // Windows can't lock a file that is open only for appending.
        let lock = fs::create_dir_all(path)
            .and_then(|()| File::options().write(true).create(true).truncate(false).open(path.join(LOCK_FILE)));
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
        let Some(file) = files.iter().rfind(|file| is_there(&path.join(file))) else { return Ok(()) };
        let is_ours = match RECORDS.into_iter().find(|(record, _)| files.last() == Some(record)) {
            Some((record, key)) => {
                let json = || serde_json::from_slice::<serde_json::Value>(&fs::read(path.join(record)).ok()?).ok();
                let manifest = Manifest::read(path);
                // A run that was killed as it put its files in place has left no record, but has listed one.
                manifest.lists(record)
                    || json().is_some_and(|json| json.get(key).is_some())
                    || files == FIT_FILES && Resumption::path(path).exists()
            }
            None => true,
        };
        let shown = path.display();
        if !is_ours {
            return Err(Error::Usage(format!(
                "{shown} holds {file}, which lagwalk didn't write; choose another --out"
            )));
        }
        replace.ok_or_else(|| {
            Error::Usage(format!("{shown} already holds {file}; choose another --out, or replace it with --force"))
        })
    }

    /// Refuses an `input` that the results of a fit into `path` would take the place of.
    pub fn check_spared(path: &Path, input: &Path) -> Result<()> {
        let Ok(whole) = input.canonicalize() else { return Ok(()) };
        let holds_it = |file: &&&str| path.join(file).canonicalize().is_ok_and(|file| whole.starts_with(file));
        FIT_FILES.iter().find(holds_it).map_or(Ok(()), |file| {
            let (input, shown) = (input.display(), path.display());
            Err(Error::Usage(format!(
                "{input} is an input of this fit, and {file} in {shown} is the name of a result; choose another --out"
            )))
        })
    }

    /// Starts the checkpoints of a new fit, in place of any old ones.
    pub fn begin_fit(&self, resumption: &Resumption) -> Result<()> {
        let (shown, folder) = (self.path.display(), self.path.join(CHECKPOINT_FOLDER));
        if !is_there(&folder) {
            let staged = self.staging.path().join(CHECKPOINT_FOLDER);
            fs::create_dir(&staged).map_err(Error::writing(&folder))?;
            resumption.write(&staged.join(COMMAND_FILE))?;
            fs::rename(&staged, &folder).map_err(Error::writing(&folder))
        } else if !Resumption::path(&self.path).exists() {
            let cause = format!("{shown} holds {CHECKPOINT_FOLDER}, which lagwalk didn't write; choose another --out");
            Err(Error::Usage(cause))
        } else if !self.replace {
            Err(Error::Usage(format!(
                "{shown} holds an unfinished fit; continue it with `lagwalk resume {}`, or start again with --force",
                shell_word(&self.path)
            )))
        } else {
            Checkpoints::clear(&folder).and_then(|()| self.resume_fit(resumption))
        }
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

    /// Whether `file` is there, and is known to be the user's own or to have been edited.
    pub fn holds_users(&self, file: &str) -> bool {
        let manifest = Manifest::read(&self.path);
        is_there(&self.path.join(file)) && !self.predates(&manifest) && !manifest.vouches_for(&self.path, file)
    }

    /// Whether the results there came with no manifest, so that nothing shows which of the files are lagwalk's.
    fn predates(&self, manifest: &Manifest) -> bool {
        self.files.last().is_some_and(|last| is_there(&self.path.join(last)) && !manifest.lists(last))
    }

    /// Moves the staged files into place. Of what was there, lagwalk's own goes, and the user's stays or is set aside.
    pub fn commit(self) -> Result<Option<SetAside>> {
        let (path, staging) = (&self.path, self.staging.path());
        if Self::check_vacant(path, self.files, self.replace).is_err() {
            let name = format!("results-{}", std::process::id());
            fs::rename(staging, path.join(&name)).map_err(Error::writing(staging))?;
            let cause = format!("something else wrote there meanwhile; these results are in its folder {name}");
            return Err(Error::Write { path: self.path, cause });
        }
        let staged = self.files.iter().filter(|file| staging.join(file).exists());
        let new = staged.map(|&file| Checksum::of(&staging.join(file)).map(|checksum| (file, checksum)));
        let new: Vec<_> = new.collect::<std::io::Result<_>>().map_err(Error::writing(path))?;

        let mut manifest = Manifest::read(path);
        let present = self.files.iter().copied().filter(|file| is_there(&path.join(file)));
        let (own, mut others): (Vec<_>, Vec<_>) = present.partition(|file| manifest.vouches_for(path, file));
        if !self.predates(&manifest) {
            others.retain(|file| staging.join(file).exists());
        }
        let set_aside = (!others.is_empty()).then(|| self.set_aside(others)).transpose()?;

        // However this ends, the manifest vouches for each file that is in place.
        new.iter().for_each(|&(file, checksum)| manifest.add(file, checksum));
        manifest.write(path, staging)?;
        // The old files go into the staging folder, and are removed with it.
        let old = own.iter().rev().map(|file| (path.join(file), staging.join(format!("old-{file}"))));
        for (from, to) in old.chain(new.iter().map(|(file, _)| (staging.join(file), path.join(file)))) {
            fs::rename(&from, &to).map_err(Error::writing(&to))?;
        }
        self.files.iter().for_each(|file| manifest.remove(file));
        new.iter().for_each(|&(file, checksum)| manifest.add(file, checksum));
        manifest.write(path, staging).map(|()| set_aside)
    }

    fn set_aside(&self, files: Vec<&'static str>) -> Result<SetAside> {
        let mut numbered = (1..u32::MAX).map(|number| self.path.join(format!("earlier-{number}")));
        let folder = numbered.find(|folder| !is_there(folder)).expect("some number is free");
        fs::create_dir(&folder)
            .and_then(|()| files.iter().try_for_each(|file| fs::rename(self.path.join(file), folder.join(file))))
            .map_err(Error::writing(&folder))?;
        Ok(SetAside { files, folder })
    }
}

/// A link counts even if it leads nowhere.
fn is_there(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
