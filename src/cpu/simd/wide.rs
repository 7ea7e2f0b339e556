//! Sixteen 64-bit numbers, one for each block that [`lanes`](super::parse::lanes) parses.
//!
//! They fill two vectors. The steps of a parse wait for one another, so the second vector is worked
//! on in time that would be lost.
// What needs AVX-512 itself is never called on other processors.
#![cfg_attr(not(target_arch = "x86_64"), allow(unused, unreachable_code, clippy::all))]

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64 as x86;
use std::mem::transmute;
use std::ops::{Add, BitAnd, BitOr, BitXor, Not, Shl, Shr, Sub};

use fearless_simd::prelude::*;
use fearless_simd::{Level, mask64x8, u64x2, u64x4, u64x8};

pub const LANES: usize = 16;
pub const CACHE_LINE_BITS: u64 = 512;
/// The lanes of one vector.
const HALF: usize = LANES / 2;

/// A [`Wide`] in memory.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Row(pub [u64; LANES]);

#[derive(Clone, Copy)]
pub struct Wide<S: Simd>(u64x8<S>, u64x8<S>);

/// A yes or no for each lane.
#[derive(Clone, Copy)]
pub struct Mask<S: Simd>(mask64x8<S>, mask64x8<S>);

impl<S: Simd> Wide<S> {
    #[inline(always)]
    pub fn splat(simd: S, value: u64) -> Self {
        Self(u64x8::splat(simd, value), u64x8::splat(simd, value))
    }

    #[inline(always)]
    pub fn load(simd: S, row: &Row) -> Self {
        Self(u64x8::from_slice(simd, &row.0[..HALF]), u64x8::from_slice(simd, &row.0[HALF..]))
    }

    #[inline(always)]
    pub fn row(self) -> Row {
        let mut row = Row::default();
        self.0.store_slice(&mut row.0[..HALF]);
        self.1.store_slice(&mut row.0[HALF..]);
        row
    }

    /// The 16 bytes at each of these offsets into `bytes`, as a low and a high word.
    ///
    /// Plain loads are as fast as the gather instruction, which some processors' microcode makes
    /// several times slower.
    #[inline(always)]
    pub fn gather(self, bytes: &[u8]) -> (Self, Self) {
        let past_last = (bytes.len() as u64 + 1).saturating_sub(size_of::<u128>() as u64);
        assert!(self.is_below(past_last).all());
        // The offsets' way through memory is cheaper than taking them out of the vectors one by one,
        // which the compiler would do. They are stored apart in fours, since Ice Lake is slow to hand
        // the upper half of a whole vector on to a load.
        let ((a, b), (c, d)) = (self.0.split(), self.1.split());
        let mut stored = [Apart(a), Apart(b), Apart(c), Apart(d)];
        let [a, b, c, d] = std::hint::black_box(&mut stored);
        // SAFETY: every offset has been found to have 16 bytes after it.
        let [a, b, c, d] = unsafe { [a.load(bytes), b.load(bytes), c.load(bytes), d.load(bytes)] };
        let (first, second) = (a.deinterleave(b), c.deinterleave(d));
        (Self(first.0, second.0), Self(first.1, second.1))
    }

    /// Each bit becomes the parity of the ones up to and with it.
    #[inline(always)]
    pub fn running_parity(self) -> Self {
        Self(running_parity(self.0), running_parity(self.1))
    }

    /// The zeros below the lowest one-bit, or 64.
    #[inline(always)]
    pub fn trailing_zeros(self) -> Self {
        ((self - 1) & !self).count_ones()
    }

    #[inline(always)]
    pub fn saturating_sub(self, other: impl Operand<S>) -> Self {
        self - self.min(other)
    }

    #[inline(always)]
    pub fn count_ones(self) -> Self {
        Self(self.0.count_ones(), self.1.count_ones())
    }

    /// The low `count` bits, which must be fewer than 64.
    #[inline(always)]
    pub fn low_bits(self, count: Self) -> Self {
        self & !(u64::MAX.widen(self) << count)
    }

    /// 64 bits from bit `count`, below 64, of the number whose upper word is `high`.
    #[inline(always)]
    pub fn shift_in(self, high: Self, count: Self) -> Self {
        self >> count | high << 1 << (count ^ 63)
    }

    #[inline(always)]
    pub fn min(self, other: impl Operand<S>) -> Self {
        let other = other.widen(self);
        Self(self.0.min(other.0), self.1.min(other.1))
    }

    #[inline(always)]
    pub fn is_below(self, other: impl Operand<S>) -> Mask<S> {
        let other = other.widen(self);
        Mask(self.0.simd_lt(other.0), self.1.simd_lt(other.1))
    }

    #[inline(always)]
    pub fn equals(self, other: impl Operand<S>) -> Mask<S> {
        let other = other.widen(self);
        Mask(self.0.simd_eq(other.0), self.1.simd_eq(other.1))
    }

    #[inline(always)]
    pub fn least(self) -> u64 {
        self.0.min(self.1).reduce_min()
    }

    #[inline(always)]
    pub fn most(self) -> u64 {
        self.0.max(self.1).reduce_max()
    }
}

#[inline(always)]
fn running_parity<S: Simd>(bits: u64x8<S>) -> u64x8<S> {
    match bits.token().level() {
        // SAFETY: the level proves AVX-512 with its carry-less multiplication, and any bits are valid words.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512(_) => unsafe {
            // A product with all ones, and no carries, adds up every shift. It takes one word of each pair.
            let words = transmute::<[u64; HALF], x86::__m512i>(bits.to_array());
            let ones = x86::_mm512_set1_epi64(-1);
            let even = x86::_mm512_clmulepi64_epi128::<0>(words, ones);
            let odd = x86::_mm512_clmulepi64_epi128::<1>(words, ones);
            let low_halves = x86::_mm512_unpacklo_epi64(even, odd);
            u64x8::load_array(bits.token(), transmute::<x86::__m512i, [u64; HALF]>(low_halves))
        },
        _ => unreachable!("only AVX-512 has lanes"),
    }
}

impl Row {
    /// Keeps the bits that `masks` name, and closes the gaps. No vector instruction does this.
    #[inline(always)]
    pub fn extract<S: Simd>(&mut self, simd: S, masks: &Self) {
        for (bits, &mask) in self.0.iter_mut().zip(&masks.0) {
            *bits = match simd.level() {
                // SAFETY: the level proves AVX-512, which comes with BMI2.
                #[cfg(target_arch = "x86_64")]
                Level::Avx512(_) => unsafe { x86::_pext_u64(*bits, mask) },
                _ => unreachable!("only AVX-512 has lanes"),
            };
        }
    }
}

/// Asks for the bit at position `at` of `bytes`, which need not have it, in the nearest cache. A
/// [`Wide::gather`] that missed that would hold up all sixteen lanes.
#[inline(always)]
pub fn prefetch(bytes: &[u8], at: u64) {
    let address = bytes.as_ptr().wrapping_add((at / 8) as usize);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
    unsafe {
        x86::_mm_prefetch::<{ x86::_MM_HINT_T0 }>(address.cast())
    };
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Four offsets, with a gap after them.
#[repr(align(64))]
struct Apart<S: Simd>(u64x4<S>);

impl<S: Simd> Apart<S> {
    /// The two words at each offset.
    ///
    /// # Safety
    /// `bytes` must have 16 from each offset on.
    #[inline(always)]
    unsafe fn load(&self, bytes: &[u8]) -> u64x8<S> {
        let mut pairs = [u64x2::splat(self.0.token(), 0); 4];
        for (pair, &offset) in pairs.iter_mut().zip(self.0.as_array()) {
            // SAFETY: the caller vouches for these bytes.
            let words = unsafe { bytes.as_ptr().add(offset as usize).cast::<[u64; 2]>().read_unaligned() };
            *pair = u64x2::load_array(self.0.token(), words);
        }
        let [a, b, c, d] = pairs;
        a.combine(b).combine(c.combine(d))
    }
}

impl<S: Simd> Mask<S> {
    /// `yes` in these lanes, and `no` in the others.
    #[inline(always)]
    pub fn select(self, yes: Wide<S>, no: impl Operand<S>) -> Wide<S> {
        let no = no.widen(yes);
        Wide(self.0.select(yes.0, no.0), self.1.select(yes.1, no.1))
    }

    #[inline(always)]
    pub fn any(self) -> bool {
        (self.0 | self.1).any_true()
    }

    #[inline(always)]
    pub fn all(self) -> bool {
        (self.0 & self.1).all_true()
    }

    /// A bit for each lane.
    #[inline(always)]
    pub fn bits(self) -> u64 {
        self.0.to_bitmask() | self.1.to_bitmask() << HALF
    }
}

/// A [`Wide`], or one number for all lanes.
pub trait Operand<S: Simd> {
    fn widen(self, like: Wide<S>) -> Wide<S>;
}

impl<S: Simd> Operand<S> for Wide<S> {
    #[inline(always)]
    fn widen(self, _: Self) -> Self {
        self
    }
}

impl<S: Simd> Operand<S> for u64 {
    #[inline(always)]
    fn widen(self, like: Wide<S>) -> Wide<S> {
        Wide::splat(like.0.token(), self)
    }
}

macro_rules! operators {
    (Wide: $($name:ident $method:ident),*) => {$(
        impl<S: Simd, T: Operand<S>> $name<T> for Wide<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: T) -> Self {
                let other = other.widen(self);
                Self(self.0.$method(other.0), self.1.$method(other.1))
            }
        }
    )*};
    (Mask: $($name:ident $method:ident),*) => {$(
        impl<S: Simd> $name for Mask<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0), self.1.$method(other.1))
            }
        }
    )*};
    (Not: $($type:ident),*) => {$(
        impl<S: Simd> Not for $type<S> {
            type Output = Self;

            #[inline(always)]
            fn not(self) -> Self {
                Self(!self.0, !self.1)
            }
        }
    )*};
}
operators!(Wide: Add add, Sub sub, BitAnd bitand, BitOr bitor, BitXor bitxor, Shl shl, Shr shr);
operators!(Mask: BitAnd bitand, BitOr bitor);
operators!(Not: Wide, Mask);
