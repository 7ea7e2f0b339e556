//! `libh5zzfp`: the functions that HDF5, C, Fortran and Python call. Each converts its arguments and calls `h5zfp`.

mod arguments;
mod binding;
mod chunk;
mod compare;
mod direct;
mod inspect;
mod intercept;
mod linked;
mod memory;
mod plugin;
mod properties;
mod quantize;
mod reader;
mod status;
mod stream;

use std::ffi::c_int;

use h5zfp::{Error, ErrorKind, Result};

/// The status of any other failure.
pub const H5ZFP_FAILED: c_int = -1;
/// The status of a call that its caller's `should_stop` has stopped.
pub const H5ZFP_INTERRUPTED: c_int = -2;
/// The status of a request that cannot be met.
pub const H5ZFP_REFUSED: c_int = -3;
/// The status of a call that needed a GPU and could use none.
pub const H5ZFP_NO_GPU: c_int = -4;
/// The status of a call that ran out of host memory.
pub const H5ZFP_NO_MEMORY: c_int = -5;
/// The kind of a failure that is the stored bytes' fault. Its status is `H5ZFP_FAILED`.
pub const H5ZFP_DAMAGED: c_int = -6;

fn code_of(kind: ErrorKind) -> c_int {
    match kind {
        ErrorKind::Interrupted => H5ZFP_INTERRUPTED,
        ErrorKind::Refused => H5ZFP_REFUSED,
        ErrorKind::Gpu => H5ZFP_NO_GPU,
        ErrorKind::Memory => H5ZFP_NO_MEMORY,
        ErrorKind::Damaged => H5ZFP_DAMAGED,
        _ => H5ZFP_FAILED,
    }
}

/// Runs a call for C: 0 for success, or a negative status, with the cause left for `h5zfp_last_error`.
fn status_of(call: impl FnOnce() -> Result<()>) -> c_int {
    match h5zfp::internal::error::shielded(call).map_err(|error| error.kind()) {
        Ok(()) => 0,
        Err(ErrorKind::Damaged) => H5ZFP_FAILED,
        Err(kind) => code_of(kind),
    }
}

/// A pointer argument that must not be null.
fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| Error::Refused(format!("the argument `{name}` is null")))
}
