//! Launches the scan, the decoder and the trailers' patches for a batch of chunks.

use std::ops::{Range, RangeInclusive};

use super::batch::{Batch, Divisor, Outcome, Task, variant};
use super::lane::{Slot, THREADS};
use super::{Address, Lane};
use crate::Result;
use crate::cpu::Codec;
use crate::format::{Header, Window, trailer};

/// The size of a `Segment` in `kernels/scan.cuh`.
const SEGMENT_BYTES: usize = 32;
/// Short segments give a small batch more threads; long ones spend less on guessing.
const SEGMENT_BLOCKS: RangeInclusive<usize> = 16..=32;

/// A chunk to decode.
#[derive(Clone)]
pub struct Chunk {
    /// Its bytes among the lane's streams.
    pub stream: Range<usize>,
    pub window: Window,
    /// Where its first selected cell goes.
    pub cells: Address,
}

#[repr(C)]
struct Scan {
    batch: Batch,
    segments_address: Address,
    notes_address: Address,
    segments: Divisor,
    notes: u32,
}

/// The notes that the scan has room for in one chunk. Some segments hold several times the mean count of blocks, but
/// small blocks are not worth that much memory.
fn notes(header: &Header) -> usize {
    header.shape.blocks() << header.shape.rank().min(3)
}

/// The device memory that finding one chunk's blocks takes.
pub fn scan_bytes(header: &Header) -> usize {
    let per_block = size_of::<u64>() + SEGMENT_BYTES / SEGMENT_BLOCKS.start();
    if header.fixed_block_bits().is_some() { 0 } else { header.shape.blocks() * per_block + 2 * notes(header) }
}

impl Lane {
    /// Queues the decoding of chunks whose streams have been uploaded. Their windows must have the same steps.
    ///
    /// # Safety
    /// Each selected cell has an aligned place in device memory, at its chunk's `cells` plus `strides` cells per step.
    pub unsafe fn decode(&mut self, codec: &Codec, chunks: &[Chunk], strides: [isize; 4]) -> Result<()> {
        let (header, Some(first)) = (&codec.header, chunks.first()) else { return Ok(()) };
        let to_fill_device = chunks.len() * header.shape.blocks() / (self.device.multiprocessors as usize * 640);
        let segment_blocks = to_fill_device.clamp(*SEGMENT_BLOCKS.start(), *SEGMENT_BLOCKS.end());
        let mut tasks = Vec::with_capacity(chunks.len());
        for Chunk { stream, window, cells } in chunks {
            header.check_length(stream.len())?;
            assert!(stream.start % 16 == 0);
            let mut task = Task::new(window, *cells);
            let longest = header.longest_block_bits();
            task.stream = self.address(Slot::Streams) + stream.start as u64;
            task.stream_bits = (8 * stream.len() as u64).min(header.shape.blocks() as u64 * u64::from(longest));
            let mean_bits = (task.stream_bits * segment_blocks as u64 / header.shape.blocks() as u64) as u32;
            task.segment_bits = mean_bits.max(longest).next_multiple_of(32);
            task.segments = task.stream_bits.div_ceil(task.segment_bits.into()) as u32;
            tasks.push(task);
        }

        let batch = self.batch(codec, &tasks, &first.window, strides)?;
        // SAFETY: the tasks describe the lane's streams, and the caller's cells.
        unsafe {
            if header.fixed_block_bits().is_none() {
                self.scan(header, batch, &tasks)?;
            }
            self.launch_decoder(header, batch)?;
        }
        let ends: Vec<u64> = match header.fixed_block_bits() {
            Some(_) => tasks.iter().map(|task| task.stream_bits).collect(),
            None => self.fetch::<Outcome>(batch.outcomes, tasks.len())?.iter().map(|outcome| outcome.end).collect(),
        };

        let mut patches = Vec::new();
        for (index, (Chunk { stream, .. }, end)) in chunks.iter().zip(ends).enumerate() {
            let rest = self.streams(stream.end)?[stream.start..].get(end.div_ceil(8) as usize..);
            trailer::read(header, rest.ok_or(header.truncated(stream.len()))?, |patch| patches.push((index, patch)))?;
        }
        // SAFETY: patches go to the same cells.
        unsafe { self.patch(header, batch, &patches) }
    }

    /// # Safety
    /// The batch's streams, offsets and cells are in place.
    pub(super) unsafe fn launch_decoder(&mut self, header: &Header, mut batch: Batch) -> Result<()> {
        let (name, (blocks, shared)) = (variant("decode", header), self.lay_out(header, &mut batch, false)?);
        // SAFETY: as above.
        unsafe { self.launch((&name, &name), blocks, shared, &batch) }
    }

    /// # Safety
    /// The batch's streams are in place.
    unsafe fn scan(&mut self, header: &Header, batch: Batch, tasks: &[Task]) -> Result<()> {
        let most = tasks.iter().map(|task| task.segments as usize).max().unwrap_or(1);
        let (count, segments) = (tasks.len(), most * tasks.len());
        let segments_address = self.reserve(Slot::Segments, segments * SEGMENT_BYTES)?;
        let notes = notes(header);
        let notes_address = self.reserve(Slot::Notes, count * notes * size_of::<u16>())?;
        let scan = Scan { batch, segments_address, notes_address, segments: Divisor::new(most), notes: notes as u32 };
        let steps = [("guess", segments), ("walk", segments), ("resolve", 32 * count), ("mark", segments)];
        for (kernel, threads) in steps {
            let names = (variant("scan", header), variant(kernel, header));
            // SAFETY: as above; the segments and offsets have the sizes that the kernels work out too.
            unsafe { self.launch((&names.0, &names.1), threads.div_ceil(THREADS as usize), 0, &scan) }?;
        }
        Ok(())
    }
}

#[test]
fn decoders_of_up_to_three_axes_use_no_local_memory() {
    use cudarc::driver::{result::function::get_function_attribute, sys::CUfunction_attribute};

    let Ok(device) = super::Device::chosen() else {
        // The test harness hides what `eprintln!` prints.
        _ = std::io::Write::write_all(&mut std::io::stderr(), b"SKIPPED a GPU test: there is no GPU\n");
        return;
    };
    for name in [32, 64].into_iter().flat_map(|width| (1..=3).map(move |rank| format!("decode_{width}_{rank}"))) {
        let attribute = CUfunction_attribute::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES;
        // SAFETY: the function comes from the driver, and its context is current.
        let local =
            device.with_context(|| Ok(unsafe { get_function_attribute(device.function(&name, &name)?, attribute) }?));
        assert_eq!(local, Ok(0), "{name}");
    }
}
