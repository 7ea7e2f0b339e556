//! Values that zfp cannot hold: every level keeps the mode's promise, with the same bytes.

#[path = "../fuzz/checks/promise.rs"]
mod promise;

use h5zfp::ErrorKind;
use h5zfp::internal::array::Window;
use h5zfp::internal::codec::{Codec, customary_fills};
use h5zfp::internal::format::{Header, Mode, Scalar, Shape};
use h5zfp::internal::platform::Level;
use oracle::cases::{self, Rng, for_seeds};
use oracle::fields::Field;
use oracle::ours::{self, at_each_level};
use promise::keeps_promise;

fn encode(header: Header, values: &[u8]) -> Vec<u8> {
    ours::encode(&Codec { trailer: true, ..Codec::new(header) }, values, 1)
}

fn decode(header: Header, chunk: &[u8]) -> h5zfp::Result<Vec<u64>> {
    let mut values = vec![0; header.chunk_bytes()];
    ours::decode_into(&Codec::new(header), chunk, Window::whole(&header.shape), 1, &mut values)?;
    Ok(cases::to_cells(&header, &values))
}

#[test]
fn every_level_keeps_the_promise_with_the_same_bytes() {
    for_seeds(3000, |rng| {
        let cells = if rng.u8(..40) == 0 { 30_000 } else { 1200 };
        let mut header = cases::header(rng, cells);
        let values = cases::awkward_values(rng, &mut header);
        let chunk = encode(header, &values);
        for codec in at_each_level(Codec { header, level: Level::Scalar, round_last: false, trailer: true }) {
            assert!(ours::encode(&codec, &values, rng.usize(1..4)) == chunk, "{codec:?}");
        }
        for (cell, read) in cases::to_cells(&header, &values).into_iter().zip(decode(header, &chunk).unwrap()) {
            assert!(keeps_promise(&header, cell, read), "{cell:x} reads as {read:x} in {header:?}");
        }
    });
}

#[test]
fn clean_data_keeps_zfps_bytes() {
    for_seeds(2000, |rng| {
        let header = cases::header(rng, 1200);
        let cells = cases::ordinary_cells(rng, &header);
        if customary_fills(&header).any(|fill| cells.contains(&fill)) {
            return;
        }
        let values = cases::to_bytes(&header, &cells);
        let theirs = oracle::encode(&header, &values);
        let read = cases::to_cells(&header, &oracle::decode(&header, false, theirs.bytes()));
        let is_clean = cells.iter().zip(read).all(|(&cell, read)| keeps_promise(&header, cell, read));
        assert_eq!(theirs.equals(&encode(header, &values)), is_clean, "{header:?}");
    });
}

/// The vector code checks only the blocks whose tolerance it cannot prove, so this aims at the edges of that proof.
#[test]
fn the_tolerance_holds_at_every_count_of_planes() {
    for_seeds(400, |rng| {
        let (scalar, shape) = ([Scalar::F32, Scalar::F64][rng.usize(..2)], cases::shape(rng, 4000));
        let top = if rng.u8(..8) == 0 { scalar.exponent_bias() } else { rng.i32(-scalar.exponent_bias()..40) };
        let edges = [2 * shape.rank() as i32 + 1, 26, 57, rng.i32(0..70)];
        let planes = edges[rng.usize(..4)] + rng.i32(-2..=2);
        let tolerance =
            h5zfp::internal::format::power_of_two((top + 3 + 2 * shape.rank() as i32 - planes).clamp(-1073, 800));
        let header = Header::new(scalar, shape, Mode::Accuracy(tolerance)).unwrap();
        let mut value = || {
            (1.9999 - rng.f64().powi(3) * 1.9)
                * h5zfp::internal::format::power_of_two(top)
                * if rng.bool() { 1.0 } else { -1.0 }
        };
        let cells: Vec<u64> = (0..shape.cells()).map(|_| scalar.nearest(value())).collect();
        let read = decode(header, &encode(header, &cases::to_bytes(&header, &cells))).unwrap();
        assert!(cells.into_iter().zip(read).all(|(cell, read)| keeps_promise(&header, cell, read)), "{header:?}");
    });
}

fn rms_error(scalar: Scalar, cells: &[u64], read: &[u64], counted: &[bool]) -> f64 {
    let errors = (0..cells.len()).filter(|&at| counted[at]).map(|at| scalar.value(cells[at]) - scalar.value(read[at]));
    (errors.clone().map(|error| error * error).sum::<f64>() / errors.count() as f64).sqrt()
}

/// The real float fields that have no missing cell, and a wave of each rank from 2, which is far smoother than those.
fn clean_fields() -> impl Iterator<Item = Field> {
    let waves = [&[40, 40, 40][..], &[200, 200], &[16, 16, 16, 12]].map(|axes| {
        let shape = Shape::new(axes).unwrap();
        let wave = |cell: usize| {
            let [x, y, z, w] = coordinates(&shape, cell);
            (x * 0.11 + y * 0.07 + w * 0.05).sin() * (z * 0.09).cos()
        };
        let values = (0..shape.cells()).flat_map(|cell| wave(cell).to_le_bytes()).collect();
        Field { name: format!("smooth {axes:?}"), scalar: Scalar::F32, shape, values }
    });
    let real = oracle::fields::real().into_iter();
    real.filter(|field| field.scalar.is_float() && !field.name.contains("fill")).chain(waves)
}

/// The most that missing cells may raise the error of the others.
const MOST_HARM: f64 = 1.25;
/// The waves have no noise, so their error is near the floats' last bits, and stand-ins would have to be as exact.
/// This is the error, over their amplitude, that they may rise to.
const WAVE_FLOOR: f64 = 4e-5;

fn coordinates(shape: &Shape, mut cell: usize) -> [f32; 4] {
    shape.size().map(|size| {
        let coordinate = cell % size;
        cell /= size;
        coordinate as f32
    })
}

/// Checks the error of the `present` cells at rate 8 when the others are NaN.
fn check_harm(field: &Field, present: impl FnMut(usize) -> bool) {
    let header = field.header(Mode::Rate(8.0));
    let cells = cases::to_cells(&header, &field.values);
    let (present, nan): (Vec<bool>, _) = ((0..cells.len()).map(present).collect(), field.scalar.nearest(f64::NAN));
    let holed: Vec<u64> =
        cells.iter().zip(&present).map(|(&cell, &present)| if present { cell } else { nan }).collect();
    let [clean, holed] = [&cells, &holed].map(|written| {
        let read = decode(header, &encode(header, &cases::to_bytes(&header, written))).unwrap();
        rms_error(field.scalar, &cells, &read, &present)
    });
    let floor = if field.name.starts_with("smooth") { WAVE_FLOOR } else { 0.0 };
    assert!(holed <= (MOST_HARM * clean).max(floor), "{}: {holed:e} for {clean:e}", field.name);
}

#[test]
fn neighbours_of_nan_are_nearly_as_good_as_in_clean_data() {
    for field in clean_fields() {
        let mut rng = Rng::with_seed(0);
        check_harm(&field, |cell| rng.u8(..100) > 0 && cell % 997 > 50);
    }
}

/// Here the stand-ins lie beyond the cells that are known, not between them, and some blocks have very few of those.
#[test]
fn a_ragged_coast_adds_little_error() {
    for field in clean_fields() {
        let is_sea = |cell| {
            let [x, y, z, w] = coordinates(&field.shape, cell);
            (x * 0.31).sin() + (y * 0.38).sin() + (z * 0.45).sin() + (w * 0.52).sin() < 0.6
        };
        check_harm(&field, is_sea);
    }
}

#[test]
fn damage_to_a_trailer_is_an_error_and_stray_bytes_are_not() {
    for_seeds(300, |rng| {
        let mut header = cases::header(rng, 600);
        let values = cases::awkward_values(rng, &mut header);
        let chunk = encode(header, &values);
        let stray: Vec<u8> = chunk.iter().copied().chain((0..rng.usize(1..40)).map(|at| at as u8)).collect();
        assert_eq!(decode(header, &stray), Ok(decode(header, &chunk).unwrap()));

        let Some(start) = chunk.windows(6).position(|bytes| bytes == b"\x89h5zfp") else { return };
        let mut flipped = chunk.clone();
        flipped[rng.usize(start..chunk.len())] ^= 1 << rng.u8(..8);
        for damaged in [&flipped, &chunk[..rng.usize(start + 2..chunk.len())]] {
            assert!(decode(header, damaged).is_err_and(|error| error.kind() == ErrorKind::Damaged), "{header:?}");
        }
    });
}
