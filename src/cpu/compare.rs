//! Compares two arrays on the CPU.

use crate::array::difference::{Cell, Difference, Sums};
use crate::platform::StandardFloats;
use crate::pool;

/// The cells that are summed in a row. It does not depend on the threads, so the result does not.
const RUN: usize = 1 << 14;

pub fn compare<T: Cell>(original: &[T], copy: &[T], missing: &[T], threads: usize) -> Difference {
    let _floats = StandardFloats::enter();
    Difference::of(&pool::map(original.len().div_ceil(RUN), threads, |run| {
        let cells = run * RUN..original.len().min((run + 1) * RUN);
        Sums::of(&original[cells.clone()], &copy[cells], missing)
    }))
}
