//! What is particular to an operating system or a processor, apart from finding HDF5 and the vector code.

mod cores;
mod floats;
mod libraries;
mod memory;
mod process;

pub use cores::{Cores, has_fast_pdep};
pub use floats::StandardFloats;
pub use libraries::Library;
pub use memory::{advise_huge_pages, prefetch};
pub use process::{PerProcess, at_exit, write_stderr};
