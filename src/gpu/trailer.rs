//! Stores the exact values of chunks' trailers over what the decoder wrote.

use bytemuck::{Pod, Zeroable};

use super::batch::{Batch, Divisor};
use super::cells::Format;
use super::queue::{Slot, THREADS};
use super::{Address, Queue, mirrors};
use crate::Result;
use crate::format::{Header, trailer};

const PATCHES_PER_LAUNCH: usize = 1 << 16;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Patch {
    mask: u64,
    value: u64,
    task_block_first: [u32; 4],
}
mirrors!(Patch, Patch);

#[repr(C)]
struct Patches {
    batch: Batch,
    patches: Address,
    grid: [Divisor; 3],
    count: u32,
    cell: Format,
}
mirrors!(Patches, Patches);

impl Queue {
    /// Queues the storing of exact values, each for one of the batch's tasks.
    ///
    /// # Safety
    /// The batch's cells may be written.
    pub(super) unsafe fn patch(
        &mut self,
        header: &Header,
        batch: Batch,
        patches: &[(usize, trailer::Patch)],
    ) -> Result<()> {
        let convert = |&(task, trailer::Patch { block, first, mask, value }): &(usize, trailer::Patch)| Patch {
            mask,
            value: if header.big_endian { header.scalar.swap_bytes(value) } else { value },
            task_block_first: [task as u32, block as u32, first as u32, 0],
        };
        for patches in patches.chunks(PATCHES_PER_LAUNCH) {
            let argument = Patches {
                batch,
                patches: self.upload(Slot::List, &patches.iter().map(convert).collect::<Vec<_>>())?,
                grid: [0, 1, 2].map(|axis| Divisor::new(header.shape.grid()[axis])),
                count: patches.len() as u32,
                cell: Format::of_cells(header),
            };
            let thread_blocks = patches.len().div_ceil(THREADS as usize);
            // SAFETY: the caller vouches for the cells, and the trailer's reader has checked that
            // each block is in the chunk.
            unsafe { self.launch(("cells", "patch"), thread_blocks, 0, &argument) }?;
        }
        Ok(())
    }
}
