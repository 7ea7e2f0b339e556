//! What is particular to Linux and ELF.

mod cores;

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_int, c_void};

pub use cores::Cores;
use elf::ElfStream;
use elf::endian::NativeEndian;

/// The path of each library that the process has loaded.
pub(super) fn loaded_paths() -> Vec<CString> {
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

/// The addresses of the executable's symbols that begin with `prefix`. The loader knows only those
/// that are exported, so they are read from the file. There are none if that is stripped.
pub fn private_symbols(prefix: &[u8]) -> HashMap<Vec<u8>, usize> {
    let read = || {
        let mut file = ElfStream::<NativeEndian, _>::open_stream(std::fs::File::open("/proc/self/exe").ok()?).ok()?;
        // SAFETY: `getauxval` has no preconditions.
        let load_bias = unsafe { libc::getauxval(libc::AT_ENTRY) }.checked_sub(file.ehdr.e_entry)?;
        let (symbols, names) = file.symbol_table().ok()??;
        let found = symbols.iter().filter(|symbol| !symbol.is_undefined()).filter_map(|symbol| {
            let name = names.get_raw(symbol.st_name as usize).ok().filter(|name| name.starts_with(prefix))?;
            Some((name.to_vec(), (symbol.st_value + load_bias) as usize))
        });
        Some(found.collect())
    };
    read().unwrap_or_default()
}

/// Asks for huge pages under a large, fresh buffer, whose first touch would otherwise cost more
/// than its decoding.
pub fn advise_huge_pages(start: *mut u8, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    if bytes < 2 * HUGE_PAGE {
        return;
    }
    let skip = start.align_offset(HUGE_PAGE);
    let whole_pages = (bytes - skip) / HUGE_PAGE * HUGE_PAGE;
    // SAFETY: the advice changes no content, and fails harmlessly where it does not apply.
    unsafe { libc::madvise(start.wrapping_add(skip).cast(), whole_pages, libc::MADV_HUGEPAGE) };
}
