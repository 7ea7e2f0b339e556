//! A stream with buffers of its own. Each thread that uses the GPU borrows one, so that their copies and kernels overlap.

use std::mem::MaybeUninit;
use std::ops::Range;

use bytemuck::{NoUninit, Pod};
use cudarc::driver::{result, sys};

use super::driver::Handle;
use super::memory::{Buffer, Pinned};
use super::{Address, Device};
use crate::Result;
use crate::array::Stream;

/// The threads in a thread block, as in `kernels/basics.cuh`.
pub(super) const THREADS: u32 = 64;
/// A kernel finds out that a stream is cut short only after it has read a block, of at most this size, past its end.
pub(super) const STREAM_SLACK: usize = 8192;

/// A larger upload comes straight from the caller's memory, and is waited for.
const MOST_OUTBOX_BYTES: usize = 4 << 20;

/// What a queue's device buffers are for.
#[derive(Clone, Copy)]
pub(super) enum Slot {
    Streams,
    Cells,
    /// Chunks with stand-ins.
    Copies,
    Decoded,
    /// Blocks that are yet to be packed.
    Slots,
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
    /// Where small uploads wait for the device, and how much of it those since the last wait have taken.
    outbox: Pinned,
    outbox_used: usize,
    /// Orders its work with that of a caller's stream.
    event: Handle<sys::CUevent_st>,
    /// Work has been left to run.
    is_busy: bool,
}

impl Queue {
    pub(super) fn new(device: &'static Device) -> Result<Self> {
        let stream = Handle(result::stream::create(result::stream::StreamKind::NonBlocking)?);
        Ok(Self {
            device,
            stream,
            buffers: Default::default(),
            streams: Pinned::default(),
            landing: Pinned::default(),
            outbox: Pinned::default(),
            outbox_used: 0,
            event: Handle(result::event::create(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING)?),
            is_busy: false,
        })
    }

    /// The memory that it holds on the device or on the host, whichever is more.
    pub(super) fn held(&self) -> usize {
        self.buffers
            .iter()
            .map(|buffer| buffer.capacity)
            .sum::<usize>()
            .max(self.streams.capacity() + self.landing.capacity() + self.outbox.capacity())
    }

    pub fn wait(&mut self) -> Result<()> {
        // SAFETY: the stream lives as long as the queue.
        unsafe { result::stream::synchronize(self.stream.0) }?;
        self.outbox_used = 0;
        self.is_busy = false;
        Ok(())
    }

    /// Whether waiting would take no time.
    pub(super) fn is_done(&self) -> bool {
        // SAFETY: the stream lives as long as the queue.
        !self.is_busy || unsafe { sys::cuStreamQuery(self.stream.0) } != sys::CUresult::CUDA_ERROR_NOT_READY
    }

    pub(super) fn wait_if_busy(&mut self) -> Result<()> {
        if self.is_busy { self.wait() } else { Ok(()) }
    }

    /// Runs `work`, and places what it queues between the earlier and the later work of a caller's stream.
    ///
    /// # Safety
    /// That stream is live.
    pub(super) unsafe fn within<T>(&mut self, stream: Stream, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (ours, theirs, event) = (self.stream.0, stream.get() as sys::CUstream, self.event.0);
        // SAFETY: the event and our stream live as long as the queue, and the caller vouches for the other.
        let order = |first, second| unsafe {
            result::event::record(event, first)?;
            result::stream::wait_event(second, event, sys::CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT)
        };
        order(theirs, ours)?;
        let result = work(self);
        self.is_busy = true;
        order(ours, theirs)?;
        result
    }

    pub(super) fn reserve(&mut self, slot: Slot, bytes: usize) -> Result<Address> {
        // Queued work may be using a buffer that must be replaced.
        if (1..bytes).contains(&self.buffers[slot as usize].capacity) {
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
        let bytes: &[u8] = bytemuck::cast_slice(items);
        let address = self.reserve(slot, bytes.len())?;
        if bytes.len() > MOST_OUTBOX_BYTES {
            // SAFETY: the buffer is ours and that long, and the bytes stay borrowed until the wait is over.
            let queued = unsafe { self.upload_to(address, bytes) };
            return self.wait().and(queued).map(|()| address);
        }
        let wanted = self.outbox_used + bytes.len();
        if wanted > self.outbox.capacity() && self.outbox_used > 0 {
            self.wait()?;
            self.outbox.reserve(wanted.min(MOST_OUTBOX_BYTES))?;
        }
        let start = self.outbox_used;
        self.outbox_used += bytes.len();
        let copy = &mut self.outbox.reserve(self.outbox_used)?[start..];
        copy.copy_from_slice(bytes);
        let copy: *const [u8] = copy;
        // SAFETY: the buffer is ours and that long, and this part of the outbox is left alone until the next wait.
        unsafe { self.upload_to(address, &*copy) }.map(|()| address)
    }

    /// # Safety
    /// There is room at `address`, and `bytes` stay as they are until the queue has waited.
    pub unsafe fn upload_to(&self, address: Address, bytes: &[u8]) -> Result<()> {
        // SAFETY: the caller vouches for the room and for the bytes.
        Ok(unsafe { result::memcpy_htod_async(address, bytes, self.stream.0) }?)
    }

    /// Device memory for cells, which stays the caller's until it asks again.
    pub fn cells(&mut self, bytes: usize) -> Result<Address> {
        self.reserve(Slot::Cells, bytes)
    }

    /// Host memory to put streams in, each at a multiple of 16 bytes, and where its copy on the device
    /// will be. Nothing queued may still be using the part that is written.
    pub fn streams(&mut self, bytes: usize) -> Result<(&mut [u8], Address)> {
        let address = self.reserve_initialised(Slot::Streams, bytes + STREAM_SLACK)?;
        Ok((self.streams.reserve(bytes)?, address))
    }

    /// Sends a part of [`Self::streams`] to the device.
    pub fn upload_streams(&mut self, part: Range<usize>) -> Result<()> {
        let (host, address) = self.streams(part.end)?;
        let host: *const [u8] = &host[part.start..];
        // SAFETY: both buffers are ours and that long, and are not freed or reused before the queue has waited.
        unsafe { self.upload_to(address + part.start as u64, &*host) }
    }

    /// For streams, of which kernels read more than was written. A new buffer is cleared whole.
    pub(super) fn reserve_initialised(&mut self, slot: Slot, bytes: usize) -> Result<Address> {
        if bytes <= self.buffers[slot as usize].capacity {
            return Ok(self.address(slot));
        }
        self.reserve(slot, bytes)?;
        self.filled(slot, self.buffers[slot as usize].capacity, 0)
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
    pub fn download(&mut self, address: Address, bytes: &mut [MaybeUninit<u8>]) -> Result<()> {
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
        // The buffers are freed next, and CUDA does not promise that freeing waits for the work that uses them.
        _ = self.wait();
        // SAFETY: the stream and the event are ours.
        _ = unsafe { (result::stream::destroy(self.stream.0), result::event::destroy(self.event.0)) };
    }
}
