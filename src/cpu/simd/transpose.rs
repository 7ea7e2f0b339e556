//! Turns bit planes into coefficients and back, for one block in each lane.
//!
//! A block's planes are laid end to end, the top one first, and cut into `N` words. The number of a bit in that string
//! is `(plane, coefficient)`; we want it to be `(coefficient, place in the word)`. Each stage swaps one binary digit of
//! the word's number with one of the place, so five or six stages do it for any block size.
#![forbid(unsafe_code)]

use fearless_simd::prelude::*;

use super::word::Word;

/// The digit of a word's number that `stage` swaps.
const fn digit(stage: u32, words: usize, width: u32) -> u32 {
    (stage + 7 * words.ilog2() - width.ilog2()) % words.ilog2()
}

/// The word that holds `coefficient` after the stages.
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
        let (shift, apart) = (1u32 << stage, 1 << if M == N { digit(stage, N, W::WIDTH) } else { local });
        let upper = W::from_bits(!(u64::MAX / ((1 << shift) + 1)));
        for pair in 0..M / 2 {
            let at = pair / apart * 2 * apart + pair % apart;
            let (a, b) = (words[at], words[at + apart]);
            // The earlier word goes to the higher bits, because the first plane is the most significant.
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
    // Here each stage has a digit of its own, so their order is free. The three that stay within 8 planes run next to
    // the planes, where they can skip the empty ones.
    let per_plane = N / width;
    for near_planes in [!TO_PLANES, TO_PLANES] {
        if near_planes {
            for eight in 0..(depth.min(W::WIDTH) as usize).div_ceil(8) {
                for part in 0..per_plane {
                    pass::<S, W, N, 8, TO_PLANES>(block, 8 * eight * per_plane + part, 0);
                }
            }
        } else {
            for start in 0..8 * per_plane {
                match width {
                    32 => pass::<S, W, N, 4, TO_PLANES>(block, start, 3),
                    _ => pass::<S, W, N, 8, TO_PLANES>(block, start, 3),
                }
            }
        }
    }
}
