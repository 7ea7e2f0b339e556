//! The bodies of the fuzz targets, which `tests/fuzz.rs` also runs on seeded input.
//!
//! Each panics if it finds a fault. It returns `Some` if its input was accepted, so that the deeper checks ran.

mod input;
mod promise;

use h5zfp::internal::array::Window;
use h5zfp::internal::codec::{Codec, Stored};
use h5zfp::internal::cpu::{self, Scratch};
use h5zfp::internal::format::trailer::{self, Exact, Marks, Patch, Trailer, TrailerIndex};
use h5zfp::internal::format::{Bound, Header, Mode, Request, Scalar, Shape, seal};
use h5zfp::internal::platform::Level;
use input::Input;
use oracle::cases;
use oracle::ours::{at_each_level, decode, encode};

/// The longest sides of small chunks, by rank.
const SMALL: [usize; 4] = [150, 22, 10, 6];

fn codecs(header: Header, round_last: bool) -> impl Iterator<Item = Codec> {
    at_each_level(Codec { header, level: Level::Scalar, round_last, trailer: true })
}

/// Any `cd_values` are refused, or give a header that reads back as itself and cannot claim unbounded memory.
pub fn header(input: &[u8]) -> Option<()> {
    let mut input = Input(input);
    let (scalar, rank) = (Scalar::ALL[input.below(4)], 1 + input.below(4));
    let (form, count) = (input.below(4), input.below(11));
    let mut words: Vec<u32> = (0..count).map(|_| input.take(4) as u32).collect();
    match (form, &mut words[..]) {
        (1, [mode, ..]) => *mode %= 7,
        (2, [version, magic, ..]) => (*version, *magic) = (0x1010_5111, u32::from_le_bytes(*b"zfp\x05")),
        (3, [version, magic, ..]) => (*version, *magic) = (0x1010_5111, u32::from_be_bytes(*b"zfp\x05")),
        _ => {}
    }
    if let Ok(stored) = Header::parse(&words) {
        // A block of at most 2 KiB takes at least a bit.
        assert!(stored.check_length(stored.chunk_bytes().div_ceil(16 << 10) - 1).is_err(), "{stored:?}");
        let meaning = |header: Header| (header.scalar, header.shape, header.big_endian, header.hints, header.mode());
        match stored.to_words() {
            Ok(words) => assert_eq!(meaning(Header::parse(&words).unwrap()), meaning(stored)),
            // A file can spell a mode or a hint more briefly than we would, which leaves its hints more room.
            Err(error) => assert!(error.to_string().contains("no room") && !stored.hints.missing().is_empty()),
        }
    }

    let request = Request::parse(&words, rank).ok()?;
    let mut header = Header::new(scalar, Shape::new(&[5, 6, 7, 8][..rank]).unwrap(), request.mode).ok()?;
    if let Mode::Accuracy(tolerance) = request.mode
        && scalar.is_float()
        && input.flag()
    {
        let (shape, bound) = (header.shape, Bound::at_most(tolerance)?);
        header = if input.flag() {
            Header::tight(scalar, shape, bound)
        } else {
            Header::quantized(scalar, shape, tolerance)
        }
        .unwrap();
    }
    header.hints.unsigned = !scalar.is_float() && input.flag();
    header.hints.keep_sign = scalar.is_float() && input.flag();
    for missing in request.missing {
        header.hints.add_missing(scalar.cell(missing, header.hints.unsigned)?, scalar).ok()?;
    }
    assert_eq!(Header::parse(&header.to_words().ok()?), Ok(header));
    Some(())
}

/// Any chunk gives the scalar codec's values or its error at every level, and those values are LLNL's.
pub fn stream(input: &[u8]) -> Option<()> {
    let mut input = Input(input);
    let (header, round_last) = (input.header([1; 4], SMALL)?, input.flag());
    let (whole, window) = (Window::whole(&header.shape), cases::window(&mut input.rng(), &header.shape));
    let chunk = input.chunk(&header);
    let mut codecs = codecs(header, round_last);
    let scalar = codecs.next().unwrap();
    let expected = decode(&scalar, &chunk, whole, 1);
    // A window's scan may stop before any damage.
    let part = match &expected {
        Ok(values) => Ok(cases::select(&header, &window, values)),
        Err(_) => decode(&scalar, &chunk, window, 1),
    };
    for codec in codecs {
        assert!(decode(&codec, &chunk, whole, 1) == expected, "{codec:?}");
        assert!(decode(&codec, &chunk, window, 1) == part, "{codec:?} {window:?}");
    }
    let values = expected.ok()?;
    // zfp knows no trailer.
    let has_trailer = chunk.windows(6).any(|bytes| bytes == b"\x89h5zfp");
    assert!(has_trailer || values == oracle::decode(&header, round_last, &chunk), "{header:?}");
    Some(())
}

/// Guessing at block boundaries on many threads gives what one thread gives.
pub fn scan(input: &[u8]) -> Option<()> {
    let mut input = Input(input);
    let header = input.header([8192, 91, 21, 10], [20_000, 140, 28, 12])?;
    let mut fast: Vec<Codec> = codecs(header, false).skip(1).collect();
    let (codec, threads) = (fast.swap_remove(input.below(fast.len())), 2 + input.below(7));
    let window = cases::window(&mut input.rng(), &header.shape);
    let window = if input.flag() { window } else { Window::whole(&header.shape) };
    let chunk = input.chunk(&header);
    let serial = decode(&codec, &chunk, window, 1);
    assert!(decode(&codec, &chunk, window, threads) == serial, "{codec:?} {window:?} on {threads} threads");
    serial.ok().map(drop)
}

/// Any trailer, with a good checksum or not, is refused or changes just the cells that it names. Writing those cells
/// again gives the same values.
pub fn trailer(input: &[u8]) -> Option<()> {
    let mut input = Input(input);
    let header = input.header([1; 4], SMALL)?;
    let (codec, whole) = (codecs(header, false).last().unwrap(), Window::whole(&header.shape));
    let window = cases::window(&mut input.rng(), &header.shape);
    let rest = match input.below(4) {
        0 => input.0.to_vec(),
        1 => trailer::wrap(input.0).unwrap(),
        _ => {
            let chunk = input::true_chunk(header, &mut input.rng());
            let sized = &chunk[chunk.windows(6).position(|bytes| bytes == b"\x89h5zfp")? + 9..chunk.len() - 12];
            let mut body = sized[sized.iter().position(|&byte| byte < 0x80).unwrap() + 1..].to_vec();
            input.damage(&mut body, 3);
            trailer::wrap(&body).unwrap()
        }
    };
    let zeros = encode(&codec, &vec![0; header.chunk_bytes()], 1);
    let read = |rest: &[u8], window| decode(&codec, &[&zeros, rest].concat(), window, 1);

    let chunk = [&zeros, &rest[..]].concat();
    if seal::open(&chunk).is_err() || seal::check_not_wiped(&chunk, rest.len()).is_err() {
        assert!(read(&rest, window).is_err(), "a broken seal is passed over in {header:?}");
        return None;
    }
    let index = TrailerIndex::build(&header, &chunk, zeros.len());
    assert_eq!(read(&rest, window).err(), index.as_ref().err().cloned());
    let (index, blocks) = (index.ok()??, 0..header.shape.blocks());
    let shares = trailer::Ledger::shares(&rest[index.ledger.clone()], blocks.len()).unwrap();
    assert!(shares.len() == blocks.len() && shares.iter().all(|share| (0.0..=1.0).contains(share)));
    let (mut cells, size) = (vec![0; header.shape.cells()], header.shape.size());
    let mut set = |block: usize, marks: Marks, value: &dyn Fn(usize) -> u64| {
        assert!(blocks.contains(&block) && marks.places().all(|place| place < header.shape.block_cells()));
        for place in marks.places() {
            let at = [0, 1, 2, 3].map(|axis| 4 * header.shape.locate(block)[axis] + (place >> (2 * axis) & 3));
            if (0..4).all(|axis| at[axis] < size[axis]) {
                cells[at[0] + size[0] * (at[1] + size[1] * (at[2] + size[2] * at[3]))] = value(place);
            }
        }
    };
    let mut exact = Exact::new(&header, blocks.clone());
    let visit = |patch: Patch| {
        match patch {
            Patch::Blocks(ref run, value) => {
                run.clone().for_each(|block| set(block, Marks::all(header.shape.block_cells()), &|_| value))
            }
            Patch::Same(block, marks, value) => set(block, marks, &|_| value),
            Patch::Various(block, marks, values) => set(block, marks, &|place| values[place]),
        }
        exact.note_patch(patch)
    };
    Trailer::new(&header, &index, &rest).read(blocks.clone(), visit).unwrap();
    let values = cases::to_bytes(&header, &cells);
    assert!(read(&rest, window).unwrap() == cases::select(&header, &window, &values), "{header:?} {window:?}");
    assert!(read(&exact.write().unwrap(), whole).unwrap() == values, "{header:?}");
    (!exact.is_empty()).then_some(())
}

/// A sealed chunk that is cut, wiped in part or has a bit flipped is an error, or gives the values that it gave before.
pub fn seal(input: &[u8]) -> Option<()> {
    let mut input = Input(input);
    let header = input.header([3000, 60, 16, 8], [4000, 70, 18, 9])?;
    let codec = codecs(header, false).last().unwrap();
    let mut sound = input::true_chunk(header, &mut input.rng());
    let stream_bytes_of = |chunk: &[u8]| {
        Some(cpu::survey(&codec, &Stored::borrowed(chunk), &mut Scratch::default()).ok()?.stream_bytes(&header))
    };
    if stream_bytes_of(&sound)? < seal::LEAST_STREAM_BYTES {
        return None;
    }
    sound.extend(seal::of(&sound));

    let mut chunk = sound.clone();
    let from_end = 1 + if input.flag() { input.below(40) } else { input.take(4) as usize % chunk.len() };
    let at = chunk.len() - from_end;
    match input.below(4) {
        0 => chunk[at] ^= 1 << input.below(8),
        1 => chunk[at..].iter_mut().take(512).for_each(|byte| *byte = 0),
        2 => chunk[at..].fill(0),
        _ => chunk.truncate(at),
    }
    let window = cases::window(&mut input.rng(), &header.shape);
    let Ok(read) = decode(&codec, &chunk, window, 1) else { return Some(()) };
    // A stream that ends with its chunk is, byte for byte, what H5Z-ZFP may have written.
    let is_bare = chunk.len() - stream_bytes_of(&chunk)? < size_of::<u64>();
    assert!(is_bare || Ok(read) == decode(&codec, &sound, window, 1), "{header:?}");
    Some(())
}

/// Any values are encoded to the same bytes at every level, and read back as their mode promises.
pub fn values(input: &[u8]) -> Option<()> {
    let mut input = Input(input);
    let mut header = input.header([2; 4], [40, 10, 6, 5])?;
    // Limits that creation refuses promise nothing.
    Header::new(header.scalar, header.shape, header.mode()).ok()?;
    let options = input.below(8);
    if header.scalar.is_float() && options & 1 == 1 {
        // Any positive number, or one near the values that come next.
        let bound =
            if input.flag() { f64::from_bits(input.take(8) >> 1) } else { 0.97f64.powi(input.below(1000) as i32) };
        let (Header { scalar, shape, big_endian, .. }, bound) = (header, Bound::at_most(bound)?);
        let bounded = if options & 4 == 4 {
            Header::quantized(scalar, shape, bound.value())
        } else {
            Header::tight(scalar, shape, bound)
        };
        header = Header { big_endian, ..bounded.ok()? };
    }
    header.hints.keep_sign = header.scalar.is_float() && !header.is_lossless() && options & 2 == 2;
    let values = cases::awkward_values(&mut input.rng(), &mut header);
    let mut cells = cases::to_cells(&header, &values);
    let (start, width) = (input.below(cells.len()), header.scalar.bytes());
    let given = input.0.len().div_ceil(width);
    cells[start..].iter_mut().take(given).for_each(|cell| *cell = input.take(width));

    let values = cases::to_bytes(&header, &cells);
    let codecs: Vec<Codec> = codecs(header, false).collect();
    let chunk = encode(&codecs[0], &values, 1);
    codecs[1..].iter().for_each(|codec| assert!(encode(codec, &values, 1) == chunk, "{codec:?}"));
    let read = decode(codecs.last().unwrap(), &chunk, Window::whole(&header.shape), 1).unwrap();
    for (cell, read) in cells.into_iter().zip(cases::to_cells(&header, &read)) {
        assert!(promise::keeps_promise(&header, cell, read), "{cell:x} reads as {read:x} in {header:?}");
    }
    Some(())
}
