//! What a fill value that nobody has declared looks like. Files often name theirs only in an attribute.

use crate::format::{Header, Number};

/// Values that read back exactly in every lossy mode, by rising magnitude. True data can hold the
/// positive ones by chance, so the transform takes one of those for a fill value only above all other cells.
const CUSTOMARY: [f64; 24] = [
    -99.0, -99.9, -99.99, -999.0, -999.9, 999.9, -999.99, 999.99, -9999.0, 9999.0, -9999.9, 9999.9, -32767.0, 32767.0,
    -32768.0, 65535.0, -99999.0, 99999.0, -999999.0, 999999.0, -9999999.0, 9999999.0, -9.99e8, 9.99e8,
];

/// A float is a *huge* fill value if it is at least this large,
pub const LEAST_HUGE_FILL: f64 = 1e9;
/// and 2 to this power times all smaller ones in its chunk.
pub const HUGE_FILL_RATIO_BITS: u32 = 20;

/// The customary values that the dataset's type can hold and its header does not declare, by rising magnitude.
pub fn customary_fills(header: &Header) -> impl Iterator<Item = u64> {
    let cells = CUSTOMARY.iter().filter_map(|&value| header.scalar.cell(Number::Float(value), header.hints.unsigned));
    cells.filter(|cell| !header.hints.missing().contains(cell))
}
