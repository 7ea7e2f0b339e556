//! Launches the scan, the decoder and the trailers' patches for a batch of chunks.

use std::ops::Range;

use super::batch::{Batch, Divisor, Outcome, Task, variant};
use super::lane::{Slot, THREADS};
use super::{Address, Lane};
use crate::Result;
use crate::cpu::Codec;
use crate::format::{Header, Window, trailer};

/// The size of a `Segment` in `kernels/scan.cuh`.
const SEGMENT_BYTES: usize = 32;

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
    segments: Divisor,
}

fn tune(name: &str, default: usize) -> usize {
    std::env::var(name).ok().and_then(|text| text.parse().ok()).unwrap_or(default)
}

impl Lane {
    /// Queues the decoding of chunks whose streams have been uploaded. Their windows must have the same steps.
    ///
    /// # Safety
    /// Each selected cell has an aligned place in device memory, at its chunk's `cells` plus `strides` cells per step.
    pub unsafe fn decode(&mut self, codec: &Codec, chunks: &[Chunk], strides: [isize; 4]) -> Result<()> {
        let (header, Some(first)) = (&codec.header, chunks.first()) else { return Ok(()) };
        // Short segments give a small batch more threads; long ones spend less on guessing.
        let total_blocks = chunks.len() * header.shape.blocks();
        let segment_blocks = tune("SEG", (total_blocks / (self.device.multiprocessors as usize * 256)).clamp(8, 32));
        let mut tasks = Vec::with_capacity(chunks.len());
        for Chunk { stream, window, cells } in chunks {
            header.check_length(stream.len())?;
            assert!(stream.start % 16 == 0);
            let mut task = Task::new(window, *cells);
            let longest = header.longest_block_bits();
            task.stream = self.address(Slot::Streams) + stream.start as u64;
            task.stream_bits = (8 * stream.len() as u64).min(header.shape.blocks() as u64 * u64::from(longest));
            let mean_bits = (task.stream_bits * segment_blocks as u64 / header.shape.blocks() as u64) as u32;
            task.segment_bits = mean_bits.max(longest / tune("LONG", 1) as u32).next_multiple_of(32);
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
        let scan = Scan { batch, segments_address, segments: Divisor::new(most) };
        let steps = [("guess", segments), ("walk", segments), ("resolve", 32 * count), ("mark", segments)];
        for (kernel, threads) in steps {
            let names = (variant("scan", header), variant(kernel, header));
            let start = std::time::Instant::now();
            // SAFETY: as above; the segments and offsets have the sizes that the kernels work out too.
            unsafe { self.launch((&names.0, &names.1), threads.div_ceil(THREADS as usize), 0, &scan) }?;
            if tune("PROFILE", 0) > 0 {
                self.wait()?;
                eprint!("{kernel} {} ", start.elapsed().as_micros());
            }
        }
        Ok(())
    }
}
