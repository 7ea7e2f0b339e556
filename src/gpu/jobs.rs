//! Does a group of decoding jobs: their bytes go up, one launch decodes them, and their cells reach
//! the arrays.

use super::cells::Move;
use super::decode::scan_bytes;
use super::{Address, Device, Queue};
use crate::array::{self, Access, Layout, Memory, View};
use crate::codec::Decoding;
use crate::settings::settings;
use crate::{Result, pool};

/// The least that is worth handing to another thread to copy.
const LEAST_THREAD_BYTES: usize = 256 << 10;

/// The memory that a job takes on the device, beside its stored bytes and its array.
#[inline]
pub fn working_bytes(job: &Decoding) -> usize {
    let header = &job.storage.codec.header;
    let goes_straight_in = job.into.memory != Memory::Host && job.is_direct();
    let offsets = if job.needs_scan() { scan_bytes(header) } else { 0 };
    offsets + if goes_straight_in { 0 } else { job.window.cells() * job.storage.element.bytes() }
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
    let (codec, array) = (first.storage.codec, *first.into);
    if first.into.memory != Memory::Host && first.is_direct() {
        return device.with_queue_for(&array, |queue| {
            let chunks = queue.stage(jobs, threads)?;
            // SAFETY: each chunk's cells are those of its job's view, which is on this device, and
            // has the window's counts and these strides. Its bytes have just been staged.
            unsafe { queue.decode(&codec, &chunks, array.strides) }
        });
    }

    let aside = Aside::mirroring(jobs).unwrap_or_else(|| Aside::in_boxes(jobs));
    if aside.bytes > settings().memory && jobs.len() > 1 {
        let (front, back) = jobs.split_at_mut(jobs.len() / 2);
        return decode(device, front, threads).and_then(|()| decode(device, back, threads));
    }
    device.with_queue_for(&array, |queue| {
        let mut chunks = queue.stage(jobs, threads)?;
        let base = queue.cells(aside.bytes)?;
        let memory = Memory::Device(device.ordinal);
        for (number, chunk) in chunks.iter_mut().enumerate() {
            chunk.cells = aside.layout(memory, base as usize, jobs, number).first() as u64;
        }
        if aside.has_gaps && jobs[0].into.memory == Memory::Host {
            // The gaps are downloaded too, so they must have been written.
            // SAFETY: the buffer is the queue's own, and that long.
            unsafe { queue.fill(base, aside.bytes, 0) }?;
        }
        // SAFETY: each chunk has a place in the queue's own buffer, with room for its window at these strides.
        unsafe { queue.decode(&codec, &chunks, aside.strides) }?;
        deliver(queue, &aside, base, jobs, threads)
    })
}

/// Where jobs' cells wait in a buffer of the queue's, when they must be converted or downloaded.
/// One launch has one set of strides.
struct Aside {
    bytes: usize,
    strides: [isize; 4],
    /// Each job's first cell, in cells.
    offsets: Vec<isize>,
    has_gaps: bool,
}

impl Aside {
    /// The cells lie as they will in their array, if they fill a stretch of it, as a batch of crops does.
    fn mirroring(jobs: &[Decoding]) -> Option<Self> {
        let (array, width) = (&jobs[0].into, jobs[0].storage.element.bytes());
        let last_cell = |into: &Layout| {
            into.offset + (0..4).map(|at| (into.counts[at] as isize - 1) * into.strides[at]).sum::<isize>()
        };
        let first = jobs.iter().map(|job| job.into.offset).min()?;
        let last = jobs.iter().map(|job| last_cell(&job.into)).max()?;
        let cells: usize = jobs.iter().map(|job| job.into.cells()).sum();
        let is_one_array = jobs.iter().all(|job| job.into.base == array.base);
        let is_filled =
            is_one_array && array.strides.iter().all(|&stride| stride >= 0) && last - first + 1 == cells as isize;
        let offsets = || jobs.iter().map(|job| job.into.offset - first).collect();
        is_filled.then(|| Self { bytes: cells * width, strides: array.strides, offsets: offsets(), has_gaps: false })
    }

    /// Each job has a box that would hold the largest.
    fn in_boxes(jobs: &[Decoding]) -> Self {
        let counts = [0, 1, 2, 3].map(|axis| jobs.iter().map(|job| job.into.counts[axis]).max().unwrap_or(1));
        let one = Layout::dense(Memory::Host, 0, jobs[0].storage.element, counts);
        Self {
            bytes: jobs.len() * one.cells() * one.element.bytes(),
            strides: one.strides,
            offsets: (0..jobs.len()).map(|number| (number * one.cells()) as isize).collect(),
            has_gaps: jobs.iter().any(|job| job.into.counts != counts),
        }
    }

    /// The cells of the job with this number, in a buffer at `base`.
    fn layout(&self, memory: Memory, base: usize, jobs: &[Decoding], number: usize) -> Layout {
        let dense = Layout::dense(memory, base, jobs[number].storage.element, jobs[number].into.counts);
        Layout { offset: self.offsets[number], strides: self.strides, ..dense }
    }
}

/// Takes each job's cells from the buffer at `base` to its array.
fn deliver(queue: &mut Queue, aside: &Aside, base: Address, jobs: &mut [Decoding], threads: usize) -> Result<()> {
    let array = *jobs[0].into;
    if array.memory != Memory::Host {
        let source = |number| aside.layout(array.memory, base as usize, jobs, number);
        let moves: Vec<Move> =
            jobs.iter().enumerate().map(|(number, job)| Move::new(&source(number), &job.into)).collect();
        // SAFETY: the sources are the queue's own, and the jobs' views lie in one array on this device.
        return unsafe { queue.place(&moves, &source(0), &array) };
    }
    if let [job] = jobs
        && job.is_direct()
        && let Some(bytes) = job.into.as_dense()
    {
        pool::touch_pages(bytes, threads);
        return queue.download(base, bytes);
    }
    let landed = queue.fetch::<u8>(base, aside.bytes)?;
    let source = |number| {
        // SAFETY: every job's cells lie in the buffer, of which this is a copy that stays borrowed.
        unsafe { View::new(aside.layout(Memory::Host, landed.as_ptr() as usize, jobs, number)) }
    };
    let sources: Vec<View> = (0..jobs.len()).map(source).collect();
    let pairs = sources.into_iter().zip(jobs).collect();
    pool::map_each(pairs, threads.min(aside.bytes / LEAST_THREAD_BYTES), |(from, job)| {
        array::copy(&from, &mut job.into)
    });
    Ok(())
}
