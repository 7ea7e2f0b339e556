//! The cells of a chunk that a selection takes.

use std::ops::Range;

use super::Shape;

/// `count` cells, `step` apart, from `start`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub start: usize,
    pub count: usize,
    pub step: usize,
}

impl Axis {
    pub const fn whole(count: usize) -> Self {
        Self { start: 0, count, step: 1 }
    }

    /// Which of the selected cells, by their number in the selection, fall in `cells`.
    #[inline]
    pub fn within(&self, cells: Range<usize>) -> Range<usize> {
        let before = |cell: usize| {
            let distance = cell.saturating_sub(self.start);
            if self.step == 1 { distance } else { distance.div_ceil(self.step) }.min(self.count)
        };
        before(cells.start)..before(cells.end)
    }

    /// The position of the selected cell with this number.
    #[inline]
    pub fn cell(&self, number: usize) -> usize {
        self.start + number * self.step
    }

    /// The blocks from the first that is touched to the last.
    pub fn block_span(&self) -> Range<usize> {
        self.start / 4..self.cell(self.count - 1) / 4 + 1
    }

    fn blocks(&self) -> impl Iterator<Item = usize> {
        self.block_span().filter(|block| !self.within(4 * block..4 * block + 4).is_empty())
    }
}

/// A selection inside one chunk, with at least one cell. The axes are in [`Shape`]'s order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window(pub [Axis; 4]);

impl Window {
    pub fn whole(shape: &Shape) -> Self {
        Self(shape.size().map(Axis::whole))
    }

    pub fn counts(&self) -> [usize; 4] {
        self.0.map(|axis| axis.count)
    }

    pub fn cells(&self) -> usize {
        self.counts().iter().product()
    }

    /// The strides, in cells, of an array that holds the selected cells and nothing else.
    pub fn dense_strides(&self) -> [isize; 4] {
        let [x, y, z, _] = self.counts().map(|count| count as isize);
        [1, x, x * y, x * y * z]
    }

    /// Where the selected cells lie in a dense chunk: the first one, and the strides from it.
    pub fn within(&self, shape: &Shape) -> (usize, [isize; 4]) {
        let dense = Self::whole(shape).dense_strides();
        let first = self.0.iter().zip(dense).map(|(axis, stride)| axis.start * stride as usize).sum();
        (first, std::array::from_fn(|axis| dense[axis] * self.0[axis].step.min(shape.size()[axis]) as isize))
    }

    /// The blocks that hold a selected cell, as ascending runs of block numbers.
    pub fn block_runs(&self, shape: &Shape) -> Vec<Range<usize>> {
        if self.counts() == shape.size() {
            return std::iter::once(0..shape.blocks()).collect();
        }
        let ([x, y, z, w], grid) = (&self.0, shape.grid());
        let mut runs: Vec<Range<usize>> = Vec::new();
        let slabs = w.blocks().flat_map(|w| z.blocks().map(move |z| w * grid[2] + z));
        let rows = slabs.flat_map(|slab| y.blocks().map(move |y| slab * grid[1] + y));
        for block in rows.flat_map(|row| x.blocks().map(move |x| row * grid[0] + x)) {
            match runs.last_mut() {
                Some(run) if run.end == block => run.end += 1,
                _ => runs.push(block..block + 1),
            }
        }
        runs
    }
}
