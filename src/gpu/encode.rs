//! Encodes a batch of chunks: as they are, with a check where that is in doubt, and then with stand-ins.

use std::ops::Range;

use super::batch::{Batch, MOST_CELLS, Outcome, Task};
use super::cells::Move;
use super::hide::{Hidden, codec_of_copies};
use super::queue::Slot;
use super::{Address, Device, Queue};
use crate::Result;
use crate::array::{Layout, Memory, View, Window};
use crate::codec::{Codec, Content, Encoding};
use crate::error::reserve;
use crate::format::trailer::Exact;
use crate::format::{Header, seal};

/// Where a chunk's stream lies among the queue's, and what the kernels have noticed of it.
#[derive(Clone)]
struct Attempt {
    stream: Range<usize>,
    flags: u32,
}

impl Attempt {
    /// The stream, unless the chunk needs more than it has had.
    fn finished(&self) -> Option<Range<usize>> {
        (self.flags & Outcome::UNFINISHED == 0).then(|| self.stream.clone())
    }
}

/// What the chunks that are given to the kernel are.
#[derive(Clone, Copy, PartialEq)]
enum Cells {
    Originals,
    /// Copies with stand-ins, whose originals had these flags among them.
    Copies(u32),
}

/// A chunk's stream, and the cells for its trailer.
pub struct Coded {
    pub stream: Vec<u8>,
    pub exact: Exact,
}

/// Only the CPU makes a block tight, or finds the cells that have crossed zero.
pub fn can_encode(codec: &Codec) -> bool {
    !(codec.is_guarded() && codec.header.options().need_hints())
}

/// Encodes whole chunks that have the same strides. They are on this device, or are one dense chunk
/// on the host. Those that need more than stand-ins get `None`, and are left to the CPU.
pub fn encode(device: &'static Device, codec: &Codec, chunks: &[View]) -> Result<Vec<Option<Coded>>> {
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
        unsafe { queue.encode_with_stand_ins(codec, &layouts) }
    })
}

/// As [`encode`], for jobs of one storage that each put a window from this device into a chunk that
/// was never written, as at a dataset's edges.
pub fn encode_over_fill(device: &'static Device, jobs: &[&Encoding]) -> Result<Vec<Option<Coded>>> {
    let (storage, here) = (jobs[0].storage, Memory::Device(device.ordinal));
    let (header, element) = (&storage.codec.header, storage.element);
    assert!(element.bits() == header.scalar.bits());
    let fill_of = |job: &&Encoding| {
        assert!(job.from.memory == here && job.from.element == element && job.from.counts == job.window.counts());
        let Some(Content::Fill(value)) = job.old else { panic!("the chunk has been written") };
        value
    };
    let values: Vec<[u8; 8]> = jobs.iter().map(fill_of).collect();
    device.with_queue(|queue| {
        let base = queue.cells(jobs.len() * header.chunk_bytes())? as usize;
        let values = queue.upload(Slot::Fills, &values)? as usize;
        let first = Layout::dense(here, base, element, header.shape.size());
        let chunks: Vec<Layout> =
            (0..jobs.len()).map(|number| Layout { offset: (number * first.cells()) as isize, ..first }).collect();
        let fill =
            |number: usize| Layout { base: values + 8 * number, strides: [0; 4], swapped: storage.swapped, ..first };
        let fills: Vec<Move> = chunks.iter().enumerate().map(|(number, to)| Move::new(&fill(number), to)).collect();
        let pieces: Vec<Move> =
            chunks.iter().zip(jobs).map(|(to, job)| Move::new(&job.from, &to.select(&job.window))).collect();
        // SAFETY: the pieces are views on this device. The values and the chunks are the queue's
        // own, and `select` has checked that each window lies in its chunk.
        unsafe {
            queue.place(&fills, &fill(0), &first)?;
            queue.place(&pieces, &jobs[0].from, &first)?;
            queue.encode_with_stand_ins(&storage.codec, &chunks)
        }
    })
}

impl Queue {
    /// Encodes chunks as they are, and then those that cannot be from copies with stand-ins.
    ///
    /// # Safety
    /// As for [`Self::encode`].
    unsafe fn encode_with_stand_ins(&mut self, codec: &Codec, chunks: &[Layout]) -> Result<Vec<Option<Coded>>> {
        assert!(can_encode(codec));
        // SAFETY: the caller vouches for the chunks.
        let attempts = unsafe { self.encode_chunks(codec, chunks, Cells::Originals) }?;
        let clean = |stream| Coded { stream, exact: Exact::new(&codec.header, 0..0) };
        let mut coded: Vec<_> = self.own_copies(&attempts)?.into_iter().map(|stream| stream.map(clean)).collect();
        let may_need_stand_ins =
            |&number: &usize| coded[number].is_none() && attempts[number].flags & Outcome::NEEDS_CPU == 0;
        let left: Vec<usize> = (0..chunks.len()).filter(may_need_stand_ins).collect();
        let of_copies = codec_of_copies(codec)?;
        if left.is_empty() || !codec.is_guarded() || of_copies.header.shape.cells() > MOST_CELLS {
            return Ok(coded);
        }

        // SAFETY: these are some of the caller's chunks.
        let hidden = unsafe { self.hide(codec, &left.iter().map(|&number| chunks[number]).collect::<Vec<_>>()) }?;
        let copies: Vec<Layout> = hidden.iter().map(|hidden| hidden.copy).collect();
        let flags = left.iter().fold(0, |flags, &number| flags | attempts[number].flags);
        // SAFETY: the copies are the queue's own, and have that codec's shape.
        let attempts = unsafe { self.encode_chunks(&of_copies, &copies, Cells::Copies(flags)) }?;
        for (Hidden { number, exact, .. }, stream) in hidden.into_iter().zip(self.own_copies(&attempts)?) {
            coded[left[number]] = stream.map(|stream| Coded { stream, exact });
        }
        Ok(coded)
    }

    /// Downloads the streams that have just been encoded.
    fn own_copies(&mut self, attempts: &[Attempt]) -> Result<Vec<Option<Vec<u8>>>> {
        let streams: Vec<_> = attempts.iter().map(Attempt::finished).collect();
        let Some(end) = streams.iter().flatten().map(|stream| stream.end).max() else {
            return Ok(vec![None; streams.len()]);
        };
        let all = self.download_streams(end)?;
        let own_copy = |stream: Range<usize>| {
            let mut bytes = Vec::new();
            // With room for a seal and a checksum, so that adding those copies nothing.
            reserve(&mut bytes, stream.len() + seal::BYTES + size_of::<u32>())?;
            bytes.extend_from_slice(&all[stream]);
            Ok(bytes)
        };
        streams.into_iter().map(|stream| stream.map(own_copy).transpose()).collect()
    }

    /// Encodes whole chunks, and returns where each lies among the queue's streams on the device.
    /// Those that hold what zfp cannot get `None`.
    ///
    /// # Safety
    /// The chunks have the header's shape and the same strides, and their cells are aligned and
    /// readable in this device's memory.
    pub unsafe fn encode(&mut self, codec: &Codec, chunks: &[Layout]) -> Result<Vec<Option<Range<usize>>>> {
        // SAFETY: the caller vouches for the chunks.
        Ok(unsafe { self.encode_chunks(codec, chunks, Cells::Originals) }?.iter().map(Attempt::finished).collect())
    }

    /// # Safety
    /// As for [`Self::encode`].
    unsafe fn encode_chunks(&mut self, codec: &Codec, chunks: &[Layout], cells: Cells) -> Result<Vec<Attempt>> {
        let Some(first) = chunks.first() else { return Ok(Vec::new()) };
        let (codec, header) = (&Codec { round_last: false, ..*codec }, &codec.header);
        let window = Window::whole(&header.shape);
        let mut tasks: Vec<Task> = chunks.iter().map(|chunk| Task::new(&window, chunk.first() as Address)).collect();
        let batch = self.batch(codec, &tasks, &window, first.strides)?;
        let mut input = self.encoder_input(header, codec.is_guarded() && cells == Cells::Originals, batch)?;
        self.filled(Slot::Outcomes, tasks.len() * size_of::<Outcome>(), 0)?;
        // SAFETY: the caller vouches for the chunks, which the tasks describe.
        let mut streams = unsafe { self.launch_encoder(header, &mut input, &mut tasks) }?;
        if !codec.is_fixed_rate() {
            // SAFETY: the encoder has just been launched.
            unsafe { self.measure(header, &input) }?;
        }
        let mut outcomes = self.fetch::<Outcome>(batch.outcomes, tasks.len())?.to_vec();

        let inherited = if let Cells::Copies(flags) = cells { flags } else { 0 };
        let is_doubtful = |&Outcome { flags, .. }: &Outcome| match header.tolerance() {
            _ if flags & Outcome::UNFINISHED != 0 => false,
            _ if (flags | inherited) & Outcome::MAY_TURN_MISSING != 0 => true,
            Some(_) if header.scalar.is_float() => flags & Outcome::NEEDS_CHECK != 0,
            tolerance => tolerance.is_some() || header.hints.unsigned,
        };
        if codec.is_guarded() && outcomes.iter().any(is_doubtful) {
            // SAFETY: the tasks have the streams that were just written from these chunks.
            unsafe { self.decode_and_check(header, input.batch, &mut tasks, chunks) }?;
            outcomes = self.fetch::<Outcome>(batch.outcomes, tasks.len())?.to_vec();
        }
        if !codec.is_fixed_rate() && outcomes.iter().any(|outcome| outcome.flags & Outcome::UNFINISHED == 0) {
            // SAFETY: the tasks have been measured, and the check leaves the ends alone.
            streams = unsafe { self.pack(header, &input, &mut tasks, &outcomes) }?;
        }
        Ok(streams.into_iter().zip(outcomes).map(|(stream, Outcome { flags, .. })| Attempt { stream, flags }).collect())
    }

    /// Flags the chunks whose streams break a promise.
    ///
    /// # Safety
    /// The encoder has written the batch's tasks from these chunks.
    unsafe fn decode_and_check(
        &mut self,
        header: &Header,
        mut batch: Batch,
        tasks: &mut [Task],
        chunks: &[Layout],
    ) -> Result<()> {
        let base = self.reserve(Slot::Decoded, chunks.len() * header.chunk_bytes())?;
        for (number, task) in tasks.iter_mut().enumerate() {
            task.cells = base + (number * header.chunk_bytes()) as u64;
        }
        self.upload(Slot::Tasks, tasks)?;
        let decoded = Layout::dense(chunks[0].memory, base as usize, chunks[0].element, chunks[0].counts);
        batch.strides = decoded.strides.map(|stride| stride as i64);
        // SAFETY: the caller vouches for the streams and the chunks, and the queue's own buffer holds the cells.
        unsafe {
            self.launch_decoder(header, batch)?;
            self.check(header, &decoded, chunks)
        }
    }
}
