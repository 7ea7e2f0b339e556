//! A dataset whose chunks can go round the filter pipeline, and what each of them holds.
#![forbid(unsafe_code)]

use std::fs::File;

use crate::array::{Axis, Memory, PerAxis, Window};
use crate::codec::{Bytes, Codec, Content, Storage, Stored, Survey};
use crate::engine::Plan;
use crate::error::refuse;
use crate::format::{FILTER_ID, Header, Shape};
use crate::hdf5::{Dataset, Extent, Filter};
use crate::{Error, Result};

// The bits of a chunk's mask of skipped filters.
const ZFP_SKIPPED: u32 = 1;
const CHECKSUM_SKIPPED: u32 = 2;

pub struct ZfpChunks {
    /// Its codec takes and gives cells in this machine's byte order.
    pub storage: Storage,
    /// In HDF5's order.
    pub sides: PerAxis<usize>,
}

impl ZfpChunks {
    /// `None` unless the pipeline is ZFP, alone or with `fletcher32` after it, and its header fits the dataset.
    pub fn of(dataset: &Dataset) -> Result<Option<Self>> {
        let ids: PerAxis<i32> = dataset.filters.iter().map(|filter| filter.id).collect();
        let (Some(sides), Some(element)) = (&dataset.chunk, dataset.element) else { return Ok(None) };
        let is_ours = matches!(ids[..], [FILTER_ID] | [FILTER_ID, Filter::FLETCHER32]);
        if !is_ours || !Header::is_stored(&dataset.filters[0].words) || !dataset.has_direct_chunks()? {
            return Ok(None);
        }
        let mut header = Header::parse(&dataset.filters[0].words)?;
        let shape = Shape::of_chunk(&sides.iter().map(|&side| side as u64).collect::<PerAxis<_>>());
        if header.chunk_bytes() != sides.iter().product::<usize>() * element.bytes() {
            refuse!(
                "the dataset's ZFP header describes chunks of another size: another ZFP filter left it stale when rechunking"
            );
        } else if shape != Ok(header.shape) || header.scalar.bytes() != element.bytes() {
            return Ok(None);
        }
        let swapped = dataset.cell_type.big_endian;
        header.big_endian ^= swapped;
        let storage = Storage { codec: Codec::new(header), element, swapped, has_checksum: ids.len() == 2 };
        Ok(Some(Self { storage, sides: PerAxis::from_slice(sides) }))
    }

    /// Has the encoder take these cells for missing too.
    pub fn with_missing(mut self, cells: &[u64]) -> Result<Self> {
        let Codec { header, trailer, .. } = &mut self.storage.codec;
        if *trailer && !header.is_lossless() {
            cells.iter().try_for_each(|&cell| header.hints.add_missing(cell, header.scalar))?;
        }
        Ok(self)
    }

    /// How to share out `jobs` jobs that read `cells` cells in all, with blocks that are indexed or not.
    pub fn plan_reading(&self, memory: Memory, jobs: usize, cells: usize, is_indexed: bool) -> Plan<'static> {
        let (codec, width) = (&self.storage.codec, self.storage.element.bytes());
        let whole = codec.work_bytes(&Window::whole(&codec.header.shape), is_indexed);
        // A cell that is wanted costs its whole block, unless its neighbours are wanted too.
        let touched = (cells / jobs).saturating_mul(codec.header.shape.block_cells() * width);
        let job_bytes = if is_indexed || codec.is_fixed_rate() { touched.min(whole) } else { whole };
        Plan::pipelined(memory, jobs, job_bytes, whole)
    }

    /// A chunk that has these bytes, and this mask of skipped filters.
    pub fn content<'a>(&self, bytes: Bytes<'a>, skipped: u32, survey: Option<&'a Survey>) -> Content<'a> {
        let stored =
            Stored { bytes, has_checksum: self.storage.has_checksum && skipped & CHECKSUM_SKIPPED == 0, survey };
        if skipped & ZFP_SKIPPED == 0 { Content::Coded(stored) } else { Content::Raw(stored) }
    }

    pub fn in_file<'a>(&self, file: &'a File, extent: Extent) -> Content<'a> {
        self.content(Bytes::File { file, address: extent.address, length: extent.bytes }, extent.skipped, None)
    }

    /// The chunk at `origin`, as HDF5 reads it.
    pub fn through_hdf5(&self, dataset: &Dataset, origin: &[u64]) -> Result<Content<'static>> {
        if let Some((chunk, skipped)) = dataset.read_chunk(origin)? {
            return Ok(self.content(Bytes::Host(chunk.into()), skipped, None));
        }
        let fill = fill_at(dataset, origin)?;
        // Asking HDF5 for a chunk fails alike when there is none and when the disk falters.
        // Now it has the index.
        if dataset.stored_bytes(origin)? > 0 {
            return Err(Error::Io(format!("HDF5 failed to look up the chunk at {origin:?}")));
        }
        Ok(Content::Fill(fill))
    }
}

/// The value of a chunk that was never written. HDF5 knows that best, and fails here if it is its
/// index that is damaged.
pub fn fill_at(dataset: &Dataset, origin: &[u64]) -> Result<[u8; 8]> {
    let first_cell: PerAxis<Axis> = origin.iter().map(|&at| Axis { start: at as usize, count: 1, step: 1 }).collect();
    let mut value = [0; 8];
    dataset.read_into(&first_cell, &mut value)?;
    Ok(value)
}
