//! The way in for decoding.
#![forbid(unsafe_code)]

use super::costs::Route;
use super::pipeline::Plan;
use super::router::Work;
use super::{Direction, copy, stats};
use crate::array::{Memory, View, ViewMut};
use crate::codec::{Content, Decoding};
use crate::cpu::{self, Scratch};
use crate::error::{grow, refuse};
use crate::gpu::{self, Device};
use crate::{ErrorKind, Result};

/// Does each job. `jobs` is only ever advanced on the calling thread, so it may call HDF5.
pub fn decode<'a>(plan: &Plan, jobs: impl Iterator<Item = Result<Decoding<'a>>>) -> Result<()> {
    let weigh = |job: &Decoding| plan.weigh(job.content.bytes_to_fetch(), gpu::working_bytes(job));
    plan.run(jobs, weigh, |batch, scratch| decode_batch(batch, plan.threads, scratch), Ok)
}

fn decode_batch(mut batch: &mut [Decoding], threads: usize, scratch: &mut Scratch) -> Result<()> {
    while !batch.is_empty() {
        let count = gather_alike(batch);
        let (group, rest) = batch.split_at_mut(count);
        match group[0].content {
            Content::Coded(_) => decode_group(group, threads, scratch)?,
            Content::Raw(_) | Content::Fill(_) => store_group(group, scratch)?,
        }
        batch = rest;
    }
    Ok(())
}

/// Moves the jobs that can share a launch with the first to the front, and counts them.
fn gather_alike(batch: &mut [Decoding]) -> usize {
    let mut count = 1;
    for at in 1..batch.len() {
        if batch[at].is_like(&batch[0]) {
            if at != count {
                batch.swap(at, count);
            }
            count += 1;
        }
    }
    count
}

fn decode_group(jobs: &mut [Decoding], threads: usize, scratch: &mut Scratch) -> Result<()> {
    let (storage, count) = (jobs[0].storage, jobs.len());
    let bytes = jobs.iter().map(|job| job.window.cells()).sum::<usize>() * storage.element.bytes();
    let device = match (jobs[0].content.memory(), jobs[0].into.memory) {
        (Memory::Device(kept), Memory::Device(wanted)) if kept != wanted => {
            refuse!("the chunks are kept on cuda:{kept}, and the array is on cuda:{wanted}")
        }
        (Memory::Device(ordinal), _) | (_, Memory::Device(ordinal)) => Some(Device::get(ordinal)?),
        (Memory::Host, Memory::Host) => None,
    };
    let useful_threads = match device {
        Some(_) => threads,
        None => jobs.iter().map(|job| cpu::threads_for(job, threads)).max().unwrap_or(1),
    };
    let mut run = |route| {
        match route {
            Route::Core => cpu::decode(jobs, 1, scratch)?,
            Route::Cores => cpu::decode(jobs, useful_threads, scratch)?,
            Route::Gpu => decode_on_gpu(device.map_or_else(Device::spare, Ok)?, jobs, threads, scratch)?,
        }
        stats::count(route == Route::Gpu, Direction::Decode, count, bytes);
        Ok(())
    };
    if device.is_some() {
        return run(Route::Gpu);
    }
    let header = &storage.codec.header;
    Work { header, direction: Direction::Decode, bytes, threads: useful_threads, must_succeed: false }.route(run)
}

/// The CPU has the last word on damaged chunks, so that damage has the same outcome on both backends.
fn decode_on_gpu(device: &'static Device, jobs: &mut [Decoding], threads: usize, scratch: &mut Scratch) -> Result<()> {
    match gpu::decode(device, jobs, threads) {
        Err(error) if error.kind() == ErrorKind::Damaged && jobs[0].content.memory() == Memory::Host => {}
        result => return result,
    }
    jobs.iter_mut().try_for_each(|job| cpu::decode_aside(job, threads, scratch, copy))
}

/// Stores the cells of chunks that are raw, or were never written.
fn store_group(jobs: &mut [Decoding], scratch: &mut Scratch) -> Result<()> {
    let mut for_device: Vec<(View, &mut ViewMut)> = Vec::new();
    for Decoding { storage, content, window, into } in jobs {
        if let (Content::Fill(value), Memory::Device(_)) = (&*content, into.memory) {
            for_device.push((View::repeat(value, storage.element, window.counts()).swapped(storage.swapped), into));
        } else {
            let cells = content.plain_cells(storage, &mut scratch.stored)?.select(window);
            copy(&gathered(cells, into.memory, &mut scratch.cells)?, into)?;
        }
    }
    match for_device.first().map(|(_, into)| into.memory) {
        Some(Memory::Device(ordinal)) => gpu::store(Device::get(ordinal)?, &mut for_device),
        _ => Ok(()),
    }
}

/// The same cells, without their gaps if they must cross to a device.
fn gathered<'a>(cells: View<'a>, bound_for: Memory, buffer: &'a mut Vec<u8>) -> Result<View<'a>> {
    if bound_for == Memory::Host {
        return Ok(cells);
    }
    grow(buffer, cells.cells() * cells.element.bytes())?;
    copy(&cells, &mut ViewMut::dense(buffer, cells.element, cells.counts))?;
    Ok(View::dense(buffer, cells.element, cells.counts))
}
