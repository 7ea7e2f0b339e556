//! Writes the caller's array as the chunks that the filter would store.

use super::Job;
use super::chunks::{Content, ZfpChunks};
use super::pipeline::Plan;
use super::tiles::Tile;
use crate::Result;
use crate::cpu::Target;
use crate::engine::{Place, Scratch, Transfer};
use crate::error::grow;
use crate::format::{Window, fletcher};
use crate::log::warn_once;

struct Part {
    origin: Vec<u64>,
    window: Window,
    place: Place,
    /// What the chunk holds now, unless all of it is overwritten.
    old: Option<Content<'static>>,
}

/// # Safety
/// As for [`super::Call::write`].
pub unsafe fn write(job: &Job, chunks: &ZfpChunks) -> Result<()> {
    let header = &chunks.codec.header;
    let plan = Plan::new(job, job.selection.tile_count(chunks.sizes), header.chunk_bytes());
    let transfer = Transfer { codec: chunks.codec, element: job.element, array: job.array, threads: plan.threads };
    let parts = job.selection.tiles(chunks.sizes).map(|tile| {
        let (window, place) = job.selection.locate(&tile, chunks.sizes);
        let old = (window.counts() != header.shape.size()).then(|| chunks.content(job, &tile, None)).transpose()?;
        if matches!(old, Some(Content::Coded(_))) && !header.is_lossless() && keeps_real_cells(job, chunks, &tile) {
            warn_once!(
                "writing part of a lossy chunk encodes the rest of it again, which adds to its error each time; \
                 write whole chunks, which here are {:?}",
                chunks.sizes
            );
        }
        let bytes = header.shape.blocks() * (header.longest_block_bits() as usize / 8 + 9);
        Ok((Part { origin: tile.origin, window, place, old }, bytes))
    });

    let swapped = job.dataset.cell_type.big_endian;
    let encode = |parts: Vec<Part>, scratch: &mut Scratch| {
        let whole: Vec<Place> = parts.iter().filter(|part| part.old.is_none()).map(|part| part.place).collect();
        // SAFETY: as above.
        let from_gpu = transfer.array.device.map(|device| unsafe { transfer.encode_on_device(device, &whole) });
        let mut from_gpu = from_gpu.transpose()?.into_iter().flatten();
        let encode_part = |part: Part| {
            let mut chunk = match part.old.is_none().then(|| from_gpu.next()).flatten().flatten() {
                Some(chunk) => chunk,
                None => {
                    // SAFETY: as above.
                    let cells = unsafe { compose(&transfer, &part, swapped, &mut scratch.cells) }?;
                    transfer.encode(cells)?.to_vec()?
                }
            };
            chunk.extend(chunks.has_checksum.then(|| fletcher::checksum(&chunk)).iter().flatten());
            Ok((part.origin, chunk))
        };
        parts.into_iter().map(encode_part).collect::<Result<Vec<_>>>()
    };
    plan.run(job, parts, encode, |batch| {
        batch.iter().try_for_each(|(origin, chunk)| job.dataset.replace_chunk(origin, chunk))
    })
}

/// Whether the tile leaves out cells of its chunk that are inside the dataset.
fn keeps_real_cells(job: &Job, chunks: &ZfpChunks, tile: &Tile) -> bool {
    let inside = |at: usize| chunks.sizes[at].min(job.dataset.shape[at] - tile.origin[at] as usize);
    tile.axes.iter().enumerate().any(|(at, axis)| axis.count < inside(at))
}

/// The cells of the whole chunk: the old ones, which the file has `swapped` or not, under the new.
///
/// # Safety
/// The part's place lies in the array.
unsafe fn compose<'a>(transfer: &Transfer, part: &Part, swapped: bool, cells: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    let (header, width) = (&transfer.codec.header, transfer.element.bytes());
    grow(cells, header.chunk_bytes())?;
    match &part.old {
        Some(Content::Coded(stored)) => {
            let mut target = Target::dense(header, Window::whole(&header.shape), cells);
            transfer.codec.decode(&stored.to_vec(0)?, &mut target, transfer.threads)?;
        }
        Some(Content::Raw(stored)) => {
            cells.copy_from_slice(&stored.to_vec(header.chunk_bytes())?[..header.chunk_bytes()])
        }
        Some(Content::Fill(value)) => cells.chunks_exact_mut(width).for_each(|cell| cell.copy_from_slice(value)),
        None => {}
    }
    if swapped && matches!(part.old, Some(Content::Raw(_) | Content::Fill(_))) {
        cells.chunks_exact_mut(width).for_each(<[u8]>::reverse);
    }
    let (first, strides) = part.window.within(&header.shape);
    // SAFETY: as above.
    unsafe { transfer.array.get(&part.place, &mut cells[first * width..], strides) }?;
    Ok(cells)
}
