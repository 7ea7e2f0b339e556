//! One pass over a trailer, which finds it sound and makes any block's exact values cheap to reach.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::{CUT_SHORT, INCONSISTENT, Reader, open};
use crate::Result;
use crate::error::reserve;
use crate::format::{Header, Packing, low_bits, seal};

/// Where a reader stands at some block. `kernels/trailer.cuh` reads the same words.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Checkpoint {
    /// The run that has the block: its byte among the runs, and its first block.
    pub run: usize,
    pub run_start: usize,
    /// The classes and the literals of all earlier blocks.
    pub classes: usize,
    pub literals: usize,
}

/// Where a sound trailer's parts lie, in bytes from the stream's end. It is never stored.
#[derive(Debug)]
pub struct TrailerIndex {
    pub palette: usize,
    pub runs: usize,
    pub classes: usize,
    pub literals: usize,
    pub ledger: Range<usize>,
    /// The size of the palette.
    pub listed: usize,
    pub has_literals: bool,
    pub packing: Packing,
    /// The blocks that the runs cover.
    pub blocks: usize,
    /// One for the first block of each group of those.
    pub checkpoints: Vec<Checkpoint>,
}

impl TrailerIndex {
    /// The blocks from one checkpoint to the next.
    pub const GROUP: usize = 64;

    /// The most that the checkpoints of such a chunk take.
    pub fn checkpoint_bytes(header: &Header) -> usize {
        header.shape.blocks().div_ceil(Self::GROUP) * size_of::<Checkpoint>()
    }

    /// Looks at what follows a stream of `stream_bytes`, in a `chunk` without any seal. Bytes that are
    /// no trailer are ignored.
    pub fn build(header: &Header, chunk: &[u8], stream_bytes: usize) -> Result<Option<Self>> {
        let rest = chunk.get(stream_bytes..).ok_or_else(|| header.truncated(chunk.len()))?;
        seal::check_not_wiped(chunk, rest.len())?;
        let Some(mut body) = open(rest)? else { return Ok(None) };
        let (listed, has_literals) = (body.number()?, body.number()?);
        if listed > 15 || has_literals > 1 {
            return Err(INCONSISTENT);
        }
        let packing = Packing::holding(1 + listed + has_literals).ok_or(INCONSISTENT)?;
        let palette = body.take(listed * header.scalar.bytes())?;
        let (runs, classes, literals) = (body.sized()?.0, body.sized()?.0, body.sized()?.0);
        let offset = |part: &[u8]| part.as_ptr().addr() - rest.as_ptr().addr();
        let ledger = body.sized().map_or(0..0, |Reader(part)| offset(part)..offset(part) + part.len());
        let mut index = Self {
            palette: offset(palette),
            runs: offset(runs),
            classes: offset(classes),
            literals: offset(literals),
            ledger,
            listed,
            has_literals: has_literals == 1,
            packing,
            blocks: 0,
            checkpoints: Vec::new(),
        };
        let end = index.walk(header, runs, classes)?;
        index.check_classes(classes, end.classes)?;
        if end.literals > literals.len() / header.scalar.bytes() { Err(CUT_SHORT) } else { Ok(Some(index)) }
    }

    /// The kind of a run of mixed blocks, which is also the number of classes.
    #[inline]
    pub(super) fn mixed(&self) -> usize {
        1 + self.listed + usize::from(self.has_literals)
    }

    /// Reads a run's kind and its count of blocks.
    #[inline]
    pub(super) fn next_run(&self, runs: &mut Reader) -> Result<(usize, usize)> {
        let (number, kinds) = (runs.number()?, self.mixed() + 1);
        // The usual divisor is a constant, which is several times faster.
        let quotient = if kinds == 3 { number / 3 } else { number / kinds };
        Ok((number - quotient * kinds, quotient + 1))
    }

    /// Moves `at` past `cells` cells in blocks of this kind.
    #[inline]
    pub(super) fn pass(&self, at: &mut Checkpoint, kind: usize, cells: usize, classes: &[u8]) {
        let passed = at.classes..at.classes + if kind == self.mixed() { cells } else { 0 };
        at.classes = passed.end;
        if self.has_literals {
            let literal = self.listed + 1;
            at.literals += if kind == literal { cells } else { self.count(classes, passed, literal) };
        }
    }

    /// Sets the checkpoints, and returns where the last run ends.
    fn walk(&mut self, header: &Header, all_runs: &[u8], classes: &[u8]) -> Result<Checkpoint> {
        let (blocks, cells) = (header.shape.blocks(), header.shape.block_cells());
        reserve(&mut self.checkpoints, blocks.div_ceil(Self::GROUP))?;
        let mut runs = Reader(all_runs);
        let mut at = Checkpoint::default();
        while !runs.0.is_empty() {
            at.run = all_runs.len() - runs.0.len();
            at.run_start = self.blocks;
            let (kind, count) = self.next_run(&mut runs)?;
            let end = self.blocks.checked_add(count).filter(|&end| end <= blocks).ok_or(INCONSISTENT)?;
            while self.checkpoints.len() * Self::GROUP < end {
                let block = self.checkpoints.len() * Self::GROUP;
                self.pass(&mut at, kind, (block - self.blocks) * cells, classes);
                self.checkpoints.push(at);
                self.blocks = block;
            }
            self.pass(&mut at, kind, (end - self.blocks) * cells, classes);
            self.blocks = end;
        }
        Ok(at)
    }

    /// Fails unless there are `count` classes, and all of them exist.
    fn check_classes(&self, classes: &[u8], count: usize) -> Result<()> {
        let is_used = |class: usize| self.count(classes, 0..count, class) > 0;
        let is_sound =
            self.packing.bytes(count) <= classes.len() && !(self.mixed()..self.packing.values()).any(is_used);
        if is_sound { Ok(()) } else { Err(INCONSISTENT) }
    }

    /// How many of these items of `classes` are `class`. They start at a multiple of 4.
    fn count(&self, classes: &[u8], items: Range<usize>, class: usize) -> usize {
        let bits = self.packing.bits();
        let lowest = u64::MAX / low_bits(bits as u32);
        let end = items.end * bits;
        let in_word = |at: usize| {
            // An item of this class becomes all ones, and then its lowest bit alone says so.
            let same = !(bits_at(classes, at) ^ (lowest * class as u64));
            let found = (0..bits).fold(lowest, |found, shift| found & same >> shift);
            (found & low_bits((end - at).min(STEP) as u32)).count_ones() as usize
        };
        /// The most whole items' bits that a word holds after half a byte.
        const STEP: usize = 60;
        (items.start * bits..end).step_by(STEP).map(in_word).sum()
    }
}

/// The 8 bytes from the one with bit `at`, without the bits before that. Zeros follow the end.
#[inline]
pub(super) fn bits_at(bytes: &[u8], at: usize) -> u64 {
    let rest = bytes.get(at / 8..).unwrap_or_default();
    let last = || rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    rest.first_chunk().map_or_else(last, |&bytes| u64::from_le_bytes(bytes)) >> (at % 8)
}
