//! Chooses where a job runs.

use std::fmt;

use fearless_simd::Level;

use crate::cpu;
use crate::error::{Error, Result};
use crate::gpu::{Adapter, Gpu};

/// Operations in one pass over all walkers, from which a GPU repays the time taken to open it,
/// compile shaders and wait on each pass. About 500 cells of 41 frames.
const GPU_WORTHY_OPERATIONS: usize = 100_000_000;

/// The user's wish.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum DeviceChoice {
    /// A hardware GPU if there is one and the job is large enough to gain, else the CPU.
    #[default]
    Auto,
    /// The best adapter, even a software driver.
    Gpu,
    /// SIMD and threads.
    Cpu,
}

/// Somewhere to run kernels.
#[derive(Clone, Debug)]
pub enum Device {
    /// The CPU, with this instruction set.
    Cpu(Level),
    /// An open adapter.
    Gpu(Gpu),
}

impl Device {
    /// The CPU, with the best instruction set that it has.
    pub fn cpu() -> Self {
        Self::Cpu(Level::new())
    }

    /// Opens the device for a job that does this many `operations` in one pass over its walkers.
    pub fn open(choice: DeviceChoice, operations: usize) -> Result<Self> {
        match choice {
            DeviceChoice::Auto if operations >= GPU_WORTHY_OPERATIONS => {
                let mut hardware = Adapter::all().into_iter().filter(|adapter| !adapter.is_software());
                Ok(hardware.find_map(|adapter| adapter.open().ok()).map_or_else(Self::cpu, Self::Gpu))
            }
            DeviceChoice::Auto | DeviceChoice::Cpu => Ok(Self::cpu()),
            DeviceChoice::Gpu => match Adapter::all().first() {
                Some(adapter) => adapter.open().map(Self::Gpu),
                None => Err(Error::Gpu(
                    "no Vulkan, Metal or DirectX adapter was found; install the GPU's driver or use --device cpu"
                        .into(),
                )),
            },
        }
    }

    /// Whether this is a real GPU, which needs tens of thousands of threads to be busy.
    pub fn is_hardware_gpu(&self) -> bool {
        matches!(self, Self::Gpu(gpu) if !gpu.adapter().is_software())
    }
}

impl fmt::Display for Device {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu(level) => write!(out, "cpu ({})", cpu::describe(*level)),
            Self::Gpu(gpu) => write!(out, "gpu ({})", gpu.adapter()),
        }
    }
}
