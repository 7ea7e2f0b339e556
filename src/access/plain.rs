//! Cells that are not in ZFP chunks pass through a dense host buffer, a slab at a time.

use super::RawArray;
use crate::Result;
use crate::array::{Access, Axis, Element, PerAxis, Selection, View, ViewMut};
use crate::engine::{self, ShouldStop};
use crate::error::grow;
use crate::hdf5::Dataset;
use crate::settings::settings;

const MOST_SLAB_BYTES: usize = 32 << 20;
/// A slab takes at most this share of `H5ZFP_MEMORY`, since it is copied a few times.
const SLABS_IN_BUDGET: usize = 16;

/// Reads with `H5Dread`.
pub fn read(dataset: &Dataset, own: Element, selection: Selection<ViewMut>, should_stop: ShouldStop) -> Result<()> {
    let sides = slab_sides(&dataset.shape, dataset.chunk.clone(), selection.axes(), own);
    selection.cut(&sides).try_for_each(|slab| {
        should_stop.check()?;
        scatter(&mut &dataset.read(slab.axes())?[..], own, dataset.cell_type.big_endian, slab, &sides)
    })
}

/// Writes with `H5Dwrite`.
pub fn write(dataset: &Dataset, selection: Selection<View>, should_stop: ShouldStop) -> Result<()> {
    let own = selection.element();
    let sides = slab_sides(&dataset.shape, dataset.chunk.clone(), selection.axes(), own);
    let mut cells = Vec::new();
    for slab in selection.cut(&sides) {
        should_stop.check()?;
        let axes = slab.axes().to_vec();
        grow(&mut cells, dataset.bytes_of(&axes))?;
        gather(slab, &sides, &mut &mut cells[..])?;
        if dataset.cell_type.big_endian {
            cells.chunks_mut(own.bytes()).for_each(<[u8]>::reverse);
        }
        dataset.write(&axes, &cells)?;
    }
    Ok(())
}

/// Copies between a caller's array of this `shape` and dense host `cells` of type `own`. The array is the
/// destination if it `is_filled`, and may then have another type.
///
/// # Safety
/// The array has those elements, which nothing else uses during the call, and any stream is live.
pub unsafe fn copy(cells: &mut [u8], own: Element, shape: &[usize], array: &RawArray, is_filled: bool) -> Result<()> {
    let axes: PerAxis<Axis> = shape.iter().map(|&size| Axis::whole(size)).collect();
    if cells.is_empty() {
        return Ok(());
    }
    let sides = slab_sides(shape, None, &axes, own);
    if is_filled {
        let mut rest = &*cells;
        // SAFETY: the caller vouches for the array and its stream.
        let mut slabs = unsafe { array.destination(axes, own) }?.into_iter().flat_map(|whole| whole.cut(&sides));
        slabs.try_for_each(|slab| scatter(&mut rest, own, false, slab, &sides))
    } else {
        let mut rest = cells;
        // SAFETY: the caller vouches for the array and its stream.
        let mut slabs = unsafe { array.source(axes, own) }?.into_iter().flat_map(|whole| whole.cut(&sides));
        slabs.try_for_each(|slab| gather(slab, &sides, &mut rest))
    }
}

/// Takes a slab's cells off the front of `cells`, to their places.
fn scatter(cells: &mut &[u8], own: Element, swapped: bool, slab: Selection<ViewMut>, sides: &[usize]) -> Result<()> {
    views(slab, sides).into_iter().try_for_each(|mut view| {
        let from = cells.split_off(..view.cells() * own.bytes()).expect("a cell for each place");
        engine::copy(&View::dense(from, own, view.counts).swapped(swapped), &mut view)
    })
}

/// Puts a slab's cells at the front of `room`, and takes that off.
fn gather(slab: Selection<View>, sides: &[usize], room: &mut &mut [u8]) -> Result<()> {
    views(slab, sides).into_iter().try_for_each(|view| {
        let to = room.split_off_mut(..view.cells() * view.element.bytes()).expect("room for each cell");
        engine::copy(&view, &mut ViewMut::dense(to, view.element, view.counts))
    })
}

/// Slabs are made of whole chunks, since HDF5 may not cache one from slab to slab. Without chunks,
/// they follow each other in C order.
fn slab_sides(shape: &[usize], chunk: Option<Vec<usize>>, axes: &[Axis], own: Element) -> PerAxis<usize> {
    let most_bytes = (settings().memory / SLABS_IN_BUDGET).min(MOST_SLAB_BYTES);
    let mut sides = chunk.unwrap_or_else(|| vec![1; shape.len()]);
    for at in (0..shape.len()).rev() {
        let selected = |at: usize| sides[at].div_ceil(axes[at].step).min(axes[at].count);
        let bytes = (0..shape.len()).map(selected).product::<usize>() * own.bytes();
        sides[at] *= (most_bytes / bytes).clamp(1, shape[at].div_ceil(sides[at]));
    }
    sides.into()
}

/// A slab's cells in C order, as views of the last four axes that slabs are long in.
fn views<V: Access>(slab: Selection<V>, slab_sides: &[usize]) -> Vec<V> {
    let mut sides = PerAxis::from_slice(slab_sides);
    sides.iter_mut().rev().filter(|side| **side > 1).skip(4).for_each(|side| *side = 1);
    slab.cut(&sides).map(|piece| piece.into_view(&sides).1).collect()
}
