//! The bit tricks of plane coding, with and without `pdep` and `pext`.

use crate::format::{low_bits, ones};
use crate::platform::Vectors;

const EVERY_OTHER: u64 = 0x5555_5555_5555_5555;

/// An instruction set, with the three operations on runs of bits that plane coding comes down to.
///
/// In a plane's code the one-bits take turns: a group test, then the coefficient that ends its run.
pub trait Isa: Vectors {
    /// The second, fourth, sixth... one-bit of `code`: the coefficients.
    #[inline(always)]
    fn even_ones(self, code: u64) -> u64 {
        if let Some(bmi2) = self.bmi2() {
            // Deals 0, 1, 0, 1... to the one-bits of the code.
            return bmi2.deposit(!EVERY_OTHER, code);
        }
        // Each bit becomes the parity of the ones up to and with it.
        let mut parity = code;
        for shift in [1, 2, 4, 8, 16, 32] {
            parity ^= parity << shift;
        }
        code & !parity
    }

    /// `found`, the first few [`Self::even_ones`] of `code`, as they lie once the group tests are
    /// taken out. The nth has n tests before it.
    #[inline(always)]
    fn drop_tests(self, found: u64, code: u64) -> u64 {
        if let Some(bmi2) = self.bmi2() {
            // Keeps the coefficients and the zeros, and so drops the other ones.
            return bmi2.extract(found, found | !code);
        }
        ones(found).zip(1..).fold(0, |plane, (bit, tests)| plane | 1 << (bit - tests))
    }

    /// The `bits` that lie under the mask's ones, with no gaps.
    #[inline(always)]
    fn extract(self, bits: u64, mask: u64) -> u64 {
        if let Some(bmi2) = self.bmi2() {
            return bmi2.extract(bits, mask);
        }
        ones(bits & mask).fold(0, |packed, bit| packed | 1 << (mask & low_bits(bit as u32)).count_ones())
    }

    /// The low 32 bits of `plane` with a group test after each one-bit: every `1` becomes `11`.
    #[inline(always)]
    fn add_tests(self, plane: u64) -> u64 {
        if let Some(bmi2) = self.bmi2() {
            // Doubles every bit, and then drops the copies of the zeros.
            let spread = bmi2.deposit(plane, EVERY_OTHER);
            return bmi2.extract(spread * 0b11, EVERY_OTHER | spread << 1);
        }
        ones(plane).zip(0..).fold(0, |code, (bit, tests)| code | 0b11 << (bit + tests))
    }
}

impl<V: Vectors> Isa for V {}
