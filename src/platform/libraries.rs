//! The shared libraries that the process has loaded.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;

use super::system::loaded_paths;

/// A library that was already loaded, and that stays so while this lives.
pub struct Library(NonNull<c_void>);

impl Library {
    /// The address of a symbol in the global scope, or null.
    pub fn global(name: &CStr) -> *mut c_void {
        // SAFETY: the name is terminated.
        unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }
    }

    /// The loaded library at `path`. On Linux, the empty path is the executable, with the global scope.
    pub fn loaded(path: &CStr) -> Option<Self> {
        // SAFETY: the path is terminated, and `RTLD_NOLOAD` runs no code.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        NonNull::new(handle).map(Self)
    }

    /// The shared library that has code at `address`.
    pub fn containing(address: usize) -> Option<Self> {
        // SAFETY: `dladdr` takes any address, and a zeroed `Dl_info` is valid. The loader's names are
        // terminated, and last while their object is loaded.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            if libc::dladdr(address as *const c_void, &mut info) == 0 || info.dli_fname.is_null() {
                return None;
            }
            Self::loaded(CStr::from_ptr(info.dli_fname))
        }
    }

    /// One library for each definition of `symbol` in the process, whatever its name or its scope.
    pub fn providing(symbol: &CStr) -> Vec<Self> {
        let mut found: Vec<Self> = Vec::new();
        for library in loaded_paths().iter().filter_map(|path| Self::loaded(path)) {
            let address = library.symbol(symbol);
            if !address.is_null() && found.iter().all(|known| known.symbol(symbol) != address) {
                found.push(library);
            }
        }
        found
    }

    /// The address of a symbol in this library or in those that it uses, or null.
    pub fn symbol(&self, name: &CStr) -> *mut c_void {
        // SAFETY: the handle is open, and the name is terminated.
        unsafe { libc::dlsym(self.0.as_ptr(), name.as_ptr()) }
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: this gives up the one reference that `loaded` took.
        unsafe { libc::dlclose(self.0.as_ptr()) };
    }
}
