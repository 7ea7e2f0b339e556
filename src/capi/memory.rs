//! Device memory for the results of reads. It serves the Python package, and is in no C header.
#![allow(non_camel_case_types)]

use std::ffi::{c_int, c_void};

use h5zfp::internal::gpu::{Device, DeviceArray};

use crate::{required, status_of};

/// Memory on a CUDA device, in its primary context.
#[repr(C)]
pub struct h5zfp_memory {
    pub data: *mut c_void,
    pub ordinal: c_int,
    pub owner: *mut c_void,
}

/// For -1, the one that the settings choose.
pub(crate) fn device_numbered(ordinal: c_int) -> h5zfp::Result<&'static Device> {
    usize::try_from(ordinal).map_or_else(|_| Device::chosen(), Device::get)
}

/// Allocates on device `ordinal`, or for -1 on the one that the settings choose. The bytes are zeros if `clear` is set.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_allocate(
    ordinal: c_int,
    bytes: usize,
    clear: c_int,
    memory: Option<&mut h5zfp_memory>,
) -> c_int {
    status_of(|| {
        let memory = required(memory, "memory")?;
        let device = device_numbered(ordinal)?;
        let array = if clear != 0 { DeviceArray::zeroed(device, bytes) } else { DeviceArray::new(device, bytes) }?;
        *memory = h5zfp_memory {
            data: array.address as _,
            ordinal: device.ordinal as c_int,
            owner: Box::into_raw(Box::new(array)).cast(),
        };
        Ok(())
    })
}

/// Frees device memory, once all work that is queued on its device is done.
///
/// # Safety
/// `owner` comes from `h5zfp_allocate`, and is freed once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_free(owner: *mut c_void) {
    status_of(|| {
        // SAFETY: `h5zfp_allocate` made this box, and the caller gives it up.
        drop(unsafe { Box::from_raw(owner.cast::<DeviceArray>()) });
        Ok(())
    });
}

/// Finds the CUDA device that holds the memory at `data`.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_device_of(data: *const c_void, ordinal: Option<&mut c_int>) -> c_int {
    status_of(|| {
        *required(ordinal, "ordinal")? = Device::holding(data as u64)?.ordinal as c_int;
        Ok(())
    })
}
