//! Tight accuracy and kept signs: every level gives the same bytes, and LLNL's zfp reads them within the bound.

#[path = "../fuzz/checks/promise.rs"]
mod promise;

use h5zfp::internal::array::Window;
use h5zfp::internal::codec::Codec;
use h5zfp::internal::format::{Bound, Header, Mode, Scalar, Shape, power_of_two};
use oracle::cases::{self, Rng, for_seeds};
use oracle::ours::{at_each_level, decode, encode};
use promise::keeps_promise;

fn tight(scalar: Scalar, shape: Shape, bound: f64) -> Header {
    Header::tight(scalar, shape, Bound::at_most(bound).unwrap()).unwrap()
}

fn float(rng: &mut Rng) -> Scalar {
    [Scalar::F32, Scalar::F64][rng.usize(..2)]
}

fn has_trailer(chunk: &[u8]) -> bool {
    chunk.ends_with(b"\x89h5zfp\r\n")
}

fn assert_promise_kept(header: &Header, cells: &[u64], read: &[u8]) {
    for (&cell, read) in cells.iter().zip(cases::to_cells(header, read)) {
        assert!(keeps_promise(header, cell, read), "{cell:x} reads as {read:x} in {header:?}");
    }
}

/// Encodes at every level, checks that the bytes agree and that we read what was promised, and returns the chunk.
fn checked_chunk(rng: &mut Rng, header: Header, cells: &[u64]) -> Vec<u8> {
    let (codec, values) = (Codec::new(header), cases::to_bytes(&header, cells));
    let chunk = encode(&codec, &values, 1);
    for codec in at_each_level(codec) {
        assert!(encode(&codec, &values, rng.usize(1..4)) == chunk, "{codec:?}");
    }
    assert_promise_kept(&header, cells, &decode(&codec, &chunk, Window::whole(&header.shape), 1).unwrap());
    chunk
}

fn assert_stream_holds(header: &Header, cells: &[u64], chunk: &[u8]) {
    assert!(!has_trailer(chunk), "{header:?}");
    assert_promise_kept(header, cells, &oracle::decode(header, false, chunk));
}

/// Cells of an ordinary kind whose largest magnitude is just below 2^`top`.
fn cells_below(rng: &mut Rng, scalar: Scalar, shape: Shape, top: i32) -> Vec<u64> {
    let cells = cases::ordinary_cells(rng, &Header::new(Scalar::F64, shape, Mode::Reversible).unwrap());
    let values: Vec<f64> = cells.into_iter().map(f64::from_bits).collect();
    let largest = values.iter().fold(f64::MIN_POSITIVE, |largest, value| largest.max(value.abs()));
    let share = 1.9999 - rng.f64().powi(3);
    values.iter().map(|value| scalar.nearest(value / largest * share * power_of_two(top - 1))).collect()
}

#[test]
fn the_bound_holds_in_the_stream_at_every_exponent() {
    for_seeds(1200, |rng| {
        let cells = if rng.u8(..60) == 0 { 30_000 } else { 1200 };
        let (scalar, shape) = (float(rng), cases::shape(rng, cells));
        // From a bound above all values to one of 16 gaps between the largest floats, which may be subnormal.
        let depth = rng.i32(-1..scalar.mantissa_digits() as i32 - 3);
        let lowest = scalar.lowest_exponent() - scalar.bits() as i32 + 12 + depth.max(0);
        let highest = scalar.exponent_bias() - 1;
        let top = [rng.i32(lowest..=highest), rng.i32(lowest..lowest + 60), highest][rng.usize(..5) % 3];
        let bound = (1.0 + rng.f64()) * power_of_two(top - depth);
        let header = Header { big_endian: rng.u8(..5) == 0, ..tight(scalar, shape, bound) };
        let cells = cells_below(rng, scalar, shape, top);
        let chunk = checked_chunk(rng, header, &cells);
        // Only a block that an edge cuts may pass for a copy, and have a trailer although it needs none.
        // Zeros at a chunk's end look like the padding beyond an edge.
        let may_be_cut = shape.cells() != shape.blocks() * shape.block_cells() || cells.last() == Some(&0);
        assert!(may_be_cut || !has_trailer(&chunk), "{header:?}");
        assert_promise_kept(&header, &cells, &oracle::decode(&header, false, &chunk));
    });
}

/// Here the trailer may have to help.
#[test]
fn the_promise_holds_for_any_values_and_any_bound() {
    for_seeds(1200, |rng| {
        let (scalar, shape) = (float(rng), cases::shape(rng, 800));
        let exponent = [rng.i32(-1074..1024), rng.i32(-150..130), rng.i32(-40..10)][rng.usize(..5).min(2)];
        let mut header = tight(scalar, shape, (1.0 + rng.f64()) * power_of_two(exponent));
        header.hints.keep_sign = rng.u8(..4) == 0;
        let values = cases::awkward_values(rng, &mut header);
        checked_chunk(rng, header, &cases::to_cells(&header, &values));
    });
}

/// A bound just wide enough for the next tolerance has the largest step, and so the most repairs.
#[test]
fn noise_spikes_and_halfway_coefficients_are_repaired_at_the_largest_step() {
    for (axes, bound) in [(&[1 << 17][..], 0.4), (&[512; 2], 0.2), (&[64; 3], 0.10527), (&[24; 4], 0.05)] {
        let (mut rng, shape) = (Rng::with_seed(1), Shape::new(axes).unwrap());
        let header = tight(Scalar::F32, shape, bound);
        assert_eq!(header.params.min_exp, 0);
        let noise: Vec<u64> = (0..shape.cells()).map(|_| Scalar::F32.nearest(100.0 * rng.f64())).collect();
        let spikes = noise.iter().map(|_| Scalar::F32.nearest(f64::from(rng.u8(..50) == 0) * rng.f64())).collect();
        // What was stored at half the step has half of its coefficients halfway between two steps.
        let finer = tight(Scalar::F32, shape, bound * 0.51);
        let chunk = encode(&Codec::new(finer), &cases::to_bytes(&finer, &noise), 1);
        let halfway = cases::to_cells(&finer, &oracle::decode(&finer, false, &chunk));
        for cells in [noise, spikes, halfway] {
            assert_stream_holds(&header, &cells, &encode(&Codec::new(header), &cases::to_bytes(&header, &cells), 1));
        }
    }
}

#[test]
fn real_fields_take_little_over_half_of_zfps_size() {
    let mut ratios = Vec::new();
    for field in oracle::fields::real() {
        if !field.scalar.is_float() || field.shape.rank() == 1 || field.name.contains("fill") {
            continue;
        }
        let range = field.range();
        for bound in [1e-2, 1e-3, 1e-4].map(|share| share * range) {
            let header = tight(field.scalar, field.shape, bound);
            let chunk = encode(&Codec::new(header), &field.values, 1);
            assert_stream_holds(&header, &cases::to_cells(&header, &field.values), &chunk);
            let plain = oracle::encode(&field.header(Mode::Accuracy(bound)), &field.values);
            ratios.push(chunk.len() as f64 / plain.bytes().len() as f64);
        }
    }
    assert!(ratios.iter().all(|&ratio| ratio <= 0.85), "{ratios:?}");
    let logarithms: f64 = ratios.iter().map(|ratio| ratio.ln()).sum();
    assert!(logarithms <= ratios.len() as f64 * 0.56f64.ln(), "{ratios:?}");
}

#[test]
fn signs_are_kept_in_every_lossy_mode_with_the_same_stream() {
    let mut with_trailers = 0;
    for_seeds(1500, |rng| {
        let plain = cases::header(rng, 1000);
        if !plain.scalar.is_float() || plain.is_lossless() {
            return;
        }
        let mut header = plain;
        header.hints.keep_sign = true;
        let is_awkward = rng.bool();
        let cells = match is_awkward {
            true => cases::to_cells(&plain, &cases::awkward_values(rng, &mut header)),
            false => cases::ordinary_cells(rng, &header),
        };
        let chunk = checked_chunk(rng, header, &cells);

        header.hints.keep_sign = false;
        let without = encode(&Codec::new(header), &cases::to_bytes(&header, &cells), 1);
        assert!(oracle::decode(&header, false, &chunk) == oracle::decode(&header, false, &without), "{header:?}");
        with_trailers += usize::from(has_trailer(&chunk) && !has_trailer(&without));
    });
    assert!(with_trailers > 50);
}
