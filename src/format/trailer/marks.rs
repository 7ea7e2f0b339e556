//! A set of a block's cells.

use crate::format::{low_bits, ones};

/// A bit for each place `x + 4 y + 16 z + 64 w` in a block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks(pub [u64; 4]);

impl Marks {
    pub const NONE: Self = Self([0; 4]);

    /// Every place of a block of this many cells.
    #[inline]
    pub const fn all(cells: usize) -> Self {
        if cells > 64 { Self([u64::MAX; 4]) } else { Self([low_bits(cells as u32), 0, 0, 0]) }
    }

    /// The places below `cells` that pass a test.
    #[inline]
    pub fn which(cells: usize, mut test: impl FnMut(usize) -> bool) -> Self {
        let mut marks = Self::NONE;
        for place in 0..cells {
            marks.0[place / 64] |= u64::from(test(place)) << (place % 64);
        }
        marks
    }

    /// The places that are among the first `extent` along each axis. An axis that the block lacks has an extent of 1.
    pub fn within(extent: [usize; 4]) -> Self {
        let row = low_bits(extent[0] as u32);
        let plane = (0..extent[1]).fold(0, |rows, y| rows | row << (4 * y));
        let cube = (0..extent[2]).fold(0, |planes, z| planes | plane << (16 * z));
        Self([0, 1, 2, 3].map(|w| if w < extent[3] { cube } else { 0 }))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0[0] | self.0[1] | self.0[2] | self.0[3] == 0
    }

    #[inline]
    pub fn has(&self, place: usize) -> bool {
        self.0[place / 64] >> (place % 64) & 1 == 1
    }

    #[inline]
    pub fn set(&mut self, place: usize) {
        self.0[place / 64] |= 1 << (place % 64);
    }

    #[inline]
    pub fn without(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & !other.0[word]))
    }

    #[inline]
    pub fn add(&mut self, other: &Self) {
        self.0 = std::array::from_fn(|word| self.0[word] | other.0[word]);
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// The places, lowest first.
    #[inline]
    pub fn places(self) -> impl Iterator<Item = usize> {
        (0..4).flat_map(move |word| ones(self.0[word]).map(move |bit| 64 * word + bit))
    }
}
