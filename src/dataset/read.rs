//! Reads ZFP chunks into the caller's array.

use std::mem::MaybeUninit;

use super::Job;
use super::chunks::{Content, Stored, ZfpChunks};
use super::pipeline::Plan;
use crate::cpu::pool;
use crate::engine::{Piece, Place, Plain, Transfer};
use crate::format::{Header, Window};
use crate::log::log;
use crate::settings::settings;
use crate::{Result, platform};

struct Coded<'a> {
    header: &'a Header,
    stored: Stored<'a>,
    window: Window,
    place: Place,
}

impl Piece for Coded<'_> {
    fn window(&self) -> &Window {
        &self.window
    }

    fn place(&self) -> &Place {
        &self.place
    }

    fn stored_bytes(&self) -> usize {
        self.stored.length
    }

    fn fetch(&self, buffer: &mut [u8]) -> Result<usize> {
        self.stored.fetch(self.header, &self.window, buffer)
    }
}

/// # Safety
/// As for [`super::Call::read`].
pub unsafe fn read(job: &Job, chunks: &ZfpChunks) -> Result<()> {
    let (header, count) = (&chunks.codec.header, job.selection.tile_count(chunks.sizes));
    let (plan, addresses) =
        (Plan::new(job, count, header.chunk_bytes()), job.dataset.addresses(count, header.chunk_bytes())?);
    let transfer = Transfer { codec: chunks.codec, element: job.element, array: job.array, threads: plan.threads };
    let how = if addresses.is_some() { "by file address" } else { "through H5Dread_chunk" };
    log!(Debug, "reading {count} chunks {how}, {} batches at a time", plan.workers);

    if job.array.device.is_none() && job.selection.is_dense {
        // Neighbouring chunks share pages, and threads that fault in the same page each clear a copy of it.
        let (start, bytes) =
            (job.array.address as *mut MaybeUninit<u8>, job.selection.cells() * job.array.element.bytes());
        platform::advise_huge_pages(start.cast(), bytes);
        // SAFETY: as above; every byte of a dense array is about to be written.
        for part in unsafe { std::slice::from_raw_parts_mut(start, bytes) }.chunks_mut(1 << 30) {
            job.may_go_on()?;
            pool::touch_pages(part, settings().threads);
        }
    }

    // Beside its stream, a chunk on a device needs an offset for each block, and a tile unless it goes straight in.
    let offsets = crate::gpu::scan_bytes(header);
    let overhead = offsets + if job.array.device.is_some() && transfer.is_direct() { 0 } else { header.chunk_bytes() };
    let items = job.selection.tiles(chunks.sizes).map(|tile| {
        let content = chunks.content(job, &tile, addresses.as_ref())?;
        let bytes = content.stored_bytes() + Plan::held_at_work(overhead);
        Ok(((content, job.selection.locate(&tile, chunks.sizes)), bytes))
    });
    let in_file_order = job.stored(&[], [0; 4]);
    plan.run(
        job,
        items,
        |batch, scratch| {
            let mut coded = Vec::with_capacity(batch.len());
            for (content, (window, place)) in batch {
                let (cells, (first, strides)) = match content {
                    Content::Coded(stored) => {
                        coded.push(Coded { header, stored, window, place });
                        continue;
                    }
                    Content::Raw(stored) => (stored.to_vec(header.chunk_bytes())?, window.within(&header.shape)),
                    Content::Fill(value) => (value, (0, [0; 4])),
                };
                let bytes = &cells[first * header.scalar.bytes()..];
                // SAFETY: as above; tiles do not overlap.
                unsafe { transfer.array.put(Plain { bytes, strides, ..in_file_order }, &place) }?;
            }
            // SAFETY: as above.
            unsafe { transfer.decode(&coded, scratch) }
        },
        Ok,
    )
}
