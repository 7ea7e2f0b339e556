//! The instruction sets that the fast codec is compiled for, and the bit tricks that differ by set.

use fearless_simd::Simd;

use crate::format::ones;

/// The three operations on runs of bits that plane coding comes down to, in their portable form.
///
/// In a plane's code the one-bits take turns: a group test, then the coefficient that ends its run.
pub trait Isa: Simd {
    /// The second, fourth, sixth... one-bit of `code`: the coefficients.
    #[inline(always)]
    fn even_ones(self, code: u64) -> u64 {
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
    fn drop_tests(self, found: u64, _code: u64) -> u64 {
        ones(found).zip(1..).fold(0, |plane, (bit, tests)| plane | 1 << (bit - tests))
    }

    /// The low 32 bits of `plane` with a group test after each one-bit: every `1` becomes `11`.
    #[inline(always)]
    fn add_tests(self, plane: u64) -> u64 {
        ones(plane).zip(0..).fold(0, |code, (bit, tests)| code | 0b11 << (bit + tests))
    }
}

#[cfg(target_arch = "aarch64")]
impl Isa for fearless_simd::Neon {}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{_pdep_u64, _pext_u64};

    use fearless_simd::{Avx2, Avx512, Sse4_2};

    const EVERY_OTHER: u64 = 0x5555_5555_5555_5555;

    impl super::Isa for Sse4_2 {}

    macro_rules! with_bmi2 {
        ($($token:ty),*) => {$(
            impl super::Isa for $token {
                #[inline(always)]
                fn even_ones(self, code: u64) -> u64 {
                    // `pdep` deals 0, 1, 0, 1... to the one-bits of the code.
                    // SAFETY: `self` proves AVX2 or AVX-512, and both of those levels include BMI2.
                    unsafe { _pdep_u64(!EVERY_OTHER, code) }
                }

                #[inline(always)]
                fn drop_tests(self, found: u64, code: u64) -> u64 {
                    // `pext` keeps the coefficients and the zeros, and so drops the other ones.
                    // SAFETY: `pext` needs only BMI2, which the level that `self` proves has.
                    unsafe { _pext_u64(found, found | !code) }
                }

                #[inline(always)]
                fn add_tests(self, plane: u64) -> u64 {
                    // `pdep` doubles every bit, and `pext` drops the copies of the zeros.
                    // SAFETY: both need only BMI2, which the level that `self` proves has.
                    unsafe {
                        let spread = _pdep_u64(plane, EVERY_OTHER);
                        _pext_u64(spread * 0b11, EVERY_OTHER | spread << 1)
                    }
                }
            }
        )*};
    }
    with_bmi2!(Avx2, Avx512);
}
