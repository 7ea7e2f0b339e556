//! What is particular to x86-64.

use std::arch::asm;
use std::arch::x86_64::{
    __cpuid, _MM_HINT_T0, _MM_HINT_T1, _mm_prefetch, _mm512_clmulepi64_epi128, _mm512_set1_epi64,
    _mm512_unpacklo_epi64, _pdep_u64, _pext_u64,
};

use fearless_simd::{Avx2, Avx512, SimdInto, Sse4_2, u64x8};

use super::{Level, Vectors};

/// A value of the register MXCSR, which holds both the modes and the flags.
#[derive(Clone, Copy)]
pub(super) struct FloatState(u32);

impl FloatState {
    /// Round to nearest, keep subnormals, and mask all six traps. The flag for an inexact result is
    /// set, as in nearly every program, so that the register seldom needs its slow write.
    pub const STANDARD: Self = Self(0x1fa0);

    /// Gives the thread this state, and returns the one that it had.
    pub fn swap_in(self) -> Self {
        let mut old = 0u32;
        // SAFETY: the pointer is to a live `u32`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &mut old, options(nostack)) };
        if old != self.0 {
            // SAFETY: so is this one. The new state is the one that Rust assumes, or the one that the host had set.
            unsafe { asm!("ldmxcsr [{}]", in(reg) &self.0, options(nostack)) };
        }
        Self(old)
    }
}

/// The proof that the processor has `pdep` and `pext`.
#[derive(Clone, Copy)]
pub struct Bmi2(());

impl Bmi2 {
    /// `pdep`: deals the low `bits` to the places of the mask's ones.
    #[inline(always)]
    pub fn deposit(self, bits: u64, mask: u64) -> u64 {
        // SAFETY: only AVX2's and AVX-512's proofs give a `self`, and both levels include BMI2.
        unsafe { _pdep_u64(bits, mask) }
    }

    /// `pext`: packs the `bits` that lie under the mask's ones.
    #[inline(always)]
    pub fn extract(self, bits: u64, mask: u64) -> u64 {
        // SAFETY: `pext` needs only BMI2, which `self` proves.
        unsafe { _pext_u64(bits, mask) }
    }
}

impl Vectors for Sse4_2 {}

impl Vectors for Avx2 {
    #[inline(always)]
    fn bmi2(self) -> Option<Bmi2> {
        Some(Bmi2(()))
    }
}

impl Vectors for Avx512 {
    #[inline(always)]
    fn bmi2(self) -> Option<Bmi2> {
        Some(Bmi2(()))
    }

    #[inline(always)]
    fn running_parity(self, words: u64x8<Self>) -> u64x8<Self> {
        // SAFETY: the level proves AVX-512 with its carry-less multiplication.
        unsafe {
            // A product with all ones, and no carries, adds up every shift. It takes one word of each pair.
            let even = _mm512_clmulepi64_epi128::<0>(words.into(), _mm512_set1_epi64(-1));
            let odd = _mm512_clmulepi64_epi128::<1>(words.into(), _mm512_set1_epi64(-1));
            _mm512_unpacklo_epi64(even, odd).simd_into(self)
        }
    }
}

/// The highest level that would be a gain. AMD and Hygon processors before Zen 3 take hundreds of
/// cycles over `pdep` and `pext`.
pub(super) fn highest_useful_level() -> Level {
    const ZEN_3: u32 = 0x19;
    let vendor = __cpuid(0).ebx.to_le_bytes();
    let signature = __cpuid(1).eax;
    let family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
    let has_slow_pdep = [*b"Auth", *b"Hygo"].contains(&vendor) && family < ZEN_3;
    if has_slow_pdep { Level::Portable } else { Level::Avx512 }
}

/// Asks for the cache line at `address`, which need not be valid. It goes to the second level,
/// since rows that are a power of two apart would evict each other from the first.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) };
}

/// As [`prefetch`], into the first level.
#[inline(always)]
pub fn prefetch_nearest(address: *const u8) {
    // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) };
}
