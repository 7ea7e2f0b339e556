//! Where an encoder can no longer prove that a block keeps its tolerance, and must decode it to see;
//! how large a stand-in may be; and what a block of fill looks like.

use crate::format::{Header, Scalar, low_bits, power_of_two};

/// The planes that must stay uncoded, so that the transform's lost low bits do not matter.
const SPARE_PLANES: u32 = 5;
/// By rank: the top 8 fraction bits from which a block's largest value is so close to a power of
/// two that the largest error of that rank can carry it past.
const RISKY_FRACTIONS: [u32; 4] = [120, 160, 200, 232];

/// The most planes at which rounding in the scaling and the transform cannot break the tolerance.
///
/// Dropped planes cost at most 2/3 (15/16)^rank of it. With five planes to spare, the transform's
/// lost low bits bring that to 0.83, and the second limit keeps the rounding of the result to a
/// float below 1/8.
pub fn safe_planes(header: &Header) -> u32 {
    let rank = header.shape.rank() as u32;
    (header.scalar.bits() - SPARE_PLANES).min(header.scalar.mantissa_digits() + 2 * rank - 1)
}

/// The one count of planes at which an error within the tolerance can overflow the inverse
/// transform, and the top 8 fraction bits from which it can.
pub fn overflow_risk(header: &Header) -> (u32, u32) {
    let rank = header.shape.rank();
    (2 * rank as u32 + 1, RISKY_FRACTIONS[rank - 1])
}

/// The least and the greatest stand-in. The float of the cells' width holds both exactly.
pub fn stand_in_range(header: &Header) -> [f64; 2] {
    let most = match header.scalar {
        Scalar::F32 => f32::MAX.into(),
        Scalar::F64 => f64::MAX,
        // The transform needs two free high bits.
        Scalar::I32 => (power_of_two(30) as f32).next_down().into(),
        Scalar::I64 => power_of_two(62).next_down(),
    };
    [if header.hints.unsigned { 0.0 } else { -most }, most]
}

/// The stored exponent of a block that has nothing but the fill value, for lossy floats that have one.
///
/// Such blocks are unlike their neighbours, and slow to parse. Decoders use this for speed alone.
pub fn fill_exponent(header: &Header) -> Option<u32> {
    let scalar = header.scalar;
    let fill = header.hints.missing().first().filter(|_| scalar.is_float() && !header.is_reversible())?;
    // A block's exponent is one more than that of its largest value.
    Some((fill >> (scalar.mantissa_digits() - 1) & low_bits(scalar.exponent_bits())) as u32 + 1)
}
