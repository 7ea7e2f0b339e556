//! Finds the HDF5 that has called us.

use std::collections::HashMap;
use std::ffi::CStr;
use std::mem::ManuallyDrop;
use std::sync::OnceLock;

use super::Api;
use crate::platform::{Library, private_symbols, return_address};

static LINKED: OnceLock<&'static Api> = OnceLock::new();

/// Names the HDF5 that is linked into the executable, which cannot be searched if that is stripped.
pub fn bind_linked(api: &'static Api) {
    _ = LINKED.set(api);
}

impl Api {
    /// The HDF5 that a library which is already loaded is, or uses.
    pub fn of_library(path: &CStr) -> Option<Self> {
        Self::of(Library::loaded(path)?)
    }

    /// Every HDF5 that the process has loaded, from version 1.10 on.
    pub fn all_loaded() -> impl Iterator<Item = Self> {
        let found = Library::providing(c"H5Zregister").into_iter().filter_map(Self::of);
        found.filter(|api| api.version().is_ok_and(|version| version >= [1, 10, 0]))
    }

    fn of(library: Library) -> Option<Self> {
        let library = ManuallyDrop::new(library);
        // SAFETY: the library is never let go, so its symbols stay valid.
        let api = unsafe { Self::new(&|name| library.symbol(name)) };
        api.H5Pget_nfilters.is_some().then_some(api)
    }

    /// The HDF5 whose functions the code at `address` would call, if no library had been preloaded.
    pub fn behind_preload(address: usize) -> Option<Self> {
        const LANDMARK: &CStr = c"H5Dget_space";
        let of_caller = || Library::containing(address).map(|caller| caller.symbol(LANDMARK));
        let landmark = [Some(Library::global(LANDMARK)), of_caller()].into_iter().flatten().find(|at| !at.is_null());
        // After a tail call, the caller that we see may use no HDF5 of its own.
        let landmark = landmark.or_else(|| Some(Library::providing(LANDMARK).first()?.symbol(LANDMARK)))?;
        Self::of(Library::containing(landmark.addr())?)
    }

    /// The addresses of its `H5Dread` and its `H5Dwrite`.
    pub fn transfer_functions(&self) -> [usize; 2] {
        [self.H5Dread.map_or(0, |read| read as usize), self.H5Dwrite.map_or(0, |write| write as usize)]
    }

    /// Runs `action` with the HDF5 that called `callback`, which must be running on this thread.
    pub(super) fn with_caller<T>(callback: *const (), action: impl FnOnce(&Self) -> T) -> T {
        action(&Self::containing(return_address(callback as usize)))
    }

    /// The HDF5 that has code at `address`, in a shared library or in the executable.
    pub fn containing(address: usize) -> Self {
        let shared = Library::containing(address).and_then(Self::of);
        shared.or_else(|| LINKED.get().map(|&linked| linked.clone())).unwrap_or_else(|| {
            let find = |name: &CStr| {
                executable_symbols().get(name.to_bytes()).map_or_else(|| Library::global(name), |&at| at as _)
            };
            // SAFETY: the symbols are the running executable's own.
            unsafe { Self::new(&find) }
        })
    }
}

/// HDF5's symbols in an executable that links it statically, as Debian's `h5cc` does.
fn executable_symbols() -> &'static HashMap<Vec<u8>, usize> {
    static SYMBOLS: OnceLock<HashMap<Vec<u8>, usize>> = OnceLock::new();
    SYMBOLS.get_or_init(|| private_symbols(b"H5"))
}
