//! Reads a block from the stream. With a [`Sink`] that keeps nothing, it only
//! finds the block's end.
//!
//! `reference/planes.rs` explains the code, and reads it a bit at a time. [`planes`] takes a whole
//! plane at a step. Here the block is cut into stretches, each of which has its fastest way:
//!
//! | Stretch | Its code | Read by |
//! |---|---|---|
//! | head | see [`head`] | [`Rules::head`] |
//! | planes before any coefficient is reached | a zero each | counting zeros |
//! | planes that reach some | verbatim bits, group tests, runs | [`planes`] |
//! | planes after all are reached | verbatim bits only | one copy |
//! | padding | zeros, up to the mode's least length | nothing |
//!
//! The budget may end the block at any bit of its planes.
//!
//! [`lanes`] does the same for many blocks at once, where their starts are known.
#![forbid(unsafe_code)]

mod head;
pub mod lanes;
mod planes;
mod sink;

pub use head::{Head, Rules};
use planes::Progress;
pub use sink::{Sink, unit};

use super::isa::Isa;
use super::word::Word;
use crate::cpu::bits::{Ahead, Bits};
use crate::cpu::reference::Limits;

/// The bits after the head that one peek is sure to give. Empty planes past them
/// are read like others.
const SEEN_AFTER_HEAD: u32 = Ahead::WINDOW - Head::MOST_BITS;

/// A power of two of bytes that holds any block. Besides a bit in each plane, a
/// coefficient costs at most one group test. The head, and the bits before it in its first
/// byte, take at most 4 bytes.
const fn bytes_ahead(cells: usize, width: u32) -> usize {
    (cells * (width as usize + 1) / 8 + 4).next_power_of_two()
}

/// A parsed block.
pub struct Parsed {
    pub head: Head,
    /// Where the next block starts.
    pub next: u64,
    /// The planes that have any bit in the stream.
    pub begun: u32,
    limits: Limits,
    /// Whether the planes took the whole budget.
    spent: bool,
    /// The coefficients that have their bit of the last plane begun.
    known: u32,
}

impl Parsed {
    /// What `ZFP_ROUND_LAST` adds to each of `cells` coefficients, and how many get half of that.
    #[inline(always)]
    pub fn rounding(&self, cells: usize) -> (u64, usize) {
        let (depth, known) = self.limits.rounding(cells, self.spent, self.begun, self.known as usize);
        (self.limits.bias(depth), known)
    }
}

/// Parses the block of `N` cells that starts at bit `start`. [`Parsed::rounding`] is right only
/// with `ROUND`. Near the stream's end, `spare` takes a padded copy of it.
#[inline(always)]
pub fn block<I: Isa, W: Word, const N: usize, const ROUND: bool>(
    isa: I,
    rules: &Rules,
    stream: Bits,
    spare: &mut Vec<u8>,
    start: u64,
    sink: &mut impl Sink,
) -> Parsed {
    let first = stream.peek(start);
    let head = rules.head::<W>(N.ilog2() as usize / 2, first);
    let budget = rules.params.budget(head.bits);
    let limits = Limits { width: W::WIDTH, planes: head.planes, budget };
    let planes = head.planes.min(W::WIDTH);
    // From here on, positions count from the block's first byte.
    let after_head = start % 8 + u64::from(head.bits);
    let end = after_head + u64::from(budget);

    // Until a coefficient is reached, a plane is a single zero.
    let zeros = (first >> head.bits | 1 << SEEN_AFTER_HEAD).trailing_zeros();
    let empty = zeros.min(planes).min(budget);
    let mut progress = Progress::<N> {
        at: after_head + u64::from(empty),
        end,
        plane: empty,
        planes,
        reached: 0,
        known: if empty > 0 { N as u32 } else { 0 },
    };

    if progress.has_planes() {
        let stream = stream.ahead(start, const { bytes_ahead(N, W::WIDTH) }, spare);
        // The tables are faster for a 1-D block, but do not tell what rounding needs.
        if N == 4 && !ROUND {
            progress.line_planes::<W>(stream, sink);
        }
        while progress.has_planes() && progress.reached < N as u32 && progress.at < end {
            progress.plain_planes::<I, W>(isa, stream, sink);
            if progress.has_planes() {
                progress.awkward_plane::<I, W>(isa, stream, sink);
                progress.plane += 1;
            }
        }
        progress.verbatim_planes::<W>(stream, sink);
    }

    let Progress { at, plane, known, .. } = progress;
    let length = (at - start % 8).max(rules.params.min_bits.into());
    Parsed { head, next: start + length, begun: plane, limits, spent: at == end, known }
}
