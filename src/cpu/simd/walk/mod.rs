//! Finds where all blocks of a variable-rate stream start, by walking sixteen places of it at once.
//!
//! The stream is cut into segments, and each [lane](super::parse::lanes) walks one, a block in each
//! *round*. A lane does not know where its first block starts, so it [guesses](guess). It notes the
//! blocks that it has passed, rightly or not, and goes a little way into the next segment, whose
//! lane was still guessing there:
//!
//! ```text
//! true chain   |---|-----|--|----|---|-----|--|---|----|
//! lane 0       |---|-----|--|----|---|-----|
//! lane 1                  |--|  |-|  |-----|--|---|----|      two wrong guesses, then a right one
//! ```
//!
//! Then one thread follows the true chain from bit 0. Where a block starts at a noted bit, the note
//! gives its length; any other it parses itself. So a wrong guess costs time only.
#![forbid(unsafe_code)]

mod guess;
mod notes;
mod segments;

use guess::Guesses;
use notes::Notes;
use segments::Segments;

use super::isa::Isa;
use super::parse::Rules;
use super::parse::lanes::{self, Lanes};
use super::wide::{self, CACHE_LINE_BITS, LANES, Wide};
use crate::codec::{BlockIndex, Codec};
use crate::cpu::bits::Bits;
use crate::{Result, pool};

/// The blocks that a share needs for its lanes to repay their guesses.
const LEAST_SHARE_BLOCKS: usize = 32 * LANES;
/// With more threads than this left out of the walk, it is faster for all to scan without lanes.
const MOST_IDLE_THREADS: usize = 4;
/// The notes of this many blocks stay in the cache while each lane's are read in turn.
const MOST_SHARE_BLOCKS: usize = 1024 * LANES;
/// A share is given up after this many times the usual rounds, which bounds the notes of a damaged stream.
const PATIENCE: usize = 8;

/// The index of a chunk, unless it does not suit lanes, has too few blocks for `threads` threads, or
/// defeats the guesses. `pass` gives the end of the one block at a bit.
pub fn index<I: Isa>(
    isa: I,
    codec: &Codec,
    stream: Bits,
    threads: usize,
    pass: impl Fn(u64) -> u64,
) -> Option<Result<BlockIndex>> {
    let (rules, blocks) = (Rules::new(&codec.header), codec.header.shape.blocks());
    let end = lanes::start_limit(stream).min(blocks as u64 * u64::from(codec.header.longest_block_bits()));
    let is_padded = rules.params.min_bits > 1;
    // Each walker adds gaps to the notes, which one thread must fill while all the others wait.
    let walkers = threads.min((blocks / LEAST_SHARE_BLOCKS).isqrt());
    let has_walkers = walkers >= threads.clamp(1, 2) && threads - walkers <= MOST_IDLE_THREADS;
    if !lanes::suit(&rules) || is_padded || end == 0 || !has_walkers {
        return None;
    }

    let shares = blocks.div_ceil(MOST_SHARE_BLOCKS).next_multiple_of(walkers);
    let boundary = |share: usize| end / shares as u64 * share as u64;
    let first_exponent = guess::first_exponent(stream, 0..end);
    let walks = pool::map(shares, walkers, |share| {
        let bits = boundary(share)..boundary(share + 1);
        let mut guesses = Guesses::new(&bits, first_exponent);
        let segments = Segments::new(bits, end, end / blocks as u64);
        (walk(isa, &rules, stream, segments, &mut guesses, blocks / shares), guesses.have_failed())
    });
    // What a failed walk has left would be parsed by one thread, while the others wait.
    let failed = walks.iter().filter(|(_, has_failed)| *has_failed).count();
    if failed * walkers.max(2) >= shares {
        return None;
    }

    let mut notes: Vec<Notes> = walks.into_iter().map(|(notes, _)| notes).collect();
    let mut share = 0;
    Some(BlockIndex::build(blocks, |at| {
        // A block of zeros is a single bit, and has no note.
        if stream.peek(at) & 1 == 0 {
            return at + 1;
        }
        loop {
            match notes[share].find(at) {
                Some(length) => return at + length,
                None if notes[share].is_behind() && share + 1 < shares => share += 1,
                None => return pass(at),
            }
        }
    }))
}

/// Walks `segments` that have about so many `blocks`, until too little is left for lanes or the
/// guesses fail.
#[inline(never)]
fn walk<I: Isa>(
    isa: I,
    rules: &Rules,
    stream: Bits,
    mut segments: Segments,
    guesses: &mut Guesses,
    blocks: usize,
) -> Notes {
    let mut notes = Notes::default();
    isa.vectorize(
        #[inline(always)]
        || {
            while notes.rounds() < PATIENCE * blocks / LANES && !guesses.have_failed() && notes.make_room() {
                let end = Wide::load(isa, &segments.end);
                let mut at = Wide::load(isa, &segments.at).min(end);
                let idle = at.equals(end).bits();
                if let Some(lane) = segments.share_out(idle, notes.rounds()) {
                    guesses.forget(lane);
                    continue;
                }
                if LANES - (idle.count_ones() as usize) < lanes::LEAST_BLOCKS {
                    break;
                }
                // A lane's next few blocks.
                for at in segments.at.0 {
                    wide::prefetch(stream.0, at + 2 * CACHE_LINE_BITS);
                    wide::prefetch(stream.0, at + 3 * CACHE_LINE_BITS);
                }

                // Blocks of zeros are passed, up to a word of them.
                let mut first = lanes::words(stream, at);
                if (at.is_below(end) & !lanes::has_exponent(first)).any() {
                    at = (at + first.trailing_zeros()).min(end);
                    first = lanes::words(stream, at);
                }
                let lost = guesses.judge(isa, at.is_below(end) & lanes::has_exponent(first), lanes::exponents(first));
                if lost != 0 {
                    segments.at = at.row();
                    guesses.guess(stream, lost, &mut segments);
                    at = Wide::load(isa, &segments.at).min(end);
                    first = lanes::words(stream, at);
                }

                let has_block = at.is_below(end) & lanes::has_exponent(first);
                let next = Lanes::new(isa, rules, stream, at, has_block.select(first, 0)).ends();
                notes.push(has_block, at, next);
                segments.at = has_block.select(next, at).row();
            }
        },
    );
    notes.close(segments.finish(notes.rounds()));
    notes
}
