//! Where a dataset's chunks lie in its file, and what has been found out about them.
#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use once_cell::race::OnceBox;

use super::chunks::{ZfpChunks, fill_at};
use crate::Result;
use crate::array::Window;
use crate::codec::{BlockIndex, Bytes, Content, Medium, Survey};
use crate::cpu::{self, Scratch};
use crate::error::reserve;
use crate::hdf5::{Dataset, Extent};
use crate::settings::settings;

/// What the surveys of all tables in this process take. The first to come are kept: crops are
/// random, so no others would be used more.
static SURVEY_BYTES: AtomicUsize = AtomicUsize::new(0);

pub struct Table {
    pub chunks: ZfpChunks,
    /// The chunks that are stored, by ascending number. A *slot* is a place in this list.
    pub extents: Vec<Extent>,
    /// The value of all others.
    pub fill: [u8; 8],
    /// One for each slot. They take no lock, which a forked child could inherit held.
    surveys: Vec<OnceBox<Survey>>,
}

impl Table {
    pub fn new(chunks: ZfpChunks, extents: Vec<Extent>, fill: [u8; 8]) -> Result<Self> {
        let mut surveys = Vec::new();
        reserve(&mut surveys, extents.len())?;
        surveys.resize_with(extents.len(), OnceBox::new);
        Ok(Self { chunks, extents, fill, surveys })
    }

    /// Lists the chunks of a dataset that has true addresses.
    pub fn list(dataset: &Dataset, chunks: ZfpChunks) -> Result<Self> {
        let extents = dataset.extents()?;
        let first_absent = extents.iter().enumerate().take_while(|(slot, extent)| extent.number == *slot).count();
        let has_absent = first_absent < dataset.chunk_count();
        let fill = if has_absent { fill_at(dataset, &dataset.chunk_origin(first_absent))? } else { [0; 8] };
        Self::new(chunks, extents, fill)
    }

    pub fn lists_the_same(&self, other: &Self) -> bool {
        (&self.chunks, &self.extents, self.fill) == (&other.chunks, &other.extents, other.fill)
    }

    /// The slot of the chunk with this number, if it is stored.
    #[inline]
    pub fn slot(&self, number: usize) -> Option<usize> {
        match self.extents.get(number) {
            Some(extent) if extent.number == number => Some(number),
            _ => self.extents.binary_search_by_key(&number, |extent| extent.number).ok(),
        }
    }

    /// A chunk as it lies in the file.
    pub fn content<'a>(&'a self, slot: usize, file: &'a dyn Medium) -> Content<'a> {
        let Extent { address, bytes: length, skipped, .. } = self.extents[slot];
        self.chunks.content(Bytes::File { file, address, length }, skipped, self.surveys[slot].get())
    }

    pub fn is_surveyed(&self, slot: usize) -> bool {
        self.surveys[slot].get().is_some()
    }

    /// Whether a survey would let a read of this window fetch less than the whole chunk.
    pub fn gains_by_survey(&self, slot: usize, file: &dyn Medium, window: &Window) -> bool {
        let header = &self.chunks.storage.codec.header;
        let needs_all =
            || self.content(slot, file).coded().is_some_and(|it| matches!(it.needed(header, window), Ok(None)));
        !self.is_surveyed(slot) && window.blocks() < header.shape.blocks() && needs_all()
    }

    /// Surveys a chunk, if `H5ZFP_MEMORY` has room for the result.
    pub fn survey(&self, slot: usize, file: &dyn Medium) -> Result<()> {
        let Content::Coded(stored) = self.content(slot, file) else { return Ok(()) };
        let codec = &self.chunks.storage.codec;
        let with_more = |taken: usize, more: usize| Some(taken + more).filter(|&total| total <= settings().memory);
        let index_bytes = if codec.is_fixed_rate() { 0 } else { BlockIndex::bytes_for(codec.header.shape.blocks()) };
        if with_more(SURVEY_BYTES.load(Relaxed), size_of::<Survey>() + index_bytes).is_none() {
            return Ok(());
        }
        let survey = cpu::survey(codec, &stored, &mut Scratch::default())?;
        let bytes = survey.bytes();
        let has_room = SURVEY_BYTES.try_update(Relaxed, Relaxed, |taken| with_more(taken, bytes)).is_ok();
        // Another thread may have been quicker.
        if has_room && self.surveys[slot].set(Box::new(survey)).is_err() {
            SURVEY_BYTES.fetch_sub(bytes, Relaxed);
        }
        Ok(())
    }

    /// The memory that its surveys take now.
    pub fn surveyed_bytes(&self) -> usize {
        self.surveys.iter().filter_map(OnceBox::get).map(Survey::bytes).sum()
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        SURVEY_BYTES.fetch_sub(self.surveyed_bytes(), Relaxed);
    }
}
