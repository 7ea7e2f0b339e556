//! The arithmetic that stand-ins are made with, and its form for a single block.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Not, Sub};

use super::invent;
use crate::codec::stand_in_range;
use crate::format::trailer::Marks;
use crate::format::{Header, Scalar};

/// A float as wide as the cells, or a vector with one for each of several blocks. Every operation
/// is rounded on its own, as IEEE 754 defines it, so all forms give the same bits.
pub trait Reals: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> {
    type Mask: Copy + BitAnd<Output = Self::Mask> + BitOr<Output = Self::Mask> + Not<Output = Self::Mask>;

    /// The nearest to `value`, in the form that `self` has.
    fn constant(self, value: f64) -> Self;
    fn is_below(self, other: Self) -> Self::Mask;
    fn is_number(self) -> Self::Mask;
    fn choose(mask: Self::Mask, if_set: Self, otherwise: Self) -> Self;
    fn any(mask: Self::Mask) -> bool;

    /// This, unless it is NaN.
    #[inline(always)]
    fn or(self, other: Self) -> Self {
        Self::choose(self.is_number(), self, other)
    }

    /// The lesser, and `most` for NaN.
    #[inline(always)]
    fn at_most(self, most: Self) -> Self {
        Self::choose(self.is_below(most), self, most)
    }

    /// The greater, and `least` for NaN.
    #[inline(always)]
    fn at_least(self, least: Self) -> Self {
        Self::choose(least.is_below(self), self, least)
    }

    #[inline(always)]
    fn times(self, factor: f64) -> Self {
        self * self.constant(factor)
    }
}

macro_rules! reals {
    ($($float:ty),*) => {$(
        impl Reals for $float {
            type Mask = bool;

            fn constant(self, value: f64) -> Self {
                value as Self
            }

            fn is_below(self, other: Self) -> bool {
                self < other
            }

            fn is_number(self) -> bool {
                !self.is_nan()
            }

            fn choose(mask: bool, if_set: Self, otherwise: Self) -> Self {
                if mask { if_set } else { otherwise }
            }

            fn any(mask: bool) -> bool {
                mask
            }
        }
    )*};
}
reals!(f32, f64);

/// Replaces the `hidden` cells of one block by stand-ins.
pub fn replace(header: &Header, cells: &mut [u64], hidden: &Marks) {
    let block = Block { header, cells, hidden };
    match header.scalar {
        Scalar::F32 => block.replace(|cell| f32::from_bits(cell as u32), |real| real.to_bits().into()),
        Scalar::F64 => block.replace(f64::from_bits, f64::to_bits),
        Scalar::I32 => block.replace(|cell| cell as i32 as f32, |real| (real as i32).cast_unsigned().into()),
        Scalar::I64 => block.replace(|cell| cell as i64 as f64, |real| (real as i64).cast_unsigned()),
    }
}

struct Block<'a> {
    header: &'a Header,
    cells: &'a mut [u64],
    hidden: &'a Marks,
}

impl Block<'_> {
    fn replace<R: Reals>(self, to_real: fn(u64) -> R, to_cell: fn(R) -> u64) {
        match self.cells.len() {
            4 => self.replace_sized::<R, 4>(to_real, to_cell),
            16 => self.replace_sized::<R, 16>(to_real, to_cell),
            64 => self.replace_sized::<R, 64>(to_real, to_cell),
            _ => self.replace_sized::<R, 256>(to_real, to_cell),
        }
    }

    fn replace_sized<R: Reals, const N: usize>(self, to_real: fn(u64) -> R, to_cell: fn(R) -> u64) {
        let nan = to_real(0).constant(f64::NAN);
        let mut values: [R; N] =
            std::array::from_fn(|place| if self.hidden.has(place) { nan } else { to_real(self.cells[place]) });
        invent(&mut values, &mut [[nan; N]; 4], stand_in_range(self.header));
        self.hidden.places().for_each(|place| self.cells[place] = to_cell(values[place]));
    }
}
