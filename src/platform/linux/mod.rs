//! What is particular to Linux and ELF.

mod cores;

use std::collections::HashMap;
use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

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

/// Copies `each` bytes from each address into `copies`, up to the first that is not mapped, and counts the bytes.
pub(super) fn copy_own_memory(addresses: &[usize], each: usize, copies: &mut [u8]) -> Option<usize> {
    /// A read pins each address's page, and so is far slower than a write from those addresses. But Valgrind
    /// complains of a write from freed memory, as would a sanitizer's wrapper of that call.
    const MOST_PINNED: usize = 16;
    let to = libc::iovec { iov_base: copies.as_mut_ptr().cast(), iov_len: copies.len() };
    let from: Vec<_> = addresses.iter().map(|&address| libc::iovec { iov_base: address as _, iov_len: each }).collect();
    // SAFETY: either way the kernel writes only to `copies`, and checks the addresses that it reads.
    let copied = unsafe {
        if from.len() <= MOST_PINNED {
            libc::process_vm_readv(libc::getpid(), &to, 1, from.as_ptr(), from.len() as _, 0) as libc::c_long
        } else {
            let (process, count, no_flags) = (libc::c_long::from(libc::getpid()), from.len(), 0usize);
            libc::syscall(libc::SYS_process_vm_writev, process, from.as_ptr(), count, &raw const to, 1usize, no_flags)
        }
    };
    if copied >= 0 || std::io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT) {
        return Some(copied.max(0) as usize);
    }
    // Some containers refuse both calls. This takes one for each address.
    let memory = std::fs::File::open("/proc/self/mem").ok()?;
    let mut places = addresses.iter().zip(copies.chunks_exact_mut(each));
    let first_gone = places.position(|(&address, copy)| memory.read_exact_at(copy, address as u64).is_err());
    Some(each * first_gone.unwrap_or(addresses.len()))
}

/// Whether the process has loaded NVIDIA's driver or runtime, or anything that nvcc has compiled,
/// which may have the runtime linked into it.
pub fn has_cuda_code() -> bool {
    let has_kernels = |path: &Path| {
        let mut file = ElfStream::<NativeEndian, _>::open_stream(std::fs::File::open(path).ok()?).ok()?;
        file.section_header_by_name(".nvFatBinSegment").ok()?.map(drop)
    };
    loaded_paths().iter().any(|path| {
        // The executable has no name among the loaded objects.
        let path = Path::new(OsStr::from_bytes(if path.is_empty() { b"/proc/self/exe" } else { path.to_bytes() }));
        path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"libcuda")) || has_kernels(path).is_some()
    })
}

/// Whether the process has loaded NVIDIA's driver. This takes nanoseconds unless a library has been loaded since.
pub fn has_cuda_driver() -> bool {
    /// The loader's count of the objects that it has ever loaded, when the driver was last found absent.
    static ABSENT_AT: AtomicU64 = AtomicU64::new(0);
    static IS_LOADED: AtomicBool = AtomicBool::new(false);
    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, loads: *mut c_void) -> c_int {
        // SAFETY: the loader passes a live entry, and the count below.
        unsafe { *loads.cast::<u64>() = (*object).dlpi_adds };
        1
    }
    if !IS_LOADED.load(Relaxed) {
        let mut loads = 0u64;
        // SAFETY: `visit` takes that count, which outlives the walk.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut loads).cast()) };
        if loads != ABSENT_AT.load(Relaxed) {
            IS_LOADED.fetch_or(super::Library::loaded(c"libcuda.so.1").is_some(), Relaxed);
            ABSENT_AT.store(loads, Relaxed);
        }
    }
    IS_LOADED.load(Relaxed)
}
