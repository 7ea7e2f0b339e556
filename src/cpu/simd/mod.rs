//! The fast codec. Each algorithm is written once, and compiled for every level, width and block size.

mod decode;
mod emit;
mod encode;
mod isa;
mod lift;
mod line;
mod parse;
mod repeat;
mod tight;
mod tile;
mod transpose;
mod walk;
mod wide;
mod word;

use std::ops::Range;

use decode::decode_groups;
use encode::encode_groups;
use fearless_simd::prelude::*;
use isa::Isa;
pub use parse::{Head, Rules};
use tile::Tile;
use word::Word;

use super::bits::{BitBuffer, Bits};
use super::guard::Guard;
use super::reference;
use super::rows::{Source, Target};
use crate::Result;
use crate::codec::{BlockIndex, Codec, Grid};
use crate::platform::with_isa;

/// Calls the instance of `$function` for a codec's level, width and block size, or evaluates `$scalar`.
///
/// The instances take minutes to compile, so the build of the unit tests has none. The tests in `tests` run them all.
macro_rules! instance {
    ($codec:expr, $function:ident $arguments:tt, else $scalar:expr) => {
        with_isa!($codec.level, isa => match ($codec.header.scalar.bits(), $codec.header.shape.rank()) {
            _ if cfg!(test) => $scalar,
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

/// Ascending runs of block numbers.
pub type Runs<'a> = &'a mut dyn Iterator<Item = Range<usize>>;

/// How a decoder finds the bit at which a run of blocks starts.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    /// By passing blocks from this one, whose number and position are known.
    After((usize, u64)),
    Indexed(&'a BlockIndex),
}

impl Start<'_> {
    fn of(&self, block: usize, codec: &Codec, stream: Bits) -> u64 {
        match *self {
            Self::After((known, at)) => skip(codec, stream, at, block - known, u64::MAX).1,
            Self::Indexed(index) => index.start(block),
        }
    }

    /// The bits in `block`, if that is known without parsing it.
    #[inline(always)]
    fn length(&self, block: usize, fixed_bits: Option<u32>) -> Option<u64> {
        match self {
            Self::After(_) => fixed_bits.map(u64::from),
            Self::Indexed(index) => Some(index.lengths()[block].into()),
        }
    }

    /// Notes that `block` starts at bit `at`.
    fn advance(&mut self, block: usize, at: u64) {
        if let Self::After(known) = self {
            *known = (block, at);
        }
    }
}

/// Decodes `runs` of blocks, and returns the bit at which the last ends.
pub fn decode(codec: &Codec, stream: Bits, mut start: Start, runs: Runs, target: &Target) -> u64 {
    instance!(codec, decode_groups(codec, stream, start, runs, target), else {
        let mut end = 0;
        for run in runs {
            end = reference::decode(codec, stream, start.of(run.start, codec, stream), run.clone(), target);
            start.advance(run.end, end);
        }
        end
    })
}

/// Finds where every block of a stream starts.
pub fn index(codec: &Codec, stream: Bits) -> Result<BlockIndex> {
    if let Some(index) = index_in_lanes(codec, stream, 1) {
        return index;
    }
    let (rules, blocks) = (Rules::new(&codec.header), codec.header.shape.blocks());
    instance!(codec, index_blocks(&rules, stream, blocks), else {
        BlockIndex::build(blocks, |at| reference::decode_block(&codec.header, false, stream, at).1)
    })
}

/// As [`index`], on several threads, for the chunks and levels that can be [walked in lanes](walk).
pub fn index_in_lanes(codec: &Codec, stream: Bits, threads: usize) -> Option<Result<BlockIndex>> {
    instance!(codec, walk_if_compiled(codec, stream, threads), else None)
}

fn walk_if_compiled<I: Isa, W: Word, const N: usize>(
    isa: I,
    codec: &Codec,
    stream: Bits,
    threads: usize,
) -> Option<Result<BlockIndex>> {
    if const { parse::lanes::exist::<I, W>(N) && W::Vector::<I>::LEN == 16 } {
        let rules = Rules::new(&codec.header);
        walk::index(isa, codec, stream, threads, |at| scan::<I, W, N>(isa, &rules, stream, at, 1, u64::MAX).1)
    } else {
        None
    }
}

#[inline(always)]
fn index_blocks<I: Isa, W: Word, const N: usize>(
    isa: I,
    rules: &Rules,
    stream: Bits,
    blocks: usize,
) -> Result<BlockIndex> {
    isa.vectorize(
        #[inline(always)]
        move || {
            let spare = &mut Vec::new();
            BlockIndex::build(
                blocks,
                #[inline(always)]
                |at| parse::block::<I, W, N, false>(isa, rules, stream, spare, at, &mut ()).next,
            )
        },
    )
}

/// Appends the codes of `blocks`.
pub fn encode(
    codec: &Codec,
    source: &Source,
    blocks: Range<usize>,
    grid: Option<&Grid>,
    guard: Option<&mut Guard>,
    out: &mut BitBuffer,
) -> Result<()> {
    instance!(codec, encode_groups(&codec.header, source, blocks, grid, guard, out), else {
        reference::encode(codec, source, blocks, grid, guard, out)
    })
}

/// Passes `blocks` blocks from bit `at`, or fewer if one starts at or after `limit`. Returns how many, and where they end.
pub fn skip(codec: &Codec, stream: Bits, at: u64, blocks: usize, limit: u64) -> (usize, u64) {
    if blocks == 0 {
        return (0, at);
    }
    if let Some(bits) = codec.header.fixed_block_bits() {
        let blocks = blocks.min(limit.saturating_sub(at).div_ceil(bits.into()) as usize);
        return (blocks, at + blocks as u64 * u64::from(bits));
    }
    let rules = Rules::new(&codec.header);
    instance!(codec, scan(&rules, stream, at, blocks, limit), else {
        pass_blocks(at, blocks, limit, |at| reference::decode_block(&codec.header, false, stream, at).1)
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
            pass_blocks(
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
fn pass_blocks(mut at: u64, blocks: usize, limit: u64, mut next: impl FnMut(u64) -> u64) -> (usize, u64) {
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
