//! Compares two arrays, on the GPU if there is one.

use super::router;
use crate::array::difference::{Cell, Difference};
use crate::gpu::{self, Device};
use crate::settings::{Backend, backend, settings};
use crate::{Result, cpu};

/// The difference of `copy` from `original`, which is as long. Integers are compared on the CPU.
///
/// The backends add in different orders, so the choice does not follow measured costs, which vary.
pub fn compare<T: Cell>(original: &[T], copy: &[T], missing: &[T]) -> Result<Difference> {
    if T::IS_FLOAT && (backend() == Backend::Gpu || Device::spare().is_ok()) {
        match gpu::compare(original, copy, missing) {
            Err(error) if router::gives_way(&error, false) => {}
            result => return result,
        }
    }
    Ok(cpu::compare(original, copy, missing, settings().threads))
}
