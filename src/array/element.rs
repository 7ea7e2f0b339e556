//! The element types of the arrays that direct reads fill, and conversions to them. `kernels/convert.cuh` does the same.

use crate::format::{Packing, low_bits};

/// A type of number in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Element {
    Float32 = 1,
    Float64,
    Float16,
    BFloat16,
    Int8,
    UInt8,
    Int16,
    UInt16,
    Int32,
    UInt32,
    Int64,
    UInt64,
    /// This and the types after it are packed into bytes along the last axis, from the low bit up.
    Int4,
    UInt4,
    Int2,
    UInt2,
    UInt1,
}

use Element::*;

/// Each type with its name, bits, exponent bits and whether it has a sign.
const TABLE: [(Element, &str, u32, u32, bool); 17] = [
    (Float32, "float32", 32, 8, true),
    (Float64, "float64", 64, 11, true),
    (Float16, "float16", 16, 5, true),
    (BFloat16, "bfloat16", 16, 8, true),
    (Int8, "int8", 8, 0, true),
    (UInt8, "uint8", 8, 0, false),
    (Int16, "int16", 16, 0, true),
    (UInt16, "uint16", 16, 0, false),
    (Int32, "int32", 32, 0, true),
    (UInt32, "uint32", 32, 0, false),
    (Int64, "int64", 64, 0, true),
    (UInt64, "uint64", 64, 0, false),
    (Int4, "int4", 4, 0, true),
    (UInt4, "uint4", 4, 0, false),
    (Int2, "int2", 2, 0, true),
    (UInt2, "uint2", 2, 0, false),
    (UInt1, "uint1", 1, 0, false),
];

impl Element {
    pub fn all() -> impl Iterator<Item = Self> {
        TABLE.iter().map(|row| row.0)
    }

    pub const fn name(self) -> &'static str {
        TABLE[self as usize - 1].1
    }

    pub const fn bits(self) -> u32 {
        TABLE[self as usize - 1].2
    }

    /// The bytes that one element takes alone.
    pub const fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    /// 0 for integers.
    pub const fn exponent_bits(self) -> u32 {
        TABLE[self as usize - 1].3
    }

    pub const fn is_signed(self) -> bool {
        TABLE[self as usize - 1].4
    }

    pub const fn is_float(self) -> bool {
        self.exponent_bits() > 0
    }

    pub fn packing(self) -> Option<Packing> {
        Packing::ALL.into_iter().find(|packing| packing.bits() == self.bits() as usize)
    }

    /// Converts an element's bits to those of type `to`, of the same kind. Floats round to nearest; integers saturate.
    #[inline(always)]
    pub fn convert(self, value: u64, to: Self) -> u64 {
        match (self, to) {
            _ if self == to => value,
            _ if self.is_float() => self.convert_float(value, to),
            _ => {
                let (spare, most) = (64 - self.bits(), low_bits(to.bits()) >> u32::from(to.is_signed()));
                let signed = (value << spare) as i64 >> spare;
                match self.is_signed() && signed < 0 {
                    false => value.min(most),
                    true if to.is_signed() => signed.max(!most as i64) as u64 & low_bits(to.bits()),
                    true => 0,
                }
            }
        }
    }

    /// One rounding for every pair of formats: going from float64 to float16 through float32 would round twice.
    #[inline(always)]
    fn convert_float(self, value: u64, to: Self) -> u64 {
        let [old_fraction, new_fraction] = [self, to].map(|format| format.bits() - 1 - format.exponent_bits());
        let [old_bias, new_bias] = [self, to].map(|format| low_bits(format.exponent_bits() - 1) as i32);
        let (sign, infinity) =
            (value >> (self.bits() - 1) << (to.bits() - 1), low_bits(to.exponent_bits()) << new_fraction);
        let (stored, fraction) = (value >> old_fraction & low_bits(self.exponent_bits()), value << (64 - old_fraction));
        if stored == low_bits(self.exponent_bits()) {
            return sign | infinity | if fraction == 0 { 0 } else { (fraction | 1 << 63) >> (64 - new_fraction) };
        }
        // The significand, with its leading one at bit 62 once it is raised.
        let digits = fraction >> 2 | u64::from(stored > 0) << 62;
        let raise = digits.leading_zeros() - 1;
        let exponent = stored.max(1) as i32 - raise as i32 - old_bias + new_bias;
        let dropped = 62 - new_fraction + (1 - exponent).max(0) as u32;
        if digits == 0 || dropped > 63 {
            return sign;
        }
        let normal = digits << raise;
        let rounded = (normal + (1 << (dropped - 1)) - 1 + (normal >> dropped & 1)) >> dropped;
        sign | ((((exponent - 1).max(0) as u64) << new_fraction) + rounded).min(infinity)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_round_as_the_processor_does() {
        let mut rng = oracle::cases::Rng::with_seed(0);
        for _ in 0..200_000 {
            let near_f32_range = rng.u64(860 << 52..1160 << 52) & u64::MAX << rng.u8(..52) | rng.u64(..2) << 63;
            let bits = if rng.bool() { rng.u64(..) } else { near_f32_range };
            assert_eq!(Float64.convert(bits, Float32), (f64::from_bits(bits) as f32).to_bits().into(), "{bits:x}");
            let bits = rng.u32(..) >> rng.u8(..12);
            assert_eq!(Float32.convert(bits.into(), Float64), f64::from(f32::from_bits(bits)).to_bits(), "{bits:x}");
        }
    }

    #[test]
    fn integers_saturate() {
        let minus = |value: i32| u64::from(-value as u32);
        assert_eq!([minus(9), minus(3), 7, 8].map(|value| Int32.convert(value, Int4)), [8, 13, 7, 7]);
        assert_eq!([minus(1), 0, 1, 900].map(|value| Int32.convert(value, UInt1)), [0, 0, 1, 1]);
        assert_eq!(UInt64.convert(u64::MAX, Int16), 32767);
    }
}
