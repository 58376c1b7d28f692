//! The walkers of a run, on whichever device holds them.

use std::sync::Arc;

use fearless_simd::Level;

use super::{Device, Share};
use crate::cluster::{Ranks, require_memory};
use crate::cpu::{Cpu, TileKernel};
use crate::error::{Error, Result};
use crate::gpu::{Fallback, GpuJob, Loaded, Mapping, ShaderKernel, shader_source};
use crate::kernel::{BlockData, Half, Kernel, Layout, Memory, Needs, Planned, Shape, Sums};
use crate::math::random::Seed;

/// Work that either back end can run. Every [`Kernel`] is such.
pub trait Launchable: TileKernel + ShaderKernel {}

impl<K: TileKernel + ShaderKernel> Launchable for K {}

/// A kernel that a [`Swarm`] has loaded.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct KernelId(usize);

impl KernelId {
    /// A launch on one half of the walkers, or on both.
    pub fn on(self, half: Half) -> Launch {
        Launch { kernel: self, half, argument: 0.0 }
    }
}

/// An order to run a kernel in every block.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Launch {
    kernel: KernelId,
    half: Half,
    argument: f32,
}

impl Launch {
    /// Sets the number that the kernel gets as its argument.
    pub fn with(self, argument: f64) -> Self {
        Self { argument: argument as f32, ..self }
    }
}

/// A batch of launches for benchmarks to time. It ends in a sum, so that a GPU has finished when it returns.
pub struct Pass {
    /// What it does.
    pub name: String,
    /// The launches.
    pub launches: Vec<Launch>,
    /// How often it takes a walker through a block.
    pub items: usize,
}

/// Which copy of the records is up to date.
#[derive(Clone, Copy, PartialEq)]
enum Current {
    Host,
    Gpu,
    Both,
}

/// All walkers' memory, and the kernels that move them.
pub struct Swarm {
    pub(super) memory: Memory,
    share: Share,
    cpu: Cpu,
    gpu: Option<GpuJob>,
    current: Current,
    tables_changed: bool,
    kernels: Vec<Arc<dyn Launchable>>,
    needs: Vec<Needs>,
    fused: Vec<usize>,
    seed: Seed,
    pub(super) launches: u64,
}

impl Swarm {
    /// Zeroed walkers, with a block for each one of `data`.
    pub fn new(device: &Device, shape: Shape, data: BlockData, seed: Seed) -> Result<Self> {
        let whole = Share { ranks: Ranks::ALONE, blocks: 0..data.blocks(), of: data.blocks() };
        Self::holding(whole, device, shape, data, seed)
    }

    /// The same for a `share` of a job's blocks, which have this `data`. Sums are still over all blocks.
    pub fn holding(share: Share, device: &Device, shape: Shape, data: BlockData, seed: Seed) -> Result<Self> {
        let data = data.into_part(share.blocks.start, share.of);
        let (level, gpu) = match device {
            Device::Cpu(level) => (*level, None),
            Device::Gpu(gpu) => (Level::new(), Some(gpu).filter(|gpu| !gpu.fallback().is_some_and(Fallback::is_taken))),
        };
        let copies = 1 + usize::from(gpu.is_some_and(|gpu| gpu.adapter().shares_host_memory()));
        require_memory(copies * Memory::bytes(shape, &data))?;
        let memory = Memory::new(shape, data);
        let gpu = gpu.map(|gpu| GpuJob::new(gpu, &memory)).transpose()?;
        Ok(Self {
            memory,
            share,
            cpu: Cpu::new(shape, level),
            gpu,
            current: Current::Host,
            tables_changed: false,
            kernels: Vec::new(),
            needs: Vec::new(),
            fused: Vec::new(),
            seed,
            launches: 0,
        })
    }

    /// The walkers.
    pub fn layout(&self) -> Layout {
        self.memory.shape.layout
    }

    /// From now on, keys the kernels' random numbers by this `seed`.
    pub fn reseed(&mut self, seed: Seed) {
        self.seed = seed;
    }

    /// The blocks whose records and tables are here.
    pub fn share(&self) -> &Share {
        &self.share
    }

    /// Makes a kernel ready to launch. Its shader is compiled when it is first needed.
    pub fn load(&mut self, kernel: impl Kernel) -> KernelId {
        let needs = kernel.needs();
        self.load_shared(Arc::new(kernel), needs)
    }

    /// [`Swarm::load`] for work whose type is no longer known.
    pub fn load_shared(&mut self, kernel: Arc<dyn Launchable>, needs: Needs) -> KernelId {
        self.needs.push(needs);
        self.kernels.push(kernel);
        KernelId(self.kernels.len() - 1)
    }

    /// Lets a GPU run successive launches of these `kernels` on one half in one dispatch, which pays where they are brief.
    ///
    /// Call it before the first launch. None of them may make sums.
    pub fn fuse(&mut self, kernels: impl IntoIterator<Item = KernelId>) {
        self.fused.extend(kernels.into_iter().map(|KernelId(index)| index));
        assert!(self.fused.iter().all(|&index| self.needs[index].sums == 0), "fused kernels make no sums");
    }

    /// The whole shader of each loaded kernel, one after another.
    pub fn shaders(&self) -> String {
        let sources = self
            .kernels
            .iter()
            .zip(&self.needs)
            .map(|(kernel, &needs)| shader_source(&self.memory, &**kernel, Mapping::new(needs, false)));
        sources.collect::<Vec<_>>().join("\n")
    }

    /// Runs a batch of launches in order, and returns the sums that they made.
    pub fn run(&mut self, launches: &[Launch]) -> Result<Sums> {
        let mut sums = self.run_here(launches)?;
        if launches.iter().any(|launch| self.needs[launch.kernel.0].sums > 0) {
            self.share.join(&mut sums, &self.memory)?;
        }
        Ok(sums)
    }

    fn run_here(&mut self, launches: &[Launch]) -> Result<Sums> {
        let mut sums = 0;
        let mut planned = Vec::with_capacity(launches.len());
        for &Launch { kernel: KernelId(kernel), half, argument } in launches {
            let needs = self.needs[kernel];
            planned.push(Planned { kernel, needs, half, argument, key: self.next_key(), first_sum: sums });
            sums += needs.sums;
        }
        assert!(sums <= self.memory.shape.sums, "the job's shape must have room for the sums of each batch");

        self.build_or_fall_back(&planned)?;
        let Some(gpu) = &mut self.gpu else {
            let kernels: Vec<_> = self.kernels.iter().map(|kernel| &**kernel as &dyn TileKernel).collect();
            return Ok(self.cpu.run(&mut self.memory, &kernels, &planned, sums));
        };
        if std::mem::replace(&mut self.current, Current::Gpu) == Current::Host {
            gpu.upload_records(&self.memory)?;
        }
        if std::mem::take(&mut self.tables_changed) {
            gpu.upload_tables(&self.memory)?;
        }
        gpu.gpu().fallback().inspect(|fallback| fallback.mark_gpu_used());
        gpu.run(&self.memory, &loaded(&self.kernels, &self.needs, &self.fused), &planned, sums)
    }

    /// Builds the shaders of `launches`. If one fails, here or for another swarm, `auto` moves the walkers to the CPU.
    ///
    /// The walkers and their keys stay the same, so checkpoints and other ranks needn't know.
    fn build_or_fall_back(&mut self, launches: &[Planned]) -> Result<()> {
        let suits_the_cpu = self.kernels.iter().all(|kernel| kernel.has_cpu_form());
        let Some(job) = &mut self.gpu else {
            return suits_the_cpu
                .then_some(())
                .ok_or_else(|| Error::Gpu("a density in WGSL can't run on the CPU".into()));
        };
        let fallback = job.gpu().fallback().filter(|_| suits_the_cpu).cloned();
        if !fallback.as_ref().is_some_and(Fallback::is_taken) {
            let built = job.build(&self.memory, &loaded(&self.kernels, &self.needs, &self.fused), launches);
            match (built, fallback) {
                (Err(error), Some(fallback)) => fallback.take(&error),
                (built, _) => return built,
            }
        }
        self.records_mut()?;
        self.gpu = None;
        Ok(())
    }

    /// Runs work that has no shader on all walkers, fetching them from the GPU if they are there.
    pub fn run_on_cpu(&mut self, kernel: &dyn TileKernel, needs: Needs) -> Result<()> {
        let launch = Planned { kernel: 0, needs, half: Half::Both, argument: 0.0, key: self.next_key(), first_sum: 0 };
        self.records_mut()?;
        self.cpu.run(&mut self.memory, &[kernel], &[launch], 0);
        Ok(())
    }

    /// The memory, with its records up to date.
    pub fn records(&mut self) -> Result<&Memory> {
        if let (Some(gpu), Current::Gpu) = (&self.gpu, self.current) {
            gpu.download_records(&mut self.memory)?;
            self.current = Current::Both;
        }
        Ok(&self.memory)
    }

    /// The memory, for changing its records.
    pub fn records_mut(&mut self) -> Result<&mut Memory> {
        self.records()?;
        self.current = Current::Host;
        Ok(&mut self.memory)
    }

    /// The tables of all blocks, for changing.
    pub fn tables_mut(&mut self) -> &mut [f32] {
        self.tables_changed = true;
        &mut self.memory.tables
    }

    /// Overwrites one of a walker's globals.
    pub fn set_global(&mut self, walker: usize, row: usize, value: f64) {
        self.memory.set_global(walker, row, value as f32);
    }

    fn next_key(&mut self) -> [u32; 4] {
        self.launches += 1;
        self.seed.launch_key(self.launches)
    }
}

fn loaded<'a>(kernels: &'a [Arc<dyn Launchable>], needs: &[Needs], fused: &[usize]) -> Vec<Loaded<'a>> {
    let one = |index: usize| Loaded {
        index,
        shader: &*kernels[index],
        needs: needs[index],
        is_fused: fused.contains(&index),
    };
    (0..kernels.len()).map(one).collect()
}
