//! Tells the part of an edge chunk that lies outside its dataset from missing cells that a user can see.

use crate::format::Header;
use crate::format::trailer::Patch;

/// Whether the patches cover all of the chunk but a box at its origin, with one value that could be the fill value.
///
/// A filter is not told where its chunk lies, so that shape is all there is to go by.
pub fn is_padding(header: &Header, patches: &[Patch]) -> bool {
    let (shape, Some(first)) = (header.shape, patches.first()) else { return true };
    let could_be_fill = header.hints.missing().contains(&first.value) || header.scalar.value(first.value).is_nan();
    if !could_be_fill || patches.iter().any(|patch| patch.value != first.value) {
        return false;
    }
    let size = shape.size();
    let cells = || {
        let cells = patches.iter().flat_map(|patch| {
            let block = shape.locate(patch.block);
            patch.cells().map(move |place| [0, 1, 2, 3].map(|axis| 4 * block[axis] + (place >> (2 * axis) & 3)))
        });
        cells.filter(|cell| (0..4).all(|axis| cell[axis] < size[axis]))
    };
    // The box ends, along each axis, at the first patched cell on the line from the origin.
    let (mut inside, mut count) = (size, 0);
    for cell in cells() {
        count += 1;
        for axis in (0..4).filter(|&axis| cell.iter().sum::<usize>() == cell[axis]) {
            inside[axis] = inside[axis].min(cell[axis]);
        }
    }
    // The cell at a chunk's origin always lies in the dataset.
    let kept = inside.iter().product::<usize>();
    kept > 0 && count + kept == shape.cells() && cells().all(|cell| (0..4).any(|axis| cell[axis] >= inside[axis]))
}
