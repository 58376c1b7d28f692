//! Submits work, and proves that it ran.
//!
//! Metal may kill a command buffer, and wgpu then reports success (gfx-rs/wgpu#9545). A submission has a command
//! buffer each for its writes, for what comes before its pass, for the pass, and for what comes after. So each of
//! them ends by handing the submission's serial number on to the next, and the host checks the number that comes back.

use std::time::{Duration, Instant};

use wgpu::{Buffer, BufferUsages, CommandBuffer, ComputePass};

use super::fault::Fault;
use crate::error::Result;

const SERIAL_BYTES: u64 = size_of::<u32>() as u64;

/// A range of a buffer to bring to the host, through the start of a `staging` buffer.
#[derive(Clone, Copy)]
pub(super) struct Download<'a> {
    pub source: &'a Buffer,
    pub offset: u64,
    pub bytes: u64,
    pub staging: &'a Buffer,
}

/// A submission that has been recorded.
pub(super) struct Submission<'a>(CommandBuffer, Option<Download<'a>>);

/// A device's queue. It runs one submission at a time.
#[derive(Debug)]
pub(super) struct Queue {
    device: wgpu::Device,
    queue: wgpu::Queue,
    fault: Fault,
    /// The serial number's places: as it is written, before the pass, after it, and on its way to the host.
    relay: [Buffer; 4],
    relay_pipeline: wgpu::ComputePipeline,
    relay_bindings: wgpu::BindGroup,
    serial: u32,
    submitted_at: Instant,
}

impl Queue {
    pub fn new(device: &wgpu::Device, queue: wgpu::Queue, fault: &Fault) -> Result<Self> {
        let buffer = |usage| {
            let usage = usage | BufferUsages::COPY_DST;
            device.create_buffer(&wgpu::BufferDescriptor {
                label: None,
                size: SERIAL_BYTES,
                usage,
                mapped_at_creation: false,
            })
        };
        let (copied, stored) = (BufferUsages::COPY_SRC, BufferUsages::STORAGE);
        let relay = [copied, stored, stored | copied, BufferUsages::MAP_READ].map(buffer);
        let relay_pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &device.create_shader_module(wgpu::include_wgsl!("../../shaders/relay.wgsl")),
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let entry = |binding, buffer| wgpu::BindGroupEntry { binding, resource: Buffer::as_entire_binding(buffer) };
        let relay_bindings = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &relay_pipeline.get_bind_group_layout(0),
            entries: &[entry(0, &relay[1]), entry(1, &relay[2])],
        });
        fault.check()?;
        let (device, fault, submitted_at) = (device.clone(), fault.clone(), Instant::now());
        Ok(Self { device, queue, fault, relay, relay_pipeline, relay_bindings, serial: 0, submitted_at })
    }

    /// Writes to a `buffer` at the start of the next submission.
    pub fn write(&self, buffer: &Buffer, offset: usize, bytes: &[u8]) {
        self.queue.write_buffer(buffer, offset as u64, bytes);
    }

    /// Records a submission that zeroes the first bytes of a buffer, makes some `dispatches`, and then a `download`.
    pub fn record<'a>(
        &self,
        zeroed: Option<(&Buffer, u64)>,
        dispatches: impl FnOnce(&mut ComputePass<'_>),
        download: Option<Download<'a>>,
    ) -> Submission<'a> {
        let [written, before, after, returned] = &self.relay;
        let mut encoder = self.device.create_command_encoder(&Default::default());
        if let Some((buffer, bytes)) = zeroed {
            encoder.clear_buffer(buffer, 0, Some(bytes));
        }
        encoder.copy_buffer_to_buffer(written, 0, before, 0, SERIAL_BYTES);

        let mut pass = encoder.begin_compute_pass(&Default::default());
        dispatches(&mut pass);
        pass.set_pipeline(&self.relay_pipeline);
        pass.set_bind_group(0, &self.relay_bindings, &[]);
        pass.dispatch_workgroups(1, 1, 1);
        drop(pass);

        if let Some(Download { source, offset, bytes, staging }) = download {
            encoder.copy_buffer_to_buffer(source, offset, staging, 0, bytes);
        }
        encoder.copy_buffer_to_buffer(after, 0, returned, 0, SERIAL_BYTES);
        Submission(encoder.finish(), download)
    }

    /// Starts a submission, which must be waited for before the next.
    pub fn submit(&mut self, Submission(commands, download): Submission<'_>) -> Result<()> {
        self.fault.check()?;
        self.serial = self.serial.wrapping_add(1);
        self.write(&self.relay[0], 0, &self.serial.to_ne_bytes());
        self.submitted_at = Instant::now();
        self.queue.submit([commands]);
        // A mapping that fails shows when its range is read.
        self.relay[3].map_async(wgpu::MapMode::Read, .., drop);
        if let Some(Download { staging, bytes, .. }) = download {
            staging.map_async(wgpu::MapMode::Read, ..bytes, drop);
        }
        Ok(())
    }

    /// Waits for the submission, checks that all of it ran, and returns the time since it started.
    pub fn wait(&mut self) -> Result<Duration> {
        self.fault.wait_for(&self.device)?;
        let time = self.submitted_at.elapsed();
        if !self.fault.read(&self.relay[3], SERIAL_BYTES, |returned| returned == self.serial.to_ne_bytes())? {
            return Err(self
                .fault
                .raise("the driver dropped some of the work, as it may if the GPU is busy or resets"));
        }
        Ok(time)
    }

    /// Carries out the writes so far, and then any `download`.
    pub fn transfer(&mut self, download: Option<Download<'_>>) -> Result<()> {
        self.submit(self.record(None, |_| (), download))?;
        self.wait().map(drop)
    }
}
