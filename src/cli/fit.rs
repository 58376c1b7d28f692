//! The flags that every fit takes.

use std::path::PathBuf;
use std::time::Duration;

use super::checks::CheckFlags;
use crate::backend::DeviceChoice;
use crate::ensemble::Settings;
use crate::math::random::Seed;

#[derive(clap::Args)]
pub struct SeedFlag {
    /// Fixes every random number [default: a new seed, which the results record]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

impl SeedFlag {
    /// A new seed has 32 bits, which any reader of JSON keeps exactly.
    pub fn resolve(&self) -> Seed {
        use std::hash::{BuildHasher, RandomState};
        Seed(self.seed.unwrap_or_else(|| RandomState::new().hash_one(()) >> 32))
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sampling")]
pub struct SamplerFlags {
    /// Where to run: auto, cpu, gpu, or one adapter as gpu:INDEX or gpu:NAME
    #[arg(long, default_value_t)]
    pub device: DeviceChoice,
    /// Refuse a job that needs more of a GPU's memory than this, as on a card that is shared
    #[arg(long, value_name = "GB")]
    pub gpu_memory: Option<f64>,
    #[command(flatten)]
    seed: SeedFlag,
    /// Walkers over four ensembles, rounded up to a multiple of 8 [default: what suits the job]
    #[arg(long, value_name = "N")]
    walkers: Option<usize>,
    /// Stop at this effective sample size
    #[arg(long, value_name = "N", default_value_t = Settings::DEFAULT_ESS)]
    ess: f64,
    /// Take this many steps after warm-up, in place of the stop rule
    #[arg(long, value_name = "N")]
    steps: Option<usize>,
    /// Stop after this long, such as 90s or 2h, with a checkpoint and the results so far
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    max_time: Option<Duration>,
}

impl SamplerFlags {
    pub fn settings(&self) -> Settings {
        let Self { walkers, ess, steps, max_time, .. } = *self;
        Settings { seed: self.seed.resolve(), walkers, ess, steps, max_time }
    }
}

/// The flags of a fit that writes a folder.
#[derive(clap::Args)]
pub struct FitFlags {
    #[command(flatten)]
    pub checks: CheckFlags,
    #[command(flatten)]
    pub sampler: SamplerFlags,
    #[command(flatten)]
    pub output: OutputFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    /// The folder for the results
    #[arg(long, value_name = "DIR", default_value = "fit")]
    pub out: PathBuf,
    /// Replace results that are already there
    #[arg(long)]
    pub force: bool,
    /// The time between checkpoints
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = humantime::parse_duration)]
    pub checkpoint_every: Duration,
    /// Print what was read and what would be fitted, and stop
    #[arg(long)]
    pub dry_run: bool,
    /// Print the WGSL of the model's kernels, and stop
    #[arg(long)]
    pub print_shaders: bool,
}
