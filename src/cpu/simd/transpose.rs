//! Turns bit planes into coefficients and back, for one block in each lane.
//!
//! A block's planes are laid end to end, the top one first, and cut into `N` words. The number of a
//! bit in that string is `(plane, coefficient)`; we want it to be `(coefficient, place in the
//! word)`. Each stage swaps one binary digit of the word's number with one of the place, so five or
//! six stages do it for any block size.
//!
//! Stage `s` pairs the words that differ in its digit, and trades fields of 2^s bits between them.
//! Here are planes A to D of coefficients 0 to 3, in words of 4 bits, the high bit first:
//!
//! ```text
//! word   planes          after stage 1   after stage 0
//! 0      A3 A2 A1 A0     A1 A0 C1 C0     A0 B0 C0 D0
//! 1      B3 B2 B1 B0     B1 B0 D1 D0     A1 B1 C1 D1
//! 2      C3 C2 C1 C0     A3 A2 C3 C2     A2 B2 C2 D2
//! 3      D3 D2 D1 D0     B3 B2 D3 D2     A3 B3 C3 D3
//! ```
//!
//! Unless there are as many words as a word has bits, the coefficients come out in another order,
//! which [`word_of`] gives.
#![forbid(unsafe_code)]

use fearless_simd::prelude::*;

use super::word::Word;

/// In a large block, the stages before this one stay within 8 planes.
const FIRST_ACROSS: u32 = 3;

/// The digit of a word's number that `stage` swaps. The last stage has the top one. Each earlier
/// stage has the next lower, and goes round to the top again if there are too few.
const fn digit(stage: u32, words: usize, width: u32) -> u32 {
    let digits = words.ilog2();
    let last_stage = width.ilog2() - 1;
    digits - 1 - (last_stage - stage) % digits
}

/// The word that holds `coefficient` after the stages: its number, rotated.
pub const fn word_of(coefficient: usize, words: usize, width: u32) -> usize {
    let turn = digit(0, words, width);
    (coefficient << turn | coefficient >> (words.ilog2() - turn)) % words
}

/// Does, or undoes, `count` stages from `first` on the `M` words that they connect.
#[inline(always)]
fn stages<S: Simd, W: Word, const N: usize, const M: usize, const TO_PLANES: bool>(
    words: &mut [W::Vector<S>; M],
    first: u32,
    count: u32,
) {
    for step in 0..count {
        let local = if TO_PLANES { step } else { count - 1 - step };
        let stage = first + local;
        let shift = 1u32 << stage;
        // A pass has gathered its words, so that its own stages have the lowest digits.
        let apart = 1 << if M == N { digit(stage, N, W::WIDTH) } else { local };
        // The upper of each two fields: 0xaaaa..., 0xcccc..., 0xf0f0... and so on.
        let upper = W::from_bits(!(u64::MAX / ((1 << shift) + 1)));
        for pair in 0..M / 2 {
            let at = pair / apart * 2 * apart + pair % apart;
            let (a, b) = (words[at], words[at + apart]);
            // The earlier word goes to the higher bits, because the first plane is
            // the most significant.
            (words[at], words[at + apart]) = if TO_PLANES {
                let moved = ((b << shift) ^ a) & upper;
                (b ^ W::shift_down::<S>(moved, shift), a ^ moved)
            } else {
                let moved = ((a << shift) ^ b) & upper;
                (b ^ moved, a ^ W::shift_down::<S>(moved, shift))
            };
        }
    }
}

/// Loads `M` words that lie `apart`, runs stages on them in registers, and stores them.
#[inline(always)]
fn pass<S: Simd, W: Word, const N: usize, const M: usize, const TO_PLANES: bool>(
    block: &mut [W::Vector<S>; N],
    start: usize,
    first: u32,
) {
    let apart = 1 << digit(first, N, W::WIDTH);
    let mut words = [block[0]; M];
    for (at, word) in words.iter_mut().enumerate() {
        *word = block[start + at * apart];
    }
    stages::<S, W, N, M, TO_PLANES>(&mut words, first, M.ilog2());
    for (at, word) in words.into_iter().enumerate() {
        block[start + at * apart] = word;
    }
}

/// Transposes either way. Planes past the first `depth` must be zero, or are not wanted.
#[inline(always)]
pub fn transpose<S: Simd, W: Word, const N: usize, const TO_PLANES: bool>(block: &mut [W::Vector<S>; N], depth: u32) {
    let width = W::WIDTH as usize;
    if N < width {
        return stages::<S, W, N, N, TO_PLANES>(block, 0, W::WIDTH.ilog2());
    }
    // Here each stage has a digit of its own, so their order is free. The three that stay within 8
    // planes run next to the planes, where they can skip the empty ones.
    let per_plane = N / width;
    for near_planes in [!TO_PLANES, TO_PLANES] {
        if near_planes {
            for eight in 0..(depth.min(W::WIDTH) as usize).div_ceil(8) {
                for word in 0..per_plane {
                    pass::<S, W, N, 8, TO_PLANES>(block, 8 * eight * per_plane + word, 0);
                }
            }
        } else {
            for start in 0..8 * per_plane {
                // Two or three stages are left, which connect 4 or 8 words.
                match width {
                    32 => pass::<S, W, N, 4, TO_PLANES>(block, start, FIRST_ACROSS),
                    _ => pass::<S, W, N, 8, TO_PLANES>(block, start, FIRST_ACROSS),
                }
            }
        }
    }
}
