//! The buffers that HDF5 and the filter hand each other, which come from `malloc` and go to `free`.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use crate::engine::Encoded;
use crate::{Error, Result, platform};

/// Follows the bytes of each buffer that the filter makes, where HDF5 never looks. When the buffer is
/// freed and its memory is used again, the allocator's own records or the new owner overwrite it.
pub const TAG: [u8; 64] = *b"This memory is a chunk that the HDF5 filter of h5zfp has made.\r\n";

/// Such a buffer while it is ours.
pub struct Malloced {
    start: *mut c_void,
    capacity: usize,
    /// How many bytes are set.
    bytes: usize,
}

// SAFETY: it owns its memory, which any thread may free.
unsafe impl Send for Malloced {}
// SAFETY: a shared one is only read.
unsafe impl Sync for Malloced {}

impl Malloced {
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the buffer has `bytes` bytes set, and is not null unless there are none.
        if self.bytes == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.start.cast(), self.bytes) } }
    }

    /// Gives back the room beyond its bytes, which from HDF5 2.2 on is that of a whole raw chunk.
    pub fn shrunk(mut self) -> Self {
        if (1..self.capacity).contains(&self.bytes) {
            // SAFETY: the memory came from `malloc`, and stays ours if this fails.
            let start = unsafe { libc::realloc(self.start, self.bytes) };
            if !start.is_null() {
                self.start = start;
                self.capacity = self.bytes;
            }
        }
        self
    }
}

impl Drop for Malloced {
    fn drop(&mut self) {
        // SAFETY: the memory came from `malloc`, and nothing else owns it.
        unsafe { libc::free(self.start) };
    }
}

/// The one that HDF5 has passed to the filter, and will take back.
pub struct Buffer<'a> {
    start: &'a mut *mut c_void,
    capacity: &'a mut usize,
    bytes: usize,
}

impl<'a> Buffer<'a> {
    /// # Safety
    /// `*start` is from `malloc`, with `*capacity` bytes of which `bytes` are set.
    pub unsafe fn new(start: &'a mut *mut c_void, capacity: &'a mut usize, bytes: usize) -> Self {
        Self { start, capacity, bytes }
    }

    pub fn content(&self) -> &[u8] {
        // SAFETY: the buffer has `bytes` bytes set, and is not null unless there are none.
        if self.bytes == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.start.cast(), self.bytes) } }
    }

    /// Swaps in a new buffer of `bytes` bytes, which `fill` writes from the old content. Returns the old one.
    ///
    /// # Safety
    /// If `fill` succeeds, it has set every byte.
    pub unsafe fn replace(
        &mut self,
        bytes: usize,
        fill: impl FnOnce(&[u8], &mut [MaybeUninit<u8>]) -> Result<()>,
    ) -> Result<Malloced> {
        // SAFETY: any size may be asked for.
        let mut spare = Malloced { start: unsafe { libc::malloc(bytes + TAG.len()) }, capacity: bytes, bytes: 0 };
        if spare.start.is_null() {
            return Err(Error::Memory(bytes));
        }
        platform::advise_huge_pages(spare.start.cast(), bytes);
        // SAFETY: the new memory is that long, and is ours alone.
        let memory = unsafe { std::slice::from_raw_parts_mut(spare.start.cast(), bytes + TAG.len()) };
        let (content, tag) = memory.split_at_mut(bytes);
        fill(self.content(), content)?;
        tag.write_copy_of_slice(&TAG);
        std::mem::swap(self.start, &mut spare.start);
        std::mem::swap(self.capacity, &mut spare.capacity);
        spare.bytes = std::mem::replace(&mut self.bytes, bytes);
        Ok(spare)
    }

    /// The buffer must never shrink here: `H5Ocopy` goes on to copy a whole raw chunk into it.
    pub fn overwrite(&mut self, chunk: &Encoded) -> Result<()> {
        let size = chunk.size();
        if size > *self.capacity {
            let fill = |_: &[u8], new: &mut [MaybeUninit<u8>]| {
                chunk.copy_to(new);
                Ok(())
            };
            // SAFETY: `copy_to` sets every byte.
            return unsafe { self.replace(size, fill) }.map(drop);
        }
        // SAFETY: the buffer has room, and nothing else refers to it.
        chunk.copy_to(unsafe { std::slice::from_raw_parts_mut(self.start.cast(), size) });
        self.bytes = size;
        Ok(())
    }
}
