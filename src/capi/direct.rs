//! Direct reads and writes, and device memory for their results.
#![allow(non_camel_case_types)]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::time::{Duration, Instant};

use h5zfp::dataset::Call;
use h5zfp::format::{Axis, Element};
use h5zfp::gpu::{Device, DeviceArray};
use h5zfp::{Error, Result};

use crate::binding::h5zfp_hdf5;
use crate::{required, status_of};

/// Asking Python whether to stop takes its lock, which a busy thread keeps for 5 ms.
const BETWEEN_QUESTIONS: Duration = Duration::from_millis(50);

/// The caller's side of a direct read or write. `include/h5zfp.h` explains the fields.
#[repr(C)]
pub struct h5zfp_array {
    pub data: *mut c_void,
    pub r#type: c_int,
    pub device: c_int,
    pub strides: *const i64,
    pub stream: *mut c_void,
}

/// # Safety
/// Each list is null or has an entry for each of the dataset's axes.
unsafe fn direct(
    hdf5: Option<&h5zfp_hdf5>,
    dataset: i64,
    [start, step, count]: [*const u64; 3],
    array: Option<&h5zfp_array>,
    should_stop: Option<extern "C" fn() -> c_int>,
    run: impl FnOnce(&Call) -> Result<()>,
) -> c_int {
    // SAFETY: as above.
    let entry = |list: *const u64, axis: usize| (!list.is_null()).then(|| unsafe { list.add(axis).read() } as usize);
    let axis = |(axis, &size): (usize, &usize)| {
        let (start, step) = (entry(start, axis).unwrap_or(0), entry(step, axis).unwrap_or(1));
        Axis { start, step, count: entry(count, axis).unwrap_or(size.saturating_sub(start).div_ceil(step.max(1))) }
    };
    let asked = Cell::new(Instant::now());
    let is_time_to_ask = || (asked.get().elapsed() > BETWEEN_QUESTIONS).then(|| asked.set(Instant::now())).is_some();
    status_of(|| {
        let array = required(array, "array")?;
        let element = Element::all().find(|&element| element as c_int == array.r#type);
        if element.is_none() && array.r#type != 0 || !(0..=1).contains(&array.device) {
            return Err(Error::Refused(format!(
                "the array's type, {}, or its device, {}, is unknown",
                array.r#type, array.device
            )));
        }
        run(&Call {
            api: &required(hdf5, "hdf5")?.0,
            dataset,
            select: &|shape| Ok(shape.iter().enumerate().map(axis).collect()),
            address: array.data as usize,
            element,
            stream: (array.device == 1).then_some(array.stream as usize),
            strides: &|rank| {
                (!array.strides.is_null())
                    .then(|| (0..rank).flat_map(|at| entry(array.strides.cast(), at)).map(usize::cast_signed).collect())
            },
            should_stop: &|| should_stop.is_some_and(|ask| is_time_to_ask() && ask() != 0),
        })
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
    // SAFETY: as above.
    unsafe { direct(hdf5, dataset, [start, step, count], array, should_stop, |call| call.read()) }
}

/// Writes an array to a selection of a dataset.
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
    should_stop: Option<extern "C" fn() -> c_int>,
) -> c_int {
    // SAFETY: as above.
    unsafe { direct(hdf5, dataset, [start, step, count], array, should_stop, |call| call.write()) }
}

/// Memory on a CUDA device, in its primary context.
#[repr(C)]
pub struct h5zfp_memory {
    pub data: *mut c_void,
    pub ordinal: c_int,
    pub owner: *mut c_void,
}

/// Allocates on device `ordinal`, or for -1 on the one that the settings choose. The bytes are zeros if `clear` is set.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_allocate(
    ordinal: c_int,
    bytes: usize,
    clear: c_int,
    memory: Option<&mut h5zfp_memory>,
) -> c_int {
    status_of(|| {
        let (memory, device) =
            (required(memory, "memory")?, usize::try_from(ordinal).map_or_else(|_| Device::chosen(), Device::get)?);
        let array = DeviceArray::new(device, bytes)?;
        if clear != 0 {
            // SAFETY: the array has just been given these bytes.
            device.with_lane(|lane| unsafe { lane.fill(array.address, bytes, 0) })?;
        }
        *memory = h5zfp_memory {
            data: array.address as _,
            ordinal: device.ordinal as c_int,
            owner: Box::into_raw(Box::new(array)).cast(),
        };
        Ok(())
    })
}

/// Frees device memory, once all work that is queued on its device is done.
///
/// # Safety
/// `owner` comes from `h5zfp_allocate`, and is freed once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_free(owner: *mut c_void) {
    status_of(|| {
        // SAFETY: as above.
        drop(unsafe { Box::from_raw(owner.cast::<DeviceArray>()) });
        Ok(())
    });
}

/// Finds the CUDA device that holds the memory at `data`.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_device_of(data: *const c_void, ordinal: Option<&mut c_int>) -> c_int {
    status_of(|| {
        *required(ordinal, "ordinal")? = Device::holding(data as u64)?.ordinal as c_int;
        Ok(())
    })
}
