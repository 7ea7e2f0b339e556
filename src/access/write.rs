//! Writes the caller's array as the chunks that the filter would store.
#![forbid(unsafe_code)]

use super::chunks::ZfpChunks;
use crate::Result;
use crate::array::{Axis, Selection, View};
use crate::codec::{Content, Encoding};
use crate::engine::{self, Plan, ShouldStop};
use crate::hdf5::Dataset;
use crate::log::warn_once;

pub fn write(dataset: &Dataset, chunks: &ZfpChunks, selection: Selection<View>, should_stop: ShouldStop) -> Result<()> {
    let ZfpChunks { storage, sides, .. } = chunks;
    let header = &storage.codec.header;
    let count = selection.piece_count(sides);
    let mut plan = Plan::pipelined(selection.memory(), count, header.chunk_bytes(), header.chunk_bytes());
    plan.should_stop = should_stop;

    let jobs = selection.cut(sides).map(|piece| {
        let origin = piece.origin(sides);
        let cuts_blocks = cuts_blocks(dataset, sides, &origin, piece.axes());
        let (window, from) = piece.into_view(sides);
        let covers_chunk = window.counts() == header.shape.size();
        let old = if covers_chunk { None } else { Some(chunks.through_hdf5(dataset, &origin)?) };
        if matches!(old, Some(Content::Coded(_)))
            && storage.codec.is_guarded()
            && header.tolerance().is_none()
            && cuts_blocks
        {
            warn_once!(
                "writing part of a block, which is 4 cells along each axis of a lossy chunk, encodes the rest of it \
                 again, and in this mode can add to its error; use accuracy mode, or write whole blocks or chunks, \
                 which here are {sides:?}"
            );
        }
        Ok((origin, Encoding { storage, window, from, old, earlier: &[] }))
    });
    engine::encode(&plan, jobs, |origin, chunk| dataset.replace_chunk(&origin, &chunk.into_vec()?))
}

/// Whether these `axes` of the chunk at `origin` touch a block, and leave out cells of it that are inside the dataset.
fn cuts_blocks(dataset: &Dataset, sides: &[usize], origin: &[u64], axes: &[Axis]) -> bool {
    axes.iter().enumerate().any(|(at, axis)| {
        let inside = sides[at].min(dataset.shape[at] - origin[at] as usize);
        let blocks = Axis { start: axis.start % sides[at], ..*axis }.block_span();
        axis.count < inside.min(4 * blocks.end) - 4 * blocks.start
    })
}
