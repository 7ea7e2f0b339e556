//! The way in for encoding.
#![forbid(unsafe_code)]

use super::costs::Route;
use super::pipeline::Plan;
use super::router::Work;
use super::{Direction, copy, stats};
use crate::Result;
use crate::array::{Memory, View, ViewMut, Window};
use crate::codec::{Codec, Content, Encoding};
use crate::cpu::{self, Encoded, Scratch};
use crate::error::grow;
use crate::format::fletcher;
use crate::gpu::{self, Device};
use crate::log::warn_once;

/// Does each job, and hands its chunk to `finish` with the key that it came with. `jobs` and
/// `finish` run on the calling thread, so they may call HDF5. Chunks come in the jobs' order.
pub fn encode<'a, Key: Send + Clone>(
    plan: &Plan,
    jobs: impl Iterator<Item = Result<(Key, Encoding<'a>)>>,
    mut finish: impl FnMut(Key, Encoded) -> Result<()>,
) -> Result<()> {
    let weigh = |(_, job): &(Key, Encoding)| plan.weigh(longest_chunk(&job.storage.codec), 0);
    let work = |batch: &mut [(Key, Encoding)], scratch: &mut Scratch| {
        let mut chunks = Vec::with_capacity(batch.len());
        for group in batch.chunk_by(|(_, one), (_, other)| one.is_like(other)) {
            let mut from_device = encode_on_device(group.iter().map(|(_, job)| job))?.into_iter();
            for (key, job) in group {
                let done = if job.old.is_none() { from_device.next().flatten() } else { None };
                let chunk = done.map_or_else(|| encode_on_host(plan, job, scratch), |bytes| Ok(bytes.into()))?;
                chunks.push((key.clone(), complete(plan, job, chunk)?));
            }
        }
        Ok(chunks)
    };
    plan.run(jobs, weigh, work, |chunks| chunks.into_iter().try_for_each(|(key, chunk)| finish(key, chunk)))
}

/// The most bytes that a chunk's stream and its block offsets take.
fn longest_chunk(codec: &Codec) -> usize {
    let per_block = (codec.header.longest_block_bits() as usize).div_ceil(8) + size_of::<u64>();
    codec.header.shape.blocks() * per_block
}

/// Encodes in one launch those jobs that cover a whole chunk from a device. Some may get `None`.
fn encode_on_device<'a>(jobs: impl Iterator<Item = &'a Encoding<'a>>) -> Result<Vec<Option<Vec<u8>>>> {
    let mut whole = jobs.filter(|job| job.old.is_none()).peekable();
    let Some(&Encoding { storage, from, .. }) = whole.peek().copied() else { return Ok(Vec::new()) };
    let Memory::Device(ordinal) = from.memory else { return Ok(Vec::new()) };
    let chunks: Vec<View> = whole.map(|job| job.from).collect();
    encode_on_gpu(Device::get(ordinal)?, &storage.codec, &chunks)
}

fn encode_on_gpu(device: &'static Device, codec: &Codec, chunks: &[View]) -> Result<Vec<Option<Vec<u8>>>> {
    let streams = gpu::encode(device, codec, chunks)?;
    let count = streams.iter().flatten().count();
    stats::count(true, Direction::Encode, count, count * codec.header.chunk_bytes());
    Ok(streams)
}

/// Encodes a chunk from host memory. A device array's cells come this way only if they need the CPU.
fn encode_on_host(plan: &Plan, job: &Encoding, scratch: &mut Scratch) -> Result<Encoded> {
    let codec = &job.storage.codec;
    let threads = plan.threads.min(cpu::shares(codec.header.chunk_bytes(), plan.threads));
    let is_ready = job.old.is_none() && job.from.as_bytes().is_some();
    let cells = if is_ready { job.from } else { compose(job, threads, scratch)? };
    if job.from.memory != Memory::Host {
        return encode_on_cpu(codec, &cells, threads);
    }
    let (header, must_succeed) = (&codec.header, plan.must_succeed);
    let work = Work { header, direction: Direction::Encode, bytes: header.chunk_bytes(), threads, must_succeed };
    work.route(|route| {
        if route == Route::Gpu
            && let Some(bytes) = encode_on_gpu(Device::spare()?, codec, &[cells])?.remove(0)
        {
            return Ok(bytes.into());
        }
        encode_on_cpu(codec, &cells, if route == Route::Core { 1 } else { threads })
    })
}

/// The cells of the whole chunk, dense and on the host: the old ones under the new.
fn compose<'a>(job: &Encoding, threads: usize, scratch: &'a mut Scratch) -> Result<View<'a>> {
    let (storage, Scratch { stored: buffer, cells }) = (job.storage, scratch);
    let shape = &storage.codec.header.shape;
    grow(cells, storage.codec.header.chunk_bytes())?;
    let mut whole = ViewMut::dense(cells, storage.element, shape.size());
    match &job.old {
        Some(Content::Coded(old)) => {
            cpu::decode_chunk(&storage.codec, old.whole(buffer)?, None, &Window::whole(shape), &mut whole, threads)?
        }
        Some(old) => copy(&old.plain_cells(storage, buffer)?, &mut whole)?,
        None => assert!(job.window.counts() == shape.size()),
    }
    copy(&job.from, &mut whole.select(&job.window))?;
    Ok(View::dense(cells, storage.element, shape.size()))
}

fn encode_on_cpu(codec: &Codec, cells: &View, threads: usize) -> Result<Encoded> {
    let encoded = cpu::encode_chunk(codec, cells, threads)?;
    stats::count(false, Direction::Encode, 1, codec.header.chunk_bytes());
    if encoded.misleads {
        warn_once!(
            "some values (NaN, infinities, fill values or others that zfp cannot hold) were stored exactly in a trailer. \
             h5zfp reads them back; stock H5Z-ZFP sees stand-ins in those cells. Read this file with h5zfp, or write it \
             in reversible mode. H5ZFP_LOG=off hides this message"
        );
    }
    Ok(encoded)
}

/// Adds any checksum. A worker also joins the chunk's parts, which would hold up the calling thread.
fn complete(plan: &Plan, job: &Encoding, chunk: Encoded) -> Result<Encoded> {
    if plan.workers == 1 && !job.storage.has_checksum {
        return Ok(chunk);
    }
    let mut bytes = chunk.into_vec()?;
    if job.storage.has_checksum {
        bytes.extend(fletcher::checksum(&bytes));
    }
    Ok(bytes.into())
}
