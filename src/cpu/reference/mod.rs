//! The ZFP codec written to be read: one block at a time, one bit at a time. The fast codecs must match it.
//!
//! A chunk is cut into blocks of 4 cells along each axis, and their codes follow each other with no gap and no index.
//! A block is coded in four steps:
//!
//! 1. Floats become integers that share the block's largest exponent ([`block`]).
//! 2. A transform along each axis gathers the information in few coefficients ([`transform`]).
//! 3. The coefficients are ordered by frequency and written in base -2, where small numbers of either sign start with
//!    zeros ([`transform`]).
//! 4. Their bits are written a plane at a time, most significant first, until one of the mode's limits stops it
//!    ([`planes`]).
#![forbid(unsafe_code)]

mod block;
mod planes;
mod transform;

pub use block::{decode_block, encode_block};
pub use planes::Limits;
pub use transform::{LEAST_DEAD_ZONE_RANK, from_coefficients};

use super::bits::{BitBuffer, Bits};
use super::guard::Guard;
use super::rows::{Source, Target};
use crate::Result;
use crate::codec::{Codec, Grid};
use std::ops::Range;

/// Decodes `blocks`, the first of which starts at bit `at`, and returns where the last ends.
pub(super) fn decode(codec: &Codec, stream: Bits, mut at: u64, blocks: Range<usize>, target: &Target) -> u64 {
    let header = &codec.header;
    for block in blocks {
        let mut cells;
        (cells, at) = decode_block(header, codec.round_last, stream, at);
        if header.big_endian {
            cells = cells.map(|cell| header.scalar.swap_bytes(cell));
        }
        target.put_block(header.shape.locate(block), &cells);
    }
    at
}

/// Appends the codes of `blocks`. A guard sees each block before it is coded, and again as it will read back.
pub(super) fn encode(
    codec: &Codec,
    source: &Source,
    blocks: Range<usize>,
    grid: Option<&Grid>,
    mut guard: Option<&mut Guard>,
    out: &mut BitBuffer,
) -> Result<()> {
    let header = &codec.header;
    let room = header.longest_block_bits().into();
    for block in blocks {
        let mut cells = source.get_block(header.shape.locate(block));
        if header.big_endian {
            cells = cells.map(|cell| header.scalar.swap_bytes(cell));
        }
        if let Some(grid) = grid {
            cells[..header.shape.block_cells()].iter_mut().for_each(|cell| *cell = grid.round_one(*cell));
        }
        let originals = cells;
        let (cells, start) = (&mut cells[..header.shape.block_cells()], out.position());
        let Some(guard) = guard.as_deref_mut() else {
            out.write(room, |writer| encode_block(header, None, cells, writer))?;
            continue;
        };
        let mut marks = guard.hide_missing(cells);
        if guard.may_be_copied(block, cells[0]) {
            guard.complete(block, cells, &marks);
        }
        loop {
            out.write(room, |writer| encode_block(header, Some(guard), cells, writer))?;
            let (decoded, _) = decode_block(header, false, Bits(out.bytes()), start);
            if guard.accept(block, cells, &decoded, &mut marks) {
                break;
            }
            out.write(0, |writer| writer.cut(start))?;
        }
        guard.exact.note(block, &marks, |place| originals[place])?;
    }
    Ok(())
}
