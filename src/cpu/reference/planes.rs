//! The coding of bit planes. Plane `k` is bit `k` of every coefficient.
//!
//! Late coefficients are small, so high planes end in zeros. The coder remembers how many coefficients it has
//! *reached*, and writes their bits as they are. For the rest it repeats:
//!
//! - a *group test*: 1 if any of them has a one in this plane; a 0 ends the plane;
//! - a *run*: their bits up to and including the first one. A run that gets to the last coefficient leaves its bit
//!   out, since it must be that one.
//!
//! The code may stop at any bit, when the block's budget is spent.

use crate::cpu::bits::{Bits, Writer};
use crate::format::low_bits;

/// Which planes to code, and in how many bits at most.
#[derive(Clone, Copy)]
pub struct Limits {
    /// The bits in a coefficient.
    pub width: u32,
    pub planes: u32,
    pub budget: u32,
}

impl Limits {
    fn planes(self) -> impl Iterator<Item = u32> {
        (0..self.width).rev().take(self.planes as usize)
    }
}

pub fn encode(coefficients: &[u64], limits: Limits, out: &mut Writer) {
    let (count, end) = (coefficients.len(), out.position() + u64::from(limits.budget));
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
    let (count, end) = (coefficients.len(), at + u64::from(limits.budget));
    let next = |at: &mut u64| {
        (*at < end).then(|| {
            *at += 1;
            stream.peek(*at - 1) & 1
        })
    };
    // `known` coefficients have their bit of the last of the `begun` planes.
    let (mut reached, mut begun, mut known) = (0, 0, 0);
    for plane in limits.planes() {
        if at == end {
            break;
        }
        (begun, known) = (begun + 1, 0);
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
    /// The plane that `ZFP_ROUND_LAST` takes to be the last, and how many coefficients it takes to have a bit there.
    /// Unless a budget that could bind was `spent`, that is the plane after the `begun` ones.
    #[inline(always)]
    pub fn rounding(self, count: usize, spent: bool, begun: u32, known: usize) -> (u32, usize) {
        let can_bind = (self.planes + 1) * count as u32 - 1 > self.budget;
        if spent && can_bind { (begun, known) } else { (begun + 1, 0) }
    }

    /// The middle of what the planes below `depth` could have added: in base -2 that is not zero.
    #[inline(always)]
    pub fn bias(self, depth: u32) -> u64 {
        if depth < self.width - 1 { (0x5555_5555_5555_5555 & low_bits(self.width)) >> depth } else { 0 }
    }
}
