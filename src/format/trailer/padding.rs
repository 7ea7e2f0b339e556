//! Tells the part of an edge chunk that lies outside its dataset from missing cells that a user can see.

use super::{Exact, Marks};
use crate::format::Shape;

impl Exact {
    /// Whether a reader that ignores this whole chunk's trailer will be wrong about cells that may be real.
    pub fn misleads(&self) -> bool {
        self.differs_from_stream && !self.is_padding()
    }

    /// Whether the marks cover all of the chunk but a box at its origin, with one value that could be the fill value.
    ///
    /// A filter is not told where its chunk lies, so that shape is all there is to go by.
    pub(super) fn is_padding(&self) -> bool {
        let (header, shape) = (&self.header, &self.header.shape);
        if !self.only_value().is_some_and(|value| header.is_nan_or_missing(value)) {
            return false;
        }
        // The box ends, along each axis, at the first marked cell on the line from the origin.
        let (size, grid) = (shape.size(), shape.grid());
        let inside: [usize; 4] = std::array::from_fn(|axis| {
            let stride: usize = grid[..axis].iter().product();
            let is_marked = |cell: usize| self.part_of(&self.marks, cell / 4 * stride).has((cell % 4) << (2 * axis));
            (0..size[axis]).find(|&cell| is_marked(cell)).unwrap_or(size[axis])
        });
        // The cell at a chunk's origin always lies in the dataset.
        if inside.contains(&0) {
            return false;
        }

        (0..shape.blocks()).step_by(grid[0]).all(|row| {
            let [_, y, z, w] = shape.locate(row);
            (0..grid[0]).all(|x| {
                let (at, marks) = ([x, y, z, w], self.part_of(&self.marks, row + x));
                Marks::within(shape.extent(at)).without(&marks) == Marks::within(Shape::extent_in(inside, at))
            })
        })
    }
}
