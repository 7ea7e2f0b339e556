//! Readers. `include/h5zfp_reader.h` describes these functions, but for those that only Python calls.
#![allow(non_camel_case_types)]

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::ptr::null;

use h5zfp::Error;
use h5zfp::internal::access::{Reader, RemoteRange, Whence, fingerprint};
use h5zfp::internal::array::Memory;
use h5zfp::internal::engine::ShouldStop;
use h5zfp::internal::hdf5::Dataset;

use crate::arguments::{H5ZFP_CUDA, H5ZFP_HOST, RawPicks, h5zfp_array, list, now_and_then};
use crate::binding::h5zfp_hdf5;
use crate::chunk::hand_over;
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

/// Joins a dataset to the end of the first axis of `*reader`, or makes a reader of it if that is null.
///
/// Its bytes are in the file at `path` if that is given, or else in the remote file that has the number
/// `remote` unless that is negative, or else in the file that HDF5 has opened by name.
///
/// # Safety
/// `path` is null or a terminated string. `*reader` is null, or one of ours that no call is using.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_reader_join_in(
    hdf5: Option<&h5zfp_hdf5>,
    dataset: i64,
    path: *const c_char,
    remote: i64,
    reader: Option<&mut *mut h5zfp_reader>,
) -> c_int {
    status_of(|| {
        let (place, dataset) = (required(reader, "reader")?, Dataset::open(&required(hdf5, "hdf5")?.0, dataset)?);
        // SAFETY: the caller vouches for the terminator, and for the reader.
        let (path, existing) = unsafe { (path.as_ref().map(|path| CStr::from_ptr(path)), place.as_mut()) };
        let whence = match path {
            Some(path) => Whence::Path(OsStr::from_bytes(path.to_bytes()).into()),
            None => u64::try_from(remote).map_or(Whence::Named, Whence::Remote),
        };
        if let Some(existing) = existing {
            return existing.0.append(&dataset, &whence);
        }
        let mut first = Reader::default();
        first.append(&dataset, &whence)?;
        *place = Box::into_raw(Box::new(h5zfp_reader(first)));
        Ok(())
    })
}

/// Gives a reader the function that reads its remote files, from any thread. It gets `count` ranges, each as a
/// file's number, a start and an end, and puts their bytes one after another. It returns 0 unless it has failed.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_reader_set_fetch(
    reader: Option<&mut h5zfp_reader>,
    fetch: Option<extern "C" fn(ranges: *const u64, count: usize, bytes: *mut u8) -> c_int>,
) -> c_int {
    status_of(|| {
        let fetch = required(fetch, "fetch")?;
        let call = move |ranges: &[RemoteRange], bytes: &mut [u8]| match fetch(
            ranges.as_ptr().cast(),
            ranges.len(),
            bytes.as_mut_ptr(),
        ) {
            0 => Ok(()),
            _ => Err(Error::Io("a remote file cannot be read".into())),
        };
        required(reader, "reader")?.0.fetch = Some(Box::new(call));
        Ok(())
    })
}

/// Gets a number that changes with a dataset's file, and with those of its virtual sources.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_fingerprint_in(hdf5: Option<&h5zfp_hdf5>, dataset: i64, number: Option<&mut u64>) -> c_int {
    status_of(|| {
        *required(number, "number")? = fingerprint(&Dataset::open(&required(hdf5, "hdf5")?.0, dataset)?)?;
        Ok(())
    })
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
            H5ZFP_HOST => None,
            H5ZFP_CUDA => Some(device_numbered(ordinal)?),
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
            Some(Memory::Host) => (H5ZFP_HOST, -1),
            Some(Memory::Device(ordinal)) => (H5ZFP_CUDA, ordinal as c_int),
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
/// The selection is as for `h5zfp_read_in`, and the array has room for it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_reader_read_until(
    reader: Option<&h5zfp_reader>,
    start: *const u64,
    step: *const u64,
    count: *const u64,
    lists: *const *const u64,
    array: Option<&h5zfp_array>,
    should_stop: Option<extern "C" fn() -> c_int>,
) -> c_int {
    status_of(|| {
        let (reader, array) = (&required(reader, "reader")?.0, required(array, "array")?);
        let (shape, should_stop) = (reader.shape(), &now_and_then(should_stop));
        // SAFETY: the caller vouches for the selection, and for room in the array.
        unsafe {
            let picks = RawPicks { slices: [start, step, count], lists }.checked(shape)?;
            reader.read(&picks, array.raw(shape.len())?, ShouldStop(Some(should_stop)))
        }
    })
}

/// Reads `count` boxes into an array with one more axis. Any `lists` count from each box's start.
///
/// # Safety
/// `shape`, and each of the `count` rows of `starts`, have an entry for each axis. `lists` are as for
/// `h5zfp_read_in`. The array has room for the boxes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_reader_crops_until(
    reader: Option<&h5zfp_reader>,
    count: usize,
    starts: *const u64,
    shape: *const u64,
    lists: *const *const u64,
    array: Option<&h5zfp_array>,
    should_stop: Option<extern "C" fn() -> c_int>,
) -> c_int {
    status_of(|| {
        let (reader, array) = (&required(reader, "reader")?.0, required(array, "array")?);
        let (rank, should_stop) = (reader.shape().len(), &now_and_then(should_stop));
        // SAFETY: the caller vouches for the lists, and for room in the array.
        unsafe {
            let slices = [null(), null(), list(shape, rank, "shape")?.as_ptr()];
            let picks = RawPicks { slices, lists }.checked(reader.shape())?;
            let starts = list(starts, count * rank, "starts")?;
            reader.crops(starts, &picks, array.raw(rank + 1)?, ShouldStop(Some(should_stop)))
        }
    })
}

/// Gets the bytes that `h5zfp_reader_restore` takes, and their count. `h5zfp_free_chunk` frees them.
#[unsafe(no_mangle)]
pub extern "C" fn h5zfp_reader_save(
    reader: Option<&h5zfp_reader>,
    saved: Option<&mut *mut c_void>,
    bytes: Option<&mut usize>,
) -> c_int {
    status_of(|| {
        hand_over(&required(reader, "reader")?.0.save()?, required(saved, "saved")?, required(bytes, "bytes")?)
    })
}

/// Makes a reader from the bytes that another has saved.
///
/// # Safety
/// `saved` has that many bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_reader_restore(
    saved: *const u8,
    bytes: usize,
    reader: Option<&mut *mut h5zfp_reader>,
) -> c_int {
    status_of(|| {
        let place = required(reader, "reader")?;
        // SAFETY: the caller vouches for the bytes.
        let restored = Reader::restore(unsafe { list(saved, bytes, "saved") }?)?;
        *place = Box::into_raw(Box::new(h5zfp_reader(restored)));
        Ok(())
    })
}

/// Frees a reader, with all that it holds.
///
/// # Safety
/// It is null or one of ours, which no call is using, and is closed once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_reader_close(reader: *mut h5zfp_reader) {
    if !reader.is_null() {
        status_of(|| {
            // SAFETY: this module made the box, and the caller gives it up.
            drop(unsafe { Box::from_raw(reader) });
            Ok(())
        });
    }
}
