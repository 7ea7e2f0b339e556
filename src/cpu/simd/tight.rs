//! Tightens a block in each lane, by the method of [`crate::cpu::tight`].
//!
//! Rounding and the errors that it leaves are worked out side by side. The search is not, since each
//! block has its own moves to try: there a vector holds the cells, or the coefficients, of one block.
//! A set of blocks is a bit mask of their lanes.
#![forbid(unsafe_code)]

use fearless_simd::i8x16;
use fearless_simd::prelude::*;

use super::isa::Isa;
use super::lift::{forward, inverse};
use super::transpose::word_of;
use super::word::{MOST_LANES, Mask, Word};
use crate::cpu::tight::{Aim, ENVELOPES, Errors, LONGEST_PRUNE, PRUNED_PLANES, Search, repair, step_bits};
use crate::format::{ODD_BITS, low_bits, ones};

/// Coefficients beyond this are too far from any of the [`ENVELOPES`] to be pruned.
const SMALL: i8 = 63;
/// The most coefficients that one bit mask covers.
const MASK_BITS: usize = 64;

/// The state of the search in a group of blocks of `N` cells.
#[repr(C, align(64))]
pub struct Tightener<I: Isa, W: Word, const N: usize> {
    errors: [Errors<N>; MOST_LANES],
    /// The cells as integers.
    integers: [W::Vector<I>; N],
    /// The coefficients as counts of steps, in stream order.
    steps: [W::Vector<I>; N],
    /// Each block's `steps`, clamped. The spare rows let a whole vector be read from the last block's.
    small_steps: [[i8; N]; MOST_LANES + 3],
    searches: [Search; MOST_LANES],
    aim: Aim,
    isa: I,
}

impl<I: Isa, W: Word, const N: usize> Tightener<I, W, N> {
    const RANK: u32 = N.ilog2() / 2;

    #[inline(never)]
    pub fn new(isa: I, aim: Aim) -> Box<Self> {
        let zeros = [W::splat(isa, 0); N];
        let errors = [Errors([0; N]); MOST_LANES];
        Box::new(Self {
            errors,
            small_steps: [[0; N]; MOST_LANES + 3],
            integers: zeros,
            steps: zeros,
            searches: Default::default(),
            aim,
            isa,
        })
    }

    /// Fills `words` with coefficients for blocks that have `planes` planes and these largest
    /// `magnitudes`. It destroys their `integers`, and returns the blocks that are left out of the stream.
    #[inline(never)]
    pub fn tighten(
        &mut self,
        magnitudes: W::Vector<I>,
        planes: W::Vector<I>,
        integers: &mut [W::Vector<I>; N],
        words: &mut [W::Vector<I>; N],
    ) -> Mask<I, W> {
        self.isa.vectorize(
            #[inline(always)]
            move || {
                let is_below_step = magnitudes.simd_le(self.splat(self.aim.below_step));
                if is_below_step.all_true() {
                    return is_below_step;
                }
                self.integers = *integers;
                forward::<I, W, N, false>(integers, words);
                let dropped = self.splat(W::WIDTH.into()) - planes.max(self.splat(1));
                self.round(words, dropped);
                let largest = self.find_errors(dropped, words, integers);

                let mut missed = 0;
                let mut to_prune = 0;
                let mut noise = self.splat(0);
                for lane in 0..W::Vector::<I>::LEN {
                    let search = self.aim.search(dropped[lane].bits() as u32);
                    missed |= u64::from(largest[lane].bits() > search.limit.into()) << lane;
                    to_prune |= u64::from(search.prunes) << lane;
                    noise[lane] = W::from_bits(search.noise.into());
                    self.searches[lane] = search;
                }
                let is_fixed_point = largest.simd_le(noise);
                let is_empty = is_below_step | (magnitudes.simd_le(self.splat(self.aim.negligible)) & !is_fixed_point);
                let coded = (!is_empty).to_bitmask();
                for lane in ones(missed & coded) {
                    to_prune &= !(u64::from(!self.repair(lane)) << lane);
                }
                self.narrow_steps();
                for lane in ones(to_prune & coded & !is_fixed_point.to_bitmask()) {
                    self.prune(lane);
                }
                self.store(dropped, words);
                is_empty
            },
        )
    }

    #[inline(always)]
    fn splat(&self, bits: u64) -> W::Vector<I> {
        W::splat(self.isa, bits)
    }

    /// Fills `steps` from `words`.
    #[inline(always)]
    fn round(&mut self, words: &[W::Vector<I>; N], dropped: W::Vector<I>) {
        let odd = W::from_bits(ODD_BITS);
        let half_step = W::shift_down::<I>(self.splat(1) << dropped, 1);
        for (coefficient, steps) in self.steps.iter_mut().enumerate() {
            let value = (words[word_of(coefficient, N, W::WIDTH)] ^ odd) - odd;
            *steps = (value + half_step) >> dropped;
        }
    }

    /// Fills `words` from `steps` of 2^`shift`.
    #[inline(always)]
    fn store(&self, shift: W::Vector<I>, words: &mut [W::Vector<I>; N]) {
        let odd = W::from_bits(ODD_BITS);
        for (coefficient, &steps) in self.steps.iter().enumerate() {
            words[word_of(coefficient, N, W::WIDTH)] = ((steps << shift) + odd) ^ odd;
        }
    }

    /// Fills `errors`, and returns each block's largest. `words` is scratch here too.
    #[inline(always)]
    fn find_errors(
        &mut self,
        dropped: W::Vector<I>,
        words: &mut [W::Vector<I>; N],
        scratch: &mut [W::Vector<I>; N],
    ) -> W::Vector<I> {
        let step_bits = self.splat(step_bits(Self::RANK).into());
        let shift = dropped.min(step_bits);
        self.store(shift, words);

        let zero = self.splat(0);
        let highest = self.splat(Errors::<N>::LARGEST as u64);
        let mut largest = zero;
        inverse::<I, W, N, false>(
            words,
            scratch,
            #[inline(always)]
            |row, decoded| {
                // A word carries two or four errors to their block.
                let per_word = W::WIDTH as usize / 16;
                for first in (0..4).step_by(per_word) {
                    let mut packed = zero;
                    for at in 0..per_word {
                        let cells = self.integers[4 * row + first + at] >> (dropped - shift);
                        let error = (decoded[first + at] - cells) << (step_bits - shift);
                        let error = error.min(highest).max(zero - highest);
                        largest = largest.max(error.abs());
                        packed |= (error & W::from_bits(0xffff)) << (16 * at as u32);
                    }
                    for (errors, word) in self.errors.iter_mut().zip(packed.as_slice()) {
                        let place = &mut errors.0[4 * row + first..][..per_word];
                        bytemuck::cast_slice_mut(place).copy_from_slice(bytemuck::bytes_of(word));
                    }
                }
            },
        );
        largest
    }

    /// Returns whether the block now holds.
    #[inline(always)]
    fn repair(&mut self, lane: usize) -> bool {
        // The remainder changes nothing, but spares the bounds checks.
        let lane = lane % W::Vector::<I>::LEN;
        if self.searches[lane].sweeps == 0 {
            return false;
        }
        let mut steps = [0; N];
        for (steps, vector) in steps.iter_mut().zip(&self.steps) {
            *steps = vector[lane].into();
        }
        let holds = repair(&mut steps, &mut self.errors[lane], self.searches[lane]);
        for (&steps, vector) in steps.iter().zip(&mut self.steps) {
            vector[lane] = W::from_bits(steps as u64);
        }
        holds
    }

    /// Fills `small_steps`.
    #[inline(always)]
    fn narrow_steps(&mut self) {
        // A word carries four or eight coefficients to their block.
        let per_word = N.min(W::WIDTH as usize / 8);
        let highest = self.splat(SMALL as u64);
        let lowest = self.splat(0) - highest;
        for first in (0..N).step_by(per_word) {
            let mut packed = self.splat(0);
            for at in 0..per_word {
                let small = self.steps[first + at].min(highest).max(lowest);
                packed |= (small & W::from_bits(0xff)) << (8 * at as u32);
            }
            for (lane, word) in packed.as_slice().iter().enumerate() {
                let place = &mut self.small_steps.as_flattened_mut()[lane * N + first..][..per_word];
                bytemuck::cast_slice_mut(place).copy_from_slice(&bytemuck::bytes_of(word)[..per_word]);
            }
        }
    }

    /// A bit mask of the coefficients that are above the envelope takes it from one straight to the next.
    #[inline(always)]
    fn prune(&mut self, lane: usize) {
        // The remainder changes nothing, but spares the bounds checks.
        let lane = lane % W::Vector::<I>::LEN;
        let longest = LONGEST_PRUNE[Self::RANK as usize - 1];
        let most_planes = PRUNED_PLANES[Self::RANK as usize - 1];
        let (lowest, highest) = ENVELOPES[most_planes - 1];
        let reach = (lowest - longest, highest + longest);
        let limit = self.searches[lane].limit;
        let mut errors = self.errors[lane];
        let mut planes = 0;
        for first in (0..N).step_by(MASK_BITS).rev() {
            // A coefficient that no envelope can reach ends the pruning.
            let unreachable = self.outside(lane, first, reach);
            let after_those = !low_bits(u64::BITS - unreachable.leading_zeros());
            let mut left = self.outside(lane, first, ENVELOPES[planes]) & after_those;
            while left != 0 {
                let last = left.ilog2();
                let coefficient = (first + last as usize) % N;
                let (lowest, highest) = ENVELOPES[planes];
                let steps = self.small_steps[lane][coefficient];
                let pull = steps.min(highest).max(lowest) - steps;
                if pull.abs() <= longest && errors.try_move(coefficient, pull.into(), limit) {
                    self.steps[coefficient][lane] = W::from_bits((steps + pull) as u64);
                    left ^= 1 << last;
                } else {
                    planes += 1;
                    if planes == most_planes {
                        return;
                    }
                    left &= self.outside(lane, first, ENVELOPES[planes]);
                }
            }
            if unreachable != 0 {
                return;
            }
        }
    }

    /// A bit for each of a block's coefficients from `first` that is outside a range.
    #[inline(always)]
    fn outside(&self, lane: usize, first: usize, (lowest, highest): (i8, i8)) -> u64 {
        let count = N.min(MASK_BITS);
        let mut outside = 0;
        for at in (0..count).step_by(16) {
            let steps = i8x16::from_slice(self.isa, &self.small_steps.as_flattened()[lane * N + first + at..][..16]);
            outside |= steps.min(highest).max(lowest).simd_ne(steps).to_bitmask() << at;
        }
        outside & low_bits(count as u32)
    }
}
