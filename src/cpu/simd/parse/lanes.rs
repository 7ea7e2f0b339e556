//! Parses 8 or 16 3-D blocks of lossy `f32` at once, each in a lane, from starts that are known.
//!
//! One block's planes must be read in turn, and the processor cannot foresee how many there are.
//! Side by side, the blocks share those waits and wrong guesses. The method is that of
//! [`planes`](super::planes), with masks where that has branches:
//!
//! 1. All lanes read plain planes in step. A lane stops at its first plane that gets to the last
//!    coefficient or to the end of the budget, and waits there for the others.
//! 2. All read that plane together. It is the last that can have runs.
//! 3. What is left of a block is verbatim, so its end is now known. A scan needs no more.
//! 4. The planes are put together, and the verbatim ones are copied.
//!
//! ```text
//! plane     0 1 2 3 4 5 6 7 8 9
//! lane 0    . . 1 1 1 2 4 4 4 4         .: empty, and passed with the head
//! lane 1    . 1 1 1 1 1 1 2 4
//! lane 2    . . . 1 1 1                 its planes end before its runs do
//! ```
//!
//! Two things are done a lane at a time. Vectors have no instruction that drops the group tests.
//! And a plane whose runs pass the window is rare, so it goes to the parser of single blocks.

use std::hint::{black_box, cold_path};
use std::ops::Range;

use super::planes::Progress;
use super::{Rules, Sink, bytes_ahead};
use crate::cpu::bits::{Ahead, Bits};
use crate::cpu::simd::isa::Isa;
use crate::cpu::simd::wide::{LANES, Mask, Row, Wide};
use crate::cpu::simd::word::Word;
use crate::format::{Scalar, low_bits, ones};

/// The cells of a 3-D block. Its plane is just one lane wide.
const CELLS: u64 = 64;
const RANK: i32 = 3;
const SCALAR: Scalar = Scalar::F32;
const MOST_PLANES: usize = SCALAR.bits() as usize;
/// A one, then the exponent.
const HEAD_BITS: u32 = 1 + SCALAR.exponent_bits();
pub const EXPONENT_MASK: u64 = low_bits(SCALAR.exponent_bits());
/// Runs that are shorter leave room in a window for a pretended coefficient and a closing test.
const LONG_RUNS: u64 = Ahead::WINDOW as u64 - 1;
/// Fewer blocks are parsed faster one by one.
pub const LEAST_BLOCKS: usize = 6;

/// Whether lanes are compiled for blocks of `cells` cells. The narrowest vectors have too few.
pub const fn exist<I: Isa, W: Word>(cells: usize) -> bool {
    cells == CELLS as usize && W::WIDTH == SCALAR.bits() && Wide::<I>::LANES >= LEAST_BLOCKS
}

/// Whether lanes can read the heads of a stream.
pub fn suit(rules: &Rules) -> bool {
    rules.float && !rules.reversible
}

/// Lanes take only blocks that start before this bit, so that no load can pass the stream's end.
pub fn start_limit(stream: Bits) -> u64 {
    let longest_block = u64::from(HEAD_BITS) + CELLS * (MOST_PLANES as u64 + 1);
    // A lane that stops has looked a plane and its verbatim bits further, with a load of two words.
    let overshoot = 4 * CELLS + u64::from(u128::BITS);
    stream.end().saturating_sub(longest_block + overshoot)
}

/// 64 bits of the stream from each of these positions.
#[inline(always)]
pub fn words<I: Isa>(stream: Bits, at: Wide<I>) -> Wide<I> {
    let (low, high) = (at >> 3).gather(stream.0);
    low.shift_in(high, at & 7)
}

/// [`Ahead::WINDOW`] or more bits of the stream at these positions, then zeros.
#[inline(always)]
fn windows<I: Isa>(stream: Bits, at: Wide<I>) -> Wide<I> {
    (at >> 3).gather(stream.0).0 >> (at & 7)
}

/// Whether the heads at the low end of `bits` have exponents. The others are blocks of zeros.
#[inline(always)]
pub fn has_exponent<I: Isa>(bits: Wide<I>) -> Mask<I> {
    (bits & 1).equals(1)
}

/// The exponents of those heads.
#[inline(always)]
pub fn exponents<I: Isa>(bits: Wide<I>) -> Wide<I> {
    bits >> 1 & EXPONENT_MASK
}

/// Room for the planes of all lanes.
pub struct Planes {
    /// At first only the verbatim bits of the plain planes.
    bits: [Row; MOST_PLANES],
    runs: [KeptRuns; MOST_PLANES],
}

/// A plain plane's runs, until their group tests are dropped.
#[derive(Clone, Copy, Default)]
struct KeptRuns {
    found: Row,
    /// The bits of the code that are no tests.
    coefficients: Row,
    /// The coefficient at which they start.
    first: Row,
}

impl Default for Planes {
    fn default() -> Self {
        Self { bits: [Row::default(); MOST_PLANES], runs: [KeptRuns::default(); MOST_PLANES] }
    }
}

/// As the `Runs` of one block.
struct LaneRuns<I: Isa> {
    length: Wide<I>,
    found: Wide<I>,
    /// The coefficients that they pass.
    advance: Wide<I>,
}

impl<I: Isa> LaneRuns<I> {
    #[inline(always)]
    fn find(code: Wide<I>) -> Self {
        let found = code & !code.running_parity();
        let stops = (found << 1 | 1) & !code;
        let before_first_stop = (stops - 1) & !stops;
        let length = before_first_stop.count_ones();
        let found = found & before_first_stop;
        Self { length, found, advance: length - found.count_ones() }
    }
}

/// The plane of each block that step 2 has read.
struct LastRuns<I: Isa> {
    /// [`u64::MAX`] where there was none.
    plane: Wide<I>,
    bits: Wide<I>,
}

/// The [`Progress`] of a block in each lane. Positions count from the stream's start.
pub struct Lanes<'a, I: Isa> {
    isa: I,
    stream: Bits<'a>,
    at: Wide<I>,
    end: Wide<I>,
    plane: Wide<I>,
    planes: Wide<I>,
    reached: Wide<I>,
}

impl<'a, I: Isa> Lanes<'a, I> {
    /// Reads the heads at `starts`, which must be below [`start_limit`], from the `first` bits there.
    /// A lane whose first bit is a zero has nothing to do. This is [`Rules::head`] for lossy floats.
    #[inline(always)]
    pub fn new(isa: I, rules: &Rules, stream: Bits<'a>, starts: Wide<I>, first: Wide<I>) -> Self {
        let budget = u64::from(rules.params.budget(HEAD_BITS));
        // The stored exponent at which a block has no planes, which may be negative.
        let floor = i64::from(rules.params.min_exp) + i64::from(SCALAR.exponent_bias() - 2 * RANK - 2);
        let above_floor = (exponents(first) + (-floor).max(0) as u64).saturating_sub(floor.max(0) as u64);
        let most_planes = u64::from(rules.params.max_prec).min(MOST_PLANES as u64);
        let planes = has_exponent(first).select(above_floor.min(most_planes), 0);

        // Until a coefficient is reached, a plane is a single zero.
        let empty = (first >> u64::from(HEAD_BITS)).trailing_zeros().min(planes).min(budget);
        let after_head = starts + u64::from(HEAD_BITS);
        let reached = Wide::splat(isa, 0);
        Self { isa, stream, at: after_head + empty, end: after_head + budget, plane: empty, planes, reached }
    }

    /// Where the planes end, in the lanes that have any.
    #[inline(always)]
    pub fn ends(mut self) -> Wide<I> {
        self.plain_planes(None);
        self.last_runs();
        self.at + self.verbatim_bits()
    }

    /// Returns the planes from the top, as far as any block has bits.
    #[inline(always)]
    pub fn planes(mut self, room: &mut Planes) -> &[Row] {
        let plain = self.plain_planes(Some(room));
        let last = self.last_runs();
        let depth = self.assemble(plain, last, room);
        &room.bits[..depth]
    }

    /// The 64 bits from position `at`, and a window that starts after those that are `verbatim`.
    #[inline(always)]
    fn read(&self, at: Wide<I>, verbatim: Wide<I>) -> (Wide<I>, Wide<I>) {
        let (low, high) = (at >> 3).gather(self.stream.0);
        let in_byte = at & 7;
        let word = low.shift_in(high, in_byte);
        (word, word.shift_in(high >> in_byte, verbatim))
    }

    /// The lanes whose next plane may have runs.
    #[inline(always)]
    fn has_runs(&self) -> Mask<I> {
        self.plane.is_below(self.planes) & self.reached.is_below(CELLS)
    }

    /// Step 1. Returns the numbers of the planes that it has `kept`.
    #[inline(always)]
    fn plain_planes(&mut self, mut kept: Option<&mut Planes>) -> Range<usize> {
        let mut going = self.has_runs();
        let first = going.select(self.plane, MOST_PLANES as u64).least() as usize;
        let mut row = first;
        // These run ahead as if each plane were plain, so that the next load need not wait to know.
        let (mut at, mut reached) = (self.at, self.reached);
        while going.any() {
            // Planes are kept by the row, so there a block with more empty planes waits for its turn.
            let reading = if kept.is_some() { going & self.plane.equals(row as u64) } else { going };
            let verbatim = reached & (CELLS - 1);
            let runs_at = at + reached;
            let (word, code) = match kept {
                Some(_) => self.read(at, verbatim),
                None => (Wide::splat(self.isa, 0), windows(self.stream, runs_at)),
            };
            let runs = LaneRuns::find(code);
            at = reading.select(runs_at + 1 + runs.length, at);
            reached = reading.select(verbatim + runs.advance, verbatim);

            let is_plain = reading & runs.length.is_below(LONG_RUNS) & at.is_below(self.end) & reached.is_below(CELLS);
            if let Some(kept) = &mut kept {
                is_plain.select(word.low_bits(verbatim), 0).store(&mut kept.bits[row]);
                is_plain.select(runs.found, 0).store(&mut kept.runs[row].found);
                (runs.found | !code).store(&mut kept.runs[row].coefficients);
                verbatim.store(&mut kept.runs[row].first);
            }
            self.at = is_plain.select(at, self.at);
            self.reached = is_plain.select(reached, self.reached);
            self.plane = is_plain.select(self.plane + 1, self.plane);
            let goes_on = is_plain & self.plane.is_below(self.planes);
            going = if kept.is_some() { (going & !reading) | goes_on } else { goes_on };

            let is_long = reading & !runs.length.is_below(LONG_RUNS);
            if is_long.any() {
                cold_path();
                let unwanted = &mut Row::default();
                self.long_planes(is_long, kept.as_mut().map_or(unwanted, |kept| &mut kept.bits[row]));
                going = going | (is_long & self.has_runs());
                (at, reached) = (self.at, self.reached);
            }
            row += 1;
        }
        first..row
    }

    /// Reads one plane in each of `lanes`, into `bits`, with the parser of single blocks.
    #[inline(always)]
    fn long_planes(&mut self, lanes: Mask<I>, bits: &mut Row) {
        let (mut at, mut reached, end) = (self.at.row(), self.reached.row(), self.end.row());
        for lane in ones(lanes.bits()) {
            let lane = lane % LANES;
            let origin = at.0[lane] / 8 * 8;
            let mut progress = Progress::<{ CELLS as usize }> {
                at: at.0[lane] - origin,
                end: end.0[lane] - origin,
                plane: 0,
                planes: 1,
                reached: reached.0[lane] as u32,
                known: 0,
            };
            let spare = &mut Vec::new();
            let stream = self.stream.ahead(origin, const { bytes_ahead(CELLS as usize, 1) }, spare);
            progress.awkward_plane::<I, i32>(self.isa, stream, &mut OnePlane(&mut bits.0[lane]));
            at.0[lane] = origin + progress.at;
            reached.0[lane] = progress.reached.into();
        }
        self.at = Wide::load(self.isa, &at);
        self.reached = Wide::load(self.isa, &reached);
        self.plane = lanes.select(self.plane + 1, self.plane);
    }

    /// Step 2. It is [`Progress::awkward_plane`] for a plane that fits one window.
    #[inline(always)]
    fn last_runs(&mut self) -> LastRuns<I> {
        let reading = self.has_runs();
        let plane = reading.select(self.plane, u64::MAX);
        let one = Wide::splat(self.isa, 1);
        if !reading.any() {
            return LastRuns { plane, bits: one };
        }
        let reached = self.reached & (CELLS - 1);
        let (word, code) = self.read(self.at, reached);
        let verbatim = reached.min(self.end - self.at);
        let runs_at = self.at + verbatim;

        // A run that the budget leaves open gets a pretended coefficient.
        let room = (self.end - runs_at).min(LONG_RUNS);
        let code = code.low_bits(room);
        let code = code | (code.count_ones() & 1) << room;
        let runs = LaneRuns::find(code);
        // `black_box` forces a spill to the stack. Without it LLVM extracts each lane on its own, which is slower.
        let mut bits = runs.found.row();
        black_box(&mut bits).extract(self.isa, black_box(&(runs.found | !code).row()));
        let bits = Wide::load(self.isa, &bits);

        // A run that gets to the last coefficient ends the plane, and leaves that bit out.
        let before_last = reached ^ (CELLS - 1);
        let is_full = before_last.is_below(runs.advance);
        let coded = bits.low_bits(before_last);
        let length = is_full.select(one + before_last + coded.count_ones(), room.min(runs.length + 1));
        let bits = is_full.select(coded | one << before_last, bits);

        self.at = reading.select(runs_at + length, self.at);
        self.plane = reading.select(self.plane + 1, self.plane);
        LastRuns { plane, bits: word.low_bits(verbatim) | bits << reached }
    }

    /// Step 3: the bits that are left in each block.
    #[inline(always)]
    fn verbatim_bits(&self) -> Wide<I> {
        ((self.planes - self.plane) << u64::from(CELLS.ilog2())).min(self.end - self.at)
    }

    /// Step 4. Returns the number of planes that it leaves in `kept`.
    #[inline(always)]
    fn assemble(&mut self, plain: Range<usize>, last: LastRuns<I>, kept: &mut Planes) -> usize {
        let isa = self.isa;
        for runs in &mut kept.runs[plain.clone()] {
            runs.found.extract(isa, &runs.coefficients);
        }
        let mut left = self.verbatim_bits();
        let first_verbatim = (!left.equals(0)).select(self.plane, u64::MAX).least();
        let depth = (self.plane + ((left + (CELLS - 1)) >> u64::from(CELLS.ilog2()))).most() as usize;
        for (number, (row, runs)) in kept.bits[..depth].iter_mut().zip(&kept.runs).enumerate() {
            let mut bits = Wide::splat(isa, 0);
            if plain.contains(&number) {
                bits = Wide::load(isa, row) | Wide::load(isa, &runs.found) << Wide::load(isa, &runs.first);
            }
            bits = last.plane.equals(number as u64).select(last.bits, bits);
            if number as u64 >= first_verbatim {
                let count = self.plane.is_below(number as u64 + 1).select(left.min(CELLS), 0);
                let word = words(self.stream, self.at);
                bits = bits | count.equals(CELLS).select(word, word.low_bits(count & (CELLS - 1)));
                self.at = self.at + count;
                left = left - count;
            }
            bits.store(row);
        }
        depth
    }
}

/// Receives a single plane.
struct OnePlane<'a>(&'a mut u64);

impl Sink for OnePlane<'_> {
    #[inline(always)]
    fn set(&mut self, _: usize, bits: u64) {
        *self.0 = bits;
    }

    #[inline(always)]
    fn add(&mut self, _: usize, bits: u64) {
        *self.0 |= bits;
    }
}
