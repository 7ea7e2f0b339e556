//! The cells of a chunk that a selection takes.
#![forbid(unsafe_code)]

use std::ops::Range;

use crate::format::Shape;

/// `count` cells, `step` apart, from `start`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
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
    #[inline]
    pub fn block_span(&self) -> Range<usize> {
        self.start / 4..self.cell(self.count - 1) / 4 + 1
    }

    /// Whether the axis selects a cell, and all lie below `size`.
    #[inline]
    pub fn fits(&self, size: usize) -> bool {
        let reach = self.count.checked_sub(1).and_then(|steps| steps.checked_mul(self.step));
        self.step > 0 && reach.and_then(|reach| reach.checked_add(self.start)).is_some_and(|last| last < size)
    }

    /// How many of the stretches of `side` cells, from 0 on, hold a selected cell.
    pub fn pieces(&self, side: usize) -> usize {
        (self.cell(self.count - 1) / side - self.start / side + 1).min(self.count)
    }

    /// The blocks that are touched, as runs of neighbours. Steps of up to 4 leave none out.
    fn block_runs(self) -> impl Iterator<Item = Range<usize>> {
        let runs = if self.step <= 4 { 1 } else { self.count };
        (0..runs).map(move |number| match self.step {
            ..=4 => self.block_span(),
            _ => self.cell(number) / 4..self.cell(number) / 4 + 1,
        })
    }

    fn blocks(self) -> impl Iterator<Item = usize> {
        self.block_runs().flatten()
    }
}

/// A selection inside one chunk, with at least one cell. The axes are in [`Shape`]'s order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window(pub [Axis; 4]);

impl Window {
    pub fn whole(shape: &Shape) -> Self {
        Self(shape.size().map(Axis::whole))
    }

    #[inline]
    pub fn counts(&self) -> [usize; 4] {
        std::array::from_fn(|at| self.0[at].count)
    }

    #[inline]
    pub fn cells(&self) -> usize {
        self.counts().iter().product()
    }

    /// Whether the window lies in a box of these `sizes`.
    #[inline]
    pub fn fits(&self, sizes: [usize; 4]) -> bool {
        self.0.iter().zip(sizes).all(|(axis, size)| axis.fits(size))
    }

    /// How many blocks hold a selected cell.
    pub fn blocks(&self) -> usize {
        self.0.iter().map(|axis| axis.pieces(4)).product()
    }

    /// The numbers of the blocks from the first that holds a selected cell to the last.
    pub fn block_range(&self, shape: &Shape) -> Range<usize> {
        let (mut first, mut last) = (0, 0);
        for (axis, blocks) in self.0.iter().zip(shape.grid()).rev() {
            first = first * blocks + axis.block_span().start;
            last = last * blocks + axis.block_span().end - 1;
        }
        first..last + 1
    }

    /// The blocks that hold a selected cell, as ascending runs of block numbers.
    pub fn block_runs(&self, shape: &Shape) -> impl Iterator<Item = Range<usize>> + use<> {
        let ([x, y, z, w], grid) = (self.0, shape.grid());
        let all = self.block_range(shape);
        let is_one_run = self.blocks() == all.len();
        let slabs = w.blocks().flat_map(move |w| z.blocks().map(move |z| w * grid[2] + z));
        let rows = slabs.flat_map(move |slab| y.blocks().map(move |y| (slab * grid[1] + y) * grid[0]));
        let by_row = rows.flat_map(move |row| x.block_runs().map(move |run| row + run.start..row + run.end));
        is_one_run.then_some(all).into_iter().chain(by_row.take(if is_one_run { 0 } else { usize::MAX }))
    }
}
