//! Reads a block's head. `reference/block.rs` has the table of its forms.

use crate::cpu::simd::word::Word;
use crate::format::{Header, Params, low_bits};

/// What a block's head says.
#[derive(Clone, Copy)]
pub struct Head {
    /// Its own length.
    pub bits: u32,
    /// How many follow it at most, which may be more than a cell has.
    pub planes: u32,
    /// The stored exponent, or one of the constants below.
    pub exponent: i32,
}

impl Head {
    /// The block's floats are all zero.
    pub const EMPTY: i32 = -1;
    /// The block is coded as integers.
    pub const UNSCALED: i32 = -2;
    /// The longest is a reversible `f64` block's: two flags, an exponent and a count of planes.
    pub const MOST_BITS: u32 = 2 + 11 + 6;
}

/// What parsing needs from the header, worked out once.
#[derive(Clone, Copy)]
pub struct Rules {
    pub params: Params,
    pub float: bool,
    pub reversible: bool,
}

impl Rules {
    pub fn new(header: &Header) -> Self {
        let params = header.params;
        Self { params, float: header.scalar.is_float(), reversible: params.is_reversible() }
    }

    /// Reads the head at the low end of `bits`.
    #[inline(always)]
    pub fn head<W: Word>(&self, rank: usize, bits: u64) -> Head {
        let exponent_bits = W::FLOAT.exponent_bits();
        let count_bits = W::FLOAT.precision_bits();
        let field = |at: u32, width: u32| (bits >> at & low_bits(width)) as u32;
        // A reversible head ends with its planes less one, from bit `at`.
        let counted = |at: u32, exponent: i32| {
            let planes = field(at, count_bits) + 1;
            Head { bits: at + count_bits, planes, exponent }
        };
        match (self.float, self.reversible) {
            (true, _) if bits & 1 == 0 => Head { bits: 1, planes: 0, exponent: Head::EMPTY },
            (true, false) => {
                let exponent = field(1, exponent_bits) as i32;
                let planes = self.params.planes(exponent - W::FLOAT.exponent_bias(), rank);
                Head { bits: 1 + exponent_bits, planes, exponent }
            }
            (true, true) => {
                let scaled = counted(2 + exponent_bits, field(2, exponent_bits) as i32);
                std::hint::select_unpredictable(bits & 2 == 0, scaled, counted(2, Head::UNSCALED))
            }
            (false, true) => counted(0, Head::UNSCALED),
            (false, false) => Head { bits: 0, planes: self.params.max_prec, exponent: Head::UNSCALED },
        }
    }
}
