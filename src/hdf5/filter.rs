//! The filter as HDF5 sees it: a class with two callbacks.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::hint::black_box;

use super::api::h5call;
use super::buffer::Buffer;
use super::properties::OPTIONAL;
use super::recent::{self, DatasetKey};
use super::{Api, Hid, create};
use crate::chunk::ChunkCodec;
use crate::error::{refuse, shielded};
use crate::format::{FILTER_ID, Header, Request};
use crate::log::{log, warn_once};
use crate::{Error, Result};

const DECODING: c_uint = 0x100;

type DatasetCallback = unsafe extern "C" fn(Hid, Hid, Hid) -> c_int;

/// HDF5's `H5Z_class2_t`.
#[repr(C)]
pub struct FilterClass {
    version: c_int,
    id: c_int,
    encoder_present: c_uint,
    decoder_present: c_uint,
    name: &'static c_char,
    can_apply: Option<DatasetCallback>,
    set_local: DatasetCallback,
    filter: unsafe extern "C" fn(c_uint, usize, *const c_uint, usize, *mut usize, *mut *mut c_void) -> usize,
}

pub static FILTER_CLASS: FilterClass = FilterClass {
    version: 1,
    id: FILTER_ID,
    encoder_present: 1,
    decoder_present: 1,
    // SAFETY: a literal is never null, and lives for ever.
    name: unsafe { &*c"H5Z-ZFP-1.1.1 (ZFP-1.0.1) by h5zfp".as_ptr() },
    // HDF5 ignores this callback's "no" for an optional filter, so every decision is made in `set_local`.
    can_apply: None,
    set_local,
    filter,
};

impl Api {
    /// Registers the filter, in place of any other with its id.
    pub fn register(&self) -> Result<()> {
        // SAFETY: the class has the layout of `H5Z_class2_t`, and lives for ever.
        unsafe { h5call!(self, H5Zregister((&raw const FILTER_CLASS).cast())) }.map(drop)
    }

    /// Unregisters the filter, which HDF5 refuses while an open dataset uses it.
    pub fn unregister(&self) -> Result<()> {
        // SAFETY: no pointers.
        unsafe { h5call!(self, H5Zunregister(FILTER_ID)) }.map(drop)
    }
}

/// Says why a callback fails: on the error stack, and on stderr, since h5repack and some HDF5 versions drop the stack.
fn report(callback: *const (), name: &CStr, error: &Error) {
    _ = shielded(|| {
        log!(Warn, "{error}");
        Api::with_caller(callback, |api| api.push_error(name, &error.to_string()));
        Ok(())
    });
}

extern "C" fn set_local(list: Hid, datatype: Hid, chunk: Hid) -> c_int {
    let this = set_local as *const ();
    let result = shielded(|| Api::with_caller(this, |api| create::set_header(api, list, datatype, chunk)));
    // `black_box` rules out a tail call, which would take away the frame that `with_caller` looks for.
    black_box(result.inspect_err(|error| report(this, c"set_local", error)).map_or(-1, |()| 1))
}

/// # Safety
/// HDF5's contract: `count` parameters at `words`; `*buffer` from `malloc`, with `*capacity` bytes of which `bytes` are set.
unsafe extern "C" fn filter(
    flags: c_uint,
    count: usize,
    words: *const c_uint,
    bytes: usize,
    capacity: *mut usize,
    buffer: *mut *mut c_void,
) -> usize {
    // SAFETY: HDF5 passes `count` words, or null for none, and its own buffer and size.
    let (words, mut buffer) = unsafe {
        let words = if count == 0 { &[] } else { std::slice::from_raw_parts(words, count) };
        (words, Buffer::new(&mut *buffer, &mut *capacity, bytes))
    };
    if flags & (DECODING | OPTIONAL) == OPTIONAL && !Header::is_stored(words) {
        if !Request::is_leftover(words) {
            warn_once!("chunks are stored uncompressed in a dataset whose type or chunk shape ZFP cannot take");
        }
        return 0;
    }
    let result = shielded(|| {
        let codec = ChunkCodec::new(words)?;
        let dataset = DatasetKey(words.as_ptr().addr());
        if flags & DECODING == 0 { encode(&codec, dataset, &mut buffer) } else { decode(&codec, dataset, &mut buffer) }
    });
    black_box(
        result
            .inspect_err(|error| report(filter as *const (), c"filter", error))
            .map_or(0, |()| buffer.content().len()),
    )
}

fn decode(codec: &ChunkCodec, dataset: DatasetKey, buffer: &mut Buffer) -> Result<()> {
    codec.header().check_length(buffer.content().len())?;
    // SAFETY: decoding a whole chunk sets every byte of its values.
    let chunk = unsafe { buffer.replace(codec.value_bytes(), |chunk, values| codec.decode_fresh(chunk, values)) }?;
    recent::remember(codec.codec(), dataset, chunk, buffer.content());
    Ok(())
}

fn encode(codec: &ChunkCodec, dataset: DatasetKey, buffer: &mut Buffer) -> Result<()> {
    if buffer.content().len() != codec.value_bytes() {
        refuse!(
            "the ZFP header describes chunks of {} bytes, but this chunk has {}; another ZFP filter left the dataset with \
             a stale header or with a filter before ZFP, so write to a new dataset",
            codec.value_bytes(),
            buffer.content().len()
        );
    }
    let earlier = recent::earlier_forms(codec.codec(), dataset, buffer.content());
    let earlier: Vec<&[u8]> = earlier.iter().map(|chunk| chunk.bytes()).collect();
    // HDF5 can lose a failed write without a word, so the CPU steps in whatever the backend is.
    let encoded = codec.encode_unjoined(buffer.content(), &earlier, true)?;
    buffer.overwrite(&encoded)
}
