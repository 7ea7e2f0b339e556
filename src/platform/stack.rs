//! Who has called us, as the unwinder sees it.

use std::ffi::{c_int, c_void};

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int, state: *mut c_void) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    fn _Unwind_GetRegionStart(frame: *mut c_void) -> usize;
}

/// Where the innermost running call of `function` returns to; 0 if there is none.
pub fn return_address(function: usize) -> usize {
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
