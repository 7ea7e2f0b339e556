//! The codec on the CPU: whole chunks, on one thread or many.

mod bits;
mod encoded;
mod guard;
pub mod pool;
mod reference;
mod scan;
mod simd;
mod view;

use std::ops::Range;

use bits::{BitBuffer, Bits};
pub use encoded::Encoded;
pub use guard::Guard;
pub use simd::Level;
pub use view::{Source, Target};

use crate::Result;
use crate::format::{Header, trailer};
use crate::platform::StandardFloats;
use crate::settings::settings;

/// The least decoded data that is worth handing to another thread.
const LEAST_TASK_BYTES: usize = 16 << 10;
/// Several tasks per thread even out blocks of unequal cost, and threads that start late.
const TASKS_PER_THREAD: usize = 2;

/// A dataset's header, and the settings that bear on coding its chunks.
#[derive(Clone, Copy, Debug)]
pub struct Codec {
    pub header: Header,
    pub level: Level,
    /// Decode as a zfp built with `ZFP_ROUND_LAST` does.
    pub round_last: bool,
    /// Keep what zfp would ruin in a trailer.
    pub trailer: bool,
}

impl Codec {
    pub fn new(header: Header) -> Self {
        let settings = settings();
        Self { header, level: settings.level, round_last: settings.round_last, trailer: settings.trailer }
    }

    /// Whether the encoder must watch for cells that zfp cannot hold.
    pub fn is_guarded(&self) -> bool {
        self.trailer && !self.header.is_lossless()
    }

    /// How many pieces a chunk is cut into for `threads` threads.
    pub fn tasks(&self, threads: usize) -> usize {
        let most = if threads > 1 { threads * TASKS_PER_THREAD } else { 1 };
        (self.header.chunk_bytes() / LEAST_TASK_BYTES).clamp(1, most)
    }

    /// The blocks of one of `tasks` pieces. They start at multiples of 16, which keeps vectors full.
    fn piece(&self, task: usize, tasks: usize) -> Range<usize> {
        let blocks = self.header.shape.blocks();
        let start = |task: usize| (blocks * task / tasks).next_multiple_of(16).min(blocks);
        start(task)..start(task + 1)
    }

    /// Decodes the cells of a stored chunk that `target` selects.
    pub fn decode(&self, chunk: &[u8], target: &mut Target, threads: usize) -> Result<()> {
        let end = self.decode_stream(chunk, target, threads)?;
        trailer::read(&self.header, &chunk[end..], |patch| target.patch(&self.header, patch))
    }

    /// Returns the length of the stream in bytes.
    fn decode_stream(&self, chunk: &[u8], target: &Target, threads: usize) -> Result<usize> {
        self.header.check_length(chunk.len())?;
        let _floats = StandardFloats::enter();
        let (stream, blocks, tasks) = (Bits(chunk), self.header.shape.blocks(), self.tasks(threads));
        let runs = target.window().block_runs(&self.header.shape);
        // A variable-rate stream is scanned before it is split, which two threads barely repay.
        let marks = match self.header.fixed_block_bits() {
            None if tasks > 1 => scan::marks(self, stream, tasks.min(threads), threads),
            _ => vec![(0, 0)],
        };
        let ends = pool::map(tasks, threads, |task| {
            let piece = self.piece(task, tasks);
            let from = marks[marks.partition_point(|&(block, _)| block <= piece.start) - 1];
            let clip = |run: &Range<usize>| run.start.max(piece.start)..run.end.min(piece.end);
            let runs: Vec<_> = runs.iter().map(clip).filter(|run| !run.is_empty()).collect();
            runs.last().map(|last| (last.end, simd::decode(self, stream, from, &runs, target)))
        });
        let (block, at) = ends.into_iter().flatten().chain(marks.last().copied()).max().unwrap_or_default();
        let end = simd::skip(self, stream, at, blocks - block, u64::MAX).1;
        if end > stream.end() { Err(self.header.truncated(chunk.len())) } else { Ok(end.div_ceil(8) as usize) }
    }

    pub fn encode(&self, source: &Source, threads: usize) -> Result<Encoded> {
        let _floats = StandardFloats::enter();
        let (header, tasks) = (&self.header, self.tasks(threads));
        let pieces = pool::map(tasks, threads, |task| -> Result<_> {
            let (mut bits, mut guard) = (BitBuffer::default(), Guard::new(header));
            simd::encode(self, source, self.piece(task, tasks), self.is_guarded().then_some(&mut guard), &mut bits)?;
            Ok((bits, guard))
        });
        let (mut streams, mut patches, mut misleads) = (Vec::new(), Vec::new(), false);
        for piece in pieces {
            let (bits, mut guard) = piece?;
            streams.push(bits);
            patches.append(&mut guard.patches);
            misleads |= guard.misleads;
        }
        let misleads = misleads && !guard::is_padding(header, &patches);
        Encoded::new(streams, trailer::write(header, patches), threads, misleads)
    }
}
