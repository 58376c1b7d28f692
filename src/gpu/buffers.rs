//! A job's memory on the GPU, and the transfers to and from it.

use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use rayon::prelude::*;
use wgpu::BufferUsages;

use super::queue::Download;
use super::shader::WORKGROUP_SIZE;
use super::{Gpu, shards};
use crate::error::{Error, Result};
use crate::kernel::{Memory, Row};

/// Transfers go in pieces of this size, which bounds the staging memory.
const TRANSFER_BYTES: usize = 64 << 20;
/// One thread can't keep up with the bus, so each copies this much of a download.
const COPY_BYTES: usize = 1 << 20;

/// Some consecutive blocks, which one dispatch can reach.
pub(super) struct Shard {
    pub blocks: Range<usize>,
    pub records: wgpu::Buffer,
    pub tables: wgpu::Buffer,
    pub data: wgpu::Buffer,
    pub data_starts: wgpu::Buffer,
}

/// The GPU's copy of a [`Memory`].
pub(super) struct Buffers {
    gpu: Gpu,
    pub shards: Vec<Shard>,
    pub globals: wgpu::Buffer,
    pub sums: wgpu::Buffer,
    staging: wgpu::Buffer,
}

impl Buffers {
    /// Makes room for `memory` and uploads its data, or says how much of it would fit.
    pub fn new(gpu: &Gpu, memory: &Memory) -> Result<Self> {
        let Memory { shape, data, .. } = memory;
        let limits = shards::Limits {
            binding_bytes: gpu.binding_limit.min(u64::from(u32::MAX)) as usize,
            threads: gpu.device.limits().max_compute_workgroups_per_dimension as usize * WORKGROUP_SIZE,
        };
        let sizes = |blocks: &Range<usize>| {
            let [records, tables] = [shape.block_rows() * size_of::<Row>(), shape.table * size_of::<f32>()];
            let starts = (blocks.len() + 1) * size_of::<u32>();
            [blocks.len() * records, blocks.len() * tables, size_of_val(data.of(blocks.clone())), starts]
        };
        let sum_bytes = data.groups() * shape.tiles() * shape.sums * size_of::<Row>();
        let staging_bytes = size_of_val(&memory.records[..]).min(TRANSFER_BYTES).max(sum_bytes);
        let of_blocks: usize = sizes(&(0..data.blocks())).iter().sum();
        let common = sum_bytes + 2 * staging_bytes + size_of_val(&memory.globals[..]);
        let too_large =
            |room: usize| too_large(memory, common + of_blocks, room.saturating_sub(common) as f64 / of_blocks as f64);
        if (common + of_blocks) as u64 > gpu.memory_budget {
            return Err(too_large(gpu.memory_budget as usize));
        }

        let mut taken = 0;
        let mut allocate = |bytes: usize, usage| {
            let buffer = gpu.allocate(bytes, usage).ok_or_else(|| too_large(taken))?;
            taken += bytes;
            Ok(buffer)
        };
        let storage = BufferUsages::STORAGE | BufferUsages::COPY_SRC;
        let mut buffers = Self {
            gpu: gpu.clone(),
            shards: Vec::new(),
            globals: allocate(size_of_val(&memory.globals[..]), storage)?,
            sums: allocate(sum_bytes, storage)?,
            staging: allocate(staging_bytes, BufferUsages::MAP_READ)?,
        };
        for blocks in shards::plan(memory, limits)? {
            let [records, tables, data, data_starts] = sizes(&blocks).map(|bytes| allocate(bytes, storage));
            buffers.shards.push(Shard {
                blocks,
                records: records?,
                tables: tables?,
                data: data?,
                data_starts: data_starts?,
            });
        }
        for Shard { blocks, data: values, data_starts, .. } in &buffers.shards {
            let starts = Vec::from_iter((blocks.start..=blocks.end).map(|end| data.of(blocks.start..end).len() as u32));
            buffers.upload(values, data.of(blocks.clone()))?;
            buffers.upload(data_starts, &starts)?;
        }
        Ok(buffers)
    }

    pub fn upload_records(&self, memory: &Memory) -> Result<()> {
        let rows = memory.shape.block_rows();
        self.shards.iter().try_for_each(|shard| self.upload(&shard.records, &memory.records[shard.span(rows)]))
    }

    pub fn upload_tables(&self, memory: &Memory) -> Result<()> {
        let entries = memory.shape.table;
        self.shards.iter().try_for_each(|shard| self.upload(&shard.tables, &memory.tables[shard.span(entries)]))
    }

    pub fn download_records(&self, memory: &mut Memory) -> Result<()> {
        for shard in &self.shards {
            let bytes: &mut [u8] = cast_slice_mut(&mut memory.records[shard.span(memory.shape.block_rows())]);
            for (piece, bytes) in bytes.chunks_mut(TRANSFER_BYTES).enumerate() {
                self.gpu.queue().transfer(self.download(&shard.records, piece * TRANSFER_BYTES, bytes.len()))?;
                self.take_download(bytes)?;
            }
        }
        Ok(())
    }

    /// Small uploads go with the next submission.
    pub fn upload(&self, buffer: &wgpu::Buffer, values: &[impl Pod]) -> Result<()> {
        let mut queue = self.gpu.queue();
        for (piece, bytes) in cast_slice::<_, u8>(values).chunks(TRANSFER_BYTES).enumerate() {
            queue.write(buffer, piece * TRANSFER_BYTES, bytes);
            if bytes.len() > TRANSFER_BYTES / 8 {
                queue.transfer(None)?;
            }
        }
        self.gpu.fault.check()
    }

    /// The order to fetch some `bytes` of `source`, unless there are none.
    pub fn download<'a>(&'a self, source: &'a wgpu::Buffer, offset: usize, bytes: usize) -> Option<Download<'a>> {
        (bytes > 0).then_some(Download { source, offset: offset as u64, bytes: bytes as u64, staging: &self.staging })
    }

    /// Fills `target` with a download that has been waited for.
    pub fn take_download(&self, target: &mut [u8]) -> Result<()> {
        if target.is_empty() {
            return Ok(());
        }
        self.gpu.fault.read(&self.staging, target.len() as u64, |bytes| {
            let pieces = target.par_chunks_mut(COPY_BYTES).zip(bytes.par_chunks(COPY_BYTES));
            pieces.for_each(|(to, from)| to.copy_from_slice(from));
        })
    }
}

impl Shard {
    /// The shard's part of a host array that has this many items for each block.
    fn span(&self, per_block: usize) -> Range<usize> {
        self.blocks.start * per_block..self.blocks.end * per_block
    }
}

/// The refusal of a job that needs this many `bytes`, and of whose blocks this `share` would fit.
fn too_large(memory: &Memory, bytes: usize, share: f64) -> Error {
    let fitting = match memory.data.blocks() {
        1 => format!("{} walkers", (memory.shape.layout.walkers() as f64 * share) as usize),
        cells => format!("{} cells", (cells as f64 * share) as usize),
    };
    Error::Usage(format!(
        "this job needs {} MB of GPU memory, and there is room for about {fitting}; \
         fit fewer, lower --walkers, or use --device cpu",
        bytes.div_ceil(1_000_000)
    ))
}
