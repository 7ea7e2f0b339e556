//! One dataset of a reader: where its chunks lie, and what has been found out about them.
#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use once_cell::race::OnceBox;

use super::file::{Named, Source};
use crate::Result;
use crate::array::{PerAxis, Window};
use crate::codec::{BlockIndex, Bytes, Content, Survey};
use crate::cpu::{self, Scratch};
use crate::dataset::{ZfpChunks, fill_at};
use crate::error::{refuse, reserve};
use crate::hdf5::{Dataset, Extent};
use crate::settings::settings;

/// What the surveys of all readers in this process take. The first to come are kept: crops are
/// random, so no others would be used more.
static SURVEY_BYTES: AtomicUsize = AtomicUsize::new(0);

pub struct Member {
    pub chunks: ZfpChunks,
    pub shape: PerAxis<usize>,
    /// How many chunks there are along each axis.
    pub grid: PerAxis<usize>,
    /// The chunks that are stored, by ascending number. A *slot* is a place in this list.
    pub extents: Vec<Extent>,
    /// The value of all others.
    pub fill: [u8; 8],
    pub source: Source,
    /// One for each slot. They take no lock, which a forked child could inherit held.
    surveys: Vec<OnceBox<Survey>>,
}

impl Member {
    pub fn new(
        chunks: ZfpChunks,
        shape: PerAxis<usize>,
        extents: Vec<Extent>,
        fill: [u8; 8],
        source: Source,
    ) -> Result<Self> {
        let mut surveys = Vec::new();
        reserve(&mut surveys, extents.len())?;
        surveys.resize_with(extents.len(), OnceBox::new);
        let grid = shape.iter().zip(&chunks.sides).map(|(size, &side)| size.div_ceil(side)).collect();
        Ok(Self { chunks, shape, grid, extents, fill, source, surveys })
    }

    /// Lists a dataset's chunks. If it `borrows` HDF5's descriptor, it must not outlive the dataset.
    pub fn list(dataset: &Dataset, borrows: bool) -> Result<Self> {
        if dataset.is_writable()? {
            refuse!("a reader needs a file that is open for reading only, since a writer may move its chunks");
        }
        let Some(chunks) = ZfpChunks::of(dataset)? else {
            refuse!("the dataset cannot be read directly: its filters are not ZFP alone, or ZFP and then fletcher32");
        };
        let Some(descriptor) = dataset.descriptor()? else {
            refuse!(
                "the dataset cannot be read directly: HDF5 gives no true addresses under SWMR or another driver than \
                 the default, for a lone unlimited axis that is not the first, or, before 1.14.6, after a user block"
            );
        };
        let source = if borrows {
            Source::Borrowed(descriptor)
        } else {
            Source::Named(Named::of(&dataset.file_name()?, &descriptor)?)
        };
        let extents = dataset.extents()?;
        let first_absent = extents.iter().enumerate().take_while(|(slot, extent)| extent.number == *slot).count();
        let fill = if first_absent < dataset.chunk_count() {
            fill_at(dataset, &dataset.chunk_origin(first_absent))?
        } else {
            [0; 8]
        };
        Self::new(chunks, PerAxis::from_slice(&dataset.shape), extents, fill, source)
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
    pub fn content(&self, slot: usize) -> Content<'_> {
        let Extent { address, bytes: length, skipped, .. } = self.extents[slot];
        self.chunks.content(Bytes::File { file: &self.source, address, length }, skipped, self.surveys[slot].get())
    }

    /// Whether reading this window should start with a survey, so that later reads cost only their
    /// own blocks. A window of the whole chunk gains nothing by one.
    pub fn wants_survey(&self, slot: usize, window: &Window) -> bool {
        let storage = &self.chunks.storage;
        self.surveys[slot].get().is_none()
            && (storage.has_checksum || !storage.codec.is_fixed_rate())
            && matches!(self.source, Source::Named(_))
            && window.blocks() < storage.codec.header.shape.blocks()
    }

    /// Surveys a chunk, if `H5ZFP_MEMORY` has room for the result.
    pub fn survey(&self, slot: usize) -> Result<()> {
        let Content::Coded(stored) = self.content(slot) else { return Ok(()) };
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

impl Drop for Member {
    fn drop(&mut self) {
        SURVEY_BYTES.fetch_sub(self.surveyed_bytes(), Relaxed);
    }
}
