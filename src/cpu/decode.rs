//! Decodes the blocks of a chunk that a window touches.
#![forbid(unsafe_code)]

use std::ops::Range;

use super::bits::Bits;
use super::rows::Target;
use super::simd::{self, Start};
use super::{Scratch, scan, share_of, shares};
use crate::array::{self, View, ViewMut, Window};
use crate::codec::{BlockIndex, Codec, Content, Decoding, Stored, Survey};
use crate::error::grow;
use crate::format::trailer::{self, Trailer, TrailerIndex};
use crate::format::{Shape, seal};
use crate::platform::StandardFloats;
use crate::{Result, pool};

/// Does jobs whose chunks are coded and whose arrays are on the host, with `threads` inside each.
pub fn decode(jobs: &mut [Decoding], threads: usize, scratch: &mut Scratch) -> Result<()> {
    for job in jobs {
        if job.is_direct() {
            let (codec, stored) = (&job.storage.codec, coded(&job.content));
            let chunk = stored.for_window(&codec.header, &job.window, &mut scratch.stored)?;
            decode_chunk(codec, chunk, stored.survey, &job.window, &mut job.into, threads)?;
        } else {
            decode_aside(job, threads, scratch, |cells, into| {
                array::copy(cells, into);
                Ok(())
            })?;
        }
    }
    Ok(())
}

/// Decodes a job's cells into scratch memory, from where `deliver` takes them to its array.
pub fn decode_aside(
    job: &mut Decoding,
    threads: usize,
    scratch: &mut Scratch,
    deliver: impl FnOnce(&View, &mut ViewMut) -> Result<()>,
) -> Result<()> {
    let (codec, stored) = (&job.storage.codec, coded(&job.content));
    let (element, counts) = (job.storage.element, job.window.counts());
    let chunk = stored.for_window(&codec.header, &job.window, &mut scratch.stored)?;
    grow(&mut scratch.cells, job.window.cells() * element.bytes())?;
    let mut aside = ViewMut::dense(&mut scratch.cells, element, counts);
    decode_chunk(codec, chunk, stored.survey, &job.window, &mut aside, threads)?;
    deliver(&View::dense(&scratch.cells, element, counts), &mut job.into)
}

fn coded<'a>(content: &'a Content) -> &'a Stored<'a> {
    content.coded().expect("the engine stores plain chunks itself")
}

/// How many of `threads` threads a job can keep busy.
pub fn threads_for(job: &Decoding, threads: usize) -> usize {
    let index = job.content.coded().and_then(Stored::index);
    super::useful_threads(job.storage.codec.work_bytes(&job.window, index.is_some()), threads)
}

/// Decodes the cells that `window` selects. The `survey`, if there is one, must be this chunk's.
pub fn decode_chunk(
    codec: &Codec,
    chunk: &[u8],
    survey: Option<&Survey>,
    window: &Window,
    into: &mut ViewMut,
    threads: usize,
) -> Result<()> {
    let header = &codec.header;
    let sealed = if survey.is_none() { seal::open(chunk)? } else { None };
    let chunk = sealed.unwrap_or(chunk);
    header.check_length(chunk.len())?;
    let _floats = StandardFloats::enter();
    let index = survey.and_then(|survey| survey.index.as_ref());
    let (stream, mut target) = (Bits(chunk), Target::new(header, window, into));
    let wanted = target.blocks();
    let wanted_end = decode_blocks(codec, stream, index, &mut target, threads)?;

    // In a sealed chunk, the later blocks could tell only where a trailer starts. In others they show a cut too.
    let (blocks, after_wanted) = (header.shape.blocks(), chunk.get(wanted_end as usize / 8..).unwrap_or_default());
    let end = match index {
        Some(index) => index.start(blocks),
        None if sealed.is_some()
            && !codec.is_fixed_rate()
            && wanted.end < blocks
            && !trailer::may_be_in(after_wanted) =>
        {
            return if wanted_end > stream.end() { Err(header.truncated(chunk.len())) } else { Ok(()) };
        }
        None => simd::skip(codec, stream, wanted_end, blocks - wanted.end, u64::MAX).1,
    };
    let stream_bytes = end.div_ceil(8) as usize;
    let built = if survey.is_none() { TrailerIndex::build(header, chunk, stream_bytes)? } else { None };
    match survey.map_or(built.as_ref(), |survey| survey.trailer.as_deref()) {
        Some(trailer) => apply_trailer(codec, trailer, &chunk[stream_bytes..], &mut target, threads),
        None => Ok(()),
    }
}

/// Stores the exact values of the target's blocks over those of the stream.
fn apply_trailer(codec: &Codec, index: &TrailerIndex, rest: &[u8], target: &mut Target, threads: usize) -> Result<()> {
    let (header, window) = (&codec.header, &target.window());
    let (wanted, shares) = (target.blocks(), shares(codec.work_bytes(window, true), threads));
    let parts = target.split((0..shares).map(|share| share_of(&wanted, share, shares)));
    let done = pool::map_each(parts, threads, |part| {
        let mut trailer = Trailer::new(header, index, rest);
        let mut patcher = part.patcher(header);
        runs_within(window, &header.shape, part.blocks()).try_for_each(|run| {
            trailer.read(run, |patch| {
                patcher.apply(patch);
                Ok(())
            })
        })
    });
    done.into_iter().collect()
}

/// The window's runs of blocks, as far as they lie among `blocks`.
fn runs_within(window: &Window, shape: &Shape, blocks: Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
    let Range { start, end } = blocks;
    let clipped = window
        .block_runs(shape)
        .take_while(move |run| run.start < end)
        .map(move |run| run.start.max(start)..run.end.min(end));
    clipped.filter(|run| !run.is_empty())
}

/// Decodes the target's blocks, and returns the bit at which the last ends.
fn decode_blocks(
    codec: &Codec,
    stream: Bits,
    index: Option<&BlockIndex>,
    target: &mut Target,
    threads: usize,
) -> Result<u64> {
    let (shape, window, wanted) = (&codec.header.shape, &target.window(), &target.blocks());
    let lacks_starts = index.is_none() && !codec.is_fixed_rate();
    // Threads share the work by an index. One alone gains little, since it would parse each block
    // twice. And an index has all the blocks, which is too dear if the last quarter is not needed.
    let wants_index = lacks_starts && threads > 1 && wanted.end >= shape.blocks() / 4 * 3;
    let own_index = if wants_index { simd::index_in_lanes(codec, stream, threads).transpose()? } else { None };
    let index = index.or(own_index.as_ref());
    let needs_scan = lacks_starts && index.is_none();

    let shares = shares(codec.work_bytes(window, index.is_some()), threads);
    let start_after = |mark| index.map_or(Start::After(mark), Start::Indexed);
    if shares == 1 {
        return Ok(simd::decode(codec, stream, start_after((0, 0)), &mut window.block_runs(shape), target));
    }
    let mut parts: Vec<_> = (0..shares).map(|share| share_of(wanted, share, shares)).collect();
    let mut marks = vec![(0, 0)];
    if needs_scan && threads == 2 && window.blocks() == shape.blocks() {
        parts = split_for_two(wanted);
    } else if needs_scan {
        marks = scan::marks(codec, stream, shares.min(threads), threads)?;
    }
    let ends = pool::map_each(target.split(parts.into_iter()), threads, |part| {
        let own = part.blocks();
        let mark = marks[marks.partition_point(|&(block, _)| block <= own.start) - 1];
        let mut runs = runs_within(window, shape, own).peekable();
        runs.peek()?;
        Some(simd::decode(codec, stream, start_after(mark), &mut runs, &part))
    });
    Ok(ends.into_iter().flatten().max().unwrap_or(0))
}

/// Two threads barely repay a scan. So one decodes from the start at once, while the other passes
/// those blocks and then decodes the rest. Passing a block takes about 0.6 of the time of decoding
/// it, so they end together if the first has 0.7 of the blocks.
fn split_for_two(blocks: &Range<usize>) -> Vec<Range<usize>> {
    let split = share_of(blocks, 7, 10).start;
    vec![blocks.start..split, split..blocks.end]
}

/// Passes over a whole chunk, and fails if it is damaged.
pub fn survey(codec: &Codec, stored: &Stored, scratch: &mut Scratch) -> Result<Survey> {
    let (header, chunk) = (&codec.header, stored.whole(&mut scratch.stored)?);
    let chunk = seal::open(chunk)?.unwrap_or(chunk);
    header.check_length(chunk.len())?;
    let index = if codec.is_fixed_rate() { None } else { Some(simd::index(codec, Bits(chunk))?) };
    let mut survey = Survey { length: chunk.len(), index, trailer: None };
    survey.trailer = TrailerIndex::build(header, chunk, survey.stream_bytes(header))?.map(Box::new);
    Ok(survey)
}
