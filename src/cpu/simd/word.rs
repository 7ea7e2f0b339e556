//! The two widths of value, and their vectors.

use bytemuck::Pod;
use fearless_simd::prelude::*;

use crate::format::{Scalar, power_of_two};

/// The most lanes that any vector has: 32-bit cells in AVX-512.
pub const MOST_LANES: usize = 16;

/// A yes or a no for each lane of a vector.
pub type Mask<S, W> = <<W as Word>::Vector<S> as SimdBase<S>>::Mask;

/// A 32- or 64-bit cell. Floats are carried as their bits.
pub trait Word: Pod + Into<i64> + SimdIntElement {
    /// The float type of this width.
    const FLOAT: Scalar;
    const WIDTH: u32 = Self::FLOAT.bits();
    /// The bits of a float but its sign.
    const MAGNITUDE: u64 = (1 << (Self::WIDTH - 1)) - 1;
    /// How far up a float's exponent lies.
    const FRACTION: u32 = Self::FLOAT.mantissa_digits() - 1;
    /// A stored exponent for lanes whose scale does not matter. Any above `WIDTH` would do, since
    /// those keep [`Self::scales`] on its fast path.
    const ORDINARY_EXPONENT: u64 = 127;

    type Vector<S: Simd>: SimdInt<S, Element = Self>;

    /// The low bits of `bits`.
    fn from_bits(bits: u64) -> Self;

    /// Its bits, with zeros above.
    #[inline(always)]
    fn bits(self) -> u64 {
        Self::FLOAT.wrap(self.into())
    }

    #[inline(always)]
    fn splat<S: Simd>(simd: S, bits: u64) -> Self::Vector<S> {
        Self::Vector::<S>::simd_from(simd, Self::from_bits(bits))
    }

    /// 2 to the power of `exponents`, which must give normal floats.
    #[inline(always)]
    fn powers<S: Simd>(exponents: Self::Vector<S>) -> Self::Vector<S> {
        (exponents + Self::from_bits(Self::FLOAT.exponent_bias() as u64)) << Self::FRACTION
    }

    /// The factor from a block's integers to its floats, for each of the `biased` exponents.
    #[inline(always)]
    fn scales<S: Simd>(biased: Self::Vector<S>) -> Self::Vector<S> {
        // It is 2 to the power of the exponent less WIDTH - 2, and nearly always a normal float.
        let simd = biased.token();
        let is_normal = biased.simd_gt(Self::splat(simd, Self::WIDTH.into()));
        let direct = (biased - Self::from_bits((Self::WIDTH - 2).into())) << Self::FRACTION;
        if is_normal.all_true() {
            return direct;
        }
        // A product of two normal floats reaches the subnormals, and zero, as `ldexp` does.
        let upper = (biased + Self::from_bits(1)) << Self::FRACTION;
        let lower = Self::splat(simd, Self::FLOAT.nearest(power_of_two(1 - Self::WIDTH as i32)));
        is_normal.select(direct, Self::multiply::<S>(upper, lower))
    }

    /// Shifts zeros in from the top.
    fn shift_down<S: Simd>(bits: Self::Vector<S>, count: u32) -> Self::Vector<S>;
    /// Multiplies floats.
    fn multiply<S: Simd>(a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    /// Subtracts floats.
    fn subtract<S: Simd>(a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    /// Adds floats.
    fn plus<S: Simd>(a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    /// Divides floats.
    fn divide<S: Simd>(a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    /// Compares floats.
    fn is_below<S: Simd>(a: Self::Vector<S>, b: Self::Vector<S>) -> Mask<S, Self>;
    /// The floats that are not NaN.
    fn is_number<S: Simd>(floats: Self::Vector<S>) -> Mask<S, Self>;
    /// Rounds integers to floats.
    fn to_floats<S: Simd>(integers: Self::Vector<S>) -> Self::Vector<S>;
    /// Truncates floats below 2^(WIDTH - 2) to integers. Others give anything.
    fn to_integers<S: Simd>(floats: Self::Vector<S>) -> Self::Vector<S>;
}

macro_rules! word {
    ($word:ty, $float:expr, $ints:ident, $floats:ident) => {
        impl Word for $word {
            const FLOAT: Scalar = $float;
            type Vector<S: Simd> = S::$ints;

            #[inline(always)]
            fn from_bits(bits: u64) -> Self {
                bits as Self
            }

            #[inline(always)]
            fn shift_down<S: Simd>(bits: S::$ints, count: u32) -> S::$ints {
                (bits.cast_unsigned() >> count).cast_signed()
            }

            #[inline(always)]
            fn multiply<S: Simd>(a: S::$ints, b: S::$ints) -> S::$ints {
                (a.bitcast::<S::$floats>() * b.bitcast::<S::$floats>()).bitcast()
            }

            #[inline(always)]
            fn subtract<S: Simd>(a: S::$ints, b: S::$ints) -> S::$ints {
                (a.bitcast::<S::$floats>() - b.bitcast::<S::$floats>()).bitcast()
            }

            #[inline(always)]
            fn plus<S: Simd>(a: S::$ints, b: S::$ints) -> S::$ints {
                (a.bitcast::<S::$floats>() + b.bitcast::<S::$floats>()).bitcast()
            }

            #[inline(always)]
            fn divide<S: Simd>(a: S::$ints, b: S::$ints) -> S::$ints {
                (a.bitcast::<S::$floats>() / b.bitcast::<S::$floats>()).bitcast()
            }

            #[inline(always)]
            fn is_below<S: Simd>(a: S::$ints, b: S::$ints) -> Mask<S, Self> {
                a.bitcast::<S::$floats>().simd_lt(b.bitcast::<S::$floats>())
            }

            #[inline(always)]
            fn is_number<S: Simd>(floats: S::$ints) -> Mask<S, Self> {
                floats.bitcast::<S::$floats>().simd_eq(floats.bitcast::<S::$floats>())
            }

            #[inline(always)]
            fn to_floats<S: Simd>(integers: S::$ints) -> S::$ints {
                integers.to_float::<S::$floats>().bitcast()
            }

            #[inline(always)]
            fn to_integers<S: Simd>(floats: S::$ints) -> S::$ints {
                floats.bitcast::<S::$floats>().to_int()
            }
        }
    };
}
word!(i32, Scalar::F32, i32s, f32s);
word!(i64, Scalar::F64, i64s, f64s);
