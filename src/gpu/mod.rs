//! Runs kernels as WGSL compute shaders. The only module that names wgpu.

mod adapter;
mod job;
mod recorder;
mod shader;
mod shards;

pub use adapter::{Adapter, Gpu};
pub use job::GpuJob;
pub use shader::{Mapping, ShaderKernel, shader_source};
