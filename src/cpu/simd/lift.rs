//! The transforms of `reference/transform.rs`, for one block in each lane.
#![forbid(unsafe_code)]

use fearless_simd::prelude::*;

use super::transpose::word_of;
use super::word::Word;
use crate::format::{ODD_BITS, coefficient_order};

/// For each place in a block, the word that holds its coefficient beside the bit transpose.
const fn words_by_place<const N: usize>(width: u32) -> [u8; N] {
    let order = coefficient_order(N.ilog2() as usize / 2);
    let mut words = [0; N];
    let mut coefficient = 0;
    while coefficient < N {
        words[order[coefficient] as usize] = word_of(coefficient, N, width) as u8;
        coefficient += 1;
    }
    words
}

/// The reference's `differences` or `decorrelate`.
#[inline(always)]
fn forward_line<S: Simd, V: SimdInt<S>, const REVERSIBLE: bool>([a, b, c, d]: [V; 4]) -> [V; 4] {
    if REVERSIBLE {
        let (first, middle) = (b - a, c - b);
        let second = middle - first;
        return [a, first, second, d - c - middle - second];
    }
    let (outer, inner) = ((a + d) >> 1, (b + c) >> 1);
    let mean = (outer + inner) >> 1;
    let inner_fall = b - inner;
    let twist = (d - outer + inner_fall) >> 1;
    let fall = inner_fall - twist;
    let ripple = twist + (fall >> 1);
    [mean, fall - (ripple >> 1), inner - mean, ripple]
}

/// The reference's `sums` or `correlate`.
#[inline(always)]
fn inverse_line<S: Simd, V: SimdInt<S>, const REVERSIBLE: bool>([mean, slope, curve, ripple]: [V; 4]) -> [V; 4] {
    if REVERSIBLE {
        let b = mean + slope;
        let middle = slope + curve;
        return [mean, b, b + middle, b + middle + middle + curve + ripple];
    }
    let fall = slope + (ripple >> 1);
    let twist = ripple - (fall >> 1);
    let (inner_fall, outer_rise) = (twist + fall, twist - fall);
    let (inner, outer) = (mean + curve, mean - curve);
    [outer - outer_rise, inner + inner_fall, inner - inner_fall, outer + outer_rise]
}

/// The places of the `line`-th line of a block, along the axis whose cells are `stride` apart.
#[inline(always)]
fn places(line: usize, stride: usize) -> [usize; 4] {
    let first = line / stride * 4 * stride + line % stride;
    [first, first + stride, first + 2 * stride, first + 3 * stride]
}

/// Transforms in place along one axis, if the block has it and it is not the last.
#[inline(always)]
fn along<S: Simd, V: SimdInt<S>, const N: usize, const REVERSIBLE: bool>(
    block: &mut [V; N],
    stride: usize,
    forward: bool,
) {
    if stride >= N / 4 {
        return;
    }
    for line in 0..N / 4 {
        let [a, b, c, d] = places(line, stride);
        let line = [block[a], block[b], block[c], block[d]];
        [block[a], block[b], block[c], block[d]] =
            if forward { forward_line::<S, V, REVERSIBLE>(line) } else { inverse_line::<S, V, REVERSIBLE>(line) };
    }
}

/// From integers, which it destroys, to coefficients in base -2 and in the transpose's order.
#[inline(always)]
pub fn forward<S: Simd, W: Word, const N: usize, const REVERSIBLE: bool>(
    block: &mut [W::Vector<S>; N],
    coefficients: &mut [W::Vector<S>; N],
) {
    along::<S, _, N, REVERSIBLE>(block, 1, true);
    along::<S, _, N, REVERSIBLE>(block, 4, true);
    along::<S, _, N, REVERSIBLE>(block, 16, true);
    // The step along the last axis also reorders, and changes base, while its
    // lines are in registers.
    let words = &const { words_by_place::<N>(W::WIDTH) };
    let odd = W::from_bits(ODD_BITS);
    for line in 0..N / 4 {
        let places @ [a, b, c, d] = places(line, N / 4);
        let line = forward_line::<S, _, REVERSIBLE>([block[a], block[b], block[c], block[d]]);
        for at in 0..4 {
            coefficients[usize::from(words[places[at]]) % N] = (line[at] + odd) ^ odd;
        }
    }
}

/// Undoes [`forward`], with `block` for scratch. It hands each row along x to `finish` while
/// that is in registers.
#[inline(always)]
pub fn inverse<S: Simd, W: Word, const N: usize, const REVERSIBLE: bool>(
    coefficients: &[W::Vector<S>; N],
    block: &mut [W::Vector<S>; N],
    mut finish: impl FnMut(usize, [W::Vector<S>; 4]),
) {
    let words = &const { words_by_place::<N>(W::WIDTH) };
    let odd = W::from_bits(ODD_BITS);
    for line in 0..N / 4 {
        let places @ [a, b, c, d] = places(line, N / 4);
        let mut line = [block[0]; 4];
        for at in 0..4 {
            line[at] = (coefficients[usize::from(words[places[at]]) % N] ^ odd) - odd;
        }
        [block[a], block[b], block[c], block[d]] = inverse_line::<S, _, REVERSIBLE>(line);
    }
    along::<S, _, N, REVERSIBLE>(block, 16, false);
    along::<S, _, N, REVERSIBLE>(block, 4, false);
    // In a 1-D block, x is the last axis, and is done already.
    for (row, &cells) in block.as_chunks().0.iter().enumerate() {
        finish(row, if N > 4 { inverse_line::<S, _, REVERSIBLE>(cells) } else { cells });
    }
}

/// Maps floats' bits to integers that rise with them, and back.
#[inline(always)]
pub fn flip_negative<S: Simd, W: Word>(cells: W::Vector<S>) -> W::Vector<S> {
    cells ^ W::shift_down::<S>(cells >> (W::WIDTH - 1), 1)
}
