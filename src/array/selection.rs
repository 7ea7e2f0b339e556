//! Selected cells of a dataset, each with its place in the caller's array, and their cutting along
//! a grid. All axes here are in HDF5's order, and there may be any number of them.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use smallvec::{SmallVec, smallvec};

use super::{Access, Axis, Element, Layout, Memory, Stream, ViewMut, Window};
use crate::Result;
use crate::error::{grow, refuse};

/// One item for each axis. The usual ranks need no allocation.
pub type PerAxis<T> = SmallVec<[T; 4]>;

/// The caller's array, as it describes it.
#[derive(Clone, Debug)]
pub struct Array {
    pub memory: Memory,
    /// As in [`Layout`].
    pub stream: Option<Stream>,
    pub address: usize,
    pub element: Element,
    /// In elements. Without them the array is in C order, and packed rows start at whole bytes.
    pub strides: Option<PerAxis<isize>>,
}

impl Array {
    /// The strides, for an array of these `counts`.
    pub fn strides_for(&self, counts: impl DoubleEndedIterator<Item = usize>) -> PerAxis<isize> {
        if let Some(strides) = &self.strides {
            return strides.clone();
        }
        let per_byte = (8 / self.element.bits() as usize).max(1);
        let mut strides = PerAxis::new();
        let mut stride = 1usize;
        for count in counts.rev() {
            strides.insert(0, stride as isize);
            stride = stride.saturating_mul(count).checked_next_multiple_of(per_byte).unwrap_or(usize::MAX);
        }
        strides
    }
}

/// Selected cells, with the right to read (`V` is a `View`) or write (`ViewMut`) their places.
pub struct Selection<V> {
    /// Counted from the dataset's start.
    axes: PerAxis<Axis>,
    strides: PerAxis<isize>,
    memory: Memory,
    stream: Option<Stream>,
    element: Element,
    base: usize,
    /// In elements, from `base` to the first selected cell.
    offset: isize,
    access: PhantomData<V>,
}

impl<V: Access> Selection<V> {
    /// `axes` must select at least one cell, and have been checked against the dataset's shape.
    ///
    /// # Safety
    /// The array has an element for each selected cell, which meets the terms of [`Access::new`].
    /// For writing, [`Selection::check_apart`] may stand in for their having places of their own.
    pub unsafe fn new(axes: PerAxis<Axis>, array: &Array) -> Result<Self> {
        let Array { memory, stream, address, element, .. } = *array;
        let strides = array.strides_for(axes.iter().map(|axis| axis.count));
        if element.packing().is_some() && strides.iter().any(|&stride| stride < 0) {
            refuse!("an array of {} cannot have negative strides", element.name());
        } else if memory != Memory::Host && !address.is_multiple_of(element.bytes()) {
            refuse!("the device array is not aligned for {}", element.name());
        }
        Ok(Self { axes, strides, memory, stream, element, base: address, offset: 0, access: PhantomData })
    }

    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    pub fn memory(&self) -> Memory {
        self.memory
    }

    pub fn element(&self) -> Element {
        self.element
    }

    /// How many pieces [`Self::cut`] gives.
    pub fn piece_count(&self, sides: &[usize]) -> usize {
        self.axes.iter().zip(sides).map(|(axis, &side)| axis.pieces(side)).product()
    }

    /// Cuts the selection along a grid of boxes with these `sides`. Each piece has the selected
    /// cells of one box, and they come in C order.
    pub fn cut(self, sides: &[usize]) -> impl Iterator<Item = Self> {
        // Along each axis, the number within the selection of the next piece's first cell.
        let mut next: Option<PerAxis<usize>> = Some(smallvec![0; self.axes.len()]);
        std::iter::from_fn(move || {
            let numbers = next.as_mut()?;
            let mut piece = self.alias();
            for (at, axis) in piece.axes.iter_mut().enumerate() {
                let start = axis.cell(numbers[at]);
                let end_of_box = start - start % sides[at] + sides[at];
                *axis = Axis { start, count: axis.within(start..end_of_box).len(), step: axis.step };
                piece.offset += numbers[at] as isize * self.strides[at];
            }
            let has_more = |&at: &usize| numbers[at] + piece.axes[at].count < self.axes[at].count;
            match (0..numbers.len()).rfind(has_more) {
                Some(at) => {
                    numbers[at] += piece.axes[at].count;
                    numbers[at + 1..].fill(0);
                }
                None => next = None,
            }
            Some(piece)
        })
    }

    /// A second selection of the same cells. The caller must leave each cell to only one of them.
    #[inline]
    fn alias(&self) -> Self {
        Self { axes: PerAxis::from_slice(&self.axes), strides: PerAxis::from_slice(&self.strides), ..*self }
    }

    /// Cuts axis `at` into stretches that have these ascending `ends`. A piece comes with its stretch's number.
    pub fn cut_along(self, at: usize, ends: &[usize]) -> impl Iterator<Item = (usize, Self)> {
        let mut taken = 0;
        std::iter::from_fn(move || {
            let axis = self.axes[at];
            let start = (taken < axis.count).then(|| axis.cell(taken))?;
            let number = ends.partition_point(|&end| end <= start);
            let mut piece = self.alias();
            piece.axes[at] = Axis { start, count: axis.within(start..ends[number]).len(), ..axis };
            piece.offset += taken as isize * self.strides[at];
            taken += piece.axes[at].count;
            Some((number, piece))
        })
    }

    /// Gives the places along axis `at` to the cells of these `runs` in turn, which count from the axis's start.
    pub fn in_runs(self, at: usize, runs: &[Axis]) -> impl Iterator<Item = Self> {
        let mut taken = 0;
        runs.iter().map(move |run| {
            let mut piece = self.alias();
            piece.axes[at] = Axis { start: self.axes[at].start + run.start, ..*run };
            piece.offset += taken as isize * self.strides[at];
            taken += run.count;
            assert!(run.count > 0 && taken <= self.axes[at].count);
            piece
        })
    }

    /// Counts axis `at` from this cell on.
    pub fn counted_from(mut self, at: usize, first: usize) -> Self {
        self.axes[at].start -= first;
        self
    }

    /// The same places, for other cells. Each of the new `axes` stands for one of ours, in their order, or has one cell.
    pub fn moved(self, axes: impl Iterator<Item = (Axis, Option<usize>)>) -> Self {
        let mut moved = Self { axes: PerAxis::new(), strides: PerAxis::new(), ..self };
        let mut previous = None;
        for (axis, own) in axes {
            assert!(axis.count == own.map_or(1, |at| self.axes[at].count) && (own.is_none() || own > previous));
            previous = previous.max(own);
            moved.axes.push(axis);
            moved.strides.push(own.map_or(0, |at| self.strides[at]));
        }
        moved
    }

    /// Takes the first axis for a list of crops, and the others for each crop's. `starts` has where
    /// each crop starts along each of those.
    pub fn crops(self, starts: &[u64]) -> impl Iterator<Item = Self> {
        let rank = self.axes.len() - 1;
        assert_eq!(starts.len(), self.axes[0].count * rank);
        starts.chunks(rank).zip(0..).map(move |(start, number)| Self {
            axes: self.axes[1..]
                .iter()
                .zip(start)
                .map(|(&axis, &start)| Axis { start: start as usize, ..axis })
                .collect(),
            strides: PerAxis::from_slice(&self.strides[1..]),
            offset: self.offset + number * self.strides[0],
            ..self
        })
    }

    /// Where a piece's box starts in the dataset.
    pub fn origin(&self, sides: &[usize]) -> PerAxis<u64> {
        self.axes.iter().zip(sides).map(|(axis, side)| (axis.start - axis.start % side) as u64).collect()
    }

    /// A piece's cells within its box, and in the array. At most four `sides` may be above 1.
    pub fn into_view(self, sides: &[usize]) -> (Window, V) {
        let mut window = Window([Axis::whole(1); 4]);
        let mut strides = [0; 4];
        let long_axes = (0..self.axes.len()).rev().filter(|&axis| sides[axis] > 1);
        for (to, from) in long_axes.enumerate() {
            window.0[to] = Axis { start: self.axes[from].start % sides[from], ..self.axes[from] };
            strides[to] = self.strides[from];
        }
        let Self { memory, stream, element, base, offset, .. } = self;
        let layout = Layout { memory, stream, element, swapped: false, base, offset, counts: window.counts(), strides };
        // SAFETY: the layout has cells of this selection only, which is given up here, and `cut`
        // gives each cell to one piece.
        (window, unsafe { V::new(layout) })
    }

    /// [`Self::cut`] and [`Self::into_view`] in one, at a third of the cost, which counts for a batch
    /// of crops. `visit` also gets the C-order number of the piece's box, in a `grid` of so many.
    pub fn for_each_view(
        self,
        sides: &[usize],
        grid: &[usize],
        mut visit: impl FnMut(usize, Window, V) -> Result<()>,
    ) -> Result<()> {
        let Self { memory, stream, element, base, offset, .. } = self;
        let layout = Layout { stream, offset, strides: [0; 4], ..Layout::dense(memory, base, element, [1; 4]) };
        let long_axes = sides.iter().filter(|&&side| side > 1).count();
        let mut walk = Walk { selection: &self, sides, grid, window: Window([Axis::whole(1); 4]), layout };
        walk.along(0, long_axes, 0, &mut visit)
    }
}

/// Nested loops over a selection's pieces, one for each axis. Each sets its own axis of the piece.
struct Walk<'a, V> {
    selection: &'a Selection<V>,
    sides: &'a [usize],
    grid: &'a [usize],
    window: Window,
    layout: Layout,
}

impl<V: Access> Walk<'_, V> {
    /// Runs the loops from axis `at` on, of which `long_axes` have a place in the window.
    fn along(
        &mut self,
        at: usize,
        long_axes: usize,
        outer_box: usize,
        visit: &mut impl FnMut(usize, Window, V) -> Result<()>,
    ) -> Result<()> {
        let (axis, stride, side) = (self.selection.axes[at], self.selection.strides[at], self.sides[at]);
        let later_long_axes = long_axes - usize::from(side > 1);
        let first_offset = self.layout.offset;
        let mut taken = 0;
        while taken < axis.count {
            let cell = axis.cell(taken);
            let (own_box, start) = (cell / side, cell % side);
            let count = axis.within(cell..cell - start + side).len();
            if side > 1 {
                self.window.0[later_long_axes] = Axis { start, count, ..axis };
                self.layout.counts[later_long_axes] = count;
                self.layout.strides[later_long_axes] = stride;
            }
            self.layout.offset = first_offset + taken as isize * stride;
            let number = outer_box * self.grid[at] + own_box;
            if at + 1 < self.sides.len() {
                self.along(at + 1, later_long_axes, number, visit)?;
            } else {
                // SAFETY: the selection has been given up, and each of its cells goes to one piece.
                visit(number, self.window, unsafe { V::new(self.layout) })?;
            }
            taken += count;
        }
        Ok(())
    }
}

impl Selection<ViewMut<'_>> {
    /// The array's memory, if it is on the host, and the selected cells fill it in C order.
    pub(crate) fn as_dense(&mut self) -> Option<&mut [MaybeUninit<u8>]> {
        let mut cells = 1;
        for (axis, &stride) in self.axes.iter().zip(&self.strides).rev() {
            if axis.count > 1 && stride != cells as isize {
                return None;
            }
            cells *= axis.count;
        }
        let is_slice = self.memory == Memory::Host && self.element.packing().is_none();
        let start = self.base.wrapping_add_signed(self.offset * self.element.bytes() as isize);
        // SAFETY: the selected cells fill just these bytes, and may be written.
        is_slice.then(|| unsafe { std::slice::from_raw_parts_mut(start as _, cells * self.element.bytes()) })
    }

    /// Refuses an array in which two selected cells have the same place.
    pub fn check_apart(&self) -> Result<()> {
        let steps = self.strides.iter().zip(&self.axes).map(|(stride, axis)| (stride.unsigned_abs(), axis.count));
        if overlaps(steps.filter(|&(_, count)| count > 1).collect())? {
            refuse!("the array's items overlap in memory, as in a sliding window; read into an ordinary array");
        }
        Ok(())
    }
}

/// Whether two cells coincide in an array whose axes have these strides and counts.
fn overlaps(mut axes: PerAxis<(usize, usize)>) -> Result<bool> {
    axes.sort_unstable();
    // In nearly every array, each axis steps over all that the finer ones span.
    let mut is_nested = true;
    let (mut span, mut cells) = (1usize, 1usize);
    for &(stride, count) in &axes {
        is_nested &= stride >= span;
        span = span.saturating_add(stride.saturating_mul(count - 1));
        cells = cells.saturating_mul(count);
    }
    if is_nested || cells > span {
        return Ok(!is_nested);
    }
    // Axes that interleave may still miss each other, which only marking every place can show.
    let mut taken = Vec::<u8>::new();
    grow(&mut taken, span.div_ceil(8))?;
    Ok((0..cells).any(|mut cell| {
        let mut place = 0;
        for &(stride, count) in &axes {
            place += cell % count * stride;
            cell /= count;
        }
        let (byte, bit) = (&mut taken[place / 8], 1 << (place % 8));
        std::mem::replace(byte, *byte | bit) & bit != 0
    }))
}
