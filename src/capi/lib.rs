//! `libh5zzfp`: the functions that HDF5, C, Fortran and Python call. Each converts its arguments and calls `h5zfp`.

mod binding;
mod compare;
mod direct;
mod inspect;
mod linked;
mod plugin;
mod properties;
mod status;

use std::ffi::c_int;

use h5zfp::{Error, Result};

/// The status of a call that its caller's `should_stop` has stopped.
pub const H5ZFP_INTERRUPTED: c_int = -2;
/// The status of a request that cannot be met.
pub const H5ZFP_REFUSED: c_int = -3;
/// The status of a call that needed a GPU and could use none.
pub const H5ZFP_NO_GPU: c_int = -4;
/// The status of a call that ran out of host memory.
pub const H5ZFP_NO_MEMORY: c_int = -5;

/// Runs a call for C: 0 for success, or a negative status, with the cause left for `h5zfp_last_error`.
fn status_of(call: impl FnOnce() -> Result<()>) -> c_int {
    match h5zfp::error::shielded(call) {
        Ok(()) => 0,
        Err(Error::Interrupted) => H5ZFP_INTERRUPTED,
        Err(Error::Refused(_)) => H5ZFP_REFUSED,
        Err(Error::Gpu(_)) => H5ZFP_NO_GPU,
        Err(Error::Memory(_)) => H5ZFP_NO_MEMORY,
        Err(_) => -1,
    }
}

/// A pointer argument that must not be null.
fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| Error::Refused(format!("the argument `{name}` is null")))
}
