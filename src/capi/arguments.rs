//! Turns the lists, arrays and callbacks of C into Rust's values.
#![allow(non_camel_case_types)]

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use h5zfp::internal::access::{Picks, RawArray};
use h5zfp::internal::array::{Axis, Element, PerAxis, Stream};
use h5zfp::internal::gpu::DEFAULT_STREAM;
use h5zfp::{Error, Result};

use crate::required;

const OWN_TYPE: c_int = 0;
pub const H5ZFP_HOST: c_int = 0;
pub const H5ZFP_CUDA: c_int = 1;
pub const H5ZFP_CUDA_QUEUED: c_int = 2;
/// Asking Python whether to stop takes its lock, which a busy thread keeps for 5 ms.
const MILLISECONDS_BETWEEN_QUESTIONS: u64 = 50;

/// The caller's side of a direct read or write. `include/h5zfp.h` explains the fields.
#[repr(C)]
pub struct h5zfp_array {
    pub data: *mut c_void,
    pub r#type: c_int,
    pub device: c_int,
    pub strides: *const i64,
    pub stream: *mut c_void,
}

impl h5zfp_array {
    /// # Safety
    /// `strides` is null or has `rank` entries.
    pub(crate) unsafe fn raw(&self, rank: usize) -> Result<RawArray> {
        let element = element_numbered(self.r#type);
        if (element.is_none() && self.r#type != OWN_TYPE) || !(H5ZFP_HOST..=H5ZFP_CUDA_QUEUED).contains(&self.device) {
            let cause = format!("the array's type, {}, or its device, {}, is unknown", self.r#type, self.device);
            return Err(Error::Refused(cause));
        }
        // SAFETY: the caller vouches for the strides.
        let strides = unsafe { optional(self.strides, rank) };
        Ok(RawArray {
            address: self.data as usize,
            element,
            strides: strides.map(|strides| strides.iter().map(|&stride| stride as isize).collect()),
            stream: (self.device != H5ZFP_HOST).then(|| Stream::new(self.stream.addr()).unwrap_or(DEFAULT_STREAM)),
            is_queued: self.device == H5ZFP_CUDA_QUEUED,
        })
    }
}

/// The element of an `H5ZFP_TYPE_*`.
pub fn element_numbered(number: c_int) -> Option<Element> {
    Element::all().find(|&element| element as c_int == number)
}

/// # Safety
/// `start` is null, or has `count` items for `'a`.
unsafe fn optional<'a, T>(start: *const T, count: usize) -> Option<&'a [T]> {
    // SAFETY: it is not null, so the caller vouches for the items.
    (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start, count) })
}

/// A list that may be null only if it is empty.
///
/// # Safety
/// `start` is null, or has `count` items for `'a`.
pub unsafe fn list<'a, T>(start: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    // SAFETY: the caller vouches for the items.
    if count == 0 { Ok(&[]) } else { required(unsafe { optional(start, count) }, name) }
}

/// The cells that a caller picks. Null for the starts, steps or counts means zeros, ones, and all that remains.
pub struct RawPicks {
    pub slices: [*const u64; 3],
    /// For each axis: null, or as many cells as its count, which take the place of its slice.
    pub lists: *const *const u64,
}

impl RawPicks {
    /// For a dataset of this `shape`.
    ///
    /// # Safety
    /// Each pointer is null or has an entry for each axis, and each list has its count of cells.
    pub unsafe fn checked(&self, shape: &[usize]) -> Result<Picks> {
        // SAFETY: the caller vouches for the entries and the lists.
        unsafe {
            let axes = axes(shape, self.slices.map(|numbers| optional(numbers, shape.len())));
            let lists = optional(self.lists, shape.len()).unwrap_or_default().iter().zip(&axes);
            let lists: PerAxis<_> = lists.map(|(&cells, axis)| optional(cells, axis.count)).collect();
            Picks::with_lists(axes, &lists, shape)
        }
    }
}

fn axes(shape: &[usize], [starts, steps, counts]: [Option<&[u64]>; 3]) -> PerAxis<Axis> {
    let axis = |(at, &size): (usize, &usize)| {
        let entry = |list: Option<&[u64]>| list.map(|list| list[at] as usize);
        let start = entry(starts).unwrap_or(0);
        let step = entry(steps).unwrap_or(1);
        let remaining = size.saturating_sub(start).div_ceil(step.max(1));
        Axis { start, step, count: entry(counts).unwrap_or(remaining) }
    };
    shape.iter().enumerate().map(axis).collect()
}

/// Puts the question whether to stop to the caller's function, now and then.
pub fn now_and_then(ask: Option<extern "C" fn() -> c_int>) -> impl Fn() -> bool + Sync {
    let start = Instant::now();
    let last_asked = AtomicU64::new(0);
    move || {
        let Some(ask) = ask else { return false };
        let now = start.elapsed().as_millis() as u64;
        if now - last_asked.load(Relaxed) < MILLISECONDS_BETWEEN_QUESTIONS {
            return false;
        }
        last_asked.store(now, Relaxed);
        ask() != 0
    }
}
