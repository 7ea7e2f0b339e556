//! The exact values that follow a chunk's stream, for the cells that zfp cannot hold.
//!
//! Each cell has a class: 0 if the stream's value stands, then one for each value in a small palette, then one for
//! "take the next literal". Runs of blocks with a single class cost one number. `docs/format.md` has the bytes.

use std::collections::HashMap;

use super::{Header, Packing, low_bits, ones};
use crate::{Error, Result};

/// Stands at both ends, so that damage to either is told from stray bytes.
const MAGIC: [u8; 8] = *b"\x89h5zfp\r\n";
const VERSION: u8 = 1;
const CUT_SHORT: Error = Error::Trailer("is cut short");
const INCONSISTENT: Error = Error::Trailer("does not fit the chunk");

/// Up to 64 cells of one block that have the same exact value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Patch {
    pub block: usize,
    /// The cell of the block that bit 0 of `mask` stands for: 0, or a multiple of 64 in a 4-D block.
    pub first: usize,
    pub mask: u64,
    pub value: u64,
}

impl Patch {
    /// The places `x + 4 y + 16 z + 64 w` in the block.
    pub fn cells(&self) -> impl Iterator<Item = usize> {
        ones(self.mask).map(|bit| self.first + bit)
    }

    /// The patches that give all `cells` of a block one value.
    pub fn whole(block: usize, cells: usize, value: u64) -> impl Iterator<Item = Self> {
        (0..cells).step_by(64).map(move |first| Self { block, first, mask: low_bits(cells.min(64) as u32), value })
    }
}

/// Records one cell's exact value, in the last patch if that has the same.
pub fn record(patches: &mut Vec<Patch>, block: usize, cell: usize, value: u64) {
    let (first, mask) = (cell / 64 * 64, 1 << (cell % 64));
    match patches.last_mut() {
        Some(last) if (last.block, last.first, last.value) == (block, first, value) => last.mask |= mask,
        _ => patches.push(Patch { block, first, mask, value }),
    }
}

/// The trailer for `patches`; nothing if there are none. Where two name one cell, the earlier wins.
pub fn write(header: &Header, mut patches: Vec<Patch>) -> Vec<u8> {
    if patches.is_empty() {
        return Vec::new();
    }
    patches.sort_by_key(|patch| patch.block);
    let (cells, width) = (header.shape.block_cells(), header.scalar.bytes());
    let (palette, has_literals, packing) = choose_palette(&patches, cells, width);
    let literal = palette.len() as u8 + 1;
    let mixed = literal + u8::from(has_literals);

    let mut runs: Vec<(u8, usize)> = Vec::new();
    let mut extend = |kind: u8, count: usize| match runs.last_mut() {
        Some(run) if run.0 == kind => run.1 += count,
        _ => runs.extend((count > 0).then_some((kind, count))),
    };
    let (mut classes, mut literals, mut next) = (Vec::new(), Vec::new(), 0);
    let (mut class_of, mut value_of) = (vec![0; cells], vec![0u64; cells]);
    for group in patches.chunk_by(|a, b| a.block == b.block) {
        class_of.fill(0);
        for patch in group.iter().rev() {
            let class = palette.iter().position(|&value| value == patch.value).map_or(literal, |at| at as u8 + 1);
            patch.cells().for_each(|cell| (class_of[cell], value_of[cell]) = (class, patch.value));
        }
        for cell in (0..cells).filter(|&cell| class_of[cell] == literal) {
            literals.extend(&value_of[cell].to_le_bytes()[..width]);
        }
        let uniform = class_of.iter().all(|&class| class == class_of[0]);
        if !uniform {
            classes.extend(&class_of);
        }
        extend(0, group[0].block - next);
        extend(if uniform { class_of[0] } else { mixed }, 1);
        next = group[0].block + 1;
    }

    let mut body = vec![palette.len() as u8, has_literals.into()];
    palette.iter().for_each(|value| body.extend(&value.to_le_bytes()[..width]));
    let mut run_bytes = Vec::new();
    for (kind, count) in runs {
        put_number(&mut run_bytes, (count - 1) * (usize::from(mixed) + 1) + usize::from(kind));
    }
    for part in [run_bytes, packing.pack(&classes), literals] {
        put_sized(&mut body, &part);
    }
    seal(&body)
}

/// Wraps a trailer's content in its marks, version, length and checksum.
pub fn seal(body: &[u8]) -> Vec<u8> {
    let mut bytes = [&MAGIC[..], &[VERSION]].concat();
    put_sized(&mut bytes, body);
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes.extend(MAGIC);
    bytes
}

/// The palette that makes the trailer smallest, whether literals remain, and the packing of the classes.
fn choose_palette(patches: &[Patch], cells: usize, width: usize) -> (Vec<u64>, bool, Packing) {
    let mut counts = HashMap::new();
    for patch in patches {
        *counts.entry(patch.value).or_insert(0) += patch.mask.count_ones() as usize;
    }
    let mut common: Vec<(u64, usize)> = counts.into_iter().collect();
    common.sort_unstable_by_key(|&(value, count)| (std::cmp::Reverse(count), value));
    let classed_cells = patches.chunk_by(|a, b| a.block == b.block).count() * cells;
    let options = Packing::ALL.map(|packing| {
        let has_literals = common.len() >= packing.values();
        let listed = if has_literals { packing.values() - 2 } else { common.len() };
        let literals: usize = common[listed..].iter().map(|&(_, count)| count).sum();
        (packing.bytes(classed_cells) + (listed + literals) * width, listed, has_literals, packing)
    });
    let (_, listed, has_literals, packing) =
        options.into_iter().reduce(|a, b| if b.0 < a.0 { b } else { a }).expect("three options");
    (common[..listed].iter().map(|&(value, _)| value).collect(), has_literals, packing)
}

/// Hands each patch in the trailer to `apply`. `rest` is what follows the stream; bytes that are no trailer are ignored.
pub fn read(header: &Header, rest: &[u8], mut apply: impl FnMut(Patch)) -> Result<()> {
    let Some(mut body) = open(rest)? else { return Ok(()) };
    let (cells, width) = (header.shape.block_cells(), header.scalar.bytes());
    let (listed, has_literals) = (body.number()?, body.number()?);
    if listed > 15 || has_literals > 1 {
        return Err(INCONSISTENT);
    }
    let mixed = 1 + listed + has_literals;
    let packing = Packing::holding(mixed).ok_or(INCONSISTENT)?;
    let palette = (0..listed).map(|_| body.value(width)).collect::<Result<Vec<_>>>()?;
    let (mut runs, classes, mut literals) = (body.sized()?, body.sized()?.0, body.sized()?);

    let (mut next, mut classed) = (0usize, 0);
    while !runs.0.is_empty() {
        let run = runs.number()?;
        let (kind, count) = (run % (mixed + 1), run / (mixed + 1) + 1);
        let blocks = next..next.checked_add(count).filter(|&end| end <= header.shape.blocks()).ok_or(INCONSISTENT)?;
        next = blocks.end;
        if kind == 0 {
            continue;
        }
        if let Some(&value) = palette.get(kind - 1) {
            blocks.flat_map(|block| Patch::whole(block, cells, value)).for_each(&mut apply);
            continue;
        }
        for part in blocks.flat_map(|block| Patch::whole(block, cells, 0)) {
            let mut masks = [0u64; 16];
            for bit in ones(part.mask) {
                let class =
                    if kind == mixed { packing.get(classes, classed + bit).ok_or(INCONSISTENT)?.into() } else { kind };
                *masks[..mixed].get_mut(class).ok_or(INCONSISTENT)? |= 1 << bit;
            }
            classed += if kind == mixed { cells.min(64) } else { 0 };
            for (&mask, &value) in masks[1..].iter().zip(&palette).filter(|(mask, _)| **mask != 0) {
                apply(Patch { mask, value, ..part });
            }
            for bit in ones(masks.get(listed + 1).copied().unwrap_or(0)) {
                apply(Patch { mask: 1 << bit, value: literals.value(width)?, ..part });
            }
        }
    }
    Ok(())
}

/// Whether `rest`, which follows a stream, is a sound trailer.
pub fn is_present(rest: &[u8]) -> Result<bool> {
    open(rest).map(|body| body.is_some())
}

/// Whether a trailer, sound or not, could start anywhere in the last `bytes` of a chunk.
pub fn may_be_in(bytes: &[u8]) -> bool {
    let ends_inside_mark = (2..MAGIC.len()).any(|length| bytes.ends_with(&MAGIC[..length]));
    ends_inside_mark || memchr::memmem::find(bytes, &MAGIC).is_some()
}

fn open(rest: &[u8]) -> Result<Option<Reader<'_>>> {
    let head = &rest[..rest.len().min(MAGIC.len())];
    if head.len() < 2 || !MAGIC.starts_with(head) {
        return if rest.ends_with(&MAGIC) {
            Err(Error::Trailer("does not start where the stream ends"))
        } else {
            Ok(None)
        };
    }
    let mut reader = Reader(rest);
    let version = reader.take(MAGIC.len() + 1)?[MAGIC.len()];
    let body = reader.sized()?;
    let sealed = &rest[..rest.len() - reader.0.len()];
    if reader.value(4)? != crc32fast::hash(sealed).into() || reader.take(MAGIC.len())? != MAGIC {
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

fn put_sized(bytes: &mut Vec<u8>, part: &[u8]) {
    put_number(bytes, part.len());
    bytes.extend(part);
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or(CUT_SHORT)
    }

    fn value(&mut self, width: usize) -> Result<u64> {
        Ok(self.take(width)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    fn number(&mut self) -> Result<usize> {
        let mut number = 0;
        for shift in (0..63).step_by(7) {
            let byte = self.take(1)?[0];
            number |= usize::from(byte & 0x7f) << shift;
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
