//! Datasets that cannot go round the filter pipeline pass through `H5Dread` and `H5Dwrite`, a slab at a time.
#![forbid(unsafe_code)]

use crate::Result;
use crate::array::{Access, Element, PerAxis, Selection, View, ViewMut};
use crate::engine::{ShouldStop, copy};
use crate::error::grow;
use crate::hdf5::Dataset;
use crate::settings::settings;

const MOST_SLAB_BYTES: usize = 32 << 20;
/// A slab takes at most this share of `H5ZFP_MEMORY`, since it is copied a few times.
const SLABS_IN_BUDGET: usize = 16;

pub fn read(dataset: &Dataset, own: Element, selection: Selection<ViewMut>, should_stop: ShouldStop) -> Result<()> {
    let sides = slab_sides(dataset, &selection);
    for slab in selection.cut(&sides) {
        should_stop.check()?;
        let cells = dataset.read(slab.axes())?;
        let mut rest = &cells[..];
        for mut view in views(slab, &sides) {
            let from = View::dense(rest, own, view.counts).swapped(dataset.cell_type.big_endian);
            copy(&from, &mut view)?;
            rest = &rest[view.cells() * own.bytes()..];
        }
    }
    Ok(())
}

pub fn write(dataset: &Dataset, selection: Selection<View>, should_stop: ShouldStop) -> Result<()> {
    let (sides, own) = (slab_sides(dataset, &selection), selection.element());
    let mut cells = Vec::new();
    for slab in selection.cut(&sides) {
        should_stop.check()?;
        let axes = slab.axes().to_vec();
        grow(&mut cells, dataset.bytes_of(&axes))?;
        let mut done = 0;
        for view in views(slab, &sides) {
            copy(&view, &mut ViewMut::dense(&mut cells[done..], own, view.counts))?;
            done += view.cells() * own.bytes();
        }
        if dataset.cell_type.big_endian {
            cells.chunks_mut(own.bytes()).for_each(<[u8]>::reverse);
        }
        dataset.write(&axes, &cells)?;
    }
    Ok(())
}

/// Slabs are made of whole chunks, since HDF5 may not cache one from slab to slab.
fn slab_sides<V: Access>(dataset: &Dataset, selection: &Selection<V>) -> PerAxis<usize> {
    let (shape, axes) = (&dataset.shape, selection.axes());
    let most_bytes = (settings().memory / SLABS_IN_BUDGET).min(MOST_SLAB_BYTES);
    let mut sides = dataset.chunk.clone().unwrap_or_else(|| vec![1; shape.len()]);
    for at in (0..shape.len()).rev() {
        let selected = |at: usize| sides[at].div_ceil(axes[at].step).min(axes[at].count);
        let bytes = (0..shape.len()).map(selected).product::<usize>() * dataset.cell_type.bytes;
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
