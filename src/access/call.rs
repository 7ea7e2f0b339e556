//! A direct read or write of an open dataset. A read is a reader that lasts for one call.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex};

use super::chunks::ZfpChunks;
use super::file::{Stamp, stamp_of, time_to_settle};
use super::planner::{Planner, Policy, Source, fault_in};
use super::table::Table;
use super::{LEAST_CELLS, Picks, RawArray, Reader, plain, write};
use crate::array::{Element, Memory, Selection, ViewMut};
use crate::engine::ShouldStop;
use crate::error::refuse;
use crate::hdf5::Dataset;
use crate::log::log;
use crate::platform::PerProcess;
use crate::{Result, lock};

/// Walking past this many entries of HDF5's index takes as long as a call to fetch a chunk,
const ENTRIES_PER_CALL: usize = 8;
/// and past one more as long as fetching the code of this many bytes of values.
const VALUE_BYTES_PER_ENTRY: usize = 4096;
/// A read is *sparse* if it takes less than one cell in this many of the chunks that it touches.
const SPARSE: usize = 8;
/// The tables of so many datasets are remembered, for their surveys.
const MOST_REMEMBERED: usize = 4;

/// A direct read or write.
pub struct Call<'a> {
    pub dataset: &'a Dataset<'a>,
    /// They were made for the dataset's shape.
    pub picks: Picks,
    pub array: RawArray,
    pub should_stop: ShouldStop<'a>,
}

impl Call<'_> {
    /// Reads the picked cells into the array.
    ///
    /// # Safety
    /// The array has an element for each of them, which nothing else uses during the call. Any stream is live.
    pub unsafe fn read(mut self) -> Result<()> {
        self.array.is_queued = false;
        let Self { dataset, ref picks, ref array, should_stop } = self;
        let Some(own) = self.own_type()? else {
            // SAFETY: the array is dense and on the host, and the caller vouches for its elements.
            return dataset.read_into(&picks.axes, unsafe { &mut *self.opaque_bytes()? });
        };
        if let Some(reader) = self.virtual_reader()? {
            // SAFETY: the reader has the dataset's shape, and the caller vouches for the array.
            return unsafe { reader.read(picks, self.array, should_stop) };
        }
        // SAFETY: the caller vouches for the array and its stream.
        let Some(selection) = unsafe { array.destination(picks.axes.clone(), own) }? else { return Ok(()) };
        match ZfpChunks::of(dataset)? {
            Some(chunks) => self.read_chunks(chunks, selection),
            None => self.read_plainly(own, selection),
        }
    }

    /// A reader for a virtual dataset, if the read is large enough to repay listing all its sources.
    fn virtual_reader(&self) -> Result<Option<Reader>> {
        let (dataset, cells) = (self.dataset, self.picks.cells());
        let pays = dataset.is_virtual && cells >= LEAST_CELLS && cells / LEAST_CELLS >= dataset.sources()?.len() / 4;
        Ok(pays.then(|| Reader::open(dataset).ok()).flatten())
    }

    fn read_plainly(&self, own: Element, selection: Selection<ViewMut>) -> Result<()> {
        self.picks.for_each_box(selection, &mut |cells| plain::read(self.dataset, own, cells, self.should_stop))
    }

    fn read_chunks(&self, chunks: ZfpChunks, mut selection: Selection<ViewMut>) -> Result<()> {
        let Self { dataset, ref picks, should_stop, .. } = *self;
        let (pieces, shares_chunks) = (picks.pieces(&chunks.sides), picks.share_boxes(&chunks.sides));
        let is_listed = (shares_chunks || self.listing_pays(&chunks, pieces)?) && dataset.has_true_addresses()?;
        let descriptor = if is_listed { dataset.descriptor()? } else { None };
        if shares_chunks && descriptor.is_none() {
            // Each piece would fetch its whole chunk again, where HDF5 has a cache.
            return self.read_plainly(chunks.storage.element, selection);
        }
        log!(
            Debug,
            "reading {pieces} chunks {}",
            if descriptor.is_some() { "by file address" } else { "through H5Dread_chunk" }
        );

        let mut policy = Policy { surveys: shares_chunks, should_stop, ..Policy::default() };
        let mut table;
        let source = if let Some(descriptor) = &descriptor {
            let is_sparse = picks.cells() / pieces < chunks.storage.codec.header.shape.cells() / SPARSE;
            table = Arc::new(Table::list(dataset, chunks)?);
            if is_sparse && selection.memory() == Memory::Host {
                policy.surveys |= recall(&mut table, descriptor.file());
            }
            Source::File(&table, descriptor.file())
        } else {
            Source::Hdf5(&chunks, dataset)
        };
        fault_in(&mut selection, should_stop)?;
        let mut planner = Planner::new(policy, pieces);
        picks.for_each_box(selection, &mut |cells| planner.add(source, cells))?;
        planner.run()
    }

    /// Whether listing all chunks is quicker than asking HDF5 for the `wanted` ones.
    fn listing_pays(&self, chunks: &ZfpChunks, wanted: usize) -> Result<bool> {
        let count = self.dataset.chunk_count();
        let entries_to_walk = count.saturating_mul(if self.dataset.lists_at_once()? { 1 } else { count });
        let saved_by_each = ENTRIES_PER_CALL + chunks.storage.codec.header.chunk_bytes() / VALUE_BYTES_PER_ENTRY;
        Ok(entries_to_walk <= wanted.saturating_mul(saved_by_each))
    }

    /// Writes the array to the picked cells. The cells in `missing` mean "missing" too, beside those of the header.
    ///
    /// # Safety
    /// The array has an element for each of them, and does not change during the call. Any stream is live.
    pub unsafe fn write(mut self, missing: &[u64]) -> Result<()> {
        assert!(!self.picks.has_lists());
        self.array.is_queued = false;
        let dataset = self.dataset;
        if !dataset.is_writable()? {
            refuse!("the dataset's file is open for reading only");
        }
        let Some(own) = self.own_type()? else {
            // SAFETY: the array is dense and on the host, and the caller vouches for its elements.
            return dataset.write(&self.picks.axes, unsafe { &*self.opaque_bytes()? });
        };
        // SAFETY: the caller vouches for the array and its stream.
        let Some(selection) = unsafe { self.array.source(self.picks.axes, own) }? else { return Ok(()) };
        match ZfpChunks::of(dataset)? {
            Some(chunks) => write::write(dataset, &chunks.with_missing(missing)?, selection, self.should_stop),
            None => plain::write(dataset, selection, self.should_stop),
        }
    }

    /// `None` if the dataset holds no plain numbers, and is wanted just as it is.
    fn own_type(&self) -> Result<Option<Element>> {
        if self.dataset.element.is_none() && (!self.array.is_plain() || self.picks.has_lists()) {
            refuse!(
                "the dataset does not hold plain numbers, so it goes only to and from a dense host array of its own type"
            );
        }
        Ok(self.dataset.element)
    }

    fn opaque_bytes(&self) -> Result<*mut [u8]> {
        let bytes = self.dataset.bytes_of(&self.picks.axes);
        if self.array.address == 0 && bytes > 0 {
            refuse!("the array's data pointer is null");
        }
        Ok(std::ptr::slice_from_raw_parts_mut(self.array.address.max(1) as *mut u8, bytes))
    }
}

/// Swaps a table that has just been listed for an equal one of the same file from an earlier call, and says
/// whether there was one. A program that takes one plane after another thus surveys each chunk once.
fn recall(table: &mut Arc<Table>, file: &File) -> bool {
    type Remembered = Mutex<VecDeque<((u64, Stamp), Arc<Table>)>>;
    static REMEMBERED: PerProcess<Remembered> = PerProcess::new();
    let Some(metadata) = file.metadata().ok().filter(|metadata| time_to_settle(metadata).is_zero()) else {
        return false;
    };
    let stamp = (metadata.dev(), stamp_of(&metadata));
    let mut remembered = lock(REMEMBERED.get(Mutex::default));
    let found = remembered.iter().position(|(known, earlier)| *known == stamp && earlier.lists_the_same(table));
    if let Some((_, earlier)) = found.and_then(|at| remembered.remove(at)) {
        *table = earlier;
    }
    remembered.push_front((stamp, table.clone()));
    remembered.truncate(MOST_REMEMBERED);
    found.is_some()
}
