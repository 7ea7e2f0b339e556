//! A chunk that is kept in a device's memory.

use bytemuck::{Pod, Zeroable};

use super::BlockIndex;
use crate::format::Header;
use crate::format::trailer::TrailerIndex;

pub struct OnDevice {
    place: Place,
    trailer: Option<TrailerPlace>,
}

/// Where the parts of a sound trailer lie on a device. The default stands for no trailer.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct TrailerPlace {
    /// The palette, the runs, the classes and the literals.
    parts: [u64; 4],
    pub checkpoints: u64,
    blocks: u32,
    listed: u32,
    has_literals: u32,
    class_bits: u32,
}

impl TrailerPlace {
    /// For a trailer at address `start`, and the index's checkpoints at theirs.
    pub fn new(index: &TrailerIndex, start: u64, checkpoints: u64) -> Self {
        Self {
            parts: [index.palette, index.runs, index.classes, index.literals].map(|offset| start + offset as u64),
            checkpoints,
            blocks: index.blocks as u32,
            listed: index.listed as u32,
            has_literals: index.has_literals.into(),
            class_bits: index.packing.bits() as u32,
        }
    }
}

/// Where such a chunk lies.
#[derive(Clone, Copy)]
pub struct Place {
    pub ordinal: usize,
    pub address: u64,
    pub length: usize,
    /// The address of its block index, unless the rate is fixed.
    pub index: Option<u64>,
    /// The bits in its longest block.
    pub longest: u32,
    /// The blocks that it has, and their length if that is fixed.
    geometry: (usize, Option<u32>),
}

impl OnDevice {
    /// # Safety
    /// While this lives, the device holds the `length` bytes of such a chunk at `address`, which is a
    /// multiple of 16, then readable memory for one more block, a copy of `index` at its address, and
    /// what `trailer` says.
    #[allow(unsafe_code)]
    pub unsafe fn new(
        header: Header,
        ordinal: usize,
        address: u64,
        length: usize,
        index: Option<(&BlockIndex, u64)>,
        trailer: Option<TrailerPlace>,
    ) -> Self {
        let geometry = (header.shape.blocks(), header.fixed_block_bits());
        let longest = index.and_then(|(index, _)| index.lengths().iter().copied().max());
        let (longest, index) = (longest.map_or(u32::MAX, u32::from), index.map(|(_, address)| address));
        Self { place: Place { ordinal, address, length, index, longest, geometry }, trailer }
    }

    pub fn ordinal(&self) -> usize {
        self.place.ordinal
    }

    pub fn length(&self) -> usize {
        self.place.length
    }

    pub fn trailer(&self) -> Option<&TrailerPlace> {
        self.trailer.as_ref()
    }

    /// Panics unless this is a chunk that `header` describes.
    #[inline]
    pub fn place(&self, header: &Header) -> Place {
        assert!(self.place.geometry == (header.shape.blocks(), header.fixed_block_bits()));
        self.place
    }
}
