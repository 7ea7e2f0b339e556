//! Writing part of a lossy chunk leaves the other blocks' values as they are, and every cell within its tolerance.

use h5zfp::internal::array::Window;
use h5zfp::internal::codec::{Codec, first_write_share};
use h5zfp::internal::cpu::{self, Earlier};
use h5zfp::internal::format::{Bound, Header, Mode, Scalar, Shape};
use h5zfp::internal::platform::Level;
use oracle::cases::{self, for_seeds};
use oracle::ours;

fn block_of(shape: &Shape, mut cell: usize) -> usize {
    let (mut block, mut stride) = (0, 1);
    for (size, blocks) in shape.size().into_iter().zip(shape.grid()) {
        block += cell % size / 4 * stride;
        cell /= size;
        stride *= blocks;
    }
    block
}

#[test]
fn untouched_blocks_keep_their_values_and_touched_ones_are_encoded_as_ever() {
    for_seeds(1000, |rng| {
        let cells = if rng.u8(..40) == 0 { 30_000 } else { 1200 };
        let mut header = cases::header(rng, cells);
        let values = cases::awkward_values(rng, &mut header);
        // Which cells would decode to a missing value depends on the rounding, and a first write assumes none.
        let round_last = rng.u8(..4) == 0 && header.hints.missing().is_empty();
        let codec = Codec { trailer: true, round_last, ..Codec::new(header) };
        let (shape, whole) = (&header.shape, Window::whole(&header.shape));
        let read = |chunk: &[u8]| cases::to_cells(&header, &ours::decode(&codec, chunk, whole, 1).unwrap());
        let unrelated = ours::encode(&codec, &cases::to_bytes(&header, &cases::ordinary_cells(rng, &header)), 1);
        let mut chunk = ours::encode(&codec, &values, 1);
        for _ in 0..3 {
            let (before, new) = (read(&chunk), cases::ordinary_cells(rng, &header));
            let (mut cells, mut is_changed) = (before.clone(), vec![false; shape.blocks()]);
            for cell in (rng.usize(..cells.len())..cells.len()).step_by(rng.usize(1..50)).take(rng.usize(..200)) {
                cells[cell] = new[cell];
                is_changed[block_of(shape, cell)] |= new[cell] != before[cell];
            }
            let (values, threads) = (cases::to_bytes(&header, &cells), rng.usize(1..4));
            let view = ours::whole(&codec, &values);
            let earlier = Earlier::compare(&codec, &[&unrelated, &chunk], &view, threads).unwrap();
            chunk = cpu::rewrite_chunk(&codec, &view, &earlier, threads).unwrap().into_vec().unwrap();

            let (after, afresh) = (read(&chunk), read(&ours::encode(&codec, &values, 1)));
            for cell in 0..cells.len() {
                // With a tolerance, a touched block may be rounded. The next test has its bound.
                let is_as_ever = after[cell] == afresh[cell] || header.tolerance().is_some();
                let may_move = is_changed[block_of(shape, cell)] && is_as_ever;
                assert!(after[cell] == cells[cell] || may_move, "cell {cell} of {codec:?}");
            }
        }
    });
}

fn rewritten(codec: &Codec, chunk: &[u8], cells: &[u64]) -> Vec<u8> {
    let values = cases::to_bytes(&codec.header, cells);
    let view = ours::whole(codec, &values);
    let earlier = Earlier::compare(codec, &[chunk], &view, 1).unwrap();
    cpu::rewrite_chunk(codec, &view, &earlier, 1).unwrap().into_vec().unwrap()
}

fn read(codec: &Codec, chunk: &[u8]) -> Vec<u64> {
    cases::to_cells(&codec.header, &ours::decode(codec, chunk, Window::whole(&codec.header.shape), 1).unwrap())
}

#[test]
fn every_cell_stays_within_the_tolerance_of_what_was_last_written_to_it() {
    for_seeds(300, |rng| {
        let (scalar, shape) = ([Scalar::F32, Scalar::F64][rng.usize(..2)], cases::shape(rng, 600));
        let tolerance = 2f64.powi(rng.i32(-24..4));
        let mut header = match rng.u8(..3) {
            0 => Header::tight(scalar, shape, Bound::at_most(tolerance).unwrap()),
            _ => Header::new(scalar, shape, Mode::Accuracy(tolerance)),
        }
        .unwrap();
        header.hints.keep_sign = rng.u8(..4) == 0;
        header.big_endian = rng.bool();
        let first = cases::awkward_values(rng, &mut header);
        let mut written = cases::to_cells(&header, &first);
        let has_options = header.options() != h5zfp::Options::default();
        let codec = Codec { round_last: !has_options && rng.u8(..4) == 0, ..Codec::new(header) };
        let mut chunk = ours::encode(&codec, &cases::to_bytes(&header, &written), 1);
        let (share, offset) = (rng.f32(), f64::from(rng.u8(..2)) * 100.0);
        let is_written_again: Vec<bool> = written.iter().map(|_| rng.f32() < share).collect();
        for _ in 0..40 {
            let (mut cells, new) = (read(&codec, &chunk), cases::ordinary_cells(rng, &header));
            for at in (0..cells.len()).filter(|&at| is_written_again[at] && rng.bool()) {
                written[at] = scalar.nearest(offset + scalar.value(new[at]) % (1e4 * tolerance));
                cells[at] = written[at];
            }
            let by_reference = rewritten(&Codec { level: Level::Scalar, ..codec }, &chunk, &cells);
            chunk = rewritten(&codec, &chunk, &cells);
            assert!(chunk == by_reference, "{header:?}");
            for (cell, read) in written.iter().zip(read(&codec, &chunk)) {
                let error = (scalar.value(read) - scalar.value(*cell)).abs();
                assert!(
                    read == *cell || error <= tolerance,
                    "{:e} times the tolerance in {header:?}",
                    error / tolerance
                );
            }
        }
    });
}

#[test]
fn no_first_write_spends_more_than_the_ledger_takes_it_to() {
    for_seeds(6000, |rng| {
        let (scalar, rank) = ([Scalar::F32, Scalar::F64][rng.usize(..2)], rng.usize(1..=4));
        let planes = rng.u32(1..scalar.bits());
        // Each block has a largest cell from 1/2 to 1, and so this many planes.
        let tolerance = 2f64.powi(2 * rank as i32 + 2 - planes as i32);
        let header = Header::new(
            scalar,
            Shape::new(&[1024 >> (2 * rank - 2), 4, 4, 4][..rank]).unwrap(),
            Mode::Accuracy(tolerance),
        )
        .unwrap();
        let mut value = |cell: usize| {
            (if cell.is_multiple_of(4) { 0.5 + rng.f64() * 0.499 } else { rng.f64() * 0.999 })
                * [1.0, -1.0][rng.usize(..2)]
        };
        let cells: Vec<u64> = (0..header.shape.cells()).map(|cell| scalar.nearest(value(cell))).collect();
        let codec = Codec::new(header);
        for (&cell, read) in cells.iter().zip(read(&codec, &ours::encode(&codec, &cases::to_bytes(&header, &cells), 1)))
        {
            let share = (scalar.value(read) - scalar.value(cell)).abs() / tolerance;
            assert!(share <= first_write_share(&header, planes), "{share} with {planes} planes in {header:?}");
        }
    });
}

#[test]
fn whole_clean_blocks_of_tight_data_are_copied_as_they_are_with_no_earlier_form() {
    for_seeds(600, |rng| {
        let (scalar, rank) = ([Scalar::F32, Scalar::F64][rng.usize(..2)], rng.usize(1..=4));
        let shape =
            Shape::new(&[[400, 0, 0, 0], [24, 20, 0, 0], [12, 8, 8, 0], [8, 4, 4, 8]][rank - 1][..rank]).unwrap();
        let plain = Header::new(scalar, shape, Mode::Reversible).unwrap();
        let cells = cases::ordinary_cells(rng, &plain);
        let largest = cells.iter().map(|&cell| scalar.value(cell).abs()).fold(1e-9, f64::max);
        let bound = Bound::at_most(largest * 10f64.powf(-4.0 * rng.f64())).unwrap();
        let codec = Codec::new(Header::tight(scalar, shape, bound).unwrap());
        let chunk = ours::encode(&codec, &cases::to_bytes(&plain, &cells), 1);
        if !chunk.windows(6).any(|bytes| bytes == b"\x89h5zfp") {
            let once = read(&codec, &chunk);
            assert!(read(&codec, &ours::encode(&codec, &cases::to_bytes(&plain, &once), 1)) == once, "{codec:?}");
        }
    });
}

/// `cells`, with `padding` outside a box at the chunk's origin.
fn padded(shape: &Shape, cells: &[u64], sides: [usize; 4], padding: u64) -> Vec<u64> {
    let size = shape.size();
    let is_inside =
        |cell: usize| (0..4).all(|axis| cell / size[..axis].iter().product::<usize>() % size[axis] < sides[axis]);
    (0..cells.len()).map(|cell| if is_inside(cell) { cells[cell] } else { padding }).collect()
}

/// A copy has no earlier form. Its padding may be another than the original's, as in nccopy's.
#[test]
fn a_copy_of_clean_tight_data_adds_no_error_wherever_the_edges_are() {
    for_seeds(2000, |rng| {
        let (scalar, shape) = ([Scalar::F32, Scalar::F64][rng.usize(..2)], cases::shape(rng, 1000));
        let cells = cases::ordinary_cells(rng, &Header::new(scalar, shape, Mode::Reversible).unwrap());
        let largest = cells.iter().map(|&cell| scalar.value(cell).abs()).fold(1e-9, f64::max);
        let bound = largest * 2f64.powf(-f64::from(scalar.mantissa_digits() + 3) * rng.f64());
        let header = Header::tight(scalar, shape, Bound::at_most(bound).unwrap()).unwrap();
        let codec = Codec::new(Header { big_endian: rng.bool(), ..header });
        let sides = shape.size().map(|side| if rng.bool() { side } else { rng.usize(1..=side) });
        let [first_padding, padding] = [0; 2].map(|_| if rng.bool() { 0 } else { scalar.nearest(f64::NAN) });
        let encode = |codec: &Codec, cells: &[u64]| ours::encode(codec, &cases::to_bytes(&codec.header, cells), 1);

        let first = padded(&shape, &cells, sides, first_padding);
        let second = padded(&shape, &read(&codec, &encode(&codec, &first)), sides, padding);
        let copy = encode(&codec, &second);
        assert!(copy == encode(&Codec { level: Level::Scalar, ..codec }, &second), "{codec:?}");
        let third = padded(&shape, &read(&codec, &copy), sides, padding);
        let by_llnl = cases::to_cells(&codec.header, &oracle::decode(&codec.header, false, &copy));
        let stream_holds = bound > largest * 2f64.powi(5 - scalar.mantissa_digits() as i32);
        let errs = |read: u64, written: u64| (scalar.value(read) - scalar.value(written)).abs() > bound;
        for at in 0..cells.len() {
            // A first write that passes for a copy is exact, and so leaves the copy its whole bound.
            let has_room = second[at] == first[at] && !errs(third[at], first[at]);
            assert!(third[at] == second[at] || has_room, "{sides:?} of {codec:?}");
            assert!(!(stream_holds && errs(by_llnl[at], second[at])), "{sides:?} of {codec:?}");
        }
    });
}
