//! A dataset whose chunks can go round the filter pipeline, and what each of them holds.
#![forbid(unsafe_code)]

use crate::array::{Axis, Element, PerAxis};
use crate::codec::{Bytes, Codec, Content, Storage, Stored, Survey};
use crate::error::refuse;
use crate::format::{FILTER_ID, Header, Mode, Scalar, Shape};
use crate::hdf5::{Dataset, Filter};
use crate::{Error, Result};

// The bits of a chunk's mask of skipped filters.
const ZFP_SKIPPED: u32 = 1;
const CHECKSUM_SKIPPED: u32 = 2;

#[derive(PartialEq, Eq)]
pub struct ZfpChunks {
    /// Its codec takes and gives cells in this machine's byte order.
    pub storage: Storage,
    /// In HDF5's order.
    pub sides: PerAxis<usize>,
    /// How many chunks there are along each axis. A chunk's *number* counts them in C order.
    pub grid: PerAxis<usize>,
}

impl ZfpChunks {
    /// For a dataset of this `shape`. `None` if its chunks are too many to number.
    pub fn new(storage: Storage, shape: &[usize], sides: &[usize]) -> Option<Self> {
        let grid: PerAxis<usize> = shape.iter().zip(sides).map(|(size, &side)| size.div_ceil(side)).collect();
        grid.iter().try_fold(1usize, |count, &along| count.checked_mul(along))?;
        Some(Self { storage, sides: PerAxis::from_slice(sides), grid })
    }

    /// Any chunks for a dataset that stores none, and so has only its fill value.
    pub fn unwritten(dataset: &Dataset, element: Element) -> Result<Option<Self>> {
        const MOST_CELLS: usize = 1 << 24;
        const MOST_SIDE: usize = 4096;
        let (mut sides, mut cells) = (vec![1; dataset.shape.len()], 1);
        for (side, &size) in sides.iter_mut().zip(&dataset.shape).rev().take(4) {
            *side = size.clamp(2, MOST_SIDE).min(MOST_CELLS / cells);
            cells *= *side;
        }
        let scalar = if element.bytes() == 4 { Scalar::I32 } else { Scalar::I64 };
        let codec = Codec::new(Header::new(scalar, shape_of(&sides)?, Mode::Reversible)?);
        let storage = Storage { codec, element, swapped: dataset.cell_type.big_endian, has_checksum: false };
        Ok(Self::new(storage, &dataset.shape, &sides))
    }

    /// `None` unless the pipeline is ZFP, alone or with `fletcher32` after it, and its header fits the dataset.
    pub fn of(dataset: &Dataset) -> Result<Option<Self>> {
        let ids: PerAxis<i32> = dataset.filters.iter().map(|filter| filter.id).collect();
        let (Some(sides), Some(element)) = (&dataset.chunk, dataset.element) else { return Ok(None) };
        let is_ours = matches!(ids[..], [FILTER_ID] | [FILTER_ID, Filter::FLETCHER32]);
        if !is_ours || !Header::is_stored(&dataset.filters[0].words) || !dataset.has_direct_chunks()? {
            return Ok(None);
        }
        let mut header = Header::parse(&dataset.filters[0].words)?;
        if header.chunk_bytes() != sides.iter().product::<usize>() * element.bytes() {
            refuse!(
                "the dataset's ZFP header describes chunks of another size: another ZFP filter left it stale when rechunking"
            );
        } else if shape_of(sides) != Ok(header.shape) || header.scalar.bytes() != element.bytes() {
            return Ok(None);
        }
        let swapped = dataset.cell_type.big_endian;
        header.big_endian ^= swapped;
        let storage = Storage { codec: Codec::new(header), element, swapped, has_checksum: ids.len() == 2 };
        Ok(Self::new(storage, &dataset.shape, sides))
    }

    /// Has the encoder take these cells for missing too.
    pub fn with_missing(mut self, cells: &[u64]) -> Result<Self> {
        let Codec { header, trailer, .. } = &mut self.storage.codec;
        if *trailer && !header.is_lossless() {
            cells.iter().try_for_each(|&cell| header.hints.add_missing(cell, header.scalar))?;
        }
        Ok(self)
    }

    /// A chunk that has these bytes, and this mask of skipped filters.
    pub fn content<'a>(&self, bytes: Bytes<'a>, skipped: u32, survey: Option<&'a Survey>) -> Content<'a> {
        let stored =
            Stored { bytes, has_checksum: self.storage.has_checksum && skipped & CHECKSUM_SKIPPED == 0, survey };
        if skipped & ZFP_SKIPPED == 0 { Content::Coded(stored) } else { Content::Raw(stored) }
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

pub fn shape_of(sides: &[usize]) -> Result<Shape> {
    Shape::of_chunk(&sides.iter().map(|&side| side as u64).collect::<PerAxis<_>>())
}

/// The value of a chunk that was never written. HDF5 knows that best, and fails here if it is its
/// index that is damaged.
pub fn fill_at(dataset: &Dataset, origin: &[u64]) -> Result<[u8; 8]> {
    let first_cell: PerAxis<Axis> = origin.iter().map(|&at| Axis { start: at as usize, count: 1, step: 1 }).collect();
    let mut value = [0; 8];
    dataset.read_into(&first_cell, &mut value)?;
    Ok(value)
}
