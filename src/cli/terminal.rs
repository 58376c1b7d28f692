//! The commands on a terminal or in a log.

use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::{Caller, Console, Invocation};
use crate::cluster::Ranks;
use crate::ensemble::Progress;
use crate::error::{Error, printable};

/// Between lines of progress in a log.
const LOG_INTERVAL: Duration = Duration::from_secs(10);
const FIRST_RANK_LEAD: Duration = Duration::from_secs(2);

/// The console of a program: standard output and error, and the signals that ask it to stop.
pub struct Terminal {
    stop: Arc<AtomicBool>,
    progress: Mutex<Display>,
}

enum Display {
    /// On a terminal. It is wiped when dropped.
    Bar(Option<ProgressBar>),
    /// In a log, with the time of the last line.
    Lines(Instant),
}

impl Default for Terminal {
    fn default() -> Self {
        let display = if std::io::stderr().is_terminal() { Display::Bar(None) } else { Display::Lines(Instant::now()) };
        Self { stop: Arc::default(), progress: display.into() }
    }
}

impl Terminal {
    /// Runs the command with these `arguments` as the `lagwalk` program does, and returns its exit status.
    pub fn run(&self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> u8 {
        let invocation = match Invocation::parse(arguments) {
            Ok(invocation) => invocation,
            Err(help_or_error) => {
                _ = help_or_error.print();
                return help_or_error.exit_code() as u8;
            }
        };
        let ranks = match Ranks::join() {
            Ok(ranks) => ranks,
            Err(error) => return self.fail(&error, Ranks::ALONE),
        };
        match invocation.run(Caller::new(self, &self.stop).among(ranks)) {
            Ok(ending) => {
                ranks.leave();
                ending as u8
            }
            Err(error) => self.fail(&error, ranks),
        }
    }

    fn fail(&self, error: &Error, ranks: Ranks) -> u8 {
        let message = printable(error);
        if ranks.is_first() {
            self.note(&format!("error: {message}"));
        } else {
            // Most errors strike every rank, and then the first reports it and ends the others.
            std::thread::sleep(FIRST_RANK_LEAD);
            self.note(&format!("error on rank {}: {message}", ranks.rank()));
        }
        ranks.abort(error.status());
        error.status()
    }

    fn display(&self) -> MutexGuard<'_, Display> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A reader that has gone away is no reason to fail, or to lose the files.
    fn print(&self, mut stream: impl Write, text: &str) {
        if let Display::Bar(bar) = &mut *self.display() {
            *bar = None;
        }
        _ = writeln!(stream, "{text}");
    }
}

impl Console for Terminal {
    fn say(&self, text: &str) {
        self.print(std::io::stdout(), text);
    }

    fn note(&self, text: &str) {
        self.print(std::io::stderr(), text);
    }

    fn progress(&self, progress: Progress) {
        match &mut *self.display() {
            Display::Bar(bar) => draw(bar, progress),
            Display::Lines(last) if last.elapsed() >= LOG_INTERVAL => {
                *last = Instant::now();
                _ = writeln!(std::io::stderr(), "{progress}");
            }
            Display::Lines(_) => {}
        }
    }

    fn fit_begins(&self) {
        for signal in [SIGINT, SIGTERM] {
            // Without a handler the signal kills, and the timer's checkpoints still serve.
            _ = signal_hook::flag::register(signal, self.stop.clone());
        }
    }
}

fn draw(bar: &mut Option<ProgressBar>, progress: Progress) {
    let (template, steps, length) = match progress {
        Progress::WarmingUp(steps) => ("warming up {spinner} {pos} steps, {elapsed}", steps, None),
        Progress::Sampling { steps, expected } => {
            ("sampling {bar:40} {pos} of about {len} steps, {elapsed}", steps, Some(expected as u64))
        }
    };
    bar.take_if(|bar| bar.length().is_some() != length.is_some());
    let bar = bar.get_or_insert_with(|| {
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear)
    });
    if let Some(length) = length.filter(|_| bar.length() != length) {
        bar.set_length(length);
    }
    bar.set_position(steps as u64);
}
