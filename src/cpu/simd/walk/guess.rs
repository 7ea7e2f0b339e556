//! How a lane finds the true chain of blocks. Neighbouring blocks have like exponents, and that is
//! its evidence:
//!
//! - A lane that has no *trust* moves on, bit by bit, to a head whose exponent is near one that a
//!   trusted lane has just met.
//! - It passes that block. If the next has a like exponent, it gains trust; if not, it loses some.
//!
//! A wrong guess is thus dropped after a block or two, and about one in eight is right.

use std::ops::Range;

use super::segments::Segments;
use crate::cpu::bits::Bits;
use crate::cpu::simd::isa::Isa;
use crate::cpu::simd::parse::lanes::EXPONENT_MASK;
use crate::cpu::simd::wide::{LANES, Mask, Row, Wide};
use crate::format::ones;

/// How far from the trusted exponent that of a guess may lie.
const GUESS_MARGIN: u64 = 5;
/// How far apart like exponents may lie.
const LIKE_MARGIN: u64 = 7;
/// The trust that a like exponent gains, where an unlike one loses 1. A true chain in rough data
/// has many of those, but a false one has hardly any others.
const GAIN: u64 = 2;
/// It takes three like exponents to get this much trust, which is seldom an accident.
const PROOF: u64 = 2 * GAIN + 1;
const MOST_TRUST: u64 = 24;
/// The places that are tried at once. One peek shows the heads at all of them.
const PLACES: u32 = 32;
/// Effort is counted in tries. A guess costs a lane's round, which takes as long as this many.
const GUESS_EFFORT: u64 = 4;
/// The effort that is allowed for each segment, and the bits of the stream that allow one more.
const SEGMENT_EFFORT: u64 = 96 * GUESS_EFFORT;
const BITS_FOR_EFFORT: u64 = 1024;
/// No exponent is like this one.
const NO_EXPONENT: u64 = u32::MAX as u64;

pub struct Guesses {
    /// That of the block that each lane has passed last.
    exponent: Row,
    trust: Row,
    /// The exponent that guesses look for.
    wanted: u64,
    /// The effort that is left.
    effort: u64,
}

impl Guesses {
    /// For lanes that share these `bits`, and at first look for the `wanted` exponent.
    pub fn new(bits: &Range<u64>, wanted: u64) -> Self {
        let mut trust = Row::default();
        if bits.start == 0 {
            trust.0[0] = MOST_TRUST;
        }
        let effort = (bits.end - bits.start) / BITS_FOR_EFFORT + LANES as u64 * SEGMENT_EFFORT;
        Self { exponent: Row([NO_EXPONENT; LANES]), trust, wanted, effort }
    }

    /// Whether the effort is used up.
    pub fn have_failed(&self) -> bool {
        self.effort == 0
    }

    /// Notes that `lane` starts somewhere else.
    pub fn forget(&mut self, lane: usize) {
        self.exponent.0[lane] = NO_EXPONENT;
        self.trust.0[lane] = 0;
        self.effort += SEGMENT_EFFORT;
    }

    /// Takes the exponents `found` in these `lanes` as evidence. Returns a bit for each that must guess.
    #[inline(always)]
    pub fn judge<I: Isa>(&mut self, isa: I, lanes: Mask<I>, found: Wide<I>) -> u64 {
        let (previous, trust) = (Wide::load(isa, &self.exponent), Wide::load(isa, &self.trust));
        let is_like = (found + LIKE_MARGIN - previous).is_below(2 * LIKE_MARGIN + 1);
        let judged = is_like.select((trust + GAIN).min(MOST_TRUST), trust.saturating_sub(1));
        self.trust = lanes.select(judged, trust).row();
        self.exponent = lanes.select(found, previous).row();
        (lanes & judged.equals(0)).bits()
    }

    /// Moves each of `lanes` on to a plausible head, unless the effort is used up.
    #[inline(always)]
    pub fn guess(&mut self, stream: Bits, lanes: u64, segments: &mut Segments) {
        for lane in ones(lanes) {
            let lane = lane % LANES;
            let mut others = (1..LANES).map(|further| (lane + further) % LANES);
            if let Some(trusted) = others.find(|&other| self.trust.0[other] >= PROOF) {
                self.wanted = self.exponent.0[trusted];
            }
            let at = &mut segments.at.0[lane];
            self.effort = self.effort.saturating_sub(GUESS_EFFORT);
            while self.effort > 0 && *at < segments.end.0[lane] {
                let bits = stream.peek(*at);
                let mut plausible = 0;
                for place in 0..PLACES {
                    plausible |= u64::from(exponent(bits >> place).abs_diff(self.wanted) <= GUESS_MARGIN) << place;
                }
                // A head that has an exponent starts with a one.
                let passed = (plausible & bits).trailing_zeros().min(PLACES);
                *at += u64::from(passed);
                self.effort -= 1;
                if passed < PLACES {
                    self.exponent.0[lane] = exponent(bits >> passed);
                    break;
                }
            }
        }
    }
}

/// The first exponent in `bits`, which start with a block. All blocks before it are a zero each.
pub fn first_exponent(stream: Bits, bits: Range<u64>) -> u64 {
    let mut peeks = bits.step_by(PLACES as usize).map(|at| stream.peek(at));
    peeks.find(|bits| bits.trailing_zeros() < PLACES).map_or(0, |bits| exponent(bits >> bits.trailing_zeros()))
}

/// The exponent of the head at the low end of `bits`.
#[inline(always)]
fn exponent(bits: u64) -> u64 {
    bits >> 1 & EXPONENT_MASK
}
