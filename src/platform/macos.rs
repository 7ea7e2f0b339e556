//! What is particular to macOS and Mach-O.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char};

// From <mach-o/dyld.h>.
unsafe extern "C" {
    safe fn _dyld_image_count() -> u32;
    safe fn _dyld_get_image_name(index: u32) -> *const c_char;
}

// From <mach/mach.h>.
unsafe extern "C" {
    static mach_task_self_: u32;
    fn mach_vm_read_overwrite(task: u32, from: usize, bytes: usize, to: *mut u8, copied: &mut usize) -> i32;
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

/// Copies `each` bytes from each address into `copies`, up to the first that is not mapped, and counts the bytes.
pub(super) fn copy_own_memory(addresses: &[usize], each: usize, copies: &mut [u8]) -> Option<usize> {
    let copy = |(&address, copy): (&usize, &mut [u8])| {
        // SAFETY: the kernel writes only to `copy`, and checks the address that it reads.
        unsafe { mach_vm_read_overwrite(mach_task_self_, address, each, copy.as_mut_ptr(), &mut 0) == 0 }
    };
    Some(
        each * addresses.iter().zip(copies.chunks_exact_mut(each)).map(copy).take_while(|&is_copied| is_copied).count(),
    )
}

/// NVIDIA has no driver for macOS.
pub fn has_cuda_code() -> bool {
    false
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

pub fn has_cuda_driver() -> bool {
    false
}
