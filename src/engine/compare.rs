//! Compares two arrays, on the GPU if there is one.

use crate::cpu::pool;
use crate::difference::{Cell, Difference, Sums};
use crate::gpu::{self, Device};
use crate::log::warn_once;
use crate::platform::StandardFloats;
use crate::settings::{Backend, backend, settings};
use crate::{Error, Result};

/// The cells that are summed in a row. It does not depend on the threads, so that the result does not either.
const PIECE: usize = 1 << 14;

/// The difference of `copy` from `original`, which is as long. Integers are always compared on the CPU.
pub fn compare<T: Cell>(original: &[T], copy: &[T], missing: &[T]) -> Result<Difference> {
    let is_forced = backend() == Backend::Gpu;
    if T::IS_FLOAT && (is_forced || Device::spare().is_ok()) {
        match gpu::compare(original, copy, missing) {
            Err(error @ Error::Gpu(_)) if !is_forced => warn_once!("carrying on with the CPU: {error}"),
            result => return result,
        }
    }
    Ok(compare_on_cpu(original, copy, missing, settings().threads))
}

pub fn compare_on_cpu<T: Cell>(original: &[T], copy: &[T], missing: &[T], threads: usize) -> Difference {
    let _floats = StandardFloats::enter();
    Difference::of(&pool::map(original.len().div_ceil(PIECE), threads, |piece| {
        let cells = piece * PIECE..original.len().min((piece + 1) * PIECE);
        Sums::of(&original[cells.clone()], &copy[cells], missing)
    }))
}
