//! The codec on the CPU: whole chunks, on one thread or many.

mod bits;
mod blocks;
mod compare;
mod decode;
mod earlier;
mod encode;
mod encoded;
mod guard;
mod ledger;
mod quantize;
mod reference;
mod review;
mod rows;
mod scan;
mod simd;
mod tight;

use std::ops::Range;

pub use compare::compare;
pub use decode::{decode, decode_aside, decode_chunk, survey, threads_for};
pub use earlier::Earlier;
pub use encode::{encode_chunk, rewrite_chunk};
pub use encoded::Encoded;
pub use quantize::quantize;

/// The least decoded data that is worth handing to another thread.
const LEAST_SHARE_BYTES: usize = 16 << 10;
/// Several shares for each thread even out blocks of unequal cost, and threads that start late.
const SHARES_PER_THREAD: usize = 2;
/// The most blocks in a vector.
const LANES: usize = 16;

/// A thread's host memory, kept from one job to the next.
#[derive(Default)]
pub struct Scratch {
    pub stored: Vec<u8>,
    pub cells: Vec<u8>,
}

/// How many shares the coding of `bytes` of values is cut into for `threads` threads.
pub fn shares(bytes: usize, threads: usize) -> usize {
    let most = if threads > 1 { threads * SHARES_PER_THREAD } else { 1 };
    (bytes / LEAST_SHARE_BYTES).clamp(1, most)
}

/// How many of `threads` threads are worth keeping awake to decode `bytes` of values. Each costs the
/// same, and saves less than the one before, so the best count is a square root: 5 for 1 MiB.
pub fn useful_threads(bytes: usize, threads: usize) -> usize {
    const ONE_THREAD_BYTES: f64 = 49152.0;
    ((bytes as f64 / ONE_THREAD_BYTES).sqrt().ceil() as usize).clamp(1, threads)
}

/// One of `shares` shares of these blocks. All but the last keep their vectors full.
fn share_of(blocks: &Range<usize>, share: usize, shares: usize) -> Range<usize> {
    let start = |share: usize| blocks.start + (blocks.len() * share / shares).next_multiple_of(LANES).min(blocks.len());
    start(share)..start(share + 1)
}
