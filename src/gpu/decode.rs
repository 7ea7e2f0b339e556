//! Launches the scan, the decoder and the trailers' patches for a batch of chunks.

use std::ops::{Range, RangeInclusive};

use super::batch::{Batch, Divisor, Outcome, Task, variant};
use super::queue::{Slot, THREADS};
use super::{Address, Queue, kernel_sizes, mirrors};
use crate::Result;
use crate::array::Window;
use crate::codec::{Codec, Decoding, OnDevice, Place, TrailerPlace};
use crate::format::Header;

const SEGMENT_BYTES: usize = kernel_sizes::Segment;
/// Short segments give a small batch more threads; long ones spend less on guessing.
const SEGMENT_BLOCKS: RangeInclusive<usize> = 16..=32;
/// The segments that keep one multiprocessor busy.
const SCAN_THREADS: usize = 640;

/// A chunk to decode, as the device finds it.
#[derive(Clone)]
pub struct Chunk<'a> {
    /// Where its first byte is, or would be. Only the blocks that the window touches need be there.
    pub stream: Address,
    /// Its stored size, without any checksum.
    pub length: usize,
    /// Its block index. Without one, a variable-rate stream must be there whole, and is scanned.
    pub index: Option<Address>,
    /// No block has more bits. Only bytes that cannot change after they were indexed may set this limit.
    pub longest: u32,
    pub rest: Rest<'a>,
    pub window: Window,
    /// Where its first selected cell goes.
    pub cells: Address,
}

/// Where the host finds what follows a chunk's stream, which may be a trailer.
#[derive(Clone)]
pub enum Rest<'a> {
    /// The whole chunk is among the queue's staged bytes, and the stream's end is yet to be found.
    AfterStream {
        staged_at: usize,
    },
    Staged(Range<usize>),
    /// It was looked at when the chunk was put on the device.
    Kept(Option<&'a TrailerPlace>),
}

impl<'a> Chunk<'a> {
    #[inline]
    pub(super) fn kept(kept: &'a OnDevice, job: &Decoding) -> Self {
        let place = kept.place(&job.storage.codec.header);
        let (rest, cells) = (Rest::Kept(kept.trailer()), job.into.first() as Address);
        let Place { address: stream, length, index, longest, .. } = place;
        Self { stream, length, index, longest, rest, window: job.window, cells }
    }
}

#[repr(C)]
struct Scan {
    batch: Batch,
    segments_address: Address,
    notes_address: Address,
    segments: Divisor,
    notes: u32,
}
mirrors!(Scan, Scan);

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

impl Queue {
    /// Queues the decoding of chunks whose windows have the same steps. All have an index, or none has.
    ///
    /// # Safety
    /// Each chunk is on the device as it says, at a multiple of 16 bytes, with slack after it. Each
    /// selected cell has an aligned place there, at its chunk's `cells` plus `strides` cells per step.
    pub unsafe fn decode(&mut self, codec: &Codec, chunks: &[Chunk], strides: [isize; 4]) -> Result<()> {
        let (header, Some(first)) = (&codec.header, chunks.first()) else { return Ok(()) };
        let needs_scan = !codec.is_fixed_rate() && first.index.is_none();
        let most_bits = header.shape.blocks() as u64 * u64::from(header.longest_block_bits());
        let mut tasks = Vec::with_capacity(chunks.len());
        for chunk in chunks {
            header.check_length(chunk.length)?;
            let mut task = Task::new(&chunk.window, chunk.cells);
            task.stream = chunk.stream;
            task.stream_bits = most_bits.min(8 * chunk.length as u64);
            task.index = chunk.index.unwrap_or(0);
            tasks.push(task);
        }
        if needs_scan {
            self.cut_into_segments(header, &mut tasks);
        }

        let mut batch = self.batch(codec, &tasks, &first.window, strides)?;
        let ends: Vec<u64> = if needs_scan {
            batch.offsets =
                self.reserve(Slot::Offsets, tasks.len() * (header.shape.blocks() + 1) * size_of::<u64>())?;
            // SAFETY: the tasks describe the streams that the caller vouches for.
            unsafe { self.scan(header, batch, &tasks) }?;
            // They are fetched before the decoder is queued, so that it runs while the host checks the trailers.
            let outcomes = self.fetch::<Outcome>(batch.outcomes, tasks.len())?;
            let longest = outcomes.iter().fold(0, |longest, outcome| outcome.longest.max(longest));
            batch.coding.fit_columns(header, longest);
            outcomes.iter().map(|outcome| outcome.end).collect()
        } else {
            batch.coding.fit_columns(header, chunks.iter().fold(0, |longest, chunk| chunk.longest.max(longest)));
            tasks.iter().map(|task| task.stream_bits).collect()
        };
        // SAFETY: the caller vouches for the chunks and for their cells, which the tasks describe.
        unsafe {
            self.launch_decoder(header, batch)?;
            self.patch(header, batch, chunks, &ends)
        }
    }

    fn cut_into_segments(&self, header: &Header, tasks: &mut [Task]) {
        let blocks = header.shape.blocks();
        let to_fill_device = tasks.len() * blocks / (self.device.multiprocessors as usize * SCAN_THREADS);
        let segment_blocks = to_fill_device.clamp(*SEGMENT_BLOCKS.start(), *SEGMENT_BLOCKS.end());
        for task in tasks {
            let mean_bits = (task.stream_bits * segment_blocks as u64 / blocks as u64) as u32;
            task.segment_bits = mean_bits.max(header.longest_block_bits()).next_multiple_of(32);
            task.segments = task.stream_bits.div_ceil(task.segment_bits.into()) as u32;
        }
    }

    /// # Safety
    /// The batch's streams, offsets and cells are in place.
    pub(super) unsafe fn launch_decoder(&mut self, header: &Header, mut batch: Batch) -> Result<()> {
        let (name, (blocks, shared)) = (variant("decode", header), self.lay_out(header, &mut batch, false)?);
        // SAFETY: the caller vouches for the batch, and `lay_out` has added the kernel's own memory.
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
            // SAFETY: the caller vouches for the streams, and the segments and offsets have the sizes that the kernels work out too.
            unsafe { self.launch((&names.0, &names.1), threads.div_ceil(THREADS as usize), 0, &scan) }?;
        }
        Ok(())
    }
}

#[test]
fn decoders_keep_their_blocks_in_registers() {
    use cudarc::driver::{result::function::get_function_attribute, sys::CUfunction_attribute};

    let Ok(device) = super::Device::chosen() else {
        // The test harness hides what `eprintln!` prints.
        _ = std::io::Write::write_all(&mut std::io::stderr(), b"SKIPPED a GPU test: there is no GPU\n");
        return;
    };
    for name in [32, 64].into_iter().flat_map(|width| (1..=4).map(move |rank| format!("decode_{width}_{rank}"))) {
        let attribute = CUfunction_attribute::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES;
        // SAFETY: the function comes from the driver, and its context is current.
        let local =
            device.with_context(|| Ok(unsafe { get_function_attribute(device.function(&name, &name)?, attribute) }?));
        // Threads with 64 cells, which take 256 bytes or more, spill a few words so that more warps can run.
        let allowed = if name.ends_with(['3', '4']) { 128 } else { 0 };
        assert!(local.clone().is_ok_and(|bytes| bytes <= allowed), "{name}: {local:?}");
    }
}
