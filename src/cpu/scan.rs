//! Finds block boundaries in a variable-rate stream, which has no index, on many threads at once.
//!
//! The stream is cut into segments, and each is scanned from a guess at its first boundary. Then the true chain of
//! blocks is followed from the start: where it lands on a mark of the next segment's chain, that chain is true from
//! there on, and is adopted whole. A wrong guess costs time only, and the worst case is the serial scan.
#![forbid(unsafe_code)]

use std::ops::{Range, RangeInclusive};

use super::bits::{Ahead, Bits};
use super::simd::{Head, head, skip};
use crate::codec::{Codec, fill_exponent};
use crate::error::reserve;
use crate::{Result, pool};

/// A block's number, and the bit at which it starts.
pub type Mark = (usize, u64);

/// The blocks that show what heads to expect.
const SAMPLE: usize = 16;
/// The most blocks of fill that are passed in search of those.
const MOST_FILL: usize = 512;
/// How far past the sample's range a plausible head may lie.
const MARGIN: i32 = 2;
/// The plausible heads in a row that make a guess.
const CONFIRMATIONS: usize = 5;
/// A segment's first blocks are all marked, since the true chain usually arrives there. Later ones are marked this far apart.
const MARK_SPACING: usize = 32;

/// Marks of true blocks, ascending, from the first block's on and dense enough to split the work by.
pub fn marks(codec: &Codec, stream: Bits, segments: usize, threads: usize) -> Result<Vec<Mark>> {
    let (blocks, expected) = (codec.header.shape.blocks(), expected_signatures(codec, stream));
    let end = stream.end().min(blocks as u64 * u64::from(codec.header.longest_block_bits()));
    let bounds = |segment: usize| end / segments as u64 * segment as u64..end / segments as u64 * (segment as u64 + 1);
    let chains = pool::map(segments, threads, |segment| -> Result<_> {
        let bits = bounds(segment);
        let start = if segment == 0 { 0 } else { guess(codec, stream, bits.clone(), &expected) };
        let mut chain = vec![(0, start)];
        while let Some(&(count, at)) = chain.last().filter(|&&(count, at)| at < bits.end && count < blocks) {
            let (passed, at) = skip(codec, stream, at, count.clamp(1, MARK_SPACING), bits.end);
            reserve(&mut chain, 1)?;
            chain.push((count + passed, at));
        }
        Ok(chain)
    });

    let (mut marks, mut block, mut at) = (vec![(0, 0)], 0, 0);
    for chain in chains {
        let chain = chain?;
        reserve(&mut marks, chain.len())?;
        for (index, &(count, mark)) in chain.iter().enumerate() {
            let passed;
            (passed, at) = skip(codec, stream, at, blocks.saturating_sub(block), mark);
            block += passed;
            marks.push((block, at));
            if at == mark {
                marks.extend(chain[index + 1..].iter().map(|&(later, at)| (block + later - count, at)));
                (block, at) = marks[marks.len() - 1];
                break;
            }
        }
    }
    marks.truncate(marks.partition_point(|&(block, _)| block < blocks));
    Ok(marks)
}

/// What says most about whether a block starts at `at`: a float block's exponent, or an integer block's empty planes.
/// Blocks with nothing to code, and floats coded as integers, give [`Head`]'s constants.
/// A block of fill counts as one of the latter, which may be anywhere.
fn signature(codec: &Codec, stream: Bits, at: u64) -> i32 {
    let head = head(codec, stream, at);
    match head.exponent {
        _ if !codec.header.scalar.is_float() => zeros(stream, at + u64::from(head.bits)) as i32,
        // Such floats nearly always need every plane.
        Head::UNSCALED if head.planes < codec.header.scalar.bits() => i32::MAX,
        exponent if fill_exponent(&codec.header) == Some(exponent as u32) => Head::UNSCALED,
        exponent => exponent,
    }
}

fn expected_signatures(codec: &Codec, stream: Bits) -> RangeInclusive<i32> {
    let (mut least, mut most, mut at) = (i32::MAX, i32::MIN, 0);
    let mut spare = if fill_exponent(&codec.header).is_some() { MOST_FILL } else { 0 };
    let mut sampled = 0;
    while sampled < SAMPLE {
        at = past_empty_blocks(codec, stream, at);
        let found = signature(codec, stream, at);
        if (0..i32::MAX).contains(&found) {
            (least, most) = (least.min(found - MARGIN), most.max(found + MARGIN));
        }
        if found == Head::UNSCALED && spare > 0 {
            spare -= 1;
        } else {
            sampled += 1;
        }
        at = skip(codec, stream, at, 1, u64::MAX).1;
    }
    least.max(0)..=most
}

/// The zeros from bit `at` on, as far as one peek shows them.
fn zeros(stream: Bits, at: u64) -> u64 {
    stream.peek(at).trailing_zeros().min(Ahead::WINDOW).into()
}

/// Passes a bounded run of one-bit blocks.
fn past_empty_blocks(codec: &Codec, stream: Bits, mut at: u64) -> u64 {
    if codec.header.scalar.is_float() && codec.header.params.min_bits == 1 {
        let give_up = at + 4096;
        while zeros(stream, at) > 0 && at < give_up {
            at += zeros(stream, at);
        }
    }
    at
}

/// The first position in `bits` from which several plausible blocks follow. The search costs at most a share of the
/// segment's scan, after which any start will do: a chain tends to fall into step by itself.
fn guess(codec: &Codec, stream: Bits, bits: Range<u64>, expected: &RangeInclusive<i32>) -> u64 {
    let is_plausible = |at| {
        let found = signature(codec, stream, at);
        found == Head::UNSCALED || expected.contains(&found)
    };
    let mut effort = 0;
    let reach = bits.end.min(bits.start + 2 * u64::from(codec.header.longest_block_bits()));
    for start in (bits.start..reach).filter(|&at| is_plausible(at)) {
        let mut at = start;
        let confirmed = (1..CONFIRMATIONS).all(|_| {
            let end = skip(codec, stream, at, 1, u64::MAX).1;
            effort += end - at;
            at = past_empty_blocks(codec, stream, end);
            is_plausible(at)
        });
        if confirmed {
            return start;
        } else if effort > (bits.end - bits.start) / 2 {
            break;
        }
    }
    bits.start
}
