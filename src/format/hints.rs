//! What the encoder must know and zfp's header does not say: signedness, which values mean
//! "missing", and the options.
//!
//! They follow that header in the one to three words that stock readers ignore. Decoding never needs them.

use super::{Bound, Number, Scalar};
use crate::Result;
use crate::error::refuse;

// A hint word has the form of its value in bits 30 and 31, this flag, and 29 bits that depend on the form.
// The flag says of integers that they are unsigned, and of floats that they keep their signs.
const FLAG: u32 = 1 << 29;
const NO_VALUE: u32 = 0;
const LISTED: u32 = 1;
const DECIMAL: u32 = 2;
const FOLLOWS: u32 = 3;

/// In a word with no value, this in bits 27 and 28 says that the bits below are a [`Bound`].
const HAS_BOUND: u32 = 1;
/// In a word with no value, or one whose value follows, this there says that the dataset is quantized.
/// The bits below hold its tolerance's exponent, counted from the least that a double has.
const HAS_GRID: u32 = 2;
const LEAST_EXPONENT: i32 = -1074;
const MOST_EXPONENT: i32 = 1023;

// A decimal has its digits in bits 0 to 19, its power of ten plus 64 in bits 20 to 26, and these flags.
const NEGATIVE: u32 = 1 << 27;
const VIA_F32: u32 = 1 << 28;

/// netCDF's default fill value for floats.
pub const NETCDF_FILL: f64 = 9.969_209_968_386_869e36;
/// Common fill values that have no short decimal form: netCDF's defaults, then the types' extremes.
const LIST: [Number; 15] = [
    Number::Float(NETCDF_FILL),
    Number::Integer(-2_147_483_647),
    Number::Integer(u32::MAX as i128),
    Number::Integer(-9_223_372_036_854_775_806),
    Number::Integer(u64::MAX as i128 - 1),
    Number::Integer(i32::MIN as i128),
    Number::Integer(i32::MAX as i128),
    Number::Integer(i64::MIN as i128),
    Number::Integer(i64::MAX as i128),
    Number::Integer(u64::MAX as i128),
    Number::Float(f32::MAX as f64),
    Number::Float(f32::MIN as f64),
    Number::Float(f64::MAX),
    Number::Float(f64::MIN),
    Number::Float(-NETCDF_FILL),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Hints {
    pub unsigned: bool,
    /// Floats keep their zeros, and do not cross zero.
    pub keep_sign: bool,
    /// The largest error, if the dataset is tight.
    pub bound: Option<Bound>,
    /// The tolerance is 2 to this power, if the dataset is quantized.
    pub grid_exponent: Option<i32>,
    missing: [u64; 3],
    count: usize,
}

impl Hints {
    /// The cells that mean "missing". NaN and the infinities always do, and are not listed.
    pub fn missing(&self) -> &[u64] {
        &self.missing[..self.count]
    }

    pub fn add_missing(&mut self, cell: u64, scalar: Scalar) -> Result<()> {
        if self.missing().contains(&cell) || !scalar.value(cell).is_finite() {
            return Ok(());
        }
        if self.count == self.missing.len() {
            refuse!("a ZFP dataset can have at most {} missing values; use NaN for the others", self.count);
        }
        self.missing[self.count] = cell;
        self.count += 1;
        Ok(())
    }

    /// Words that make no sense are passed over, so that a later release's hints never stop a read.
    pub(super) fn parse(words: &[u32], scalar: Scalar) -> Self {
        let flag = words.first().is_some_and(|word| word & FLAG != 0);
        let is_float = scalar.is_float();
        let mut hints = Self { unsigned: flag && !is_float, keep_sign: flag && is_float, ..Self::default() };
        let mut words = words.iter().copied();
        while let Some(word) = words.next() {
            let code = word % (1 << Bound::CODE_BITS);
            match (word >> 30, (word % FLAG) >> Bound::CODE_BITS) {
                (NO_VALUE, HAS_BOUND) if is_float => hints.bound = Bound::from_code(code),
                (NO_VALUE | FOLLOWS, HAS_GRID) if is_float => {
                    hints.grid_exponent = Some(LEAST_EXPONENT + code as i32).filter(|&found| found <= MOST_EXPONENT)
                }
                _ => {}
            }
            let cell = match word >> 30 {
                FOLLOWS => {
                    (0..scalar.bits() / 32).try_fold(0, |cell, at| Some(cell | u64::from(words.next()?) << (32 * at)))
                }
                _ => hints.expand(word, scalar),
            };
            if cell.is_some_and(|cell| hints.add_missing(cell, scalar).is_err()) {
                break;
            }
        }
        hints
    }

    pub(super) fn to_words(self, scalar: Scalar, room: usize) -> Result<Vec<u32>> {
        let flag = if self.unsigned || self.keep_sign { FLAG } else { 0 };
        let mut words = Vec::new();
        if let Some(bound) = self.bound {
            words.push(NO_VALUE << 30 | flag | HAS_BOUND << Bound::CODE_BITS | bound.code());
        }
        // The grid shares a word if it can, since any float64 fill value must fit beside it.
        let mut grid =
            self.grid_exponent.map(|exponent| HAS_GRID << Bound::CODE_BITS | (exponent - LEAST_EXPONENT) as u32);
        for &cell in self.missing() {
            if let Some(code) = self.short_code(cell, scalar) {
                words.push(code | flag);
            } else {
                words.push(FOLLOWS << 30 | flag | grid.take().unwrap_or(0));
                words.extend(&[cell as u32, (cell >> 32) as u32][..scalar.bytes() / 4]);
            }
        }
        words.extend(grid.map(|grid| NO_VALUE << 30 | flag | grid));
        if words.is_empty() && flag != 0 {
            words.push(NO_VALUE << 30 | flag);
        }
        if words.len() > room {
            let values: Vec<_> =
                self.missing().iter().map(|&cell| scalar.number(cell, self.unsigned).to_string()).collect();
            if self.bound.is_some() {
                refuse!(
                    "the ZFP header has no room for a tight bound beside the fill or missing value {}; use one value \
                     that is NaN or has at most 6 digits, such as -9999 or 1e20, or use plain accuracy mode",
                    values.join(" and ")
                );
            } else if self.grid_exponent.is_some() {
                refuse!(
                    "the ZFP header has no room for the fill and missing values {}; use one value of any kind, or two \
                     with at most 6 digits each, such as -9999 and 1e20, or use reversible mode",
                    values.join(" and ")
                );
            }
            refuse!(
                "the ZFP header has no room for the fill or missing value {}; use one value that is NaN or has at most \
                 6 digits, such as -9999 or 1e20, or use accuracy, precision or reversible mode",
                values.join(" and ")
            );
        }
        Ok(words)
    }

    /// The cell that a one-word hint stands for.
    fn expand(&self, word: u32, scalar: Scalar) -> Option<u64> {
        let number = match word >> 30 {
            LISTED => *LIST.get((word % FLAG) as usize)?,
            DECIMAL => {
                let sign = if word & NEGATIVE == 0 { "" } else { "-" };
                let value: f64 =
                    format!("{sign}{}e{}", word & 0xf_ffff, (word >> 20 & 0x7f) as i32 - 64).parse().ok()?;
                Number::Float(if word & VIA_F32 == 0 { value } else { (value as f32).into() })
            }
            _ => return None,
        };
        scalar.cell(number, self.unsigned)
    }

    fn short_code(&self, cell: u64, scalar: Scalar) -> Option<u32> {
        let value = if self.unsigned { cell as f64 } else { scalar.value(cell) };
        let decimals =
            [decimal(&format!("{value:e}")), decimal(&format!("{:e}", value as f32)).map(|code| code | VIA_F32)];
        let listed = (0..LIST.len() as u32).map(|at| LISTED << 30 | at);
        listed.chain(decimals.into_iter().flatten()).find(|&code| self.expand(code, scalar) == Some(cell))
    }
}

/// The decimal hint for a number written as `-1.25e3`, if its digits and its power fit.
fn decimal(text: &str) -> Option<u32> {
    let (mantissa, power) = text.split_once('e')?;
    let digits: String = mantissa.chars().filter(char::is_ascii_digit).collect();
    let power = u32::try_from(power.parse::<i32>().ok()? + 65 - digits.len() as i32).ok()?;
    let digits: u32 = digits.parse().ok()?;
    let sign = if text.starts_with('-') { NEGATIVE } else { 0 };
    (digits < 1 << 20 && power < 128).then_some(DECIMAL << 30 | sign | power << 20 | digits)
}
