//! Whether the jobs on a GPU have had to leave it for the CPU.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use crate::error::Error;

/// The way from a GPU to the CPU, which all of its jobs take once a shader has failed to build. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Fallback(Arc<State>);

#[derive(Debug, Default)]
struct State {
    cause: OnceLock<String>,
    is_told: AtomicBool,
    was_gpu_used: AtomicBool,
}

impl Fallback {
    /// Sends the jobs to the CPU.
    pub fn take(&self, cause: &Error) {
        self.0.cause.get_or_init(|| cause.to_string());
    }

    /// Whether they have been sent.
    pub fn is_taken(&self) -> bool {
        self.0.cause.get().is_some()
    }

    /// Why they were, to the first caller who asks after that.
    pub fn take_news(&self) -> Option<&str> {
        self.0.cause.get().filter(|_| !self.0.is_told.swap(true, Relaxed)).map(String::as_str)
    }

    /// Records that a job has run on the GPU.
    pub fn mark_gpu_used(&self) {
        self.0.was_gpu_used.store(true, Relaxed);
    }

    /// Whether any has.
    pub fn was_gpu_used(&self) -> bool {
        self.0.was_gpu_used.load(Relaxed)
    }
}
