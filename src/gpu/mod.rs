//! The codec on an NVIDIA GPU, through the driver alone. `kernels/` has the device's side.

mod batch;
mod cells;
mod compare;
mod decode;
mod device;
mod driver;
mod encode;
mod encoder_input;
mod hide;
mod jobs;
mod kept;
mod memory;
mod pack;
mod queue;
mod staging;
mod trailer;

pub use cells::{load, store};
pub use compare::compare;
pub use decode::{Chunk, Rest};
pub use device::Device;
pub use driver::{DEFAULT_STREAM, has_kernels, is_device_memory};
pub use encode::{Coded, can_encode, encode, encode_over_fill};
pub use jobs::{decode, working_bytes};
pub use kept::KeptChunks;
pub use memory::{Address, DeviceArray};
pub use queue::Queue;

use crate::Result;
use crate::format::Header;

/// Checks, when it is compiled, that a structure has the size which `kernels/` asserts for its twin.
macro_rules! mirrors {
    ($ours:ty, $theirs:ident) => {
        const _: () = assert!(size_of::<$ours>() == $crate::gpu::kernel_sizes::$theirs);
    };
}
use mirrors;

#[allow(non_upper_case_globals)]
mod kernel_sizes {
    include!(concat!(env!("OUT_DIR"), "/sizes.rs"));
}

/// Starts CUDA and loads the kernels for such chunks, both of which take long the first time.
pub fn prepare(header: &Header, encoding: bool) -> Result<()> {
    Device::spare()?.with_queue(|queue| {
        let is_variable = header.fixed_block_bits().is_none();
        if encoding && is_variable {
            queue.device.module("pack")?;
        }
        let kinds = [("decode", true), ("encode", encoding), ("scan", is_variable)];
        let mut needed = kinds.into_iter().filter(|kind| kind.1);
        needed.try_for_each(|(kind, _)| queue.device.module(&batch::variant(kind, header)).map(drop))
    })
}
