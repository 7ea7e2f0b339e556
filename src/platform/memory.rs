//! Hints about memory that change no result.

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

/// Asks for the cache line at `address`, which need not be valid. It goes to the second level,
/// since rows that are a power of two apart would evict each other from the first.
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
