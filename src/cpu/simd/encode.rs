//! Encodes as many blocks at once as a vector has lanes.
//!
//! The vector steps only notice the blocks that need the guard; what to do about them is decided there, a block at a time.
#![forbid(unsafe_code)]

use std::ops::Range;

use fearless_simd::prelude::*;

use super::Tile;
use super::emit::{self, OVERSHOOT};
use super::isa::Isa;
use super::lift::{flip_negative, forward, inverse};
use super::parse::unit;
use super::transpose::transpose;
use super::word::Word;
use crate::Result;
use crate::cpu::bits::{BitBuffer, Bits, Writer};
use crate::cpu::guard::Guard;
use crate::cpu::reference::{decode_block, encode_block};
use crate::cpu::view::{Cursor, Source};
use crate::format::{Header, low_bits, ones, power_of_two};

/// Blocks on their way to the stream. Sets of lanes are bit masks.
struct Group<'a, I: Isa, W: Word, const N: usize> {
    isa: I,
    header: &'a Header,
    tolerance: Option<f64>,
    tile: Tile<I, W, N>,
    cells: [W::Vector<I>; N],
    integers: [W::Vector<I>; N],
    /// The coefficients, and after the transpose the planes.
    words: [W::Vector<I>; N],
    /// The bits of each block's largest magnitude.
    largest: W::Vector<I>,
    /// Each block's stored exponent; 0 for floats with nothing to code.
    exponents: W::Vector<I>,
    planes: W::Vector<I>,
    /// The bits that any coefficient of the block has.
    used: W::Vector<I>,
    unscaled: u64,
}

#[inline(never)]
pub fn encode_groups<I: Isa, W: Word, const N: usize>(
    isa: I,
    header: &Header,
    source: &Source,
    blocks: Range<usize>,
    mut guard: Option<&mut Guard>,
    out: &mut BitBuffer,
) -> Result<()> {
    let (zero, lanes) = (W::splat(isa, 0), W::Vector::<I>::LEN);
    let mut group = Group::<I, W, N> {
        isa,
        header,
        tolerance: header.tolerance(),
        tile: Tile::new(isa),
        cells: [zero; N],
        integers: [zero; N],
        words: [zero; N],
        largest: zero,
        exponents: zero,
        planes: zero,
        used: zero,
        unscaled: 0,
    };
    let room = lanes as u64 * u64::from(header.longest_block_bits()) + OVERSHOOT;
    let mut cursor = Cursor::new(&header.shape, blocks.start);
    for first in blocks.clone().step_by(lanes) {
        let count = lanes.min(blocks.end - first);
        let mut odd = group.load(source, &mut cursor, count, guard.is_some()) & low_bits(count as u32);
        if let Some(guard) = guard.as_deref_mut() {
            for lane in ones(std::mem::take(&mut odd)) {
                group.edit(lane, |cells, _| guard.hide_missing(first + lane, cells));
            }
        }
        // Outside this loop's first round, only the blocks that the guard has just changed are looked at again.
        let mut unchecked = if guard.is_some() && group.tolerance.is_some() { low_bits(count as u32) } else { 0 };
        loop {
            let doubtful = group.transform(unchecked);
            unchecked = 0;
            for lane in ones(doubtful) {
                let guard = guard.as_deref_mut().expect("only a guard asks for checks");
                let accepted = group.edit(lane, |cells, decoded| guard.accept(first + lane, cells, decoded));
                unchecked |= u64::from(!accepted) << lane;
            }
            if unchecked == 0 {
                break;
            }
        }

        // Whether an unsigned value wraps depends on where its block is cut, which shows only once it is written.
        let mut may_wrap = Vec::new();
        let watched = (guard.is_some() && header.hints.unsigned && group.tolerance.is_none()).then_some(&mut may_wrap);
        group.write(count, odd, room, watched, out)?;
        if let Some(guard) = guard.as_deref_mut() {
            for (lane, start) in may_wrap {
                let (decoded, _) = decode_block(header, false, Bits(out.bytes()), start);
                guard.accept(first + lane, &mut group.lane(lane), &decoded);
            }
        }
    }
    Ok(())
}

impl<I: Isa, W: Word, const N: usize> Group<'_, I, W, N> {
    const RANK: usize = N.ilog2() as usize / 2;
    /// The stored exponent below which zfp's scale factor overflows.
    const TINY: u64 = W::WIDTH as u64 - 2;

    #[inline(always)]
    fn splat(&self, bits: u64) -> W::Vector<I> {
        W::splat(self.isa, bits)
    }

    fn lane(&self, lane: usize) -> [u64; N] {
        std::array::from_fn(|place| self.cells[place][lane].bits())
    }

    /// Lets `change` see one block's cells, and what [`Self::transform`] found them to decode to.
    #[inline(never)]
    fn edit<T>(&mut self, lane: usize, change: impl FnOnce(&mut [u64], &[u64]) -> T) -> T {
        let mut cells = self.lane(lane);
        let result = change(&mut cells, &std::array::from_fn::<_, N, _>(|place| self.integers[place][lane].bits()));
        self.cells.iter_mut().zip(cells).for_each(|(vector, cell)| vector[lane] = W::from_bits(cell));
        self.largest[lane] = W::from_bits(cells.iter().map(|cell| cell & W::MAGNITUDE).max().unwrap_or(0));
        result
    }

    /// Loads `count` blocks. Returns those with missing cells if `guarded`, else those that zfp would ruin.
    #[inline(always)]
    fn load(&mut self, source: &Source, cursor: &mut Cursor, count: usize, guarded: bool) -> u64 {
        self.isa.vectorize(
            #[inline(always)]
            move || {
                let Header { scalar, params, hints, big_endian, .. } = self.header;
                let mut lane = 0;
                while lane < count {
                    let span = cursor.take(count - lane);
                    self.tile.load(lane, span, source);
                    lane += span.blocks;
                }
                self.tile.spread(&mut self.cells);
                if *big_endian {
                    for cells in &mut self.cells {
                        *cells = cells.swap_bytes();
                    }
                }

                let mut odd = 0;
                if scalar.is_float() {
                    self.largest = self.fold(
                        #[inline(always)]
                        |most, cells| most.max(cells & W::from_bits(W::MAGNITUDE)),
                        #[inline(always)]
                        |a, b| a.max(b),
                    );
                    odd = self.largest.simd_ge(self.splat(W::FLOAT.nearest(f64::INFINITY))).to_bitmask();
                    if !guarded {
                        let tiny = self.largest.simd_lt(self.splat((Self::TINY - 1) << W::FRACTION));
                        odd |= (tiny & self.largest.simd_gt(self.splat(0))).to_bitmask();
                        return if params.is_reversible() { 0 } else { odd };
                    }
                } else if guarded {
                    // Set in the top two bits: an unsigned value, or a signed one's magnitude, of 2^(WIDTH - 2) or more.
                    let signed = self.splat(if hints.unsigned { 0 } else { u64::MAX });
                    let high = self.fold(
                        #[inline(always)]
                        |all, cells| {
                            let sign = (cells >> (W::WIDTH - 1)) & signed;
                            all | ((cells ^ sign) - sign)
                        },
                        #[inline(always)]
                        |a, b| a | b,
                    );
                    odd = (high >> (W::WIDTH - 2)).simd_ne(self.splat(0)).to_bitmask();
                }
                for &missing in hints.missing().iter().filter(|_| guarded) {
                    // A fill value is usually larger than all data, which rules it out at once.
                    if !scalar.is_float() || self.largest.simd_ge(self.splat(missing & W::MAGNITUDE)).any_true() {
                        let missing = self.splat(missing);
                        let mut found = self.cells[0].simd_eq(missing);
                        for cells in &self.cells {
                            found |= cells.simd_eq(missing);
                        }
                        odd |= found.to_bitmask();
                    }
                }
                odd
            },
        )
    }

    /// Folds each block's cells in four independent chains, and joins those.
    #[inline(always)]
    fn fold(
        &self,
        step: impl Fn(W::Vector<I>, W::Vector<I>) -> W::Vector<I>,
        join: impl Fn(W::Vector<I>, W::Vector<I>) -> W::Vector<I>,
    ) -> W::Vector<I> {
        let mut chains = [self.splat(0); 4];
        for row in self.cells.as_chunks::<4>().0 {
            for at in 0..4 {
                chains[at] = step(chains[at], row[at]);
            }
        }
        join(join(chains[0], chains[1]), join(chains[2], chains[3]))
    }

    /// Works out heads and coefficients. Returns those of the `unchecked` blocks that may miss the tolerance.
    #[inline(always)]
    fn transform(&mut self, unchecked: u64) -> u64 {
        self.isa.vectorize(
            #[inline(always)]
            move || {
                let Header { scalar, params, .. } = *self.header;
                self.planes = self.splat(params.max_prec.min(W::WIDTH).into());
                if scalar.is_float() {
                    self.scale();
                } else {
                    self.integers = self.cells;
                }
                if params.is_reversible() {
                    forward::<I, W, N, true>(&mut self.integers, &mut self.words);
                } else {
                    forward::<I, W, N, false>(&mut self.integers, &mut self.words);
                }
                if params.is_reversible() || !scalar.is_float() {
                    self.used = self.splat(0);
                    for word in self.words {
                        self.used |= word;
                    }
                }
                if unchecked == 0 { 0 } else { self.doubtful(unchecked) }
            },
        )
    }

    /// Turns floats into integers.
    #[inline(always)]
    fn scale(&mut self) {
        let (params, bias, zero) = (self.header.params, W::FLOAT.exponent_bias(), self.splat(0));
        let own =
            self.largest.simd_eq(zero).select(zero, W::shift_down::<I>(self.largest, W::FRACTION) + self.splat(1));
        let exponents = own.max(self.splat((W::FLOAT.lowest_exponent() + bias) as u64));
        self.exponents = own;
        if !params.is_reversible() {
            let gain = self.splat((2 * Self::RANK as i32 + 2 - bias - params.min_exp) as u64);
            self.planes = self.planes.min(exponents + gain);
            self.exponents = (own.simd_gt(zero) & (own + gain).simd_gt(zero)).select(exponents, zero);
        }

        // zfp's one factor overflows for tiny values. Two halves do not, and cost a second multiplication only there.
        let power = self.splat((W::WIDTH as i32 - 2 + bias) as u64)
            - own.simd_eq(zero).select(self.splat(bias as u64), exponents);
        let tiny = power.simd_gt(self.splat(bias as u64));
        if tiny.any_true() {
            let (first, second) = (W::powers::<I>(power >> 1), W::powers::<I>(power - (power >> 1)));
            for (integers, &cells) in self.integers.iter_mut().zip(&self.cells) {
                *integers = W::to_integers::<I>(W::multiply::<I>(W::multiply::<I>(cells, first), second));
            }
        } else {
            let factor = W::powers::<I>(power);
            for (integers, &cells) in self.integers.iter_mut().zip(&self.cells) {
                *integers = W::to_integers::<I>(W::multiply::<I>(cells, factor));
            }
        }

        if params.is_reversible() {
            let (scales, mut lost) = (W::scales::<I>(own.simd_eq(zero).select(self.splat(127), own)), zero);
            for (&integers, &cells) in self.integers.iter().zip(&self.cells) {
                lost |= W::multiply::<I>(W::to_floats::<I>(integers), scales) ^ cells;
            }
            let unscaled =
                lost.simd_ne(zero) | tiny | self.largest.simd_ge(self.splat(W::FLOAT.nearest(f64::INFINITY)));
            self.unscaled = unscaled.to_bitmask();
            if self.unscaled != 0 {
                for (integers, &cells) in self.integers.iter_mut().zip(&self.cells) {
                    *integers = unscaled.select(flip_negative::<I, W>(cells), *integers);
                }
            }
        }
    }

    /// Where the tolerance is not certain, leaves in `integers` what the blocks decode to, and compares.
    #[inline(always)]
    fn doubtful(&mut self, unchecked: u64) -> u64 {
        let (zero, float) = (self.splat(0), self.header.scalar.is_float());
        let (risky_planes, risky_fraction) = Guard::overflow_risk(self.header);
        let near_top = (W::shift_down::<I>(self.largest, W::FRACTION - 8) & self.splat(255))
            .simd_ge(self.splat(risky_fraction.into()));
        let risky = self.planes.simd_gt(self.splat(Guard::safe_planes(self.header).into()))
            | self.planes.simd_eq(self.splat(risky_planes.into())) & near_top
            | self.exponents.simd_gt(self.splat(2 * W::FLOAT.exponent_bias() as u64));
        let unchecked = unchecked & if float { (risky & self.exponents.simd_gt(zero)).to_bitmask() } else { u64::MAX };
        if unchecked == 0 {
            return 0;
        }

        let kept = !zero << (self.splat(W::WIDTH.into()) - self.planes.max(self.splat(1)));
        let (mut coefficients, mut scratch) = (self.words, [zero; N]);
        for word in &mut coefficients {
            *word &= kept;
        }
        let rows = self.integers.as_chunks_mut().0;
        inverse::<I, W, N, false>(
            &coefficients,
            &mut scratch,
            #[inline(always)]
            |row, cells| rows[row] = cells,
        );
        if !float {
            let (most, mut wrong) =
                (self.splat(self.tolerance.unwrap_or(0.0).min((W::MAGNITUDE / 2) as f64) as u64), zero);
            let sign = self.splat(u64::from(self.header.hints.unsigned) << (W::WIDTH - 1));
            for (&decoded, &cells) in self.integers.iter().zip(&self.cells) {
                wrong |= (most - (decoded - cells)) | (most - (cells - decoded)) | decoded & sign;
            }
            return unchecked & wrong.simd_lt(zero).to_bitmask();
        }
        let (scales, mut worst) =
            (W::scales::<I>(self.exponents.simd_eq(zero).select(self.splat(127), self.exponents)), zero);
        for (decoded, &cells) in self.integers.iter_mut().zip(&self.cells) {
            *decoded = W::multiply::<I>(W::to_floats::<I>(*decoded), scales);
            worst = worst.max(W::subtract::<I>(*decoded, cells) & W::from_bits(W::MAGNITUDE));
        }
        let tolerance = W::FLOAT.nearest(self.tolerance.unwrap_or(0.0)).max(1);
        unchecked & worst.simd_ge(self.splat(tolerance)).to_bitmask()
    }

    /// Appends `count` blocks; the `ruined` ones as the reference codec ruins them.
    /// Notes in `may_wrap` the lane and position of each block whose error may reach below zero.
    #[inline(always)]
    fn write(
        &mut self,
        count: usize,
        ruined: u64,
        room: u64,
        mut may_wrap: Option<&mut Vec<(usize, u64)>>,
        out: &mut BitBuffer,
    ) -> Result<()> {
        self.isa.vectorize(
            #[inline(always)]
            move || {
                transpose::<I, W, N, true>(&mut self.words, self.planes.reduce_max().into().max(0) as u32);
                let mut least = self.cells[0];
                for &cells in self.cells.iter().filter(|_| may_wrap.is_some()) {
                    least = least.min(cells);
                }
                out.write(
                    room,
                    #[inline(always)]
                    |out| {
                        for lane in 0..count {
                            let (lane, start) = (lane % W::Vector::<I>::LEN, out.position());
                            if ruined >> lane & 1 == 1 {
                                out.lend(|out| encode_block(self.header, false, &self.lane(lane), out));
                                continue;
                            }
                            let whole_planes = self.write_block(lane, out);
                            if let Some(may_wrap) = &mut may_wrap
                                && self.used[lane].bits() != 0
                                && (least[lane].into() as f64) < Self::worst_error(whole_planes)
                            {
                                may_wrap.push((lane, start));
                            }
                        }
                    },
                )
            },
        )
    }

    /// A bound on the error of integers of which `planes` planes are kept. An inverse step grows it at most fourfold.
    fn worst_error(planes: u32) -> f64 {
        // With few planes a large value can also overflow at the top.
        if planes < 2 * Self::RANK as u32 + 4 {
            return f64::INFINITY;
        }
        (power_of_two((W::WIDTH - planes) as i32) + 16.0) * N as f64
    }

    /// Returns how many planes it wrote whole.
    #[inline(always)]
    fn write_block(&self, lane: usize, out: &mut Writer) -> u32 {
        let (Header { scalar, params, .. }, start) = (self.header, out.position());
        let (exponent, used) = (self.exponents[lane].bits(), self.used[lane].bits());
        let (mut planes, unscaled) = (self.planes[lane].bits() as u32, self.unscaled >> lane & 1 == 1);
        let (mut head, mut head_bits, mut whole) = (0, 0, 0);
        if scalar.is_float() && exponent == 0 && !unscaled {
            out.put(0, 1);
        } else {
            if scalar.is_float() {
                let flags = 1 + u32::from(params.is_reversible());
                let scaled = (1 | exponent << flags, flags + W::FLOAT.exponent_bits());
                (head, head_bits) = std::hint::select_unpredictable(unscaled, (0b11, 2), scaled);
            }
            if params.is_reversible() {
                planes = W::WIDTH.saturating_sub(used.trailing_zeros()).max(1).min(planes);
                head |= u64::from(planes - 1) << head_bits;
                head_bits += W::FLOAT.precision_bits();
            }
            out.put(head, head_bits);
            let empty_planes = if scalar.is_float() { 0 } else { used.leading_zeros() - (64 - W::WIDTH) };
            let end = out.position() + u64::from(params.budget(head_bits));
            whole = emit::planes::<I, W, N>(
                self.isa,
                #[inline(always)]
                |index| match unit::<W>(N) / W::WIDTH {
                    1 => self.words[index % N][lane].bits(),
                    _ => self.words[2 * index % N][lane].bits() | self.words[(2 * index + 1) % N][lane].bits() << 32,
                },
                empty_planes,
                planes,
                end,
                out,
            );
        }
        out.pad(start + u64::from(params.min_bits));
        whole
    }
}
