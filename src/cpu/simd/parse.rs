//! Reads a block's planes from the stream, a whole plane at a step. With a sink that keeps nothing, it is the scan.
//!
//! The one-bits after a plane's verbatim part take turns: group test, coefficient, group test... So the plane ends at
//! the first zero that follows a coefficient, and no loop over its runs is needed:
//!
//! ```text
//! code       1 0 0 1 1 0 1 0 . . .      in stream order
//! found      0 0 0 1 0 0 1              every second one-bit
//! stops      . . . . . . . 1            a zero at the start, or just after a found bit
//! plane        0 0 1   0 1              the code without its group tests
//! ```
#![forbid(unsafe_code)]

use std::ops::Range;

use super::isa::Isa;
use super::line;
use super::word::Word;
use crate::cpu::bits::{Ahead, Bits};
use crate::cpu::reference::Limits;
use crate::format::{Header, Params, low_bits};

/// Receives a block's planes as one string of bits, the top plane first. It starts as zeros.
pub trait Sink {
    /// Sets word `index` of the string; see [`unit`].
    fn set(&mut self, index: usize, bits: u64);
    /// Adds bits to a word.
    fn add(&mut self, index: usize, bits: u64);
}

impl Sink for () {
    #[inline(always)]
    fn set(&mut self, _: usize, _: u64) {}
    #[inline(always)]
    fn add(&mut self, _: usize, _: u64) {}
}

/// The bits in a word of the string: a cell's, or 64 where a plane has at least that many.
pub const fn unit<W: Word>(cells: usize) -> u32 {
    if cells < 64 { W::WIDTH } else { 64 }
}

/// What a block's head says.
#[derive(Clone, Copy)]
pub struct Head {
    pub bits: u32,
    pub planes: u32,
    /// The stored exponent, or one of the constants below.
    pub exponent: i32,
}

impl Head {
    /// The block's floats are all zero.
    pub const EMPTY: i32 = -1;
    /// The block is coded as integers.
    pub const UNSCALED: i32 = -2;
}

/// What parsing needs from the header, worked out once.
#[derive(Clone, Copy)]
pub struct Rules {
    pub params: Params,
    pub float: bool,
    pub reversible: bool,
}

impl Rules {
    pub fn new(header: &Header) -> Self {
        Self { params: header.params, float: header.scalar.is_float(), reversible: header.params.is_reversible() }
    }

    /// Reads the head at the low end of `bits`.
    #[inline(always)]
    pub fn head<W: Word>(&self, rank: usize, bits: u64) -> Head {
        let (exponent_bits, count_bits) = (W::FLOAT.exponent_bits(), W::FLOAT.precision_bits());
        let field = |at: u32, width: u32| (bits >> at & low_bits(width)) as u32;
        let counted =
            |at: u32, exponent: i32| Head { bits: at + count_bits, planes: field(at, count_bits) + 1, exponent };
        match (self.float, self.reversible) {
            (true, _) if bits & 1 == 0 => Head { bits: 1, planes: 0, exponent: Head::EMPTY },
            (true, false) => {
                let exponent = field(1, exponent_bits) as i32;
                let planes = self.params.planes(exponent - W::FLOAT.exponent_bias(), rank);
                Head { bits: 1 + exponent_bits, planes, exponent }
            }
            (true, true) => {
                let scaled = counted(2 + exponent_bits, field(2, exponent_bits) as i32);
                std::hint::select_unpredictable(bits & 2 == 0, scaled, counted(2, Head::UNSCALED))
            }
            (false, true) => counted(0, Head::UNSCALED),
            (false, false) => Head { bits: 0, planes: self.params.max_prec, exponent: Head::UNSCALED },
        }
    }
}

/// A parsed block.
pub struct Parsed {
    pub head: Head,
    /// Where the next block starts.
    pub next: u64,
    /// The planes that have any bit in the stream.
    pub begun: u32,
    limits: Limits,
    spent: bool,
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

/// Parses the block of `N` cells that starts at bit `start`. [`Parsed::rounding`] is right only with `ROUND`.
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
    let limits = Limits { width: W::WIDTH, planes: head.planes, budget: rules.params.budget(head.bits) };
    let (cells, planes) = (N as u32, head.planes.min(W::WIDTH));
    // From here on, positions count from the block's first byte.
    let mut at = start % 8 + u64::from(head.bits);
    let end = at + u64::from(limits.budget);

    // Until a coefficient is reached, a plane is a single zero.
    let mut plane = (first >> head.bits | 1 << 36).trailing_zeros().min(planes).min(limits.budget);
    at += u64::from(plane);
    let (mut reached, mut known) = (0u32, if plane > 0 { cells } else { 0 });

    if plane < planes {
        let longest = const { (N * (W::WIDTH as usize + 1) / 8 + 4).next_power_of_two() };
        let stream = stream.ahead(start, longest, spare);
        if N == 4 && !ROUND {
            (at, plane) = line_planes::<W>(stream, at..end, plane..planes, sink);
            reached = cells;
        }
        while plane < planes && reached < cells && at < end {
            (at, plane, reached) = plain_planes::<I, W, N>(isa, stream, at..end, plane..planes, reached, sink);
            known = cells;
            if plane < planes {
                (at, reached, known) = awkward_plane::<I, W, N>(isa, stream, at..end, plane, reached, sink);
                plane += 1;
            }
        }

        // Once every coefficient is reached, the planes are stored as they are.
        let rest = u64::from((planes - plane) * cells).min(end - at) as u32;
        if rest > 0 {
            copy::<W, N>(stream, at, plane, rest, sink);
            (plane, known) = (plane + rest.div_ceil(cells), (rest - 1) % cells + 1);
            at += u64::from(rest);
        }
    }
    let next = start + (at - start % 8).max(rules.params.min_bits.into());
    Parsed { head, next, begun: plane, limits, spent: at == end, known }
}

/// Parses `planes`, at least one, up to the first that is awkward. Returns its position and number, and the
/// coefficients reached.
#[inline(always)]
fn plain_planes<I: Isa, W: Word, const N: usize>(
    isa: I,
    stream: Ahead,
    bits: Range<u64>,
    planes: Range<u32>,
    mut reached: u32,
    sink: &mut impl Sink,
) -> (u64, u32, u32) {
    let (mut at, mut plane) = (bits.start, planes.start);
    // A small block's whole plane fits one window. A large block's windows start after the verbatim bits.
    let passed = |reached: u32| if N < 64 { 0 } else { reached };
    let mut window = stream.peek(at + u64::from(passed(reached)));
    loop {
        let runs_at = at + u64::from(reached);
        // Each plane must wait for the one before. The load need not: it starts where this plane would end with no runs.
        let earliest = runs_at + 1 + u64::from(passed(reached));
        let (low, high) = (stream.load(earliest, 0), stream.load(earliest, 8));
        let code = if N < 64 { window >> reached } else { window };
        let found = isa.even_ones(code);
        let stops = (found << 1 | 1) & !code;
        let (length, found) = (stops.trailing_zeros(), found & (stops ^ stops.wrapping_sub(1)));
        let (now_reached, next) = (reached + length - found.count_ones(), runs_at + u64::from(length) + 1);
        if now_reached >= N as u32 || next >= bits.end || (N >= 64 && length >= Ahead::WINDOW) {
            return (at, plane, reached);
        }
        let runs = isa.drop_tests(found, code);
        if N <= 64 {
            let verbatim = if N < 64 { window } else { stream.word(at) };
            put_plane::<W, N>(sink, plane, verbatim & !(u64::MAX << reached) | runs << reached);
        } else {
            copy::<W, N>(stream, at, plane, reached, sink);
            add_bits::<W, N>(sink, plane, reached, runs);
        }
        (at, plane, reached) = (next, plane + 1, now_reached);
        if plane == planes.end {
            return (at, plane, reached);
        }
        let shift = earliest as u32 % 8 + length + passed(length) - passed(found.count_ones());
        window = if N < 64 {
            low >> shift
        } else if shift < 64 {
            low >> shift | high << 1 << (63 - shift)
        } else {
            std::hint::cold_path();
            stream.peek(at + u64::from(reached))
        };
    }
}

/// Parses a 1-D block's `planes` up to the verbatim ones. Returns the position and the number of the next.
#[inline(always)]
fn line_planes<W: Word>(stream: Ahead, bits: Range<u64>, planes: Range<u32>, sink: &mut impl Sink) -> (u64, u32) {
    let (mut at, mut plane, mut reached) = (bits.start, planes.start, 0);
    let (mut code, mut peeked_at) = (stream.peek(at), at);
    while at < bits.end && reached < line::VERBATIM {
        if at - peeked_at > u64::from(Ahead::WINDOW - line::READ_BITS) {
            (code, peeked_at) = (stream.peek(at), at);
        }
        let (read, left) = (line::read(reached, code, bits.end - at), planes.end - plane);
        let (index, shift) = ((4 * plane / W::WIDTH) as usize, 4 * plane % W::WIDTH);
        let found = u64::from(read.planes) & !(u64::MAX << (4 * left.min(8)));
        sink.add(index, found << shift);
        sink.add(index + 1, found >> 1 >> (W::WIDTH - 1 - shift));
        if read.count() >= left {
            return (at + u64::from(read.length_of(left)), planes.end);
        }
        (at, plane, reached) = (at + u64::from(read.length), plane + read.count(), read.reached());
        code >>= read.length;
    }
    (at, plane)
}

/// Parses a plane that meets the last coefficient, the end of the budget, or the end of a window.
/// Returns where it ends, the coefficients reached, and how many have their bit of this plane.
#[inline(always)]
fn awkward_plane<I: Isa, W: Word, const N: usize>(
    isa: I,
    stream: Ahead,
    bits: Range<u64>,
    plane: u32,
    mut reached: u32,
    sink: &mut impl Sink,
) -> (u64, u32, u32) {
    let (cells, end) = (N as u32, bits.end);
    let verbatim = u64::from(reached).min(end - bits.start) as u32;
    if N <= 64 {
        put_plane::<W, N>(sink, plane, stream.word(bits.start) & !(u64::MAX << verbatim));
    } else {
        copy::<W, N>(stream, bits.start, plane, verbatim, sink);
    }
    let mut at = bits.start + u64::from(verbatim);
    if at == end {
        return (at, reached, verbatim);
    }
    // A window that starts inside a run starts a bit early, on a pretended group test.
    let mut in_run = 0;
    loop {
        at -= in_run;
        let room = (end - at).min(u64::from(Ahead::WINDOW) - 1) as u32;
        let code = (stream.peek(at) | in_run) & !(u64::MAX << room);
        // A run that is still open ends in a pretended coefficient, which is what zfp does when the budget is spent.
        let code = code | u64::from(code.count_ones() & 1) << room;
        let found = isa.even_ones(code);
        let stops = (found << 1 | 1) & !code;
        let (length, found) = (stops.trailing_zeros(), found & (stops ^ stops.wrapping_sub(1)));
        let (mut runs, mut advance) = (isa.drop_tests(found, code), length - found.count_ones());

        if reached + advance >= cells {
            let before_last = cells - 1 - reached;
            let runs = runs & !(u64::MAX << before_last);
            add_bits::<W, N>(sink, plane, reached, runs | 1 << before_last);
            return (at + u64::from(1 + before_last + runs.count_ones()), cells, cells);
        }
        let ended = length < room;
        at += u64::from(room.min(length + 1));
        in_run = u64::from(length > room && at < end);
        advance -= in_run as u32;
        runs &= !(u64::MAX << advance);
        add_bits::<W, N>(sink, plane, reached, runs);
        reached += advance;
        if ended || at == end {
            return (at, reached, if ended { cells } else { reached });
        }
    }
}

/// Stores a whole plane of at most 64 bits.
#[inline(always)]
fn put_plane<W: Word, const N: usize>(sink: &mut impl Sink, plane: u32, bits: u64) {
    if N == 64 { sink.set(plane as usize, bits) } else { add_bits::<W, N>(sink, plane, 0, bits) }
}

/// Adds bits to a plane, from its coefficient `first` on.
#[inline(always)]
fn add_bits<W: Word, const N: usize>(sink: &mut impl Sink, plane: u32, first: u32, bits: u64) {
    let (at, unit) = (plane * N as u32 + first, unit::<W>(N));
    sink.add((at / unit) as usize, bits << (at % unit));
    if N > 64 {
        sink.add((at / unit) as usize + 1, bits >> 1 >> (63 - at % 64));
    }
}

/// Copies `count` bits of the stream into the string, from the start of `plane`.
#[inline(always)]
fn copy<W: Word, const N: usize>(stream: Ahead, from: u64, plane: u32, count: u32, sink: &mut impl Sink) {
    let unit = unit::<W>(N);
    let (mut index, skip) = ((plane * N as u32 / unit) as usize, plane * N as u32 % unit);
    let (mut from, mut count) = (from, count);
    if N < 64 {
        let taken = count.min(unit - skip);
        sink.add(index, (stream.word(from) & low_bits(taken)) << skip);
        (index, from, count) = (index + 1, from + u64::from(taken), count - taken);
    }
    for _ in 0..count / unit {
        sink.set(index, stream.word(from));
        (index, from) = (index + 1, from + u64::from(unit));
    }
    sink.add(index, stream.word(from) & !(u64::MAX << (count % unit)));
}
