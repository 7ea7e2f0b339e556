//! What is particular to 64-bit Arm.

use std::arch::asm;

use super::{Level, Vectors};

/// The values of the registers FPCR and FPSR.
#[derive(Clone, Copy)]
pub(super) struct FloatState {
    modes: u64,
    flags: u64,
}

impl FloatState {
    /// Round to nearest, keep subnormals and NaNs' payloads, and trap nothing.
    pub const STANDARD: Self = Self { modes: 0, flags: 0 };

    /// Gives the thread this state, and returns the one that it had.
    pub fn swap_in(self) -> Self {
        let (modes, flags);
        // SAFETY: any program may use these registers. The new state is the one that Rust assumes,
        // or the one that the host had set.
        unsafe {
            asm!(
                "mrs {old_modes}, fpcr",
                "mrs {old_flags}, fpsr",
                "msr fpcr, {new_modes}",
                "msr fpsr, {new_flags}",
                old_modes = out(reg) modes,
                old_flags = out(reg) flags,
                new_modes = in(reg) self.modes,
                new_flags = in(reg) self.flags,
                options(nostack),
            );
        }
        Self { modes, flags }
    }
}

/// The proof of x86's `pdep` and `pext`, which cannot be had here.
#[derive(Clone, Copy)]
pub enum Bmi2 {}

impl Bmi2 {
    pub fn deposit(self, _bits: u64, _mask: u64) -> u64 {
        match self {}
    }

    pub fn extract(self, _bits: u64, _mask: u64) -> u64 {
        match self {}
    }
}

impl Vectors for fearless_simd::Neon {}

pub(super) fn highest_useful_level() -> Level {
    Level::Portable
}

/// Asks for the cache line at `address`, which need not be valid, in the second level.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    // SAFETY: a prefetch changes nothing, and never faults.
    unsafe { asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, preserves_flags, readonly)) };
}

pub use prefetch as prefetch_nearest;
