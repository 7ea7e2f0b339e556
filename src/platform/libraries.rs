//! The shared libraries that the process has loaded.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::NonNull;

/// A library that was already loaded, and that stays so while this lives.
pub struct Library(NonNull<c_void>);

impl Library {
    /// The address of a symbol in the global scope, or null.
    pub fn global(name: &CStr) -> *mut c_void {
        // SAFETY: the name is terminated.
        unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }
    }

    /// The loaded library at `path`. The empty path is the executable, with the global scope.
    pub fn loaded(path: &CStr) -> Option<Self> {
        // SAFETY: the path is terminated, and `RTLD_NOLOAD` runs no code.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        NonNull::new(handle).map(Self)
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

fn loaded_paths() -> Vec<CString> {
    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the loader passes a live entry with a terminated name, and the list below.
        unsafe { (*paths.cast::<Vec<CString>>()).push(CStr::from_ptr((*object).dlpi_name).into()) };
        0
    }
    let mut paths = Vec::new();
    // SAFETY: `visit` takes that list, which outlives the walk.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut paths).cast()) };
    paths
}
