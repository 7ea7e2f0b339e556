//! Datasets that cannot go round the filter pipeline pass through `H5Dread` and `H5Dwrite`, a slab at a time.

use super::Job;
use crate::Result;
use crate::engine::{Place, Plain};
use crate::error::grow;
use crate::format::Axis;
use crate::settings::settings;

impl Job<'_> {
    /// Cells as HDF5 gives them, in the file's byte order.
    pub(super) fn stored<'a>(&self, bytes: &'a [u8], strides: [isize; 4]) -> Plain<'a> {
        Plain { bytes, element: self.element, swapped: self.dataset.cell_type.big_endian, strides }
    }

    /// Calls `visit` with each slab of the selection, and with the parts of its dense buffer: their offset there, and
    /// their place in the array. Slabs are made of whole chunks, since HDF5 may not cache one from slab to slab.
    fn for_each_slab(&self, mut visit: impl FnMut(&[Axis], &[(usize, Place)]) -> Result<()>) -> Result<()> {
        let (shape, width) = (&self.dataset.shape, self.element.bytes());
        let mut sizes = self.dataset.chunk.clone().unwrap_or_else(|| vec![1; shape.len()]);
        for at in (0..shape.len()).rev() {
            let selected =
                |at: usize| sizes[at].div_ceil(self.selection.axes[at].step).min(self.selection.axes[at].count);
            let bytes = (0..shape.len()).map(selected).product::<usize>() * width;
            sizes[at] *= ((settings().memory / 16).min(32 << 20) / bytes).clamp(1, shape[at].div_ceil(sizes[at]));
        }
        // A part has the last four axes that a slab is long in.
        let mut part_sizes = sizes.clone();
        part_sizes.iter_mut().rev().filter(|size| **size > 1).skip(4).for_each(|size| *size = 1);

        for slab in self.selection.tiles(&sizes) {
            self.may_go_on()?;
            let (within, mut offset) = (self.selection.within(&slab), 0);
            let part = |tile| {
                let place = within.locate(&tile, &part_sizes).1;
                offset += place.cells() * width;
                (offset - place.cells() * width, Place { offset: slab.offset + place.offset, ..place })
            };
            visit(&slab.axes, &within.tiles(&part_sizes).map(part).collect::<Vec<_>>())?;
        }
        Ok(())
    }
}

/// # Safety
/// As for [`super::Call::read`].
pub unsafe fn read(job: &Job) -> Result<()> {
    job.for_each_slab(|slab, parts| {
        let cells = job.dataset.read(slab)?;
        // SAFETY: as above; the places are those of selected cells.
        parts.iter().try_for_each(|(offset, place)| unsafe {
            job.array.put(job.stored(&cells[*offset..], place.dense_strides()), place)
        })
    })
}

/// # Safety
/// As for [`super::Call::write`].
pub unsafe fn write(job: &Job) -> Result<()> {
    let mut cells = Vec::new();
    job.for_each_slab(|slab, parts| {
        grow(&mut cells, job.dataset.bytes_of(slab))?;
        // SAFETY: as above; the places are those of selected cells.
        parts.iter().try_for_each(|(offset, place)| unsafe {
            job.array.get(place, &mut cells[*offset..], place.dense_strides())
        })?;
        if job.dataset.cell_type.big_endian {
            cells.chunks_mut(job.element.bytes()).for_each(<[u8]>::reverse);
        }
        job.dataset.write(slab, &cells)
    })
}
