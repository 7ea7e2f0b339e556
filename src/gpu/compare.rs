//! Launches the kernels of `kernels/compare.cuh`.

use super::queue::{Slot, THREADS};
use super::{Address, Device, mirrors};
use crate::Result;
use crate::array::difference::{Cell, Difference, Sums};

/// The cells that are on the device at a time.
const BATCH: usize = 1 << 23;
const CELLS_PER_THREAD: usize = 128;
const WARP: usize = 32;

#[repr(C)]
struct Comparison {
    original: Address,
    copy: Address,
    missing: Address,
    sums: Address,
    cells: u32,
    missing_count: u32,
}
mirrors!(Comparison, Comparison);
mirrors!(Sums, Sums);

/// Compares two arrays of floats in host memory.
pub fn compare<T: Cell>(original: &[T], copy: &[T], missing: &[T]) -> Result<Difference> {
    assert!(T::IS_FLOAT && original.len() == copy.len());
    let kernel = if size_of::<T>() == 4 { "compare_32" } else { "compare_64" };
    Device::spare()?.with_queue(|queue| {
        let list = if missing.is_empty() { 0 } else { queue.upload(Slot::List, missing)? };
        original.chunks(BATCH).zip(copy.chunks(BATCH)).try_fold(Difference::default(), |total, (original, copy)| {
            let blocks = original.len().div_ceil(CELLS_PER_THREAD * THREADS as usize);
            let warps = blocks * THREADS as usize / WARP;
            let comparison = Comparison {
                original: queue.upload(Slot::Cells, original)?,
                copy: queue.upload(Slot::Decoded, copy)?,
                missing: list,
                sums: queue.reserve(Slot::Scratch, warps * size_of::<Sums>())?,
                cells: original.len() as u32,
                missing_count: missing.len() as u32,
            };
            // SAFETY: the kernel is the one for `T`, and each buffer is the queue's own and as long as the comparison says.
            unsafe { queue.launch(("compare", kernel), blocks, 0, &comparison) }?;
            Ok(total.merge(Difference::of(queue.fetch(comparison.sums, warps)?)))
        })
    })
}
