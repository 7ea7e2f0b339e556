//! Between the caller's array, where a block's rows are contiguous, and vectors that hold one cell of many blocks.
#![forbid(unsafe_code)]

use fearless_simd::prelude::*;

use super::word::{MOST_LANES, Word};
use crate::codec::Grid;
use crate::cpu::rows::{Source, Span, Target};

/// A group's blocks as if they were neighbours along x.
#[repr(align(64))]
pub struct Tile<S: Simd, W: Word, const N: usize>([[W; MOST_LANES]; N], S);

impl<S: Simd, W: Word, const N: usize> Tile<S, W, N> {
    const LANES: usize = W::Vector::<S>::LEN;
    const PITCH: usize = 4 * Self::LANES;

    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self([[W::from_bits(0); MOST_LANES]; N], simd)
    }

    #[inline(always)]
    pub fn fill_row(&mut self, row: usize, [a, b, c, d]: [W::Vector<S>; 4]) {
        let ((ac_low, ac_high), (bd_low, bd_high)) = (a.interleave(c), b.interleave(d));
        let (low, high) = (ac_low.interleave(bd_low), ac_high.interleave(bd_high));
        let row = &mut self.0.as_flattened_mut()[row * Self::PITCH..][..Self::PITCH];
        for (part, vector) in row.chunks_exact_mut(Self::LANES).zip([low.0, low.1, high.0, high.1]) {
            vector.store_slice(part);
        }
    }

    #[inline(always)]
    pub fn spread(&self, cells: &mut [W::Vector<S>; N]) {
        for (row, cells) in self.0.as_flattened().chunks_exact(Self::PITCH).zip(cells.as_chunks_mut().0) {
            let mut parts = [cells[0]; 4];
            for (part, vector) in row.chunks_exact(Self::LANES).zip(&mut parts) {
                *vector = W::Vector::<S>::from_slice(self.1, part);
            }
            let ((ac_low, bd_low), (ac_high, bd_high)) =
                (parts[0].deinterleave(parts[1]), parts[2].deinterleave(parts[3]));
            let ((a, c), (b, d)) = (ac_low.deinterleave(ac_high), bd_low.deinterleave(bd_high));
            *cells = [a, b, c, d];
        }
    }

    #[inline(always)]
    pub fn store(&self, spans: &[Span], target: &Target) {
        let mut tile = self.0.as_flattened();
        for &span in spans {
            target.put(N.ilog2() as usize / 2, span, tile, Self::PITCH);
            tile = &tile[4 * span.blocks..];
        }
    }

    #[inline(always)]
    fn cells_mut(&mut self) -> &mut [W] {
        &mut self.0.as_flattened_mut()[..N * Self::LANES]
    }

    #[inline(always)]
    pub fn swap_bytes(&mut self) {
        let simd = self.1;
        for cells in self.cells_mut().chunks_exact_mut(Self::LANES) {
            W::Vector::<S>::from_slice(simd, cells).swap_bytes().store_slice(cells);
        }
    }

    #[inline(always)]
    pub fn round(&mut self, grid: &Grid) {
        if W::WIDTH == 32 {
            grid.round::<u32>(bytemuck::cast_slice_mut(self.cells_mut()))
        } else {
            grid.round::<u64>(bytemuck::cast_slice_mut(self.cells_mut()))
        }
    }

    /// One cell of the block in a lane.
    #[inline(always)]
    pub fn cell(&self, lane: usize, place: usize) -> W {
        self.0.as_flattened()[place / 4 * Self::PITCH + 4 * lane + place % 4]
    }

    /// Loads the blocks of `span` into the lanes from `lane` on.
    #[inline(always)]
    pub fn load(&mut self, lane: usize, span: Span, source: &Source) {
        source.get(N.ilog2() as usize / 2, span, &mut self.0.as_flattened_mut()[4 * lane..], Self::PITCH);
    }
}
