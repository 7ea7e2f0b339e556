//! Decodes as many blocks at once as a vector has lanes: they are parsed one by one, or
//! [in lanes](lanes) where that is possible, and the rest is done side by side.
#![forbid(unsafe_code)]

use std::ops::Range;

use fearless_simd::prelude::*;

use super::isa::Isa;
use super::lift::{flip_negative, inverse};
use super::parse::lanes::{self, Lanes, Planes};
use super::parse::{self, Head, Rules, Sink, unit};
use super::repeat::Repeats;
use super::transpose::{transpose, word_of};
use super::wide::{self, CACHE_LINE_BITS, Row, Wide};
use super::word::{MOST_LANES, Word};
use super::{Runs, Start, Tile};
use crate::codec::Codec;
use crate::cpu::bits::Bits;
use crate::cpu::rows::{BlockOrder, Span, Target};
use crate::format::{Header, low_bits, ones};

/// The cache lines of a group at the highest rate.
const MOST_LINES_AHEAD: u64 = 64;

/// One lane of the words that hold the planes.
struct LaneSink<'a, V, W, const N: usize>(&'a mut [V; N], usize, std::marker::PhantomData<W>);

impl<V: std::ops::IndexMut<usize, Output = W>, W: Word, const N: usize> LaneSink<'_, V, W, N> {
    /// Word numbers wrap, since the parser may add nothing to the word after the last.
    #[inline(always)]
    fn update(&mut self, index: usize, bits: u64, old: impl Fn(W) -> u64) {
        let parts = (unit::<W>(N) / W::WIDTH) as usize;
        for part in 0..parts {
            let word = &mut self.0[(index * parts + part) % N][self.1];
            *word = W::from_bits(old(*word) | bits >> (32 * part));
        }
    }
}

impl<V: std::ops::IndexMut<usize, Output = W>, W: Word, const N: usize> Sink for LaneSink<'_, V, W, N> {
    #[inline(always)]
    fn set(&mut self, index: usize, bits: u64) {
        self.update(index, bits, |_| 0);
    }

    #[inline(always)]
    fn add(&mut self, index: usize, bits: u64) {
        self.update(index, bits, W::bits);
    }
}

/// The blocks that are parsed and wait for the vector steps.
struct Group<'a, I: Isa, W: Word, const N: usize> {
    planes: [W::Vector<I>; N],
    exponents: W::Vector<I>,
    /// For `ZFP_ROUND_LAST`: what to add, and how many coefficients get half of it.
    bias: W::Vector<I>,
    halved: W::Vector<I>,
    depth: u32,
    lanes: usize,
    /// Where each block starts, if they are to be parsed in lanes.
    starts: Row,
    spans: [Span; MOST_LANES],
    span_count: usize,
    /// These two are borrowed, since the compiler would clear them elsewhere and copy them in.
    cells: &'a mut [W::Vector<I>; N],
    tile: &'a mut Tile<I, W, N>,
    spare: Vec<u8>,
    repeats: Option<Repeats<I, W, N>>,
}

/// Decodes `runs` of blocks, and returns the bit at which the last ends.
#[inline(never)]
pub fn decode_groups<I: Isa, W: Word, const N: usize>(
    isa: I,
    codec: &Codec,
    stream: Bits,
    mut start: Start,
    runs: Runs,
    target: &Target,
) -> u64 {
    let (zero, lanes) = (W::splat(isa, 0), W::Vector::<I>::LEN);
    // Clearing the group is much of the work for a small chunk, so it is done with wide stores.
    let zeros = || {
        isa.vectorize(
            #[inline(always)]
            || [W::splat(isa, 0); N],
        )
    };
    let mut group = Group::<I, W, N> {
        planes: zeros(),
        // An exponent of 0 would give idle lanes a subnormal scale, which is slow.
        exponents: W::splat(isa, Head::EMPTY as u64),
        bias: zero,
        halved: zero,
        depth: 0,
        lanes: 0,
        starts: Row::default(),
        spans: [Span::default(); MOST_LANES],
        span_count: 0,
        cells: &mut zeros(),
        tile: &mut Tile::new(isa),
        spare: Vec::new(),
        repeats: Repeats::new(isa, &codec.header),
    };
    let rules = Rules::new(&codec.header);
    let rounds = codec.round_last && !rules.reversible;
    let fixed_bits = codec.header.fixed_block_bits();
    let has_lengths = start.length(0, fixed_bits).is_some();
    // Lanes need every block's start, and do not tell what rounding needs.
    let in_lanes = const { lanes::exist::<I, W>(N) } && lanes::suit(&rules) && has_lengths && !rounds;
    let mut room = None;
    let mut finish = |group: &mut Group<I, W, N>| {
        if const { lanes::exist::<I, W>(N) } && in_lanes {
            group.parse_from_starts(isa, &rules, stream, &mut room);
        }
        group.finish(isa, codec, target);
    };

    let mut at = 0;
    for run in runs {
        at = start.of(run.start, codec, stream);
        let (mut order, mut block) = (BlockOrder::new(&codec.header.shape, run.start), run.start);
        while block < run.end {
            let span = order.take((run.end - block).min(lanes - group.lanes));
            target.prefetch(N.ilog2() as usize / 2, span);
            let taken = group.take(span);
            if in_lanes {
                for (lane, block) in taken.zip(block..) {
                    group.starts.0[lane] = at;
                    at += start.length(block, fixed_bits).unwrap_or_default();
                }
            } else if rounds {
                at = group.parse::<true>(isa, &rules, stream, at, taken);
            } else {
                at = group.parse::<false>(isa, &rules, stream, at, taken);
            }
            block += span.blocks;
            if group.lanes == lanes {
                finish(&mut group);
            }
        }
        start.advance(run.end, at);
    }
    if group.lanes > 0 {
        finish(&mut group);
    }
    at
}

impl<I: Isa, W: Word, const N: usize> Group<'_, I, W, N> {
    /// Adds a span, and returns the lanes of its blocks.
    #[inline(always)]
    fn take(&mut self, span: Span) -> Range<usize> {
        self.spans[self.span_count] = span;
        self.span_count += 1;
        self.lanes += span.blocks;
        self.lanes - span.blocks..self.lanes
    }

    /// Parses blocks that follow one another from bit `at` into `lanes`, and returns where they end.
    #[inline(always)]
    fn parse<const ROUND: bool>(
        &mut self,
        isa: I,
        rules: &Rules,
        stream: Bits,
        mut at: u64,
        lanes: Range<usize>,
    ) -> u64 {
        isa.vectorize(
            #[inline(always)]
            move || {
                for lane in lanes {
                    let lane = lane % W::Vector::<I>::LEN;
                    let mut repeats = self.repeats.as_mut().filter(|repeats| !ROUND && repeats.has_head(stream, at));
                    if let Some(repeats) = &mut repeats
                        && let Some(end) = repeats.take(stream, at, lane)
                    {
                        self.exponents[lane] = repeats.exponent;
                        self.depth = self.depth.max(repeats.depth);
                        at = end;
                        continue;
                    }
                    let mut sink = LaneSink(&mut self.planes, lane, std::marker::PhantomData);
                    let parsed = parse::block::<I, W, N, ROUND>(isa, rules, stream, &mut self.spare, at, &mut sink);
                    self.exponents[lane] = W::from_bits(parsed.head.exponent as u64);
                    if ROUND {
                        let (bias, halved) = parsed.rounding(N);
                        (self.bias[lane], self.halved[lane]) = (W::from_bits(bias), W::from_bits(halved as u64));
                    }
                    if let Some(repeats) = repeats {
                        repeats.offer([at, parsed.next], &self.planes, lane, self.exponents[lane], parsed.begun);
                    }
                    self.depth = self.depth.max(parsed.begun);
                    at = parsed.next;
                }
                at
            },
        )
    }

    /// Parses all the group's blocks from their `starts`. The `room` for lanes is made at its first use.
    fn parse_from_starts(&mut self, isa: I, rules: &Rules, stream: Bits, room: &mut Option<Box<Planes>>) {
        let (first, last) = (self.starts.0[0], self.starts.0[self.lanes - 1]);
        let mut left = low_bits(self.lanes as u32);
        if self.lanes >= lanes::LEAST_BLOCKS && last < lanes::start_limit(stream) {
            // The next group is likely to follow this one, and to be as long.
            let lines = ((last - first) / CACHE_LINE_BITS).min(MOST_LINES_AHEAD) + 2;
            for line in 1..=lines {
                wide::prefetch(stream.0, last + line * CACHE_LINE_BITS);
            }
            // Lanes that have no block repeat the first, which costs nothing.
            self.starts.0[self.lanes..].fill(first);
            left &= self.parse_in_lanes(isa, rules, stream, room.get_or_insert_default());
        }
        for lane in ones(left) {
            self.parse::<false>(isa, rules, stream, self.starts.0[lane], lane..lane + 1);
        }
    }

    /// Returns a bit for each block that it leaves, since too few are more than zeros.
    #[inline(always)]
    fn parse_in_lanes(&mut self, isa: I, rules: &Rules, stream: Bits, room: &mut Planes) -> u64 {
        isa.vectorize(
            #[inline(always)]
            move || {
                let starts = Wide::load(isa, &self.starts);
                let first = lanes::words(stream, starts);
                let exponents = lanes::has_exponent(first).select(lanes::exponents(first), Head::EMPTY as u64);
                [self.exponents, _] = halves::<I, W>(isa, &exponents.row());
                let coded = lanes::has_exponent(first).bits();
                if (coded.count_ones() as usize) < lanes::LEAST_BLOCKS {
                    return coded;
                }
                let planes = Lanes::new(isa, rules, stream, starts, first).planes(room);
                self.depth = planes.len() as u32;
                for (words, plane) in self.planes.as_chunks_mut().0.iter_mut().zip(planes) {
                    *words = halves::<I, W>(isa, plane);
                }
                0
            },
        )
    }

    /// Turns the parsed planes into values, stores them, and empties the group.
    #[inline(always)]
    fn finish(&mut self, isa: I, codec: &Codec, target: &Target) {
        isa.vectorize(
            #[inline(always)]
            move || {
                let header = &codec.header;
                if let Some(repeats) = &mut self.repeats {
                    repeats.fill_in(isa, &mut self.planes);
                }
                transpose::<I, W, N, false>(&mut self.planes, self.depth);
                if header.params.is_reversible() {
                    self.fill_tile::<true>(isa, header);
                } else {
                    if codec.round_last {
                        self.add_bias(isa);
                    }
                    self.fill_tile::<false>(isa, header);
                }
                self.planes.fill(W::splat(isa, 0));
                self.tile.store(&self.spans[..self.span_count], target);
                (self.depth, self.lanes, self.span_count) = (0, 0, 0);
            },
        );
    }

    #[inline(always)]
    fn add_bias(&mut self, isa: I) {
        let half = W::shift_down::<I>(self.bias, 1);
        for coefficient in 0..N {
            let bias = self.halved.simd_gt(W::splat(isa, coefficient as u64)).select(half, self.bias);
            self.planes[word_of(coefficient, N, W::WIDTH)] += bias;
        }
    }

    /// From coefficients to the cells that HDF5 expects.
    #[inline(always)]
    fn fill_tile<const REVERSIBLE: bool>(&mut self, isa: I, header: &Header) {
        let (zero, float, big_endian) = (W::splat(isa, 0), header.scalar.is_float(), header.big_endian);
        // Zero times a negative integer is -0, so what must be +0 is cleared after the multiplication.
        let scaled = self.exponents.simd_gt(if REVERSIBLE { zero } else { W::splat(isa, Head::EMPTY as u64) });
        let (scales, keep) =
            (W::scales::<I>(scaled.select(self.exponents, W::splat(isa, 127))), scaled.select(!zero, zero));
        let (unscaled, tile) = (self.exponents.simd_eq(W::splat(isa, Head::UNSCALED as u64)), &mut *self.tile);
        inverse::<I, W, N, REVERSIBLE>(
            &self.planes,
            self.cells,
            #[inline(always)]
            |row, mut cells| {
                if float {
                    for cell in &mut cells {
                        let floats = W::multiply::<I>(W::to_floats::<I>(*cell), scales) & keep;
                        *cell = if REVERSIBLE { unscaled.select(flip_negative::<I, W>(*cell), floats) } else { floats };
                    }
                }
                if big_endian {
                    for cell in &mut cells {
                        *cell = cell.swap_bytes();
                    }
                }
                tile.fill_row(row, cells);
            },
        );
    }
}

/// The low and the high halves of a row's numbers.
#[inline(always)]
fn halves<I: Isa, W: Word>(isa: I, row: &Row) -> [W::Vector<I>; 2] {
    let (first, second) = bytemuck::cast_slice::<u64, W>(&row.0[..Wide::<I>::LANES]).split_at(W::Vector::<I>::LEN);
    W::Vector::<I>::from_slice(isa, first).deinterleave(W::Vector::<I>::from_slice(isa, second)).into()
}
