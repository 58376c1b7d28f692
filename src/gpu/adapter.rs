//! An adapter, and opening it, with no window.

use std::fmt;

use super::headless::without_wayland_complaint;
use super::{Adapters, Gpu};
use crate::cluster::Card;
use crate::error::{Error, Result};

/// A GPU, or a software driver that stands in for one.
#[derive(Clone, Debug)]
pub struct Adapter(wgpu::Adapter);

impl Adapter {
    /// The adapters that this process may use, the likely fastest first.
    pub fn all() -> Vec<Self> {
        Adapters::find().usable.clone()
    }

    /// Every adapter, by kind and then by PCI address, so that the order is the same in every process.
    pub(super) fn enumerate() -> Vec<Self> {
        let found = without_wayland_complaint(|| {
            pollster::block_on(wgpu::Instance::new(instance_descriptor()).enumerate_adapters(wgpu::Backends::all()))
        });
        let mut adapters = Vec::from_iter(found.into_iter().map(Self));
        adapters.sort_by_cached_key(|adapter| (adapter.kind(), adapter.address()));
        // A GPU shows once for each driver and interface that reaches it.
        adapters.dedup_by(|next, one| !one.address().is_empty() && one.address() == next.address());
        adapters
    }

    /// Lower for kinds of adapter that are likely faster.
    pub(super) fn kind(&self) -> u8 {
        match self.0.get_info().device_type {
            wgpu::DeviceType::DiscreteGpu => 0,
            wgpu::DeviceType::IntegratedGpu => 1,
            wgpu::DeviceType::VirtualGpu | wgpu::DeviceType::Other => 2,
            wgpu::DeviceType::Cpu => 3,
        }
    }

    /// The name that its driver gives it.
    pub fn name(&self) -> String {
        self.0.get_info().name
    }

    fn address(&self) -> String {
        self.0.get_info().device_pci_bus_id
    }

    pub(super) fn card(&self) -> Card {
        let address = self.address();
        // wgpu doesn't pass the UUID on, but NVIDIA's kernel driver shows it.
        let facts = std::fs::read_to_string(format!("/proc/driver/nvidia/gpus/{address}/information"));
        let uuid = facts.iter().flat_map(|facts| facts.lines()).find_map(|line| line.strip_prefix("GPU UUID:"));
        Card { vendor: self.0.get_info().vendor, address, uuid: uuid.map(|uuid| uuid.trim().into()) }
    }

    /// Whether this is a driver that runs shaders on the CPU.
    pub fn is_software(&self) -> bool {
        self.0.get_info().device_type == wgpu::DeviceType::Cpu
    }

    /// Whether its buffers take up the host's memory.
    pub fn shares_host_memory(&self) -> bool {
        matches!(self.0.get_info().device_type, wgpu::DeviceType::Cpu | wgpu::DeviceType::IntegratedGpu)
    }

    /// The most bytes that a shader can see through one binding.
    pub fn binding_limit(&self) -> u64 {
        let limits = self.0.limits();
        limits.max_storage_buffer_binding_size.min(limits.max_buffer_size)
    }

    /// Opens the adapter with all that its limits allow.
    pub fn open(&self) -> Result<Gpu> {
        let descriptor = wgpu::DeviceDescriptor { required_limits: self.0.limits(), ..Default::default() };
        let (device, queue) = pollster::block_on(self.0.request_device(&descriptor))
            .map_err(|cause| Error::Gpu(format!("can't open {self}: {cause}")))?;
        Gpu::new(self.clone(), device, queue)
    }
}

/// What to ask of wgpu, unless its own variables, such as `WGPU_BACKEND`, say otherwise.
fn instance_descriptor() -> wgpu::InstanceDescriptor {
    let mut descriptor = wgpu::InstanceDescriptor {
        backends: wgpu::Backends::PRIMARY,
        flags: wgpu::InstanceFlags::empty(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    };
    // wgpu's default quietly takes FXC, which is slow and unmaintained, where DXC is missing. Vulkan serves there.
    descriptor.backend_options.dx12.shader_compiler = wgpu::Dx12Compiler::default_dynamic_dxc();
    descriptor.with_env()
}

impl fmt::Display for Adapter {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let info = self.0.get_info();
        let kind = if self.is_software() { "software driver" } else { "hardware" };
        write!(out, "{}, {:?}, {kind}", info.name, info.backend)?;
        if info.device_pci_bus_id.is_empty() { Ok(()) } else { write!(out, " at {}", info.device_pci_bus_id) }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn directx_compiles_with_dxc() {
        let compiler = super::instance_descriptor().backend_options.dx12.shader_compiler;
        assert_eq!(compiler, wgpu::Dx12Compiler::default_dynamic_dxc());
    }
}
