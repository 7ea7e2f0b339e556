//! Decodes as many blocks at once as a vector has lanes: each is parsed on its own, and the rest is done side by side.
#![forbid(unsafe_code)]

use fearless_simd::prelude::*;

use super::isa::Isa;
use super::lift::{flip_negative, inverse};
use super::parse::{self, Head, Rules, Sink, unit};
use super::repeat::Repeats;
use super::transpose::{transpose, word_of};
use super::word::{MOST_LANES, Word};
use super::{Runs, Start, Tile};
use crate::codec::Codec;
use crate::cpu::bits::Bits;
use crate::cpu::rows::{BlockOrder, Span, Target};
use crate::format::Header;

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
struct Group<I: Isa, W: Word, const N: usize> {
    planes: [W::Vector<I>; N],
    exponents: W::Vector<I>,
    /// For `ZFP_ROUND_LAST`: what to add, and how many coefficients get half of it.
    bias: W::Vector<I>,
    halved: W::Vector<I>,
    depth: u32,
    lanes: usize,
    spans: [Span; MOST_LANES],
    span_count: usize,
    cells: [W::Vector<I>; N],
    tile: Tile<I, W, N>,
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
    let mut group = Group::<I, W, N> {
        planes: [zero; N],
        exponents: zero,
        bias: zero,
        halved: zero,
        depth: 0,
        lanes: 0,
        spans: [Span::default(); MOST_LANES],
        span_count: 0,
        cells: [zero; N],
        tile: Tile::new(isa),
        spare: Vec::new(),
        repeats: Repeats::new(isa, &codec.header),
    };
    let rules = Rules::new(&codec.header);
    let mut at = 0;
    for run in runs {
        at = start.of(run.start, codec, stream);
        let (mut order, mut left) = (BlockOrder::new(&codec.header.shape, run.start), run.len());
        while left > 0 {
            let span = order.take(left.min(lanes - group.lanes));
            target.prefetch(N.ilog2() as usize / 2, span);
            at = match codec.round_last && !rules.reversible {
                false => group.parse::<false>(isa, &rules, stream, at, span),
                true => group.parse::<true>(isa, &rules, stream, at, span),
            };
            left -= span.blocks;
            if group.lanes == lanes {
                group.finish(isa, codec, target);
            }
        }
        start.advance(run.end, at);
    }
    if group.lanes > 0 {
        group.finish(isa, codec, target);
    }
    at
}

impl<I: Isa, W: Word, const N: usize> Group<I, W, N> {
    #[inline(always)]
    fn parse<const ROUND: bool>(&mut self, isa: I, rules: &Rules, stream: Bits, mut at: u64, span: Span) -> u64 {
        isa.vectorize(
            #[inline(always)]
            move || {
                for lane in self.lanes..self.lanes + span.blocks {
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
                self.spans[self.span_count] = span;
                self.span_count += 1;
                self.lanes += span.blocks;
                at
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
        let (unscaled, tile) = (self.exponents.simd_eq(W::splat(isa, Head::UNSCALED as u64)), &mut self.tile);
        inverse::<I, W, N, REVERSIBLE>(
            &self.planes,
            &mut self.cells,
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
