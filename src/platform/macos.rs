//! What is particular to macOS and Mach-O.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char};

// From <mach-o/dyld.h>.
unsafe extern "C" {
    safe fn _dyld_image_count() -> u32;
    safe fn _dyld_get_image_name(index: u32) -> *const c_char;
}

/// The path of each library that the process has loaded.
pub(super) fn loaded_paths() -> Vec<CString> {
    // If another thread unloads a library meanwhile, the last index gives null.
    let names = (0.._dyld_image_count()).map(|index| _dyld_get_image_name(index)).filter(|name| !name.is_null());
    // SAFETY: the loader's names are terminated, and each is copied as soon as it is given.
    names.map(|name| unsafe { CStr::from_ptr(name) }.into()).collect()
}

/// There are none to look for: a Mach-O executable exports its symbols, so the loader finds them.
pub fn private_symbols(_prefix: &[u8]) -> HashMap<Vec<u8>, usize> {
    HashMap::new()
}

/// macOS takes no such advice.
pub fn advise_huge_pages(_start: *mut u8, _bytes: usize) {}

/// All the machine's cores, since macOS binds no thread to some of them.
#[derive(Clone, Copy)]
pub struct Cores;

impl Cores {
    /// The cores that this process was started on, and how many of them it can keep busy.
    pub fn of_job() -> (Self, usize) {
        (Self, Self.count())
    }

    pub fn of_launcher(_variable: &str) -> Self {
        Self
    }

    pub fn count(&self) -> usize {
        std::thread::available_parallelism().map_or(1, usize::from)
    }

    pub fn confine_this_thread(&self) {}
}
