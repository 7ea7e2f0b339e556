//! A dataset whose chunks can go round the filter pipeline, and one such chunk as it is stored.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::Job;
use super::tiles::Tile;
use crate::cpu::Codec;
use crate::error::{grow, refuse};
use crate::format::{FILTER_ID, Header, Shape, Window, fletcher};
use crate::hdf5::{Addresses, Filter};
use crate::{Error, Result};

/// Reading this many bytes that are not needed costs less than another system call.
const GAP_BYTES: usize = 2048;

pub struct ZfpChunks<'a> {
    /// It codes cells in this machine's byte order.
    pub codec: Codec,
    pub sizes: &'a [usize],
    /// `fletcher32` follows ZFP.
    pub has_checksum: bool,
}

enum Bytes<'a> {
    InFile(&'a File, u64),
    InMemory(Vec<u8>),
}

pub enum Content<'a> {
    Coded(Stored<'a>),
    /// Cells in the file's byte order, which an optional filter has left as they were.
    Raw(Stored<'a>),
    /// The one value of a chunk that was never written.
    Fill(Vec<u8>),
}

pub struct Stored<'a> {
    bytes: Bytes<'a>,
    pub length: usize,
    has_checksum: bool,
}

impl<'a> ZfpChunks<'a> {
    /// `None` unless the pipeline is ZFP, alone or with `fletcher32` after it, and its header fits the dataset.
    pub fn of(job: &Job<'a>) -> Result<Option<Self>> {
        let dataset = job.dataset;
        let ids: Vec<i32> = dataset.filters.iter().map(|filter| filter.id).collect();
        let (Some(sizes), [FILTER_ID] | [FILTER_ID, Filter::FLETCHER32]) = (&dataset.chunk, &ids[..]) else {
            return Ok(None);
        };
        if !Header::is_stored(&dataset.filters[0].words) || !dataset.has_direct_chunks()? {
            return Ok(None);
        }
        let mut header = Header::parse(&dataset.filters[0].words)?;
        let shape = Shape::of_chunk(&sizes.iter().map(|&size| size as u64).collect::<Vec<_>>());
        if header.chunk_bytes() != sizes.iter().product::<usize>() * job.element.bytes() {
            refuse!(
                "the dataset's ZFP header describes chunks of another size: another ZFP filter left it stale when rechunking"
            );
        } else if shape != Ok(header.shape) || header.scalar.bytes() != job.element.bytes() {
            return Ok(None);
        }
        header.big_endian ^= dataset.cell_type.big_endian;
        Ok(Some(Self { codec: Codec::new(header), sizes, has_checksum: ids.len() == 2 }))
    }

    /// Finds a tile's chunk. Without `addresses`, this reads it.
    pub fn content<'f>(&self, job: &Job, tile: &Tile, addresses: Option<&'f Addresses>) -> Result<Content<'f>> {
        let found = match addresses {
            Some(addresses) => {
                let extent = job.dataset.extent(addresses, &tile.origin)?;
                extent.map(|extent| (extent.bytes, Bytes::InFile(&addresses.file, extent.address), extent.skipped))
            }
            None => job
                .dataset
                .read_chunk(&tile.origin)?
                .map(|(chunk, skipped)| (chunk.len(), Bytes::InMemory(chunk), skipped)),
        };
        // HDF5 knows best what an absent chunk holds, and fails here if it is its index that is damaged.
        let Some((length, bytes, skipped)) = found else {
            let value = job.dataset.read(&tile.first_cell())?;
            // Asking HDF5 for a chunk fails alike when there is none and when the disk falters. Now it has the index.
            if addresses.is_none() && job.dataset.stored_bytes(&tile.origin)? > 0 {
                return Err(Error::Io(format!("HDF5 failed to look up the chunk at {:?}", tile.origin)));
            }
            return Ok(Content::Fill(value));
        };
        let stored = Stored { bytes, length, has_checksum: self.has_checksum && skipped & 2 == 0 };
        Ok(if skipped & 1 == 0 { Content::Coded(stored) } else { Content::Raw(stored) })
    }
}

impl Content<'_> {
    pub fn stored_bytes(&self) -> usize {
        match self {
            Self::Coded(stored) | Self::Raw(stored) => stored.length,
            Self::Fill(_) => 0,
        }
    }
}

impl Stored<'_> {
    fn copy(&self, part: Range<usize>, buffer: &mut [u8]) -> Result<()> {
        match &self.bytes {
            Bytes::InMemory(bytes) => buffer[part.clone()].copy_from_slice(&bytes[part]),
            Bytes::InFile(file, address) => {
                file.read_exact_at(&mut buffer[part.clone()], address.saturating_add(part.start as u64)).map_err(
                    |error| Error::of_file(format_args!("read the chunk at byte {address} of the file"), &error),
                )?
            }
        }
        Ok(())
    }

    /// Reads the whole chunk into `buffer`, and returns its length without the checksum.
    fn fetch_all(&self, buffer: &mut [u8]) -> Result<usize> {
        self.copy(0..self.length, buffer)?;
        if self.has_checksum { fletcher::verify(&buffer[..self.length]) } else { Ok(self.length) }
    }

    /// The whole chunk without its checksum, which must be `least` bytes or more.
    pub fn to_vec(&self, least: usize) -> Result<Vec<u8>> {
        let mut chunk = Vec::new();
        grow(&mut chunk, self.length)?;
        match self.fetch_all(&mut chunk)? {
            length if length < least => {
                Err(Error::Io(format!("damaged chunk: it is stored raw, in {length} of {least} bytes")))
            }
            length => {
                chunk.truncate(length);
                Ok(chunk)
            }
        }
    }

    /// As [`Self::fetch_all`], but at a fixed rate just the blocks that `window` touches, and the trailer.
    pub fn fetch(&self, header: &Header, window: &Window, buffer: &mut [u8]) -> Result<usize> {
        let Some(bits) = header.fixed_block_bits().filter(|_| !self.has_checksum) else {
            return self.fetch_all(buffer);
        };
        header.check_length(self.length)?;
        let bytes_of =
            |blocks: Range<usize>| blocks.start * bits as usize / 8..(blocks.end * bits as usize).div_ceil(8);
        let trailer = bytes_of(0..header.shape.blocks()).end..self.length;
        let mut pending: Option<Range<usize>> = None;
        for part in window.block_runs(&header.shape).into_iter().map(bytes_of).chain([trailer]) {
            match &mut pending {
                Some(pending) if part.start <= pending.end + GAP_BYTES => pending.end = part.end,
                _ => pending.replace(part).map_or(Ok(()), |done| self.copy(done, buffer))?,
            }
        }
        pending.map_or(Ok(()), |last| self.copy(last, buffer)).map(|()| self.length)
    }
}
