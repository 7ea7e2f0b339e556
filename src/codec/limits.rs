//! Where an encoder can no longer prove that a block keeps its tolerance, and must decode it to see;
//! which cells may turn into missing ones; how large a stand-in may be; and what a block of fill looks like.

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

/// The most of the tolerance that a cell can be off by, once it is encoded in a block with this many
/// planes. The terms are those of [`safe_planes`], and each halves with every plane that is spared.
pub fn first_write_share(header: &Header, planes: u32) -> f64 {
    const WITH_LOST_BITS: f64 = 0.83;
    const FLOAT_ROUNDING: f64 = 0.125;
    let (scalar, rank) = (header.scalar, header.shape.rank() as i32);
    if header.hints.bound.is_some() || !scalar.is_float() || planes > safe_planes(header) {
        return 1.0;
    }
    let planes = planes as i32;
    if planes <= 2 * rank {
        // The cells are below this share. They decode to at most twice that, or without planes to 0.
        let size = power_of_two(planes - 2 * rank - 2);
        return if planes == 0 { size } else { 3.0 * size };
    }
    let dropped_planes = 2.0 / 3.0 * (15.0f64 / 16.0).powi(rank);
    let lost_bits = (WITH_LOST_BITS - dropped_planes) * power_of_two(planes - (scalar.bits() - SPARE_PLANES) as i32);
    let rounding = FLOAT_ROUNDING * power_of_two(planes - (scalar.mantissa_digits() as i32 + 2 * rank - 1));
    dropped_planes + lost_bits + rounding
}

/// The one count of planes at which an error within the tolerance can overflow the inverse
/// transform, and the top 8 fraction bits from which it can.
pub fn overflow_risk(header: &Header) -> (u32, u32) {
    let rank = header.shape.rank();
    (2 * rank as u32 + 1, RISKY_FRACTIONS[rank - 1])
}

/// The least magnitude from which a lossy chunk's cell may decode to a missing value or to an infinity.
///
/// A block decodes to at most 4 times its largest cell, which as a stand-in is at most 8 times any
/// true one. Integers have no such limit, nor floats near the subnormals, nor a reversible block that is cut short.
pub fn least_risky_magnitude(header: &Header) -> f64 {
    const MOST_GROWTH: f64 = 32.0;
    let scalar = header.scalar;
    let missing = header.hints.missing().iter().map(|&cell| scalar.value(cell).abs());
    if !scalar.is_float() {
        return if missing.len() == 0 { f64::INFINITY } else { 0.0 };
    }
    let nearest = missing.fold(stand_in_range(header)[1], f64::min);
    if header.is_reversible() || nearest < power_of_two(scalar.lowest_exponent() + scalar.bits() as i32) {
        0.0
    } else {
        nearest / MOST_GROWTH
    }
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

/// The stored exponent of a block that has nothing but the fill value, for floats that have one.
///
/// Such blocks are unlike their neighbours, and slow to parse. Decoders use this for speed alone.
pub fn fill_exponent(header: &Header) -> Option<u32> {
    let scalar = header.scalar;
    let fill = header.hints.missing().first().filter(|_| scalar.is_float())?;
    // A block's exponent is one more than that of its largest value.
    Some((fill >> (scalar.mantissa_digits() - 1) & low_bits(scalar.exponent_bits())) as u32 + 1)
}
