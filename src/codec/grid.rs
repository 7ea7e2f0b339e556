//! Quantizing: each float goes to the nearest multiple of a *step*, which is twice the tolerance.
//!
//! The *pivot* is the power of two whose neighbours are one step apart. Adding it to a smaller
//! magnitude rounds that to the grid, with ties to even, and taking it off again is exact. Floats
//! from the pivot up are on the grid already, and so are left alone, as are NaN and the infinities.
//!
//! Missing values make [`Exception`]s to that rule. One that is off the grid stays where it is. One
//! that is on the grid must not gain cells, so those that would round to it stop a quarter step short:
//!
//! ```text
//! cells    . . . . . . . . . . . . m . . . . . . . . . . . .
//! become   g       |       <       m       >       |       g       | halfway to the next point, g
//! ```
//!
//! Every result maps to itself, so a second rounding changes nothing. `kernels/quantize.cuh` does the same.

use std::ops::RangeInclusive;

use bytemuck::{Pod, Zeroable};

use super::{Cell, customary_fills};
use crate::format::{Header, Scalar, power_of_two};

/// The cells that are rounded at a time, which is few enough for most exceptions to lie outside their range.
const PIECE: usize = 256;

/// The cells whose bits are from `first` to `last` become another. All have one sign.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Exception {
    pub first: u64,
    pub last: u64,
    pub becomes: u64,
}

#[derive(Clone, Debug)]
pub struct Grid {
    scalar: Scalar,
    step: f64,
    pub pivot: u64,
    /// The first that covers a cell decides.
    pub exceptions: Vec<Exception>,
    /// No exception covers a smaller magnitude.
    pub least_exception: u64,
}

impl Grid {
    /// `None` unless the dataset is quantized.
    pub fn of(header: &Header) -> Option<Self> {
        let (scalar, fraction_bits) = (header.scalar, header.scalar.mantissa_digits() as i32 - 1);
        // A step is no finer than the floats, and no coarser than leaves room for twice the pivot.
        let (finest, coarsest) =
            (1 - scalar.exponent_bias() - fraction_bits, scalar.exponent_bias() - 1 - fraction_bits);
        let exponent = (header.hints.grid_exponent? + 1).clamp(finest, coarsest);
        let (step, pivot) = (power_of_two(exponent), scalar.nearest(power_of_two(exponent + fraction_bits)));
        let mut grid = Self { scalar, step, pivot, exceptions: Vec::new(), least_exception: 0 };

        let missing = header.hints.missing();
        let off_grid =
            missing.iter().copied().chain(customary_fills(header)).filter(|&cell| grid.nearest(cell) != cell);
        let stays = off_grid.map(|cell| Exception { first: cell, last: cell, becomes: cell });
        // A negative customary value may be one that only an attribute declares.
        let avoided: Vec<u64> =
            missing.iter().copied().chain(customary_fills(header).filter(|cell| cell & grid.sign() != 0)).collect();
        grid.exceptions = stays.chain(avoided.iter().flat_map(|&cell| grid.detours(cell, &avoided))).collect();
        let magnitudes = grid.exceptions.iter().map(|exception| exception.first & !grid.sign());
        grid.least_exception = magnitudes.min().unwrap_or(grid.sign());
        Some(grid)
    }

    fn sign(&self) -> u64 {
        1 << (self.scalar.bits() - 1)
    }

    /// The point of the grid nearest to a cell.
    fn nearest(&self, cell: u64) -> u64 {
        match self.scalar.bits() {
            32 => nearest(cell as u32, self.pivot as u32).into(),
            _ => nearest(cell, self.pivot),
        }
    }

    /// For each side of `point`, one of the `missing` values: the cells that would round to it, and where they go.
    fn detours(&self, point: u64, missing: &[u64]) -> impl Iterator<Item = Exception> {
        let (scalar, sign) = (self.scalar, self.sign());
        let is_zero = point & !sign == 0;
        // A side is the cell that it starts from, and whether magnitudes rise or fall along it.
        let sides = if is_zero { [(0, 1), (sign, 1)] } else { [(point, 1), (point, -1)] };
        let lands = move |cell: u64| self.nearest(cell) == if is_zero { 0 } else { point };
        sides.into_iter().filter_map(move |(start, way): (u64, i64)| {
            let beyond =
                |steps: f64| start & sign | scalar.nearest(scalar.value(start).abs() + way as f64 * steps * self.step);
            let nearest = Some(start.wrapping_add_signed(way)).filter(|&cell| lands(cell))?;
            let farthest = if lands(beyond(0.5)) { beyond(0.5) } else { beyond(0.5).wrapping_add_signed(-way) };
            let cells = nearest.min(farthest)..=nearest.max(farthest);
            // Where floats are scarce, the quarter step may be none of them, or be missing too.
            let is_free = |cell: &u64| cells.contains(cell) && !missing.contains(cell);
            let becomes = [beyond(0.25), farthest, nearest].into_iter().find(is_free)?;
            Some(Exception { first: *cells.start(), last: *cells.end(), becomes })
        })
    }

    /// The whole rule, for one cell.
    pub fn round_one(&self, cell: u64) -> u64 {
        let exception = self.exceptions.iter().find(|exception| (exception.first..=exception.last).contains(&cell));
        exception.map_or_else(|| self.nearest(cell), |exception| exception.becomes)
    }

    /// The same for many floats of the grid's width, in place.
    #[inline(always)]
    pub fn round<T: Cell>(&self, cells: &mut [T]) {
        let pivot = T::low_bits(self.pivot);
        for piece in cells.chunks_mut(PIECE) {
            let (mut least, mut most) = (!T::ZERO, T::ZERO);
            for cell in &*piece {
                least = least.min(cell.magnitude());
                most = most.max(cell.magnitude());
            }
            if most.into() >= self.least_exception && self.exceptions_among(least..=most).next().is_some() {
                self.round_with_exceptions(piece, least..=most);
            } else {
                piece.iter_mut().for_each(|cell| *cell = nearest(*cell, pivot));
            }
        }
    }

    #[inline(always)]
    fn exceptions_among<T: Cell>(&self, magnitudes: RangeInclusive<T>) -> impl DoubleEndedIterator<Item = [T; 3]> {
        let words = self.exceptions.iter().map(|one| [one.first, one.last, one.becomes].map(T::low_bits));
        words.filter(move |[first, last, _]| {
            first.magnitude() <= *magnitudes.end() && last.magnitude() >= *magnitudes.start()
        })
    }

    #[inline(always)]
    fn round_with_exceptions<T: Cell>(&self, piece: &mut [T], magnitudes: RangeInclusive<T>) {
        let mut originals = [T::ZERO; PIECE];
        for (cell, original) in piece.iter_mut().zip(&mut originals) {
            *original = *cell;
            *cell = nearest(*cell, T::low_bits(self.pivot));
        }
        for [first, last, becomes] in self.exceptions_among(magnitudes).rev() {
            for (cell, &original) in piece.iter_mut().zip(&originals) {
                *cell = if (original >= first) & (original <= last) { becomes } else { *cell };
            }
        }
    }
}

/// A result of zero is +0, since -0 would send its block down ZFP's costly bitwise path.
#[inline(always)]
fn nearest<T: Cell>(cell: T, pivot: T) -> T {
    let rounded = cell.magnitude().there_and_back(pivot);
    let signed = if rounded == T::ZERO { rounded } else { rounded | cell & T::SIGN };
    if cell.magnitude() < pivot { signed } else { cell }
}
