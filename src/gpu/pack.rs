//! Launches the encoder, and at a variable rate the kernels of `kernels/pack.cuh`, which join its blocks into streams.

use std::ops::Range;

use super::batch::{Divisor, Outcome, Task, variant};
use super::encoder_input::EncoderInput;
use super::queue::{STREAM_SLACK, Slot, THREADS};
use super::staging::ALIGNMENT;
use super::{Address, Queue, mirrors};
use crate::Result;
use crate::format::Header;

const PIECE_BLOCKS: usize = 32;
/// Device memory is written in sectors of this size.
const SECTOR_BITS: u32 = 256;

#[repr(C)]
struct Packing {
    tasks_address: Address,
    outcomes: Address,
    slots: Address,
    ends: Address,
    starts: Address,
    pieces: Divisor,
    tasks: u32,
    blocks: u32,
    slot_bits: u32,
}
mirrors!(Packing, Packing);

/// The room that the encoder gives each block.
fn slot_bits(header: &Header) -> u32 {
    header.fixed_block_bits().unwrap_or_else(|| header.longest_block_bits().next_multiple_of(SECTOR_BITS))
}

/// Puts streams of these lengths in bits one after another, each at a multiple of `alignment` bytes.
fn place(lengths: impl Iterator<Item = u64>, alignment: usize) -> Vec<Range<usize>> {
    let next = |total: &mut usize, bits: u64| {
        let stream = *total..*total + bits.div_ceil(8) as usize;
        *total = stream.end.next_multiple_of(alignment);
        Some(stream)
    };
    lengths.scan(0, next).collect()
}

impl Queue {
    /// Queues the encoder, and gives the tasks the streams that it writes. The decoder can read
    /// them with the batch that `input` is left with. Returns where they lie in their buffer.
    ///
    /// # Safety
    /// The tasks are the batch's, and their cells are readable.
    pub(super) unsafe fn launch_encoder(
        &mut self,
        header: &Header,
        input: &mut EncoderInput,
        tasks: &mut [Task],
    ) -> Result<Vec<Range<usize>>> {
        let (blocks, slot_bits) = (header.shape.blocks(), slot_bits(header));
        let bits = blocks as u64 * u64::from(slot_bits);
        let streams = place(std::iter::repeat_n(bits, tasks.len()), ALIGNMENT);
        let total = streams[streams.len() - 1].end.next_multiple_of(ALIGNMENT);
        let is_fixed = header.fixed_block_bits().is_some();
        let buffer = if is_fixed { Slot::Streams } else { Slot::Slots };
        let base = self.reserve_initialised(buffer, total + STREAM_SLACK)?;
        // The kernel does not write a block's padding.
        if header.params.min_bits > 1 || is_fixed {
            self.filled(buffer, total, 0)?;
        }
        if !is_fixed {
            let ends = tasks.len() * blocks.next_multiple_of(PIECE_BLOCKS);
            input.ends = self.reserve(Slot::Notes, ends * size_of::<u32>())?;
        }
        for (task, stream) in tasks.iter_mut().zip(&streams) {
            (task.stream, task.stream_bits) = (base + stream.start as u64, bits);
        }
        self.upload(Slot::Tasks, tasks)?;
        input.batch.coding.fixed_bits = slot_bits;
        let (name, (thread_blocks, shared)) =
            (variant("encode", header), self.lay_out(header, &mut input.batch, true)?);
        // SAFETY: the caller vouches for the cells, and all else is the queue's own, with room for every block.
        unsafe { self.launch((&name, &name), thread_blocks, shared, input) }?;
        Ok(streams)
    }

    /// Queues the first step of packing, which leaves each stream's length in its outcome.
    ///
    /// # Safety
    /// The encoder has been launched with `input`, at a variable rate.
    pub(super) unsafe fn measure(&mut self, header: &Header, input: &EncoderInput) -> Result<()> {
        let packing = self.packing(header, input)?;
        // SAFETY: the encoder has written the ends, and the starts are the queue's own.
        unsafe { self.launch(("pack", "sum_pieces"), packing.tasks as usize, 0, &packing) }
    }

    /// Queues the second step, and returns where the streams will lie among the queue's.
    ///
    /// # Safety
    /// These tasks have been measured with `input`, and have these outcomes.
    pub(super) unsafe fn pack(
        &mut self,
        header: &Header,
        input: &EncoderInput,
        tasks: &mut [Task],
        outcomes: &[Outcome],
    ) -> Result<Vec<Range<usize>>> {
        let streams = place(outcomes.iter().map(|outcome| outcome.end), size_of::<u64>());
        let base = self.reserve_initialised(Slot::Streams, streams[streams.len() - 1].end + STREAM_SLACK)?;
        for (task, stream) in tasks.iter_mut().zip(&streams) {
            task.stream = base + stream.start as u64;
        }
        self.upload(Slot::Tasks, tasks)?;
        let packing = self.packing(header, input)?;
        let threads = tasks.len() * header.shape.blocks().next_multiple_of(PIECE_BLOCKS);
        // SAFETY: each stream has the room that was measured for it, to a whole word.
        unsafe { self.launch(("pack", "pack"), threads.div_ceil(THREADS as usize), 0, &packing) }?;
        Ok(streams)
    }

    fn packing(&mut self, header: &Header, input: &EncoderInput) -> Result<Packing> {
        let (batch, pieces) = (&input.batch, header.shape.blocks().div_ceil(PIECE_BLOCKS));
        Ok(Packing {
            tasks_address: batch.tasks_address,
            outcomes: batch.outcomes,
            slots: self.address(Slot::Slots),
            ends: input.ends,
            starts: self.reserve(Slot::Offsets, batch.tasks as usize * pieces * size_of::<u64>())?,
            pieces: Divisor::new(pieces),
            tasks: batch.tasks,
            blocks: header.shape.blocks() as u32,
            slot_bits: slot_bits(header),
        })
    }
}
