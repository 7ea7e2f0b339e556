//! The rounding behind `h5zfp.quantize`. It serves the Python package, and is in no C header.

use std::ffi::{c_int, c_void};

use h5zfp::internal::array::Element;
use h5zfp::internal::cpu;
use h5zfp::internal::format::Scalar;
use h5zfp::{Error, Result};

use crate::arguments::{element_numbered, list};
use crate::status_of;

/// Rounds `count` floats in place, as a quantized dataset with these `missing` values would. Each
/// `run` cells take the next of the `tolerances`, in turn. One of 0 leaves its cells as they are.
///
/// # Safety
/// `values` has `count` floats of that type, which nothing else uses. Each list has the length that follows it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_quantize(
    r#type: c_int,
    values: *mut c_void,
    count: usize,
    run: usize,
    tolerances: *const f64,
    tolerance_count: usize,
    missing: *const f64,
    missing_count: usize,
) -> c_int {
    status_of(|| {
        // SAFETY: the caller vouches for each list, and for the values being ours to write.
        unsafe {
            let tolerances = list(tolerances, tolerance_count, "tolerances")?;
            let missing = list(missing, missing_count, "missing")?;
            match element_numbered(r#type) {
                Some(Element::Float32) => {
                    cpu::quantize::<u32>(Scalar::F32, cells(values, count)?, run, tolerances, missing)
                }
                Some(Element::Float64) => {
                    cpu::quantize::<u64>(Scalar::F64, cells(values, count)?, run, tolerances, missing)
                }
                _ => Err(Error::Refused(format!("arrays of type {type} cannot be quantized"))),
            }
        }
    })
}

/// # Safety
/// `start` has `count` items for `'a`, which nothing else uses.
unsafe fn cells<'a, T>(start: *mut c_void, count: usize) -> Result<&'a mut [T]> {
    if start.is_null() || !start.cast::<T>().is_aligned() {
        return Err(Error::Refused("the array to quantize is null or misaligned".into()));
    }
    // SAFETY: the caller vouches for the items, and the pointer has just been checked.
    Ok(unsafe { std::slice::from_raw_parts_mut(start.cast(), count) })
}
