//! What a mode promises, stated apart from the code that keeps the promise.

use h5zfp::internal::format::Header;

/// Whether `read` is what the mode promises for `cell`.
pub fn keeps_promise(header: &Header, cell: u64, read: u64) -> bool {
    let Header { scalar, hints, .. } = header;
    let is_missing = match scalar.is_float() {
        true => !scalar.value(cell).is_finite(),
        false => {
            scalar.signed(cell).unsigned_abs() >> (scalar.bits() - 2) > 0 || (hints.unsigned && scalar.signed(cell) < 0)
        }
    };
    if is_missing || hints.missing().contains(&cell) || header.is_lossless() {
        return read == cell;
    }
    let is_negative = |cell: u64| scalar.signed(cell) < 0;
    let has_moved = scalar.value(cell) == 0.0 || is_negative(read) != is_negative(cell);
    if hints.keep_sign && scalar.value(read) != 0.0 && has_moved {
        return false;
    }
    let error = match scalar.is_float() {
        true => (scalar.value(read) - scalar.value(cell)).abs(),
        false => scalar.signed(read).abs_diff(scalar.signed(cell)) as f64,
    };
    !(hints.unsigned && scalar.signed(read) < 0) && header.tolerance().is_none_or(|tolerance| error <= tolerance)
}
