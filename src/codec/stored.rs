//! A chunk's stored bytes, wherever they are, and the fetching of just those that a window needs.

use std::borrow::Cow;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::{BlockIndex, OnDevice, Survey};
use crate::array::Window;
use crate::error::grow;
use crate::format::{Header, fletcher, seal};
use crate::{Error, Result};

/// Reading this many bytes that are not needed costs less than another system call.
const GAP_BYTES: usize = 2048;

/// Fills a buffer from an address in a file.
pub type ReadAt<'a> = &'a dyn Fn(&mut [u8], u64) -> std::io::Result<()>;

/// What a file's bytes are read from.
pub trait Medium: Sync {
    /// Lends `reads` a way to read. A file that is not always open is opened once for them all.
    fn lend(&self, reads: &mut dyn FnMut(ReadAt) -> Result<()>) -> Result<()>;
}

impl Medium for File {
    fn lend(&self, reads: &mut dyn FnMut(ReadAt) -> Result<()>) -> Result<()> {
        reads(&|buffer, address| self.read_exact_at(buffer, address))
    }
}

pub enum Bytes<'a> {
    File {
        file: &'a dyn Medium,
        address: u64,
        length: usize,
    },
    Host(Cow<'a, [u8]>),
    /// Only that device can decode these. They have no checksum.
    Device(&'a OnDevice),
}

pub struct Stored<'a> {
    pub bytes: Bytes<'a>,
    /// The bytes end in a `fletcher32` checksum.
    pub has_checksum: bool,
    /// What an earlier pass over these same bytes has found.
    pub survey: Option<&'a Survey>,
}

/// The bytes of a chunk that decoding a window reads.
pub struct Needed {
    /// From the first block that is touched to the last.
    pub blocks: Range<usize>,
    /// What follows the stream, which may be a trailer.
    pub rest: Range<usize>,
}

impl<'a> Stored<'a> {
    /// A chunk in memory, as the filter gets it.
    pub fn borrowed(chunk: &'a [u8]) -> Self {
        Self { bytes: Bytes::Host(chunk.into()), has_checksum: false, survey: None }
    }

    /// The chunk's size, without its checksum and its seal if those have been verified.
    pub fn length(&self) -> usize {
        match (&self.bytes, self.survey) {
            (_, Some(survey)) => survey.length,
            (Bytes::File { length, .. }, None) => *length,
            (Bytes::Host(bytes), None) => bytes.len(),
            (Bytes::Device(kept), None) => kept.length(),
        }
    }

    pub fn index(&self) -> Option<&'a BlockIndex> {
        self.survey?.index.as_ref()
    }

    fn is_unverified(&self) -> bool {
        self.has_checksum && self.survey.is_none()
    }

    /// The whole chunk without its checksum. It is read into `buffer` unless it is in memory.
    pub fn whole<'b>(&'b self, buffer: &'b mut Vec<u8>) -> Result<&'b [u8]> {
        let chunk = match &self.bytes {
            Bytes::Host(bytes) => &bytes[..self.length()],
            Bytes::File { .. } | Bytes::Device(_) => {
                grow(buffer, self.length())?;
                self.copy(0, &mut buffer[..self.length()])?;
                &buffer[..self.length()]
            }
        };
        Ok(&chunk[..self.verify(chunk)?])
    }

    /// As [`Self::whole`], for a chunk that is stored raw.
    pub fn raw<'b>(&'b self, header: &Header, buffer: &'b mut Vec<u8>) -> Result<&'b [u8]> {
        let (cells, wanted) = (self.whole(buffer)?, header.chunk_bytes());
        let too_short = || Error::Damaged(format!("it is stored raw, in {} of {wanted} bytes", cells.len()));
        cells.get(..wanted).ok_or_else(too_short)
    }

    /// As [`Self::whole`], but only the bytes that `window` needs are sure to be the chunk's.
    pub fn for_window<'b>(&'b self, header: &Header, window: &Window, buffer: &'b mut Vec<u8>) -> Result<&'b [u8]> {
        let (Bytes::File { .. }, Some(needed)) = (&self.bytes, self.needed(header, window)?) else {
            return self.whole(buffer);
        };
        grow(buffer, self.length())?;
        let chunk = &mut buffer[..self.length()];
        self.copy_blocks(header, window, 0, chunk)?;
        self.copy(needed.rest.start, &mut chunk[needed.rest])?;
        Ok(chunk)
    }

    /// `None` if the whole chunk must be read: to verify it, or to find its blocks.
    pub fn needed(&self, header: &Header, window: &Window) -> Result<Option<Needed>> {
        header.check_length(self.length())?;
        assert!(self.index().is_none_or(|index| index.blocks() == header.shape.blocks()));
        let Some(stream) = self.bytes_of(header, 0..header.shape.blocks()).filter(|_| !self.is_unverified()) else {
            return Ok(None);
        };
        if stream.end > self.length() {
            return Err(header.truncated(self.length()));
        } else if self.survey.is_none() && stream.end < self.length() && seal::fits(self.length()) {
            return Ok(None);
        }
        let blocks = self.bytes_of(header, window.block_range(&header.shape));
        Ok(blocks.map(|blocks| Needed { blocks, rest: stream.end..self.length() }))
    }

    /// The bytes that hold these blocks, if that is known without a scan.
    fn bytes_of(&self, header: &Header, blocks: Range<usize>) -> Option<Range<usize>> {
        let [start, end] = match header.fixed_block_bits() {
            Some(bits) => [blocks.start, blocks.end].map(|block| block as u64 * u64::from(bits)),
            None => [self.index()?.start(blocks.start), self.index()?.start(blocks.end)],
        };
        Some((start / 8) as usize..end.div_ceil(8) as usize)
    }

    /// The bytes that are read for the blocks that `window` touches. [`Self::needed`] must have an answer.
    pub fn block_bytes(&self, header: &Header, window: &Window) -> impl Iterator<Item = Range<usize>> {
        let mut runs = window.block_runs(&header.shape).filter_map(|run| self.bytes_of(header, run)).peekable();
        std::iter::from_fn(move || {
            let mut bytes = runs.next()?;
            while let Some(next) = runs.next_if(|next| next.start <= bytes.end + GAP_BYTES) {
                bytes.end = next.end;
            }
            Some(bytes)
        })
    }

    /// Copies those bytes into `buffer`, which stands for the chunk from byte `from` on.
    pub fn copy_blocks(&self, header: &Header, window: &Window, from: usize, buffer: &mut [u8]) -> Result<()> {
        self.copy_ranges(self.block_bytes(header, window), from, buffer)
    }

    /// Fills `buffer` with the chunk's bytes from byte `from` on.
    pub fn copy(&self, from: usize, buffer: &mut [u8]) -> Result<()> {
        if buffer.is_empty() {
            return Ok(());
        }
        self.copy_ranges(std::iter::once(from..from + buffer.len()), from, buffer)
    }

    /// `buffer` stands for the chunk from byte `from` on.
    fn copy_ranges(
        &self,
        mut ranges: impl Iterator<Item = Range<usize>>,
        from: usize,
        buffer: &mut [u8],
    ) -> Result<()> {
        let place = |range: &Range<usize>| range.start - from..range.end - from;
        match self.bytes {
            Bytes::Device(_) => unreachable!("the engine sends chunks on a device to that device"),
            Bytes::Host(ref bytes) => {
                ranges.for_each(|range| buffer[place(&range)].copy_from_slice(&bytes[range]));
                Ok(())
            }
            Bytes::File { file, address, .. } => file.lend(&mut |read_at| {
                let read = |range| read_at(&mut buffer[place(&range)], address.saturating_add(range.start as u64));
                let failed =
                    |error| Error::of_file(format_args!("read the chunk at byte {address} of the file"), &error);
                ranges.try_for_each(read).map_err(failed)
            }),
        }
    }

    /// The length without its checksum of `chunk`, a whole copy of this one, if that is right.
    pub fn verify(&self, chunk: &[u8]) -> Result<usize> {
        if self.is_unverified() { fletcher::verify(chunk) } else { Ok(chunk.len()) }
    }
}
