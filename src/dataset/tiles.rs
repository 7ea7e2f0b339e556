//! Cuts a selection along a grid: that of the chunks, or any other.
#![forbid(unsafe_code)]

use crate::Result;
use crate::engine::Place;
use crate::error::grow;
use crate::format::{Axis, Element, Window};

/// The selected cells of a dataset, and how far apart they lie in the caller's array. Axes are in HDF5's order.
pub struct Selection {
    pub axes: Vec<Axis>,
    pub strides: Vec<isize>,
    /// The array is in C order with no gap.
    pub is_dense: bool,
}

/// The selected cells within one cell of the grid.
pub struct Tile {
    /// Where that cell of the grid starts in the dataset.
    pub origin: Vec<u64>,
    /// The selected cells, counted from the dataset's start.
    pub axes: Vec<Axis>,
    /// Where the first of them lies in the array.
    pub offset: isize,
}

impl Selection {
    /// Without `strides` the array is in C order, and packed rows start at whole bytes.
    pub fn new(axes: Vec<Axis>, strides: Option<Vec<isize>>, element: Element) -> Self {
        let (mut dense, mut stride) = (vec![0; axes.len()], 1usize);
        for (dense, axis) in dense.iter_mut().zip(&axes).rev() {
            *dense = stride as isize;
            stride = stride.saturating_mul(axis.count).next_multiple_of((8 / element.bits() as usize).max(1));
        }
        let strides = strides.unwrap_or_else(|| dense.clone());
        let is_dense =
            element.packing().is_none() && (0..axes.len()).all(|at| axes[at].count == 1 || strides[at] == dense[at]);
        Self { axes, strides, is_dense }
    }

    pub fn cells(&self) -> usize {
        self.axes.iter().map(|axis| axis.count).product()
    }

    /// Whether two selected cells have the same place in the array.
    pub fn overlaps(&self) -> Result<bool> {
        let mut axes: Vec<(usize, usize)> = (self.strides.iter().zip(&self.axes))
            .map(|(stride, axis)| (stride.unsigned_abs(), axis.count))
            .filter(|&(_, count)| count > 1)
            .collect();
        axes.sort_unstable();
        // In nearly every array, each axis steps over all that the finer ones span.
        let mut span = 1usize;
        let mut is_nested = true;
        for &(stride, count) in &axes {
            is_nested &= stride >= span;
            span = span.saturating_add(stride.saturating_mul(count - 1));
        }
        if is_nested || self.cells() > span {
            return Ok(!is_nested);
        }
        // Axes that interleave may still miss each other, which only marking every place can show.
        let mut taken = Vec::<u8>::new();
        grow(&mut taken, span.div_ceil(8))?;
        Ok((0..self.cells()).any(|mut cell| {
            let mut place = 0;
            for &(stride, count) in &axes {
                place += cell % count * stride;
                cell /= count;
            }
            let (byte, bit) = (&mut taken[place / 8], 1 << (place % 8));
            std::mem::replace(byte, *byte | bit) & bit != 0
        }))
    }

    /// A tile as a selection of its own, with offsets counted from the tile's.
    pub fn within(&self, tile: &Tile) -> Self {
        Self { axes: tile.axes.clone(), strides: self.strides.clone(), is_dense: false }
    }

    /// How many tiles a grid with cells of these `sizes` makes.
    pub fn tile_count(&self, sizes: &[usize]) -> usize {
        let along =
            |(axis, &size): (&Axis, &usize)| (axis.cell(axis.count - 1) / size - axis.start / size + 1).min(axis.count);
        self.axes.iter().zip(sizes).map(along).product()
    }

    /// The tiles that hold a selected cell, in the order of the dataset's chunks.
    pub fn tiles<'a>(&'a self, sizes: &'a [usize]) -> impl Iterator<Item = Tile> + 'a {
        // Along each axis, the number within the selection of the tile's first cell.
        let mut next = Some(vec![0; self.axes.len()]);
        std::iter::from_fn(move || {
            let numbers = next.as_mut()?;
            let mut tile = Tile { origin: Vec::new(), axes: Vec::new(), offset: 0 };
            for (at, axis) in self.axes.iter().enumerate() {
                let start = axis.cell(numbers[at]);
                let origin = start / sizes[at] * sizes[at];
                tile.origin.push(origin as u64);
                tile.axes.push(Axis { start, count: axis.within(start..origin + sizes[at]).len(), step: axis.step });
                tile.offset += numbers[at] as isize * self.strides[at];
            }
            match (0..numbers.len()).rfind(|&at| numbers[at] + tile.axes[at].count < self.axes[at].count) {
                Some(at) => {
                    numbers[at] += tile.axes[at].count;
                    numbers[at + 1..].fill(0);
                }
                None => next = None,
            }
            Some(tile)
        })
    }

    /// A tile's cells within its cell of the grid, and in the array. At most four of `sizes` may be above 1.
    pub fn locate(&self, tile: &Tile, sizes: &[usize]) -> (Window, Place) {
        let (mut window, mut strides) = (Window([Axis::whole(1); 4]), [0; 4]);
        for (to, from) in (0..sizes.len()).rev().filter(|&axis| sizes[axis] > 1).enumerate() {
            window.0[to] = Axis { start: tile.axes[from].start - tile.origin[from] as usize, ..tile.axes[from] };
            strides[to] = self.strides[from];
        }
        (window, Place { counts: window.counts(), offset: tile.offset, strides })
    }
}

impl Tile {
    pub fn first_cell(&self) -> Vec<Axis> {
        self.axes.iter().map(|&axis| Axis { count: 1, ..axis }).collect()
    }
}
