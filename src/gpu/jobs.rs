//! Does a group of decoding jobs: their bytes go up, one launch decodes them, and their cells reach
//! the arrays.

use super::cells::Move;
use super::decode::{Chunk, scan_bytes};
use super::{Device, Queue};
use crate::array::{self, Axis, Layout, Memory, View, Window};
use crate::codec::Decoding;
use crate::{Result, pool};

/// The memory that a job takes on the device, beside its stored bytes and its array.
pub fn working_bytes(job: &Decoding) -> usize {
    let header = &job.storage.codec.header;
    let goes_straight_in = job.into.memory != Memory::Host && job.is_direct();
    let offsets = if job.needs_scan() { scan_bytes(header) } else { 0 };
    offsets + if goes_straight_in { 0 } else { header.chunk_bytes() }
}

/// The jobs must be coded and alike. `threads` may help to fetch their bytes, or to fault in memory.
pub fn decode(device: &'static Device, jobs: &mut [Decoding], threads: usize) -> Result<()> {
    let Some(first) = jobs.first() else { return Ok(()) };
    let is_reachable = |memory| [Memory::Host, Memory::Device(device.ordinal)].contains(&memory);
    assert!(is_reachable(first.into.memory) && is_reachable(first.content.memory()));
    for job in &*jobs {
        job.check();
        assert!(job.is_like(first));
    }
    let goes_straight_in = first.into.memory != Memory::Host && first.is_direct();
    let (codec, strides) = (first.storage.codec, first.into.strides);

    device.with_queue(|queue| {
        let mut chunks = queue.stage(jobs, threads)?;
        if goes_straight_in {
            // SAFETY: each chunk's cells are those of its job's view, which is on this device, and
            // has the window's counts and these strides. Its bytes have just been staged.
            return unsafe { queue.decode(&codec, &chunks, strides) };
        }
        let aside = decode_aside(queue, jobs, &mut chunks)?;
        deliver(queue, &aside, jobs, threads)
    })
}

/// Decodes each job into a box of the queue's own that would hold the largest.
/// Returns the first box. The others follow it with no gap.
fn decode_aside(queue: &mut Queue, jobs: &[Decoding], chunks: &mut [Chunk]) -> Result<Layout> {
    let (storage, array) = (jobs[0].storage, *jobs[0].into);
    let counts = [0, 1, 2, 3].map(|axis| jobs.iter().map(|job| job.into.counts[axis]).max().unwrap_or(1));
    let box_bytes = counts.iter().product::<usize>() * storage.element.bytes();
    let boxes = queue.cells(box_bytes * jobs.len())?;
    let aside = Layout::dense(Memory::Device(queue.device.ordinal), boxes as usize, storage.element, counts);
    for (number, chunk) in chunks.iter_mut().enumerate() {
        chunk.cells = boxes + (number * box_bytes) as u64;
    }
    if array.memory == Memory::Host && jobs.iter().any(|job| job.into.counts != counts) {
        // The gaps are downloaded too, so they must have been written.
        // SAFETY: the boxes are the queue's own.
        unsafe { queue.fill(boxes, box_bytes * jobs.len(), 0) }?;
    }
    // SAFETY: each chunk has a box of the queue's own, with room for its window at these strides.
    unsafe { queue.decode(&storage.codec, chunks, aside.strides) }?;
    Ok(aside)
}

/// Takes each job's cells from its box to its array.
fn deliver(queue: &mut Queue, aside: &Layout, jobs: &mut [Decoding], threads: usize) -> Result<()> {
    let (box_bytes, array) = (aside.cells() * aside.element.bytes(), *jobs[0].into);
    if array.memory != Memory::Host {
        let one_move = |(number, job): (usize, &Decoding)| {
            Move::new(&Layout { base: aside.base + number * box_bytes, ..*aside }, &job.into)
        };
        let moves: Vec<Move> = jobs.iter().enumerate().map(one_move).collect();
        // SAFETY: the boxes are the queue's own, and the jobs' views lie in one array on this device.
        return unsafe { queue.place(&moves, aside, &array) };
    }
    if let [job] = jobs
        && job.is_direct()
        && let Some(bytes) = job.into.as_dense()
    {
        pool::touch_pages(bytes, threads);
        return queue.download(aside.base as u64, bytes);
    }
    let boxes = queue.fetch::<u8>(aside.base as u64, box_bytes * jobs.len())?;
    for (cells, job) in boxes.chunks(box_bytes).zip(jobs) {
        let used = Window(job.into.counts.map(Axis::whole));
        array::copy(&View::dense(cells, aside.element, aside.counts).select(&used), &mut job.into);
    }
    Ok(())
}
