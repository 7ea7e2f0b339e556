//! What both backends must agree on: how a dataset's chunks are coded, and what a job is.
#![deny(unsafe_code)]

mod cell;
mod fills;
mod grid;
mod index;
mod job;
mod limits;
mod on_device;
mod stored;

pub use cell::Cell;
pub use fills::{HUGE_FILL_RATIO_BITS, LEAST_HUGE_FILL, customary_fills};
pub use grid::{Exception, Grid};
pub use index::{BlockIndex, Survey};
pub use job::{Content, Decoding, Encoding, Storage};
pub use limits::{fill_exponent, first_write_share, least_risky_magnitude, overflow_risk, safe_planes, stand_in_range};
pub use on_device::{OnDevice, Place, TrailerPlace};
pub use stored::{Bytes, Medium, Needed, ReadAt, Stored};

use crate::array::{Element, Window};
use crate::format::{Header, Scalar};
use crate::platform::Level;
use crate::settings::settings;

/// The blocks of 32-bit cells that AVX2 codes at once.
const AVX2_LANES: usize = 8;

/// A dataset's header, and the settings that bear on coding its chunks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Codec {
    pub header: Header,
    pub level: Level,
    /// Decode as a zfp built with `ZFP_ROUND_LAST` does.
    pub round_last: bool,
    /// Keep what zfp would ruin in a trailer.
    pub trailer: bool,
}

impl Codec {
    pub fn new(header: Header) -> Self {
        let settings = settings();
        // What the options promise outranks these two settings, either of which could break it.
        let has_options = header.options().need_hints();
        let round_last = settings.round_last && !has_options;
        // Wider vectors than a tiny chunk can fill are only more to clear and to store.
        let level = if header.shape.blocks() <= AVX2_LANES { settings.level.min(Level::Avx2) } else { settings.level };
        Self { header, level, round_last, trailer: settings.trailer || has_options }
    }

    /// Whether the encoder must watch for cells that zfp cannot hold.
    pub fn is_guarded(&self) -> bool {
        self.trailer && !self.header.has_exact_stream()
    }

    pub fn is_fixed_rate(&self) -> bool {
        self.header.fixed_block_bits().is_some()
    }

    /// The decoded size of the blocks that reading a window must parse: those that it touches, or,
    /// where they must be scanned for, all up to its last.
    pub fn work_bytes(&self, window: &Window, is_indexed: bool) -> usize {
        let Header { shape, scalar, .. } = &self.header;
        let blocks = if is_indexed || self.is_fixed_rate() { window.blocks() } else { window.block_range(shape).end };
        (blocks * shape.block_cells()).min(shape.cells()) * scalar.bytes()
    }

    /// The type that zfp takes the cells for. It knows no unsigned integers.
    pub fn element(&self) -> Element {
        match self.header.scalar {
            Scalar::F32 => Element::Float32,
            Scalar::F64 => Element::Float64,
            Scalar::I32 => Element::Int32,
            Scalar::I64 => Element::Int64,
        }
    }
}
