//! From a block's integers to its coefficients, and back.
//!
//! All arithmetic wraps at the type's width, as zfp's does.

use std::num::Wrapping;

use crate::format::{Header, ODD_BITS, Scalar, coefficient_order, low_bits};

/// Blocks with fewer axes have no tolerance to spare for the dead zone of [`round`].
pub const LEAST_DEAD_ZONE_RANK: usize = 3;

/// An integer kept in the high bits of 64, so that one piece of code wraps
/// correctly at both widths.
type High = Wrapping<i64>;

/// Transforms along each axis, orders the results by frequency, and writes them in base -2.
pub fn to_coefficients(header: &Header, integers: &[u64]) -> [u64; 256] {
    let Header { scalar, shape, params, .. } = *header;
    let mut block = [0; 256];
    block[..integers.len()].copy_from_slice(integers);
    for axis in 0..shape.rank() {
        along(header, axis, &mut block, if params.is_reversible() { differences } else { decorrelate });
    }
    let mut coefficients = [0; 256];
    for (coefficient, &place) in coefficients.iter_mut().zip(coefficient_order(shape.rank())) {
        let negabinary = block[usize::from(place)].wrapping_add(ODD_BITS) ^ ODD_BITS;
        *coefficient = scalar.wrap(negabinary as i64);
    }
    coefficients
}

/// Shifts the coefficients so that keeping only their top `planes` gives the nearest code.
///
/// In base -2, what the other planes hold lies in a range whose middle is half the value of all their bits.
///
/// A coefficient in the *dead zone* becomes zero instead. It is most likely noise from the block's earlier writes, which
/// in smooth data would take more bits than the values. The zone reaches as far as those other planes do, 2/3 of the
/// last plane's weight, so no coefficient errs by more than in a first write.
pub fn round(header: &Header, planes: u32, coefficients: &mut [u64]) {
    let scalar = header.scalar;
    let dropped_planes = low_bits(scalar.bits().saturating_sub(planes));
    let middle = (dropped_planes ^ ODD_BITS).wrapping_sub(ODD_BITS) as i64 >> 1;
    let mut dead_zone = 0;
    if header.shape.rank() >= LEAST_DEAD_ZONE_RANK {
        dead_zone = (dropped_planes & ODD_BITS).max(dropped_planes & !ODD_BITS);
    }
    for coefficient in coefficients {
        let value = scalar.signed((*coefficient ^ ODD_BITS).wrapping_sub(ODD_BITS));
        let rounded = if value.unsigned_abs() <= dead_zone { 0 } else { value.wrapping_add(middle) };
        *coefficient = scalar.wrap(((rounded as u64).wrapping_add(ODD_BITS) ^ ODD_BITS) as i64);
    }
}

/// Undoes [`to_coefficients`].
pub fn from_coefficients(header: &Header, coefficients: &[u64; 256]) -> [u64; 256] {
    let Header { scalar, shape, params, .. } = *header;
    let mut block = [0; 256];
    for (coefficient, &place) in coefficients.iter().zip(coefficient_order(shape.rank())) {
        let twos_complement = (coefficient ^ ODD_BITS).wrapping_sub(ODD_BITS);
        block[usize::from(place)] = scalar.wrap(twos_complement as i64);
    }
    for axis in (0..shape.rank()).rev() {
        along(header, axis, &mut block, if params.is_reversible() { sums } else { correlate });
    }
    block
}

/// Applies `step` to every line of 4 cells along `axis`.
fn along(header: &Header, axis: usize, block: &mut [u64; 256], step: fn(Scalar, [High; 4]) -> [High; 4]) {
    let stride = 1 << (2 * axis);
    let spare = 64 - header.scalar.bits();
    for first in (0..header.shape.block_cells()).filter(|cell| (cell / stride).is_multiple_of(4)) {
        let places = [0, 1, 2, 3].map(|at| first + at * stride);
        let line = places.map(|place| Wrapping((block[place] << spare) as i64));
        for (place, value) in places.into_iter().zip(step(header.scalar, line)) {
            block[place] = value.0 as u64 >> spare;
        }
    }
}

/// Halves, rounding down.
fn half(scalar: Scalar, value: High) -> High {
    let spare = 64 - scalar.bits() as usize;
    value >> spare >> 1 << spare
}

/// A near relative of the cosine transform. It drops low bits, so it is never lossless.
///
/// ```text
///  mean           |  4  4  4  4 |   | a |
///  slope    1/16  |  5  1 -1 -5 |   | b |
///  curve          | -4  4  4 -4 |   | c |
///  ripple         | -2  6 -6  2 |   | d |
/// ```
fn decorrelate(scalar: Scalar, [a, b, c, d]: [High; 4]) -> [High; 4] {
    let (outer, inner) = (half(scalar, a + d), half(scalar, b + c));
    let (outer_rise, inner_fall) = (d - outer, b - inner);
    let mean = half(scalar, outer + inner);
    let twist = half(scalar, outer_rise + inner_fall);
    let fall = inner_fall - twist;
    let ripple = twist + half(scalar, fall);
    [mean, fall - half(scalar, ripple), inner - mean, ripple]
}

/// Undoes [`decorrelate`], step by step from its last.
fn correlate(scalar: Scalar, [mean, slope, curve, ripple]: [High; 4]) -> [High; 4] {
    let fall = slope + half(scalar, ripple);
    let twist = ripple - half(scalar, fall);
    let (inner_fall, outer_rise) = (twist + fall, twist - fall);
    let (inner, outer) = (mean + curve, mean - curve);
    [outer - outer_rise, inner + inner_fall, inner - inner_fall, outer + outer_rise]
}

/// The reversible transform: the first value, and the first, second and third differences.
fn differences(_: Scalar, [a, b, c, d]: [High; 4]) -> [High; 4] {
    let first = [b - a, c - b, d - c];
    let second = [first[1] - first[0], first[2] - first[1]];
    [a, first[0], second[0], second[1] - second[0]]
}

/// Undoes [`differences`].
fn sums(_: Scalar, [a, first, second, third]: [High; 4]) -> [High; 4] {
    let b = a + first;
    let c = b + first + second;
    [a, b, c, c + (c - b) + second + third]
}
