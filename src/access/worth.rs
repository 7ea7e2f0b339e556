//! Whether a program's own read or write should go direct: it must be faster so, and have the same result.
#![forbid(unsafe_code)]

use std::cell::RefCell;
use std::collections::VecDeque;
use std::hash::BuildHasher;

use super::Picks;
use super::chunks::ZfpChunks;
use crate::Result;
use crate::hdf5::{Dataset, READ_WRITE};

/// For fewer cells, finding out would take longer than HDF5 may.
pub const LEAST_CELLS: usize = 1 << 18;
/// A thread knows so many of its latest reads again.
const MOST_REMEMBERED: usize = 16;

pub fn is_worth_reading(dataset: &Dataset, picks: &Picks) -> Result<bool> {
    // In a writable file, HDF5's cache may hold values that have not been encoded yet.
    if picks.cells() < LEAST_CELLS || dataset.intent()? != 0 {
        return Ok(false);
    }
    let Some(chunks) = ZfpChunks::of(dataset)? else { return Ok(false) };
    let touched_cells = picks.pieces(&chunks.sides).saturating_mul(chunks.storage.codec.header.shape.cells());
    let fits_cache = touched_cells <= dataset.cache_bytes()? / chunks.storage.element.bytes();
    let leaves_most_for_later = 2 * picks.cells() < touched_cells;
    let suits_cache = fits_cache && (leaves_most_for_later || is_repeated(dataset, picks));
    Ok(!suits_cache && !dataset.has_unfilled_chunks()?)
}

fn is_repeated(dataset: &Dataset, picks: &Picks) -> bool {
    thread_local!(static LATEST: RefCell<VecDeque<u64>> = const { RefCell::new(VecDeque::new()) });
    let read = rustc_hash::FxBuildHasher.hash_one((dataset.identity(), &picks.axes));
    let was_seen = LATEST.try_with(|latest| {
        let mut latest = latest.borrow_mut();
        let was_seen = latest.contains(&read);
        latest.push_front(read);
        latest.truncate(MOST_REMEMBERED);
        was_seen
    });
    was_seen.unwrap_or(false)
}

/// HDF5 would keep a chunk in its cache for later writes to join, and encode it once. So a write goes
/// direct only if it finishes every chunk that it touches.
pub fn is_worth_writing(dataset: &Dataset, picks: &Picks) -> Result<bool> {
    if picks.cells() < LEAST_CELLS || dataset.intent()? != READ_WRITE {
        return Ok(false);
    }
    let Some(chunks) = ZfpChunks::of(dataset)? else { return Ok(false) };
    let finishes_chunks = picks.axes.iter().zip(&chunks.sides).enumerate().all(|(at, (axis, &side))| {
        let end = axis.start + axis.count;
        let is_at_final_edge = end == dataset.shape[at] && !dataset.can_grow(at);
        side == 1
            || (axis.step == 1 && axis.start.is_multiple_of(side) && (end.is_multiple_of(side) || is_at_final_edge))
    });
    // Values that are still in the cache read back exactly, and a lossy chunk's would not.
    let fits_cache = dataset.bytes_of(&picks.axes) <= dataset.cache_bytes()?;
    Ok(finishes_chunks && (!fits_cache || chunks.storage.codec.header.is_lossless()))
}
