//! The vector instructions that this processor has.

use super::processor::{Bmi2, highest_useful_level};

/// How the CPU codec runs. Every level gives the same bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// The reference codec.
    Scalar,
    /// 128-bit vectors (SSE4.2 or Neon), and no `pdep`.
    Portable,
    Avx2,
    Avx512,
}

/// The proof that the processor has one of the vector levels.
pub trait Vectors: fearless_simd::Simd {
    /// `pdep` and `pext`, if this level has them. The answer is a constant, so asking costs nothing.
    #[inline(always)]
    fn bmi2(self) -> Option<Bmi2> {
        None
    }

    /// Each bit becomes the parity of its word's ones up to and with it.
    #[inline(always)]
    fn running_parity(self, mut words: Self::u64s) -> Self::u64s {
        for shift in [1u32, 2, 4, 8, 16, 32] {
            words ^= words << shift;
        }
        words
    }
}

/// Evaluates `$body` with the proof that the processor has `$level`, or `$otherwise` for the scalar
/// level.
macro_rules! with_isa {
    ($level:expr, $simd:ident => $body:expr, else $otherwise:expr) => {{
        let found = fearless_simd::Level::new();
        match $level {
            #[cfg(target_arch = "x86_64")]
            $crate::platform::Level::Avx512 if let Some($simd) = found.as_avx512() => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::platform::Level::Avx2 if let Some($simd) = found.as_avx2() => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::platform::Level::Portable if let Some($simd) = found.as_sse4_2() => $body,
            #[cfg(target_arch = "aarch64")]
            $crate::platform::Level::Portable if let Some($simd) = found.as_neon() => $body,
            _ => $otherwise,
        }
    }};
}
pub(crate) use with_isa;

impl Level {
    pub const ALL: [Self; 4] = [Self::Scalar, Self::Portable, Self::Avx2, Self::Avx512];

    pub fn name(self) -> &'static str {
        ["scalar", "portable", "avx2", "avx512"][self as usize]
    }

    pub fn is_supported(self) -> bool {
        with_isa!(self, _simd => true, else self == Self::Scalar)
    }

    /// Runs plain loops, compiled for this level as far as they are inlined.
    pub(crate) fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        with_isa!(self, simd => fearless_simd::Simd::vectorize(simd, work), else work())
    }

    /// The fastest level on this processor.
    pub fn best() -> Self {
        let most = highest_useful_level();
        Self::ALL.into_iter().rfind(|&level| level <= most && level.is_supported()).unwrap_or(Self::Scalar)
    }
}
