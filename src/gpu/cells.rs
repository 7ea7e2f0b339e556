//! Launches the kernels of `kernels/cells.cuh`, whose structures these mirror.

use bytemuck::{Pod, Zeroable};

use super::batch::{Batch, Divisor};
use super::lane::{Slot, THREADS};
use super::{Address, Lane};
use crate::Result;
use crate::format::{Element, Header, Window, trailer};

const CELLS_PER_THREAD: usize = 16;

#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Format {
    bits: u32,
    exponent_bits: u32,
    is_signed: u32,
    swapped: u32,
}

impl Format {
    pub fn new(element: Element, swapped: bool) -> Self {
        let (bits, exponent_bits) = (element.bits(), element.exponent_bits());
        Self { bits, exponent_bits, is_signed: element.is_signed().into(), swapped: swapped.into() }
    }

    fn of_cells(header: &Header) -> Self {
        let (bits, exponent_bits) = (header.scalar.bits(), header.scalar.exponent_bits());
        Self { bits, exponent_bits, is_signed: 1, swapped: header.big_endian.into() }
    }
}

/// A box of fewer than 2^31 cells to copy on the device.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Move {
    from: Address,
    to_offset: i64,
    from_strides: [i64; 4],
    to_strides: [i64; 4],
    counts: [Divisor; 3],
    cells: u32,
}

impl Move {
    /// The destination is given as elements from its array's start. Source strides of 0 repeat one value.
    pub fn new(counts: [usize; 4], from: (Address, [isize; 4]), to: (isize, [isize; 4])) -> Self {
        Self {
            from: from.0,
            to_offset: to.0 as i64,
            from_strides: from.1.map(|stride| stride as i64),
            to_strides: to.1.map(|stride| stride as i64),
            counts: [0, 1, 2].map(|axis| Divisor::new(counts[axis])),
            cells: counts.iter().product::<usize>() as u32,
        }
    }
}

#[repr(C)]
struct Moves {
    moves: Address,
    to_address: Address,
    from: Format,
    to: Format,
    shares: Divisor,
    is_unsigned: u32,
    tolerance: f64,
    outcomes: Address,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Patch {
    mask: u64,
    value: u64,
    task_block_first: [u32; 4],
}

#[repr(C)]
struct Patches {
    batch: Batch,
    patches: Address,
    grid: [Divisor; 3],
    count: u32,
    cell: Format,
}

impl Lane {
    fn moves(&mut self, moves: &[Move], from: Format, to_address: Address, to: Format) -> Result<(Moves, usize)> {
        let most = moves.iter().map(|one| one.cells as usize).max().unwrap_or(1);
        let shares = most.div_ceil(CELLS_PER_THREAD * THREADS as usize);
        let (list, outcomes) = (self.upload(Slot::List, moves)?, self.address(Slot::Outcomes));
        let job = Moves {
            moves: list,
            to_address,
            from,
            to,
            shares: Divisor::new(shares),
            is_unsigned: 0,
            tolerance: 0.0,
            outcomes,
        };
        Ok((job, shares * moves.len()))
    }

    /// Queues copies into the array at `to`, converting each cell. A source's bytes may be `swapped`.
    ///
    /// # Safety
    /// Both sides of each move are aligned device memory that may be used so.
    pub unsafe fn place(
        &mut self,
        moves: &[Move],
        (from, swapped): (Element, bool),
        to: (Address, Element),
    ) -> Result<()> {
        if moves.is_empty() {
            return Ok(());
        }
        let (job, blocks) = self.moves(moves, Format::new(from, swapped), to.0, Format::new(to.1, false))?;
        // SAFETY: as above.
        unsafe { self.launch(("cells", "place"), blocks, 0, &job) }
    }

    /// Queues a comparison of dense, `decoded` chunks with their `originals`, which flags those that break a promise.
    ///
    /// # Safety
    /// Both are readable, and the outcomes are those of these chunks.
    pub(super) unsafe fn check(
        &mut self,
        header: &Header,
        decoded: Address,
        originals: &[Address],
        strides: [isize; 4],
    ) -> Result<()> {
        let (window, format) = (Window::whole(&header.shape), Format::of_cells(header));
        let pair = |(index, &original): (usize, &Address)| {
            let from = (decoded + (index * header.chunk_bytes()) as u64, window.dense_strides());
            Move::new(
                window.counts(),
                from,
                (original.wrapping_sub(originals[0]) as isize / header.scalar.bytes() as isize, strides),
            )
        };
        let (job, blocks) =
            self.moves(&originals.iter().enumerate().map(pair).collect::<Vec<_>>(), format, originals[0], format)?;
        let job = Moves {
            is_unsigned: header.hints.unsigned.into(),
            tolerance: header.tolerance().unwrap_or(f64::INFINITY),
            ..job
        };
        // SAFETY: as above.
        unsafe { self.launch(("cells", "check"), blocks, 0, &job) }
    }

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
        for patches in patches.chunks(1 << 16) {
            let job = Patches {
                batch,
                patches: self.upload(Slot::List, &patches.iter().map(convert).collect::<Vec<_>>())?,
                grid: [0, 1, 2].map(|axis| Divisor::new(header.shape.grid()[axis])),
                count: patches.len() as u32,
                cell: Format::of_cells(header),
            };
            // SAFETY: as above; the trailer's reader has checked that each block is in the chunk.
            unsafe { self.launch(("cells", "patch"), patches.len().div_ceil(THREADS as usize), 0, &job) }?;
        }
        Ok(())
    }
}
