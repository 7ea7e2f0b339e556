//! The caller's arrays, which threads read and write a run of blocks at a time.
//!
//! A *tile* holds blocks that are neighbours along x: cell `(x, y, z, w)` is at `x + pitch * (y + 4 z + 16 w)`.

mod patch;

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::Pod;

use crate::array::{Layout, Memory, View, ViewMut, Window};
use crate::format::{Header, Shape};
use crate::platform;

/// Blocks that are neighbours along x.
#[derive(Clone, Copy, Default)]
pub struct Span {
    /// The grid coordinates of the first.
    pub first: [usize; 4],
    pub blocks: usize,
}

/// Walks the blocks of a chunk in stream order.
pub struct BlockOrder {
    grid: [usize; 4],
    at: [usize; 4],
}

impl BlockOrder {
    pub fn new(shape: &Shape, block: usize) -> Self {
        Self { grid: shape.grid(), at: shape.locate(block) }
    }

    /// The next `most` blocks, or those up to the end of the row.
    #[inline(always)]
    pub fn take(&mut self, most: usize) -> Span {
        let span = Span { first: self.at, blocks: most.min(self.grid[0] - self.at[0]) };
        self.at[0] += span.blocks;
        for axis in 0..3 {
            if self.at[axis] < self.grid[axis] {
                break;
            }
            self.at[axis] = 0;
            self.at[axis + 1] += 1;
        }
        span
    }
}

/// Panics unless these are host cells of the header's width, which zfp can take as they are.
fn check(header: &Header, cells: &Layout) {
    assert!(cells.memory == Memory::Host && cells.element.bits() == header.scalar.bits() && !cells.swapped);
}

/// Where the selected cells of some of a chunk's blocks go. It serves one thread, and can be split for more.
pub struct Target<'a> {
    base: *mut u8,
    width: usize,
    shape: Shape,
    /// The blocks that it may store.
    blocks: Range<usize>,
    window: Window,
    strides: [isize; 4],
    array: PhantomData<&'a mut [u8]>,
}

// SAFETY: no other target has any of its blocks, and different blocks have different cells.
unsafe impl Send for Target<'_> {}

impl<'a> Target<'a> {
    /// `array` has a cell for each that `window` selects.
    pub fn new(header: &Header, window: &Window, array: &'a mut ViewMut) -> Self {
        check(header, array);
        assert!(window.fits(header.shape.size()) && window.counts() == array.counts);
        Self {
            base: array.first() as *mut u8,
            width: header.scalar.bytes(),
            shape: header.shape,
            blocks: window.block_range(&header.shape),
            window: *window,
            strides: array.strides,
            array: PhantomData,
        }
    }

    /// A target for each of these ascending ranges of its blocks.
    pub fn split(&mut self, parts: impl Iterator<Item = Range<usize>>) -> Vec<Target<'_>> {
        let mut rest = self.blocks.clone();
        let part = |blocks: Range<usize>| {
            assert!(rest.start <= blocks.start && blocks.start <= blocks.end && blocks.end <= rest.end);
            rest.start = blocks.end;
            Target { blocks, ..*self }
        };
        parts.map(part).collect()
    }

    pub fn blocks(&self) -> Range<usize> {
        self.blocks.clone()
    }

    /// Panics unless it may store `count` blocks from this number on.
    #[inline(always)]
    fn check_owns(&self, first: usize, count: usize) {
        assert!(self.blocks.start <= first && first + count <= self.blocks.end);
    }

    pub fn window(&self) -> Window {
        self.window
    }

    /// The selected cells of one axis of a block, as their place in the block and their offset in the array.
    #[inline(always)]
    fn cells(&self, axis: usize, block: usize) -> impl Iterator<Item = (usize, isize)> + Clone {
        let (selected, stride) = (self.window.0[axis], self.strides[axis]);
        selected
            .within(4 * block..4 * block + 4)
            .map(move |number| (selected.cell(number) % 4, number as isize * stride))
    }

    /// The offset of a span's first row, if all its rows are selected, and each is contiguous.
    #[inline(always)]
    fn corner(&self, rank: usize, span: Span) -> Option<isize> {
        let (mut corner, mut whole) = (0isize, self.window.0[0].step == 1 && self.strides[0] == 1);
        for axis in 1..rank {
            let (selected, first) = (self.window.0[axis], 4 * span.first[axis]);
            whole &= selected.step == 1 && first >= selected.start && first + 4 <= selected.start + selected.count;
            corner = corner.wrapping_add(self.strides[axis].wrapping_mul(first.wrapping_sub(selected.start) as isize));
        }
        whole.then_some(corner)
    }

    /// Asks for the memory that `span` will be stored in. A large array's rows are not in the cache, and are too far
    /// apart for the processor to foresee, so storing them would take as long as decoding them.
    #[inline(always)]
    pub(super) fn prefetch(&self, rank: usize, span: Span) {
        const LINE: usize = 64;
        let Some(corner) = self.corner(rank, span).filter(|_| rank > 1) else { return };
        let (left, [_, dy, dz, dw]) = (4 * span.first[0] as isize - self.window.0[0].start as isize, self.strides);
        let bytes = 4 * span.blocks * self.width;
        for row in 0..1 << (2 * rank - 2) {
            let offset = corner + left + row % 4 * dy + row / 4 % 4 * dz + row / 16 * dw;
            let start = self.base.wrapping_offset(offset * self.width as isize);
            (0..bytes).step_by(LINE).for_each(|at| platform::prefetch(start.wrapping_add(at)));
            platform::prefetch(start.wrapping_add(bytes - 1));
        }
    }

    /// Stores the selected cells of a tile of `rank` axes, or fewer.
    #[inline(always)]
    pub(super) fn put<T: Pod>(&self, rank: usize, span: Span, tile: &[T], pitch: usize) {
        assert!(size_of::<T>() == self.width && rank >= self.shape.rank());
        let (x, left) = (self.window.0[0], 4 * span.first[0]);
        let numbers = x.within(left..left + 4 * span.blocks);
        if numbers.is_empty() {
            return;
        }
        let (grid, first) = (self.shape.grid(), span.first);
        self.check_owns(first[0] + grid[0] * (first[1] + grid[1] * (first[2] + grid[2] * first[3])), span.blocks);
        assert!(numbers.len() <= pitch);
        let (skip, contiguous) = (x.cell(numbers.start) - left, x.step == 1 && self.strides[0] == 1);
        let put_row = |row: usize, offset: isize| {
            let row = &tile[row * pitch + skip..];
            let to = self.base.cast::<T>().wrapping_offset(offset + numbers.start as isize * self.strides[0]);
            if contiguous {
                // SAFETY: `within` gives selected cells only, and the view has a place for each.
                unsafe { copy_row(row[..numbers.len()].as_ptr(), to, numbers.len(), pitch) }
            } else {
                for at in 0..numbers.len() {
                    // SAFETY: `at` counts selected cells of this row, and the view has a place for each.
                    unsafe { to.offset(at as isize * self.strides[0]).write_unaligned(row[at * x.step]) }
                }
            }
        };
        if rank == 1 {
            return put_row(0, 0);
        }
        if let Some(corner) = self.corner(rank, span) {
            let corner = corner + numbers.start as isize;
            let (rows, [_, dy, dz, dw]) =
                (&tile[skip..][..(pitch << (2 * rank - 2)) - pitch + numbers.len()], self.strides);
            for sheet in 0..1 << (2 * rank - 4) {
                for y in 0..4 {
                    let (from, to) =
                        ((4 * sheet + y) as usize * pitch, corner + y * dy + sheet % 4 * dz + sheet / 4 * dw);
                    // SAFETY: `rows` reaches to the end of the last row, and every cell of these rows is selected.
                    unsafe { copy_row(rows.as_ptr().add(from), self.base.cast::<T>().offset(to), numbers.len(), pitch) }
                }
            }
            return;
        }
        let (ys, zs) = (self.cells(1, span.first[1]), self.cells(2, if rank > 2 { span.first[2] } else { 0 }));
        for (w, to_w) in self.cells(3, if rank > 3 { span.first[3] } else { 0 }) {
            for (z, to_z) in zs.clone() {
                for (y, to_y) in ys.clone() {
                    put_row(y + 4 * z + 16 * w, to_y + to_z + to_w);
                }
            }
        }
    }

    /// Stores one block of cells.
    pub(super) fn put_block(&self, first: [usize; 4], cells: &[u64; 256]) {
        let span = Span { first, blocks: 1 };
        match self.width {
            4 => self.put(4, span, &cells.map(|cell| cell as u32), 4),
            _ => self.put(4, span, cells, 4),
        }
    }
}

/// The values of a whole chunk.
pub struct Source<'a> {
    base: *const u8,
    width: usize,
    shape: Shape,
    strides: [isize; 4],
    array: PhantomData<&'a [u8]>,
}

// SAFETY: a source is only read.
unsafe impl Sync for Source<'_> {}

impl<'a> Source<'a> {
    pub fn new(header: &Header, array: &View<'a>) -> Self {
        check(header, array);
        assert!(array.counts == header.shape.size());
        let (base, width) = (array.first() as *const u8, header.scalar.bytes());
        Self { base, width, shape: header.shape, strides: array.strides, array: PhantomData }
    }

    /// Loads a tile of `rank` axes, padding blocks that reach past the chunk as zfp does.
    #[inline(always)]
    pub(super) fn get<T: Pod>(&self, rank: usize, span: Span, tile: &mut [T], pitch: usize) {
        assert_eq!(size_of::<T>(), self.width);
        let (size, left) = (self.shape.size(), 4 * span.first[0]);
        assert!((0..4).all(|axis| 4 * span.first[axis] < size[axis]));
        let inside: Range<usize> = left..size[0].min(left + 4 * span.blocks);
        let mut offsets = [[0; 4]; 4];
        for axis in 1..rank {
            let first = 4 * span.first[axis];
            let cells = Shape::padding((size[axis] - first).min(4));
            offsets[axis] = cells.map(|cell| (first + cell) as isize * self.strides[axis]);
        }
        for row in 0..1 << (2 * rank - 2) {
            let offset = offsets[1][row & 3] + offsets[2][row >> 2 & 3] + offsets[3][row >> 4 & 3];
            let from = self.base.cast::<T>().wrapping_offset(offset + left as isize * self.strides[0]);
            let row = &mut tile[row * pitch..][..4 * span.blocks];
            if self.strides[0] == 1 {
                // SAFETY: padding names cells of the chunk only, all of which the view has.
                unsafe { copy_row(from, row.as_mut_ptr(), inside.len(), pitch) }
            } else {
                for (at, cell) in row[..inside.len()].iter_mut().enumerate() {
                    // SAFETY: `at` stays inside the chunk's row, all of which the view has.
                    *cell = unsafe { from.offset(at as isize * self.strides[0]).read_unaligned() };
                }
            }
            if !inside.len().is_multiple_of(4) {
                let last = &mut row[inside.len() / 4 * 4..][..4];
                let cells = Shape::padding(inside.len() % 4).map(|cell| last[cell]);
                last.copy_from_slice(&cells);
            }
        }
    }

    /// Loads the cells of one of a span's rows that lie in the chunk. Zeros stand for the others.
    #[inline(always)]
    pub(super) fn get_row<T: Pod, const PITCH: usize>(&self, span: Span, row: usize, cells: &mut [T; PITCH]) {
        assert!(size_of::<T>() == self.width && self.strides[0] == 1);
        let size = self.shape.size();
        let first = [0, 1, 2, 3].map(|axis| 4 * span.first[axis] + ((4 * row) >> (2 * axis) & 3));
        let is_inside = (0..4).all(|axis| first[axis] < size[axis]);
        let count = if is_inside { (size[0] - first[0]).min(4 * span.blocks).min(PITCH) } else { 0 };
        if count < PITCH {
            cells.fill(T::zeroed());
        }
        if is_inside {
            let offset = (0..4).map(|axis| first[axis] as isize * self.strides[axis]).sum();
            // SAFETY: these `count` cells lie in the chunk, all of which the view has, and fit `cells`.
            unsafe { copy_row(self.base.cast::<T>().offset(offset), cells.as_mut_ptr(), count, PITCH) }
        }
    }

    /// Loads one block of cells.
    pub(super) fn get_block(&self, first: [usize; 4]) -> [u64; 256] {
        fn load<T: Pod + Into<u64>>(source: &Source, first: [usize; 4]) -> [u64; 256] {
            let mut tile = [T::zeroed(); 256];
            source.get(source.shape.rank(), Span { first, blocks: 1 }, &mut tile, 4);
            tile.map(T::into)
        }
        if self.width == 4 { load::<u32>(self, first) } else { load::<u64>(self, first) }
    }
}

/// Copies `count` cells as two pieces of a constant size, which may overlap and are a few vector moves each. `count` is
/// at `most` a constant power of two up to 64.
///
/// # Safety
/// As for `copy_nonoverlapping`, but without alignment.
#[inline(always)]
unsafe fn copy_row<T>(from: *const T, to: *mut T, count: usize, most: usize) {
    let (from, to, width) = (from.cast::<u8>(), to.cast::<u8>(), size_of::<T>());
    macro_rules! in_pieces_of {
        ($($piece:literal),*) => {$(
            if $piece <= most && count >= $piece {
                // SAFETY: both pieces lie within the `count` cells that the caller vouches for.
                return unsafe {
                    to.copy_from_nonoverlapping(from, $piece * width);
                    if $piece < most {
                        let last = (count - $piece) * width;
                        to.add(last).copy_from_nonoverlapping(from.add(last), $piece * width);
                    }
                };
            }
        )*};
    }
    in_pieces_of!(64, 32, 16, 8, 4, 2, 1);
}
