//! Reads the exact values of chosen blocks, as the runs and classes that they are stored as.

use std::ops::Range;

use super::index::bits_at;
use super::{Checkpoint, Marks, Reader, TrailerIndex, value_of};
use crate::Result;
use crate::format::{Header, low_bits};

/// Exact values for some blocks.
pub enum Patch<'a> {
    /// All cells of these blocks have one value.
    Blocks(Range<usize>, u64),
    /// Some cells of a block, at least one, have one value.
    Same(usize, Marks, u64),
    /// Some cells of a block have the values at their places.
    Various(usize, Marks, &'a [u64; 256]),
}

/// A reader of a sound trailer. It is fastest when it is asked for blocks in ascending order.
pub struct Trailer<'a> {
    index: &'a TrailerIndex,
    /// What follows the stream.
    rest: &'a [u8],
    cells: usize,
    width: usize,
    /// The block that it stands at.
    block: usize,
    at: Checkpoint,
    values: [u64; 256],
}

impl<'a> Trailer<'a> {
    /// The `index` was built from `rest`.
    pub fn new(header: &Header, index: &'a TrailerIndex, rest: &'a [u8]) -> Self {
        let (cells, width) = (header.shape.block_cells(), header.scalar.bytes());
        Self { index, rest, cells, width, block: 0, at: Checkpoint::default(), values: [0; 256] }
    }

    /// Hands `apply` the patches of these blocks, in order.
    #[inline]
    pub fn read(&mut self, blocks: Range<usize>, mut apply: impl FnMut(Patch) -> Result<()>) -> Result<()> {
        let (index, end) = (self.index, blocks.end.min(self.index.blocks));
        if blocks.start >= end {
            return Ok(());
        }
        let group = blocks.start / TrailerIndex::GROUP;
        if !(group * TrailerIndex::GROUP..=blocks.start).contains(&self.block) {
            self.block = group * TrailerIndex::GROUP;
            self.at = index.checkpoints[group];
        }
        while self.block < end {
            let mut runs = Reader(&self.rest[index.runs + self.at.run..]);
            let (kind, count) = index.next_run(&mut runs)?;
            let run_end = self.at.run_start + count;
            let is_wanted = self.block >= blocks.start;
            let part = self.block..run_end.min(if is_wanted { end } else { blocks.start });
            self.block = part.end;
            if !is_wanted || kind == 0 {
                index.pass(&mut self.at, kind, part.len() * self.cells, &self.rest[index.classes..]);
            } else if kind <= index.listed {
                apply(Patch::Blocks(part, self.value(index.palette, kind - 1)))?;
            } else {
                part.into_iter().try_for_each(|block| self.next_block(block, kind).map_or(Ok(()), &mut apply))?;
            }
            if self.block == run_end {
                self.at.run = self.rest.len() - runs.0.len() - index.runs;
                self.at.run_start = run_end;
            }
        }
        Ok(())
    }

    /// Takes the classes and literals of a block that is mixed, or all literals.
    #[inline]
    fn next_block(&mut self, block: usize, kind: usize) -> Option<Patch<'_>> {
        let index = self.index;
        let (classes, first) = (&self.rest[index.classes..], self.at.classes);
        let is_mixed = kind == index.mixed();
        self.at.classes += if is_mixed { self.cells } else { 0 };
        if index.listed == 1 && !index.has_literals {
            // With a single value, the classes are the marks.
            let word = |later: usize| bits_at(classes, first + 64 * later);
            let marks = match self.cells {
                256 => Marks([word(0), word(1), word(2), word(3)]),
                cells => Marks([word(0) & low_bits(cells as u32), 0, 0, 0]),
            };
            return (!marks.is_empty()).then(|| Patch::Same(block, marks, self.value(index.palette, 0)));
        }
        let marks = Marks::which(self.cells, |place| {
            let class = if is_mixed { index.packing.get(classes, first + place).map_or(0, usize::from) } else { kind };
            if class > index.listed {
                self.values[place] = self.value(index.literals, self.at.literals);
                self.at.literals += 1;
            } else if class > 0 {
                self.values[place] = self.value(index.palette, class - 1);
            }
            class > 0
        });
        Some(Patch::Various(block, marks, &self.values))
    }

    /// The value with this number in the part that starts at byte `part`.
    #[inline]
    fn value(&self, part: usize, number: usize) -> u64 {
        value_of(&self.rest[part + number * self.width..][..self.width])
    }
}
