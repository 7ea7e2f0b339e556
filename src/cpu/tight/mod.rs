//! Tight accuracy: coefficients that spend the whole bound, in a stream that any zfp decodes.
//!
//! zfp cuts its coefficients off at a plane that is safe in the worst case, and so its largest real
//! error is about a fifth of the tolerance. A tight dataset's header names a wider tolerance, so
//! that the last plane's weight, the *step*, is 2 to 32 times as large. That leaves the encoder to
//! choose a whole number of steps for each coefficient, such that every cell keeps the bound:
//!
//! 1. *Round* each coefficient to the nearest step, and find the cells' errors. If there are none, the
//!    block is a *fixed point*: it was decoded from this very code, as in a copy, and is done. [`copies`]
//!    makes fixed points of the copied blocks that an edge has cut.
//! 2. Any other block whose cells are all within the bound of zero is left empty.
//! 3. [`repair`] the few blocks that miss the bound, by moving coefficients a step at a time.
//! 4. *Prune* with the slack that is left. A coefficient has a bit in every plane from the first in
//!    which it, or any later one, has a one. So the code's length is the area under an *envelope*
//!    that can only rise from the last coefficient to the first. Going that way, pull each
//!    coefficient under the envelope if the bound still holds, and otherwise raise the envelope.
//!
//! ```text
//! plane 2   # # o
//! plane 1   # # # # o o o          # and o: the bits that are written
//! plane 0   # # # # # # # o o      o: those saved by pruning coefficients 8, 6 and 2
//!           0 1 2 3 4 5 6 7 8 9
//! ```
//!
//! The transform is linear, so a move changes the errors by a multiple of that coefficient's basis
//! function, and a trial is a few vector operations ([`errors`]). All of it is done in integers, so
//! every processor gives the same bytes.
//!
//! [`block`] does these steps for one block, and `simd/tight.rs` for a block in each lane. Neither
//! has the last word: the guard compares the block with what it decodes to.
#![forbid(unsafe_code)]

mod block;
mod copies;
mod errors;
mod repair;

pub use block::tighten;
pub use copies::Copies;
pub use errors::{Errors, step_bits};
pub use repair::repair;

use crate::format::{Header, power_of_two};

/// By rank: the most steps that pruning moves a coefficient. Longer moves almost never hold.
pub const LONGEST_PRUNE: [i8; 4] = [2, 2, 4, 8];
/// By rank: pruning ends when the envelope has this many planes, since few coefficients are then near it.
pub const PRUNED_PLANES: [usize; 4] = [3, 3, 6, 6];
/// By its planes: the lowest and the highest number under an envelope, whose digits are in base -2.
pub const ENVELOPES: [(i8, i8); 6] = [(0, 0), (0, 1), (-2, 1), (-2, 5), (-10, 5), (-10, 21)];

/// What the errors may be off by, in their units, since the cells are truncated to those.
const TRUNCATION: u32 = 2;
/// Enough for all but contrived blocks, on which it limits the time.
const MOST_SWEEPS: u32 = 200;
/// Where moves are not exact, a long search would only follow its own mistakes.
const INEXACT_SWEEPS: u32 = 8;

/// How to search in one block.
#[derive(Clone, Copy, Default)]
pub struct Search {
    /// The largest error, in the units of [`Errors`].
    pub limit: u16,
    /// The largest error that a fixed point shows, since its cells were rounded to floats.
    pub noise: u16,
    /// The most sweeps that a repair may take; 0 for none.
    pub sweeps: u32,
    pub prunes: bool,
}

/// What a tight dataset's blocks aim for.
#[derive(Clone, Copy)]
pub struct Aim {
    /// The bits of the largest magnitude that an empty block may have.
    pub negligible: u64,
    /// The bits of the largest magnitude below a step. Of such blocks, only zeros are a fixed point.
    pub below_step: u64,
    /// The bound, in the unit of [`Errors`].
    bound: u32,
    rank: u32,
    /// The gap between a block's largest floats is 2 to this power, in the block's integers.
    gap_bits: u32,
}

impl Aim {
    /// None unless the dataset is tight.
    pub fn new(header: &Header) -> Option<Self> {
        let (scalar, bound) = (header.scalar, header.hints.bound?.value());
        let rank = header.shape.rank() as u32;
        let nearest = scalar.nearest(bound);
        let negligible = nearest - u64::from(scalar.value(nearest) > bound);
        let steps = bound / power_of_two(header.params.min_exp) * f64::from(1 << (2 * rank));
        Some(Self {
            negligible,
            below_step: scalar.nearest(Self::step(header)).saturating_sub(1),
            bound: (steps * f64::from(1 << step_bits(rank))) as u32,
            rank,
            gap_bits: scalar.bits() - 2 - scalar.mantissa_digits(),
        })
    }

    /// The header's tolerance is 4^rank steps.
    fn step(header: &Header) -> f64 {
        power_of_two(header.params.min_exp - 2 * header.shape.rank() as i32)
    }

    /// The search for a block that leaves out `dropped` planes, so that its step is 2^`dropped`.
    #[inline(always)]
    pub fn search(&self, dropped: u32) -> Search {
        let step_bits = step_bits(self.rank);
        // Rounding to steps spreads the errors over a width of 2^rank steps, and no search gets a
        // block much below 3/4 of that.
        let least = 3 << (step_bits + self.rank - 2);
        let gap_bits = (self.gap_bits + step_bits).saturating_sub(dropped);
        // Half a gap, but never so much that a block which passes for a fixed point could miss the limit.
        let noise = ((1 << gap_bits.min(step_bits)) / 2 + TRUNCATION) as u16;
        // The inverse transform halves twice along each axis, which is exact only for large steps.
        if dropped < 2 * self.rank {
            let sweeps = if dropped == 0 { 0 } else { INEXACT_SWEEPS };
            return Search { limit: (least - TRUNCATION) as u16, noise, sweeps, prunes: false };
        }
        // A decoded value is rounded to a float. That cannot carry it past a limit which is a whole
        // number of the gaps between floats. Where those are too wide for that, it mostly rounds
        // back to the cell itself.
        let whole_gaps = self.bound >> gap_bits << gap_bits;
        Search { limit: (whole_gaps.max(least) - TRUNCATION) as u16, noise, sweeps: MOST_SWEEPS, prunes: true }
    }
}
