//! Which lane walks which part of a share.
//!
//! Segments of equal length may have very different numbers of blocks. So a lane that is done takes
//! half of what another has left.

use std::ops::Range;

use crate::cpu::simd::wide::{LANES, Row};

/// How many blocks a lane goes into the next segment: about as many as that one's guesses take.
const OVERLAP_BLOCKS: u64 = 8;
/// A segment is split only if it has this many overlaps left.
const LEAST_SPLIT: u64 = 5;
/// Most blocks may be a single bit, so their mean length is taken to be at least this.
const LEAST_BLOCK_BITS: u64 = 16;

/// Where a segment's notes are.
pub struct Segment {
    pub start: u64,
    pub lane: usize,
    pub rounds: Range<usize>,
}

#[derive(Default)]
pub struct Segments {
    /// Each lane's position.
    pub at: Row,
    /// Each lane passes the blocks that start before this bit.
    pub end: Row,
    overlap: u64,
    all: Vec<Segment>,
    /// Which of those each lane walks.
    current: [usize; LANES],
}

impl Segments {
    /// Equal segments of `bits`, for blocks whose mean length is `block_bits`. None passes bit `limit`.
    pub fn new(bits: Range<u64>, limit: u64, block_bits: u64) -> Self {
        let mut segments = Self { overlap: OVERLAP_BLOCKS * block_bits.max(LEAST_BLOCK_BITS), ..Self::default() };
        let boundary = |lane: usize| bits.start + (bits.end - bits.start) * lane as u64 / LANES as u64;
        for lane in 0..LANES {
            segments.begin(lane, boundary(lane)..limit.min(boundary(lane + 1) + segments.overlap), 0);
        }
        segments
    }

    fn begin(&mut self, lane: usize, bits: Range<u64>, round: usize) {
        self.at.0[lane] = bits.start;
        self.end.0[lane] = bits.end;
        self.current[lane] = self.all.len();
        self.all.push(Segment { start: bits.start, lane, rounds: round..round });
    }

    /// Gives one of the `idle` lanes half of the longest segment from this `round` on, if that is
    /// worth new guesses. Returns the lane.
    #[inline(always)]
    pub fn share_out(&mut self, idle: u64, round: usize) -> Option<usize> {
        let lane = (idle != 0).then_some(idle.trailing_zeros() as usize)?;
        let left = |lane: usize| self.end.0[lane].saturating_sub(self.at.0[lane]);
        let longest = (0..LANES).max_by_key(|&lane| left(lane))?;
        if left(longest) < LEAST_SPLIT * self.overlap {
            return None;
        }
        let end = self.end.0[longest];
        let middle = end - (left(longest) + self.overlap) / 2;
        self.end.0[longest] = middle + self.overlap;
        self.all[self.current[lane]].rounds.end = round;
        self.begin(lane, middle..end, round);
        Some(lane)
    }

    /// All the segments of a walk that took so many `rounds`.
    pub fn finish(mut self, rounds: usize) -> Vec<Segment> {
        for segment in self.current {
            self.all[segment].rounds.end = rounds;
        }
        self.all
    }
}
