//! The backend, the counters and the last error.
#![allow(non_camel_case_types)]

use std::ffi::{c_char, c_int};

use h5zfp::{Backend, Counts, Error};

use crate::{required, status_of};

/// The work of one backend. Bytes are those of the values, not of their codes.
#[repr(C)]
pub struct h5zfp_counts {
    pub decoded_chunks: u64,
    pub decoded_bytes: u64,
    pub encoded_chunks: u64,
    pub encoded_bytes: u64,
}

#[repr(C)]
pub struct h5zfp_stats {
    pub cpu: h5zfp_counts,
    pub gpu: h5zfp_counts,
}

/// Gets the work of this process so far.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_get_stats(stats: Option<&mut h5zfp_stats>) -> c_int {
    let convert = |Counts { decoded_chunks, decoded_bytes, encoded_chunks, encoded_bytes }| h5zfp_counts {
        decoded_chunks,
        decoded_bytes,
        encoded_chunks,
        encoded_bytes,
    };
    status_of(|| {
        let now = h5zfp::stats();
        *required(stats, "stats")? = h5zfp_stats { cpu: convert(now.cpu), gpu: convert(now.gpu) };
        Ok(())
    })
}

/// Overrides `H5ZFP_BACKEND`: 0 is auto, 1 the CPU and 2 the GPU.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_set_backend(backend: c_int) -> c_int {
    status_of(|| {
        let chosen = [Backend::Auto, Backend::Cpu, Backend::Gpu].into_iter().find(|&known| known as c_int == backend);
        let unknown = || Error::Refused(format!("backend {backend} is not 0 (auto), 1 (cpu) or 2 (gpu)"));
        chosen.map(h5zfp::set_backend).ok_or_else(unknown)
    })
}

/// The backend in force.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_get_backend() -> c_int {
    h5zfp::backend() as c_int
}

/// Why this thread's latest failed call, or filter callback, failed. The text lasts until its next failure.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_last_error() -> *const c_char {
    h5zfp::internal::error::last_error()
}

/// The operating system's number for that failure, or 0 if it was not a failure of a file.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_last_errno() -> c_int {
    h5zfp::internal::error::last_errno()
}

/// The kind of that failure: its status, or `H5ZFP_DAMAGED`. It is 0 if there has been none.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_last_error_kind() -> c_int {
    h5zfp::internal::error::last_kind().map_or(0, crate::code_of)
}
