//! An open adapter, which its jobs share.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::fault::Fault;
use super::queue::Queue;
use super::{Adapter, Fallback};
use crate::error::Result;

/// An open adapter. Clones share it.
#[derive(Clone, Debug)]
pub struct Gpu {
    adapter: Adapter,
    pub(super) device: wgpu::Device,
    pub(super) fault: Fault,
    pub(super) binding_limit: u64,
    pub(super) dispatch_limit: usize,
    pub(super) memory_budget: u64,
    queue: Arc<Mutex<Queue>>,
    fallback: Option<Fallback>,
    compilation_micros: Arc<AtomicU64>,
}

impl Gpu {
    pub(super) fn new(adapter: Adapter, device: wgpu::Device, queue: wgpu::Queue) -> Result<Self> {
        let fault = Fault::of(&device);
        Ok(Self {
            binding_limit: adapter.binding_limit(),
            dispatch_limit: device.limits().max_compute_workgroups_per_dimension as usize,
            memory_budget: u64::MAX,
            queue: Arc::new(Queue::new(&device, queue, &fault)?.into()),
            fallback: None,
            compilation_micros: Arc::default(),
            adapter,
            device,
            fault,
        })
    }

    /// The adapter that this was opened from.
    pub fn adapter(&self) -> &Adapter {
        &self.adapter
    }

    /// Splits work as if the adapter could bind no more than this many bytes.
    pub fn with_binding_limit(self, bytes: u64) -> Self {
        Self { binding_limit: self.binding_limit.min(bytes), ..self }
    }

    /// Splits work as if a dispatch could have no more than this many workgroups.
    pub fn with_dispatch_limit(self, workgroups: usize) -> Self {
        Self { dispatch_limit: workgroups.clamp(1, self.dispatch_limit), ..self }
    }

    /// Refuses jobs that need more than this many bytes.
    pub fn with_memory_budget(self, bytes: u64) -> Self {
        Self { memory_budget: bytes, ..self }
    }

    /// Lets jobs leave for the CPU if a shader fails to build.
    pub fn with_fallback(self) -> Self {
        Self { fallback: Some(Fallback::default()), ..self }
    }

    /// That way out, if jobs have it.
    pub fn fallback(&self) -> Option<&Fallback> {
        self.fallback.as_ref()
    }

    /// Loses the device, to see what a program does when its GPU goes away. Every job on it then fails.
    pub fn disconnect(&self) {
        self.device.destroy();
    }

    /// The time spent on compiling shaders since the adapter was opened.
    pub fn compilation_time(&self) -> Duration {
        Duration::from_micros(self.compilation_micros.load(Ordering::Relaxed))
    }

    pub(super) fn count_compilation(&self, time: Duration) {
        self.compilation_micros.fetch_add(time.as_micros() as u64, Ordering::Relaxed);
    }

    /// A buffer that can be written to, unless the device is out of memory.
    pub(super) fn allocate(&self, bytes: usize, usage: wgpu::BufferUsages) -> Option<wgpu::Buffer> {
        // A binding can't be empty.
        let (size, usage) = (bytes.max(64) as u64, usage | wgpu::BufferUsages::COPY_DST);
        let scope = self.device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
        let buffer =
            self.device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false });
        pollster::block_on(scope.pop()).is_none().then_some(buffer)
    }

    /// Takes a turn at the queue, so that each job times only its own work, and no write goes unchecked.
    ///
    /// Don't use rayon meanwhile: this thread might pick up another job's task, and wait for itself.
    pub(super) fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
