//! What `h5zfp doctor` and `h5zfp info` ask. These serve the Python package, and are in no C header.
#![allow(non_camel_case_types)]

use std::ffi::{c_char, c_int, c_uint};

use h5zfp::Error;
use h5zfp::internal::format::{Header, seal, trailer};
use h5zfp::internal::gpu::Device;
use h5zfp::internal::hdf5::Dataset;
use h5zfp::internal::settings::settings;

use crate::arguments::{element_numbered, list};
use crate::binding::h5zfp_hdf5;
use crate::{required, status_of};

/// The CPU with its SIMD level and its threads, or a GPU with its name and its ordinal.
#[repr(C)]
pub struct h5zfp_processor {
    pub name: [c_char; 256],
    pub number: usize,
}

impl h5zfp_processor {
    fn new(name: &str, number: usize) -> Self {
        Self { name: terminated(name), number }
    }
}

/// As much of a text as fits before a terminator.
fn terminated<const ROOM: usize>(text: &str) -> [c_char; ROOM] {
    let bytes = &text.as_bytes()[..text.len().min(ROOM - 1)];
    std::array::from_fn(|at| bytes.get(at).map_or(0, |&byte| byte as c_char))
}

/// Gets what the CPU codec runs on.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_get_cpu(cpu: Option<&mut h5zfp_processor>) -> c_int {
    status_of(|| {
        *required(cpu, "cpu")? = h5zfp_processor::new(settings().level.name(), settings().threads);
        Ok(())
    })
}

/// Starts CUDA and gets the GPU that the settings choose, or fails with the bare reason as its name.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_get_gpu(gpu: Option<&mut h5zfp_processor>) -> c_int {
    status_of(|| {
        let gpu = required(gpu, "gpu")?;
        let device = Device::chosen();
        match &device {
            Ok(device) => *gpu = h5zfp_processor::new(&device.name, device.ordinal),
            Err(Error::Gpu(reason)) => *gpu = h5zfp_processor::new(reason, 0),
            Err(_) => {}
        }
        device.map(drop)
    })
}

/// Values of a dataset's type, each as its bits in the low end of a word.
#[repr(C)]
pub struct h5zfp_cells {
    pub cells: [u64; 3],
    pub count: usize,
}

/// Gets the values that a dataset's ZFP header names as missing.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_get_missing_in(
    hdf5: Option<&h5zfp_hdf5>,
    dataset: i64,
    missing: Option<&mut h5zfp_cells>,
) -> c_int {
    status_of(|| {
        let hints = required(hdf5, "hdf5")?.0.stored_header(dataset)?.map(|header| header.hints).unwrap_or_default();
        let cells = std::array::from_fn(|at| hints.missing().get(at).copied().unwrap_or(0));
        *required(missing, "missing")? = h5zfp_cells { cells, count: hints.missing().len() };
        Ok(())
    })
}

/// Finds out, without decoding it, whether a chunk has exact values in a trailer. It fails if a checksum does.
///
/// # Safety
/// `chunk` has `bytes` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_has_trailer(chunk: *const u8, bytes: usize, answer: Option<&mut bool>) -> c_int {
    status_of(|| {
        // SAFETY: it is not null, and the caller vouches for that many bytes.
        let chunk =
            unsafe { std::slice::from_raw_parts(required((!chunk.is_null()).then_some(chunk), "chunk")?, bytes) };
        *required(answer, "answer")? = trailer::has_values(seal::open(chunk)?.unwrap_or(chunk))?;
        Ok(())
    })
}

/// Gets the C-order numbers of a dataset's stored chunks, as far as there is `room`, and their count.
///
/// # Safety
/// `numbers` has `room` entries.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_list_chunks_in(
    hdf5: Option<&h5zfp_hdf5>,
    dataset: i64,
    numbers: *mut usize,
    room: usize,
    count: Option<&mut usize>,
) -> c_int {
    status_of(|| {
        let stored = Dataset::open(&required(hdf5, "hdf5")?.0, dataset)?.stored_chunks()?;
        let numbers = required(std::ptr::NonNull::new(numbers), "numbers")?;
        // SAFETY: the caller vouches for the room, and no more is copied.
        unsafe { numbers.as_ptr().copy_from_nonoverlapping(stored.as_ptr(), stored.len().min(room)) };
        *required(count, "count")? = stored.len();
        Ok(())
    })
}

/// Finds whether HDF5 lists a chunked dataset's chunks with their true places in the file, and their true filters.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_has_true_listing_in(
    hdf5: Option<&h5zfp_hdf5>,
    dataset: i64,
    answer: Option<&mut bool>,
) -> c_int {
    status_of(|| {
        let dataset = Dataset::open(&required(hdf5, "hdf5")?.0, dataset)?;
        *required(answer, "answer")? = dataset.has_true_addresses()? && dataset.has_direct_chunks()?;
        Ok(())
    })
}

/// Finds whether the filter keeps every bit under these stored parameters.
///
/// # Safety
/// `cd_values` has `cd_nelmts` words.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_is_lossless(
    cd_nelmts: usize,
    cd_values: *const c_uint,
    answer: Option<&mut bool>,
) -> c_int {
    status_of(|| {
        // SAFETY: the caller vouches for the words.
        let header = Header::parse(unsafe { list(cd_values, cd_nelmts, "cd_values") }?)?;
        *required(answer, "answer")? = header.is_lossless();
        Ok(())
    })
}

/// An `H5ZFP_TYPE_*`.
#[repr(C)]
pub struct h5zfp_type {
    pub name: [c_char; 16],
    pub bits: u32,
}

/// Describes the type with this number, and says whether there is one. They are numbered from 1.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_get_type(number: c_int, r#type: &mut h5zfp_type) -> bool {
    let described = element_numbered(number).map(|it| h5zfp_type { name: terminated(it.name()), bits: it.bits() });
    described.map(|described| *r#type = described).is_some()
}
