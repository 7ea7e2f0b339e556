//! A chunk's geometry, and its division into blocks of 4 cells along each axis.

use crate::Result;
use crate::error::refuse;

/// The 1 to 4 axes that zfp codes, fastest first: the reverse of HDF5's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    rank: usize,
    size: [usize; 4],
}

impl Shape {
    /// Takes the axes fastest first, and refuses those that the stored header cannot hold.
    pub fn new(axes: &[usize]) -> Result<Self> {
        let rank = axes.len();
        if !(1..=4).contains(&rank) {
            refuse!("chunk must have only 1...4 non-unity dimensions, and this one has {rank}; choose other chunks");
        }
        // A lone axis has a 48-bit field, of which zfp reads back 32.
        let longest = 1 << (48 / rank).min(32);
        if let Some(axis) = axes.iter().find(|axis| !(1..=longest).contains(*axis)) {
            refuse!(
                "a chunk axis of {axis} is too long for the ZFP header, which holds at most {longest} per axis in \
                 {rank} dimensions; choose smaller chunks"
            );
        }
        Ok(Self { rank, size: std::array::from_fn(|axis| axes.get(axis).copied().unwrap_or(1)) })
    }

    /// As [`Self::new`], for a stream that has no header. Axes may be as long as a header holds in two dimensions.
    pub fn headerless(axes: &[usize]) -> Result<Self> {
        const LONGEST: usize = 1 << 24;
        const MOST_CELLS: usize = 1 << 32;
        let rank = axes.len();
        if !(1..=4).contains(&rank) {
            refuse!("zfp codes chunks of 1 to 4 axes, those of length 1 included, and this one has {rank}");
        }
        let cells = axes.iter().fold(1, |cells: usize, &axis| cells.saturating_mul(axis));
        if !(1..=MOST_CELLS).contains(&cells) || (rank > 1 && axes.iter().any(|&axis| axis > LONGEST)) {
            refuse!(
                "a zfp chunk has 1 to 2^32 cells, and at most 2^24 along each of several axes; choose other chunks"
            );
        }
        Ok(Self { rank, size: std::array::from_fn(|axis| axes.get(axis).copied().unwrap_or(1)) })
    }

    /// The shape of an HDF5 chunk: its axes of length 1 do not count.
    pub fn of_chunk(dimensions: &[u64]) -> Result<Self> {
        Self::new(&dimensions.iter().rev().filter(|&&size| size > 1).map(|&size| size as usize).collect::<Vec<_>>())
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    /// Cells along each axis; 1 past the rank.
    pub fn size(&self) -> [usize; 4] {
        self.size
    }

    pub fn cells(&self) -> usize {
        self.size.iter().product()
    }

    /// Blocks along each axis.
    #[inline]
    pub fn grid(&self) -> [usize; 4] {
        std::array::from_fn(|axis| self.size[axis].div_ceil(4))
    }

    #[inline]
    pub fn blocks(&self) -> usize {
        self.size.iter().map(|size| size.div_ceil(4)).product()
    }

    pub fn block_cells(&self) -> usize {
        1 << (2 * self.rank)
    }

    /// The grid coordinates of the block with this number in the stream.
    pub fn locate(&self, mut block: usize) -> [usize; 4] {
        self.grid().map(|blocks| {
            let coordinate = block % blocks;
            block /= blocks;
            coordinate
        })
    }

    /// How many of a block's cells along each axis lie inside the chunk.
    pub fn extent(&self, block: [usize; 4]) -> [usize; 4] {
        Self::extent_in(self.size, block)
    }

    /// The same for a box with these `sides` at the chunk's origin.
    pub fn extent_in(sides: [usize; 4], block: [usize; 4]) -> [usize; 4] {
        std::array::from_fn(|axis| sides[axis].saturating_sub(4 * block[axis]).min(4))
    }

    /// Which cell stands at each of the 4 places along an axis with only `extent` cells.
    pub const fn padding(extent: usize) -> [usize; 4] {
        [[0, 0, 0, 0], [0, 1, 1, 0], [0, 1, 2, 0], [0, 1, 2, 3]][extent - 1]
    }
}
