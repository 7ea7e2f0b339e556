//! Launches the encoder for a batch of chunks.

use std::ops::Range;

use super::batch::{Batch, Outcome, Task, variant};
use super::lane::Slot;
use super::{Address, Lane};
use crate::Result;
use crate::cpu::{Codec, Guard};
use crate::format::Window;

/// As in `kernels/encode.cuh`.
#[repr(C)]
struct Encoding {
    batch: Batch,
    missing: [u64; 3],
    missing_count: u32,
    guarded: u32,
    is_unsigned: u32,
    safe_planes: u32,
    risky_planes: u32,
    risky_fraction: u32,
    measuring: u32,
}

impl Encoding {
    fn new(codec: &Codec, batch: Batch) -> Self {
        let (header, guarded) = (&codec.header, codec.is_guarded());
        let missing = if guarded { header.hints.missing() } else { &[] };
        let (risky_planes, risky_fraction) = Guard::overflow_risk(header);
        Self {
            batch,
            missing: std::array::from_fn(|index| missing.get(index).copied().unwrap_or(0)),
            missing_count: missing.len() as u32,
            guarded: guarded.into(),
            is_unsigned: header.hints.unsigned.into(),
            safe_planes: Guard::safe_planes(header),
            risky_planes,
            risky_fraction,
            measuring: 0,
        }
    }
}

impl Lane {
    /// Encodes whole chunks, and returns where each lies among the lane's streams on the device.
    /// Those that hold what zfp cannot get `None`, and are left to the CPU.
    ///
    /// # Safety
    /// Each cell of each chunk is aligned and readable in device memory, at its address plus `strides` cells per step.
    pub unsafe fn encode(
        &mut self,
        codec: &Codec,
        chunks: &[Address],
        strides: [isize; 4],
    ) -> Result<Vec<Option<Range<usize>>>> {
        let (codec, header) = (&Codec { round_last: false, ..*codec }, &codec.header);
        let (window, module) = (Window::whole(&header.shape), variant("encode", header));
        let mut tasks: Vec<Task> = chunks.iter().map(|&cells| Task::new(&window, cells)).collect();
        let mut job = Encoding::new(codec, self.batch(codec, &tasks, &window, strides)?);
        let (blocks, shared) = self.lay_out(header, &mut job.batch, true)?;
        let outcomes = self.filled(Slot::Outcomes, tasks.len() * size_of::<Outcome>(), 0)?;

        let lengths: Vec<u64> = match header.fixed_block_bits() {
            Some(bits) => vec![header.shape.blocks() as u64 * u64::from(bits); tasks.len()],
            None => {
                // SAFETY: measuring reads the caller's cells, and writes the batch's own offsets.
                unsafe {
                    self.launch((&module, &module), blocks, shared, &Encoding { measuring: 1, ..job })?;
                    self.launch((&module, &variant("offsets", header)), tasks.len(), 0, &job.batch)?;
                }
                self.fetch::<Outcome>(outcomes, tasks.len())?.iter().map(|outcome| outcome.end).collect()
            }
        };
        let mut total = 0;
        let place = |bits: &u64| {
            let stream = total..total + bits.div_ceil(8) as usize;
            total = stream.end.next_multiple_of(16);
            stream
        };
        let streams: Vec<Range<usize>> = lengths.iter().map(place).collect();
        let base = self.reserve_streams(total, 0)?;
        for ((task, stream), bits) in tasks.iter_mut().zip(&streams).zip(lengths) {
            (task.stream, task.stream_bits) = (base + stream.start as u64, bits);
        }
        self.upload(Slot::Tasks, &tasks)?;
        // SAFETY: each stream has the room that was measured for it.
        unsafe { self.launch((&module, &module), blocks, shared, &job) }?;

        let flags = |lane: &mut Self| -> Result<Vec<u32>> {
            Ok(lane.fetch::<Outcome>(outcomes, chunks.len())?.iter().map(|outcome| outcome.flags).collect())
        };
        let mut found = flags(self)?;
        let is_doubtful = |&flags: &u32| match header.tolerance() {
            _ if flags & Outcome::NEEDS_GUARD != 0 => false,
            Some(_) if header.scalar.is_float() => flags & Outcome::NEEDS_CHECK != 0,
            tolerance => tolerance.is_some() || header.hints.unsigned,
        };
        if codec.is_guarded() && found.iter().any(is_doubtful) {
            let decoded = self.reserve(Slot::Decoded, chunks.len() * header.chunk_bytes())?;
            for (index, task) in tasks.iter_mut().enumerate() {
                task.cells = decoded + (index * header.chunk_bytes()) as u64;
            }
            // The offsets and the outcomes stay as they are, since no buffer has to grow.
            let batch = self.batch(codec, &tasks, &window, window.dense_strides())?;
            // SAFETY: the streams were just written, and the lane's own buffer holds their cells.
            unsafe {
                self.launch_decoder(header, batch)?;
                self.check(header, decoded, chunks, strides)?;
            }
            found = flags(self)?;
        }
        Ok(streams
            .into_iter()
            .zip(found)
            .map(|(stream, flags)| (flags & Outcome::NEEDS_GUARD == 0).then_some(stream))
            .collect())
    }
}
