//! Device memory, and pinned host memory. Whenever these grow or are dropped, the device's context must be
//! current, and the work that uses them must have been waited for.

use cudarc::driver::sys::CUresult;
use cudarc::driver::{DriverError, result};

use super::Device;
use super::driver::{DEFAULT_STREAM, Handle};
use crate::{Error, Result};

/// A place in device memory.
pub type Address = u64;

/// Allocating stalls the whole device, so buffers grow by more than is asked.
fn roomy(bytes: usize) -> usize {
    const SMALL: usize = 1 << 20;
    (bytes + (bytes / 8).max(bytes.min(SMALL))).next_multiple_of(4096)
}

/// Device memory that is reused.
#[derive(Default)]
pub(super) struct Buffer {
    pub address: Address,
    pub capacity: usize,
}

impl Buffer {
    /// Makes room for `bytes`. If the buffer has to grow, its content is lost.
    pub fn reserve(&mut self, bytes: usize) -> Result<Address> {
        if bytes > self.capacity {
            *self = Self::default();
            // SAFETY: allocating has no preconditions.
            *self = Self { address: unsafe { result::malloc_sync(roomy(bytes)) }?, capacity: roomy(bytes) };
        }
        Ok(self.address)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.capacity > 0 {
            // SAFETY: the memory is ours, and the queue that owns it has waited.
            _ = unsafe { result::free_sync(self.address) };
        }
    }
}

/// Host memory that the device copies from and to without the driver's help.
#[derive(Default)]
pub(super) struct Pinned(Option<(Handle<u8>, usize)>);

impl Pinned {
    pub fn capacity(&self) -> usize {
        self.0.as_ref().map_or(0, |held| held.1)
    }

    /// The first `bytes` bytes. If the buffer has to grow, its content is lost.
    pub fn reserve(&mut self, bytes: usize) -> Result<&mut [u8]> {
        if bytes > self.capacity() {
            *self = Self(None);
            // SAFETY: allocating has no preconditions, and we clear just what we were given.
            unsafe {
                let start = result::malloc_host(roomy(bytes), 0)?.cast::<u8>();
                start.write_bytes(0, roomy(bytes));
                self.0 = Some((Handle(start), roomy(bytes)));
            }
        }
        // SAFETY: the memory is ours, initialised, and at least that long.
        Ok(self.0.as_ref().map_or(&mut [], |(start, _)| unsafe { std::slice::from_raw_parts_mut(start.0, bytes) }))
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        if let Some((start, _)) = &self.0 {
            // SAFETY: the memory is ours, and the queue that owns it has waited.
            _ = unsafe { result::free_host(start.0.cast()) };
        }
    }
}

/// Device memory for a caller's array.
pub struct DeviceArray {
    pub device: &'static Device,
    pub address: Address,
}

impl DeviceArray {
    pub fn new(device: &'static Device, bytes: usize) -> Result<Self> {
        // Packed elements are stored a word at a time.
        // SAFETY: allocating has no preconditions.
        device.with_context(|| match unsafe { result::malloc_sync(bytes.max(1).next_multiple_of(4)) } {
            Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => {
                let free = result::mem_get_info()?.0;
                Err(Error::Gpu(format!("out of memory: {bytes} bytes are needed, and {free} are free")))
            }
            address => Ok(Self { device, address: address? }),
        })
    }

    pub fn zeroed(device: &'static Device, bytes: usize) -> Result<Self> {
        let array = Self::new(device, bytes)?;
        // SAFETY: the array has just been given these bytes.
        device.with_queue(|queue| unsafe { queue.fill(array.address, bytes, 0) })?;
        Ok(array)
    }
}

impl Drop for DeviceArray {
    fn drop(&mut self) {
        // Waiting for the whole context would end any graph capture. Work on a stream that does not
        // block the default one is for its owner to finish, as DLPack has it.
        // SAFETY: the default stream is always live.
        _ = unsafe { self.device.wait_for(DEFAULT_STREAM) };
        _ = self.device.wait_for_busy_queues();
        // SAFETY: the memory is ours, and the work that may use it is done.
        _ = self.device.with_context(|| Ok(unsafe { result::free_sync(self.address) }?));
    }
}
