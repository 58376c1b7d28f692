//! `.lagwalk.json`: a checksum of each file that lagwalk put in a folder, by which it tells them from the user's.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::error::{Error, Result};

const FILE: &str = ".lagwalk.json";
const FORMAT_VERSION: u32 = 1;

/// The files that lagwalk wrote, by name.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Manifest {
    format_version: u32,
    /// A file has two checksums while it is being replaced.
    files: BTreeMap<String, Vec<Checksum>>,
}

/// Of a file, or of a folder with all that it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Checksum {
    bytes: u64,
    crc32: u32,
}

impl Manifest {
    /// One that is absent or unreadable vouches for nothing, so no file is lost by it.
    pub fn read(folder: &Path) -> Self {
        let saved = fs::read(folder.join(FILE)).ok().and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
        let empty = Self { format_version: FORMAT_VERSION, files: BTreeMap::new() };
        saved.filter(|saved| saved.format_version == FORMAT_VERSION).unwrap_or(empty)
    }

    /// Replaces the folder's manifest all at once, by way of `staging`.
    pub fn write(&self, folder: &Path, staging: &Path) -> Result<()> {
        let (staged, path) = (staging.join(FILE), folder.join(FILE));
        let text = format!("{:#}\n", serde_json::json!(self));
        fs::write(&staged, text).and_then(|()| fs::rename(&staged, &path)).map_err(Error::writing(&path))
    }

    /// Whether lagwalk wrote `file`, whatever became of it since.
    pub fn lists(&self, file: &str) -> bool {
        self.files.contains_key(file)
    }

    /// Whether `file` in `folder` is just as lagwalk wrote it.
    pub fn vouches_for(&self, folder: &Path, file: &str) -> bool {
        self.files.get(file).is_some_and(|known| Checksum::of(&folder.join(file)).is_ok_and(|now| known.contains(&now)))
    }

    pub fn add(&mut self, file: &str, checksum: Checksum) {
        self.files.entry(file.into()).or_default().push(checksum);
    }

    pub fn remove(&mut self, file: &str) {
        self.files.remove(file);
    }
}

impl Checksum {
    /// A link is an error: lagwalk writes none.
    pub fn of(path: &Path) -> io::Result<Self> {
        let (mut hasher, mut bytes) = (crc32fast::Hasher::new(), 0);
        for entry in WalkDir::new(path).follow_root_links(false).sort_by_file_name() {
            let entry = entry?;
            if entry.depth() > 0 {
                hasher.update(entry.file_name().as_encoded_bytes());
            }
            if entry.file_type().is_dir() {
                continue;
            }
            entry.file_type().is_file().ok_or(io::ErrorKind::InvalidInput)?;
            let mut file = BufReader::with_capacity(1 << 16, File::open(entry.path())?);
            while let piece @ [_, ..] = file.fill_buf()? {
                let length = piece.len();
                hasher.update(piece);
                file.consume(length);
                bytes += length as u64;
            }
        }
        Ok(Self { bytes, crc32: hasher.finalize() })
    }
}
