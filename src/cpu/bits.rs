//! Bit streams. zfp fills each byte from its low bit up, so a stream is one long little-endian number.
#![forbid(unsafe_code)]

use std::ops::Range;

use crate::Result;
use crate::error::grow;
use crate::format::low_bits;

/// A stream to read, which continues as zeros past its end. Callers check where they stopped.
#[derive(Clone, Copy)]
pub struct Bits<'a>(pub &'a [u8]);

impl<'a> Bits<'a> {
    pub fn end(self) -> u64 {
        self.0.len() as u64 * 8
    }

    /// [`Ahead::WINDOW`] or more bits from position `at`, then zeros.
    #[inline(always)]
    pub fn peek(self, at: u64) -> u64 {
        let rest = self.0.get((at / 8) as usize..).unwrap_or_default();
        let last = || rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        rest.first_chunk().map_or_else(last, |&bytes| u64::from_le_bytes(bytes)) >> (at % 8)
    }

    /// `size` bytes, a power of two, from the one with bit `at`. Near the stream's end they are a copy, in `spare`.
    #[inline(always)]
    pub fn ahead(self, at: u64, size: usize, spare: &'a mut Vec<u8>) -> Ahead<'a> {
        #[cold]
        fn padded<'a>(rest: &[u8], size: usize, spare: &'a mut Vec<u8>) -> &'a [u8] {
            spare.clear();
            spare.extend_from_slice(rest);
            spare.resize(size, 0);
            spare
        }
        let (rest, size) = (self.0.get((at / 8) as usize..).unwrap_or_default(), size + Ahead::SLACK);
        Ahead(&if rest.len() >= size { rest } else { padded(rest, size, spare) }[..size])
    }
}

/// A piece of a stream whose size is a constant, so that reading it needs no bounds checks. Positions wrap round.
#[derive(Clone, Copy)]
pub struct Ahead<'a>(&'a [u8]);

impl Ahead<'_> {
    /// The least that [`Self::peek`] gives.
    pub const WINDOW: u32 = 57;
    const SLACK: usize = 16;

    /// [`Self::WINDOW`] or more bits from position `at`, then zeros.
    #[inline(always)]
    pub fn peek(self, at: u64) -> u64 {
        self.load(at, 0) >> (at % 8)
    }

    /// 64 bits from position `at`.
    #[inline(always)]
    pub fn word(self, at: u64) -> u64 {
        self.peek(at) | self.load(at, 1) << (8 - at % 8)
    }

    /// The 8 bytes that start `later` bytes, at most 8, after the one with bit `at`.
    #[inline(always)]
    pub fn load(self, at: u64, later: usize) -> u64 {
        let byte = (at / 8) as usize % (self.0.len() - Self::SLACK) + later;
        u64::from_le_bytes(self.0[byte..byte + 8].try_into().expect("8 bytes"))
    }
}

/// A stream being written.
#[derive(Default)]
pub struct BitBuffer {
    words: Vec<u64>,
    len: u64,
}

impl BitBuffer {
    pub fn position(&self) -> u64 {
        self.len
    }

    /// Appends at most `room` bits.
    #[inline(always)]
    pub fn write<T>(&mut self, room: u64, write: impl FnOnce(&mut Writer) -> T) -> Result<T> {
        let words = ((self.len + room) / 64) as usize + 1;
        if words > self.words.len() {
            grow(&mut self.words, words + 512)?;
        }
        let mut writer = Writer { pending: 0, at: self.len, words: &mut self.words };
        writer.resume(self.len);
        let result = write(&mut writer);
        writer.flush();
        self.len = writer.at;
        Ok(result)
    }

    /// The stream, with zeros up to a whole byte.
    pub fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.len.div_ceil(8) as usize]
    }
}

pub struct Writer<'a> {
    words: &'a mut [u64],
    /// The bits of the word that `at` is in.
    pending: u64,
    at: u64,
}

impl Writer<'_> {
    #[inline(always)]
    pub fn position(&self) -> u64 {
        self.at
    }

    /// Writes `count` bits, at most 64. `bits` must have no others set.
    #[inline(always)]
    pub fn put(&mut self, bits: u64, count: u32) {
        let filled = self.at as u32 % 64;
        let word = self.pending | bits << filled;
        self.words[(self.at / 64) as usize] = word;
        self.pending = std::hint::select_unpredictable(filled + count < 64, word, bits >> 1 >> (63 - filled));
        self.at += u64::from(count);
    }

    /// Writes all of another stream.
    #[inline(always)]
    pub fn append(&mut self, other: &BitBuffer) {
        let whole = (other.len / 64) as usize;
        other.words[..whole].iter().for_each(|&word| self.put(word, 64));
        self.put(other.words.get(whole).copied().unwrap_or(0), other.len as u32 % 64);
    }

    /// Writes these bits of another stream.
    #[inline(always)]
    pub fn copy(&mut self, from: Bits, bits: Range<u64>) {
        let mut at = bits.start;
        while at < bits.end {
            let count = (bits.end - at).min(Ahead::WINDOW.into()) as u32;
            self.put(from.peek(at) & low_bits(count), count);
            at += u64::from(count);
        }
    }

    /// Drops what was written past position `end`.
    #[inline(always)]
    pub fn cut(&mut self, end: u64) {
        self.flush();
        self.resume(end.min(self.at));
    }

    /// Writes zeros up to position `end`.
    #[inline(always)]
    pub fn pad(&mut self, end: u64) {
        while self.at < end {
            self.put(0, (end - self.at).min(64) as u32);
        }
    }

    /// Lets code that is not inlined write, through a copy, so that this writer can stay in registers.
    #[inline(always)]
    pub fn lend(&mut self, write: impl FnOnce(&mut Writer)) {
        let mut copy = Writer { words: self.words, pending: self.pending, at: self.at };
        write(&mut copy);
        (self.pending, self.at) = (copy.pending, copy.at);
    }

    #[inline(always)]
    fn flush(&mut self) {
        self.words[(self.at / 64) as usize] = self.pending;
    }

    #[inline(always)]
    fn resume(&mut self, at: u64) {
        (self.pending, self.at) = (self.words[(at / 64) as usize] & low_bits(at as u32 % 64), at);
    }
}
