//! Compressed chunks that stay in a device's memory.

use std::sync::Mutex;

use super::queue::STREAM_SLACK;
use super::staging::ALIGNMENT;
use super::{Device, DeviceArray};
use crate::codec::{BlockIndex, OnDevice, Survey, TrailerPlace};
use crate::format::Header;
use crate::format::trailer::TrailerIndex;
use crate::{Result, lock};

/// One allocation that chunks are added to, each as its stored bytes, its block index and its trailer's checkpoints.
pub struct KeptChunks {
    array: DeviceArray,
    /// The part that no chunk has taken yet.
    free: Mutex<std::ops::Range<usize>>,
}

impl KeptChunks {
    /// The room that a chunk of `length` stored bytes takes at most.
    pub fn bytes_for(header: &Header, length: usize) -> usize {
        let index = header.fixed_block_bits().map_or(BlockIndex::bytes_for(header.shape.blocks()), |_| 0);
        length.next_multiple_of(ALIGNMENT) + index.next_multiple_of(ALIGNMENT) + TrailerIndex::checkpoint_bytes(header)
    }

    pub fn new(device: &'static Device, bytes: usize) -> Result<Self> {
        let array = DeviceArray::zeroed(device, bytes.saturating_add(STREAM_SLACK))?;
        Ok(Self { array, free: Mutex::new(0..bytes) })
    }

    pub fn ordinal(&self) -> usize {
        self.array.device.ordinal
    }

    /// Uploads a chunk, which is without its checksum and has had this survey.
    ///
    /// # Safety
    /// The result is not used once `self` is gone.
    pub unsafe fn add(&self, header: &Header, chunk: &[u8], survey: &Survey) -> Result<OnDevice> {
        let index = survey.index.as_ref().map_or(&[][..], BlockIndex::as_bytes);
        let index_offset = chunk.len().next_multiple_of(ALIGNMENT);
        let checkpoints: &[u8] = survey.trailer.as_ref().map_or(&[], |index| bytemuck::cast_slice(&index.checkpoints));
        let checkpoints_offset = index_offset + index.len().next_multiple_of(ALIGNMENT);
        let bytes = checkpoints_offset + checkpoints.len();
        let address = {
            let mut free = lock(&self.free);
            assert!(bytes <= free.len(), "room was made for every chunk");
            free.start += bytes;
            self.array.address + (free.start - bytes) as u64
        };
        self.array.device.with_queue(|queue| {
            let (staged, _) = queue.streams(bytes)?;
            staged[..chunk.len()].copy_from_slice(chunk);
            staged[index_offset..][..index.len()].copy_from_slice(index);
            staged[checkpoints_offset..].copy_from_slice(checkpoints);
            let staged: *const [u8] = staged;
            // SAFETY: this part of the array is this chunk's alone, and the pinned bytes stay as they
            // are until the queue has waited.
            unsafe { queue.upload_to(address, &*staged) }
        })?;
        let index = survey.index.as_ref().map(|index| (index, address + index_offset as u64));
        let (rest, checkpoints) = (address + survey.stream_bytes(header) as u64, address + checkpoints_offset as u64);
        let trailer = survey.trailer.as_ref().map(|index| TrailerPlace::new(index, rest, checkpoints));
        // SAFETY: the chunk and its indices have just been put there, and the array ends in slack.
        // The caller keeps the array alive.
        Ok(unsafe { OnDevice::new(*header, self.ordinal(), address, chunk.len(), index, trailer) })
    }
}
