//! The largest error of a tight dataset, whose header names a wider tolerance.

/// By rank: how many times the bound the header's tolerance may be. At these, rounding the
/// coefficients leaves about a fifth of the blocks to repair, and nearly any block can be.
const WIDENING: [f64; 4] = [2.5, 5.0, 9.5, 20.0];
/// No header has a tolerance above 2^1023.
const LARGEST: f64 = 1e307;

// A bound is stored as `digits` x 10^(`power` - POWER_BIAS), so that 0.001 reads back as 0.001.
const MOST_DIGITS: usize = 5;
const DIGIT_BITS: u32 = 17;
const POWER_BITS: u32 = 10;
const POWER_BIAS: i32 = 512;

/// A positive number of at most five digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bound {
    /// The bits of the double nearest to it.
    value: u64,
}

impl Bound {
    /// The width of [`Self::code`].
    pub(super) const CODE_BITS: u32 = DIGIT_BITS + POWER_BITS;

    /// Rounds `value` down to five digits. It must be positive and finite.
    pub fn at_most(value: f64) -> Option<Self> {
        (value > 0.0 && value.is_finite()).then(|| truncated(value.min(LARGEST))).and_then(Self::from_code)
    }

    pub fn value(self) -> f64 {
        f64::from_bits(self.value)
    }

    /// The tolerance to ask of zfp's header, which rounds it down to a power of two.
    pub fn widened(self, rank: usize) -> f64 {
        (self.value() * WIDENING[rank - 1]).min(f64::MAX)
    }

    pub(super) fn code(self) -> u32 {
        truncated(self.value())
    }

    pub(super) fn from_code(code: u32) -> Option<Self> {
        let digits = code % (1 << DIGIT_BITS);
        let power = (code >> DIGIT_BITS) as i32 - POWER_BIAS;
        let value: f64 = format!("{digits}e{power}").parse().ok()?;
        let is_valid = digits < 10u32.pow(MOST_DIGITS as u32) && value > 0.0 && value.is_finite();
        is_valid.then_some(Self { value: value.to_bits() })
    }
}

/// The code of the leading digits of `value`'s shortest decimal form.
fn truncated(value: f64) -> u32 {
    let text = format!("{value:e}");
    let (mantissa, power) = text.split_once('e').expect("scientific notation");
    let digits: String = mantissa.chars().filter(char::is_ascii_digit).take(MOST_DIGITS).collect();
    let power = power.parse::<i32>().expect("an exponent") + 1 - digits.len() as i32;
    ((power + POWER_BIAS) as u32) << DIGIT_BITS | digits.parse::<u32>().expect("digits")
}

#[test]
fn a_bound_is_rounded_down_once() {
    for (given, kept) in [(1e-3, 1e-3), (0.123456789, 0.12345), (5e-324, 5e-324), (f64::MAX, LARGEST)] {
        assert_eq!(Bound::at_most(given).map(Bound::value), Some(kept));
    }
    let mut rng = oracle::cases::Rng::with_seed(1);
    for _ in 0..20_000 {
        let given = f64::from_bits((rng.u64(..LARGEST.to_bits()) >> (rng.u8(..8) / 7 * rng.u8(..63))).max(1));
        let bound = Bound::at_most(given).unwrap();
        assert!(bound.value() <= given && (given.is_subnormal() || bound.value() > given * 0.9999), "{given:e}");
        assert_eq!(Bound::from_code(bound.code()), Some(bound));
    }
}
