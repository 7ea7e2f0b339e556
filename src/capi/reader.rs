//! Readers. `include/h5zfp_reader.h` describes these functions, but for those that only Python calls.
#![allow(non_camel_case_types)]

use std::ffi::c_int;

use h5zfp::internal::array::{Memory, PerAxis};
use h5zfp::internal::engine::ShouldStop;
use h5zfp::internal::hdf5::Dataset;
use h5zfp::internal::reader::Reader;
use h5zfp::{Error, Result};

use crate::arguments::{CUDA, HOST, axes, h5zfp_array, list, now_and_then};
use crate::binding::h5zfp_hdf5;
use crate::memory::device_numbered;
use crate::{required, status_of};

const NOT_KEPT: c_int = -1;

/// It lasts until `h5zfp_reader_close`.
pub struct h5zfp_reader(Reader);

#[repr(C)]
pub struct h5zfp_reader_info {
    pub rank: c_int,
    pub r#type: c_int,
    pub shape: [u64; 32],
    pub chunk: [u64; 32],
    pub device: c_int,
    pub ordinal: c_int,
    pub held_bytes: u64,
}

fn hand_over(place: Option<&mut *mut h5zfp_reader>, make: impl FnOnce() -> Result<Reader>) -> c_int {
    status_of(|| {
        let place = required(place, "reader")?;
        *place = Box::into_raw(Box::new(h5zfp_reader(make()?)));
        Ok(())
    })
}

/// Lists a dataset's chunks.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_reader_open_in(
    hdf5: Option<&h5zfp_hdf5>,
    dataset: i64,
    reader: Option<&mut *mut h5zfp_reader>,
) -> c_int {
    hand_over(reader, || Reader::open(&Dataset::open(&required(hdf5, "hdf5")?.0, dataset)?))
}

/// The same, for a reader that uses HDF5's own descriptor.
///
/// # Safety
/// It reads only while the dataset's file is open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_reader_borrow_in(
    hdf5: Option<&h5zfp_hdf5>,
    dataset: i64,
    reader: Option<&mut *mut h5zfp_reader>,
) -> c_int {
    // SAFETY: the caller keeps the file open while it reads.
    hand_over(reader, || unsafe { Reader::borrowing(&Dataset::open(&required(hdf5, "hdf5")?.0, dataset)?) })
}

/// Joins another dataset to the end of the first axis.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_reader_append_in(
    hdf5: Option<&h5zfp_hdf5>,
    dataset: i64,
    reader: Option<&mut h5zfp_reader>,
) -> c_int {
    status_of(|| required(reader, "reader")?.0.append(&Dataset::open(&required(hdf5, "hdf5")?.0, dataset)?))
}

/// Loads the compressed chunks into the host's or a device's memory.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_reader_keep(
    reader: Option<&mut h5zfp_reader>,
    device: c_int,
    ordinal: c_int,
    progress: Option<extern "C" fn(done: usize, total: usize) -> c_int>,
) -> c_int {
    status_of(|| {
        let device = match device {
            HOST => None,
            CUDA => Some(device_numbered(ordinal)?),
            _ => return Err(Error::Refused(format!("the device {device} is not H5ZFP_HOST or H5ZFP_CUDA"))),
        };
        let wants_stop = |done, total| progress.is_some_and(|tell| tell(done, total) != 0);
        let mut report = |done, total| if wants_stop(done, total) { Err(Error::Interrupted) } else { Ok(()) };
        required(reader, "reader")?.0.keep(device, &mut report)
    })
}

/// Gets a reader's shape, and what it holds.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_reader_get_info(reader: Option<&h5zfp_reader>, info: Option<&mut h5zfp_reader_info>) -> c_int {
    status_of(|| {
        let reader = &required(reader, "reader")?.0;
        let padded = |sizes: &[usize]| std::array::from_fn(|axis| sizes.get(axis).map_or(0, |&size| size as u64));
        let (device, ordinal) = match reader.kept_in() {
            None => (NOT_KEPT, -1),
            Some(Memory::Host) => (HOST, -1),
            Some(Memory::Device(ordinal)) => (CUDA, ordinal as c_int),
        };
        *required(info, "info")? = h5zfp_reader_info {
            rank: reader.shape().len() as c_int,
            r#type: reader.element() as c_int,
            shape: padded(reader.shape()),
            chunk: padded(reader.chunk()),
            device,
            ordinal,
            held_bytes: reader.held_bytes() as u64,
        };
        Ok(())
    })
}

/// Reads a selection into an array.
///
/// # Safety
/// Each list is null or has an entry for each axis, and the array has room for the selection.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_reader_read_until(
    reader: Option<&h5zfp_reader>,
    start: *const u64,
    step: *const u64,
    count: *const u64,
    array: Option<&h5zfp_array>,
    should_stop: Option<extern "C" fn() -> c_int>,
) -> c_int {
    status_of(|| {
        let (reader, array) = (&required(reader, "reader")?.0, required(array, "array")?);
        let (shape, should_stop) = (reader.shape(), &now_and_then(should_stop));
        // SAFETY: the caller vouches for the lists, and for room in the array.
        unsafe {
            reader.read(axes(shape, [start, step, count]), &array.raw(shape.len())?, ShouldStop(Some(should_stop)))
        }
    })
}

/// Reads `count` boxes into an array with one more axis.
///
/// # Safety
/// `shape`, and each of the `count` rows of `starts`, have an entry for each axis. The array has
/// room for the boxes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_reader_crops_until(
    reader: Option<&h5zfp_reader>,
    count: usize,
    starts: *const u64,
    shape: *const u64,
    array: Option<&h5zfp_array>,
    should_stop: Option<extern "C" fn() -> c_int>,
) -> c_int {
    status_of(|| {
        let (reader, array) = (&required(reader, "reader")?.0, required(array, "array")?);
        let (rank, should_stop) = (reader.shape().len(), &now_and_then(should_stop));
        // SAFETY: the caller vouches for the lists, and for room in the array.
        unsafe {
            let shape: PerAxis<usize> = list(shape, rank, "shape")?.iter().map(|&side| side as usize).collect();
            let starts = list(starts, count * rank, "starts")?;
            reader.crops(starts, &shape, &array.raw(rank + 1)?, ShouldStop(Some(should_stop)))
        }
    })
}

/// Gets the words that `h5zfp_reader_restore` takes, as far as there is `room`, and their count.
///
/// # Safety
/// `words` has `room` entries.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_reader_save(
    reader: Option<&h5zfp_reader>,
    words: *mut u64,
    room: usize,
    count: Option<&mut usize>,
) -> c_int {
    status_of(|| {
        let saved = required(reader, "reader")?.0.save()?;
        *required(count, "count")? = saved.len();
        if !words.is_null() {
            // SAFETY: the caller vouches for the room, and no more is copied.
            unsafe { words.copy_from_nonoverlapping(saved.as_ptr(), saved.len().min(room)) };
        }
        Ok(())
    })
}

/// Makes a reader from the words that another has saved.
///
/// # Safety
/// `words` has `count` entries.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_reader_restore(
    words: *const u64,
    count: usize,
    reader: Option<&mut *mut h5zfp_reader>,
) -> c_int {
    // SAFETY: the caller vouches for the words.
    hand_over(reader, || Reader::restore(unsafe { list(words, count, "words") }?))
}

/// Frees a reader, with all that it holds.
///
/// # Safety
/// It is null or one of ours, which no call is using, and is closed once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_reader_close(reader: *mut h5zfp_reader) {
    if !reader.is_null() {
        status_of(|| {
            // SAFETY: `hand_over` made this box, and the caller gives it up.
            drop(unsafe { Box::from_raw(reader) });
            Ok(())
        });
    }
}
