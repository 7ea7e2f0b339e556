//! The `cd_values` that a program passes when it creates a dataset.

use super::{Header, Mode, Number, Options, Params};
use crate::Result;
use crate::error::refuse;
use crate::settings::settings;

/// H5Z-ZFP's words come first. A missing value takes the next two, and a ninth word may say that it is an integer.
const MODE_WORDS: usize = 6;
const SIGNED_INTEGER: u32 = 1;
const UNSIGNED_INTEGER: u32 = 2;
/// Word 1 is this plus the options' flags. H5Z-ZFP ignores that word, so programs may leave anything else in it.
const OPTIONS_MARK: u32 = 0x6835_7a00;

/// What a user asks of a new dataset.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub mode: Mode,
    pub options: Options,
    /// Values that mean "missing", beside the dataset's fill value.
    pub missing: Vec<Number>,
    /// It comes from another dataset's stored header.
    pub is_copy: bool,
}

impl Request {
    /// Reads a user's parameters, or the stored header of a dataset that is being copied into chunks of `rank` axes.
    pub fn parse(words: &[u32], rank: usize) -> Result<Self> {
        if Header::is_stored(words) {
            let header @ Header { scalar, shape, params, hints, .. } = Header::parse(words)?;
            // A copy keeps the transform too, since its values have spent some of the tolerance already.
            let options = header.options().quantize(header.is_quantized());
            let is_in_hints = options.tight || header.is_quantized();
            let mode = if is_in_hints { header.mode() } else { params.mode_for_rank(shape.rank(), rank) };
            let missing = hints.missing().iter().map(|&cell| scalar.number(cell, hints.unsigned)).collect();
            return Ok(Self { mode, options, missing, is_copy: true });
        }
        let mode = match *words {
            [] if settings().trailer => Mode::Reversible,
            // This is H5Z-ZFP's default, which loses bits.
            [] => Mode::Expert(Params::UNLIMITED),
            [1, _, low, high, ..] => Mode::Rate(f64::from_bits(join(low, high))),
            [2, _, planes, ..] => Mode::Precision(planes),
            [3, _, low, high, ..] => Mode::Accuracy(f64::from_bits(join(low, high))),
            [4, _, min_bits, max_bits, max_prec, min_exp, ..] => {
                Mode::Expert(Params { min_bits, max_bits, max_prec, min_exp: min_exp as i32 })
            }
            [5, ..] => Mode::Reversible,
            [mode @ 1..=4, ..] => {
                let (name, count) = [("rate", 4), ("precision", 3), ("accuracy", 4), ("expert", 6)][mode as usize - 1];
                refuse!(
                    "ZFP {name} mode is missing a parameter: it takes {count} cd_values, and got {words:?}. A rate or \
                     tolerance is a double in two words; `h5zfp args` prints them"
                )
            }
            [mode, ..] => refuse!(
                "unknown ZFP mode {mode}; the first of the cd_values is 1 (rate), 2 (precision), 3 (accuracy), \
                 4 (expert) or 5 (reversible)"
            ),
        };
        let missing = Self::parse_missing(words.get(MODE_WORDS..).unwrap_or_default())?;
        let flags = words.get(1).map(|word| word ^ OPTIONS_MARK).filter(|flags| flags & !Options::FLAGS == 0);
        let options = Options::from_flags(flags.unwrap_or(0))?;
        Ok(Self { mode, options, missing: Vec::from_iter(missing), is_copy: false })
    }

    /// Whether these parameters are only the last word of a stored header. NCO's tools give that
    /// to each variable that they define after a ZFP one. Nobody has asked for it.
    pub fn is_leftover(words: &[u32]) -> bool {
        matches!(words, &[word] if word > 0xff)
    }

    /// Reads the words that follow the mode's.
    pub fn parse_missing(words: &[u32]) -> Result<Option<Number>> {
        Ok(match *words {
            [] | [0] => None,
            [low, high] | [low, high, 0] => Some(Number::Float(f64::from_bits(join(low, high)))),
            [low, high, SIGNED_INTEGER] => Some(Number::Integer((join(low, high) as i64).into())),
            [low, high, UNSIGNED_INTEGER] => Some(Number::Integer(join(low, high).into())),
            _ => refuse!(
                "the ZFP cd_values end in {words:?}; after the mode's six comes only a missing value, as a double in two \
                 words, which `h5zfp args --missing` prints"
            ),
        })
    }

    /// The `cd_values` that ask for this. If nothing is asked for, there are none.
    pub fn pack(mode: Option<Mode>, options: Options, missing: Option<Number>) -> Vec<u32> {
        let has_options = options != Options::default();
        if mode.is_none() && !has_options && missing.is_none() {
            return Vec::new();
        }
        let mut words = Self::mode_words(mode.unwrap_or(Mode::Reversible)).to_vec();
        if has_options {
            words[1] = OPTIONS_MARK | options.flags();
        }
        words.extend(missing.into_iter().flat_map(Self::missing_words));
        words
    }

    pub fn mode_words(mode: Mode) -> [u32; MODE_WORDS] {
        let double = |mode: u32, value: f64| [mode, 0, value.to_bits() as u32, (value.to_bits() >> 32) as u32, 0, 0];
        match mode {
            Mode::Rate(rate) => double(1, rate),
            Mode::Precision(planes) => [2, 0, planes, 0, 0, 0],
            Mode::Accuracy(tolerance) => double(3, tolerance),
            Mode::Expert(limits) => [4, 0, limits.min_bits, limits.max_bits, limits.max_prec, limits.min_exp as u32],
            Mode::Reversible => [5, 0, 0, 0, 0, 0],
        }
    }

    pub fn missing_words(missing: Number) -> [u32; 3] {
        let (bits, form) = match missing {
            Number::Float(value) => (value.to_bits(), 0),
            Number::Integer(value) => (value as u64, if value < 0 { SIGNED_INTEGER } else { UNSIGNED_INTEGER }),
        };
        [bits as u32, (bits >> 32) as u32, form]
    }
}

fn join(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}
