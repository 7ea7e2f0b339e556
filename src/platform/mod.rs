//! All that is particular to an operating system or a processor.
//!
//! `system` and `processor` each name one module for the target, and the alternatives offer the same
//! items. The other modules hold what Linux and macOS share.

#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod system;

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod processor;

#[cfg(not(all(
    any(target_os = "linux", target_os = "macos"),
    any(target_arch = "x86_64", target_arch = "aarch64"),
    target_endian = "little"
)))]
compile_error!("h5zfp runs on Linux and macOS, on x86-64 and little-endian 64-bit Arm");

mod floats;
mod level;
mod libraries;
mod peek;
mod process;
mod stack;

pub use floats::StandardFloats;
pub(crate) use level::with_isa;
pub use level::{Level, Vectors};
pub use libraries::Library;
pub use peek::peek;
pub use process::{PerProcess, at_exit, generation, say};
pub use processor::{Bmi2, prefetch, prefetch_nearest};
pub use stack::return_address;
pub use system::{Cores, advise_huge_pages, has_cuda_code, has_cuda_driver, private_symbols};
