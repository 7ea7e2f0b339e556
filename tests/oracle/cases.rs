//! Seeded random headers and data.

pub use fastrand::Rng;
use h5zfp::internal::array::{Axis, Window};
use h5zfp::internal::format::{Header, Mode, Params, Scalar, Shape, power_of_two};

/// Runs `check` with each seed below `count`, and names the seed that fails.
/// `H5ZFP_TEST_FEWER` divides the count, for an emulator.
pub fn for_seeds(count: u64, mut check: impl FnMut(&mut Rng)) {
    let divisor = std::env::var("H5ZFP_TEST_FEWER").map_or(1, |text| text.parse().expect("H5ZFP_TEST_FEWER"));
    for seed in 0..count.div_ceil(divisor) {
        let run = std::panic::AssertUnwindSafe(|| check(&mut Rng::with_seed(seed)));
        assert!(std::panic::catch_unwind(run).is_ok(), "seed {seed} failed");
    }
}

/// A shape of any rank with about `cells` cells or fewer.
pub fn shape(rng: &mut Rng, cells: usize) -> Shape {
    let rank = rng.usize(1..=4);
    let side = (cells as f64).powf(1.0 / rank as f64) as usize;
    let mut axis =
        || if rng.u8(..3) == 0 { (rng.usize(side / 2..=side) / 4).max(1) * 4 } else { rng.usize(2..=side + 2) };
    Shape::new(&(0..rank).map(|_| axis()).collect::<Vec<_>>()).unwrap()
}

pub fn mode(rng: &mut Rng, shape: &Shape) -> Mode {
    let cells = shape.block_cells() as u32;
    match rng.u8(..12) {
        0..3 => Mode::Rate(if rng.bool() { f64::from(1 << rng.u8(..7)) } else { rng.f64() * 40.0 }),
        3..5 => Mode::Precision(rng.u32(0..=66)),
        5..8 => Mode::Accuracy(10f64.powi(rng.i32(-12..3))),
        8..10 => Mode::Reversible,
        _ => {
            let max_bits = if rng.bool() { 16657 } else { rng.u32(1..40 * cells) };
            let min_bits = if rng.bool() { 1 } else { rng.u32(0..=max_bits.min(20 * cells)) };
            let min_exp = [-1074, -1075, rng.i32(-40..5), rng.i32(-40..5)][rng.usize(..4)];
            // zfp cannot read back its own reversible streams that need padding.
            let min_bits = if min_exp < -1074 { 1 } else { min_bits };
            Mode::Expert(Params { min_bits, max_bits, max_prec: rng.u32(1..=64), min_exp })
        }
    }
}

pub fn header(rng: &mut Rng, cells: usize) -> Header {
    loop {
        let (scalar, shape) = (Scalar::ALL[rng.usize(..4)], shape(rng, cells));
        if let Ok(header) = Header::new(scalar, shape, mode(rng, &shape)) {
            return Header { big_endian: rng.u8(..5) == 0, ..header };
        }
    }
}

pub fn window(rng: &mut Rng, shape: &Shape) -> Window {
    Window(shape.size().map(|size| {
        let (start, step) = (rng.usize(..size), [1, 1, 2, 3, 9][rng.usize(..5)]);
        let count = rng.usize(1..=(size - start).div_ceil(step));
        if rng.bool() { Axis::whole(size) } else { Axis { start, count, step } }
    }))
}

/// The cells of a whole chunk that `window` selects.
pub fn select(header: &Header, window: &Window, values: &[u8]) -> Vec<u8> {
    let (width, size) = (header.scalar.bytes(), header.shape.size());
    let place = |mut number: usize| {
        let cell = window.0.map(|axis| {
            let cell = axis.cell(number % axis.count);
            number /= axis.count;
            cell
        });
        cell[0] + size[0] * (cell[1] + size[1] * (cell[2] + size[2] * cell[3]))
    };
    (0..window.cells()).flat_map(|number| &values[place(number) * width..][..width]).copied().collect()
}

/// Smooth, noisy, sparse, constant or wide-ranging cells, all of which zfp can hold.
pub fn ordinary_cells(rng: &mut Rng, header: &Header) -> Vec<u64> {
    let (scalar, size) = (header.scalar, header.shape.size());
    let scale =
        if scalar.is_float() { 10f64.powi(rng.i32(-6..6)) } else { 2f64.powi(rng.i32(2..scalar.bits() as i32 - 4)) };
    let (kind, noise, offset) = (rng.u8(..8), 10f64.powi(rng.i32(-8..1)), [0.0, 1.5][rng.usize(..2)]);
    let waves = [(); 4].map(|()| rng.f64() * 0.4);
    let mut value = |mut cell: usize| {
        let mut phase = 0.0;
        for axis in 0..4 {
            phase += waves[axis] * (cell % size[axis]) as f64;
            cell /= size[axis];
        }
        match kind {
            0 => 1.0,
            1 if rng.u8(..50) > 0 => 0.0,
            2 if (phase / 4.0).sin() > 0.0 => 0.0,
            3 => (rng.f64() - 0.5) * 2f64.powi(-rng.i32(0..30)),
            4 => (phase.sin() * 8.0).round() / 8.0,
            _ => phase.sin() + offset + noise * (rng.f64() - 0.5),
        }
    };
    (0..header.shape.cells()).map(|cell| scalar.nearest(scale * value(cell))).collect()
}

/// Scatters values that zfp cannot hold, alone and in long runs. `fill` is one of them.
pub fn spoil(rng: &mut Rng, scalar: Scalar, cells: &mut [u64], fill: u64) {
    let top = 1u64 << (scalar.bits() - 1);
    for _ in 0..rng.usize(1..12) {
        let start = rng.usize(..cells.len());
        let length = if rng.bool() { 1 } else { rng.usize(1..=(cells.len() - start).min(2000)) };
        let kind = rng.u8(..9);
        for cell in &mut cells[start..start + length] {
            *cell = match kind {
                0 if scalar.is_float() => scalar.nearest(f64::NAN),
                1 if scalar.is_float() => scalar.nearest(f64::NEG_INFINITY),
                2 if scalar.is_float() => scalar.nearest(1e20),
                3 => rng.u64(..1 << scalar.mantissa_digits().min(60)) >> rng.u8(..20),
                4 => rng.u64(..) >> (64 - scalar.bits()),
                5 => [top, top - 1, top / 2, top / 2 - 1, top / 2 * 3][rng.usize(..5)],
                6 if scalar.is_float() => rng.u64(..29 << (scalar.mantissa_digits() - 1)),
                _ => fill,
            };
        }
    }
}

/// Cells as the bytes that HDF5 would hand to the filter.
pub fn to_bytes(header: &Header, cells: &[u64]) -> Vec<u8> {
    let bytes = cells.iter().flat_map(|cell| cell.to_le_bytes().into_iter().take(header.scalar.bytes()));
    crate::in_file_order(header, bytes.collect())
}

pub fn to_cells(header: &Header, bytes: &[u8]) -> Vec<u64> {
    let bytes = crate::in_file_order(header, bytes.to_vec());
    let cell = |bytes: &[u8]| bytes.iter().rev().fold(0, |cell, &byte| cell << 8 | u64::from(byte));
    bytes.chunks(header.scalar.bytes()).map(cell).collect()
}

/// A stream that no encoder wrote: random bits of some density, which may or may not be long enough.
pub fn noise(rng: &mut Rng, header: &Header) -> Vec<u8> {
    let longest = header.shape.blocks() * header.longest_block_bits() as usize / 8 + 1;
    let (length, density) = (if rng.bool() { longest } else { rng.usize(1..=longest) }, rng.u8(..5));
    let mut byte = || match density {
        0 => rng.u8(..) & rng.u8(..) & rng.u8(..) & rng.u8(..) & rng.u8(..) & rng.u8(..),
        1 => rng.u8(..) & rng.u8(..),
        2 => rng.u8(..) | rng.u8(..) | rng.u8(..),
        _ => rng.u8(..),
    };
    (0..length).map(|_| byte()).collect()
}

/// Values that often include some that zfp cannot hold. It may declare a fill value, or unsigned data, in the header.
pub fn awkward_values(rng: &mut Rng, header: &mut Header) -> Vec<u8> {
    let scalar = header.scalar;
    let mut cells = ordinary_cells(rng, header);
    // The last is a number that cells near it may well decode to.
    let fill = scalar.nearest([-9999.0, 1e9, scalar.value(cells[0]).round()][rng.usize(..3)]);
    if !scalar.is_float() && rng.u8(..3) == 0 {
        header.hints.unsigned = true;
        cells.iter_mut().for_each(|cell| *cell = scalar.signed(*cell).unsigned_abs());
    }
    if rng.bool() && header.hints.missing().len() < 3 {
        header.hints.add_missing(fill, scalar).unwrap();
    }
    if rng.u8(..4) == 0 {
        let customary = scalar.nearest([-999.0, -9999.0, -32767.0, 99999.0][rng.usize(..4)]);
        let start = rng.usize(..cells.len());
        cells.iter_mut().skip(start).step_by(rng.usize(1..9)).take(rng.usize(1..99)).for_each(|cell| *cell = customary);
    }
    if rng.u8(..3) > 0 {
        spoil(rng, scalar, &mut cells, fill);
    }
    to_bytes(header, &cells)
}

/// A quantized header with a tolerance of any size, and values around that size and around its missing values.
pub fn quantized(rng: &mut Rng, cells: usize) -> (Header, Vec<u8>) {
    let (scalar, shape) = ([Scalar::F32, Scalar::F64][rng.usize(..2)], shape(rng, cells));
    let (bias, digits) = (scalar.exponent_bias(), scalar.mantissa_digits() as i32);
    let exponent = if rng.bool() { rng.i32(-12..8) } else { rng.i32(-bias - digits - 2..=bias).max(-1073) };
    let tolerance = power_of_two(exponent) * (1.0 + rng.f64() * 0.99);
    let mut header = Header { big_endian: rng.bool(), ..Header::quantized(scalar, shape, tolerance).unwrap() };
    let step = power_of_two(exponent) * 2.0;
    let reach = power_of_two(rng.i32(0..digits + 3));
    let any = |rng: &mut Rng| (rng.f64() - 0.5) * reach * step;
    let base = (any(rng) / step).round() * step;
    for _ in 0..rng.usize(..=3) {
        let choices = [0.0, -0.0, -999.0, 1e20, any(rng), base, base + step / 4.0, base - step / 2.0];
        header.hints.add_missing(scalar.nearest(choices[rng.usize(..choices.len())]), scalar).unwrap();
    }
    let missing = header.hints.missing();
    let mut value = |_| match (rng.u8(..4), missing.get(rng.usize(..3))) {
        (0, Some(&cell)) => scalar.nearest(scalar.value(cell) + f64::from(rng.i8(-6..=6)) * step / 8.0),
        (1, Some(&cell)) => scalar.wrap(cell.wrapping_add_signed(rng.i64(-2..=2)) as i64),
        _ => scalar.nearest(any(rng)),
    };
    let mut cells: Vec<u64> = (0..shape.cells()).map(&mut value).collect();
    if rng.bool() {
        spoil(rng, scalar, &mut cells, missing.first().copied().unwrap_or(0));
    }
    (header, to_bytes(&header, &cells))
}

/// Variable-rate float32 chunks of `side`^3 cells, in which the start of a block is hard to guess.
pub fn misleading_chunks(side: usize) -> Vec<(String, Header, Vec<u8>)> {
    let (mut rng, shape, mut chunks) = (Rng::with_seed(1), Shape::new(&[side; 3]).unwrap(), Vec::new());
    let exponents: Vec<_> = (0..shape.blocks()).map(|_| rng.i32(-90..120)).collect();
    let block =
        |cell: usize| (cell % side / 4) + (cell / side % side / 4 + cell / side / side / 4 * (side / 4)) * (side / 4);
    for (name, mode) in [("accuracy", Mode::Accuracy(1e-3)), ("reversible", Mode::Reversible)] {
        let header = Header::new(Scalar::F32, shape, mode).unwrap();
        for kind in ["constant", "sparse", "very wide range"] {
            let value = |cell| match kind {
                "constant" => 1.5,
                "sparse" => f32::from(rng.u16(..2000) == 0) * rng.f32(),
                _ => (rng.f32() - 0.5) * 2f32.powi(exponents[block(cell)]),
            };
            let values: Vec<u8> = (0..shape.cells()).map(value).flat_map(f32::to_le_bytes).collect();
            chunks.push((format!("{kind}, {name}"), header, crate::encode(&header, &values).bytes().to_vec()));
        }
        let bytes = (0..shape.blocks() * header.longest_block_bits() as usize / 8).map(|_| rng.u8(..));
        chunks.push((format!("random bytes, {name}"), header, bytes.collect()));
    }
    chunks
}
