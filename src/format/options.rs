//! What a user may ask for beside the mode.

use crate::Result;
use crate::error::refuse;

const TIGHT: u32 = 1;
const KEEP_SIGN: u32 = 2;

/// Choices that change what the encoder writes. None is on by default.
///
/// ```
/// let options = h5zfp::Options::default().tight().keep_sign();
/// assert!(options.tight && options.keep_sign);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// In accuracy mode, spend the whole tolerance. Files are about half the size, their bytes are
    /// not H5Z-ZFP's, and the root-mean-square error is about ten times as large.
    pub tight: bool,
    /// For floats in a lossy mode: a zero reads back as zero, and no value crosses zero.
    pub keep_sign: bool,
}

impl Options {
    /// Turns [`Self::tight`](#structfield.tight) on.
    #[must_use]
    pub fn tight(self) -> Self {
        Self { tight: true, ..self }
    }

    /// Turns [`Self::keep_sign`](#structfield.keep_sign) on.
    #[must_use]
    pub fn keep_sign(self) -> Self {
        Self { keep_sign: true, ..self }
    }

    /// Reads the flags of `h5zfp.h`.
    #[doc(hidden)]
    pub fn from_flags(flags: u32) -> Result<Self> {
        if flags & !(TIGHT | KEEP_SIGN) != 0 {
            refuse!("unknown ZFP options {flags:#x}; the flags are H5ZFP_TIGHT and H5ZFP_KEEP_SIGN");
        }
        Ok(Self { tight: flags & TIGHT != 0, keep_sign: flags & KEEP_SIGN != 0 })
    }

    #[doc(hidden)]
    pub fn flags(self) -> u32 {
        (u32::from(self.tight) * TIGHT) | (u32::from(self.keep_sign) * KEEP_SIGN)
    }
}
