//! The codec on an NVIDIA GPU, through the driver alone. `kernels/` has the device's side.

mod batch;
mod cells;
mod compare;
mod decode;
mod device;
mod encode;
mod lane;
mod memory;

use std::mem::MaybeUninit;

pub use cells::Move;
pub use compare::compare;
pub use decode::{Chunk, scan_bytes};
pub use device::{Device, has_kernels};
pub use lane::Lane;
pub use memory::{Address, DeviceArray};

use crate::Result;
use crate::cpu::{Codec, pool};
use crate::error::grow;
use crate::format::{Header, Window};

/// Starts CUDA and loads the kernels for such chunks, both of which take long the first time.
pub fn prepare(header: &Header, encoding: bool) -> Result<()> {
    Device::spare()?.with_lane(|lane| {
        let kinds = [("decode", true), ("encode", encoding), ("scan", header.fixed_block_bits().is_none())];
        let mut needed = kinds.into_iter().filter(|kind| kind.1);
        needed.try_for_each(|(kind, _)| lane.device.module(&batch::variant(kind, header)).map(drop))
    })
}

/// Decodes one chunk from host memory to host memory. `threads` may help to fault that in.
pub fn decode_chunk(codec: &Codec, chunk: &[u8], values: &mut [MaybeUninit<u8>], threads: usize) -> Result<()> {
    let (window, bytes) = (Window::whole(&codec.header.shape), codec.header.chunk_bytes());
    Device::spare()?.with_lane(|lane| {
        lane.streams(chunk.len())?.copy_from_slice(chunk);
        lane.upload_streams(chunk.len())?;
        let cells = lane.cells(bytes)?;
        // SAFETY: the lane's own buffer holds a whole, dense chunk.
        unsafe { lane.decode(codec, &[Chunk { stream: 0..chunk.len(), window, cells }], window.dense_strides()) }?;
        pool::touch_pages(&mut values[..bytes], threads);
        lane.download(cells, &mut values[..bytes])
    })
}

/// Encodes one chunk from host memory, unless it needs a trailer.
pub fn encode_chunk(codec: &Codec, values: &[u8]) -> Result<Option<Vec<u8>>> {
    Device::spare()?.with_lane(|lane| {
        let cells = lane.upload_cells(values)?;
        // SAFETY: the lane's own buffer holds a whole, dense chunk.
        let streams = unsafe { lane.encode(codec, &[cells], Window::whole(&codec.header.shape).dense_strides()) }?;
        let [Some(stream)] = &streams[..] else { return Ok(None) };
        let mut bytes = Vec::new();
        grow(&mut bytes, stream.end)?;
        bytes.copy_from_slice(lane.download_streams(stream.end)?);
        Ok(Some(bytes))
    })
}
