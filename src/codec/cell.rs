//! A cell's bits as a word of its own width, for plain loops that the compiler vectorises.

use std::ops::{BitAnd, BitOr, BitXor, Not};

use bytemuck::Pod;

pub trait Cell:
    Pod + Ord + Into<u64> + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self> + Not<Output = Self>
{
    const ZERO: Self;
    const SIGN: Self;

    fn low_bits(bits: u64) -> Self;
    fn swap_bytes(self) -> Self;
    /// Takes both words as floats, and gives `self + other - other`, each step rounded.
    fn there_and_back(self, other: Self) -> Self;

    /// A float without its sign. Such bits rise with the float's size.
    #[inline(always)]
    fn magnitude(self) -> Self {
        self & !Self::SIGN
    }

    /// Bits that rise with the cell's value, as a float or as a signed integer.
    #[inline(always)]
    fn rank(self, is_float: bool) -> Self {
        if is_float & (self >= Self::SIGN) { !self } else { self ^ Self::SIGN }
    }

    /// The cell that has this [`Self::rank`].
    fn of_rank(self, is_float: bool) -> Self {
        if is_float && self < Self::SIGN { !self } else { self ^ Self::SIGN }
    }
}

macro_rules! cell {
    ($($word:ty: $float:ty),*) => {$(
        impl Cell for $word {
            const ZERO: Self = 0;
            const SIGN: Self = 1 << (Self::BITS - 1);

            #[inline(always)]
            fn low_bits(bits: u64) -> Self {
                bits as Self
            }

            #[inline(always)]
            fn swap_bytes(self) -> Self {
                self.swap_bytes()
            }

            #[inline(always)]
            fn there_and_back(self, other: Self) -> Self {
                let other = <$float>::from_bits(other);
                (<$float>::from_bits(self) + other - other).to_bits()
            }
        }
    )*};
}
cell!(u32: f32, u64: f64);
