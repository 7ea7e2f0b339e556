//! What the preloaded library, `preload/preload.c`, calls in the place of `H5Dread` and `H5Dwrite`.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::Mutex;

use h5zfp::internal::access::intercept;
use h5zfp::internal::engine::Direction;
use h5zfp::internal::hdf5::{Api, Transfer};
use h5zfp::internal::platform::PerProcess;

/// The HDF5 of the code at this address. A thread usually asks for the same one again.
fn hdf5_of(caller: usize) -> Option<&'static Api> {
    type Known = (usize, &'static Api);
    static KNOWN: PerProcess<Mutex<Vec<Known>>> = PerProcess::new();
    thread_local!(static LATEST: Cell<Option<Known>> = const { Cell::new(None) });
    if let Some((_, api)) = LATEST.get().filter(|&(address, _)| address == caller) {
        return Some(api);
    }
    let known = KNOWN.get(Mutex::default);
    let found = known.lock().ok()?.iter().find(|&&(address, _)| address == caller).copied();
    let entry = match found {
        Some(entry) => entry,
        None => {
            let entry = (caller, &*Box::leak(Box::new(Api::behind_preload(caller)?)));
            known.lock().ok()?.push(entry);
            entry
        }
    };
    LATEST.set(Some(entry));
    Some(entry.1)
}

/// Makes the call of `H5Dread` or `H5Dwrite` that returns to `caller`, and gives null and its `status`.
/// Or it gives HDF5's own function, which is to make the call.
///
/// # Safety
/// `ids` are the call's first five arguments, and `buffer` is as HDF5 would need it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_intercept(
    caller: *const c_void,
    is_write: bool,
    ids: *const i64,
    buffer: *const c_void,
    status: &mut c_int,
) -> *const c_void {
    *status = -1;
    let Some(api) = hdf5_of(caller.addr()) else { return std::ptr::null() };
    // SAFETY: the caller vouches for five ids.
    let [dataset, memory_type, memory_space, file_space, list] = unsafe { *ids.cast::<[i64; 5]>() };
    let transfer = Transfer { dataset, memory_type, memory_space, file_space, list };
    let direction = if is_write { Direction::Encode } else { Direction::Decode };
    // SAFETY: the caller vouches for the buffer.
    let outcome = std::panic::catch_unwind(|| unsafe { intercept(api, &transfer, buffer.addr(), direction) });
    let Ok(Some(outcome)) = outcome else { return api.transfer_functions()[usize::from(is_write)] as _ };
    *status = if outcome.is_ok() { 0 } else { -1 };
    std::ptr::null()
}
