//! Launches the encoder for a batch of chunks.

use std::ops::Range;

use super::batch::{Batch, Outcome, Task, variant};
use super::queue::Slot;
use super::staging::ALIGNMENT;
use super::{Address, Device, Queue, mirrors};
use crate::array::{Layout, Memory, View, Window};
use crate::codec::{Codec, overflow_risk, safe_planes};
use crate::{Error, Result};

#[repr(C)]
struct EncoderInput {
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
mirrors!(EncoderInput, EncoderInput);

impl EncoderInput {
    fn new(codec: &Codec, batch: Batch) -> Self {
        let (header, guarded) = (&codec.header, codec.is_guarded());
        let missing = if guarded { header.hints.missing() } else { &[] };
        let (risky_planes, risky_fraction) = overflow_risk(header);
        Self {
            batch,
            missing: std::array::from_fn(|index| missing.get(index).copied().unwrap_or(0)),
            missing_count: missing.len() as u32,
            guarded: guarded.into(),
            is_unsigned: header.hints.unsigned.into(),
            safe_planes: safe_planes(header),
            risky_planes,
            risky_fraction,
            measuring: 0,
        }
    }
}

/// Encodes whole chunks that have the same strides. They are on this device, or are one dense chunk
/// on the host. Those that hold what zfp cannot get `None`, and are left to the CPU.
pub fn encode(device: &'static Device, codec: &Codec, chunks: &[View]) -> Result<Vec<Option<Vec<u8>>>> {
    let (header, here) = (&codec.header, Memory::Device(device.ordinal));
    for chunk in chunks {
        assert!(chunk.counts == header.shape.size() && chunk.element.bits() == header.scalar.bits());
        assert!(chunk.strides == chunks[0].strides && (chunk.memory == here || chunks.len() == 1));
    }
    device.with_queue(|queue| {
        let mut layouts: Vec<Layout> = chunks.iter().map(|chunk| **chunk).collect();
        if let [chunk] = chunks
            && chunk.memory != here
        {
            let copy = queue.upload(Slot::Cells, chunk.as_bytes().expect("dense cells on the host"))?;
            layouts[0] = Layout::dense(here, copy as usize, chunk.element, chunk.counts);
        }
        // SAFETY: each layout is that of a view on this device, or of the queue's own copy.
        let streams = unsafe { queue.encode(codec, &layouts) }?;
        let Some(end) = streams.iter().flatten().map(|stream| stream.end).max() else {
            return Ok(vec![None; chunks.len()]);
        };
        let all = queue.download_streams(end)?;
        let own_copy = |stream: Range<usize>| {
            let mut bytes = Vec::new();
            bytes.try_reserve_exact(stream.len()).map_err(|_| Error::Memory(stream.len()))?;
            bytes.extend_from_slice(&all[stream]);
            Ok(bytes)
        };
        streams.into_iter().map(|stream| stream.map(own_copy).transpose()).collect()
    })
}

impl Queue {
    /// Encodes whole chunks, and returns where each lies among the queue's streams on the device.
    /// Those that hold what zfp cannot get `None`, and are left to the CPU.
    ///
    /// # Safety
    /// The chunks have the header's shape and the same strides, and their cells are aligned and
    /// readable in this device's memory.
    pub unsafe fn encode(&mut self, codec: &Codec, chunks: &[Layout]) -> Result<Vec<Option<Range<usize>>>> {
        let Some(&Layout { memory, element, counts, strides, .. }) = chunks.first() else { return Ok(Vec::new()) };
        let (codec, header) = (&Codec { round_last: false, ..*codec }, &codec.header);
        let (window, module) = (Window::whole(&header.shape), variant("encode", header));
        let mut tasks: Vec<Task> = chunks.iter().map(|chunk| Task::new(&window, chunk.first() as Address)).collect();
        let mut input = EncoderInput::new(codec, self.batch(codec, &tasks, &window, strides)?);
        let (blocks, shared) = self.lay_out(header, &mut input.batch, true)?;
        let outcomes = self.filled(Slot::Outcomes, tasks.len() * size_of::<Outcome>(), 0)?;

        let lengths: Vec<u64> = match header.fixed_block_bits() {
            Some(bits) => vec![header.shape.blocks() as u64 * u64::from(bits); tasks.len()],
            None => {
                // SAFETY: measuring reads the caller's cells, and writes the batch's own offsets.
                unsafe {
                    self.launch((&module, &module), blocks, shared, &EncoderInput { measuring: 1, ..input })?;
                    self.launch((&module, &variant("offsets", header)), tasks.len(), 0, &input.batch)?;
                }
                self.fetch::<Outcome>(outcomes, tasks.len())?.iter().map(|outcome| outcome.end).collect()
            }
        };
        let mut total = 0;
        let place = |bits: &u64| {
            let stream = total..total + bits.div_ceil(8) as usize;
            total = stream.end.next_multiple_of(ALIGNMENT);
            stream
        };
        let streams: Vec<Range<usize>> = lengths.iter().map(place).collect();
        let base = self.reserve_streams(total, 0)?;
        for ((task, stream), bits) in tasks.iter_mut().zip(&streams).zip(lengths) {
            (task.stream, task.stream_bits) = (base + stream.start as u64, bits);
        }
        self.upload(Slot::Tasks, &tasks)?;
        // SAFETY: each stream has the room that was measured for it.
        unsafe { self.launch((&module, &module), blocks, shared, &input) }?;

        let flags = |queue: &mut Self| -> Result<Vec<u32>> {
            Ok(queue.fetch::<Outcome>(outcomes, chunks.len())?.iter().map(|outcome| outcome.flags).collect())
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
            let decoded = Layout::dense(memory, decoded as usize, element, counts);
            let batch = self.batch(codec, &tasks, &window, decoded.strides)?;
            // SAFETY: the streams were just written, and the queue's own buffer holds their cells.
            unsafe {
                self.launch_decoder(header, batch)?;
                self.check(header, &decoded, chunks)?;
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
