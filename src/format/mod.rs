//! What is stored in a file, as plain data. `docs/format.md` specifies it.
#![forbid(unsafe_code)]

mod bound;
pub mod fletcher;
mod header;
mod hints;
mod options;
mod order;
mod packed;
mod params;
mod request;
mod scalar;
pub mod seal;
mod shape;
pub mod trailer;

pub use bound::Bound;
pub use header::Header;
pub use hints::{Hints, NETCDF_FILL};
pub use options::Options;
pub use order::coefficient_order;
pub use packed::Packing;
pub use params::{Mode, Params};
pub use request::Request;
pub use scalar::{Number, Scalar, power_of_two};
pub use shape::Shape;

/// The filter's registered HDF5 id.
pub const FILTER_ID: i32 = 32013;

/// Adding this, then flipping the same bits, turns two's complement into base -2, in which coefficients are coded.
pub const ODD_BITS: u64 = 0xaaaa_aaaa_aaaa_aaaa;

/// A word with its lowest `count` bits set, for `count` up to 64.
#[inline(always)]
pub const fn low_bits(count: u32) -> u64 {
    if count < 64 { !(u64::MAX << count) } else { u64::MAX }
}

/// The positions of a word's one-bits, lowest first.
pub fn ones(word: u64) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)))
        .take_while(|&rest| rest != 0)
        .map(|rest| rest.trailing_zeros() as usize)
}
