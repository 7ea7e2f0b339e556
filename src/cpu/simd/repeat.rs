//! Spares the decoder the parsing of blocks that have nothing but the fill value.
//!
//! Such a block is large beside any tolerance, so it has every plane, and takes longer to parse than
//! one of data. But they all have the same code. So the first block with the fill value's exponent
//! is remembered, and any later block with the very same bits gets its planes.
#![forbid(unsafe_code)]

use fearless_simd::prelude::*;

use super::isa::Isa;
use super::word::Word;
use crate::codec::fill_exponent;
use crate::cpu::bits::{Ahead, Bits};
use crate::format::{Header, low_bits};

pub struct Repeats<I: Isa, W: Word, const N: usize> {
    /// The head of a block of fill: a one, and its exponent.
    head: u64,
    /// The block that is remembered. Its length is 0 until there is one.
    start: u64,
    length: u64,
    planes: [W; N],
    pub exponent: W,
    pub depth: u32,
    /// All ones in the lanes of this group that repeat it.
    lanes: W::Vector<I>,
}

impl<I: Isa, W: Word, const N: usize> Repeats<I, W, N> {
    /// `None` unless the header has lossy floats and a fill value.
    #[inline(always)]
    pub fn new(isa: I, header: &Header) -> Option<Self> {
        let (head, zero) =
            (1 | u64::from(fill_exponent(header).filter(|_| !header.is_reversible())?) << 1, W::from_bits(0));
        Some(Self { head, start: 0, length: 0, planes: [zero; N], exponent: zero, depth: 0, lanes: W::splat(isa, 0) })
    }

    #[inline(always)]
    pub fn has_head(&self, stream: Bits, at: u64) -> bool {
        stream.peek(at) & low_bits(1 + W::FLOAT.exponent_bits()) == self.head
    }

    /// If the block at bit `at` is a repeat, this notes its lane, and returns where it ends.
    #[inline(always)]
    pub fn take(&mut self, stream: Bits, at: u64, lane: usize) -> Option<u64> {
        let mut same = 0;
        while same < self.length {
            let count = (self.length - same).min(Ahead::WINDOW.into());
            if (stream.peek(at + same) ^ stream.peek(self.start + same)) & low_bits(count as u32) != 0 {
                return None;
            }
            same += count;
        }
        if same == 0 {
            return None;
        }
        self.lanes[lane] = W::from_bits(u64::MAX);
        Some(at + same)
    }

    /// Remembers a block that has just been parsed into `lane`, unless one is remembered already.
    #[inline(always)]
    pub fn offer(&mut self, bits: [u64; 2], planes: &[W::Vector<I>; N], lane: usize, exponent: W, depth: u32) {
        if self.length == 0 {
            (self.start, self.length) = (bits[0], bits[1] - bits[0]);
            (self.exponent, self.depth) = (exponent, depth);
            self.planes.iter_mut().zip(planes).for_each(|(own, words)| *own = words[lane]);
        }
    }

    /// Puts the planes in the lanes that were noted, and forgets those.
    #[inline(always)]
    pub fn fill_in(&mut self, isa: I, planes: &mut [W::Vector<I>; N]) {
        let zero = W::splat(isa, 0);
        if self.lanes.simd_ne(zero).any_true() {
            for (words, &own) in planes.iter_mut().zip(&self.planes) {
                *words |= self.lanes & own;
            }
            self.lanes = zero;
        }
    }
}
