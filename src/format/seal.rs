//! The checksum that ends a chunk. Almost any bits are a valid ZFP stream, so damage would otherwise go unseen.
//!
//! H5Z-ZFP's chunks have no seal, so a chunk that has lost its own must be told from those. One that
//! is cut ends before its last block does. One whose end is wiped has zeros after its last block.

use crate::{Error, Result};

const MARK: [u8; 8] = *b"\x89h5seal\n";
/// A seal is a CRC-32, and then the mark.
pub const BYTES: usize = size_of::<u32>() + MARK.len();
/// A shorter stream has no seal, which would show in its ratio.
pub const LEAST_STREAM_BYTES: usize = 4096;
/// A zfp that is built with its default stream word pads a stream with zeros to a multiple of this.
const WORD_BYTES: usize = 8;

/// The seal for a chunk's stream and trailer.
pub fn of(content: &[u8]) -> [u8; BYTES] {
    let mut seal = [0; BYTES];
    let (checksum, mark) = seal.split_at_mut(size_of::<u32>());
    checksum.copy_from_slice(&crc32fast::hash(content).to_le_bytes());
    mark.copy_from_slice(&MARK);
    seal
}

/// Whether a chunk of this many bytes is long enough to have a seal.
pub fn fits(chunk_bytes: usize) -> bool {
    chunk_bytes >= LEAST_STREAM_BYTES + BYTES
}

/// The stream and trailer of a chunk that is sealed and sound, or `None` if the chunk has no seal.
pub fn open(chunk: &[u8]) -> Result<Option<&[u8]>> {
    if !fits(chunk.len()) || !chunk.ends_with(&MARK) {
        return Ok(None);
    }
    let (content, seal) = chunk.split_at(chunk.len() - BYTES);
    if seal == of(content) {
        Ok(Some(content))
    } else {
        Err(Error::Damaged("it fails the checksum in its seal".into()))
    }
}

/// Fails if a chunk that has no seal, and `spare_bytes` after its stream, has had its seal wiped.
pub fn check_not_wiped(chunk: &[u8], spare_bytes: usize) -> Result<()> {
    let is_padding = spare_bytes == 0 || (spare_bytes < WORD_BYTES && chunk.len().is_multiple_of(WORD_BYTES));
    if fits(chunk.len()) && chunk.ends_with(&[0; BYTES]) && !is_padding {
        return Err(Error::Damaged("it ends in zeros where its seal should be".into()));
    }
    Ok(())
}
