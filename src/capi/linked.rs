//! What the C and Fortran halves of the library, in `shim/` and `include/`, need beside the public calls.

use std::ffi::{CStr, c_char, c_int};

use h5zfp::Error;
use h5zfp::internal::hdf5::Api;

use crate::binding::h5zfp_hdf5;
use crate::{required, status_of};

/// Registers the filter, in place of any other with its id.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_register_in(hdf5: Option<&h5zfp_hdf5>) -> c_int {
    status_of(|| required(hdf5, "hdf5")?.0.register())
}

/// Registers the filter with every HDF5 that the process has loaded.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_register_everywhere() -> c_int {
    status_of(|| Api::all_loaded().try_for_each(|api| api.register()))
}

/// Unregisters the filter, which HDF5 refuses while an open dataset uses it.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_unregister_in(hdf5: Option<&h5zfp_hdf5>) -> c_int {
    status_of(|| required(hdf5, "hdf5")?.0.unregister())
}

/// Returns `H5ZFP_REFUSED`, and leaves `cause` for `h5zfp_last_error`.
///
/// # Safety
/// `cause` is a terminated string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_refuse(cause: *const c_char) -> c_int {
    status_of(|| {
        // SAFETY: it is not null, and the caller vouches for its terminator.
        let cause = unsafe { CStr::from_ptr(required(cause.as_ref(), "cause")?) };
        Err(Error::Refused(cause.to_string_lossy().into()))
    })
}
