//! The vector instructions that this processor has.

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

    /// The fastest level on this processor.
    pub fn best() -> Self {
        let most = if has_fast_pdep() { Self::Avx512 } else { Self::Portable };
        Self::ALL.into_iter().rfind(|&level| level <= most && level.is_supported()).unwrap_or(Self::Scalar)
    }
}

/// AMD and Hygon processors before Zen 3 take hundreds of cycles over `pdep` and `pext`.
fn has_fast_pdep() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::__cpuid;
        const ZEN_3: u32 = 0x19;
        let vendor = __cpuid(0).ebx.to_le_bytes();
        let signature = __cpuid(1).eax;
        let family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
        ![*b"Auth", *b"Hygo"].contains(&vendor) || family >= ZEN_3
    }
    #[cfg(not(target_arch = "x86_64"))]
    false
}
