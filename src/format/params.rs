//! zfp's modes, and the four numbers that all of them come down to.

use super::{Scalar, low_bits, power_of_two};
use crate::error::refuse;
use crate::{Error, Result};

/// How to compress, as a user asks for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Compressed bits per value.
    Rate(f64),
    /// Bit planes kept per block.
    Precision(u32),
    /// The largest absolute error. A dataset that asks for 0 is stored reversibly.
    Accuracy(f64),
    /// Each limit on its own.
    Expert(Params),
    /// Lossless.
    Reversible,
}

/// The limits at which the coding of a block stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Params {
    /// A shorter block is padded to this many bits.
    pub min_bits: u32,
    /// A longer block is cut at this many bits.
    pub max_bits: u32,
    /// The most bit planes.
    pub max_prec: u32,
    /// The exponent of the smallest error worth coding. Below -1074 it selects the reversible transform.
    pub min_exp: i32,
}

/// The longest block of any type and rank.
const NO_BIT_LIMIT: u32 = 16658;
const NO_EXPONENT_LIMIT: i32 = -1074;
/// The most that the header's bit limits can hold.
const LONGEST_BLOCK: u32 = 1 << 15;

// The 12-bit mode codes: fixed rates from 0, then these.
const FIRST_PRECISION: u64 = 2048;
const REVERSIBLE: u64 = 2176;
const FIRST_ACCURACY: u64 = 2177;
const LONG_FORM: u64 = 4095;
const LONG_EXPONENT_BIAS: i32 = 16495;

impl Params {
    /// No limit at all: what a filter with no parameters gets.
    pub const UNLIMITED: Self = Self { min_bits: 1, max_bits: NO_BIT_LIMIT, max_prec: 64, min_exp: NO_EXPONENT_LIMIT };
    const LOSSLESS: Self = Self { min_exp: NO_EXPONENT_LIMIT - 1, ..Self::UNLIMITED };

    /// The limits for `mode`, as they will read back from the header.
    pub(crate) fn new(mode: Mode, scalar: Scalar, rank: usize) -> Result<Self> {
        let params = match mode {
            Mode::Rate(rate) => Self::for_rate(rate, scalar, rank)?,
            Mode::Precision(0) => Self::UNLIMITED,
            Mode::Precision(planes) => Self { max_prec: planes.min(64), ..Self::UNLIMITED },
            Mode::Accuracy(tolerance) if !(tolerance >= 0.0 && tolerance.is_finite()) => {
                refuse!("the ZFP tolerance is {tolerance}; give a finite number that is 0 or more")
            }
            Mode::Accuracy(0.0) => Self::UNLIMITED,
            Mode::Accuracy(tolerance) => {
                let min_exp = (NO_EXPONENT_LIMIT..1024).rfind(|&exponent| power_of_two(exponent) <= tolerance);
                Self { min_exp: min_exp.unwrap_or(NO_EXPONENT_LIMIT), ..Self::UNLIMITED }
            }
            Mode::Expert(params) => params.checked(scalar)?,
            Mode::Reversible => Self::LOSSLESS,
        };
        Self::from_code(params.code().0.into()).map(|(params, _)| params)
    }

    fn for_rate(rate: f64, scalar: Scalar, rank: usize) -> Result<Self> {
        let cells = f64::from(1 << (2 * rank));
        let bits = (cells * rate + 0.5).floor();
        let head = f64::from(Self::UNLIMITED.head_bits(scalar));
        if bits.is_nan() || bits <= head {
            // A small integer that is read as a double's bits is subnormal, or 0.
            let advice = match (0.0..f64::MIN_POSITIVE).contains(&rate) {
                true => {
                    ". In cd_values the rate is a double in two words, not a plain integer; `h5zfp args --rate 8` prints them"
                }
                false => "",
            };
            let least = (head + 1.0) / cells;
            refuse!(
                "a ZFP rate of {rate:?} leaves no bit after the block's exponent: this dataset needs at least {least}{advice}"
            );
        }
        if bits > LONGEST_BLOCK.into() {
            refuse!(
                "a ZFP rate of {rate:?} does not fit the header; give at most {}",
                f64::from(LONGEST_BLOCK) / cells
            );
        }
        Ok(Self { min_bits: bits as u32, max_bits: bits as u32, ..Self::UNLIMITED })
    }

    fn checked(self, scalar: Scalar) -> Result<Self> {
        let Self { min_bits, max_bits, max_prec, .. } = self;
        let head = self.head_bits(scalar);
        if min_bits > max_bits {
            refuse!("ZFP expert mode has minbits {min_bits} above maxbits {max_bits}; lower minbits");
        } else if min_bits > LONGEST_BLOCK {
            refuse!("ZFP expert mode has minbits {min_bits}; give at most {LONGEST_BLOCK}");
        } else if !(1..=64).contains(&max_prec) {
            refuse!("ZFP expert mode has maxprec {max_prec}; give 1 to 64");
        } else if max_bits <= head {
            refuse!("ZFP expert mode has maxbits {max_bits}, which leaves no bit for values; give more than {head}");
        }
        Ok(self)
    }

    /// The mode that gives these limits to a chunk of `rank` axes.
    pub(crate) fn mode(&self, rank: usize) -> Mode {
        let free_length = self.min_bits <= 1 && self.max_bits >= NO_BIT_LIMIT;
        match (self.max_prec >= 64, self.min_exp) {
            _ if *self == Self::UNLIMITED => Mode::Expert(*self),
            (true, NO_EXPONENT_LIMIT) if self.min_bits == self.max_bits => {
                Mode::Rate(f64::from(self.max_bits) / f64::from(1 << (2 * rank)))
            }
            (_, NO_EXPONENT_LIMIT) if free_length => Mode::Precision(self.max_prec),
            (true, ..NO_EXPONENT_LIMIT) if free_length => Mode::Reversible,
            (true, ..1024) if free_length => Mode::Accuracy(power_of_two(self.min_exp)),
            _ => Mode::Expert(*self),
        }
    }

    /// The mode that keeps these limits' meaning, and their bits per value, when the rank changes.
    pub(crate) fn mode_for_rank(&self, old: usize, new: usize) -> Mode {
        let scale = |bits: u32| (bits << (2 * new)).div_ceil(1 << (2 * old));
        // zfp 0.5's "no limit" is one bit less, and lives on in many programs.
        let unlimited = self.max_bits >= NO_BIT_LIMIT - 1 && self.min_bits < self.max_bits;
        match self.mode(old) {
            Mode::Expert(params) => Mode::Expert(Self {
                min_bits: if params.min_bits > 1 { scale(params.min_bits) } else { 1 },
                max_bits: if unlimited { params.max_bits } else { scale(params.max_bits) },
                ..params
            }),
            mode => mode,
        }
    }

    /// The header's mode field, and its width in bits.
    pub(super) fn code(&self) -> (u64, u32) {
        let short = match self.mode(1) {
            Mode::Rate(_) if u64::from(self.max_bits) <= FIRST_PRECISION => u64::from(self.max_bits - 1),
            Mode::Precision(planes) => FIRST_PRECISION + u64::from(planes - 1),
            Mode::Reversible => REVERSIBLE,
            Mode::Accuracy(_) => FIRST_ACCURACY + (self.min_exp - NO_EXPONENT_LIMIT) as u64,
            Mode::Rate(_) | Mode::Expert(_) => LONG_FORM,
        };
        if short < LONG_FORM {
            return (short, 12);
        }
        let less_one = |limit: u32| u64::from(limit.clamp(1, LONGEST_BLOCK) - 1);
        let exponent = self.min_exp.saturating_add(LONG_EXPONENT_BIAS).clamp(0, 0x7fff) as u64;
        let limits = less_one(self.min_bits) | less_one(self.max_bits) << 15 | less_one(self.max_prec) << 30;
        (LONG_FORM | limits << 12 | exponent << 49, 64)
    }

    /// Reads a mode field from the low end of `code`, and gives its width too.
    pub(super) fn from_code(code: u128) -> Result<(Self, u32)> {
        let field = |at: u32, width: u32| ((code >> at) as u64 & low_bits(width)) as u32;
        let (short, base) = (field(0, 12), Self::UNLIMITED);
        let params = match short.into() {
            ..FIRST_PRECISION => Self { min_bits: short + 1, max_bits: short + 1, ..base },
            FIRST_PRECISION..REVERSIBLE => Self { max_prec: short - FIRST_PRECISION as u32 + 1, ..base },
            REVERSIBLE => Self::LOSSLESS,
            FIRST_ACCURACY..LONG_FORM => {
                Self { min_exp: (short - FIRST_ACCURACY as u32) as i32 + base.min_exp, ..base }
            }
            LONG_FORM.. => Self {
                min_bits: field(12, 15) + 1,
                max_bits: field(27, 15) + 1,
                max_prec: field(42, 7) + 1,
                min_exp: field(49, 15) as i32 - LONG_EXPONENT_BIAS,
            },
        };
        if params.min_bits > params.max_bits || params.max_prec > 64 {
            return Err(Error::Header(format!("its limits contradict each other: {params:?}")));
        }
        Ok((params, if u64::from(short) == LONG_FORM { 64 } else { 12 }))
    }

    /// Whether blocks use the reversible transform.
    #[inline]
    pub(crate) fn is_reversible(&self) -> bool {
        self.min_exp < NO_EXPONENT_LIMIT
    }

    /// The most bits that come before a block's bit planes.
    pub(crate) fn head_bits(&self, scalar: Scalar) -> u32 {
        let float = u32::from(scalar.is_float());
        let reversible = if self.is_reversible() { float + scalar.precision_bits() } else { 0 };
        float + scalar.exponent_bits() + reversible
    }

    /// The bit planes of a lossy float block whose values are all below 2 to the power `exponent`.
    #[inline]
    pub(crate) fn planes(&self, exponent: i32, rank: usize) -> u32 {
        ((exponent - self.min_exp + 2 * rank as i32 + 2).max(0) as u32).min(self.max_prec)
    }

    /// The bits left for planes after `head` bits. zfp's subtraction wraps, so a limit below the head is no limit.
    #[inline]
    pub(crate) fn budget(&self, head: u32) -> u32 {
        self.max_bits.wrapping_sub(head)
    }
}
