//! The fast codec. Each algorithm is written once, and compiled for every level, width and block size.

mod decode;
mod emit;
mod encode;
mod isa;
mod lift;
mod line;
mod parse;
mod tile;
mod transpose;
mod word;

use std::ops::Range;

use decode::decode_groups;
use encode::encode_groups;
pub use isa::Level;
use isa::{Isa, with_isa};
pub use parse::{Head, Rules};
use tile::Tile;
use word::Word;

use super::bits::{BitBuffer, Bits};
use super::guard::Guard;
use super::view::{Source, Target};
use super::{Codec, reference};
use crate::Result;

/// Calls the instance of `$function` for a codec's level, width and block size, or evaluates `$scalar`.
macro_rules! instance {
    ($codec:expr, $function:ident $arguments:tt, else $scalar:expr) => {
        with_isa!($codec.level, isa => match ($codec.header.scalar.bits(), $codec.header.shape.rank()) {
            (32, 1) => instance!(@ $function, i32, 4, isa, $arguments),
            (32, 2) => instance!(@ $function, i32, 16, isa, $arguments),
            (32, 3) => instance!(@ $function, i32, 64, isa, $arguments),
            (32, _) => instance!(@ $function, i32, 256, isa, $arguments),
            (_, 1) => instance!(@ $function, i64, 4, isa, $arguments),
            (_, 2) => instance!(@ $function, i64, 16, isa, $arguments),
            (_, 3) => instance!(@ $function, i64, 64, isa, $arguments),
            (_, _) => instance!(@ $function, i64, 256, isa, $arguments),
        }, else $scalar)
    };
    (@ $function:ident, $word:ty, $cells:literal, $isa:ident, ($($argument:expr),*)) => {
        $function::<_, $word, $cells>($isa, $($argument),*)
    };
}

/// Decodes ascending `runs` of blocks, given one block's number and position at or before them.
/// Returns where the last run ends.
pub fn decode(codec: &Codec, stream: Bits, from: (usize, u64), runs: &[Range<usize>], target: &Target) -> u64 {
    instance!(codec, decode_groups(codec, stream, from, runs, target), else {
        let step = |(block, at), run: &Range<usize>| {
            let at = skip(codec, stream, at, run.start - block, u64::MAX).1;
            (run.end, reference::decode(codec, stream, at, run.clone(), target))
        };
        runs.iter().fold(from, step).1
    })
}

/// Appends the codes of `blocks`.
pub fn encode(
    codec: &Codec,
    source: &Source,
    blocks: Range<usize>,
    guard: Option<&mut Guard>,
    out: &mut BitBuffer,
) -> Result<()> {
    instance!(codec, encode_groups(&codec.header, source, blocks, guard, out), else {
        reference::encode(codec, source, blocks, guard, out)
    })
}

/// Passes `blocks` blocks from bit `at`, or fewer if one starts at or after `limit`. Returns how many, and where they end.
pub fn skip(codec: &Codec, stream: Bits, at: u64, blocks: usize, limit: u64) -> (usize, u64) {
    if let Some(bits) = codec.header.fixed_block_bits() {
        let blocks = blocks.min(limit.saturating_sub(at).div_ceil(bits.into()) as usize);
        return (blocks, at + blocks as u64 * u64::from(bits));
    }
    let rules = Rules::new(&codec.header);
    instance!(codec, scan(&rules, stream, at, blocks, limit), else {
        walk(at, blocks, limit, |at| reference::decode_block(&codec.header, false, stream, at).1)
    })
}

#[inline(always)]
fn scan<I: Isa, W: Word, const N: usize>(
    isa: I,
    rules: &Rules,
    stream: Bits,
    at: u64,
    blocks: usize,
    limit: u64,
) -> (usize, u64) {
    isa.vectorize(
        #[inline(always)]
        move || {
            let spare = &mut Vec::new();
            walk(
                at,
                blocks,
                limit,
                #[inline(always)]
                |at| parse::block::<I, W, N, false>(isa, rules, stream, spare, at, &mut ()).next,
            )
        },
    )
}

#[inline(always)]
fn walk(mut at: u64, blocks: usize, limit: u64, mut next: impl FnMut(u64) -> u64) -> (usize, u64) {
    let mut passed = 0;
    while passed < blocks && at < limit {
        (passed, at) = (passed + 1, next(at));
    }
    (passed, at)
}

/// The head of the block at bit `at`.
pub fn head(codec: &Codec, stream: Bits, at: u64) -> Head {
    let (rules, rank, bits) = (Rules::new(&codec.header), codec.header.shape.rank(), stream.peek(at));
    if codec.header.scalar.bits() == 32 { rules.head::<i32>(rank, bits) } else { rules.head::<i64>(rank, bits) }
}
