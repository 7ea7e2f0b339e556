//! The reduction behind `h5zfp compare`. It serves the Python package, and is in no C header.
#![allow(non_camel_case_types)]

use std::ffi::{c_int, c_void};

use h5zfp::internal::array::Element;
use h5zfp::internal::array::difference::{Cell, Difference};
use h5zfp::{Error, Result};

use crate::arguments::element_numbered;
use crate::{required, status_of};

/// The fields of [`Difference`]. It starts as zeros.
#[repr(C)]
pub struct h5zfp_difference {
    pub cells: u64,
    pub mismatched: u64,
    pub largest: f64,
    pub bias: f64,
    pub rmse: f64,
    pub least: f64,
    pub most: f64,
}

/// # Safety
/// Each pointer is to that many values of type `T`.
unsafe fn compare<T: Cell>(arrays: [(*const c_void, usize); 3]) -> Result<Difference> {
    if arrays.iter().any(|&(start, count)| count > 0 && (start.is_null() || !start.cast::<T>().is_aligned())) {
        return Err(Error::Refused("an array to compare is null or misaligned".into()));
    }
    let [original, copy, missing] = arrays.map(|(start, count)| match count {
        0 => &[],
        // SAFETY: the caller vouches for the values, and the pointer has just been checked.
        _ => unsafe { std::slice::from_raw_parts(start.cast::<T>(), count) },
    });
    h5zfp::internal::engine::compare(original, copy, missing)
}

/// Adds the difference of `copy` from `original` to `total`. The type is float32, float64, int64 or uint64.
///
/// # Safety
/// Both have `count` values of that type in host memory, and `missing` has `missing_count`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_compare(
    r#type: c_int,
    original: *const c_void,
    copy: *const c_void,
    count: usize,
    missing: *const c_void,
    missing_count: usize,
    total: Option<&mut h5zfp_difference>,
) -> c_int {
    status_of(|| {
        let (total, arrays) = (required(total, "total")?, [(original, count), (copy, count), (missing, missing_count)]);
        // SAFETY: the caller vouches for that many values of the type that it names.
        let more = unsafe {
            match element_numbered(r#type) {
                Some(Element::Float32) => compare::<f32>(arrays),
                Some(Element::Float64) => compare::<f64>(arrays),
                Some(Element::Int64) => compare::<i64>(arrays),
                Some(Element::UInt64) => compare::<u64>(arrays),
                _ => Err(Error::Refused(format!("arrays of type {type} cannot be compared"))),
            }
        }?;
        let h5zfp_difference { cells, mismatched, largest, bias, rmse, least, most } = *total;
        let Difference { cells, mismatched, largest, bias, rmse, least, most } =
            Difference { cells, mismatched, largest, bias, rmse, least, most }.merge(more);
        *total = h5zfp_difference { cells, mismatched, largest, bias, rmse, least, most };
        Ok(())
    })
}
