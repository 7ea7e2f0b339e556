//! What is particular to Linux or x86, apart from finding HDF5's functions and the vector code.

use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

/// A value that each process makes for itself, and never drops.
///
/// A forked child inherits its parent's memory but not its threads, so it must not touch their pools or locks.
pub struct PerProcess<T>(AtomicPtr<(u32, OnceLock<T>)>);

impl<T: Send + Sync> PerProcess<T> {
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    pub fn get(&'static self, make: impl FnOnce() -> T) -> &'static T {
        let process = std::process::id();
        loop {
            let seen = self.0.load(Ordering::Acquire);
            // SAFETY: the pointer is null or was leaked below, and is never freed.
            match unsafe { seen.as_ref() } {
                Some((owner, value)) if *owner == process => return value.get_or_init(make),
                _ => {
                    let fresh = Box::leak(Box::new((process, OnceLock::new())));
                    _ = self.0.compare_exchange(seen, fresh, Ordering::AcqRel, Ordering::Acquire);
                }
            }
        }
    }
}

/// While it lives, this thread rounds to nearest, keeps subnormals and traps nothing.
///
/// Programs built with `-ffast-math`, `-ffpe-trap` or Intel's compilers change those, which would change our results.
pub struct StandardFloats(#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))] u32);

impl StandardFloats {
    pub fn enter() -> Self {
        Self(swap_float_control(0x1f80))
    }
}

impl Drop for StandardFloats {
    fn drop(&mut self) {
        swap_float_control(self.0);
    }
}

#[cfg(target_arch = "x86_64")]
fn swap_float_control(new: u32) -> u32 {
    let mut old = 0u32;
    // SAFETY: both pointers are to live `u32`s. The new state is the one Rust assumes, or the one that the host had set.
    unsafe { std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut old, in(reg) &new, options(nostack)) };
    old
}

#[cfg(not(target_arch = "x86_64"))]
fn swap_float_control(new: u32) -> u32 {
    new
}

/// AMD and Hygon processors before Zen 3 take hundreds of cycles over `pdep` and `pext`.
pub fn has_fast_pdep() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::__cpuid;
        let (vendor, signature) = (__cpuid(0).ebx.to_le_bytes(), __cpuid(1).eax);
        ![*b"Auth", *b"Hygo"].contains(&vendor) || (signature >> 8 & 0xf) + (signature >> 20 & 0xff) >= 0x19
    }
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// How many cores this process may run on, and how many the process that started it may.
pub fn allowed_cores() -> [usize; 2] {
    [0, std::os::unix::process::parent_id() as libc::pid_t].map(|process| {
        // SAFETY: a zeroed set is valid, and the call writes no more than its size.
        unsafe {
            let mut set: libc::cpu_set_t = std::mem::zeroed();
            libc::sched_getaffinity(process, size_of_val(&set), &mut set);
            libc::CPU_COUNT(&set) as usize
        }
    })
}

/// Asks for huge pages under a large, fresh buffer, whose first touch would otherwise cost more than its decoding.
pub fn advise_huge_pages(start: *mut u8, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    let skip = start.align_offset(HUGE_PAGE);
    if bytes >= 2 * HUGE_PAGE {
        // SAFETY: the advice changes no content, and fails harmlessly where it does not apply.
        unsafe {
            libc::madvise(start.wrapping_add(skip).cast(), (bytes - skip) / HUGE_PAGE * HUGE_PAGE, libc::MADV_HUGEPAGE)
        };
    }
}

/// Asks for the cache line at `address`, which need not be valid. It goes to the second level, since rows that are a
/// power of two apart would evict each other from the first.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast())
    };
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Writes to standard error in one call. Rust's own handle has a lock, which a forked child may inherit held.
pub fn write_stderr(text: &str) {
    // SAFETY: the pointer and length are those of `text`.
    unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) };
}

/// Runs `function` when the process exits.
pub fn at_exit(function: extern "C" fn()) {
    // SAFETY: the library is linked `nodelete`, so the function outlives the process.
    unsafe { libc::atexit(function) };
}
