//! Chooses the values that a trailer lists once, in memory that does not grow with their number.
//!
//! Each value has a slot, by its hash. The values of a slot vote: a cell with the slot's candidate
//! adds one, any other takes one away, and at zero the candidate is replaced. A value with over
//! half of its slot's cells always wins. A second pass counts the winners' cells exactly.

use std::cmp::Reverse;

use super::Exact;
use crate::format::Packing;

const HASH_BITS: u32 = 8;
/// The declared missing values and NaN have slots of their own, since they must not oust each other.
const OWN_SLOTS: usize = 4;
const SLOTS: usize = OWN_SLOTS + (1 << HASH_BITS);
/// 2^64 over the golden ratio, which spreads any bits to the top.
const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

pub struct Palette {
    pub values: Vec<u64>,
    /// How many cells have another value.
    pub literals: usize,
}

impl Palette {
    /// The palette that makes the trailer smallest.
    pub fn choose(exact: &Exact) -> Self {
        if let Some(value) = exact.only_value() {
            return Self { values: vec![value], literals: 0 };
        }
        let (shape, width) = (&exact.header.shape, exact.header.scalar.bytes());
        let (common, total) = common_values(exact);
        let marked_blocks = (0..shape.blocks()).filter(|&block| !exact.part_of(&exact.marks, block).is_empty()).count();
        let left_by = |listed: usize| total - common[..listed].iter().map(|&(_, count)| count).sum::<usize>();
        let option = |packing: Packing| {
            // One class is the stream's, and another the literals' if any are left.
            let most = common.len().min(packing.values() - 1);
            let listed = if left_by(most) == 0 { most } else { most.min(packing.values() - 2) };
            let bytes = packing.bytes(marked_blocks * shape.block_cells()) + (listed + left_by(listed)) * width;
            (bytes, listed)
        };
        let (_, listed) = Packing::ALL.into_iter().map(option).min().expect("three options");
        Self { values: common[..listed].iter().map(|&(value, _)| value).collect(), literals: left_by(listed) }
    }

    /// The number of classes.
    pub fn classes(&self) -> usize {
        1 + self.values.len() + usize::from(self.literals > 0)
    }

    #[inline]
    pub fn class_of(&self, value: u64) -> usize {
        1 + self.values.iter().position(|&listed| listed == value).unwrap_or(self.values.len())
    }
}

/// The values that win their slots, with their counts of cells, commonest first; and the count of all cells.
fn common_values(exact: &Exact) -> (Vec<(u64, usize)>, usize) {
    let header = &exact.header;
    let mut expected = [header.scalar.nearest(f64::NAN); OWN_SLOTS];
    expected[..header.hints.missing().len()].copy_from_slice(header.hints.missing());
    let slot_of = |value: u64| {
        let hashed = OWN_SLOTS + (value.wrapping_mul(SPREAD) >> (64 - HASH_BITS)) as usize;
        expected.iter().position(|&own| own == value).unwrap_or(hashed)
    };

    let mut slots = [(0, 0); SLOTS];
    exact.for_each_value(|value, count| {
        let slot = &mut slots[slot_of(value)];
        let (candidate, lead) = *slot;
        let winner = std::hint::select_unpredictable(count > lead, value, candidate);
        *slot = (winner, if value == candidate { lead + count } else { lead.abs_diff(count) });
    });

    let mut total = 0;
    slots.iter_mut().for_each(|(_, count)| *count = 0);
    exact.for_each_value(|value, count| {
        let (candidate, cells) = &mut slots[slot_of(value)];
        *cells += if value == *candidate { count } else { 0 };
        total += count;
    });
    let mut common: Vec<_> = slots.into_iter().filter(|&(_, count)| count > 0).collect();
    common.sort_unstable_by_key(|&(value, count)| (Reverse(count), value));
    (common, total)
}
