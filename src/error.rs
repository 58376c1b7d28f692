//! The one error type, split by whose fault it is, and the parts of its messages.

use std::fmt;
use std::path::{Path, PathBuf};

/// The result of anything in lagwalk that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a job could not be done.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file that the user supplied can't be used.
    #[error("{place}: {cause}")]
    Input {
        /// Where the fault is.
        place: Place,
        /// What is wrong there.
        cause: String,
    },
    /// The settings can't be used.
    #[error("{0}")]
    Usage(String),
    /// There is no GPU, or it failed.
    #[error("GPU: {0}")]
    Gpu(String),
    /// The caller asked the run to stop.
    #[error("interrupted")]
    Interrupted,
    /// A result could not be written.
    #[error("can't write {}: {cause}", path.display())]
    Write {
        /// The file or folder being written.
        path: PathBuf,
        /// What the system reported.
        cause: String,
    },
}

impl Error {
    /// The exit status of a command that ends so.
    pub fn status(&self) -> u8 {
        match self {
            Self::Input { .. } | Self::Usage(_) => 2,
            Self::Interrupted => 4,
            Self::Gpu(_) | Self::Write { .. } => 1,
        }
    }

    /// For `map_err` around anything that writes to `path`.
    pub fn writing<Cause: fmt::Display>(path: &Path) -> impl Fn(Cause) -> Self {
        |cause| Self::Write { path: path.to_owned(), cause: cause.to_string() }
    }
}

/// A position in an input file. Lines and columns count from 1.
#[derive(Clone, Debug)]
pub struct Place {
    file: PathBuf,
    line: Option<usize>,
    column: Option<usize>,
}

impl Place {
    /// A whole file.
    pub fn file(path: &Path) -> Self {
        Self { file: path.to_owned(), line: None, column: None }
    }

    /// Narrows the place to a line.
    pub fn line(self, line: usize) -> Self {
        Self { line: Some(line), ..self }
    }

    /// Narrows the place to a column.
    pub fn column(self, column: usize) -> Self {
        Self { column: Some(column), ..self }
    }

    /// An input error at this place.
    pub fn error(self, cause: impl fmt::Display) -> Error {
        Error::Input { place: self, cause: cause.to_string() }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.file.display())?;
        if let Some(line) = self.line {
            write!(out, ", line {line}")?;
        }
        if let Some(column) = self.column {
            write!(out, ", column {column}")?;
        }
        Ok(())
    }
}

/// "; did you mean …?" for the known name nearest to `unknown`, or nothing if none is near.
pub fn suggestion<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let folded = |name: &str| name.to_lowercase().replace('_', "");
    let distances = known.into_iter().map(|name| (strsim::damerau_levenshtein(&folded(unknown), &folded(name)), name));
    let nearest = distances.min().filter(|(distance, _)| *distance <= unknown.chars().count().div_ceil(3));
    nearest.map_or_default(|(_, name)| format!("; did you mean `{name}`?"))
}

/// A `path` as one word of a command that the user can paste into a shell.
pub fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    let text = if text.starts_with('-') { format!("./{text}") } else { text.into_owned() };
    shlex::try_quote(&text).map_or_else(|_| text.clone(), Into::into)
}

/// `text` with each character that a terminal would obey spelled out, since labels come from users' files.
pub fn printable(text: impl fmt::Display) -> String {
    let is_obeyed = |letter: char| match letter {
        '\n' | '\t' => false,
        // These reverse the order in which text is shown.
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => true,
        _ => letter.is_control(),
    };
    let mut shown = String::new();
    for letter in text.to_string().chars() {
        if is_obeyed(letter) { shown.extend(letter.escape_unicode()) } else { shown.push(letter) }
    }
    shown
}
