//! Direct reads and writes.

use std::ffi::{c_int, c_void};
use std::ptr::null;

use h5zfp::internal::access::{self, Call};
use h5zfp::internal::engine::ShouldStop;
use h5zfp::internal::hdf5::Dataset;
use h5zfp::{Error, Result};

use crate::arguments::{RawPicks, element_numbered, h5zfp_array, list, now_and_then};
use crate::binding::h5zfp_hdf5;
use crate::inspect::h5zfp_cells;
use crate::{required, status_of};

/// No read of fewer cells is worth sending direct.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_least_direct_cells() -> usize {
    access::LEAST_CELLS
}

/// # Safety
/// The picks and the array's strides are for the dataset's rank.
unsafe fn direct(
    hdf5: Option<&h5zfp_hdf5>,
    dataset: i64,
    picks: RawPicks,
    array: Option<&h5zfp_array>,
    should_stop: Option<extern "C" fn() -> c_int>,
    run: impl FnOnce(Call) -> Result<()>,
) -> c_int {
    status_of(|| {
        let array = required(array, "array")?;
        let dataset = &Dataset::open(&required(hdf5, "hdf5")?.0, dataset)?;
        // SAFETY: the caller vouches for an entry for each axis.
        let (picks, array) = unsafe { (picks.checked(&dataset.shape)?, array.raw(dataset.shape.len())?) };
        run(Call { dataset, picks, array, should_stop: ShouldStop(Some(&now_and_then(should_stop))) })
    })
}

/// Reads a selection of a dataset into an array. An axis's entry in `lists` takes the place of its start and step.
///
/// # Safety
/// Each of the four is null or has an entry for each axis. Each list is null or has its axis's count of
/// cells. The array has room for the selection.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_read_in(
    hdf5: Option<&h5zfp_hdf5>,
    dataset: i64,
    start: *const u64,
    step: *const u64,
    count: *const u64,
    lists: *const *const u64,
    array: Option<&h5zfp_array>,
    should_stop: Option<extern "C" fn() -> c_int>,
) -> c_int {
    let picks = RawPicks { slices: [start, step, count], lists };
    // SAFETY: the caller vouches for the selection, and for room in the array.
    unsafe { direct(hdf5, dataset, picks, array, should_stop, |call| call.read()) }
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
    let picks = RawPicks { slices: [start, step, count], lists: null() };
    let missing = missing.map_or(&[][..], |missing| &missing.cells[..missing.count.min(missing.cells.len())]);
    // SAFETY: the caller vouches for the lists, and for the array's values.
    unsafe { direct(hdf5, dataset, picks, array, should_stop, |call| call.write(missing)) }
}

/// Whether a direct read of this selection is faster than HDF5's own, and gives the same.
///
/// # Safety
/// Each list is null or has an entry for each axis.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_is_worth_reading_in(
    hdf5: Option<&h5zfp_hdf5>,
    dataset: i64,
    start: *const u64,
    step: *const u64,
    count: *const u64,
) -> bool {
    let mut answer = false;
    status_of(|| {
        let dataset = Dataset::open(&required(hdf5, "hdf5")?.0, dataset)?;
        // SAFETY: the caller vouches for the lists.
        let picks = unsafe { RawPicks { slices: [start, step, count], lists: null() }.checked(&dataset.shape) }?;
        answer = access::is_worth_reading(&dataset, &picks)?;
        Ok(())
    });
    answer
}

/// Copies between dense host `cells` of a type and an array of this shape, which is the destination if it `is_filled`.
///
/// # Safety
/// `shape` has `rank` entries. The cells and the array each have that shape, and do not overlap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_copy(
    cells: *mut c_void,
    r#type: c_int,
    rank: usize,
    shape: *const usize,
    array: Option<&h5zfp_array>,
    is_filled: bool,
) -> c_int {
    status_of(|| {
        let own = element_numbered(r#type).ok_or_else(|| Error::Refused(format!("the type {type} is unknown")))?;
        let cells = required(std::ptr::NonNull::new(cells), "cells")?.as_ptr().cast();
        // SAFETY: the caller vouches for the shape, and for that many cells on each side.
        unsafe {
            let shape = list(shape, rank, "shape")?;
            let cells = std::slice::from_raw_parts_mut(cells, shape.iter().product::<usize>() * own.bytes());
            access::copy(cells, own, shape, &required(array, "array")?.raw(rank)?, is_filled)
        }
    })
}
