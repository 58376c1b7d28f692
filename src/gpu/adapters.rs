//! The machine's adapters, sorted into those that this process may use and those allotted to others.

use std::fmt;
use std::path::Path;
use std::sync::OnceLock;

use super::{Adapter, Machine};
use crate::cluster::Environment;

/// Every Vulkan, Metal and DirectX adapter. It prints as a listing, with what is missing if none is a GPU.
#[derive(Debug)]
pub struct Adapters {
    /// Those that this process may use, the likely fastest first.
    pub usable: Vec<Adapter>,
    /// The others, each with the reason.
    pub withheld: Vec<(Adapter, String)>,
    environment: Environment,
}

impl Adapters {
    /// Looks once in a process's life, since that loads every driver.
    pub fn find() -> &'static Self {
        static FOUND: OnceLock<Adapters> = OnceLock::new();
        FOUND.get_or_init(|| {
            let (software, hardware): (Vec<_>, Vec<_>) =
                Adapter::enumerate().into_iter().partition(Adapter::is_software);
            let environment = Environment::current();
            let reasons = environment.reasons_to_withhold(&Vec::from_iter(hardware.iter().map(Adapter::card)));
            let (mut usable, mut withheld) = (Vec::new(), Vec::new());
            for (adapter, reason) in hardware.into_iter().zip(reasons) {
                match reason {
                    Some(reason) => withheld.push((adapter, reason)),
                    None => usable.push(adapter),
                }
            }
            usable.extend(software);
            Self { usable, withheld, environment }
        })
    }

    /// This process's turn among the usable adapters of the best kind.
    pub fn best(&self) -> Option<&Adapter> {
        let best_kind = self.usable.first()?.kind();
        self.share_out(|adapter| adapter.kind() == best_kind).map(|index| &self.usable[index])
    }

    /// The index of a usable adapter that `suits`. Processes launched together on a node take such adapters in turn.
    pub fn share_out(&self, suits: impl Fn(&Adapter) -> bool) -> Option<usize> {
        (0..self.usable.len()).filter(|&index| suits(&self.usable[index])).cycle().nth(self.environment.seat_on_node())
    }
}

impl fmt::Display for Adapters {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", if self.usable.is_empty() { "No adapter can be used." } else { "Adapters:" })?;
        for (index, adapter) in self.usable.iter().enumerate() {
            write!(out, "\n  gpu:{index}  {adapter}; binds {} MiB at once", adapter.binding_limit() >> 20)?;
        }
        for (adapter, reason) in &self.withheld {
            write!(out, "\nNot ours to use: {adapter}: {reason}.")?;
        }
        if let Some(backends) = self.environment.get("WGPU_BACKEND") {
            write!(out, "\nWGPU_BACKEND={backends} leaves out the adapters of other interfaces.")?;
        }
        let has_no_hardware = self.withheld.is_empty() && self.usable.iter().all(Adapter::is_software);
        if cfg!(windows) && has_no_hardware {
            write!(out, "\nWith no Vulkan driver, DirectX needs dxcompiler.dll beside the program or on the PATH.")?;
        } else if cfg!(target_os = "linux")
            && has_no_hardware
            && wgpu::Backends::VULKAN.with_env().contains(wgpu::Backends::VULKAN)
        {
            write!(out, "\nVulkan offers no hardware GPU:")?;
            let machine = Machine { root: Path::new("/"), environment: &self.environment };
            machine.missing_for_vulkan().iter().try_for_each(|missing| write!(out, "\n  - {missing}"))?;
        }
        Ok(())
    }
}
