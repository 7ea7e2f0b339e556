//! Makes copies of chunks with stand-ins for their missing cells, with the kernels of `kernels/hide.cuh`.

use super::batch::{Batch, Outcome, Task, missing_of};
use super::queue::{Slot, THREADS};
use super::{Address, Queue, mirrors};
use crate::Result;
use crate::array::{Layout, Window};
use crate::codec::{Codec, stand_in_range};
use crate::format::trailer::{Exact, Marks};
use crate::format::{Header, Shape};

/// The device memory that stand-ins are worked out in. Thread blocks take turns with it.
const SCRATCH_BYTES: usize = 16 << 20;
/// The arrays of a block's size that each thread has there.
const SCRATCH_ARRAYS: usize = 5;

#[repr(C)]
struct Hiding {
    batch: Batch,
    copies: Address,
    records: Address,
    missing: [u64; 3],
    range: [f64; 2],
    missing_count: u32,
    is_unsigned: u32,
    block_cells: u32,
}
mirrors!(Hiding, Hiding);

/// A chunk whose missing cells have been taken out.
pub(super) struct Hidden {
    /// Its number in the batch.
    pub number: usize,
    /// The queue's copy, which [`codec_of_copies`] describes.
    pub copy: Layout,
    pub exact: Exact,
}

/// A copy holds the padding of its blocks too, so it has the same stream as a chunk of this codec.
pub(super) fn codec_of_copies(codec: &Codec) -> Result<Codec> {
    let shape = &codec.header.shape;
    let shape = Shape::new(&shape.grid().map(|blocks| 4 * blocks)[..shape.rank()])?;
    Ok(Codec { header: Header { shape, big_endian: false, ..codec.header }, ..*codec })
}

impl Queue {
    /// Leaves out the chunks with no missing cell, or with several missing values in one block.
    ///
    /// # Safety
    /// As for [`Self::encode`]. There is at least one chunk.
    pub(super) unsafe fn hide(&mut self, codec: &Codec, chunks: &[Layout]) -> Result<Vec<Hidden>> {
        let (header, padded) = (&codec.header, codec_of_copies(codec)?.header);
        let (cells, width) = (header.shape.block_cells(), header.scalar.bytes());
        let window = Window::whole(&header.shape);
        let tasks: Vec<Task> = chunks.iter().map(|chunk| Task::new(&window, chunk.first() as Address)).collect();
        let mut batch = self.batch(codec, &tasks, &window, chunks[0].strides)?;
        let outcomes = self.filled(Slot::Outcomes, tasks.len() * size_of::<Outcome>(), 0)?;
        let scratch_each = THREADS as usize * SCRATCH_ARRAYS * cells * width;
        let thread_blocks = (batch.total_shares as usize).min(SCRATCH_BYTES / scratch_each);
        batch.scratch = self.reserve(Slot::Scratch, thread_blocks * scratch_each)?;

        let words = header.shape.blocks() * record_words(header);
        let (missing, missing_count) = missing_of(header);
        let argument = Hiding {
            batch,
            copies: self.reserve(Slot::Copies, tasks.len() * padded.chunk_bytes())?,
            records: self.reserve(Slot::Notes, tasks.len() * words * size_of::<u32>())?,
            missing,
            range: stand_in_range(header),
            missing_count,
            is_unsigned: header.hints.unsigned.into(),
            block_cells: cells as u32,
        };
        let kernel = format!("hide_{}", header.scalar.bits());
        // SAFETY: the caller vouches for the chunks, and all else is the queue's own, with the sizes that the kernel works out too.
        unsafe { self.launch(("hide", &kernel), thread_blocks, 0, &argument) }?;

        let outcomes = self.fetch::<Outcome>(outcomes, tasks.len())?.to_vec();
        let records = self.fetch::<u32>(argument.records, tasks.len() * words)?.chunks_exact(words);
        let mut hidden = Vec::new();
        for (number, records) in records.enumerate().filter(|&(number, _)| outcomes[number].flags == 0) {
            let address = argument.copies as usize + number * padded.chunk_bytes();
            let copy = Layout::dense(chunks[0].memory, address, chunks[0].element, padded.shape.size());
            let exact = exact_values(header, records)?;
            hidden.extend((!exact.is_empty()).then_some(Hidden { number, copy, exact }));
        }
        Ok(hidden)
    }
}

fn record_words(header: &Header) -> usize {
    header.shape.block_cells().div_ceil(32) + header.scalar.bytes() / 4
}

fn exact_values(header: &Header, records: &[u32]) -> Result<Exact> {
    let join = |halves: &[u32]| u64::from(halves[0]) | u64::from(halves.get(1).copied().unwrap_or(0)) << 32;
    let mut exact = Exact::new(header, 0..header.shape.blocks());
    for (block, record) in records.chunks_exact(record_words(header)).enumerate() {
        let (words, value) = record.split_at(header.shape.block_cells().div_ceil(32));
        if words.iter().any(|&word| word != 0) {
            let mut marks = Marks::NONE;
            marks.0.iter_mut().zip(words.chunks(2)).for_each(|(marks, halves)| *marks = join(halves));
            exact.note_same(block, &marks, join(value))?;
        }
    }
    Ok(exact)
}
