//! Reads ZFP chunks into the caller's array.

use std::fs::File;
use std::mem::ManuallyDrop;

use super::chunks::{ZfpChunks, fill_at};
use crate::array::{Selection, ViewMut};
use crate::codec::{Content, Decoding};
use crate::engine::{self, ShouldStop};
use crate::hdf5::{Dataset, Extent};
use crate::log::log;
use crate::settings::settings;
use crate::{Result, platform, pool};

/// Walking past this many entries of HDF5's index takes as long as a call to fetch a chunk,
const ENTRIES_PER_CALL: usize = 8;
/// and past one more as long as fetching the code of this many bytes of values.
const VALUE_BYTES_PER_ENTRY: usize = 4096;

/// How a read finds its chunks.
enum Lookup {
    /// HDF5 reads each one, on the calling thread.
    ThroughHdf5,
    /// The workers read them from the file.
    Listed(ManuallyDrop<File>, Vec<Extent>),
    /// The same, with an HDF5 that can be asked for only one address at a time.
    Asked(ManuallyDrop<File>),
}

impl Lookup {
    /// The quickest way to `wanted` chunks that is known to be right.
    fn choose(dataset: &Dataset, chunks: &ZfpChunks, wanted: usize) -> Result<Self> {
        let lists_at_once = dataset.lists_at_once()?;
        let entries_to_walk = dataset.chunk_count().saturating_mul(if lists_at_once { 1 } else { wanted });
        let saved_by_each = ENTRIES_PER_CALL + chunks.storage.codec.header.chunk_bytes() / VALUE_BYTES_PER_ENTRY;
        if entries_to_walk > wanted.saturating_mul(saved_by_each) {
            return Ok(Self::ThroughHdf5);
        }
        Ok(match dataset.descriptor()? {
            Some(file) if lists_at_once => Self::Listed(file, dataset.extents()?),
            Some(file) => Self::Asked(file),
            None => Self::ThroughHdf5,
        })
    }

    fn content(&self, dataset: &Dataset, chunks: &ZfpChunks, origin: &[u64]) -> Result<Content<'_>> {
        let (file, extent) = match self {
            Self::ThroughHdf5 => return chunks.through_hdf5(dataset, origin),
            Self::Asked(file) => (file, dataset.extent(origin)?),
            Self::Listed(file, extents) => {
                let found = extents.binary_search_by_key(&dataset.chunk_number(origin), |extent| extent.number);
                (file, found.ok().map(|at| extents[at]))
            }
        };
        match extent {
            Some(extent) => Ok(chunks.in_file(file, extent)),
            None => fill_at(dataset, origin).map(Content::Fill),
        }
    }
}

pub fn read(
    dataset: &Dataset,
    chunks: &ZfpChunks,
    mut selection: Selection<ViewMut>,
    should_stop: ShouldStop,
) -> Result<()> {
    let count = selection.piece_count(&chunks.sides);
    let mut plan = chunks.plan_reading(selection.memory(), count, selection.cells(), false);
    plan.should_stop = should_stop;
    let lookup = Lookup::choose(dataset, chunks, count)?;
    let how = if matches!(lookup, Lookup::ThroughHdf5) { "through H5Dread_chunk" } else { "by file address" };
    log!(Debug, "reading {count} chunks {how}, {} batches at a time", plan.workers);

    fault_in(&mut selection, should_stop)?;
    let jobs = selection.cut(&chunks.sides).map(|piece| {
        let content = lookup.content(dataset, chunks, &piece.origin(&chunks.sides))?;
        let (window, into) = piece.into_view(&chunks.sides);
        Ok(Decoding { storage: &chunks.storage, content, window, into })
    });
    engine::decode(&plan, jobs)
}

/// Neighbouring chunks share pages, and threads that fault in the same page each clear a copy of it.
/// So the pages of a large array that is about to be written whole are touched first.
pub fn fault_in(selection: &mut Selection<ViewMut>, should_stop: ShouldStop) -> Result<()> {
    const BYTES_BETWEEN_QUESTIONS: usize = 1 << 30;
    let Some(bytes) = selection.as_dense() else { return Ok(()) };
    platform::advise_huge_pages(bytes.as_mut_ptr().cast(), bytes.len());
    for stretch in bytes.chunks_mut(BYTES_BETWEEN_QUESTIONS) {
        should_stop.check()?;
        pool::touch_pages(stretch, settings().threads);
    }
    Ok(())
}
