//! Compiles kernels, and binds them to a job's buffers.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use rayon::prelude::*;

use super::Gpu;
use super::shader::{Family, Loaded, Mapping, shader_source};
use crate::error::{Error, Result};
use crate::kernel::{Memory, Planned};

/// Mesa's software driver silently ends a thread's loops after 65,535 iterations in all.
const SOFTWARE_ITERATIONS: usize = 60_000;

/// The kernels of one job that have been compiled so far.
pub(super) struct Pipelines {
    gpu: Gpu,
    bindings: wgpu::BindGroupLayout,
    layout: wgpu::PipelineLayout,
    compiled: HashMap<Option<usize>, (wgpu::ComputePipeline, Mapping)>,
}

impl Pipelines {
    /// None yet, with the bindings of `shaders/walker.wgsl`.
    pub fn new(gpu: &Gpu) -> Self {
        let storage =
            [false, false, true, true, true, true].map(|read_only| wgpu::BufferBindingType::Storage { read_only });
        let entries: Vec<_> = (0..)
            .zip([wgpu::BufferBindingType::Uniform].into_iter().chain(storage))
            .map(|(binding, ty)| wgpu::BindGroupLayoutEntry {
                binding,
                visibility: wgpu::ShaderStages::COMPUTE,
                ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: binding == 0, min_binding_size: None },
                count: None,
            })
            .collect();
        let bindings =
            gpu.device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries });
        let layout = gpu.device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            bind_group_layouts: &[Some(&bindings)],
            ..Default::default()
        });
        Self { gpu: gpu.clone(), bindings, layout, compiled: HashMap::new() }
    }

    pub fn bind(&self, dispatch: wgpu::BufferBinding<'_>, storage: [&wgpu::Buffer; 6]) -> wgpu::BindGroup {
        let entries: Vec<_> = (0..)
            .zip(
                [wgpu::BindingResource::Buffer(dispatch)]
                    .into_iter()
                    .chain(storage.map(wgpu::Buffer::as_entire_binding)),
            )
            .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource })
            .collect();
        let descriptor = wgpu::BindGroupDescriptor { label: None, layout: &self.bindings, entries: &entries };
        self.gpu.device.create_bind_group(&descriptor)
    }

    pub fn of(&self, kernel: &Loaded<'_>) -> &(wgpu::ComputePipeline, Mapping) {
        &self.compiled[&shader_of(kernel)]
    }

    /// Compiles what the `launches` lack. Hardware takes all `kernels` at once, since they compile side by side.
    pub fn prepare(&mut self, memory: &Memory, kernels: &[Loaded<'_>], launches: &[Planned]) -> Result<()> {
        let is_missing = |shader: &Option<usize>| !self.compiled.contains_key(shader);
        let mut missing: BTreeSet<_> =
            launches.iter().map(|one| shader_of(&kernels[one.kernel])).filter(is_missing).collect();
        if missing.is_empty() {
            return Ok(());
        } else if !self.gpu.adapter().is_software() {
            missing.extend(kernels.iter().map(shader_of).filter(is_missing));
        }
        let began = Instant::now();
        let compile = |shader: Option<usize>| {
            let members = Vec::from_iter(kernels.iter().filter(|kernel| shader_of(kernel) == shader).copied());
            Ok((shader, self.compile(memory, members)?))
        };
        let compiled: Vec<_> =
            Vec::from_iter(missing).into_par_iter().with_max_len(1).map(compile).collect::<Result<_>>()?;
        self.compiled.extend(compiled);
        self.gpu.count_compilation(began.elapsed());
        Ok(())
    }

    fn compile(&self, memory: &Memory, members: Vec<Loaded<'_>>) -> Result<(wgpu::ComputePipeline, Mapping)> {
        let is_software = self.gpu.adapter().is_software();
        let needs = || members.iter().map(|member| member.needs);
        let mapping = Mapping::new(needs().max_by_key(|needs| needs.items).unwrap_or_default(), is_software);
        if is_software && needs().any(|needs| needs.iterations / mapping.team_size() > SOFTWARE_ITERATIONS) {
            return Err(Error::Usage("this model is too large for a software driver; use --device cpu".into()));
        }
        let kernel = if members[0].is_fused { &Family(members) } else { members[0].shader };
        let source = wgpu::ShaderSource::Wgsl(shader_source(memory, kernel, mapping).into());
        let descriptor = wgpu::ShaderModuleDescriptor { label: None, source };
        let (module, error) = self.scoped(|| self.gpu.device.create_shader_module(descriptor));
        if error.is_some() {
            let messages = pollster::block_on(module.get_compilation_info()).messages;
            return Err(Error::Gpu(messages.into_iter().map(|message| message.message).collect()));
        }
        let descriptor = wgpu::ComputePipelineDescriptor {
            label: None,
            layout: Some(&self.layout),
            module: &module,
            entry_point: Some("main"),
            // Kernels write workgroup memory before they read it.
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        };
        let (pipeline, error) = self.scoped(|| self.gpu.device.create_compute_pipeline(&descriptor));
        // wgpu takes some drivers' refusals for a loss of the device.
        self.gpu.fault.check()?;
        error.map_or(Ok((pipeline, mapping)), |error| Err(Error::Gpu(error.to_string())))
    }

    /// Keeps an error of `create` from counting against the device, whose other jobs are still sound.
    fn scoped<T>(&self, create: impl FnOnce() -> T) -> (T, Option<wgpu::Error>) {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let scopes = [Validation, Internal, OutOfMemory].map(|filter| self.gpu.device.push_error_scope(filter));
        let created = create();
        let errors = Vec::from_iter(scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop())));
        (created, errors.into_iter().next())
    }
}

/// Which shader holds a `kernel`: its own, or none but the family's.
fn shader_of(kernel: &Loaded<'_>) -> Option<usize> {
    (!kernel.is_fused).then_some(kernel.index)
}
