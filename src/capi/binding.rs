//! How a caller tells us which HDF5 its ids belong to.

use std::ffi::{CStr, c_char, c_int, c_void};

use h5zfp::Error;
use h5zfp::internal::hdf5::Api;

use crate::{required, status_of};

/// One HDF5 library. It is never freed.
#[allow(non_camel_case_types)]
pub struct h5zfp_hdf5(pub(crate) Api);

/// Finds the HDF5 that the loaded library at `path` is, or uses.
///
/// # Safety
/// `path` is a terminated string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_hdf5_of_library(path: *const c_char, hdf5: Option<&mut *const h5zfp_hdf5>) -> c_int {
    status_of(|| {
        // SAFETY: it is not null, and the caller vouches for its terminator.
        let path = unsafe { CStr::from_ptr(required(path.as_ref(), "path")?) };
        let api =
            Api::of_library(path).ok_or_else(|| Error::Refused(format!("{path:?} is not loaded, or uses no HDF5")))?;
        *required(hdf5, "hdf5")? = Box::leak(Box::new(h5zfp_hdf5(api)));
        Ok(())
    })
}

/// Takes the HDF5 that a program is linked with, whose symbols `find` gives by name, or null for those it lacks.
///
/// # Safety
/// `find` gives true addresses.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_hdf5_of_program(
    find: Option<unsafe extern "C" fn(name: *const c_char) -> *mut c_void>,
    hdf5: Option<&mut *const h5zfp_hdf5>,
) -> c_int {
    status_of(|| {
        let find = required(find, "find")?;
        // SAFETY: the caller vouches for the addresses that `find` gives.
        let linked = Box::leak(Box::new(h5zfp_hdf5(unsafe { Api::new(&|name| find(name.as_ptr())) })));
        h5zfp::internal::hdf5::bind_linked(&linked.0);
        *required(hdf5, "hdf5")? = linked;
        Ok(())
    })
}
