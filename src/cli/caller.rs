//! What a command needs of whoever runs it.

use std::ffi::OsString;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};

use super::resume::Resumed;
use crate::cluster::Ranks;
use crate::ensemble::{Listener, Progress};
use crate::error::printable;
use crate::input::{Files, InMemory};

/// Where a command's words and progress go. Any thread may call it.
pub trait Console: Sync {
    /// Shows a result, which a program would print on standard output. It has no line end.
    fn say(&self, text: &str);

    /// Shows a remark, which a program would print on standard error.
    fn note(&self, text: &str);

    /// Shows how far a run has come. This is called often, and the next words end the run's display.
    fn progress(&self, _progress: Progress) {}

    /// A fit that saves checkpoints begins. Until now, ending the process lost nothing.
    fn fit_begins(&self) {}
}

/// Whoever runs a command.
pub struct Caller<'a> {
    pub(super) console: &'a dyn Console,
    pub(super) stop: &'a AtomicBool,
    pub(super) ranks: Ranks,
    pub(super) files: Files,
    pub(super) arguments: Vec<OsString>,
    pub(super) resumed: Option<Resumed<'a>>,
}

impl<'a> Caller<'a> {
    /// Once `stop` is set, a fit saves a checkpoint and ends.
    pub fn new(console: &'a dyn Console, stop: &'a AtomicBool) -> Self {
        Self { console, stop, ranks: Ranks::ALONE, files: Files::default(), arguments: Vec::new(), resumed: None }
    }

    /// Lets `name` stand for a file with these `bytes`, in the arguments and in model files.
    pub fn with_file(mut self, name: impl Into<String>, bytes: Vec<u8>) -> Self {
        self.files.in_memory.push(InMemory { name: name.into(), bytes: bytes.into() });
        self
    }

    /// Shares a fit of cells among `ranks`, which must all run the same command. The first speaks and writes for all.
    pub fn among(self, ranks: Ranks) -> Self {
        Self { ranks, ..self }
    }

    /// The command line, for a run's record.
    pub(super) fn arguments_as_text(&self) -> Vec<String> {
        self.arguments.iter().map(|argument| argument.to_string_lossy().into_owned()).collect()
    }

    pub(super) fn say(&self, text: impl Display) {
        if self.ranks.is_first() {
            self.console.say(&printable(text));
        }
    }

    pub(super) fn note(&self, text: impl Display) {
        if self.ranks.is_first() {
            self.console.note(&printable(text));
        }
    }
}

impl Listener for Caller<'_> {
    fn hear(&self, progress: Progress) {
        if self.ranks.is_first() {
            self.console.progress(progress);
        }
    }

    fn wants_to_stop(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    fn ranks(&self) -> Ranks {
        self.ranks
    }
}
