//! Direct reads and writes.

use std::ffi::c_int;

use h5zfp::Result;
use h5zfp::internal::dataset::Call;
use h5zfp::internal::engine::ShouldStop;
use h5zfp::internal::hdf5::Dataset;

use crate::arguments::{axes, h5zfp_array, now_and_then};
use crate::binding::h5zfp_hdf5;
use crate::inspect::h5zfp_cells;
use crate::{required, status_of};

/// # Safety
/// Each list, the array's strides too, is null or has an entry for each of the dataset's axes.
unsafe fn direct(
    hdf5: Option<&h5zfp_hdf5>,
    dataset: i64,
    lists: [*const u64; 3],
    array: Option<&h5zfp_array>,
    should_stop: Option<extern "C" fn() -> c_int>,
    run: impl FnOnce(Call) -> Result<()>,
) -> c_int {
    status_of(|| {
        let array = required(array, "array")?;
        let dataset = &Dataset::open(&required(hdf5, "hdf5")?.0, dataset)?;
        // SAFETY: the caller vouches for an entry for each axis.
        let (axes, array) = unsafe { (axes(&dataset.shape, lists), array.raw(dataset.shape.len())?) };
        run(Call { dataset, axes, array, should_stop: ShouldStop(Some(&now_and_then(should_stop))) })
    })
}

/// Reads a selection of a dataset into an array.
///
/// # Safety
/// Each list is null or has an entry for each axis, and the array has room for the selection.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_read_in(
    hdf5: Option<&h5zfp_hdf5>,
    dataset: i64,
    start: *const u64,
    step: *const u64,
    count: *const u64,
    array: Option<&h5zfp_array>,
    should_stop: Option<extern "C" fn() -> c_int>,
) -> c_int {
    // SAFETY: the caller vouches for the lists, and for room in the array.
    unsafe { direct(hdf5, dataset, [start, step, count], array, should_stop, |call| call.read()) }
}

/// Writes an array to a selection of a dataset. Any `missing` cells count beside those of its header.
///
/// # Safety
/// Each list is null or has an entry for each axis, and the array holds the selection.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_write_in(
    hdf5: Option<&h5zfp_hdf5>,
    dataset: i64,
    start: *const u64,
    step: *const u64,
    count: *const u64,
    array: Option<&h5zfp_array>,
    missing: Option<&h5zfp_cells>,
    should_stop: Option<extern "C" fn() -> c_int>,
) -> c_int {
    let missing = missing.map_or(&[][..], |missing| &missing.cells[..missing.count.min(missing.cells.len())]);
    // SAFETY: the caller vouches for the lists, and for the array's values.
    unsafe { direct(hdf5, dataset, [start, step, count], array, should_stop, |call| call.write(missing)) }
}
