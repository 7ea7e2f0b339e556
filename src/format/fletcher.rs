//! HDF5's `fletcher32` filter, which direct reads and writes must apply themselves.
//!
//! It reads 16-bit big-endian words, and keeps two sums modulo 65535: `low` of the words, and `high`
//! of every value that `low` has had. So of `n` words, number `i` counts `n - i` times in `high`.
//!
//! Here the words are laid in rows, and each column keeps those two sums for itself, which vectors
//! do at once. A word that counts `k` times in its column counts `k * COLUMNS - column` times in
//! all. The words are read as little-endian: a swap of bytes is a product with 256 modulo 65535,
//! so it can be left to the end.

use fearless_simd::prelude::*;
use fearless_simd::{Level, u8x64, u32x16};

use crate::{Error, Result};

const MODULUS: u64 = 65535;
const COLUMNS: usize = 32;
const ROW_BYTES: usize = 2 * COLUMNS;
/// The rows whose sums fit 32 bits: 65535 times the sum of 1 to 360 does.
const MOST_ROWS: usize = 360;

pub fn checksum(bytes: &[u8]) -> [u8; 4] {
    let (rows, rest) = bytes.as_chunks::<ROW_BYTES>();
    let (mut low, mut high) = (0, 0);
    for rows in rows.chunks(MOST_ROWS) {
        high += low * (rows.len() * COLUMNS) as u64;
        let (column_lows, column_highs) = column_sums(rows);
        for column in 0..COLUMNS {
            let (column_low, column_high) = (u64::from(column_lows[column]), u64::from(column_highs[column]));
            low += column_low;
            high += column_high * COLUMNS as u64 - column_low * column as u64;
        }
        (low, high) = (fold(low), fold(high));
    }
    for word in rest.chunks(2) {
        low += u64::from(u16::from_le_bytes([word[0], word.get(1).copied().unwrap_or(0)]));
        high += low;
    }
    let [low, high] = [low, high].map(|sum| u32::from((fold(sum) as u16).swap_bytes()));
    (high << 16 | low).to_le_bytes()
}

/// HDF5 keeps a sum from 1 to 65535 once it has left 0.
fn fold(sum: u64) -> u64 {
    if sum == 0 { 0 } else { (sum - 1) % MODULUS + 1 }
}

/// The `low` and the `high` of each column.
fn column_sums(rows: &[[u8; ROW_BYTES]]) -> ([u32; COLUMNS], [u32; COLUMNS]) {
    fearless_simd::dispatch!(Level::new(), simd => column_sums_with(simd, rows))
}

#[inline(always)]
fn column_sums_with<S: Simd>(simd: S, rows: &[[u8; ROW_BYTES]]) -> ([u32; COLUMNS], [u32; COLUMNS]) {
    // A lane has a pair of words. The sums of whole pairs may wrap: without those of their upper
    // words, they are still those of the lower ones.
    let [mut pair_low, mut pair_high, mut upper_low, mut upper_high] = [u32x16::splat(simd, 0); 4];
    for row in rows {
        let pairs: u32x16<S> = u8x64::from_slice(simd, row).bitcast();
        pair_low += pairs;
        pair_high += pair_low;
        upper_low += pairs >> 16;
        upper_high += upper_low;
    }
    let mut sums = [[0; COLUMNS]; 2];
    for (columns, (pair, upper)) in sums.iter_mut().zip([(pair_low, upper_low), (pair_high, upper_high)]) {
        let (first, second) = (pair - (upper << 16)).interleave(upper);
        first.store_slice(&mut columns[..COLUMNS / 2]);
        second.store_slice(&mut columns[COLUMNS / 2..]);
    }
    sums.into()
}

/// The length of a chunk without the checksum at its end, if that is right.
pub fn verify(chunk: &[u8]) -> Result<usize> {
    let is_sound = |(content, stored): &(&[u8], &[u8; 4])| {
        let [a, b, c, d] = checksum(content);
        // HDF5 before 1.6.3 wrote the second form.
        [[a, b, c, d], [b, a, d, c]].contains(stored)
    };
    let sound = chunk.split_last_chunk().filter(is_sound);
    sound.map(|(content, _)| content.len()).ok_or_else(|| Error::Damaged("it fails its fletcher32 checksum".into()))
}

#[test]
fn the_checksum_is_that_of_a_word_at_a_time() {
    let by_words = |bytes: &[u8]| {
        let (mut low, mut high) = (0, 0);
        for word in bytes.chunks(2) {
            low = fold(low + u64::from(word[0]) * 256 + u64::from(word.get(1).copied().unwrap_or(0)));
            high = fold(high + low);
        }
        ((high << 16 | low) as u32).to_le_bytes()
    };
    let stretch = MOST_ROWS * ROW_BYTES;
    let varied: Vec<u8> = (0..3 * stretch as u64).map(|at| (at.pow(3) % 251) as u8).collect();
    // Zeros leave both sums 0, and ones give the largest, which are multiples of the modulus.
    for bytes in [varied, vec![0; 3 * stretch], vec![0xff; 3 * stretch]] {
        for length in (0..200).chain(stretch - 3..stretch + 70).chain([3 * stretch - 1, 3 * stretch]) {
            assert_eq!(checksum(&bytes[..length]), by_words(&bytes[..length]), "{length} bytes");
        }
    }
}
