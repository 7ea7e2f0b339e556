//! Finds the blocks that may miss the tolerance, without writing or parsing them.
//!
//! A tolerance sets no budget. So a decoder will see the coefficients with their low planes
//! cleared, and the inverse transform of those is what it will give.

use fearless_simd::prelude::*;

use super::Group;
use crate::codec::{overflow_risk, safe_planes};
use crate::cpu::simd::isa::Isa;
use crate::cpu::simd::lift::inverse;
use crate::cpu::simd::word::Word;

/// How many of a fraction's top bits [`overflow_risk`] speaks of.
const TOP_BITS: u32 = 8;

impl<I: Isa, W: Word, const N: usize> Group<'_, I, W, N> {
    /// Those of the `unchecked` blocks that may miss the tolerance. If there are any, `integers` is
    /// left with what the blocks decode to.
    #[inline(always)]
    pub fn doubtful(&mut self, unchecked: u64) -> u64 {
        let is_float = self.header.scalar.is_float();
        let risky = self.risky_floats();
        let unchecked = unchecked & if is_float { risky } else { u64::MAX };
        if unchecked == 0 {
            return 0;
        }
        self.decode_integers();
        unchecked & if is_float { self.wrong_floats() } else { self.wrong_integers() }
    }

    /// The float blocks for which the guard's bounds do not prove the tolerance. They prove
    /// nothing of a tight block.
    #[inline(always)]
    fn risky_floats(&self) -> u64 {
        let (risky_planes, risky_fraction) = overflow_risk(self.header);
        let top = W::shift_down::<I>(self.largest, W::FRACTION - TOP_BITS) & self.splat((1 << TOP_BITS) - 1);
        let near_power_of_two = top.simd_ge(self.splat(risky_fraction.into()));
        let may_round = self.planes.simd_gt(self.splat(safe_planes(self.header).into()));
        let may_overflow = self.planes.simd_eq(self.splat(risky_planes.into())) & near_power_of_two;
        let highest_finite = 2 * W::FLOAT.exponent_bias() as u64;
        let may_be_infinite = self.exponents.simd_gt(self.splat(highest_finite));
        let is_coded = self.exponents.simd_gt(self.splat(0));
        if self.tightener.is_some() {
            return is_coded.to_bitmask();
        }
        ((may_round | may_overflow | may_be_infinite) & is_coded).to_bitmask()
    }

    /// Fills `integers` from the planes that will be written.
    #[inline(always)]
    fn decode_integers(&mut self) {
        let zero = self.splat(0);
        let dropped = self.splat(W::WIDTH.into()) - self.planes.max(self.splat(1));
        let kept = !zero << dropped;
        let mut coefficients = self.words;
        let mut scratch = [zero; N];
        for word in &mut coefficients {
            *word &= kept;
        }
        let rows = self.integers.as_chunks_mut().0;
        inverse::<I, W, N, false>(
            &coefficients,
            &mut scratch,
            #[inline(always)]
            |row, cells| rows[row] = cells,
        );
    }

    /// The blocks with an integer that is off by more than the tolerance, or
    /// unsigned and below zero.
    #[inline(always)]
    fn wrong_integers(&self) -> u64 {
        let zero = self.splat(0);
        // The cap keeps the subtractions below from overflowing.
        let most = self.splat(self.tolerance.unwrap_or(0.0).min((W::MAGNITUDE / 2) as f64) as u64);
        let unsigned_top = self.splat(u64::from(self.header.hints.unsigned) << (W::WIDTH - 1));
        // Each fault sets the sign bit.
        let mut wrong = zero;
        for (&decoded, &cells) in self.integers.iter().zip(&self.cells) {
            wrong |= (most - (decoded - cells)) | (most - (cells - decoded)) | decoded & unsigned_top;
        }
        wrong.simd_lt(zero).to_bitmask()
    }

    /// Turns `integers` into floats. Returns the blocks whose rounded error reaches the tolerance.
    #[inline(always)]
    fn wrong_floats(&mut self) -> u64 {
        let scales = self.scales(self.exponents);
        // Magnitudes are compared by their bits, which rise with them.
        let mut worst = self.splat(0);
        for (decoded, &cells) in self.integers.iter_mut().zip(&self.cells) {
            *decoded = W::multiply::<I>(W::to_floats::<I>(*decoded), scales);
            worst = worst.max(W::subtract::<I>(*decoded, cells) & W::from_bits(W::MAGNITUDE));
        }
        let tolerance = W::FLOAT.nearest(self.tolerance.unwrap_or(0.0)).max(1);
        worst.simd_ge(self.splat(tolerance)).to_bitmask()
    }
}
