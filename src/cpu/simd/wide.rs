//! One 64-bit number for each block that [`lanes`](super::parse::lanes) parses.
//!
//! They fill two vectors. The steps of a parse wait for one another, so the second vector is worked
//! on in time that would be lost.

use std::mem::MaybeUninit;
use std::ops::{Add, BitAnd, BitOr, BitXor, Not, Shl, Shr, Sub};

use fearless_simd::prelude::*;
use fearless_simd::u64x2;

use super::isa::Isa;

/// The most lanes that any level has.
pub const LANES: usize = 16;
pub const CACHE_LINE_BITS: u64 = 512;

/// A [`Wide`] in memory, at its start.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Row(pub [u64; LANES]);

#[derive(Clone, Copy)]
pub struct Wide<S: Isa>(S::u64s, S::u64s);

/// A yes or no for each lane.
#[derive(Clone, Copy)]
pub struct Mask<S: Isa>(S::mask64s, S::mask64s);

/// Four offsets, with a gap after them.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Apart([u64; 4]);

impl<S: Isa> Wide<S> {
    /// The lanes of one vector.
    const HALF: usize = S::u64s::LEN;
    pub const LANES: usize = 2 * Self::HALF;

    #[inline(always)]
    pub fn splat(simd: S, value: u64) -> Self {
        Self(S::u64s::splat(simd, value), S::u64s::splat(simd, value))
    }

    #[inline(always)]
    pub fn load(simd: S, row: &Row) -> Self {
        let (first, second) = row.0[..Self::LANES].split_at(Self::HALF);
        Self(S::u64s::from_slice(simd, first), S::u64s::from_slice(simd, second))
    }

    #[inline(always)]
    pub fn store(self, row: &mut Row) {
        let (first, second) = row.0[..Self::LANES].split_at_mut(Self::HALF);
        self.0.store_slice(first);
        self.1.store_slice(second);
    }

    #[inline(always)]
    pub fn row(self) -> Row {
        let mut row = Row::default();
        self.store(&mut row);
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
        // `black_box` forces the offsets through the stack. Without it LLVM extracts each lane on its own, which is
        // slower. They are stored in fours, since Ice Lake is slow to hand the upper half of a whole vector to a load.
        let (row, mut stored) = (self.row(), [MaybeUninit::<Apart>::uninit(); LANES / 4]);
        for (place, &four) in stored.iter_mut().zip(row.0[..Self::LANES].as_chunks().0) {
            place.write(Apart(four));
        }
        let (stored, simd) = (std::hint::black_box(&mut stored), self.0.token());
        let mut pairs = [S::u64s::splat(simd, 0); 4];
        for (number, vector) in pairs.iter_mut().enumerate() {
            let mut blocks = [u64x2::splat(simd, 0); LANES / 4];
            for (block, lane) in blocks[..Self::HALF / 2].iter_mut().zip(number * Self::HALF / 2..) {
                // SAFETY: every lane's offset has been stored, and has been found to have 16 bytes after it.
                *block = u64x2::load_array(simd, unsafe {
                    let offset = stored[lane / 4].assume_init_ref().0[lane % 4];
                    bytes.as_ptr().add(offset as usize).cast::<[u64; 2]>().read_unaligned()
                });
            }
            let [a, b, c, d] = blocks;
            *vector = S::u64s::from_slice(simd, &a.combine(b).combine(c.combine(d)).as_slice()[..Self::HALF]);
        }
        let (first, second) = (pairs[0].deinterleave(pairs[1]), pairs[2].deinterleave(pairs[3]));
        (Self(first.0, second.0), Self(first.1, second.1))
    }

    /// Each bit becomes the parity of the ones up to and with it.
    #[inline(always)]
    pub fn running_parity(self) -> Self {
        Self(self.0.token().running_parity(self.0), self.0.token().running_parity(self.1))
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

impl Row {
    /// Keeps the bits that `masks` name, and closes the gaps. No vector instruction does this.
    #[inline(always)]
    pub fn extract<S: Isa>(&mut self, simd: S, masks: &Self) {
        for (bits, &mask) in self.0[..Wide::<S>::LANES].iter_mut().zip(&masks.0) {
            *bits = simd.extract(*bits, mask);
        }
    }
}

/// Asks for the bit at position `at` of `bytes`, which need not have it, in the nearest cache. A
/// [`Wide::gather`] that missed that would hold up all lanes.
#[inline(always)]
pub fn prefetch(bytes: &[u8], at: u64) {
    crate::platform::prefetch_nearest(bytes.as_ptr().wrapping_add((at / 8) as usize));
}

impl<S: Isa> Mask<S> {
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
        self.0.to_bitmask() | self.1.to_bitmask() << Wide::<S>::HALF
    }
}

/// A [`Wide`], or one number for all lanes.
pub trait Operand<S: Isa> {
    fn widen(self, like: Wide<S>) -> Wide<S>;
}

impl<S: Isa> Operand<S> for Wide<S> {
    #[inline(always)]
    fn widen(self, _: Self) -> Self {
        self
    }
}

impl<S: Isa> Operand<S> for u64 {
    #[inline(always)]
    fn widen(self, like: Wide<S>) -> Wide<S> {
        Wide::splat(like.0.token(), self)
    }
}

macro_rules! operators {
    (Wide: $($name:ident $method:ident),*) => {$(
        impl<S: Isa, T: Operand<S>> $name<T> for Wide<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: T) -> Self {
                let other = other.widen(self);
                Self(self.0.$method(other.0), self.1.$method(other.1))
            }
        }
    )*};
    (Mask: $($name:ident $method:ident),*) => {$(
        impl<S: Isa> $name for Mask<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0), self.1.$method(other.1))
            }
        }
    )*};
    (Not: $($type:ident),*) => {$(
        impl<S: Isa> Not for $type<S> {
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
