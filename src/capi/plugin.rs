//! What HDF5 asks of a plugin. It asks every library on its path, so these do no work.

use std::ffi::{c_int, c_void};

/// Says that this plugin is a filter.
#[unsafe(no_mangle)]
pub extern "C" fn H5PLget_plugin_type() -> c_int {
    0
}

/// The filter's `H5Z_class2_t`.
#[unsafe(no_mangle)]
pub extern "C" fn H5PLget_plugin_info() -> *const c_void {
    (&raw const h5zfp::internal::hdf5::FILTER_CLASS).cast()
}
