//! What a mode promises, stated apart from the code that keeps the promise.

use h5zfp::internal::format::Header;

/// Whether `read` is what the mode promises for `cell`.
pub fn keeps_promise(header: &Header, cell: u64, read: u64) -> bool {
    let Header { scalar, hints, .. } = header;
    let is_missing =
        |cell: u64| scalar.is_float() && !scalar.value(cell).is_finite() || hints.missing().contains(&cell);
    let is_too_wide = !scalar.is_float()
        && (scalar.signed(cell).unsigned_abs() >> (scalar.bits() - 2) > 0
            || (hints.unsigned && scalar.signed(cell) < 0));
    let is_customary = [-999.0, -9999.0, -32767.0].contains(&scalar.value(cell));
    if is_missing(cell) || is_too_wide || is_customary || header.is_lossless() {
        return read == cell;
    } else if header.is_quantized() && scalar.value(cell) == 0.0 {
        // Either zero is a missing value of 0 to a reader, who compares numbers.
        return read == 0;
    } else if is_missing(read) {
        return false;
    }
    let is_negative = |cell: u64| scalar.signed(cell) < 0;
    let has_moved = scalar.value(cell) == 0.0 || is_negative(read) != is_negative(cell);
    let keeps_sign = hints.keep_sign || header.is_quantized();
    if keeps_sign && scalar.value(read) != 0.0 && has_moved {
        return false;
    }
    let error = match scalar.is_float() {
        true => (scalar.value(read) - scalar.value(cell)).abs(),
        false => scalar.signed(read).abs_diff(scalar.signed(cell)) as f64,
    };
    !(hints.unsigned && scalar.signed(read) < 0) && header.tolerance().is_none_or(|tolerance| error <= tolerance)
}
