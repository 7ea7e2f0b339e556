//! Codes one chunk, with no HDF5 present. `include/h5zfp_chunk.h` describes these functions.

use std::ffi::{c_int, c_uint, c_void};

use h5zfp::{ChunkCodec, Error, Result};

use crate::arguments::list;
use crate::{required, status_of};

/// # Safety
/// `cd_values` is null or has `cd_nelmts` words.
unsafe fn codec(cd_nelmts: usize, cd_values: *const c_uint) -> Result<ChunkCodec> {
    // SAFETY: the caller vouches for the words.
    ChunkCodec::new(unsafe { list(cd_values, cd_nelmts, "cd_values") }?)
}

/// Gets the size of a chunk's values.
///
/// # Safety
/// `cd_values` has `cd_nelmts` words.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_value_bytes(
    cd_nelmts: usize,
    cd_values: *const c_uint,
    value_bytes: Option<&mut usize>,
) -> c_int {
    status_of(|| {
        // SAFETY: the caller vouches for the words.
        *required(value_bytes, "value_bytes")? = unsafe { codec(cd_nelmts, cd_values) }?.value_bytes();
        Ok(())
    })
}

/// Decodes a stored chunk.
///
/// # Safety
/// Each buffer has the size that is given with it, and `values` overlaps no other.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_decode_chunk(
    cd_nelmts: usize,
    cd_values: *const c_uint,
    chunk: *const c_void,
    chunk_bytes: usize,
    values: *mut c_void,
    value_bytes: usize,
) -> c_int {
    status_of(|| {
        let values = required(std::ptr::NonNull::new(values), "values")?;
        // SAFETY: the caller vouches for each buffer's size, and for `values` being ours to write.
        unsafe {
            let values = std::slice::from_raw_parts_mut(values.as_ptr().cast(), value_bytes);
            codec(cd_nelmts, cd_values)?.decode(list(chunk.cast(), chunk_bytes, "chunk")?, values)
        }
    })
}

/// Encodes a chunk's values into memory that `h5zfp_free_chunk` releases.
///
/// # Safety
/// Each buffer has the size that is given with it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_encode_chunk(
    cd_nelmts: usize,
    cd_values: *const c_uint,
    values: *const c_void,
    value_bytes: usize,
    chunk: Option<&mut *mut c_void>,
    chunk_bytes: Option<&mut usize>,
) -> c_int {
    status_of(|| {
        let (chunk, chunk_bytes) = (required(chunk, "chunk")?, required(chunk_bytes, "chunk_bytes")?);
        // SAFETY: the caller vouches for each buffer's size.
        let encoded = unsafe { codec(cd_nelmts, cd_values)?.encode(list(values.cast(), value_bytes, "values")?) }?;
        hand_over(&encoded, chunk, chunk_bytes)
    })
}

/// Gives the caller a copy of some bytes, which `h5zfp_free_chunk` releases, and their count.
pub(crate) fn hand_over(bytes: &[u8], start: &mut *mut c_void, count: &mut usize) -> Result<()> {
    // SAFETY: the new memory is checked, and has the size of what is copied into it.
    unsafe {
        let copy = libc::malloc(bytes.len());
        if copy.is_null() {
            return Err(Error::Memory(bytes.len()));
        }
        copy.copy_from_nonoverlapping(bytes.as_ptr().cast(), bytes.len());
        *start = copy;
    }
    *count = bytes.len();
    Ok(())
}

/// Releases a chunk.
///
/// # Safety
/// It is null or comes from this library, and is released once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_free_chunk(chunk: *mut c_void) {
    // SAFETY: `hand_over` took it from `malloc`.
    unsafe { libc::free(chunk) }
}
