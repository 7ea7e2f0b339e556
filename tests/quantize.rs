//! Quantized accuracy: the bound holds, a second rounding changes nothing, and LLNL's zfp reads the same bits.

#[path = "../fuzz/checks/promise.rs"]
mod promise;

use h5zfp::internal::array::Window;
use h5zfp::internal::codec::Codec;
use h5zfp::internal::format::{Header, Scalar, Shape};
use oracle::cases::{self, for_seeds};
use oracle::ours::{self, at_each_level};
use promise::keeps_promise;

#[test]
fn every_level_writes_what_zfp_would_for_the_rounded_values() {
    for_seeds(4000, |rng| {
        let cells = if rng.u8(..60) == 0 { 30_000 } else { 500 };
        let (header, values) = cases::quantized(rng, cells);
        let codec = Codec::new(header);
        let chunk = ours::encode(&codec, &values, 1);
        for codec in at_each_level(codec) {
            assert!(ours::encode(&codec, &values, rng.usize(1..4)) == chunk, "{codec:?}");
        }
        let read = ours::decode(&codec, &chunk, Window::whole(&header.shape), 1).unwrap();
        assert!(read == oracle::decode(&header, false, &chunk), "{header:?}");
        assert!(oracle::encode(&header, &read).equals(&chunk), "a rewrite by zfp differs for {header:?}");
        assert!(ours::encode(&codec, &read, 1) == chunk, "a second rounding differs for {header:?}");

        let is_missing =
            |cell| header.hints.missing().iter().any(|&one| header.scalar.value(one) == header.scalar.value(cell));
        for (cell, read) in cases::to_cells(&header, &values).into_iter().zip(cases::to_cells(&header, &read)) {
            assert!(keeps_promise(&header, cell, read), "{cell:x} reads as {read:x} in {header:?}");
            assert_eq!(is_missing(cell), is_missing(read), "{cell:x} reads as {read:x} in {header:?}");
        }
    });
}

#[test]
fn ordinary_values_go_to_the_nearest_multiple() {
    for_seeds(200, |rng| {
        let (scalar, shape) = ([Scalar::F32, Scalar::F64][rng.usize(..2)], cases::shape(rng, 500));
        let step = 2f64.powi(rng.i32(-20..3));
        let header = Header::quantized(scalar, shape, step * (0.5 + rng.f64() * 0.49)).unwrap();
        let cells: Vec<u64> =
            (0..shape.cells()).map(|_| scalar.nearest(f64::from(rng.i32(-80..80)) * step / 8.0)).collect();
        let chunk = ours::encode(&Codec::new(header), &cases::to_bytes(&header, &cells), 1);
        let nearest =
            cells.iter().map(|&cell| scalar.nearest((scalar.value(cell) / step).round_ties_even() * step + 0.0));
        assert!(cases::to_cells(&header, &oracle::decode(&header, false, &chunk)).into_iter().eq(nearest));
    });
}

#[test]
fn any_fill_value_fits_the_header_beside_any_grid() {
    for_seeds(2000, |rng| {
        let scalar = [Scalar::F32, Scalar::F64][rng.usize(..2)];
        let tolerance = f64::from_bits(rng.u64(2..f64::MAX.to_bits()));
        let mut header = Header::quantized(scalar, Shape::new(&[8]).unwrap(), tolerance).unwrap();
        header.hints.keep_sign = rng.bool();
        header.hints.add_missing(scalar.wrap(rng.i64(..)), scalar).unwrap();
        if scalar == Scalar::F32 {
            header.hints.add_missing(scalar.nearest(-9999.0), scalar).unwrap();
        }
        assert_eq!(Header::parse(&header.to_words().unwrap()), Ok(header));
        assert!(header.tolerance().is_some_and(|kept| kept <= tolerance && kept > tolerance / 2.0));
    });
}
