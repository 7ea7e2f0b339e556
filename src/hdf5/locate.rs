//! Finds the HDF5 that has called us. This is particular to Linux and ELF.

use std::collections::HashMap;
use std::ffi::{CStr, c_int, c_void};
use std::mem::ManuallyDrop;
use std::sync::OnceLock;

use elf::ElfStream;
use elf::endian::NativeEndian;

use super::Api;
use crate::platform::Library;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int, state: *mut c_void) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    fn _Unwind_GetRegionStart(frame: *mut c_void) -> usize;
}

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

    /// Runs `action` with the HDF5 that called `callback`, which must be running on this thread.
    pub(super) fn with_caller<T>(callback: *const (), action: impl FnOnce(&Self) -> T) -> T {
        action(&Self::containing(return_address(callback as usize)))
    }

    /// The HDF5 that has code at `address`, in a shared library or in the executable.
    pub fn containing(address: usize) -> Self {
        // SAFETY: the loader's names are terminated, and last while their object is loaded.
        let shared = object_at(address).and_then(|found| Self::of_library(unsafe { CStr::from_ptr(found.dli_fname) }));
        shared.or_else(|| LINKED.get().map(|&linked| linked.clone())).unwrap_or_else(|| {
            let find = |name: &CStr| {
                executable_symbols().get(name.to_bytes()).map_or_else(|| Library::global(name), |&at| at as _)
            };
            // SAFETY: the symbols are the running executable's own.
            unsafe { Self::new(&find) }
        })
    }
}

fn object_at(address: usize) -> Option<libc::Dl_info> {
    // SAFETY: `dladdr` takes any address, and a zeroed `Dl_info` is valid.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address as *const c_void, &mut info) != 0 && !info.dli_fname.is_null()).then_some(info)
    }
}

/// Where the innermost running call of `function` returns to; 0 if there is none.
fn return_address(function: usize) -> usize {
    struct Search {
        function: usize,
        passed: bool,
        found: usize,
    }
    extern "C" fn visit(frame: *mut c_void, search: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes a live frame, and the `Search` below, which nothing else uses meanwhile.
        let (search, start, address) =
            unsafe { (&mut *search.cast::<Search>(), _Unwind_GetRegionStart(frame), _Unwind_GetIP(frame)) };
        if search.passed {
            search.found = address;
        }
        search.passed = start == search.function;
        (search.found != 0).into()
    }
    let mut search = Search { function, passed: false, found: 0 };
    // SAFETY: `visit` takes a `Search`, which outlives the walk.
    unsafe { _Unwind_Backtrace(visit, (&raw mut search).cast()) };
    search.found
}

/// HDF5's symbols in an executable that links it statically, as Debian's `h5cc` does. They are not exported, so they are
/// read from the file.
fn executable_symbols() -> &'static HashMap<Vec<u8>, usize> {
    static SYMBOLS: OnceLock<HashMap<Vec<u8>, usize>> = OnceLock::new();
    let read = || {
        let mut file = ElfStream::<NativeEndian, _>::open_stream(std::fs::File::open("/proc/self/exe").ok()?).ok()?;
        // SAFETY: `getauxval` has no preconditions.
        let load_bias = unsafe { libc::getauxval(libc::AT_ENTRY) }.checked_sub(file.ehdr.e_entry)?;
        let (symbols, names) = file.symbol_table().ok()??;
        let found = symbols.iter().filter(|symbol| !symbol.is_undefined()).filter_map(|symbol| {
            let name = names.get_raw(symbol.st_name as usize).ok().filter(|name| name.starts_with(b"H5"))?;
            Some((name.to_vec(), (symbol.st_value + load_bias) as usize))
        });
        Some(found.collect())
    };
    SYMBOLS.get_or_init(|| read().unwrap_or_default())
}
