//! Recognises the blocks of a copy that the search would not see as fixed points, so that they too stay as they are.
//!
//! Where an edge cuts a block, a copy has lost the *outer* cells, and has padding in their place. Its *inner* cells
//! are still those of some code. What codes decode to is a lattice, and each axis has a basis of it in which the first
//! coordinates follow from the inner cells alone, and the others move only the outer cells:
//!
//! ```text
//!               inner | outer
//! cells       a  b  c | 0          the padding is only a guess
//! coordinates 7  2 -4 | 1.3        whole numbers betray a copy
//! rounded     7  2 -4 | 1
//! completed   a  b  c | d          a fixed point, whose outer cell is near the guess
//! ```
//!
//! Decoding rounds cells to floats. So the test is whether the first coordinates are as near to whole numbers as that
//! leaves them. Where the floats are too coarse for the search, whole blocks take this test as well. Any cell of a copied
//! block that still reads differently goes in the trailer.

use super::Aim;
use crate::format::trailer::Marks;
use crate::format::{Header, Scalar, Shape};

type Matrix = [[i8; 4]; 4];

/// By the count of inner cells, from 1: 16 times the coordinates, in rows, that each cell gives. The rows are as short as
/// they can be, so that a poor guess and the rounding to floats mislead least. The last is zfp's own transform.
const TO_COORDINATES: [Matrix; 4] = [
    [[64, 0, 0, 0], [13, 1, -1, 3], [18, 2, -2, -2], [9, -3, -5, -1]],
    [[16, 16, 0, 0], [-8, 24, 0, 0], [-6, 10, -2, -2], [9, 5, 3, -1]],
    [[0, 8, 8, 0], [-8, 16, -8, 0], [16, 8, -8, 0], [9, -3, -5, -1]],
    [[4, 4, 4, 4], [5, 1, -1, -5], [-4, 4, 4, -4], [-2, 6, -6, 2]],
];
/// 4 times their inverses.
const TO_CELLS: [Matrix; 4] = [
    [[1, 0, 0, 0], [-5, 8, 16, -8], [5, -8, -8, -8], [-1, 16, -8, 0]],
    [[3, -2, 0, 0], [1, 2, 0, 0], [-9, 6, -8, 16], [5, 10, -24, -16]],
    [[1, -2, 3, 0], [3, 2, 1, 0], [5, -2, -1, 0], [-25, -14, 29, -64]],
    super::errors::INVERSE,
];
/// By the count of inner cells: the most by which their coordinates multiply a sum of squared errors.
const GAINS: [f64; 4] = [16.0, 3.29, 1.78, 0.321];
/// Adding this many steps to a cell adds whole numbers to the coordinates, at any rank.
const PERIOD: f64 = (1 << 16) as f64;
/// By rank: the gap between floats, in steps, from which rounding can hide a whole block's code from the search.
const COARSE_GAPS: [f64; 4] = [1.0, 1.0, 1.0, 0.25];

/// What it takes to know the copied blocks of one tight chunk.
pub struct Copies {
    header: Header,
    bound: f64,
    step: f64,
    /// The sides of the box at the chunk's origin that has all its data.
    inner: [usize; 4],
    has_coarse_floats: bool,
}

impl Copies {
    /// For a chunk's dense `values`, whose `largest` magnitude is given. None if the search finds every copied block.
    pub fn new(header: &Header, values: &[u8], largest: f64) -> Option<Self> {
        let (bound, step) = (header.hints.bound?.value(), Aim::step(header));
        let inner = data_box(header, values);
        let has_coarse_floats = gap_at(header.scalar, largest) >= COARSE_GAPS[header.shape.rank() - 1] * step;
        let is_cut = inner[..header.shape.rank()].iter().any(|side| side % 4 != 0);
        (is_cut || has_coarse_floats).then_some(Self { header: *header, bound, step, inner, has_coarse_floats })
    }

    /// How many of a block's cells along each axis are inner ones.
    fn extent(&self, block: usize) -> [usize; 4] {
        Shape::extent_in(self.inner, self.header.shape.locate(block))
    }

    /// Whether [`Self::complete`] has to see a block that starts with this cell.
    #[inline]
    pub fn may_have(&self, block: usize, first_cell: u64) -> bool {
        let block_cells = self.header.shape.block_cells();
        let inner_cells = || self.extent(block).iter().product::<usize>();
        if self.has_coarse_floats {
            return inner_cells() > 0;
        }
        // The inverse transform divides by 4 along each axis, so a decoded cell is a whole number of these parts.
        let parts = self.header.scalar.value(first_cell) / self.step * block_cells as f64;
        parts as i64 as f64 == parts && (1..block_cells).contains(&inner_cells())
    }

    /// Returns whether a block with these finite `cells` may be a copy. If so, they become a fixed point, provided that
    /// the floats are fine enough for one, and that it keeps the bound in the cells that are not `missing`.
    pub fn complete(&self, block: usize, cells: &mut [u64], missing: &Marks) -> bool {
        let sized = [
            Self::complete_sized::<4>,
            Self::complete_sized::<16>,
            Self::complete_sized::<64>,
            Self::complete_sized::<256>,
        ];
        sized[self.header.shape.rank() - 1](self, block, cells, missing)
    }

    fn complete_sized<const N: usize>(&self, block: usize, cells: &mut [u64], missing: &Marks) -> bool {
        let (Header { scalar, shape, .. }, extent) = (self.header, self.extent(block));
        let inner = Marks::within(extent);
        let largest = inner.places().map(|place| scalar.magnitude(cells[place])).max().unwrap_or(0);
        let gap = gap_at(scalar, scalar.value(largest));
        if largest == 0 || gap >= self.bound {
            return largest != 0;
        }
        // These start as the cells in steps, and end as their moves to the fixed point.
        let mut moves = [0.0; N];
        for (steps, &cell) in moves.iter_mut().zip(&*cells) {
            *steps = scalar.value(cell) / self.step;
            *steps -= nearest_whole(*steps / PERIOD) * PERIOD;
        }
        transform(&mut moves, &TO_COORDINATES, 16.0, extent);
        moves.iter_mut().for_each(|coordinate| *coordinate = nearest_whole(*coordinate) - *coordinate);
        let squares: f64 = inner.places().map(|place| moves[place] * moves[place]).sum();
        let gain: f64 = extent[..shape.rank()].iter().map(|&inner| GAINS[inner - 1]).product();
        // Rounding to a float has moved each inner cell by at most this many steps.
        let noise = gap / self.step / 2.0;
        let is_copy = squares <= gain * inner.count() as f64 * noise * noise;
        if is_copy && gap < self.step {
            transform(&mut moves, &TO_CELLS, 4.0, extent);
            self.move_within_bound(block, cells, &moves, missing);
        }
        is_copy
    }

    /// Makes all these `moves`, which are in steps, or none if one would take a cell of the chunk past the bound.
    fn move_within_bound(&self, block: usize, cells: &mut [u64], moves: &[f64], missing: &Marks) {
        let Header { scalar, shape, .. } = self.header;
        let completed = |cell: u64, place: usize| scalar.nearest(scalar.value(cell) + moves[place] * self.step);
        let bounded = Marks::within(shape.extent(shape.locate(block))).without(missing);
        let holds = |place: usize| {
            let error = (scalar.value(completed(cells[place], place)) - scalar.value(cells[place])).abs();
            if bounded.has(place) { error <= self.bound } else { error.is_finite() }
        };
        if (0..cells.len()).all(holds) {
            cells.iter_mut().enumerate().for_each(|(place, cell)| *cell = completed(*cell, place));
        }
    }
}

/// For magnitudes below 2^51. `round` would be a call into the C library on x86-64.
fn nearest_whole(value: f64) -> f64 {
    const SHIFT: f64 = (3u64 << 51) as f64;
    value + SHIFT - SHIFT
}

/// The gap from a magnitude to the next float.
fn gap_at(scalar: Scalar, magnitude: f64) -> f64 {
    scalar.value(scalar.nearest(magnitude) + 1) - magnitude
}

/// Multiplies each line of a block, along each axis, by the matrix for that axis's count of inner cells.
/// Each pass turns the first axis into the last.
#[inline(always)]
fn transform<const N: usize>(block: &mut [f64; N], matrices: &[Matrix; 4], divisor: f64, extent: [usize; 4]) {
    for inner in &extent[..N.ilog2() as usize / 2] {
        let before = *block;
        for (results, row) in block.chunks_exact_mut(N / 4).zip(matrices[inner - 1]) {
            let row = row.map(|factor| f64::from(factor) / divisor);
            for (result, [a, b, c, d]) in results.iter_mut().zip(before.as_chunks().0) {
                *result = row[0] * a + row[1] * b + row[2] * c + row[3] * d;
            }
        }
    }
}

/// The least box at a chunk's origin outside which all cells could be HDF5's padding: zeros, or the fill value.
fn data_box(header: &Header, values: &[u8]) -> [usize; 4] {
    let (scalar, size) = (header.scalar, header.shape.size());
    let is_data = |bytes: &[u8]| {
        let cell = header.read_cell(bytes);
        cell != 0 && !header.is_nan_or_missing(cell)
    };
    let mut sides = [0; 4];
    for (number, row) in values.chunks_exact(size[0] * scalar.bytes()).enumerate().rev() {
        if let Some(x) = row.chunks_exact(scalar.bytes()).rposition(is_data) {
            let last = [x, number % size[1], number / size[1] % size[2], number / size[1] / size[2]];
            sides = std::array::from_fn(|axis| sides[axis].max(last[axis] + 1));
        }
        if sides == size {
            break;
        }
    }
    sides
}

#[test]
fn each_basis_spans_zfps_lattice_and_parts_the_inner_cells_from_the_outer() {
    let product = |left: Matrix, right: Matrix| -> [[i32; 4]; 4] {
        left.map(|row| [0, 1, 2, 3].map(|to| (0..4).map(|at| i32::from(row[at]) * i32::from(right[at][to])).sum()))
    };
    let is_whole = |matrix: [[i32; 4]; 4]| matrix.as_flattened().iter().all(|entry| entry % 64 == 0);
    for (inner, (to_coordinates, to_cells)) in (1..).zip(TO_COORDINATES.into_iter().zip(TO_CELLS)) {
        assert_eq!(product(to_coordinates, to_cells), [[64, 0, 0, 0], [0, 64, 0, 0], [0, 0, 64, 0], [0, 0, 0, 64]]);
        assert!(is_whole(product(to_coordinates, TO_CELLS[3])) && is_whole(product(TO_COORDINATES[3], to_cells)));
        assert!(to_coordinates[..inner].iter().all(|row| row[inner..].iter().all(|&factor| factor == 0)));

        let mut rng = oracle::cases::Rng::with_seed(1);
        let gains = (0..10_000).map(|_| {
            let errors = [0, 1, 2, 3].map(|at| if at < inner { rng.f64() - 0.5 } else { 0.0 });
            let mut coordinates = errors;
            transform(&mut coordinates, &TO_COORDINATES, 16.0, [inner; 4]);
            let squares = |line: [f64; 4]| line[..inner].iter().map(|value| value * value).sum::<f64>();
            squares(coordinates) / squares(errors)
        });
        assert!((0.98..1.0001).contains(&(gains.fold(0.0, f64::max) / GAINS[inner - 1])));
    }
}
