//! A chunk that is kept in a device's memory.

use crate::format::Header;

pub struct OnDevice {
    place: Place,
    /// A copy of what follows the stream, which may be a trailer.
    pub rest: Box<[u8]>,
}

/// Where such a chunk lies.
#[derive(Clone, Copy)]
pub struct Place {
    pub ordinal: usize,
    pub address: u64,
    /// The stream's length. The rest of the chunk follows it there.
    pub stream_bytes: usize,
    /// The address of its block index, unless the rate is fixed.
    pub index: Option<u64>,
    /// The blocks that it has, and their length if that is fixed.
    geometry: (usize, Option<u32>),
}

impl OnDevice {
    /// # Safety
    /// While this lives, the device holds a whole stream of such a chunk at `address`, which is a
    /// multiple of 16, then readable memory for one more block, and the stream's index at `index`.
    #[allow(unsafe_code)]
    pub unsafe fn new(
        header: Header,
        ordinal: usize,
        address: u64,
        stream_bytes: usize,
        index: Option<u64>,
        rest: Box<[u8]>,
    ) -> Self {
        let geometry = (header.shape.blocks(), header.fixed_block_bits());
        Self { place: Place { ordinal, address, stream_bytes, index, geometry }, rest }
    }

    pub fn ordinal(&self) -> usize {
        self.place.ordinal
    }

    pub fn length(&self) -> usize {
        self.place.stream_bytes + self.rest.len()
    }

    /// Panics unless this is a chunk that `header` describes.
    pub fn place(&self, header: &Header) -> Place {
        assert!(self.place.geometry == (header.shape.blocks(), header.fixed_block_bits()));
        self.place
    }
}
