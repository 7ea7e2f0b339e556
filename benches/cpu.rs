//! One core against LLNL's C library and zfp-rs, on each real field as one chunk. Arguments select fields by name.
//! Then all cores against one, on streams that defeat the parallel scan's guess.

use std::time::{Duration, Instant};

use h5zfp::internal::array::Window;
use h5zfp::internal::codec::Codec;
use h5zfp::internal::cpu::encode_chunk;
use h5zfp::internal::format::{Header, Mode, Params, Scalar};
use oracle::fields::Field;
use oracle::ours::{decode_into, whole};
use zfp_rs::{ZfpBitStream, ZfpConfig, ZfpField, ZfpFieldMut, ZfpScalar};

/// The best times of several contenders, who take turns so that they meet the same machine.
fn race<const N: usize>(mut contenders: [&mut dyn FnMut(); N]) -> [f64; N] {
    let (mut best, start) = ([f64::MAX; N], Instant::now());
    while start.elapsed() < Duration::from_millis(250) {
        for (best, run) in best.iter_mut().zip(&mut contenders) {
            for _ in 0..2 {
                let start = Instant::now();
                run();
                *best = best.min(start.elapsed().as_secs_f64());
            }
        }
    }
    best
}

/// Seconds to decode (ours, C, zfp-rs), and to encode (the same, then ours without its checks); and whether the data is
/// clean, so that the checks change nothing.
fn measure<T: ZfpScalar + bytemuck::Pod>(header: Header, bytes: &[u8]) -> ([f64; 3], [f64; 4], bool) {
    let (checked, Params { min_bits, max_bits, max_prec, min_exp }) = (Codec::new(header), header.params);
    let unchecked = Codec { trailer: false, ..checked };
    let config = ZfpConfig::expert(min_bits, max_bits, max_prec, min_exp).unwrap();
    let size =
        std::array::from_fn::<_, 4, _>(|axis| if axis < header.shape.rank() { header.shape.size()[axis] } else { 0 });
    let (values, source): (Vec<T>, _) = (bytemuck::pod_collect_to_vec(bytes), whole(&checked, bytes));

    let (mut c, mut rust) = (oracle::Stream::new(&header, &[]), ZfpBitStream::new(2 * bytes.len()).unwrap());
    let (mut ours, mut plain) = (None, None);
    let encode = race([
        &mut || ours = Some(encode_chunk(&checked, &source, 1).unwrap()),
        &mut || c.encode(bytes),
        &mut || {
            rust.rewind();
            rust.compress(&config, &ZfpField::new(&values, size).unwrap()).unwrap();
        },
        &mut || plain = Some(encode_chunk(&unchecked, &source, 1).unwrap()),
    ]);
    let plain = plain.unwrap().into_vec().unwrap();
    assert!(c.equals(&plain), "our stream differs from zfp's");

    let (mut decoded, mut by_c, mut by_rust) = (vec![0; bytes.len()], vec![0; bytes.len()], values);
    let window = Window::whole(&header.shape);
    let decode = race([
        &mut || decode_into(&checked, &plain, window, 1, &mut decoded).unwrap(),
        &mut || c.decode(false, &mut by_c),
        &mut || {
            rust.rewind();
            rust.decompress(&config, &mut ZfpFieldMut::new(&mut by_rust, size).unwrap()).unwrap();
        },
    ]);
    assert!(decoded == by_c && decoded == bytemuck::cast_slice::<T, u8>(&by_rust), "the decoders disagree");
    (decode, encode, ours.unwrap().into_vec().unwrap() == plain)
}

fn race_on_misleading_streams() {
    let threads = h5zfp::internal::settings::settings().threads;
    println!("\nDecoding 8 MiB that defeat the guess: GB/s on one thread, and times faster on {threads}");
    for (name, header, chunk) in oracle::cases::misleading_chunks(128) {
        let [mut serial, mut parallel] = [0, 1].map(|byte| vec![byte; header.chunk_bytes()]);
        let decode = |values: &mut [u8], threads| {
            decode_into(&Codec::new(header), &chunk, Window::whole(&header.shape), threads, values).unwrap()
        };
        let [one, all] = race([&mut || decode(&mut serial, 1), &mut || decode(&mut parallel, threads)]);
        assert!(serial == parallel, "the threads disagree");
        println!("{name:36}{:7.2}{:7.2}", serial.len() as f64 / one / 1e9, one / all);
    }
}

fn summarize(what: &str, ratios: &[f64]) {
    let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
    let (least, most) = (ratios.iter().copied().fold(f64::MAX, f64::min), ratios.iter().copied().fold(0.0, f64::max));
    println!("{what}: geometric mean {mean:.2}, from {least:.2} to {most:.2}");
}

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let is_wanted = |field: &Field| wanted.is_empty() || wanted.iter().any(|part| field.name.contains(part));
    println!(
        "SIMD level {}; GB/s of values, then times faster than each peer",
        h5zfp::internal::settings::settings().level.name()
    );
    println!(
        "{:36}{:>7}{:>7}{:>7}  {:>7}{:>7}{:>7}{:>8}",
        "", "decode", "C", "zfp-rs", "encode", "C", "zfp-rs", "checks"
    );
    let [mut lossy_3d, mut decodes, mut encodes, mut checks] = [const { Vec::new() }; 4];
    for field in oracle::fields::real().into_iter().filter(is_wanted) {
        let modes = [
            ("rate 8", Mode::Rate(8.0)),
            ("accuracy", Mode::Accuracy(field.range() * 1e-3)),
            ("precision", Mode::Precision(16)),
            ("reversible", Mode::Reversible),
        ];
        for (name, mode) in modes {
            let header = field.header(mode);
            let (decode, mut encode, is_clean) = match field.scalar {
                Scalar::I32 => measure::<i32>,
                Scalar::I64 => measure::<i64>,
                Scalar::F32 => measure::<f32>,
                Scalar::F64 => measure::<f64>,
            }(header, &field.values);
            let with_checks = encode[0] / encode[3];
            if is_clean {
                checks.push(with_checks);
            } else {
                encode[0] = encode[3];
            }
            let row = |times: &[f64]| {
                format!(
                    "{:7.2}{:7.2}{:7.2}",
                    field.values.len() as f64 / times[0] / 1e9,
                    times[1] / times[0],
                    times[2] / times[0]
                )
            };
            println!(
                "{:25}{name:11}{}  {}{with_checks:8.2}{}",
                field.name,
                row(&decode),
                row(&encode),
                if is_clean { "" } else { " *" }
            );
            if field.scalar == Scalar::F32 && field.shape.rank() == 3 && mode != Mode::Reversible {
                lossy_3d.push(decode[1] / decode[0]);
            }
            decodes.push(decode[2] / decode[0]);
            encodes.push(encode[2] / encode[0]);
        }
    }
    println!(
        "* zfp breaks the tolerance here. The peers meet our encoder without its repairs, which are the last column."
    );
    summarize("decode, 3-D float32, lossy, against C", &lossy_3d);
    summarize("decode against zfp-rs", &decodes);
    summarize("encode against zfp-rs", &encodes);
    summarize("encode time with the checks over that without, on clean data", &checks);
    if wanted.is_empty() {
        race_on_misleading_streams();
    }
}
