//! Copies and checks cells on the device, with the kernels of `kernels/cells.cuh`.

use bytemuck::{Pod, Zeroable};

use super::batch::{Divisor, missing_of};
use super::queue::{Slot, THREADS};
use super::staging::ALIGNMENT;
use super::{Address, Device, Queue, mirrors};
use crate::Result;
use crate::array::{self, Element, Layout, Memory, View, ViewMut};
use crate::format::Header;

const CELLS_PER_THREAD: usize = 16;

#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Format {
    bits: u32,
    exponent_bits: u32,
    is_signed: u32,
    swapped: u32,
}
mirrors!(Format, Element);

impl Format {
    fn new(element: Element, swapped: bool) -> Self {
        let (bits, exponent_bits) = (element.bits(), element.exponent_bits());
        Self { bits, exponent_bits, is_signed: element.is_signed().into(), swapped: swapped.into() }
    }

    pub fn of_cells(header: &Header) -> Self {
        let (bits, exponent_bits) = (header.scalar.bits(), header.scalar.exponent_bits());
        Self { bits, exponent_bits, is_signed: 1, swapped: header.big_endian.into() }
    }
}

/// A box of fewer than 2^31 cells to copy on the device.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct Move {
    from: Address,
    to_offset: i64,
    from_strides: [i64; 4],
    to_strides: [i64; 4],
    counts: [Divisor; 3],
    cells: u32,
}
mirrors!(Move, Move);

impl Move {
    /// It has the destination's counts. The destination's base is left to the launch.
    pub fn new(from: &Layout, to: &Layout) -> Self {
        Self {
            from: from.first() as Address,
            to_offset: to.offset as i64,
            from_strides: from.strides.map(|stride| stride as i64),
            to_strides: to.strides.map(|stride| stride as i64),
            counts: [0, 1, 2].map(|axis| Divisor::new(to.counts[axis])),
            cells: to.cells() as u32,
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
    missing: [u64; 3],
    missing_count: u32,
    outcomes: Address,
}
mirrors!(Moves, Moves);

/// Copies boxes of one type from the host into one array on the device, converting each cell.
pub fn store(device: &'static Device, boxes: &mut [(View, &mut ViewMut)]) -> Result<()> {
    let Some((source, array)) = boxes.first().map(|(from, to)| (**from, ***to)) else { return Ok(()) };
    for (from, to) in &*boxes {
        assert!((from.element, from.swapped, from.counts) == (source.element, source.swapped, to.counts));
        assert!((to.memory, to.base, to.element) == (Memory::Device(device.ordinal), array.base, array.element));
        assert!(to.stream == array.stream);
    }
    let room = |from: &View| from.span().len().next_multiple_of(ALIGNMENT);
    let total = boxes.iter().map(|(from, _)| room(from)).sum();
    device.with_queue_for(&array, |queue| {
        let (mut free, base) = queue.streams(total)?;
        for (from, _) in &*boxes {
            let berth = free.split_off_mut(..room(from)).expect("room for every box");
            berth[..from.span().len()].copy_from_slice(from.span());
        }
        queue.upload_streams(0..total)?;
        let mut address = base as usize;
        let mut moves = Vec::with_capacity(boxes.len());
        for (from, to) in &*boxes {
            moves.push(Move::new(&Layout { base: address, offset: 0, ..**from }, to));
            address += room(from);
        }
        // SAFETY: the sources are the queue's own copies, and the destinations are views of one array.
        unsafe { queue.place(&moves, &source, &array) }
    })
}

/// Copies a box from the device to the host.
pub fn load(device: &'static Device, from: &View, to: &mut ViewMut) -> Result<()> {
    assert!(from.memory == Memory::Device(device.ordinal) && from.element.packing().is_none());
    let bytes = from.cells() * from.element.bytes();
    device.with_queue(|queue| {
        let dense = Layout::dense(from.memory, queue.cells(bytes)? as usize, from.element, from.counts);
        // SAFETY: the source is a view on this device, and the destination is the queue's own.
        unsafe { queue.place(&[Move::new(from, &dense)], from, &dense) }?;
        let cells = queue.fetch::<u8>(dense.base as Address, bytes)?;
        array::copy(&View::dense(cells, from.element, from.counts), to);
        Ok(())
    })
}

impl Queue {
    /// The argument of a launch for these moves, and its thread blocks.
    fn moves(&mut self, moves: &[Move], from: Format, to_address: Address, to: Format) -> Result<(Moves, usize)> {
        let most = moves.iter().map(|one| one.cells as usize).max().unwrap_or(1);
        let shares = most.div_ceil(CELLS_PER_THREAD * THREADS as usize);
        let argument = Moves {
            moves: self.upload(Slot::List, moves)?,
            to_address,
            from,
            to,
            shares: Divisor::new(shares),
            is_unsigned: 0,
            tolerance: 0.0,
            missing: [0; 3],
            missing_count: 0,
            outcomes: self.address(Slot::Outcomes),
        };
        Ok((argument, shares * moves.len()))
    }

    /// Queues copies of cells of the type of `from`, into the array that `to` lies in.
    ///
    /// # Safety
    /// Both sides of each move are aligned device memory that may be used so.
    pub(super) unsafe fn place(&mut self, moves: &[Move], from: &Layout, to: &Layout) -> Result<()> {
        let (from_format, to_format) = (Format::new(from.element, from.swapped), Format::new(to.element, false));
        let (argument, thread_blocks) = self.moves(moves, from_format, to.base as Address, to_format)?;
        // SAFETY: the caller vouches for the moves, which are all that the kernel touches.
        unsafe { self.launch(("cells", "place"), thread_blocks, 0, &argument) }
    }

    /// Queues a comparison of chunks with their `originals`, which flags those that break a promise.
    /// The first chunk is `decoded`, and the others follow it with no gap.
    ///
    /// # Safety
    /// All are readable, and the outcomes are those of these chunks.
    pub(super) unsafe fn check(&mut self, header: &Header, decoded: &Layout, originals: &[Layout]) -> Result<()> {
        let (format, base) = (Format::of_cells(header), originals[0].first());
        let pair = |(number, original): (usize, &Layout)| {
            let offset = original.first().wrapping_sub(base) as isize / header.scalar.bytes() as isize;
            let chunk = Layout { base: decoded.base + number * header.chunk_bytes(), ..*decoded };
            Move::new(&chunk, &Layout { base, offset, ..*original })
        };
        let pairs: Vec<Move> = originals.iter().enumerate().map(pair).collect();
        let (argument, thread_blocks) = self.moves(&pairs, format, base as Address, format)?;
        let tolerance = header.tolerance().unwrap_or(f64::INFINITY);
        let (missing, missing_count) = missing_of(header);
        let argument =
            Moves { is_unsigned: header.hints.unsigned.into(), tolerance, missing, missing_count, ..argument };
        // SAFETY: the kernel only reads both sides, and flags the outcomes, as the caller allows.
        unsafe { self.launch(("cells", "check"), thread_blocks, 0, &argument) }
    }
}
