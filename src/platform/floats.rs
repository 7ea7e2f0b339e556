//! The thread's floating-point state.

/// Round to nearest, keep subnormals, and mask all six traps.
const STANDARD: u32 = 0x1f80;

/// While it lives, this thread rounds to nearest, keeps subnormals and traps nothing.
///
/// Programs built with `-ffast-math`, `-ffpe-trap` or Intel's compilers change those, which would
/// change our results or end the program. Threads that start meanwhile inherit the state.
pub struct StandardFloats(u32);

impl StandardFloats {
    pub fn enter() -> Self {
        Self(swap_control(STANDARD))
    }
}

impl Drop for StandardFloats {
    fn drop(&mut self) {
        swap_control(self.0);
    }
}

#[cfg(target_arch = "x86_64")]
fn swap_control(new: u32) -> u32 {
    let mut old = 0u32;
    // SAFETY: both pointers are to live `u32`s. The new state is the one that Rust assumes, or the
    // one that the host had set.
    unsafe { std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut old, in(reg) &new, options(nostack)) };
    old
}

#[cfg(not(target_arch = "x86_64"))]
fn swap_control(new: u32) -> u32 {
    new
}
