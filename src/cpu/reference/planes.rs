//! The coding of bit planes. Plane `k` is bit `k` of every coefficient.
//!
//! Late coefficients are small, so high planes end in zeros. The coder remembers how
//! many coefficients it has *reached*, and writes their bits *verbatim*, as they are.
//! For the rest it repeats:
//!
//! - a *group test*: 1 if any of them has a one in this plane; a 0 ends the plane;
//! - a *run*: their bits up to and including the first one. A run that gets to the last coefficient
//!   leaves its bit out, since it must be that one.
//!
//! Here is a plane of 16 coefficients, of which 3 were reached before it, and 8 are after:
//!
//! ```text
//! plane    0 1 1        0 0 1   0 1   0 0 0 0 0 0 0 0
//! code     0 1 1      1 0 0 1 1 0 1 0
//!          verbatim   t run   t run t                    t: a group test
//! ```
//!
//! The code may stop at any bit, when the block's *budget* is spent.

use crate::cpu::bits::{Bits, Writer};
use crate::format::low_bits;

/// Which planes to code, and in how many bits at most.
#[derive(Clone, Copy)]
pub struct Limits {
    /// The bits in a coefficient.
    pub width: u32,
    /// How many to code, from the top.
    pub planes: u32,
    /// The most bits that their code may take.
    pub budget: u32,
}

impl Limits {
    fn planes(self) -> impl Iterator<Item = u32> {
        (0..self.width).rev().take(self.planes as usize)
    }
}

/// Appends the planes of `coefficients`.
pub fn encode(coefficients: &[u64], limits: Limits, out: &mut Writer) {
    let count = coefficients.len();
    let end = out.position() + u64::from(limits.budget);
    // Writes a bit if the budget lasts, and gives it back.
    let mut put = |bit: bool| {
        if out.position() < end {
            out.put(bit.into(), 1);
        }
        bit
    };
    let mut reached = 0;
    for plane in limits.planes() {
        let bit = |index: usize| coefficients[index] >> plane & 1 == 1;
        for index in 0..reached {
            put(bit(index));
        }
        while reached < count && put((reached..count).any(bit)) {
            while reached < count - 1 && !put(bit(reached)) {
                reached += 1;
            }
            reached += 1;
        }
    }
}

/// Fills `coefficients`, which start as zeros, from bit `at`, and returns where their code ends.
pub fn decode(coefficients: &mut [u64], limits: Limits, round_last: bool, stream: Bits, mut at: u64) -> u64 {
    let count = coefficients.len();
    let end = at + u64::from(limits.budget);
    // Reads a bit if the budget lasts.
    let next = |at: &mut u64| {
        (*at < end).then(|| {
            *at += 1;
            stream.peek(*at - 1) & 1
        })
    };
    let mut reached = 0;
    // For rounding: `known` coefficients have their bit of the last of the `begun` planes.
    let mut begun = 0;
    let mut known = 0;
    for plane in limits.planes() {
        if at == end {
            break;
        }
        begun += 1;
        known = 0;
        while known < reached
            && let Some(bit) = next(&mut at)
        {
            coefficients[known] |= bit << plane;
            known += 1;
        }
        while reached < count
            && let Some(test) = next(&mut at)
        {
            if test == 0 {
                known = count;
                break;
            }
            // Where the budget ends inside a run, zfp takes the next coefficient to be the one.
            while reached < count - 1 && next(&mut at) == Some(0) {
                reached += 1;
            }
            coefficients[reached] |= 1 << plane;
            reached += 1;
            known = reached;
        }
    }
    if round_last {
        let (depth, known) = limits.rounding(count, at == end, begun, known);
        let bias = limits.bias(depth);
        for (index, coefficient) in coefficients.iter_mut().enumerate() {
            *coefficient += if index < known { bias >> 1 } else { bias };
        }
    }
    at
}

impl Limits {
    /// The plane that `ZFP_ROUND_LAST` takes to be the last, and how many coefficients it takes
    /// to have a bit there. Unless a budget that could bind was `spent`, that is the plane
    /// after the `begun` ones.
    #[inline(always)]
    pub fn rounding(self, count: usize, spent: bool, begun: u32, known: usize) -> (u32, usize) {
        // Each coefficient has a bit in each plane and at most one test, and the last saves a bit.
        let longest_code = (self.planes + 1) * count as u32 - 1;
        let can_bind = longest_code > self.budget;
        if spent && can_bind { (begun, known) } else { (begun + 1, 0) }
    }

    /// The middle of what the planes below `depth` could have added: in base -2 that is not zero.
    #[inline(always)]
    pub fn bias(self, depth: u32) -> u64 {
        const EVEN_BITS: u64 = 0x5555_5555_5555_5555;
        if depth < self.width - 1 { (EVEN_BITS & low_bits(self.width)) >> depth } else { 0 }
    }
}
