//! Gathers a group's cells, and notices the blocks that zfp cannot code as they are.

use fearless_simd::prelude::*;

use super::Group;
use crate::cpu::rows::{BlockOrder, Source};
use crate::cpu::simd::isa::Isa;
use crate::cpu::simd::word::Word;

/// The blocks that need more than the vector steps. Lanes that got no block may be among them.
pub struct Flagged {
    /// With a guard: those with cells for it to hide.
    pub missing: u64,
    /// Without one: those that zfp ruins, which the reference codec must ruin in the same way.
    pub ruined: u64,
}

impl<I: Isa, W: Word, const N: usize> Group<'_, I, W, N> {
    /// The stored block exponent below which zfp's scale factor overflows.
    const TINY: u64 = W::WIDTH as u64 - 2;

    /// Loads the next `count` blocks into `cells`, and for floats finds `largest`.
    #[inline(always)]
    pub fn load(&mut self, source: &Source, order: &mut BlockOrder, count: usize, guarded: bool) -> Flagged {
        self.isa.vectorize(
            #[inline(always)]
            move || {
                let mut lane = 0;
                while lane < count {
                    let span = order.take(count - lane);
                    self.tile.load(lane, span, source);
                    lane += span.blocks;
                }
                if self.header.big_endian {
                    self.tile.swap_bytes();
                }
                if let Some(grid) = self.grid {
                    self.tile.round(grid);
                }
                self.tile.spread(&mut self.cells);

                let is_float = self.header.scalar.is_float();
                if is_float {
                    self.largest = self.fold(
                        #[inline(always)]
                        |most, cells| most.max(cells & W::from_bits(W::MAGNITUDE)),
                        #[inline(always)]
                        |a, b| a.max(b),
                    );
                }
                if guarded {
                    let unfit = if is_float { self.too_large() } else { self.too_wide() };
                    Flagged { missing: unfit | self.with_missing_values(), ruined: 0 }
                } else if is_float && !self.header.params.is_reversible() {
                    Flagged { missing: 0, ruined: self.not_finite() | self.tiny() }
                } else {
                    Flagged { missing: 0, ruined: 0 }
                }
            },
        )
    }

    /// The float blocks with an infinity or a NaN.
    #[inline(always)]
    fn not_finite(&self) -> u64 {
        self.largest.simd_ge(self.infinity()).to_bitmask()
    }

    /// The float blocks with an infinity, a NaN or a huge fill value.
    #[inline(always)]
    fn too_large(&self) -> u64 {
        self.largest.simd_ge(self.splat(self.ceiling)).to_bitmask()
    }

    /// The float blocks that are too small for zfp's scale factor, but not all zero.
    #[inline(always)]
    fn tiny(&self) -> u64 {
        // A block's exponent is one more than that of its largest value.
        let is_small = self.largest.simd_lt(self.splat((Self::TINY - 1) << W::FRACTION));
        (is_small & self.largest.simd_gt(self.splat(0))).to_bitmask()
    }

    /// The integer blocks with a magnitude in the top two bits, which the transform needs free.
    #[inline(always)]
    fn too_wide(&self) -> u64 {
        let signed = self.splat(if self.header.hints.unsigned { 0 } else { u64::MAX });
        let magnitudes = self.fold(
            #[inline(always)]
            |all, cells| {
                // All ones in a negative cell, which the next line negates.
                let sign = (cells >> (W::WIDTH - 1)) & signed;
                all | ((cells ^ sign) - sign)
            },
            #[inline(always)]
            |a, b| a | b,
        );
        (magnitudes >> (W::WIDTH - 2)).simd_ne(self.splat(0)).to_bitmask()
    }

    /// The blocks with one of the values that the header names as missing.
    #[inline(always)]
    fn with_missing_values(&self) -> u64 {
        let mut blocks = 0;
        for &missing in self.header.hints.missing() {
            // A fill value is usually larger than all data, which rules it out at once.
            let magnitude = self.splat(missing & W::MAGNITUDE);
            if !self.header.scalar.is_float() || self.largest.simd_ge(magnitude).any_true() {
                let missing = self.splat(missing);
                let mut found = self.cells[0].simd_eq(missing);
                for cells in &self.cells {
                    found |= cells.simd_eq(missing);
                }
                blocks |= found.to_bitmask();
            }
        }
        blocks
    }

    /// Folds each block's cells in four independent chains, and joins those.
    #[inline(always)]
    fn fold(
        &self,
        step: impl Fn(W::Vector<I>, W::Vector<I>) -> W::Vector<I>,
        join: impl Fn(W::Vector<I>, W::Vector<I>) -> W::Vector<I>,
    ) -> W::Vector<I> {
        let mut chains = [self.splat(0); 4];
        for row in self.cells.as_chunks::<4>().0 {
            for at in 0..4 {
                chains[at] = step(chains[at], row[at]);
            }
        }
        join(join(chains[0], chains[1]), join(chains[2], chains[3]))
    }
}
