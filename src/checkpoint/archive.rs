//! One checkpoint file: a signature, the versions, the state in postcard's encoding, and a CRC-32 of all that.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Place, Result};

const SIGNATURE: [u8; 8] = *b"lagwalk\x01";
/// Covers the command's file, and a run's file up to its sampler's own state, which has a revision of its own.
const FORMAT_VERSION: u32 = 4;
/// That of the first release.
const OLDEST_FORMAT: u32 = 3;
const CHECKSUM_BYTES: u64 = 4;
const BUFFER_BYTES: usize = 1 << 18;

/// State that a checkpoint holds. Whatever derives `Serialize` and `Deserialize` is such.
pub trait Kept {
    /// Passes each part to the `archive`, which either saves it or overwrites it with what was saved.
    fn keep(&mut self, archive: &mut Archive) -> Result<()>;
}

impl<T: Serialize + DeserializeOwned> Kept for T {
    fn keep(&mut self, archive: &mut Archive) -> Result<()> {
        let Archive { path, mode, .. } = archive;
        match mode {
            // The encoder hides the system's reason for a failure, and flushing meets it again.
            Mode::Saving(file) => postcard::to_io(self, &mut *file)
                .map(drop)
                .map_err(|cause| Error::writing(path)(file.flush().err().unwrap_or_else(|| io::Error::other(cause)))),
            Mode::Restoring(_) => archive.read().map(|saved| *self = saved),
            Mode::Measuring(bytes) => {
                *bytes += postcard::experimental::serialized_size(self).map_err(Error::writing(path))?;
                Ok(())
            }
        }
    }
}

/// A checkpoint being saved or restored.
pub struct Archive {
    path: PathBuf,
    mode: Mode,
    /// The format, and the release of lagwalk.
    versions: (u32, String),
}

enum Mode {
    Saving(BufWriter<Summed<File>>),
    Restoring(BufReader<io::Take<File>>),
    Measuring(usize),
}

impl Archive {
    fn new(path: &Path, mode: Mode) -> Self {
        Self { path: path.to_owned(), mode, versions: versions() }
    }

    /// Replaces the file at `path`, all at once, with what `fill` keeps. Only one that is `durable` outlasts a power cut.
    pub fn save(path: &Path, durable: bool, fill: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let partial = path.with_extension("partial");
        let write = || {
            let file = Summed(File::create(&partial).map_err(Error::writing(path))?, crc32fast::Hasher::new());
            let mut archive = Self::new(path, Mode::Saving(BufWriter::with_capacity(BUFFER_BYTES, file)));
            archive.all(&mut [&mut { SIGNATURE }, &mut versions()])?;
            fill(&mut archive)?;
            let Mode::Saving(buffered) = archive.mode else { unreachable!("an archive keeps its mode") };
            let finish = || {
                let Summed(mut file, checksum) = buffered.into_inner()?;
                file.write_all(&checksum.finalize().to_le_bytes())?;
                if durable {
                    file.sync_all()?;
                }
                fs::rename(&partial, path)
            };
            finish().map_err(Error::writing(path))
        };
        write().inspect_err(|_| _ = fs::remove_file(&partial))
    }

    /// Opens a file for restoring, if its checksum is right and its format is known.
    pub fn open(path: &Path, remedy: &str) -> Result<Self> {
        let fault = |cause: String| Place::file(path).error(format!("{cause}; {remedy}"));
        let file = File::open(path).and_then(verified).map_err(|cause| fault(format!("can't be read: {cause}")))?;
        let file = file.ok_or_else(|| fault("is damaged: its checksum is wrong".into()))?;
        let mut archive = Self::new(path, Mode::Restoring(BufReader::with_capacity(BUFFER_BYTES, file)));
        let (mut signature, mut found) = (SIGNATURE, versions());
        archive.all(&mut [&mut signature, &mut found])?;
        if signature != SIGNATURE || !(OLDEST_FORMAT..=FORMAT_VERSION).contains(&found.0) {
            let (format, release) = found;
            return Err(Place::file(path).error(format!(
                "is in format {format}, of lagwalk {release}, and this one reads {OLDEST_FORMAT} to {FORMAT_VERSION}; \
                 resume it with that release or a later one"
            )));
        }
        Ok(Self { versions: found, ..archive })
    }

    /// The bytes that saving `parts` would take.
    pub fn size_of(parts: &mut [&mut dyn Kept]) -> Result<usize> {
        let mut archive = Self::new(Path::new(""), Mode::Measuring(0));
        archive.all(parts)?;
        Ok(if let Mode::Measuring(bytes) = archive.mode { bytes } else { 0 })
    }

    /// The version of the file's format.
    pub fn format(&self) -> u32 {
        self.versions.0
    }

    /// Whether another release of lagwalk saved the file.
    pub fn is_of_another_release(&self) -> bool {
        self.versions != versions()
    }

    /// Whether parts are being written out.
    pub fn is_saving(&self) -> bool {
        matches!(self.mode, Mode::Saving(_))
    }

    /// Whether parts are being overwritten.
    pub fn is_restoring(&self) -> bool {
        matches!(self.mode, Mode::Restoring(_))
    }

    /// The next part of a file that is being restored.
    pub fn read<T: DeserializeOwned>(&mut self) -> Result<T> {
        let Mode::Restoring(file) = &mut self.mode else { unreachable!("only an opened archive is read") };
        Ok(postcard::from_io((file, &mut vec![0; BUFFER_BYTES])).map_err(misfit(&self.path))?.0)
    }

    /// Keeps each of `parts`, in order.
    pub fn all(&mut self, parts: &mut [&mut dyn Kept]) -> Result<()> {
        parts.iter_mut().try_for_each(|part| part.keep(self))
    }

    /// Keeps a large array of known length where it lies, with no copy.
    pub fn array(&mut self, values: &mut [impl bytemuck::Pod]) -> Result<()> {
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(values);
        let mut length = bytes.len();
        length.keep(self)?;
        match &mut self.mode {
            _ if length != bytes.len() => Err(misfit(&self.path)("an array has another length")),
            Mode::Saving(file) => file.write_all(bytes).map_err(Error::writing(&self.path)),
            Mode::Restoring(file) => file.read_exact(bytes).map_err(misfit(&self.path)),
            Mode::Measuring(total) => {
                *total += length;
                Ok(())
            }
        }
    }
}

fn versions() -> (u32, String) {
    (FORMAT_VERSION, env!("CARGO_PKG_VERSION").into())
}

fn misfit<Cause: Display>(path: &Path) -> impl Fn(Cause) -> Error {
    |cause| Place::file(path).error(format!("was not saved by this build of lagwalk for this fit: {cause}"))
}

/// All of `file` before its checksum, if that is right.
fn verified(mut file: File) -> io::Result<Option<io::Take<File>>> {
    let Some(length) = file.metadata()?.len().checked_sub(CHECKSUM_BYTES).filter(|&length| length > 0) else {
        return Ok(None);
    };
    let (mut summed, mut stated) = (Summed(io::sink(), crc32fast::Hasher::new()), [0; CHECKSUM_BYTES as usize]);
    io::copy(&mut BufReader::with_capacity(BUFFER_BYTES, (&file).take(length)), &mut summed)?;
    file.read_exact(&mut stated)?;
    file.rewind()?;
    Ok((summed.1.finalize().to_le_bytes() == stated).then(|| file.take(length)))
}

/// A writer, and the checksum of all that it has taken.
struct Summed<W>(W, crc32fast::Hasher);

impl<W: Write> Write for Summed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A piece this small is still in the cache when it is summed.
        let piece = &bytes[..bytes.len().min(BUFFER_BYTES)];
        self.0.write(piece).inspect(|&written| self.1.update(&piece[..written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
