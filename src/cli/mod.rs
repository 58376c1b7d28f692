//! The commands: they turn arguments into library calls, and outcomes into words and an exit status.
//!
//! The `lagwalk` program and other languages' packages all run them through [`Invocation`].

mod bench;
mod caller;
mod cells;
mod checks;
mod compare;
mod completions;
mod convert;
mod demo;
mod devices;
mod driver;
mod examples;
mod fit;
mod merge;
mod network;
mod paper;
mod plate;
mod report;
mod resume;
mod sample;
mod show;
mod show_cells;
mod show_plate;
mod simulate_cells;
mod simulate_flags;
mod simulate_network;
mod simulate_plate;
mod terminal;

use std::ffi::OsString;

use clap::{Parser, Subcommand};

use crate::error::{Error, Result};
pub use caller::{Caller, Console};
pub use terminal::Terminal;

/// Ensemble MCMC for single-cell traces, plate-reader runs and your own models, on the GPU or on SIMD.
#[derive(Parser)]
#[command(name = "lagwalk", version, after_help = EXIT_STATUS_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXIT_STATUS_HELP: &str = "Exit status: 0 converged, 2 bad input or usage, 3 results written but not converged, \
     4 interrupted with a checkpoint, 5 converged but the fit check failed, 1 anything else.";

#[derive(Subcommand)]
enum Command {
    /// Simulate a small population, fit it, and show the truth beside the estimate
    Demo(demo::Args),
    /// Fit a delayed birth-death model to single-cell traces, for each cell and for the population
    Cells(Box<cells::Args>),
    /// Fit your own network of delayed reactions to counts of its species in single cells
    Network(Box<network::Args>),
    /// Fit Hill curves of production to a plate reader's run
    Plate(Box<plate::Args>),
    /// Sample the posterior of your own model, written in a model file
    Sample(sample::Args),
    /// Make synthetic data, with the true values beside it
    #[command(subcommand)]
    Simulate(Simulate),
    /// Print a plate reader's export as CSV: well, channel, time_s, value
    Convert(convert::Args),
    /// Continue a fit from its checkpoint, or extend a finished one
    Resume(resume::Args),
    /// Join independent runs of one fit, with R-hat across them
    Merge(merge::Args),
    /// Draw a fit's report again from its folder
    Report(report::Args),
    /// Say how two fits differ
    Compare(compare::Args),
    /// Compute and draw Figs 1 to 4 of Cortez et al., the paper that `cells` follows
    Paper(paper::Args),
    /// List the hardware that lagwalk can use
    Devices,
    /// Time each kernel and some whole fits on this machine's devices
    Bench(bench::Args),
    /// Write out the example model files and Slurm scripts
    Examples(examples::Args),
    /// Print a shell's script for completing commands and flags
    Completions(completions::Args),
}

#[derive(Subcommand)]
enum Simulate {
    /// Traces of cells with delayed births. Each parameter varies between cells by a gamma law
    #[command(allow_negative_numbers = true)]
    Cells(Box<simulate_cells::Args>),
    /// Counts of the species of a network file, in cells that run its reactions
    #[command(allow_negative_numbers = true)]
    Network(simulate_network::Args),
    /// A plate reader's run: growth and expression, with reading noise and variation between wells
    #[command(allow_negative_numbers = true)]
    Plate(simulate_plate::Args),
}

/// How a command ended, short of an error. Its number is the exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// All is well.
    Done = 0,
    /// Results were written, but the run did not converge.
    NotConverged = 3,
    /// The fit was stopped, and left a checkpoint.
    Interrupted = 4,
    /// The fit converged but failed its check, or under `--strict` left a main quantity open.
    PoorFit = 5,
}

impl Command {
    fn run(self, caller: &Caller<'_>) -> Result<Ending> {
        match self {
            Self::Demo(args) => args.run(caller),
            Self::Cells(args) => args.run(caller),
            Self::Simulate(Simulate::Cells(args)) => args.run(caller),
            Self::Network(args) => args.run(caller),
            Self::Simulate(Simulate::Network(args)) => args.run(caller),
            Self::Plate(args) => args.run(caller),
            Self::Simulate(Simulate::Plate(args)) => args.run(caller),
            Self::Convert(args) => args.run(caller),
            Self::Sample(args) => args.run(caller),
            Self::Resume(args) => args.run(caller),
            Self::Merge(args) => args.run(caller),
            Self::Report(args) => args.run(caller),
            Self::Compare(args) => args.run(caller),
            Self::Paper(args) => args.run(caller),
            Self::Bench(args) => args.run(caller),
            Self::Examples(args) => args.run(caller),
            Self::Completions(args) => Ok(args.run(caller)),
            Self::Devices => Ok(devices::run(caller)),
        }
    }
}

/// A command with its arguments, ready to run.
pub struct Invocation {
    arguments: Vec<OsString>,
    command: Command,
}

impl Invocation {
    /// Reads the `arguments` that follow the program's name. The error may also be a page of help.
    pub fn parse(arguments: impl IntoIterator<Item = impl Into<OsString>>) -> std::result::Result<Self, clap::Error> {
        let arguments: Vec<OsString> = arguments.into_iter().map(Into::into).collect();
        let Cli { command } = Cli::try_parse_from([OsString::from("lagwalk")].iter().chain(&arguments))?;
        Ok(Self { arguments, command })
    }

    /// Runs the command on this thread.
    pub fn run(self, caller: Caller<'_>) -> Result<Ending> {
        if caller.ranks.count() > 1 && !matches!(self.command, Command::Cells(_) | Command::Resume(_)) {
            return Err(Error::Usage("only a fit of cells can be shared over MPI; run this as one process".into()));
        }
        let caller = Caller { arguments: self.arguments, ..caller };
        caller.files.serve(|| self.command.run(&caller))
    }
}
