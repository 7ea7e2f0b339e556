//! The errors of a block's cells, and what moving a coefficient does to them.
//!
//! Errors are 16-bit integers, in a unit that makes every basis function exact and puts the bound
//! between 3,276 and 6,554. The loops over them are left to the compiler to vectorise.

use crate::format::coefficient_order;

/// Four times the inverse transform along one axis: a row for each cell, a column for each frequency.
pub const INVERSE: [[i8; 4]; 4] = [[4, 6, -4, -1], [4, 2, 4, 5], [4, -2, 4, -5], [4, -6, -4, 1]];

/// A step is 2 to this power, in the errors' unit.
pub const fn step_bits(rank: u32) -> u32 {
    12 - rank
}

/// What each cell decodes to, less what it is.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Errors<const N: usize>(pub [i16; N]);

impl<const N: usize> Errors<N> {
    /// More than rounding to exact steps can cause, which is 3.75^rank / 2 of them. Larger errors
    /// are clamped to it.
    pub const LARGEST: i16 = 26_000;

    /// What one more step of `coefficient` adds to each cell.
    #[inline(always)]
    pub fn basis(coefficient: usize) -> &'static [i16; N] {
        let table = match N {
            4 => BASES_1.0.as_flattened(),
            16 => BASES_2.0.as_flattened(),
            64 => BASES_3.0.as_flattened(),
            _ => BASES_4.0.as_flattened(),
        };
        &table.as_chunks().0[coefficient % N]
    }

    /// The errors once `coefficient` has moved by `steps`.
    #[inline(always)]
    pub fn moved(&self, coefficient: usize, steps: i16) -> Self {
        let mut moved = *self;
        for (error, &basis) in moved.0.iter_mut().zip(Self::basis(coefficient)) {
            *error = error.wrapping_add(basis.wrapping_mul(steps));
        }
        moved
    }

    #[inline(always)]
    pub fn are_within(&self, limit: u16) -> bool {
        // A maximum vectorises better than `all` does.
        let mut largest = 0;
        for error in &self.0 {
            largest = largest.max(error.unsigned_abs());
        }
        largest <= limit
    }

    /// Makes a move if no error then passes `limit`, and says whether it did.
    #[inline(always)]
    pub fn try_move(&mut self, coefficient: usize, steps: i16, limit: u16) -> bool {
        let moved = self.moved(coefficient, steps);
        let holds = moved.are_within(limit);
        if holds {
            *self = moved;
        }
        holds
    }
}

/// The basis function of each coefficient, in stream order.
#[repr(align(64))]
struct Bases<const N: usize>([[i16; N]; N]);

static BASES_1: Bases<4> = Bases::new();
static BASES_2: Bases<16> = Bases::new();
static BASES_3: Bases<64> = Bases::new();
static BASES_4: Bases<256> = Bases::new();

impl<const N: usize> Bases<N> {
    const fn new() -> Self {
        let rank = N.ilog2() / 2;
        let order = coefficient_order(rank as usize);
        let scale = 1 << (step_bits(rank) - 2 * rank);
        let mut bases = [[scale; N]; N];
        let mut at = 0;
        while at < N * N {
            let (coefficient, cell) = (at / N, at % N);
            let frequencies = order[coefficient] as usize;
            let mut shift = 0;
            while shift < 2 * rank {
                bases[coefficient][cell] *= INVERSE[cell >> shift & 3][frequencies >> shift & 3] as i16;
                shift += 2;
            }
            at += 1;
        }
        Self(bases)
    }
}
