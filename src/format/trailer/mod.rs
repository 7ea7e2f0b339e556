//! The exact values that follow a chunk's stream, for the cells that zfp cannot hold.
//!
//! Each cell has a class: 0 if the stream's value stands, then one for each value in a small palette, then one for
//! "take the next literal". Runs of blocks with a single class cost one number. `docs/format.md` has the bytes.
//!
//! An encoder notes cells in an [`Exact`], which writes the trailer. A decoder checks it once, which
//! gives a [`TrailerIndex`], and then reads the [`Patch`]es of just the blocks that it wants.

mod exact;
mod index;
mod ledger;
mod marks;
mod padding;
mod palette;
mod read;
mod write;

pub use exact::Exact;
pub use index::{Checkpoint, TrailerIndex};
pub use ledger::Ledger;
pub use marks::Marks;
pub use read::{Patch, Trailer};

use crate::error::reserve;
use crate::{Error, Result};

/// Stands at both ends, so that damage to either is told from stray bytes.
const MAGIC: [u8; 8] = *b"\x89h5zfp\r\n";
const VERSION: u8 = 1;
const LONGEST_NUMBER: usize = 9;
const CUT_SHORT: Error = Error::Trailer("is cut short");
const INCONSISTENT: Error = Error::Trailer("does not fit the chunk");

/// Wraps a trailer's content in its marks, version, length and checksum.
pub fn wrap(body: &[u8]) -> Result<Vec<u8>> {
    wrap_with(body.len(), |bytes| bytes.extend(body))
}

/// As [`wrap`], for a content of `length` bytes that `append` adds.
fn wrap_with(length: usize, append: impl FnOnce(&mut Vec<u8>)) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reserve(&mut bytes, 2 * MAGIC.len() + 1 + LONGEST_NUMBER + length + size_of::<u32>())?;
    bytes.extend(MAGIC);
    bytes.push(VERSION);
    put_number(&mut bytes, length);
    append(&mut bytes);
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes.extend(MAGIC);
    Ok(bytes)
}

/// Whether a chunk, without any seal, ends in a trailer that has exact values. Its stream is not parsed.
pub fn has_values(chunk: &[u8]) -> Result<bool> {
    if !chunk.ends_with(&MAGIC) {
        return Ok(false);
    }
    let body = memchr::memmem::rfind_iter(chunk, &MAGIC).find_map(|start| open(&chunk[start..]).ok().flatten());
    let mut body = body.ok_or(Error::Trailer("fails its checksum"))?;
    // The size of the palette, and whether there are literals.
    Ok(body.number()? > 0 || body.number()? > 0)
}

/// Whether a trailer, sound or not, could start anywhere in the last `bytes` of a chunk.
pub fn may_be_in(bytes: &[u8]) -> bool {
    let ends_inside_mark = (1..MAGIC.len()).any(|length| bytes.ends_with(&MAGIC[..length]));
    ends_inside_mark || memchr::memmem::find(bytes, &MAGIC).is_some()
}

fn open(rest: &[u8]) -> Result<Option<Reader<'_>>> {
    let head = &rest[..rest.len().min(MAGIC.len())];
    if head.is_empty() || !MAGIC.starts_with(head) {
        return if rest.ends_with(&MAGIC) {
            Err(Error::Trailer("does not start where the stream ends"))
        } else {
            Ok(None)
        };
    }
    let mut reader = Reader(rest);
    let version = reader.take(MAGIC.len() + 1)?[MAGIC.len()];
    let body = reader.sized()?;
    let checked = &rest[..rest.len() - reader.0.len()];
    if reader.value(4)? != crc32fast::hash(checked).into() || reader.take(MAGIC.len())? != MAGIC {
        return Err(Error::Trailer("fails its checksum"));
    }
    if version != VERSION {
        return Err(Error::Trailer("has a newer version; upgrade h5zfp"));
    }
    Ok(Some(body))
}

/// Appends a number 7 bits at a time, low bits first, with the top bit set on all bytes but the last.
fn put_number(bytes: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

/// The value that these little-endian bytes, 4 or 8 of them, hold.
#[inline]
fn value_of(bytes: &[u8]) -> u64 {
    let narrow = || u32::from_le_bytes(bytes.try_into().expect("a cell has 4 or 8 bytes")).into();
    bytes.try_into().map_or_else(|_| narrow(), u64::from_le_bytes)
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or(CUT_SHORT)
    }

    fn value(&mut self, width: usize) -> Result<u64> {
        self.take(width).map(value_of)
    }

    #[inline]
    fn number(&mut self) -> Result<usize> {
        let mut number = 0;
        for digit in 0..LONGEST_NUMBER {
            let byte = self.take(1)?[0];
            number |= usize::from(byte & 0x7f) << (7 * digit);
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(INCONSISTENT)
    }

    fn sized(&mut self) -> Result<Self> {
        let count = self.number()?;
        self.take(count).map(Self)
    }
}
