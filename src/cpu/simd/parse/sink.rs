//! Where parsed planes go: end to end in one *string* of bits, which `transpose.rs` takes.
//!
//! In a block of `N` cells, bit `N * plane + coefficient` of the string is that coefficient's bit
//! of that plane. Plane 0 is the top one.

use crate::cpu::bits::Ahead;
use crate::cpu::simd::word::Word;
use crate::format::low_bits;

/// Receives a block's string, which starts as zeros.
pub trait Sink {
    /// Sets word `index` of the string; see [`unit`].
    fn set(&mut self, index: usize, bits: u64);
    /// Adds bits to a word.
    fn add(&mut self, index: usize, bits: u64);
}

/// Keeps nothing, so that only the work that finds the block's end is compiled.
impl Sink for () {
    #[inline(always)]
    fn set(&mut self, _: usize, _: u64) {}
    #[inline(always)]
    fn add(&mut self, _: usize, _: u64) {}
}

/// The bits in a word of the string: a cell's, or 64 where a plane has at least that many.
pub const fn unit<W: Word>(cells: usize) -> u32 {
    if cells < 64 { W::WIDTH } else { 64 }
}

/// Stores a whole plane of at most 64 bits.
#[inline(always)]
pub fn put_plane<W: Word, const N: usize>(sink: &mut impl Sink, plane: u32, bits: u64) {
    if N == 64 { sink.set(plane as usize, bits) } else { add_bits::<W, N>(sink, plane, 0, bits) }
}

/// Adds bits to a plane, from its coefficient `first` on.
#[inline(always)]
pub fn add_bits<W: Word, const N: usize>(sink: &mut impl Sink, plane: u32, first: u32, bits: u64) {
    let at = plane * N as u32 + first;
    let unit = unit::<W>(N);
    sink.add((at / unit) as usize, bits << (at % unit));
    // Only a 4-D plane spans words. The shift comes in two steps, since it may be by 64.
    if N > 64 {
        sink.add((at / unit) as usize + 1, bits >> 1 >> (63 - at % 64));
    }
}

/// Copies `count` bits of the stream, from position `from`, into the string from
/// the start of `plane`.
#[inline(always)]
pub fn copy<W: Word, const N: usize>(stream: Ahead, mut from: u64, plane: u32, mut count: u32, sink: &mut impl Sink) {
    let unit = unit::<W>(N);
    let mut index = (plane * N as u32 / unit) as usize;
    // A small plane may start inside a word, which is filled up first.
    if N < 64 {
        let filled = plane * N as u32 % unit;
        let taken = count.min(unit - filled);
        sink.add(index, (stream.word(from) & low_bits(taken)) << filled);
        index += 1;
        from += u64::from(taken);
        count -= taken;
    }
    for _ in 0..count / unit {
        sink.set(index, stream.word(from));
        index += 1;
        from += u64::from(unit);
    }
    sink.add(index, stream.word(from) & !(u64::MAX << (count % unit)));
}
