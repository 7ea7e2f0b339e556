//! Plain streams, for Zarr's codec `zfp`. These functions serve the Python package, and are in no C header.
#![allow(non_camel_case_types)]

use std::ffi::{c_int, c_void};

use h5zfp::internal::array::{Access, Axis, Element, Layout, Stream, ViewMut, Window};
use h5zfp::internal::engine::memory_of;
use h5zfp::internal::stream::{Piece, StreamCodec};
use h5zfp::{Error, Result};

use crate::arguments::{element_numbered, list};
use crate::chunk::hand_over;
use crate::properties::h5zfp_mode;
use crate::{required, status_of};

/// What a reader must know of a stream, since it has no header.
#[repr(C)]
pub struct h5zfp_stream_format {
    pub mode: h5zfp_mode,
    /// An `H5ZFP_TYPE_*`.
    pub r#type: c_int,
    pub rank: usize,
    /// In C order.
    pub sides: *const usize,
}

/// Some cells of a stream, and where they go. The lists have the last axis first.
#[repr(C)]
pub struct h5zfp_stream_piece {
    pub stream: *const u8,
    pub stream_bytes: usize,
    pub starts: [usize; 4],
    pub steps: [usize; 4],
    pub counts: [usize; 4],
    /// In elements, from the start of the array to the first cell.
    pub offset: isize,
    /// In elements.
    pub strides: [isize; 4],
}

impl h5zfp_stream_format {
    /// # Safety
    /// `sides` has `rank` entries.
    unsafe fn codec(&self) -> Result<(StreamCodec, Element)> {
        let unknown = || Error::Refused(format!("the type {} is unknown", self.r#type));
        let element = element_numbered(self.r#type).ok_or_else(unknown)?;
        // SAFETY: the caller vouches for the sides.
        let sides = unsafe { list(self.sides, self.rank, "sides") }?;
        Ok((StreamCodec::new(element, sides, self.mode.requested()?)?, element))
    }
}

/// Checks a format, and finds whether its streams keep every bit.
///
/// # Safety
/// The format has its sides.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_check_stream_format(
    format: Option<&h5zfp_stream_format>,
    is_lossless: Option<&mut bool>,
) -> c_int {
    status_of(|| {
        // SAFETY: the caller vouches for the sides.
        let (codec, _) = unsafe { required(format, "format")?.codec() }?;
        *required(is_lossless, "is_lossless")? = codec.header().has_exact_stream();
        Ok(())
    })
}

/// Encodes a chunk's values into memory that `h5zfp_free_chunk` releases, unless a lossy mode would ruin them.
///
/// `fill` has the bits of the array's fill value. `earlier` is the stream that the values replace, or is empty.
///
/// # Safety
/// The format has its sides, and each buffer has the size that is given with it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_encode_stream(
    format: Option<&h5zfp_stream_format>,
    values: *const u8,
    value_bytes: usize,
    fill: u64,
    earlier: *const u8,
    earlier_bytes: usize,
    stream: Option<&mut *mut c_void>,
    stream_bytes: Option<&mut usize>,
) -> c_int {
    status_of(|| {
        let (stream, stream_bytes) = (required(stream, "stream")?, required(stream_bytes, "stream_bytes")?);
        // SAFETY: the caller vouches for the sides, and for each buffer's size.
        let encoded = unsafe {
            let (codec, _) = required(format, "format")?.codec()?;
            let earlier = Some(list(earlier, earlier_bytes, "earlier")?).filter(|bytes| !bytes.is_empty());
            codec.encode(list(values, value_bytes, "values")?, fill, earlier)?
        };
        hand_over(&encoded, stream, stream_bytes)
    })
}

/// Decodes a batch of pieces into an array of the format's type. It is on a device if it comes with a CUDA stream,
/// whose work is waited for.
///
/// # Safety
/// The format has its sides, there are `count` pieces, and each has its stream. Each of their cells has an element of
/// its own in the array, which nothing else uses during the call. Any CUDA stream is live.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn h5zfp_decode_streams(
    format: Option<&h5zfp_stream_format>,
    pieces: *const h5zfp_stream_piece,
    count: usize,
    array: *mut c_void,
    cuda_stream: *mut c_void,
) -> c_int {
    status_of(|| {
        // SAFETY: the caller vouches for the sides and the pieces.
        let ((codec, element), pieces) =
            unsafe { (required(format, "format")?.codec()?, list(pieces, count, "pieces")?) };
        let base = array as usize;
        if base == 0 || !base.is_multiple_of(element.bytes()) {
            return Err(Error::Refused(format!("the array is null, or is not aligned for {}", element.name())));
        }
        // SAFETY: the caller vouches for the CUDA stream.
        let memory = unsafe { memory_of(base, Stream::new(cuda_stream.addr()), true) }?;
        let checked = |piece: &h5zfp_stream_piece| {
            let &h5zfp_stream_piece { starts, steps, counts, offset, strides, .. } = piece;
            let window = Window([0, 1, 2, 3].map(|at| Axis { start: starts[at], step: steps[at], count: counts[at] }));
            if !window.fits(codec.header().shape.size()) {
                return Err(Error::Refused(format!("the cells {window:?} do not lie in the chunk")));
            }
            let layout = Layout { offset, strides, ..Layout::dense(memory, base, element, counts) };
            // SAFETY: the caller vouches for the stream and the elements. Those are aligned, and have been waited for.
            unsafe {
                let stream = list(piece.stream, piece.stream_bytes, "stream")?;
                Ok(Piece { stream, window, into: ViewMut::new(layout) })
            }
        };
        codec.decode(pieces.iter().map(checked).collect::<Result<_>>()?)
    })
}
