//! Runs kernels as WGSL compute shaders. The only module that names wgpu.

mod adapter;
mod adapters;
mod buffers;
mod device;
mod fallback;
mod fault;
mod headless;
mod job;
mod missing;
mod pace;
mod pipelines;
mod queue;
mod recorder;
mod shader;
mod shards;

pub use adapter::Adapter;
pub use adapters::Adapters;
pub use device::Gpu;
pub use fallback::Fallback;
pub use job::GpuJob;
pub use missing::Machine;
pub use shader::{Loaded, MOST_VARIABLE_BYTES, Mapping, ShaderKernel, shader_source, variable_bytes};
