//! A job's memory on the GPU, and the dispatches that work on it.

use std::collections::HashMap;
use std::ops::Range;

use bytemuck::{Pod, Zeroable, bytes_of, cast_slice, cast_slice_mut};
use wgpu::{BufferUsages, CommandEncoder};

use super::shader::{Mapping, ShaderKernel, WORKGROUP_SIZE, shader_source};
use super::{Gpu, shards};
use crate::error::{Error, Result};
use crate::kernel::{Memory, Needs, Planned, Row, Sums};

/// Dispatches in one submission, at most.
const SUBMISSION_DISPATCHES: usize = 1024;
/// A submission is closed at this many operations: a fraction of a second on an integrated GPU.
const SUBMISSION_OPERATIONS: u64 = 1 << 35;
/// The widest alignment that an adapter may demand of a uniform offset.
const DISPATCH_STRIDE: usize = 256;
/// Mesa's software driver silently ends a thread's loops after 65,535 iterations in all.
const SOFTWARE_ITERATIONS: usize = 60_000;
/// Transfers go in pieces of this size, which bounds the staging memory.
const TRANSFER_BYTES: usize = 64 << 20;

/// `Dispatch` in `shaders/walker.wgsl`. The back-end tests read every field through a kernel.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Dispatch {
    key: [u32; 4],
    argument: f32,
    first_half: u32,
    halves: u32,
    first_block: u32,
    blocks: u32,
    first_sum: u32,
    batch_sums: u32,
    padding: u32,
}

struct Shard {
    blocks: Range<usize>,
    records: wgpu::Buffer,
    tables: wgpu::Buffer,
    bindings: wgpu::BindGroup,
}

/// The GPU back end, holding a copy of one job's [`Memory`].
pub struct GpuJob {
    gpu: Gpu,
    pipeline_layout: wgpu::PipelineLayout,
    pipelines: HashMap<usize, (wgpu::ComputePipeline, Mapping)>,
    shards: Vec<Shard>,
    dispatches: wgpu::Buffer,
    globals: wgpu::Buffer,
    sums: wgpu::Buffer,
    staging: wgpu::Buffer,
}

impl GpuJob {
    /// Makes room for `memory` and uploads its data.
    pub fn new(gpu: &Gpu, memory: &Memory) -> Result<Self> {
        let Memory { shape, data, .. } = memory;
        let device = &gpu.device;
        let limits = shards::Limits {
            binding_bytes: gpu.binding_limit.min(u64::from(u32::MAX)) as usize,
            threads: device.limits().max_compute_workgroups_per_dimension as usize * WORKGROUP_SIZE,
        };
        let buffer = |bytes: usize, usage| {
            // A binding can't be empty.
            let size = bytes.max(size_of::<Row>()) as u64;
            let usage = usage | BufferUsages::COPY_DST;
            device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
        };
        let storage = |bytes| buffer(bytes, BufferUsages::STORAGE | BufferUsages::COPY_SRC);

        let binding_layout = binding_layout(device);
        let sum_bytes = data.groups() * shape.tiles() * shape.sums * size_of::<Row>();
        let mut job = Self {
            gpu: gpu.clone(),
            pipeline_layout: device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                bind_group_layouts: &[Some(&binding_layout)],
                ..Default::default()
            }),
            pipelines: HashMap::new(),
            shards: Vec::new(),
            dispatches: buffer(SUBMISSION_DISPATCHES * DISPATCH_STRIDE, BufferUsages::UNIFORM),
            globals: storage(size_of_val(&memory.globals[..])),
            sums: storage(sum_bytes),
            staging: buffer(
                size_of_val(&memory.records[..]).min(TRANSFER_BYTES).max(sum_bytes),
                BufferUsages::MAP_READ,
            ),
        };
        for blocks in shards::plan(memory, limits)? {
            let starts: Vec<u32> =
                (blocks.start..=blocks.end).map(|end| data.of(blocks.start..end).len() as u32).collect();
            let records = storage(blocks.len() * shape.block_rows() * size_of::<Row>());
            let tables = storage(blocks.len() * shape.table * size_of::<f32>());
            let data_values = storage(size_of_val(data.of(blocks.clone())));
            let data_starts = storage(size_of_val(&starts[..]));
            job.upload(&data_values, data.of(blocks.clone()))?;
            job.upload(&data_starts, &starts)?;
            let storage = [&records, &job.sums, &job.globals, &tables, &data_values, &data_starts];
            let bindings = bind(device, &binding_layout, &job.dispatches, storage);
            job.shards.push(Shard { blocks, records, tables, bindings });
        }
        gpu.check().map(|()| job)
    }

    /// Copies the host's records to the GPU.
    pub fn upload_records(&self, memory: &Memory) -> Result<()> {
        let rows = memory.shape.block_rows();
        self.shards.iter().try_for_each(|shard| self.upload(&shard.records, &memory.records[shard.span(rows)]))
    }

    /// Copies the host's tables to the GPU.
    pub fn upload_tables(&self, memory: &Memory) -> Result<()> {
        let entries = memory.shape.table;
        self.shards.iter().try_for_each(|shard| self.upload(&shard.tables, &memory.tables[shard.span(entries)]))
    }

    /// Copies the GPU's records to the host.
    pub fn download_records(&self, memory: &mut Memory) -> Result<()> {
        for shard in &self.shards {
            let bytes: &mut [u8] = cast_slice_mut(&mut memory.records[shard.span(memory.shape.block_rows())]);
            for (piece, bytes) in bytes.chunks_mut(TRANSFER_BYTES).enumerate() {
                self.submit_and_read(self.encoder(), &shard.records, piece * TRANSFER_BYTES, bytes)?;
            }
        }
        Ok(())
    }

    /// Runs `launches`, which make `sums` sums, with the host's globals.
    pub fn run(
        &mut self,
        memory: &Memory,
        kernels: &[&dyn ShaderKernel],
        launches: &[Planned],
        sums: usize,
    ) -> Result<Sums> {
        for launch in launches {
            if !self.pipelines.contains_key(&launch.kernel) {
                let pipeline = self.compile(memory, kernels[launch.kernel], launch.needs)?;
                self.pipelines.insert(launch.kernel, pipeline);
            }
        }
        self.upload(&self.globals, &memory.globals)?;

        let mut parts = vec![Row::default(); memory.data.groups() * memory.shape.tiles() * sums];
        let mut encoder = self.encoder();
        encoder.clear_buffer(&self.sums, 0, Some(size_of_val(&parts[..]) as u64));
        let mut pending = self.shards.iter().flat_map(|shard| launches.iter().map(move |launch| (shard, launch)));
        while self.encode(&mut encoder, memory, &mut pending, sums) {
            self.gpu.queue.submit([std::mem::replace(&mut encoder, self.encoder()).finish()]);
        }
        self.submit_and_read(encoder, &self.sums, 0, cast_slice_mut(&mut parts))?;
        Ok(Sums::from_parts(memory.shape, sums, &parts))
    }

    /// Records dispatches until none is left or the submission is full. Returns whether it is full.
    fn encode<'a>(
        &self,
        encoder: &mut CommandEncoder,
        memory: &Memory,
        pending: impl Iterator<Item = (&'a Shard, &'a Planned)>,
        sums: usize,
    ) -> bool {
        let mut pass = encoder.begin_compute_pass(&Default::default());
        let (mut uniforms, mut operations, mut full) = (Vec::new(), 0, false);
        for (Shard { blocks, bindings, .. }, launch) in pending {
            let halves = launch.half.range();
            let walkers = halves.len() * memory.shape.layout.seats();
            let (pipeline, mapping) = &self.pipelines[&launch.kernel];
            let workgroups = |tasks: usize| [(tasks * walkers).div_ceil(WORKGROUP_SIZE), 1, 1];
            let [x, y, z] = match mapping {
                Mapping::EachBlock => workgroups(blocks.len()),
                Mapping::SumBlocks => workgroups(blocks.len().div_ceil(memory.data.group_size())),
                Mapping::Team => [memory.shape.layout.seats(), halves.len(), blocks.len()],
            };
            pass.set_pipeline(pipeline);
            pass.set_bind_group(0, bindings, &[uniforms.len() as u32]);
            pass.dispatch_workgroups(x as u32, y as u32, z as u32);

            uniforms.extend_from_slice(bytes_of(&Dispatch {
                key: launch.key,
                argument: launch.argument,
                first_half: halves.start as u32,
                halves: halves.len() as u32,
                first_block: blocks.start as u32,
                blocks: blocks.len() as u32,
                first_sum: launch.first_sum as u32,
                batch_sums: sums as u32,
                padding: 0,
            }));
            uniforms.resize(uniforms.len().next_multiple_of(DISPATCH_STRIDE), 0);
            operations += (blocks.len() * walkers) as u64 * launch.needs.operations as u64;
            full = operations >= SUBMISSION_OPERATIONS || uniforms.len() == SUBMISSION_DISPATCHES * DISPATCH_STRIDE;
            if full {
                break;
            }
        }
        self.gpu.queue.write_buffer(&self.dispatches, 0, &uniforms);
        full
    }

    fn compile(
        &self,
        memory: &Memory,
        kernel: &dyn ShaderKernel,
        needs: Needs,
    ) -> Result<(wgpu::ComputePipeline, Mapping)> {
        let is_software = self.gpu.adapter().is_software();
        let mapping = Mapping::new(needs, is_software);
        if is_software && needs.iterations / mapping.team_size() > SOFTWARE_ITERATIONS {
            return Err(Error::Usage("this model is too large for a software driver; use --device cpu".into()));
        }
        let source = wgpu::ShaderSource::Wgsl(shader_source(memory, kernel, mapping).into());
        // The scope keeps a fault in a caller's own WGSL from counting against the device.
        let scope = self.gpu.device.push_error_scope(wgpu::ErrorFilter::Validation);
        let module = self.gpu.device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source });
        if pollster::block_on(scope.pop()).is_some() {
            let messages = pollster::block_on(module.get_compilation_info()).messages;
            return Err(Error::Gpu(messages.into_iter().map(|message| message.message).collect()));
        }
        let pipeline = self.gpu.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: Some(&self.pipeline_layout),
            module: &module,
            entry_point: Some("main"),
            compilation_options: Default::default(),
            cache: None,
        });
        self.gpu.check().map(|()| (pipeline, mapping))
    }

    fn encoder(&self) -> CommandEncoder {
        self.gpu.device.create_command_encoder(&Default::default())
    }

    fn upload(&self, buffer: &wgpu::Buffer, values: &[impl Pod]) -> Result<()> {
        for (piece, bytes) in cast_slice::<_, u8>(values).chunks(TRANSFER_BYTES).enumerate() {
            self.gpu.queue.write_buffer(buffer, (piece * TRANSFER_BYTES) as u64, bytes);
            if bytes.len() == TRANSFER_BYTES {
                self.gpu.queue.submit([]);
                self.gpu.wait()?;
            }
        }
        self.gpu.check()
    }

    fn submit_and_read(
        &self,
        mut encoder: CommandEncoder,
        source: &wgpu::Buffer,
        offset: usize,
        target: &mut [u8],
    ) -> Result<()> {
        let length = target.len() as u64;
        encoder.copy_buffer_to_buffer(source, offset as u64, &self.staging, 0, length);
        self.gpu.queue.submit([encoder.finish()]);
        if target.is_empty() {
            return self.gpu.check();
        }
        // Where jobs share a device, another thread's wait may be the one that runs this callback.
        let (sender, mapped) = std::sync::mpsc::channel();
        self.staging.map_async(wgpu::MapMode::Read, ..length, move |outcome| _ = sender.send(outcome));
        self.gpu.wait()?;
        let failed = |cause: &dyn std::fmt::Display| Error::Gpu(format!("can't read results back: {cause}"));
        mapped.recv().map_err(|cause| failed(&cause))?.map_err(|cause| failed(&cause))?;
        target.copy_from_slice(&self.staging.get_mapped_range(..length).map_err(|cause| failed(&cause))?);
        self.staging.unmap();
        Ok(())
    }
}

impl Shard {
    /// The shard's part of a host array that has this many items for each block.
    fn span(&self, per_block: usize) -> Range<usize> {
        self.blocks.start * per_block..self.blocks.end * per_block
    }
}

/// The bindings of `shaders/walker.wgsl`.
fn binding_layout(device: &wgpu::Device) -> wgpu::BindGroupLayout {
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
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries })
}

fn bind(
    device: &wgpu::Device,
    layout: &wgpu::BindGroupLayout,
    dispatches: &wgpu::Buffer,
    storage: [&wgpu::Buffer; 6],
) -> wgpu::BindGroup {
    let size = wgpu::BufferSize::new(size_of::<Dispatch>() as u64);
    let dispatch = wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer: dispatches, offset: 0, size });
    let entries: Vec<_> = (0..)
        .zip([dispatch].into_iter().chain(storage.map(wgpu::Buffer::as_entire_binding)))
        .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource })
        .collect();
    device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries })
}
