//! The four types that zfp codes. A value travels as a *cell*: its bits in the low end of a `u64`.

use super::low_bits;

/// A value type, numbered as in the stored header. Unsigned data is coded as the signed type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    I32,
    I64,
    F32,
    F64,
}

/// A value that a user names, before the dataset's type is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Float(f64),
    Integer(i128),
}

impl Scalar {
    pub const ALL: [Self; 4] = [Self::I32, Self::I64, Self::F32, Self::F64];

    pub const fn bits(self) -> u32 {
        match self {
            Self::I32 | Self::F32 => 32,
            Self::I64 | Self::F64 => 64,
        }
    }

    pub const fn bytes(self) -> usize {
        self.bits() as usize / 8
    }

    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// The width of the exponent that a block's values share; 0 for integers.
    pub const fn exponent_bits(self) -> u32 {
        match self {
            Self::F32 => 8,
            Self::F64 => 11,
            Self::I32 | Self::I64 => 0,
        }
    }

    /// What is added to a float block's exponent before it is stored.
    pub const fn exponent_bias(self) -> i32 {
        (1 << self.exponent_bits()) / 2 - 1
    }

    /// The digits of a float's significand, the implicit one included.
    pub const fn mantissa_digits(self) -> u32 {
        self.bits() - self.exponent_bits()
    }

    /// The lowest block exponent at which a decoder's scale factor is not zero.
    pub const fn lowest_exponent(self) -> i32 {
        self.bits() as i32 - self.exponent_bias() - self.mantissa_digits() as i32
    }

    /// The width of a reversible block's count of bit planes.
    pub const fn precision_bits(self) -> u32 {
        self.bits().ilog2()
    }

    /// A cell as a two's complement integer.
    pub const fn signed(self, cell: u64) -> i64 {
        let spare = 64 - self.bits();
        (cell << spare) as i64 >> spare
    }

    /// A float's bits without its sign, which rise with its magnitude.
    pub const fn magnitude(self, cell: u64) -> u64 {
        cell & low_bits(self.bits() - 1)
    }

    /// The cell that holds an integer's low bits.
    pub const fn wrap(self, value: i64) -> u64 {
        value as u64 & low_bits(self.bits())
    }

    /// The little-endian cell at the start of `bytes`.
    #[inline]
    pub fn read(self, bytes: &[u8]) -> u64 {
        match self.bytes() {
            4 => bytemuck::pod_read_unaligned::<u32>(&bytes[..4]).into(),
            _ => bytemuck::pod_read_unaligned(&bytes[..8]),
        }
    }

    /// A cell with its bytes in the other order.
    pub const fn swap_bytes(self, cell: u64) -> u64 {
        cell.swap_bytes() >> (64 - self.bits())
    }

    /// A cell's value; exact except for 64-bit integers.
    pub fn value(self, cell: u64) -> f64 {
        match self {
            Self::F32 => f32::from_bits(cell as u32).into(),
            Self::F64 => f64::from_bits(cell),
            Self::I32 | Self::I64 => self.signed(cell) as f64,
        }
    }

    /// The cell nearest to a value.
    pub fn nearest(self, value: f64) -> u64 {
        match self {
            Self::F32 => (value as f32).to_bits().into(),
            Self::F64 => value.to_bits(),
            Self::I32 | Self::I64 => self.wrap(value.round() as i64),
        }
    }

    pub fn number(self, cell: u64, unsigned: bool) -> Number {
        match (self.is_float(), unsigned) {
            (true, _) => Number::Float(self.value(cell)),
            (false, true) => Number::Integer(cell.into()),
            (false, false) => Number::Integer(self.signed(cell).into()),
        }
    }

    /// The cell that storing `number` in a dataset would give, if the type can hold it.
    pub fn cell(self, number: Number, unsigned: bool) -> Option<u64> {
        let whole = match number {
            Number::Float(value) if self.is_float() => {
                let cell = self.nearest(value);
                return (self.value(cell).is_finite() == value.is_finite()).then_some(cell);
            }
            Number::Integer(value) if self.is_float() => return Some(self.nearest(value as f64)),
            Number::Float(value) => (value.fract() == 0.0).then_some(value as i128)?,
            Number::Integer(value) => value,
        };
        let cell = self.wrap(whole as i64);
        (self.number(cell, unsigned) == Number::Integer(whole)).then_some(cell)
    }
}

impl std::fmt::Display for Number {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Float(value) => write!(out, "{value:?}"),
            Self::Integer(value) => write!(out, "{value}"),
        }
    }
}

/// 2 to the power `exponent`, as C's `ldexp` rounds it: 0 below the subnormals, infinity above the range.
pub const fn power_of_two(exponent: i32) -> f64 {
    match exponent {
        ..-1074 => 0.0,
        -1074..-1022 => f64::from_bits(1 << (exponent + 1074)),
        -1022..1024 => f64::from_bits(((exponent + 1023) as u64) << 52),
        1024.. => f64::INFINITY,
    }
}
