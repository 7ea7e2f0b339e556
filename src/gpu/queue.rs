//! A stream with buffers of its own. Each thread that uses the GPU borrows one, so that their copies and kernels overlap.

use std::mem::MaybeUninit;

use bytemuck::{NoUninit, Pod};
use cudarc::driver::{result, sys};

use super::driver::Handle;
use super::memory::{Buffer, Pinned};
use super::{Address, Device};
use crate::Result;

/// The threads in a thread block, as in `kernels/basics.cuh`.
pub(super) const THREADS: u32 = 64;
/// A kernel finds out that a stream is cut short only after it has read a block, of at most this size, past its end.
pub(super) const STREAM_SLACK: usize = 8192;

/// What a queue's device buffers are for.
#[derive(Clone, Copy)]
pub(super) enum Slot {
    Streams,
    Cells,
    /// Chunks with stand-ins.
    Copies,
    Decoded,
    Tasks,
    Outcomes,
    Offsets,
    Segments,
    Notes,
    Scratch,
    Checkpoints,
    Fills,
    /// A grid's exceptions, or the customary fill values.
    Specials,
    /// Moves, or the places of trailers.
    List,
}

pub struct Queue {
    pub(super) device: &'static Device,
    stream: Handle<sys::CUstream_st>,
    buffers: [Buffer; Slot::List as usize + 1],
    /// The host's side of [`Slot::Streams`].
    streams: Pinned,
    /// Where downloads land.
    landing: Pinned,
}

impl Queue {
    pub(super) fn new(device: &'static Device) -> Result<Self> {
        let stream = Handle(result::stream::create(result::stream::StreamKind::NonBlocking)?);
        Ok(Self { device, stream, buffers: Default::default(), streams: Pinned::default(), landing: Pinned::default() })
    }

    /// The memory that it holds on the device or on the host, whichever is more.
    pub(super) fn held(&self) -> usize {
        self.buffers
            .iter()
            .map(|buffer| buffer.capacity)
            .sum::<usize>()
            .max(self.streams.capacity() + self.landing.capacity())
    }

    pub fn wait(&self) -> Result<()> {
        // SAFETY: the stream lives as long as the queue.
        Ok(unsafe { result::stream::synchronize(self.stream.0) }?)
    }

    pub(super) fn reserve(&mut self, slot: Slot, bytes: usize) -> Result<Address> {
        if bytes > self.buffers[slot as usize].capacity {
            self.wait()?;
        }
        self.buffers[slot as usize].reserve(bytes)
    }

    pub(super) fn address(&self, slot: Slot) -> Address {
        self.buffers[slot as usize].address
    }

    pub(super) fn filled(&mut self, slot: Slot, bytes: usize, value: u8) -> Result<Address> {
        let address = self.reserve(slot, bytes)?;
        // SAFETY: the buffer is ours, and that long.
        unsafe { self.fill(address, bytes, value) }.map(|()| address)
    }

    /// # Safety
    /// The bytes are device memory that may be written.
    pub unsafe fn fill(&self, address: Address, bytes: usize, value: u8) -> Result<()> {
        // SAFETY: the caller vouches for the bytes, and the stream lives as long as the queue.
        Ok(unsafe { result::memset_d8_async(address, value, bytes, self.stream.0) }?)
    }

    pub(super) fn upload<T: NoUninit>(&mut self, slot: Slot, items: &[T]) -> Result<Address> {
        let address = self.reserve(slot, size_of_val(items))?;
        // SAFETY: the buffer is ours, and that long.
        unsafe { self.upload_to(address, bytemuck::cast_slice(items)) }.map(|()| address)
    }

    /// # Safety
    /// There is room at `address`. The driver has its copy of `bytes` when this returns, unless they are pinned.
    pub unsafe fn upload_to(&self, address: Address, bytes: &[u8]) -> Result<()> {
        // SAFETY: the caller vouches for the room, and for pinned bytes until the queue has waited.
        Ok(unsafe { result::memcpy_htod_async(address, bytes, self.stream.0) }?)
    }

    /// Device memory for cells, which stays the caller's until it asks again.
    pub fn cells(&mut self, bytes: usize) -> Result<Address> {
        self.reserve(Slot::Cells, bytes)
    }

    /// Host memory to put streams in, each at a multiple of 16 bytes. Nothing queued may still be using it.
    pub fn streams(&mut self, bytes: usize) -> Result<&mut [u8]> {
        self.streams.reserve(bytes)
    }

    /// Sends the first `bytes` of [`Self::streams`] to the device, and returns where.
    pub fn upload_streams(&mut self, bytes: usize) -> Result<Address> {
        let address = self.reserve_streams(bytes, bytes)?;
        let host: *const [u8] = self.streams.reserve(bytes)?;
        // SAFETY: both buffers are ours and that long, and are not freed or reused before the queue has waited.
        unsafe { self.upload_to(address, &*host) }.map(|()| address)
    }

    /// Makes room for streams, and clears it from `clear_from` on.
    pub(super) fn reserve_streams(&mut self, bytes: usize, clear_from: usize) -> Result<Address> {
        let is_new = bytes + STREAM_SLACK > self.buffers[Slot::Streams as usize].capacity;
        let address = self.reserve(Slot::Streams, bytes + STREAM_SLACK)?;
        // A new buffer is cleared whole, so that no kernel ever reads memory that nothing has written.
        let clear = if is_new { 0..self.buffers[Slot::Streams as usize].capacity } else { clear_from..bytes };
        if !clear.is_empty() {
            // SAFETY: the range lies in our buffer.
            unsafe { self.fill(address + clear.start as u64, clear.len(), 0) }?;
        }
        Ok(address)
    }

    pub fn download_streams(&mut self, bytes: usize) -> Result<&[u8]> {
        self.fetch(self.address(Slot::Streams), bytes)
    }

    /// Waits for the queued work, and gives `count` items from the device. The driver checks their address.
    pub fn fetch<T: Pod>(&mut self, address: Address, count: usize) -> Result<&[T]> {
        let landing = self.landing.reserve(count * size_of::<T>())?;
        // SAFETY: the host's buffer is ours, and is not looked at before the wait.
        unsafe {
            result::memcpy_dtoh_async(landing, address, self.stream.0)?;
            result::stream::synchronize(self.stream.0)?;
        }
        Ok(bytemuck::cast_slice(landing))
    }

    /// As [`Self::fetch`], into the caller's memory.
    pub fn download(&self, address: Address, bytes: &mut [MaybeUninit<u8>]) -> Result<()> {
        // SAFETY: `bytes` stay borrowed until the wait is over.
        let queued = unsafe { result::memcpy_dtoh_async(bytes, address, self.stream.0) };
        self.wait().and(Ok(queued?))
    }

    /// Queues a kernel on `blocks` thread blocks, each with `shared` bytes of dynamic shared memory.
    ///
    /// # Safety
    /// `argument` is the structure that the kernel takes, and describes memory that it may use.
    pub(super) unsafe fn launch<T>(
        &self,
        (module, kernel): (&str, &str),
        blocks: usize,
        shared: u32,
        argument: &T,
    ) -> Result<()> {
        let (function, mut arguments) =
            (self.device.function(module, kernel)?, [std::ptr::from_ref(argument).cast_mut().cast()]);
        // SAFETY: the caller vouches for the argument, which the driver copies.
        Ok(unsafe {
            result::launch_kernel(
                function,
                (blocks as u32, 1, 1),
                (THREADS, 1, 1),
                shared,
                self.stream.0,
                &mut arguments,
            )
        }?)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the stream is ours, and the driver lets its work finish.
        _ = unsafe { result::stream::destroy(self.stream.0) };
    }
}
