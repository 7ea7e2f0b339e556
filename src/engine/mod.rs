//! Jobs in, a backend chosen, results out. It knows nothing of HDF5.
//!
//! [`decode`] and [`encode`] are the only ways in. A job names its own codec, its chunk's bytes and
//! its array, so one call may mix datasets, files and destinations. The filter passes one job.
//!
//! ```text
//! jobs -> batches within H5ZFP_MEMORY -> groups that one launch can take -> a route -> cpu or gpu
//!         (pipeline)                     (decode, encode)                  (router)
//! ```

mod compare;
mod costs;
mod decode;
mod encode;
mod pipeline;
mod retry;
mod router;
mod stats;
mod warm_up;

pub use crate::cpu::Encoded;
pub use compare::compare;
pub use decode::decode;
pub use encode::encode;
pub use pipeline::{Plan, ShouldStop};
pub use stats::{Counts, Direction, Stats, count_call, stats};

use crate::Result;
use crate::array::{self, Memory, Stream, View, ViewMut};
use crate::gpu::{self, Device};
use crate::settings::{Backend, backend};

/// Copies plain cells, converting them to the destination's type. One side must be on the host,
/// and have no gaps if it is the source for a device.
pub fn copy(from: &View, to: &mut ViewMut) -> Result<()> {
    match (from.memory, to.memory) {
        (Memory::Host, Memory::Host) => {
            array::copy(from, to);
            Ok(())
        }
        (Memory::Host, Memory::Device(ordinal)) => gpu::store(Device::get(ordinal)?, &mut [(*from, to)]),
        (Memory::Device(ordinal), _) => gpu::load(Device::get(ordinal)?, from, to),
    }
}

/// Finds where a caller's array is. One on a device comes with a CUDA stream, which is waited for if it `waits`.
///
/// # Safety
/// The stream is live.
pub unsafe fn memory_of(address: usize, stream: Option<Stream>, waits: bool) -> Result<Memory> {
    let Some(stream) = stream else {
        if backend() == Backend::Gpu {
            Device::chosen()?;
        }
        return Ok(Memory::Host);
    };
    let device = Device::holding(address as u64)?;
    // SAFETY: the caller vouches for the stream.
    unsafe { if waits { device.wait_for(stream) } else { device.check_not_captured(stream) } }?;
    Ok(Memory::Device(device.ordinal))
}
