//! The cells that an encoder wants kept exactly, in little more memory than their trailer will take.

use std::ops::Range;

use super::{Ledger, Marks, Patch, value_of};
use crate::Result;
use crate::error::{grow, reserve};
use crate::format::{Header, low_bits};

/// Exact values for some of a range of blocks, which must be noted in ascending order, each once.
///
/// There are two strings with a bit for each place of each block. A value is stored only where it
/// differs from the one before, so a land mask costs its bits and nothing else:
///
/// ```text
/// cells    . F F . . F N N . 7 8 F
/// marks    0 1 1 0 0 1 1 1 0 1 1 1
/// changes  0 1 0 0 0 0 1 0 0 1 1 1
/// values     F         N     7 8 F
/// ```
pub struct Exact {
    pub(super) header: Header,
    blocks: Range<usize>,
    /// Both are empty until a block is noted.
    pub(super) marks: Vec<u64>,
    pub(super) changes: Vec<u64>,
    values: Vec<u8>,
    last: Option<u64>,
    /// The stream has just been given a stand-in, or has missed its tolerance. A block of nothing but
    /// fill does not count, since the stream holds that too.
    pub(super) differs_from_stream: bool,
    pub ledger: Ledger,
}

impl Exact {
    pub fn new(header: &Header, blocks: Range<usize>) -> Self {
        let (marks, changes, values, ledger) = Default::default();
        Self { header: *header, blocks, marks, changes, values, last: None, differs_from_stream: false, ledger }
    }

    pub fn is_empty(&self) -> bool {
        self.last.is_none()
    }

    /// Notes cells of a block, at least one, that all have one value.
    #[inline]
    pub fn note_same(&mut self, block: usize, marks: &Marks, value: u64) -> Result<()> {
        let start = self.mark(block, marks)?;
        if self.last != Some(value) {
            reserve(&mut self.values, size_of::<u64>())?;
            self.change(start + marks.places().next().expect("a cell to note"), value);
        }
        if !self.differs_from_stream {
            let is_whole = *marks == Marks::all(self.header.shape.block_cells());
            self.differs_from_stream = !is_whole || !self.header.may_be_fill(value);
        }
        Ok(())
    }

    /// Notes any cells of a block. `value` is asked for each of their places, in order.
    #[inline]
    pub fn note(&mut self, block: usize, marks: &Marks, mut value: impl FnMut(usize) -> u64) -> Result<()> {
        let mut places = marks.places();
        let Some(place) = places.next() else { return Ok(()) };
        let first = value(place);
        self.note_same(block, marks, first)?;
        reserve(&mut self.values, self.header.shape.block_cells() * size_of::<u64>())?;
        let start = self.start_of(block);
        places.for_each(|place| {
            let value = value(place);
            if self.last != Some(value) {
                self.change(start + place, value);
                self.differs_from_stream = true;
            }
        });
        Ok(())
    }

    /// Notes what another trailer holds.
    pub fn note_patch(&mut self, patch: Patch) -> Result<()> {
        let differed = self.differs_from_stream;
        match patch {
            Patch::Blocks(mut blocks, value) => {
                let all = Marks::all(self.header.shape.block_cells());
                blocks.try_for_each(|block| self.note_same(block, &all, value))
            }
            Patch::Same(block, marks, value) => self.note_same(block, &marks, value),
            Patch::Various(block, marks, values) => self.note(block, &marks, |place| values[place]),
        }?;
        self.differs_from_stream = differed;
        Ok(())
    }

    /// These cells, and any others in `more`, which has an entry for each block. For a block's number,
    /// `values_of` gives the function from its places to their values.
    pub fn with_cells<V: Fn(usize) -> u64>(self, more: &[Marks], values_of: impl Fn(usize) -> V) -> Result<Self> {
        if more.iter().all(Marks::is_empty) {
            return Ok(self);
        }
        let mut both = Self::new(&self.header, self.blocks.clone());
        let mut passed = 0;
        for (block, more) in self.blocks.clone().zip(more) {
            let (own, changes) = (self.part_of(&self.marks, block), self.part_of(&self.changes, block));
            let mut marks = own;
            marks.add(more);
            if !marks.is_empty() {
                let value_at = values_of(block);
                both.note(block, &marks, |place| {
                    passed += usize::from(changes.has(place));
                    if own.has(place) { self.value(passed - 1) } else { value_at(place) }
                })?;
            }
        }
        both.differs_from_stream = self.misleads();
        both.ledger = self.ledger;
        Ok(both)
    }

    /// Adds the blocks that follow these, from a multiple of 16 on.
    pub fn append(&mut self, mut later: Self) -> Result<()> {
        let start = self.start_of(later.blocks.start);
        if start == 0 {
            *self = later;
            return Ok(());
        }
        self.blocks.end = later.blocks.end;
        let Some(first_word) = later.changes.iter().position(|&word| word != 0) else { return Ok(()) };
        assert!(start.is_multiple_of(64));
        let width = self.header.scalar.bytes();
        let goes_on = self.last == Some(later.value(0));
        if goes_on {
            later.changes[first_word] &= later.changes[first_word] - 1;
        }
        for (bits, more) in [(&mut self.marks, &later.marks), (&mut self.changes, &later.changes)] {
            grow(bits, start / 64 + more.len())?;
            bits[start / 64..].copy_from_slice(more);
        }
        reserve(&mut self.values, later.values.len())?;
        self.values.extend(&later.values[if goes_on { width } else { 0 }..]);
        self.last = later.last;
        self.differs_from_stream |= later.differs_from_stream;
        Ok(())
    }

    /// The position of a block's first bit.
    #[inline]
    fn start_of(&self, block: usize) -> usize {
        (block - self.blocks.start) * self.header.shape.block_cells()
    }

    #[inline]
    fn mark(&mut self, block: usize, marks: &Marks) -> Result<usize> {
        if self.marks.is_empty() {
            let words = self.start_of(self.blocks.end).div_ceil(64);
            grow(&mut self.marks, words)?;
            grow(&mut self.changes, words)?;
        }
        let start = self.start_of(block);
        match self.header.shape.block_cells() {
            256 => self.marks[start / 64..][..4].copy_from_slice(&marks.0),
            _ => self.marks[start / 64] |= marks.0[0] << (start % 64),
        }
        Ok(start)
    }

    /// There must be room for the value.
    #[inline]
    fn change(&mut self, bit: usize, value: u64) {
        self.changes[bit / 64] |= 1 << (bit % 64);
        match self.header.scalar.bytes() {
            4 => self.values.extend_from_slice(&(value as u32).to_le_bytes()),
            _ => self.values.extend_from_slice(&value.to_le_bytes()),
        }
        self.last = Some(value);
    }

    /// A block's part of `marks` or of `changes`.
    #[inline]
    pub(super) fn part_of(&self, bits: &[u64], block: usize) -> Marks {
        let start = self.start_of(block);
        let word = |later: usize| bits.get(start / 64 + later).copied().unwrap_or(0);
        match self.header.shape.block_cells() {
            256 => Marks([word(0), word(1), word(2), word(3)]),
            cells => Marks([word(0) >> (start % 64) & low_bits(cells as u32), 0, 0, 0]),
        }
    }

    /// The value that the change with this number brings.
    #[inline]
    pub(super) fn value(&self, change: usize) -> u64 {
        let width = self.header.scalar.bytes();
        value_of(&self.values[change * width..][..width])
    }

    /// The value of every cell, if there is just one.
    pub(super) fn only_value(&self) -> Option<u64> {
        self.last.filter(|_| self.values.len() == self.header.scalar.bytes())
    }

    /// Gives each stored value, with the count of cells in a row that have it.
    #[inline]
    pub(super) fn for_each_value(&self, mut visit: impl FnMut(u64, usize)) {
        let mut passed = 0;
        let mut count = 0;
        for (&marks, &changes) in self.marks.iter().zip(&self.changes) {
            for bit in crate::format::ones(marks) {
                if changes >> bit & 1 == 1 {
                    if passed > 0 {
                        visit(self.value(passed - 1), count);
                    }
                    passed += 1;
                    count = 0;
                }
                count += 1;
            }
        }
        self.last.into_iter().for_each(|last| visit(last, count));
    }
}
