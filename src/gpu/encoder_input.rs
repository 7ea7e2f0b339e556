//! What the encoder's kernel is told. These structures mirror those in `kernels/`, which explain their fields.

use super::batch::{Batch, missing_of};
use super::queue::Slot;
use super::{Address, Queue, mirrors};
use crate::Result;
use crate::codec::{self, Exception, HUGE_FILL_RATIO_BITS, LEAST_HUGE_FILL, customary_fills};
use crate::format::Header;

mirrors!(Exception, Exception);

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Grid {
    pivot: u64,
    least_exception: u64,
    exceptions_address: Address,
    exceptions: u64,
}
mirrors!(Grid, Grid);

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Watch {
    missing: [u64; 3],
    least_suspect: u64,
    least_huge: u64,
    least_risky: u64,
    fills_address: Address,
    fills: u32,
    missing_count: u32,
    huge_ratio_bits: u32,
    is_unsigned: u32,
}
mirrors!(Watch, Watch);

#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct EncoderInput {
    pub batch: Batch,
    grid: Grid,
    watch: Watch,
    pub ends: Address,
    guarded: u32,
    safe_planes: u32,
    risky_planes: u32,
    risky_fraction: u32,
}
mirrors!(EncoderInput, EncoderInput);

impl Queue {
    /// Missing cells are noticed only if the encoder `watches` for them.
    pub(super) fn encoder_input(&mut self, header: &Header, watches: bool, batch: Batch) -> Result<EncoderInput> {
        let (risky_planes, risky_fraction) = codec::overflow_risk(header);
        Ok(EncoderInput {
            batch,
            grid: self.grid(header)?,
            watch: if watches { self.watch(header)? } else { Watch::default() },
            ends: 0,
            guarded: watches.into(),
            safe_planes: codec::safe_planes(header),
            risky_planes,
            risky_fraction,
        })
    }

    fn grid(&mut self, header: &Header) -> Result<Grid> {
        let Some(codec::Grid { pivot, least_exception, exceptions, .. }) = codec::Grid::of(header) else {
            return Ok(Grid::default());
        };
        let exceptions_address = if exceptions.is_empty() { 0 } else { self.upload(Slot::Specials, &exceptions)? };
        Ok(Grid { pivot, least_exception, exceptions_address, exceptions: exceptions.len() as u64 })
    }

    fn watch(&mut self, header: &Header) -> Result<Watch> {
        let (scalar, (missing, missing_count)) = (header.scalar, missing_of(header));
        let fills: Vec<u64> = customary_fills(header).collect();
        let may_be_huge = scalar.is_float() && header.tolerance().is_none();
        let least_huge = if may_be_huge { scalar.nearest(LEAST_HUGE_FILL) } else { u64::MAX };
        let least_risky = match codec::least_risky_magnitude(header) {
            f64::INFINITY => u64::MAX,
            magnitude => scalar.nearest(magnitude),
        };
        Ok(Watch {
            missing,
            least_suspect: least_risky.min(scalar.magnitude(fills[0])),
            least_huge,
            least_risky,
            fills_address: self.upload(Slot::Specials, &fills)?,
            fills: fills.len() as u32,
            missing_count,
            huge_ratio_bits: HUGE_FILL_RATIO_BITS,
            is_unsigned: header.hints.unsigned.into(),
        })
    }
}
