//! What a lossy stream must not do to a chunk. Each refusal names its cure.

use crate::Result;
use crate::codec::{HUGE_FILL_RATIO_BITS, LEAST_HUGE_FILL, customary_fills};
use crate::error::refuse;
use crate::format::{Header, Scalar, power_of_two};
use crate::platform::StandardFloats;

const CURE: &str = "use h5zfp.to_zarr, or the mode reversible";
const PADDING_CURE: &str =
    "It is the array's fill_value, which pads the chunks at the edges and the unwritten cells: make that 0, or";
/// A customary fill value is taken for one if it lies this share of the other cells' range away from them.
const APART_SHARE: f64 = 0.05;

/// Compares a chunk's `values` with what they are `decoded` to.
pub fn check(header: &Header, tolerance: Option<f64>, fill: u64, values: &[u8], decoded: &[u8]) -> Result<()> {
    let _floats = StandardFloats::enter();
    let scalar = header.scalar;
    let pairs = || cells(scalar, values).zip(cells(scalar, decoded));
    let number = |cell| scalar.number(cell, header.hints.unsigned);
    if tolerance.is_some() && !scalar.is_float() {
        refuse!("zfp keeps a tolerance only for floats, and the chunk holds integers; use the mode reversible");
    }
    let lost = pairs().find(|&(cell, result)| !fits(header, cell) || !scalar.value(result).is_finite());
    // A neighbour of NaN may be the first to come back wrong.
    let unfit = lost.map(|(first, _)| cells(scalar, values).find(|&cell| !fits(header, cell)).unwrap_or(first));
    let is_harmful = |&marker: &u64| pairs().any(|pair| pair != (marker, marker));
    if let Some(cell) = unfit.or_else(|| marker(header, fill, values).filter(is_harmful)) {
        let is_fill = cell == fill || (scalar.value(cell).is_nan() && scalar.value(fill).is_nan());
        let advice = if is_fill { PADDING_CURE } else { "To keep it and its neighbours," };
        refuse!("the chunk has the value {}, which lossy zfp cannot hold. {advice} {CURE}", number(cell));
    }
    let error_of = |(cell, result)| (scalar.value(result) - scalar.value(cell)).abs();
    if let Some(tolerance) = tolerance
        && let Some((cell, result)) = pairs().find(|&pair| error_of(pair) > tolerance)
    {
        refuse!(
            "zfp would turn {} into {}, which misses the tolerance {tolerance:?}; raise that, or {CURE}",
            number(cell),
            number(result)
        );
    }
    Ok(())
}

fn cells(scalar: Scalar, bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.chunks_exact(scalar.bytes()).map(move |cell| scalar.read(cell))
}

/// The transform takes finite floats, and integers that leave it two high bits.
fn fits(header: &Header, cell: u64) -> bool {
    let scalar = header.scalar;
    let limit = 1 << (scalar.bits() - 2);
    let least = if header.hints.unsigned { 0 } else { -limit };
    if scalar.is_float() { scalar.value(cell).is_finite() } else { (least..limit).contains(&scalar.signed(cell)) }
}

/// The least or the greatest cell, if it marks missing ones. A lossy mode would move it, and blur it into its neighbours.
fn marker(header: &Header, fill: u64, values: &[u8]) -> Option<u64> {
    let scalar = header.scalar;
    let numbers = || cells(scalar, values).map(|cell| scalar.value(cell));
    let is_marker = |&end: &f64| {
        let is_declared = end != 0.0 && end == scalar.value(fill);
        let is_customary = customary_fills(header).any(|cell| scalar.value(cell) == end);
        let is_huge = scalar.is_float() && end.abs() >= LEAST_HUGE_FILL;
        if is_declared || !(is_customary || is_huge) {
            return is_declared;
        }
        let Some([least, most]) = extremes(numbers().filter(|&number| number != end)) else { return true };
        let stands_apart = (least - end).max(end - most) > APART_SHARE * (most - least);
        let dwarfs_others = end.abs() > least.abs().max(most.abs()) * power_of_two(HUGE_FILL_RATIO_BITS as i32);
        (is_customary && stands_apart) || (is_huge && dwarfs_others)
    };
    let end = extremes(numbers())?.into_iter().find(is_marker)?;
    cells(scalar, values).find(|&cell| scalar.value(cell) == end)
}

fn extremes(numbers: impl Iterator<Item = f64>) -> Option<[f64; 2]> {
    numbers.map(|number| [number; 2]).reduce(|[least, most], [number, _]| [least.min(number), most.max(number)])
}
