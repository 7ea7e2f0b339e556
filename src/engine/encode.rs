//! The way in for encoding.
#![forbid(unsafe_code)]

use std::cell::Cell;

use super::costs::Route;
use super::pipeline::Plan;
use super::router::Work;
use super::{Direction, copy, stats};
use crate::Result;
use crate::array::{Memory, View, ViewMut, Window};
use crate::codec::{Codec, Content, Encoding};
use crate::cpu::{self, Earlier, Encoded, Scratch};
use crate::error::{grow, reserve};
use crate::format::fletcher;
use crate::gpu::{self, Coded, Device};
use crate::log::warn_once;

/// A trailer is *heavy* from one part in this many of its chunk's values. A mask takes one in 32.
const HEAVY_PARTS: usize = 4;
/// How many times the memory of a clean chunk one with a heavy trailer may take: its stream, its
/// exact values as they are noted and as they are written, and all of it once more when joined.
const HEAVY_WEIGHT: usize = 4;

/// Does each job, and hands its chunk to `finish` with the key that it came with. `jobs` and
/// `finish` run on the calling thread, so they may call HDF5. Chunks come in the jobs' order.
pub fn encode<'a, Key: Send + Clone>(
    plan: &Plan,
    jobs: impl Iterator<Item = Result<(Key, Encoding<'a>)>>,
    mut finish: impl FnMut(Key, Encoded) -> Result<()>,
) -> Result<()> {
    // Planning for the worst trailer would leave clean data few workers. So the plan holds until a
    // heavy one turns up, and the remaining jobs then get a narrower one.
    let mut jobs = jobs.peekable();
    let Some(Ok((_, first))) = jobs.peek() else { return jobs.next().transpose().map(drop) };
    let chunk_bytes = first.storage.codec.header.chunk_bytes();
    let is_heavy = Cell::new(false);
    let while_light = std::iter::from_fn(|| if is_heavy.get() { None } else { jobs.next() });
    run(plan, 1, while_light, |key, chunk| {
        is_heavy.set(is_heavy.get() || chunk.trailer_bytes > chunk_bytes / HEAVY_PARTS);
        finish(key, chunk)
    })?;
    if jobs.peek().is_none() {
        return Ok(());
    }
    run(&plan.narrowed(HEAVY_WEIGHT * chunk_bytes), HEAVY_WEIGHT, jobs, finish)
}

/// Each job counts for `weight` times its longest stream, or its values if they are more.
fn run<'a, Key: Send + Clone>(
    plan: &Plan,
    weight: usize,
    jobs: impl Iterator<Item = Result<(Key, Encoding<'a>)>>,
    mut finish: impl FnMut(Key, Encoded) -> Result<()>,
) -> Result<()> {
    let weigh = |(_, job): &(Key, Encoding)| {
        let codec = &job.storage.codec;
        plan.weigh(weight * longest_chunk(codec).max(codec.header.chunk_bytes()), 0)
    };
    let work = |batch: &mut [(Key, Encoding)], scratch: &mut Scratch| {
        let mut chunks = Vec::with_capacity(batch.len());
        for group in batch.chunk_by(|(_, one), (_, other)| one.is_like(other)) {
            for ((key, job), done) in group.iter().zip(encode_on_device(group)?) {
                let chunk = done.map_or_else(|| encode_on_host(plan, job, scratch), Ok)?;
                warn_of(&job.storage.codec, &chunk);
                chunks.push((key.clone(), complete(plan, job, chunk)?));
            }
        }
        Ok(chunks)
    };
    plan.run(jobs, weigh, work, |chunks| chunks.into_iter().try_for_each(|(key, chunk)| finish(key, chunk)))
}

/// The most bytes that a chunk's stream takes, with what is noted of each block.
fn longest_chunk(codec: &Codec) -> usize {
    let per_block = (codec.header.longest_block_bits() as usize).div_ceil(8) + size_of::<u64>();
    codec.header.shape.blocks() * per_block
}

/// Encodes, in a launch or two, those of these like jobs that a device has all cells for: the ones
/// that cover a chunk, and the ones whose chunk was never written. The others get `None`.
fn encode_on_device<Key>(jobs: &[(Key, Encoding)]) -> Result<Vec<Option<Encoded>>> {
    let mut done: Vec<Option<Encoded>> = jobs.iter().map(|_| None).collect();
    let Encoding { storage, from, .. } = jobs[0].1;
    let Memory::Device(ordinal) = from.memory else { return Ok(done) };
    if !gpu::can_encode(&storage.codec) {
        return Ok(done);
    }
    let device = Device::get(ordinal)?;
    let those = |test: fn(&Encoding) -> bool| -> (Vec<usize>, Vec<&Encoding>) {
        jobs.iter().map(|(_, job)| job).enumerate().filter(|(_, job)| test(job)).unzip()
    };
    let mut accept = |numbers: Vec<usize>, coded: Vec<Option<Coded>>| -> Result<()> {
        for (number, coded) in numbers.into_iter().zip(coded) {
            done[number] = coded.map(|coded| from_gpu(&storage.codec, coded)).transpose()?;
        }
        Ok(())
    };

    let (numbers, whole) = those(|job| job.old.is_none() && job.earlier.is_empty());
    if !whole.is_empty() {
        let chunks: Vec<View> = whole.iter().map(|job| job.from).collect();
        accept(numbers, gpu::encode(device, &storage.codec, &chunks)?)?;
    }
    let (numbers, partial) = those(|job| matches!(job.old, Some(Content::Fill(_))));
    if !partial.is_empty() {
        accept(numbers, gpu::encode_over_fill(device, &partial)?)?;
    }
    Ok(done)
}

fn from_gpu(codec: &Codec, coded: Coded) -> Result<Encoded> {
    stats::count(true, Direction::Encode, 1, codec.header.chunk_bytes());
    Encoded::from(coded.stream).with_trailer(&coded.exact)
}

/// Encodes a chunk from host memory. A device array's cells come this way only if they need the CPU.
fn encode_on_host(plan: &Plan, job: &Encoding, scratch: &mut Scratch) -> Result<Encoded> {
    let codec = &job.storage.codec;
    // HDF5's own part of a write is smaller than that of a read, so further threads gain more.
    let threads = cpu::useful_threads(3 * codec.header.chunk_bytes(), plan.threads);
    let is_ready = job.old.is_none() && job.from.as_bytes().is_some();
    let (cells, old) = if is_ready { (job.from, None) } else { compose(job, threads, scratch)? };
    let earlier = if old.is_some() { old.as_slice() } else { job.earlier };
    let earlier = if codec.is_guarded() { earlier } else { &[] };
    let on_cpu = |threads: usize| {
        let encoded = cpu::rewrite_chunk(codec, &cells, &Earlier::compare(codec, earlier, &cells, threads)?, threads)?;
        stats::count(false, Direction::Encode, 1, codec.header.chunk_bytes());
        Ok(encoded)
    };
    if job.from.memory != Memory::Host || !earlier.is_empty() || !gpu::can_encode(codec) {
        return on_cpu(threads);
    }
    let (header, must_succeed) = (&codec.header, plan.must_succeed);
    let work = Work { header, direction: Direction::Encode, bytes: header.chunk_bytes(), threads, must_succeed };
    work.route(|route| {
        if route == Route::Gpu
            && let Some(coded) = gpu::encode(Device::spare()?, codec, &[cells])?.remove(0)
        {
            return from_gpu(codec, coded);
        }
        on_cpu(if route == Route::Core { 1 } else { threads })
    })
}

/// The cells of the whole chunk, dense and on the host: the old ones under the new. And the old
/// chunk's bytes, if it was coded.
fn compose<'a>(job: &'a Encoding, threads: usize, scratch: &'a mut Scratch) -> Result<(View<'a>, Option<&'a [u8]>)> {
    let (storage, Scratch { stored: buffer, cells }) = (job.storage, scratch);
    let shape = &storage.codec.header.shape;
    grow(cells, storage.codec.header.chunk_bytes())?;
    let mut whole = ViewMut::dense(cells, storage.element, shape.size());
    let mut coded = None;
    match &job.old {
        Some(Content::Coded(old)) => {
            let chunk = coded.insert(old.whole(buffer)?);
            cpu::decode_chunk(&storage.codec, chunk, None, &Window::whole(shape), &mut whole, threads)?
        }
        Some(old) => copy(&old.plain_cells(storage, buffer)?, &mut whole)?,
        None => assert!(job.window.counts() == shape.size()),
    }
    copy(&job.from, &mut whole.select(&job.window))?;
    Ok((View::dense(cells, storage.element, shape.size()), coded))
}

fn warn_of(codec: &Codec, chunk: &Encoded) {
    if chunk.misleads {
        warn_once!(
            "some values (NaN, infinities, fill values or others that zfp cannot hold) were stored exactly in a trailer. \
             h5zfp reads them back; stock H5Z-ZFP sees stand-ins in those cells. For a file that every reader sees alike, \
             use accuracy mode with quantize, or reversible mode. H5ZFP_LOG=off hides this message"
        );
    }
    let header = &codec.header;
    if chunk.has_pinned_cells && 2 * chunk.trailer_bytes >= chunk.size() {
        warn_once!(
            "writes to parts of its blocks have doubled a chunk's size, since cells that have spent their tolerance are \
             stored exactly. Create such a dataset with quantize, whose rewrites cost nothing, or write whole blocks of \
             4 cells along each axis"
        );
    } else if codec.is_guarded() && chunk.size() > header.chunk_bytes() {
        let cure = match (chunk.trailer_bytes > header.chunk_bytes() / HEAVY_PARTS, header.scalar.is_float()) {
            (true, false) => "integers that use their type's top two bits are stored exactly, so scale them down",
            (true, true) => "values that would miss the tolerance are stored exactly, so raise it, or quantize",
            (false, _) => "ask for less precision, or choose larger chunks whose sides are multiples of 4",
        };
        warn_once!(
            "a lossy chunk took {} bytes, more than the {} of its values: {cure}, or use reversible mode",
            chunk.size(),
            header.chunk_bytes()
        );
    }
}

/// Adds the seal and any checksum. A worker also joins the chunk's parts, which would hold up the calling thread.
fn complete(plan: &Plan, job: &Encoding, chunk: Encoded) -> Result<Encoded> {
    let chunk = if job.storage.codec.trailer { chunk.sealed() } else { chunk };
    if plan.workers == 1 && !job.storage.has_checksum {
        return Ok(chunk);
    }
    let trailer_bytes = chunk.trailer_bytes;
    let mut bytes = chunk.into_vec()?;
    if job.storage.has_checksum {
        let checksum = fletcher::checksum(&bytes);
        reserve(&mut bytes, checksum.len())?;
        bytes.extend(checksum);
    }
    let mut joined = Encoded::from(bytes);
    joined.trailer_bytes = trailer_bytes;
    Ok(joined)
}
