//! Turns a device's failures into errors, where wgpu would panic.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once, OnceLock};

use crate::error::{Error, Result};

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// The first failure of a device. Nothing that it computes from then on can be trusted. Clones share it.
#[derive(Clone, Debug, Default)]
pub(super) struct Fault(Arc<OnceLock<String>>);

impl Fault {
    /// Listens to a `device`.
    pub fn of(device: &wgpu::Device) -> Self {
        let fault = Self::default();
        let (on_error, on_loss) = (fault.clone(), fault.clone());
        device.on_uncaptured_error(Arc::new(move |error| _ = on_error.raise(error)));
        device.set_device_lost_callback(move |_, cause| _ = on_loss.raise(format!("the device was lost: {cause}")));
        fault
    }

    /// Records a `cause` unless there is an earlier one, and returns the first.
    pub fn raise(&self, cause: impl ToString) -> Error {
        Error::Gpu(self.0.get_or_init(|| cause.to_string()).clone())
    }

    pub fn check(&self) -> Result<()> {
        self.0.get().map_or(Ok(()), |cause| Err(Error::Gpu(cause.clone())))
    }

    /// Looks at the first `bytes` of a mapped `buffer`, and unmaps it.
    pub fn read<T>(&self, buffer: &wgpu::Buffer, bytes: u64, look: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let seen = buffer.get_mapped_range(..bytes).map(|view| look(&view));
        buffer.unmap();
        seen.map_err(|cause| self.raise(format!("can't read results back: {cause}")))
    }

    /// Waits for all submitted work.
    ///
    /// wgpu's `poll` has no error for a lost device, and panics. It holds no lock by then.
    pub fn wait_for(&self, device: &wgpu::Device) -> Result<()> {
        static QUIET_HOOK: Once = Once::new();
        QUIET_HOOK.call_once(|| {
            let report = panic::take_hook();
            panic::set_hook(Box::new(move |panic| {
                if !IS_CATCHING.get() {
                    report(panic);
                }
            }));
        });
        IS_CATCHING.set(true);
        let polled = panic::catch_unwind(AssertUnwindSafe(|| device.poll(wgpu::PollType::wait_indefinitely())));
        IS_CATCHING.set(false);
        match polled {
            Ok(Ok(_)) => self.check(),
            Ok(Err(cause)) => Err(self.raise(cause)),
            Err(panic) => Err(self.raise(panic.downcast_ref().map_or("waiting for it failed", String::as_str))),
        }
    }
}
