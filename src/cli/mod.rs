//! Turns flags into library calls, and outcomes into words and an exit status.

mod cells;
mod compare;
mod convert;
mod demo;
mod devices;
mod fit;
mod paper;
mod plate;
mod sample;
mod show;
mod show_cells;
mod show_plate;
mod simulate_cells;
mod simulate_plate;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use lagwalk::error::{Error, Result};

/// Ensemble MCMC for single-cell traces, plate-reader runs and your own models, on the GPU or on SIMD.
#[derive(Parser)]
#[command(version, after_help = EXIT_STATUS_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXIT_STATUS_HELP: &str = "Exit status: 0 converged, 2 bad input or usage, 3 results written but not converged, \
     5 a failed fit check under --strict, 1 anything else.";

#[derive(Subcommand)]
enum Command {
    /// Simulate a small population, fit it, and show the truth beside the estimate
    Demo(demo::Args),
    /// Fit a delayed birth-death model to single-cell traces, for each cell and for the population
    Cells(Box<cells::Args>),
    /// Fit Hill curves of production to a plate reader's run
    Plate(Box<plate::Args>),
    /// Sample the posterior of your own model, written in a model file
    Sample(sample::Args),
    /// Make synthetic data, with the true values beside it
    #[command(subcommand)]
    Simulate(Simulate),
    /// Print a plate reader's export as CSV: well, channel, time_s, value
    Convert(convert::Args),
    /// Say how two fits differ
    Compare(compare::Args),
    /// Compute the numbers behind Figs 1 to 4 of Cortez et al., the paper that `cells` follows
    Paper(paper::Args),
    /// List the hardware that lagwalk can use
    Devices,
}

#[derive(Subcommand)]
enum Simulate {
    /// Traces of cells with delayed births. Each parameter varies between cells by a gamma law
    #[command(allow_negative_numbers = true)]
    Cells(Box<simulate_cells::Args>),
    /// A plate reader's run: growth and expression, with reading noise and variation between wells
    #[command(allow_negative_numbers = true)]
    Plate(simulate_plate::Args),
}

/// How a command ended, short of an error.
#[derive(Clone, Copy)]
enum Ending {
    Done = 0,
    NotConverged = 3,
    PoorFit = 5,
}

impl Ending {
    /// A converged fit that fails its fit check is a fault only under `--strict`.
    fn unless_poor_fit(self, fails_check: bool, strict: bool) -> Self {
        if matches!(self, Self::Done) && fails_check && strict { Self::PoorFit } else { self }
    }
}

impl Command {
    fn run(self) -> Result<Ending> {
        match self {
            Self::Demo(args) => args.run(),
            Self::Cells(args) => args.run(),
            Self::Simulate(Simulate::Cells(args)) => args.run(),
            Self::Plate(args) => args.run(),
            Self::Simulate(Simulate::Plate(args)) => args.run(),
            Self::Convert(args) => args.run(),
            Self::Sample(args) => args.run(),
            Self::Compare(args) => args.run(),
            Self::Paper(args) => args.run(),
            Self::Devices => Ok(devices::run()),
        }
    }
}

pub fn main() -> ExitCode {
    match Cli::parse().command.run() {
        Ok(ending) => ExitCode::from(ending as u8),
        Err(error) => {
            show::note(format_args!("error: {error}"));
            ExitCode::from(if matches!(error, Error::Input { .. } | Error::Usage(_)) { 2 } else { 1 })
        }
    }
}
