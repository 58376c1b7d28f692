//! Turns a batch of launches into dispatches, in submissions that are kept short.

use std::collections::VecDeque;

use bytemuck::{Pod, Zeroable, bytes_of, cast_slice_mut};

use super::Gpu;
use super::buffers::{Buffers, Shard};
use super::pace::{Pace, SUBMISSION_DISPATCHES, Slice};
use super::pipelines::Pipelines;
use super::shader::{Loaded, Mapping, WORKGROUP_SIZE};
use crate::error::{Error, Result};
use crate::kernel::{Memory, Planned, Row, Sums};

/// The widest alignment that an adapter may demand of a uniform offset.
const DISPATCH_STRIDE: usize = 256;
/// The most launches in one dispatch.
const STAGES: usize = 4;

/// `Dispatch` in `shaders/walker.wgsl`. The back-end tests read every field through a kernel.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Dispatch {
    keys: [[u32; 4]; STAGES],
    arguments: [f32; STAGES],
    kernels: [u32; STAGES],
    stages: u32,
    first_half: u32,
    halves: u32,
    first_block: u32,
    blocks: u32,
    first_sum: u32,
    batch_sums: u32,
    first_workgroup: u32,
}

/// Some launches, as the stages of a dispatch on one shard.
#[derive(Clone, Copy)]
struct Task<'a> {
    shard: usize,
    stages: &'a [Planned],
}

/// The kernel of each stage. Dispatches that have the same ones take about as long for each workgroup.
type Kind = [Option<usize>; STAGES];

/// The GPU back end, holding a copy of one job's [`Memory`].
pub struct GpuJob {
    gpu: Gpu,
    buffers: Buffers,
    pipelines: Pipelines,
    dispatches: wgpu::Buffer,
    /// One for each shard.
    bindings: Vec<wgpu::BindGroup>,
    pace: Pace<Kind>,
}

impl GpuJob {
    /// Makes room for `memory` and uploads its data.
    pub fn new(gpu: &Gpu, memory: &Memory) -> Result<Self> {
        let dispatches = gpu
            .allocate(SUBMISSION_DISPATCHES * DISPATCH_STRIDE, wgpu::BufferUsages::UNIFORM)
            .ok_or_else(|| Error::Gpu("it has no memory left".into()))?;
        let (buffers, pipelines) = (Buffers::new(gpu, memory)?, Pipelines::new(gpu));
        let bind = |Shard { records, tables, data, data_starts, .. }: &Shard| {
            let size = wgpu::BufferSize::new(size_of::<Dispatch>() as u64);
            let dispatch = wgpu::BufferBinding { buffer: &dispatches, offset: 0, size };
            pipelines.bind(dispatch, [records, &buffers.sums, &buffers.globals, tables, data, data_starts])
        };
        let bindings = buffers.shards.iter().map(bind).collect();
        gpu.fault.check()?;
        Ok(Self { gpu: gpu.clone(), buffers, pipelines, dispatches, bindings, pace: Pace::default() })
    }

    /// The device.
    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    /// Builds the shaders that `launches` need.
    pub fn build(&mut self, memory: &Memory, kernels: &[Loaded<'_>], launches: &[Planned]) -> Result<()> {
        self.pipelines.prepare(memory, kernels, launches)
    }

    /// Copies the host's records to the GPU.
    pub fn upload_records(&self, memory: &Memory) -> Result<()> {
        self.buffers.upload_records(memory)
    }

    /// Copies the host's tables to the GPU.
    pub fn upload_tables(&self, memory: &Memory) -> Result<()> {
        self.buffers.upload_tables(memory)
    }

    /// Copies the GPU's records to the host.
    pub fn download_records(&self, memory: &mut Memory) -> Result<()> {
        self.buffers.download_records(memory)
    }

    /// Runs `launches`, which have been built and make `sums` sums, with the host's globals.
    pub fn run(&mut self, memory: &Memory, kernels: &[Loaded<'_>], launches: &[Planned], sums: usize) -> Result<Sums> {
        self.buffers.upload(&self.buffers.globals, &memory.globals)?;
        let mut parts = vec![Row::default(); memory.data.groups() * memory.shape.tiles() * sums];
        let bytes = size_of_val(&parts[..]);
        let mut zeroed = Some((&self.buffers.sums, bytes as u64));
        let mut pending = self.slices(memory, kernels, launches);

        let mut queue = self.gpu.queue();
        let mut running: Option<Vec<_>> = None;
        loop {
            // The GPU works on one submission while the next is recorded.
            let slices = self.pace.next_submission(&mut pending);
            let download = self.buffers.download(&self.buffers.sums, 0, bytes).filter(|_| pending.is_empty());
            let submission = queue.record(zeroed.take(), |pass| self.dispatch(pass, kernels, &slices), download);
            if let Some(slices) = running.take() {
                self.pace.observe(&slices, queue.wait()?);
            }
            queue.write(&self.dispatches, 0, &self.uniforms(&slices, sums));
            queue.submit(submission)?;
            if pending.is_empty() {
                self.pace.observe(&slices, queue.wait()?);
                break;
            }
            running = Some(slices);
        }
        drop(queue);
        self.buffers.take_download(cast_slice_mut(&mut parts))?;
        Ok(Sums::from_parts(memory.shape, sums, &parts))
    }

    /// All workgroups of `launches`, in dispatches that are as wide as the adapter allows.
    fn slices<'a>(
        &self,
        memory: &Memory,
        kernels: &[Loaded<'_>],
        launches: &'a [Planned],
    ) -> VecDeque<Slice<Kind, Task<'a>>> {
        let go_together = |one: &Planned, next: &Planned| {
            one.half == next.half && kernels[one.kernel].is_fused && kernels[next.kernel].is_fused
        };
        let mut slices = VecDeque::new();
        for (shard, Shard { blocks, .. }) in self.buffers.shards.iter().enumerate() {
            for stages in launches.chunk_by(go_together).flat_map(|run| run.chunks(STAGES)) {
                let walkers = stages[0].half.range().len() * memory.shape.layout.seats();
                let workgroups = match self.pipelines.of(&kernels[stages[0].kernel]).1 {
                    Mapping::EachBlock => (blocks.len() * walkers).div_ceil(WORKGROUP_SIZE),
                    Mapping::SumBlocks(_) => {
                        (blocks.len().div_ceil(memory.data.group_size()) * walkers).div_ceil(WORKGROUP_SIZE)
                    }
                    Mapping::Team(_) => blocks.len() * walkers,
                };
                let kind = std::array::from_fn(|stage| stages.get(stage).map(|launch| launch.kernel));
                slices.extend((0..workgroups).step_by(self.gpu.dispatch_limit).map(|first| Slice {
                    kind,
                    task: Task { shard, stages },
                    workgroups: first..workgroups.min(first + self.gpu.dispatch_limit),
                }));
            }
        }
        slices
    }

    fn dispatch(&self, pass: &mut wgpu::ComputePass<'_>, kernels: &[Loaded<'_>], slices: &[Slice<Kind, Task<'_>>]) {
        for (index, Slice { task, workgroups, .. }) in slices.iter().enumerate() {
            pass.set_pipeline(&self.pipelines.of(&kernels[task.stages[0].kernel]).0);
            pass.set_bind_group(0, &self.bindings[task.shard], &[(index * DISPATCH_STRIDE) as u32]);
            pass.dispatch_workgroups(workgroups.len() as u32, 1, 1);
        }
    }

    /// The [`Dispatch`] of each of `slices`.
    fn uniforms(&self, slices: &[Slice<Kind, Task<'_>>], sums: usize) -> Vec<u8> {
        let mut uniforms = vec![0; slices.len() * DISPATCH_STRIDE];
        for (Slice { task: Task { shard, stages }, workgroups, .. }, bytes) in
            slices.iter().zip(uniforms.chunks_mut(DISPATCH_STRIDE))
        {
            let (blocks, launch) = (&self.buffers.shards[*shard].blocks, &stages[0]);
            let padded: [&Planned; STAGES] = std::array::from_fn(|stage| stages.get(stage).unwrap_or(launch));
            bytes[..size_of::<Dispatch>()].copy_from_slice(bytes_of(&Dispatch {
                keys: padded.map(|launch| launch.key),
                arguments: padded.map(|launch| launch.argument),
                kernels: padded.map(|launch| launch.kernel as u32),
                stages: stages.len() as u32,
                first_half: launch.half.range().start as u32,
                halves: launch.half.range().len() as u32,
                first_block: blocks.start as u32,
                blocks: blocks.len() as u32,
                first_sum: launch.first_sum as u32,
                batch_sums: sums as u32,
                first_workgroup: workgroups.start as u32,
            }));
        }
        uniforms
    }
}
