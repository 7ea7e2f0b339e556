//! Stores a trailer's exact values over the cells that the decoder has stored.

use super::{BlockOrder, Span, Target};
use crate::codec;
use crate::format::Header;
use crate::format::trailer::{Marks, Patch};

/// One thread's way to patch a target. Its blocks must have been decoded, and come in ascending order.
pub struct Patcher<'a> {
    target: &'a Target<'a>,
    header: &'a Header,
    /// The number and the coordinates of the first block in the latest row of blocks.
    row: (usize, [usize; 4]),
}

impl Target<'_> {
    pub fn patcher<'a>(&'a self, header: &'a Header) -> Patcher<'a> {
        assert!(header.scalar.bytes() == self.width && header.shape == self.shape);
        Patcher { target: self, header, row: (0, [0; 4]) }
    }
}

/// A cell's bits.
trait Cell: codec::Cell {
    /// For each 4 marks of a row: all ones in the marked cells.
    const MASKS: [[Self; 4]; 16];
}

macro_rules! cell {
    ($($word:ty),*) => {$(
        impl Cell for $word {
            const MASKS: [[Self; 4]; 16] = {
                let mut masks = [[0; 4]; 16];
                let mut at = 0;
                while at < 64 {
                    masks[at / 4][at % 4] = if (at / 4) >> (at % 4) & 1 == 1 { Self::MAX } else { 0 };
                    at += 1;
                }
                masks
            };
        }
    )*};
}
cell!(u32, u64);

impl Patcher<'_> {
    #[inline]
    pub fn apply(&mut self, patch: Patch) {
        if self.target.width == 4 { self.apply_as::<u32>(patch) } else { self.apply_as::<u64>(patch) }
    }

    #[inline]
    fn apply_as<T: Cell>(&mut self, patch: Patch) {
        let Header { scalar, shape, big_endian, .. } = self.header;
        let cell = |value: u64| T::low_bits(if *big_endian { scalar.swap_bytes(value) } else { value });
        match patch {
            Patch::Blocks(blocks, value) => {
                self.target.check_owns(blocks.start, blocks.len());
                let mut order = BlockOrder { grid: shape.grid(), at: self.locate(blocks.start) };
                let mut left = blocks.len();
                while left > 0 {
                    let span = order.take(left);
                    self.fill(span, cell(value));
                    left -= span.blocks;
                }
            }
            Patch::Same(block, marks, value) => {
                let first = self.locate(block);
                match self.whole_rows(Span { first, blocks: 1 }) {
                    Some(corner) => self.blend(corner, &marks, cell(value)),
                    None => self.scatter(first, &marks, |_| cell(value)),
                }
            }
            Patch::Various(block, marks, values) => {
                let first = self.locate(block);
                self.scatter(first, &marks, |place| cell(values[place]));
            }
        }
    }

    /// As `Shape::locate`, which divides only once for each row.
    #[inline]
    fn locate(&mut self, block: usize) -> [usize; 4] {
        self.target.check_owns(block, 1);
        let shape = &self.header.shape;
        if block.wrapping_sub(self.row.0) >= shape.grid()[0] {
            let [x, y, z, w] = shape.locate(block);
            self.row = (block - x, [0, y, z, w]);
        }
        let (start, [_, y, z, w]) = self.row;
        [block - start, y, z, w]
    }

    /// The offset of a span's first cell, if all its cells are selected, and its rows are contiguous.
    #[inline]
    fn whole_rows(&self, span: Span) -> Option<isize> {
        let (x, left) = (self.target.window.0[0], 4 * span.first[0]);
        let is_selected = left >= x.start && left + 4 * span.blocks <= x.start + x.count;
        let corner = self.target.corner(self.header.shape.rank(), span).filter(|_| is_selected)?;
        Some(corner + (left - x.start) as isize)
    }

    /// Gives the number and the address of each row of a block, whose first cell is at `corner`.
    #[inline]
    fn for_each_row<T>(&self, corner: isize, mut visit: impl FnMut(usize, *mut [T; 4])) {
        let [_, dy, dz, dw] = self.target.strides;
        let first = self.target.base.cast::<T>().wrapping_offset(corner);
        if self.header.shape.rank() == 1 {
            return visit(0, first.cast());
        }
        for sheet in 0..self.header.shape.block_cells() as isize / 16 {
            for y in 0..4 {
                visit(
                    (4 * sheet + y) as usize,
                    first.wrapping_offset(y * dy + (sheet & 3) * dz + (sheet >> 2) * dw).cast(),
                );
            }
        }
    }

    /// Gives all selected cells of a span one value.
    #[inline]
    fn fill<T: Cell>(&self, span: Span, cell: T) {
        if let Some(corner) = self.whole_rows(span) {
            return self.for_each_row(corner, |_, row: *mut [T; 4]| {
                // SAFETY: the span's rows are selected and contiguous, and have 4 cells for each block.
                (0..span.blocks).for_each(|block| unsafe { row.add(block).write_unaligned([cell; 4]) })
            });
        }
        let (target, left) = (self.target, 4 * span.first[0]);
        let numbers = target.window.0[0].within(left..left + 4 * span.blocks);
        for (_, to_w) in target.cells(3, span.first[3]) {
            for (_, to_z) in target.cells(2, span.first[2]) {
                for (_, to_y) in target.cells(1, span.first[1]) {
                    for number in numbers.clone() {
                        let offset = number as isize * target.strides[0] + to_y + to_z + to_w;
                        // SAFETY: `within` and `cells` give selected cells only, and the view has a place for each.
                        unsafe { target.base.cast::<T>().offset(offset).write_unaligned(cell) }
                    }
                }
            }
        }
    }

    /// Gives the marked cells of a block with whole rows one value, with no branch on the marks.
    #[inline]
    fn blend<T: Cell>(&self, corner: isize, marks: &Marks, cell: T) {
        self.for_each_row(corner, |number, row: *mut [T; 4]| {
            let mask = &T::MASKS[(marks.0[number / 16 % 4] >> (number % 16 * 4)) as usize % 16];
            // SAFETY: the block's rows are selected and contiguous, and the decoder has set them.
            unsafe {
                let old = row.read_unaligned();
                row.write_unaligned(std::array::from_fn(|x| old[x] & !mask[x] | cell & mask[x]));
            }
        });
    }

    /// Stores the cells of a block that are both marked and selected.
    fn scatter<T: Cell>(&self, block: [usize; 4], marks: &Marks, cell: impl Fn(usize) -> T) {
        let target = self.target;
        let mut columns = [None; 4];
        target.cells(0, block[0]).for_each(|(x, to_x)| columns[x] = Some(to_x));
        for (w, to_w) in target.cells(3, block[3]) {
            for (z, to_z) in target.cells(2, block[2]) {
                for (y, to_y) in target.cells(1, block[1]) {
                    for (place, to_x) in (4 * y + 16 * z + 64 * w..).zip(columns) {
                        let Some(to_x) = to_x.filter(|_| marks.has(place)) else { continue };
                        // SAFETY: `cells` gives selected cells only, and the view has a place for each.
                        unsafe {
                            target.base.cast::<T>().offset(to_x + to_y + to_z + to_w).write_unaligned(cell(place))
                        }
                    }
                }
            }
        }
    }
}
