//! Reads planes with no loop over their runs.
//!
//! After a plane's verbatim bits, its one-bits take turns: a group test (t), the coefficient that
//! ends its run (c), a test... So every second one-bit is a coefficient, and a test stands at the
//! start and just after each of those. The first of these tests that is zero ends the plane:
//!
//! ```text
//!            t     c t   c t
//! code       1 0 0 1 1 0 1 0 . . .      in stream order
//! found      0 0 0 1 0 0 1              every second one-bit
//! stops      . . . . . . . 1            a zero at the start, or just after a found bit
//! plane        0 0 1   0 1              the code without its group tests
//! ```
//!
//! That is all there is to a *plain* plane. One is *awkward* if it gets to the last coefficient,
//! whose bit is left out, or to the end of the budget, or past the *window*, the bits that one load
//! gives. The first two happen at most once in a block, so the loop over plain planes only notices
//! an awkward one, and leaves it to slower code.

use std::ops::Range;

use super::sink::{Sink, add_bits, copy, put_plane};
use crate::cpu::bits::Ahead;
use crate::cpu::simd::isa::Isa;
use crate::cpu::simd::line;
use crate::cpu::simd::word::Word;

/// A plane's group tests and runs, as drawn above.
#[derive(Clone, Copy)]
struct Runs {
    /// The bits before the closing test; 64 if the code has none.
    length: u32,
    /// The coefficients' one-bits among those.
    found: u64,
}

impl Runs {
    #[inline(always)]
    fn find<I: Isa>(isa: I, code: u64) -> Self {
        let found = isa.even_ones(code);
        let stops = (found << 1 | 1) & !code;
        let up_to_first_stop = stops ^ stops.wrapping_sub(1);
        Self { length: stops.trailing_zeros(), found: found & up_to_first_stop }
    }

    /// The group tests within the length: one opens each run.
    #[inline(always)]
    fn tests(self) -> u32 {
        self.found.count_ones()
    }
}

/// How far the parse of a block of `N` cells has got, and where it must stop.
pub struct Progress<const N: usize> {
    /// The position of the next bit.
    pub at: u64,
    /// The position at which the budget is spent.
    pub end: u64,
    /// The number of the next plane, from the top.
    pub plane: u32,
    /// How many planes the block has, if the budget lasts.
    pub planes: u32,
    /// The coefficients reached.
    pub reached: u32,
    /// The coefficients that have their bit of the latest plane.
    pub known: u32,
}

impl<const N: usize> Progress<N> {
    const CELLS: u32 = N as u32;
    /// A small block's whole plane fits one window. A large block's windows start after
    /// its verbatim bits.
    const IS_SMALL: bool = N < 64;

    #[inline(always)]
    pub fn has_planes(&self) -> bool {
        self.plane < self.planes
    }

    /// How many of so many `verbatim` bits lie before their plane's window.
    #[inline(always)]
    fn before_window(verbatim: u32) -> u32 {
        if Self::IS_SMALL { 0 } else { verbatim }
    }

    /// Parses planes, of which one must be left, and stops before the first that is awkward.
    #[inline(always)]
    pub fn plain_planes<I: Isa, W: Word>(&mut self, isa: I, stream: Ahead, sink: &mut impl Sink) {
        self.known = Self::CELLS;
        let mut window = stream.peek(self.at + u64::from(Self::before_window(self.reached)));
        loop {
            let Self { at, plane, reached, .. } = *self;
            let runs_at = at + u64::from(reached);
            // Each plane must wait for the one before, but the load of its window need not. That
            // starts now, from where the next window would be if this plane had no runs.
            let earliest = runs_at + 1 + u64::from(Self::before_window(reached));
            let low = stream.load(earliest, 0);
            let high = stream.load(earliest, 8);

            let code = if Self::IS_SMALL { window >> reached } else { window };
            let runs = Runs::find(isa, code);
            let now_reached = reached + runs.length - runs.tests();
            let next = runs_at + u64::from(runs.length) + 1;
            if now_reached >= Self::CELLS || next >= self.end || (!Self::IS_SMALL && runs.length >= Ahead::WINDOW) {
                return;
            }

            let bits = isa.drop_tests(runs.found, code);
            if N <= 64 {
                let verbatim = if Self::IS_SMALL { window } else { stream.word(at) };
                put_plane::<W, N>(sink, plane, verbatim & !(u64::MAX << reached) | bits << reached);
            } else {
                copy::<W, N>(stream, at, plane, reached, sink);
                add_bits::<W, N>(sink, plane, reached, bits);
            }
            self.at = next;
            self.plane += 1;
            self.reached = now_reached;
            if self.plane == self.planes {
                return;
            }

            // The next window is later than `earliest` by the runs' code, and in a large block also
            // by a verbatim bit for each coefficient that they have reached.
            let shift = earliest as u32 % 8 + runs.length + Self::before_window(runs.length)
                - Self::before_window(runs.tests());
            window = if Self::IS_SMALL {
                low >> shift
            } else if shift < 64 {
                low >> shift | high << 1 << (63 - shift)
            } else {
                std::hint::cold_path();
                stream.peek(next + u64::from(now_reached))
            };
        }
    }

    /// Parses any one plane, a window at a time. The caller counts it.
    #[inline(always)]
    pub fn awkward_plane<I: Isa, W: Word>(&mut self, isa: I, stream: Ahead, sink: &mut impl Sink) {
        let Self { end, plane, .. } = *self;
        let verbatim = u64::from(self.reached).min(end - self.at) as u32;
        if N <= 64 {
            put_plane::<W, N>(sink, plane, stream.word(self.at) & !(u64::MAX << verbatim));
        } else {
            copy::<W, N>(stream, self.at, plane, verbatim, sink);
        }
        self.at += u64::from(verbatim);
        if self.at == end {
            self.known = verbatim;
            return;
        }

        // 1 if the window starts inside a run. It then starts a bit early, on a
        // pretended group test.
        let mut in_run = 0;
        loop {
            self.at -= in_run;
            let room = (end - self.at).min(u64::from(Ahead::WINDOW) - 1) as u32;
            let code = (stream.peek(self.at) | in_run) & !(u64::MAX << room);
            // An odd count of ones leaves a run open. It gets a pretended coefficient, which is
            // what zfp does when the budget is spent. The zeros after that end the plane.
            let code = code | u64::from(code.count_ones() & 1) << room;
            let runs = Runs::find(isa, code);
            let bits = isa.drop_tests(runs.found, code);
            let mut advance = runs.length - runs.tests();

            // A run that gets to the last coefficient ends the plane, and leaves that bit out.
            if self.reached + advance >= Self::CELLS {
                let before_last = Self::CELLS - 1 - self.reached;
                let bits = bits & !(u64::MAX << before_last);
                add_bits::<W, N>(sink, plane, self.reached, bits | 1 << before_last);
                // The code has a test, a bit for each coefficient, and a test after
                // each that is a one.
                self.at += u64::from(1 + before_last + bits.count_ones());
                self.reached = Self::CELLS;
                self.known = Self::CELLS;
                return;
            }

            let is_closed = runs.length < room;
            self.at += u64::from(room.min(runs.length + 1));
            // If only the window has ended, and not the budget, the pretended
            // coefficient is taken back.
            in_run = u64::from(runs.length > room && self.at < end);
            advance -= in_run as u32;
            add_bits::<W, N>(sink, plane, self.reached, bits & !(u64::MAX << advance));
            self.reached += advance;
            if is_closed || self.at == end {
                // A closing test says that all later coefficients have a zero.
                self.known = if is_closed { Self::CELLS } else { self.reached };
                return;
            }
        }
    }

    /// Parses a 1-D block's planes up to the verbatim ones, several at a look-up. It
    /// leaves `known` wrong.
    #[inline(always)]
    pub fn line_planes<W: Word>(&mut self, stream: Ahead, sink: &mut impl Sink) {
        (self.at, self.plane) = Self::look_up_lines::<W>(stream, self.at..self.end, self.plane..self.planes, sink);
        self.reached = Self::CELLS;
    }

    /// Returns the position and the number of the next plane. With these in locals and not in
    /// `self`, the compiler keeps the whole loop in registers.
    #[inline(always)]
    fn look_up_lines<W: Word>(stream: Ahead, bits: Range<u64>, planes: Range<u32>, sink: &mut impl Sink) -> (u64, u32) {
        let mut at = bits.start;
        let mut plane = planes.start;
        let mut reached = 0;
        let mut code = stream.peek(at);
        let mut peeked_at = at;
        while at < bits.end && reached < line::VERBATIM {
            if at - peeked_at > u64::from(Ahead::WINDOW - line::READ_BITS) {
                code = stream.peek(at);
                peeked_at = at;
            }
            let read = line::read(reached, code, bits.end - at);

            // The table may have read on into the next block. Such planes are dropped.
            let left = planes.end - plane;
            let index = (4 * plane / W::WIDTH) as usize;
            let shift = 4 * plane % W::WIDTH;
            let found = u64::from(read.planes) & !(u64::MAX << (4 * left.min(u32::BITS / 4)));
            sink.add(index, found << shift);
            sink.add(index + 1, found >> 1 >> (W::WIDTH - 1 - shift));
            if read.count() >= left {
                return (at + u64::from(read.length_of(left)), planes.end);
            }

            at += u64::from(read.length);
            plane += read.count();
            reached = read.reached();
            code >>= read.length;
        }
        (at, plane)
    }

    /// Copies the planes that are left once every coefficient is reached, as far
    /// as the budget goes.
    #[inline(always)]
    pub fn verbatim_planes<W: Word>(&mut self, stream: Ahead, sink: &mut impl Sink) {
        let uncut = (self.planes - self.plane) * Self::CELLS;
        let count = u64::from(uncut).min(self.end - self.at) as u32;
        if count > 0 {
            copy::<W, N>(stream, self.at, self.plane, count, sink);
            self.plane += count.div_ceil(Self::CELLS);
            self.known = (count - 1) % Self::CELLS + 1;
            self.at += u64::from(count);
        }
    }
}
