//! What the lanes have noted, and the way along it that the true chain of blocks takes.

use std::ops::Range;

use super::segments::Segment;
use crate::cpu::simd::isa::Isa;
use crate::cpu::simd::wide::{Mask, Row, Wide};
use crate::format::low_bits;

/// A note has a block's start above its length, which fits this many bits.
const LENGTH_BITS: u32 = u16::BITS;
/// What a lane notes in a round without a block.
const NO_NOTE: u64 = 0;

#[derive(Default)]
pub struct Notes {
    /// Each lane's note in each round.
    rows: Vec<Row>,
    /// The segments that the chain has not come to, the first last.
    segments: Vec<Segment>,
    /// The rounds that are left of the segment that it is in, and that one's lane.
    rounds: Range<usize>,
    lane: usize,
}

impl Notes {
    pub fn rounds(&self) -> usize {
        self.rows.len()
    }

    /// Makes room for a round, and tells if there was memory for it. A walk may stop anywhere.
    #[inline(always)]
    pub fn make_room(&mut self) -> bool {
        self.rows.try_reserve(1).is_ok()
    }

    /// Adds a round in which `lanes` have passed blocks.
    #[inline(always)]
    pub fn push<I: Isa>(&mut self, lanes: Mask<I>, starts: Wide<I>, ends: Wide<I>) {
        self.rows.push(lanes.select(starts << u64::from(LENGTH_BITS) | (ends - starts), NO_NOTE).row());
    }

    /// Ends the walk, which has had these `segments`.
    pub fn close(&mut self, segments: Vec<Segment>) {
        self.segments = segments;
        self.segments.sort_unstable_by_key(|segment| std::cmp::Reverse(segment.start));
    }

    /// Whether the chain has passed every note.
    #[inline(always)]
    pub fn is_behind(&self) -> bool {
        self.rounds.is_empty() && self.segments.is_empty()
    }

    /// The length of the block at bit `at`, if it is noted. Each call must have a later bit than the last.
    #[inline(always)]
    pub fn find(&mut self, at: u64) -> Option<u64> {
        loop {
            while self.rounds.is_empty() {
                Segment { rounds: self.rounds, lane: self.lane, .. } = self.segments.pop()?;
            }
            let note = self.rows[self.rounds.start].0[self.lane];
            if note >> LENGTH_BITS > at {
                return None;
            }
            self.rounds.start += 1;
            if note >> LENGTH_BITS == at && note != NO_NOTE {
                return Some(note & low_bits(LENGTH_BITS));
            }
        }
    }
}
