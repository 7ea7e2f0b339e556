//! From a group's cells to its exponents, counts of planes and coefficients.

use fearless_simd::prelude::*;

use super::Group;
use crate::cpu::reference::LEAST_DEAD_ZONE_RANK;
use crate::cpu::simd::isa::Isa;
use crate::cpu::simd::lift::{flip_negative, forward};
use crate::cpu::simd::word::Word;
use crate::format::{Header, ODD_BITS};

impl<I: Isa, W: Word, const N: usize> Group<'_, I, W, N> {
    /// Works out heads and coefficients. Returns those of the `unchecked` blocks that may miss
    /// the tolerance.
    #[inline(always)]
    pub fn transform(&mut self, unchecked: u64) -> u64 {
        self.isa.vectorize(
            #[inline(always)]
            move || {
                let Header { scalar, params, .. } = *self.header;
                self.planes = self.splat(params.max_prec.min(W::WIDTH).into());
                if scalar.is_float() {
                    self.scale();
                } else {
                    self.integers = self.cells;
                }
                if params.is_reversible() {
                    forward::<I, W, N, true>(&mut self.integers, &mut self.words);
                } else if let Some(tightener) = &mut self.tightener {
                    let zero = W::splat(self.isa, 0);
                    let is_empty = tightener.tighten(self.largest, self.planes, &mut self.integers, &mut self.words);
                    self.exponents = is_empty.select(zero, self.exponents);
                    self.planes = is_empty.select(zero, self.planes);
                } else {
                    forward::<I, W, N, false>(&mut self.integers, &mut self.words);
                    if self.rounds {
                        self.round();
                    }
                }
                if params.is_reversible() || !scalar.is_float() {
                    self.used = self.splat(0);
                    for word in self.words {
                        self.used |= word;
                    }
                }
                if unchecked == 0 { 0 } else { self.doubtful(unchecked) }
            },
        )
    }

    /// Shifts the coefficients so that cutting their planes off rounds them, as the reference's `round` explains.
    #[inline(always)]
    fn round(&mut self) {
        let odd_bits = self.splat(ODD_BITS);
        let dropped = self.splat(W::WIDTH.into()) - self.planes.max(self.splat(1));
        let dropped_planes = !(!self.splat(0) << dropped);
        let middle = ((dropped_planes ^ odd_bits) - odd_bits) >> 1;
        let zero = self.splat(0);
        let mut dead_zone = zero;
        if Self::RANK >= LEAST_DEAD_ZONE_RANK {
            dead_zone = (dropped_planes & odd_bits).max(dropped_planes & !odd_bits);
        }
        for word in &mut self.words {
            let value = (*word ^ odd_bits) - odd_bits;
            let is_small = value.simd_le(dead_zone) & value.simd_ge(zero - dead_zone);
            *word = is_small.select(zero, (value + middle + odd_bits) ^ odd_bits);
        }
    }

    /// Turns floats into integers that leave two high bits free for the transform.
    #[inline(always)]
    fn scale(&mut self) {
        let params = self.header.params;
        let bias = W::FLOAT.exponent_bias();
        let zero = self.splat(0);

        // A block's own stored exponent is one more than its largest value's, or 0 if that is zero.
        // The one used is no lower than a decoder can scale by.
        let above_largest = W::shift_down::<I>(self.largest, W::FRACTION) + self.splat(1);
        let own = self.largest.simd_eq(zero).select(zero, above_largest);
        let exponents = own.max(self.splat((W::FLOAT.lowest_exponent() + bias) as u64));
        self.exponents = own;
        if !params.is_reversible() {
            // From a stored exponent to the planes that `Params::planes` gives it.
            let to_planes = self.splat((2 * Self::RANK as i32 + 2 - bias - params.min_exp) as u64);
            self.planes = self.planes.min(exponents + to_planes);
            let has_planes = own.simd_gt(zero) & (own + to_planes).simd_gt(zero);
            self.exponents = has_planes.select(exponents, zero);
        }

        // The factor is 2 to the power of WIDTH - 2 less the exponent, which is
        // taken as 0 for zeros.
        let biased = own.simd_eq(zero).select(self.splat(bias as u64), exponents);
        let power = self.splat((W::WIDTH as i32 - 2 + bias) as u64) - biased;
        // It overflows for tiny values. Two halves do not, and cost a second
        // multiplication only there.
        let tiny = power.simd_gt(self.splat(bias as u64));
        if tiny.any_true() {
            let first = W::powers::<I>(power >> 1);
            let second = W::powers::<I>(power - (power >> 1));
            for (integers, &cells) in self.integers.iter_mut().zip(&self.cells) {
                let halfway = W::multiply::<I>(cells, first);
                *integers = W::to_integers::<I>(W::multiply::<I>(halfway, second));
            }
        } else {
            let factor = W::powers::<I>(power);
            for (integers, &cells) in self.integers.iter_mut().zip(&self.cells) {
                *integers = W::to_integers::<I>(W::multiply::<I>(cells, factor));
            }
        }

        // A reversible block that would not come back bit for bit has its bits coded as integers.
        if params.is_reversible() {
            let scales = self.scales(own);
            let mut lost = zero;
            for (&integers, &cells) in self.integers.iter().zip(&self.cells) {
                lost |= W::multiply::<I>(W::to_floats::<I>(integers), scales) ^ cells;
            }
            let unscaled = lost.simd_ne(zero) | tiny | self.largest.simd_ge(self.infinity());
            self.unscaled = unscaled.to_bitmask();
            if self.unscaled != 0 {
                for (integers, &cells) in self.integers.iter_mut().zip(&self.cells) {
                    *integers = unscaled.select(flip_negative::<I, W>(cells), *integers);
                }
            }
        }
    }
}
