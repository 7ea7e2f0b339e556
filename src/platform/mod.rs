//! What is particular to an operating system or a processor, apart from finding HDF5 and the vector codec.

mod cores;
mod floats;
mod level;
mod libraries;
mod memory;
mod process;

pub use cores::Cores;
pub use floats::StandardFloats;
pub use level::Level;
pub(crate) use level::with_isa;
pub use libraries::Library;
pub use memory::{advise_huge_pages, prefetch};
pub use process::{PerProcess, at_exit, generation, say};
