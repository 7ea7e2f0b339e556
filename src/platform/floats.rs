//! The thread's floating-point state.

use super::processor::FloatState;

/// While it lives, this thread rounds to nearest, keeps subnormals and traps nothing.
///
/// Programs built with `-ffast-math`, `-ffpe-trap` or Intel's compilers change those, which would
/// change our results or end the program. Threads that start meanwhile inherit the state.
pub struct StandardFloats(FloatState);

impl StandardFloats {
    pub fn enter() -> Self {
        Self(FloatState::STANDARD.swap_in())
    }
}

impl Drop for StandardFloats {
    fn drop(&mut self) {
        self.0.swap_in();
    }
}
