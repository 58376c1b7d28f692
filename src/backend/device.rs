//! Chooses where a job runs.

use std::fmt;
use std::str::FromStr;

use fearless_simd::Level;

use crate::cpu;
use crate::error::{Error, Result};
use crate::gpu::{Adapter, Adapters, Gpu};

/// Operations in one pass over all walkers, from which a GPU repays the time taken to open it,
/// compile shaders and wait on each pass. About 2,000 cells of 41 counts.
const GPU_WORTHY_OPERATIONS: usize = 100_000_000;

/// The user's wish.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeviceChoice {
    /// A hardware GPU if there is one, the job is large enough to gain and its shaders build, else the CPU.
    #[default]
    Auto,
    /// The best adapter, even a software driver.
    Gpu,
    /// The adapter at this position in [`Adapter::all`].
    Adapter(usize),
    /// SIMD and threads.
    Cpu,
}

impl FromStr for DeviceChoice {
    type Err = String;

    /// Reads `auto`, `gpu`, `cpu`, `gpu:INDEX`, or `gpu:NAME`, for which it looks at the adapters.
    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let text = text.to_lowercase();
        match (text.as_str(), text.strip_prefix("gpu:")) {
            ("auto", _) => Ok(Self::Auto),
            ("gpu", _) => Ok(Self::Gpu),
            ("cpu", _) => Ok(Self::Cpu),
            (_, None | Some("")) => Err("the devices are auto, cpu, gpu, gpu:INDEX and gpu:NAME".into()),
            (_, Some(wanted)) => {
                let adapters = Adapters::find();
                // A number that is no index may be part of a name, as in `gpu:4090`.
                let index = wanted.parse().ok().filter(|&index: &usize| index < 100);
                let named = || adapters.share_out(|adapter| adapter.name().to_lowercase().contains(wanted));
                let found = index.or_else(named).filter(|&index| index < adapters.usable.len());
                found.map(Self::Adapter).ok_or_else(|| format!("there is no such adapter. {adapters}"))
            }
        }
    }
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => write!(out, "auto"),
            Self::Gpu => write!(out, "gpu"),
            Self::Adapter(index) => write!(out, "gpu:{index}"),
            Self::Cpu => write!(out, "cpu"),
        }
    }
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
        Self::choose(choice, operations).map(|(device, _)| device)
    }

    /// [`Device::open`], with a sentence for the user if `auto` wanted a GPU and fell back to the CPU.
    pub fn choose(choice: DeviceChoice, operations: usize) -> Result<(Self, Option<String>)> {
        let opened = match choice {
            DeviceChoice::Auto if operations >= GPU_WORTHY_OPERATIONS => return Ok(Self::hardware_or_cpu()),
            DeviceChoice::Auto | DeviceChoice::Cpu => return Ok((Self::cpu(), None)),
            DeviceChoice::Gpu => Adapters::find().best().map(Adapter::open),
            DeviceChoice::Adapter(index) => Adapters::find().usable.get(index).map(Adapter::open),
        };
        let none = || Error::Gpu(format!("--device {choice} has no adapter; try --device cpu. {}", Adapters::find()));
        Ok((Self::Gpu(opened.ok_or_else(none)??), None))
    }

    fn hardware_or_cpu() -> (Self, Option<String>) {
        let adapters = Adapters::find();
        let mut why = adapters.withheld.first().map_or("no hardware GPU was found", |(_, reason)| reason).to_owned();
        for adapter in adapters.best().into_iter().chain(&adapters.usable).filter(|adapter| !adapter.is_software()) {
            match adapter.open() {
                Ok(gpu) => return (Self::Gpu(gpu.with_fallback()), None),
                Err(error) => why = error.to_string(),
            }
        }
        let note =
            format!("A GPU would speed this job up, but it falls back to the CPU: {why}. See `lagwalk devices`.");
        (Self::cpu(), Some(note))
    }

    /// A sentence for the user, once, if `auto` has had to leave its GPU since it was opened.
    pub fn take_note(&self) -> Option<String> {
        let Self::Gpu(gpu) = self else { return None };
        Some(format!(
            "A shader failed to build on {}, so the fit falls back to the CPU. It keeps the walkers that suit a GPU, \
             so starting again with --device cpu may be quicker. {}",
            gpu.adapter().name(),
            gpu.fallback()?.take_news()?
        ))
    }

    /// The same device, with a GPU held to this many `gigabytes` of its memory.
    pub fn within(self, gigabytes: Option<f64>) -> Self {
        match (self, gigabytes) {
            (Self::Gpu(gpu), Some(gigabytes)) => Self::Gpu(gpu.with_memory_budget((gigabytes * 1e9) as u64)),
            (device, _) => device,
        }
    }

    /// The seconds spent on compiling shaders so far.
    pub fn compilation_seconds(&self) -> f64 {
        if let Self::Gpu(gpu) = self { gpu.compilation_time().as_secs_f64() } else { 0.0 }
    }

    /// Whether this is a real GPU, which needs tens of thousands of threads to be busy.
    ///
    /// It stays so after a fall back to the CPU, so that all parts of a fit choose their walkers alike.
    pub fn is_hardware_gpu(&self) -> bool {
        matches!(self, Self::Gpu(gpu) if !gpu.adapter().is_software())
    }
}

impl fmt::Display for Device {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu(level) => write!(out, "cpu ({})", cpu::describe(*level)),
            Self::Gpu(gpu) => match gpu.fallback().filter(|fallback| fallback.is_taken()) {
                None => write!(out, "gpu ({})", gpu.adapter()),
                Some(fallback) if fallback.was_gpu_used() => {
                    write!(out, "gpu ({}), then {}", gpu.adapter(), Self::cpu())
                }
                Some(_) => write!(out, "{}", Self::cpu()),
            },
        }
    }
}
