//! Every level of the CPU codec, on any number of threads, against LLNL's library.

use std::io::Write;

use h5zfp::Error;
use h5zfp::internal::array::Window;
use h5zfp::internal::codec::{Codec, Stored};
use h5zfp::internal::cpu;
use h5zfp::internal::format::{Header, Mode, Scalar, Shape};
use h5zfp::internal::platform::Level;
use oracle::cases::{self, Rng, for_seeds};
use oracle::ours::{at_each_level, decode, encode};

/// The codec at each level that this processor has, writing H5Z-ZFP's bytes whatever the data.
fn codecs(header: Header, round_last: bool) -> impl Iterator<Item = Codec> {
    at_each_level(Codec { header, level: Level::Scalar, round_last, trailer: false })
}

fn check_against_zfp(header: Header, values: &[u8], round_last: bool, threads: usize, least: Level) {
    let theirs = if oracle::encodes_as_on_x86(&header, values) {
        oracle::encode(&header, values)
    } else {
        // The same cases hold the reference codec to zfp on x86-64.
        let reference = Codec { header, level: Level::Scalar, round_last, trailer: false };
        oracle::Stream::new(&header, &encode(&reference, values, 1))
    };
    let expected = oracle::decode(&header, round_last, theirs.bytes());
    for codec in codecs(header, round_last).filter(|codec| codec.level >= least) {
        let ours = encode(&codec, values, threads);
        assert!(theirs.equals(&ours), "stream of {codec:?}");
        let decoded = decode(&codec, &ours, Window::whole(&header.shape), threads).unwrap();
        assert!(decoded == expected, "values of {codec:?}");
    }
}

fn any_values(rng: &mut Rng, header: &Header) -> Vec<u8> {
    let mut cells = cases::ordinary_cells(rng, header);
    if rng.u8(..3) == 0 {
        cases::spoil(rng, header.scalar, &mut cells, header.scalar.nearest(-9999.0));
    }
    cases::to_bytes(header, &cells)
}

#[test]
fn random_chunks_match_zfp() {
    for_seeds(3000, |rng| {
        let header = cases::header(rng, 2000);
        check_against_zfp(header, &any_values(rng, &header), rng.u8(..3) == 0, 1, Level::Scalar);
    });
}

/// zfp cannot judge these on other processors, so they are held to the checksum of what it writes on x86-64.
#[test]
fn values_that_zfp_cannot_hold_give_the_same_bytes_on_every_processor() {
    let (mut rng, mut checksum) = (Rng::with_seed(1), crc32fast::Hasher::new());
    for (scalar, mode) in [Scalar::F32, Scalar::F64].into_iter().flat_map(|scalar| {
        [Mode::Rate(11.0), Mode::Precision(19), Mode::Accuracy(0.25), Mode::Reversible].map(|mode| (scalar, mode))
    }) {
        for shape in [&[999][..], &[30, 33], &[9, 10, 11], &[5, 6, 7, 8]].repeat(10) {
            let header = Header::new(scalar, Shape::new(shape).unwrap(), mode).unwrap();
            let mut cells: Vec<u64> = (0..header.shape.cells()).map(|_| scalar.nearest(rng.f64() * 99.0)).collect();
            cases::spoil(&mut rng, scalar, &mut cells, scalar.nearest(f64::INFINITY) | 1);
            let values = cases::to_bytes(&header, &cells);
            check_against_zfp(header, &values, false, 1, Level::Scalar);
            checksum.update(&encode(&Codec { trailer: false, ..Codec::new(header) }, &values, 1));
        }
    }
    assert_eq!(checksum.finalize(), 817_617_840);
}

#[test]
fn threads_change_nothing() {
    for_seeds(150, |rng| {
        let header = cases::header(rng, 100_000);
        // Two threads have a way of their own.
        let threads = if rng.u8(..3) == 0 { 2 } else { rng.usize(3..20) };
        check_against_zfp(header, &any_values(rng, &header), false, threads, Level::Portable);
    });
}

#[test]
fn streams_that_defeat_the_guess_give_zfps_values() {
    for (name, header, chunk) in cases::misleading_chunks(64) {
        let (codec, expected) = (Codec::new(header), oracle::decode(&header, false, &chunk));
        for threads in [2, 16] {
            assert!(decode(&codec, &chunk, Window::whole(&header.shape), threads).unwrap() == expected, "{name}");
        }
    }
}

#[test]
fn real_fields_match_zfp() {
    for field in oracle::fields::real() {
        for mode in [Mode::Rate(8.0), Mode::Precision(16), Mode::Accuracy(field.range() * 1e-3), Mode::Reversible] {
            check_against_zfp(field.header(mode), &field.values, false, 5, Level::Portable);
        }
    }
}

#[test]
fn random_streams_give_zfps_values_or_one_error() {
    for_seeds(2500, |rng| {
        let large = rng.u8(..25) == 0;
        let header = cases::header(rng, if large { 40_000 } else { 1500 });
        let (chunk, round_last) = (cases::noise(rng, &header), rng.bool());
        let results: Vec<_> = codecs(header, round_last)
            .map(|codec| decode(&codec, &chunk, Window::whole(&header.shape), rng.usize(1..9)))
            .collect();
        assert!(results.iter().all(|result| *result == results[0]), "{header:?}");
        if let Ok(values) = &results[0] {
            assert!(*values == oracle::decode(&header, round_last, &chunk), "{header:?}");
        }
    });
}

#[test]
fn a_chunk_that_lacks_its_last_byte_is_an_error_unless_the_scan_stops_before() {
    for_seeds(300, |rng| {
        let header = cases::header(rng, 20_000);
        let values = any_values(rng, &header);
        let chunk = encode(&Codec { trailer: false, ..Codec::new(header) }, &values, 1);
        let (cut, window) = (&chunk[..chunk.len() - 1], cases::window(rng, &header.shape));
        for codec in codecs(header, false).skip(1) {
            // Where the missing byte held a group test, the zeros read in its place can end the block sooner, but not
            // before the cut.
            let threads = rng.usize(1..5);
            let is_cut = |window| matches!(decode(&codec, cut, window, threads), Err(Error::Truncated { .. }));
            assert!(is_cut(Window::whole(&header.shape)), "{codec:?}");
            assert!(
                is_cut(window) || decode(&codec, cut, window, threads) == decode(&codec, &chunk, window, 1),
                "{codec:?}"
            );
        }
    });
}

#[test]
fn windows_select_cells_of_the_whole() {
    for_seeds(600, |rng| {
        let cells = [1500, 1500, 40_000][rng.usize(..3)];
        let header = cases::header(rng, cells);
        let (stream, window) = (oracle::encode(&header, &any_values(rng, &header)), cases::window(rng, &header.shape));
        let expected = cases::select(&header, &window, &oracle::decode(&header, false, stream.bytes()));
        for codec in codecs(header, false) {
            assert!(
                decode(&codec, stream.bytes(), window, rng.usize(1..5)).unwrap() == expected,
                "{codec:?} {window:?}"
            );
        }
    });
}

/// A 3-D float32 header with enough blocks for its stream to be walked in lanes by two threads.
fn header_for_lanes(rng: &mut Rng) -> Header {
    const LEAST_LOSSY_EXPONENT: i32 = -1074;
    loop {
        let shape = Shape::new(&[(); 3].map(|()| rng.usize(49..64))).unwrap();
        let header = Header::new(Scalar::F32, shape, cases::mode(rng, &shape));
        if let Some(header) = header.ok().filter(|header| header.params.min_exp >= LEAST_LOSSY_EXPONENT) {
            return header;
        }
    }
}

#[test]
fn lanes_give_zfps_values_and_the_references_index_on_damaged_streams_too() {
    let levels: Vec<Level> = [Level::Avx2, Level::Avx512].into_iter().filter(|level| level.is_supported()).collect();
    if levels.len() < 2 {
        // The test harness hides what `eprintln!` prints.
        _ = writeln!(std::io::stderr(), "SKIPPED some lanes: of AVX2 and AVX-512, this processor has {levels:?}");
    }
    for_seeds(50 * levels.len() as u64, |rng| {
        let header = header_for_lanes(rng);
        let mut chunk = oracle::encode(&header, &any_values(rng, &header)).bytes().to_vec();
        match rng.u8(..4) {
            0 => chunk = cases::noise(rng, &header),
            1 => {
                for _ in 0..20 {
                    let byte = rng.usize(..chunk.len());
                    chunk[byte] ^= 1 << rng.u8(..8);
                }
                // The damaged stream may need more bits than it had.
                chunk.resize(header.shape.blocks() * header.longest_block_bits() as usize / 8 + 1, 0);
            }
            _ => {}
        }
        let reference = Codec { header, level: Level::Scalar, round_last: false, trailer: false };
        let best = Codec { level: *rng.choice(&levels).expect("a level with lanes"), ..reference };
        let (whole, window) = (Window::whole(&header.shape), cases::window(rng, &header.shape));
        let expected = decode(&reference, &chunk, whole, 1);
        if let Ok(values) = &expected {
            assert!(*values == oracle::decode(&header, false, &chunk), "{header:?}");
        }
        let expected_window = decode(&reference, &chunk, window, 1);
        for threads in [1, 2, 4] {
            assert!(decode(&best, &chunk, whole, threads) == expected, "{header:?} on {threads}");
            assert!(decode(&best, &chunk, window, threads) == expected_window, "{header:?} {window:?} on {threads}");
        }
        let index = |codec| {
            let survey = cpu::survey(codec, &Stored::borrowed(&chunk), &mut Default::default());
            survey.map(|survey| survey.index.map(|index| index.as_bytes().to_vec()))
        };
        assert!(index(&best) == index(&reference), "{header:?}");
    });
}

#[test]
fn concurrent_callers_share_the_pool() {
    let header = Header::new(Scalar::F32, Shape::new(&[48, 48, 48]).unwrap(), Mode::Accuracy(1e-3)).unwrap();
    std::thread::scope(|scope| {
        for seed in 0..6 {
            let values = any_values(&mut Rng::with_seed(seed), &header);
            scope.spawn(move || (0..5).for_each(|_| check_against_zfp(header, &values, false, 4, Level::best())));
        }
    });
}
