//! The ZFP filter for HDF5 (id 32013), on the GPU and on fast CPU code.
//!
//! The modules that this documentation hides serve `libh5zzfp`, the tests and the benchmarks. They are no interface,
//! and may change in any release.

#[cfg(target_endian = "big")]
compile_error!("h5zfp reads and writes big-endian files, but runs on little-endian machines only");

#[doc(hidden)]
pub mod cpu;
#[doc(hidden)]
pub mod dataset;
#[doc(hidden)]
pub mod difference;
#[doc(hidden)]
pub mod engine;
#[doc(hidden)]
pub mod error;
#[doc(hidden)]
pub mod format;
#[doc(hidden)]
pub mod gpu;
#[doc(hidden)]
pub mod hdf5;
mod log;
mod platform;
#[doc(hidden)]
pub mod settings;

#[cfg(feature = "hdf5")]
pub use dataset::metno::{Value, read, read_into, register, with_zfp, write};
pub use engine::{Counts, Stats, stats};
pub use error::{Error, Result};
pub use format::{Mode, Params};
pub use settings::{Backend, backend, set_backend};

/// Locks a mutex whose content stays sound if a holder panics.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
