//! The code of one block: a head, then bit planes, then zeros up to the mode's least length.
//!
//! | Block | Head, in stream order |
//! |---|---|
//! | integers, lossy | none |
//! | integers, reversible | planes - 1 |
//! | floats with nothing to code | `0`, and no planes follow |
//! | floats, lossy | `1`, exponent |
//! | floats that scale to integers exactly, reversible | `1`, `0`, exponent, planes - 1 |
//! | other floats, reversible | `1`, `1`, planes - 1; their bits are coded as integers |

use super::planes::{self, Limits};
use super::transform::{from_coefficients, round, to_coefficients};
use crate::cpu::bits::{Bits, Writer};
use crate::cpu::guard::Guard;
use crate::cpu::tight;
use crate::format::{Header, Scalar, low_bits, power_of_two};

/// Appends the code of `cells`. Without a guard, floats too small for zfp's scale factor are ruined as zfp ruins them.
pub fn encode_block(header: &Header, guard: Option<&Guard>, cells: &[u64], out: &mut Writer) {
    let mend_tiny = guard.is_some();
    let Header { scalar, shape, params, .. } = *header;
    let start = out.position();
    let (mut integers, mut planes) = (Some(cells.to_vec()), params.max_prec);
    if scalar.is_float() {
        let mut exponent = largest_exponent(scalar, cells);
        let biased = |exponent: i32| (exponent + scalar.exponent_bias()) as u64;
        if params.is_reversible() {
            let scaled = to_integers(scalar, cells, exponent, false);
            if scaled.iter().zip(cells).any(|(&integer, &cell)| to_float(scalar, integer, exponent, true) != cell) {
                out.put(0b11, 2);
                integers = Some(cells.iter().map(|&cell| flip_negative(scalar, cell)).collect());
            } else if biased(exponent) == 0 {
                integers = None;
            } else {
                out.put(0b01 | biased(exponent) << 2, 2 + scalar.exponent_bits());
                integers = Some(scaled);
            }
        } else if biased(exponent) == 0 || params.planes(exponent, shape.rank()) == 0 {
            integers = None;
        } else {
            if mend_tiny {
                exponent = exponent.max(scalar.lowest_exponent());
            }
            out.put(1 | biased(exponent) << 1, 1 + scalar.exponent_bits());
            integers = Some(to_integers(scalar, cells, exponent, mend_tiny));
            planes = params.planes(exponent, shape.rank());
        }
    }

    let coefficients = integers.and_then(|integers| {
        let mut coefficients = to_coefficients(header, &integers)[..cells.len()].to_vec();
        if guard.is_some_and(|guard| guard.rounds) {
            round(header, planes, &mut coefficients);
        }
        tight::tighten(header, cells, &integers, planes, &mut coefficients).then_some(coefficients)
    });
    if let Some(coefficients) = &coefficients {
        if params.is_reversible() {
            let empty_planes = coefficients.iter().fold(0, |all, bits| all | bits).trailing_zeros();
            planes = scalar.bits().saturating_sub(empty_planes).clamp(1, planes);
            out.put((planes - 1).into(), scalar.precision_bits());
        }
        let budget = params.budget((out.position() - start) as u32);
        planes::encode(coefficients, Limits { width: scalar.bits(), planes, budget }, out);
    } else {
        out.cut(start);
        out.put(0, 1);
    }
    out.pad(start + u64::from(params.min_bits));
}

/// The cells of the block that starts at bit `start`, and where the next block starts.
pub fn decode_block(header: &Header, round_last: bool, stream: Bits, start: u64) -> ([u64; 256], u64) {
    let Header { scalar, shape, params, .. } = *header;
    let (reversible, least_end) = (params.is_reversible(), start + u64::from(params.min_bits));
    let mut at = start;
    let mut take = |count: u32| {
        at += u64::from(count);
        stream.peek(at - u64::from(count)) & low_bits(count)
    };
    if scalar.is_float() && take(1) == 0 {
        return ([0; 256], least_end);
    }
    let scaled = scalar.is_float() && !(reversible && take(1) == 1);
    let exponent = scaled.then(|| take(scalar.exponent_bits()) as i32 - scalar.exponent_bias());
    let planes = match exponent {
        _ if reversible => take(scalar.precision_bits()) as u32 + 1,
        Some(exponent) => params.planes(exponent, shape.rank()),
        None => params.max_prec,
    };

    let limits = Limits { width: scalar.bits(), planes, budget: params.budget((at - start) as u32) };
    let (mut coefficients, count) = ([0; 256], shape.block_cells());
    let end = planes::decode(&mut coefficients[..count], limits, round_last && !reversible, stream, at);
    let mut cells = from_coefficients(header, &coefficients);
    for cell in &mut cells[..count] {
        match exponent {
            Some(exponent) => *cell = to_float(scalar, *cell, exponent, reversible),
            None if scalar.is_float() => *cell = flip_negative(scalar, *cell),
            None => {}
        }
    }
    (cells, end.max(least_end))
}

/// The least `e` with every value below 2^e. zfp passes over NaN, and takes 0 for an infinity.
fn largest_exponent(scalar: Scalar, cells: &[u64]) -> i32 {
    // On Arm, `max` would not pass over a signalling NaN.
    let sizes = cells.iter().map(|&cell| scalar.value(cell).abs());
    let largest = sizes.fold(0.0, |largest, size| if size > largest { size } else { largest });
    let stored = (scalar.nearest(largest) >> (scalar.mantissa_digits() - 1)) as i32;
    match largest {
        0.0 => -scalar.exponent_bias(),
        f64::INFINITY => 0,
        _ => stored + 1 - scalar.exponent_bias(),
    }
}

/// Scales floats to integers that leave two high bits free for the transform.
fn to_integers(scalar: Scalar, cells: &[u64], exponent: i32, mend_tiny: bool) -> Vec<u64> {
    let (power, limit) = (scalar.bits() as i32 - 2 - exponent, power_of_two(scalar.bits() as i32 - 1));
    let overflows = power > scalar.exponent_bias() && !mend_tiny;
    let scale = |&cell: &u64| {
        let scaled = scalar.value(cell) * power_of_two(power / 2) * power_of_two(power - power / 2);
        // x86 gives the most negative integer for whatever it cannot convert.
        scalar.wrap(if scaled.abs() < limit && !overflows { scaled as i64 } else { -limit as i64 })
    };
    cells.iter().map(scale).collect()
}

fn to_float(scalar: Scalar, integer: u64, exponent: i32, reversible: bool) -> u64 {
    let (integer, scale) = (scalar.signed(integer), power_of_two(exponent + 2 - scalar.bits() as i32));
    match scalar {
        _ if reversible && exponent == -scalar.exponent_bias() => 0,
        Scalar::F32 => (integer as f32 * scale as f32).to_bits().into(),
        _ => (integer as f64 * scale).to_bits(),
    }
}

/// Maps a float's bits to an integer that rises with the float, and back.
fn flip_negative(scalar: Scalar, cell: u64) -> u64 {
    if scalar.signed(cell) < 0 { cell ^ low_bits(scalar.bits() - 1) } else { cell }
}
