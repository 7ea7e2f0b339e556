//! What a user may ask for beside the mode.

use crate::Result;
use crate::error::refuse;

const TIGHT: u32 = 1;
const KEEP_SIGN: u32 = 2;
const QUANTIZE: u32 = 4;
const NO_QUANTIZE: u32 = 8;

/// Choices that change what the encoder writes.
///
/// ```
/// let options = h5zfp::Options::default().tight().keep_sign();
/// assert!(options.tight && options.keep_sign);
/// assert_eq!(h5zfp::Options::default().quantize(false).quantize, Some(false));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// In accuracy mode, spend the whole tolerance. Files are about half the size, their bytes are
    /// not H5Z-ZFP's, and the root-mean-square error is about ten times as large.
    pub tight: bool,
    /// For floats in a lossy mode: a zero reads back as zero, and no value crosses zero.
    pub keep_sign: bool,
    /// In accuracy mode, round floats to a grid and store the result exactly, in place of ZFP's
    /// transform. With `None`, a dataset is quantized if it declares a missing value and is not tight.
    pub quantize: Option<bool>,
}

impl Options {
    /// Every bit that [`Self::flags`] may set.
    pub(super) const FLAGS: u32 = TIGHT | KEEP_SIGN | QUANTIZE | NO_QUANTIZE;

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

    /// Sets [`Self::quantize`](#structfield.quantize), whether or not the dataset declares a missing value.
    #[must_use]
    pub fn quantize(self, quantize: bool) -> Self {
        Self { quantize: Some(quantize), ..self }
    }

    /// Whether the dataset's hints must record one of the options.
    pub(crate) fn need_hints(self) -> bool {
        self.tight || self.keep_sign || self.quantize == Some(true)
    }

    /// Reads the flags of `h5zfp.h`.
    #[doc(hidden)]
    pub fn from_flags(flags: u32) -> Result<Self> {
        if flags & !Self::FLAGS != 0 {
            refuse!(
                "unknown ZFP options {flags:#x}; the flags are H5ZFP_TIGHT, H5ZFP_KEEP_SIGN, H5ZFP_QUANTIZE and \
                 H5ZFP_NO_QUANTIZE"
            );
        }
        let quantize = match flags & (QUANTIZE | NO_QUANTIZE) {
            0 => None,
            QUANTIZE => Some(true),
            NO_QUANTIZE => Some(false),
            _ => refuse!("the ZFP options H5ZFP_QUANTIZE and H5ZFP_NO_QUANTIZE contradict each other; give one"),
        };
        Ok(Self { tight: flags & TIGHT != 0, keep_sign: flags & KEEP_SIGN != 0, quantize })
    }

    #[doc(hidden)]
    pub fn flags(self) -> u32 {
        let quantize = self.quantize.map_or(0, |is_on| if is_on { QUANTIZE } else { NO_QUANTIZE });
        (u32::from(self.tight) * TIGHT) | (u32::from(self.keep_sign) * KEEP_SIGN) | quantize
    }
}
