//! Writing part of a lossy chunk leaves the other blocks' values as they are.

use h5zfp::internal::array::Window;
use h5zfp::internal::codec::Codec;
use h5zfp::internal::cpu::{self, Unchanged};
use h5zfp::internal::format::Shape;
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
        let codec = Codec { trailer: true, round_last: rng.u8(..4) == 0, ..Codec::new(header) };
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
            let unchanged = Unchanged::find(&codec, &[&unrelated, &chunk], &view, threads).unwrap();
            chunk = cpu::rewrite_chunk(&codec, &view, &unchanged, threads).unwrap().into_vec().unwrap();

            let (after, afresh) = (read(&chunk), read(&ours::encode(&codec, &values, 1)));
            for cell in 0..cells.len() {
                let may_move = is_changed[block_of(shape, cell)] && after[cell] == afresh[cell];
                assert!(after[cell] == cells[cell] || may_move, "cell {cell} of {codec:?}");
            }
        }
    });
}
