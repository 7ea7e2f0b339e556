//! The ZFP filter for HDF5 (id 32013), on the GPU and on fast CPU code.
//!
//! [`ChunkCodec`] codes chunks with no HDF5 present. The feature `hdf5` adds the filter and direct
//! calls for `hdf5-metno` datasets.
// Much of the crate is reached only through `libh5zzfp`, which turns this feature on.
#![cfg_attr(not(feature = "internal"), allow(dead_code, unused_imports))]

mod access;
mod array;
mod chunk;
mod codec;
mod cpu;
mod engine;
mod error;
mod format;
mod gpu;
mod hdf5;
mod log;
#[cfg(feature = "hdf5")]
mod metno;
mod platform;
mod pool;
mod settings;
mod stream;

pub use chunk::ChunkCodec;
pub use engine::{Counts, Stats, stats};
pub use error::{Error, ErrorKind, Result};
pub use format::{Mode, Options, Params};
#[cfg(feature = "hdf5")]
pub use metno::{Reader, Value, read, read_into, register, with_zfp, with_zfp_options, write};
pub use settings::{Backend, backend, set_backend};

/// What `libh5zzfp`, the tests and the benchmarks use. It is no interface, and may change in any release.
#[cfg(feature = "internal")]
pub mod internal {
    macro_rules! expose {
        ($($module:ident),*) => {$(
            pub mod $module {
                pub use crate::$module::*;
            }
        )*};
    }
    expose!(access, array, codec, cpu, engine, error, format, gpu, hdf5, platform, pool, settings, stream);
}

/// Locks a mutex whose content stays sound if a holder panics.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
