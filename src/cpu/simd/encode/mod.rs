//! Encodes a *group* of blocks at once, one in each lane of a vector.
//!
//! 1. [`load`] gathers the cells, quantizes them if there is a grid, and notices the blocks that zfp cannot code as they are.
//! 2. [`hide`] replaces their missing cells by stand-ins.
//! 3. [`transform`] makes their coefficients, which in a tight dataset a [`Tightener`] then changes.
//! 4. [`check`] decodes them again where the tolerance is not certain. What to do about a block
//!    that may miss it is decided by the guard, a block at a time.
//! 5. [`write`] turns the coefficients into planes, and appends the blocks' codes one by one.
//!
//! A set of blocks is a bit mask of their lanes.
#![forbid(unsafe_code)]

mod check;
mod hide;
mod load;
mod transform;
mod write;

use std::ops::Range;

use fearless_simd::prelude::*;

use self::hide::Hidden;
use self::write::Special;
use super::Tile;
use super::emit::OVERSHOOT;
use super::isa::Isa;
use super::tight::Tightener;
use super::word::{MOST_LANES, Word};
use crate::Result;
use crate::codec::Grid;
use crate::cpu::bits::{BitBuffer, Bits};
use crate::cpu::guard::Guard;
use crate::cpu::reference::decode_block;
use crate::cpu::rows::{BlockOrder, Source};
use crate::cpu::tight::Aim;
use crate::format::trailer::Marks;
use crate::format::{Header, low_bits, ones};

/// Blocks of `N` cells on their way to the stream.
struct Group<'a, I: Isa, W: Word, const N: usize> {
    isa: I,
    header: &'a Header,
    tolerance: Option<f64>,
    grid: Option<&'a Grid>,
    /// With a guard: the bits of the least magnitude that makes a float missing.
    ceiling: u64,
    rounds: bool,
    tile: Tile<I, W, N>,
    cells: [W::Vector<I>; N],
    /// The cells as integers, and after a check what they decode to.
    integers: [W::Vector<I>; N],
    /// The coefficients, and after the transpose the planes.
    words: [W::Vector<I>; N],
    /// The bits of each block's largest magnitude.
    largest: W::Vector<I>,
    /// Each block's stored exponent; 0 for floats with nothing to code.
    exponents: W::Vector<I>,
    /// How many planes each block may have.
    planes: W::Vector<I>,
    /// The bits that any coefficient of the block has.
    used: W::Vector<I>,
    /// The reversible float blocks whose bits are coded as integers.
    unscaled: u64,
    /// Where each block's code was written.
    starts: [u64; MOST_LANES],
    tightener: Option<Box<Tightener<I, W, N>>>,
}

/// Appends the codes of `blocks`.
#[inline(never)]
pub fn encode_groups<I: Isa, W: Word, const N: usize>(
    isa: I,
    header: &Header,
    source: &Source,
    blocks: Range<usize>,
    grid: Option<&Grid>,
    mut guard: Option<&mut Guard>,
    out: &mut BitBuffer,
) -> Result<()> {
    let zero = W::splat(isa, 0);
    let lanes = W::Vector::<I>::LEN;
    let mut group = Group::<I, W, N> {
        isa,
        header,
        tolerance: header.tolerance(),
        grid,
        ceiling: guard.as_ref().map_or(0, |guard| guard.ceiling),
        rounds: guard.as_ref().is_some_and(|guard| guard.rounds),
        tile: Tile::new(isa),
        cells: [zero; N],
        integers: [zero; N],
        words: [zero; N],
        largest: zero,
        exponents: zero,
        planes: zero,
        used: zero,
        unscaled: 0,
        starts: [0; MOST_LANES],
        tightener: Aim::new(header).map(|aim| Tightener::new(isa, aim)),
    };
    let room = lanes as u64 * u64::from(header.longest_block_bits()) + OVERSHOOT;
    let mut order = BlockOrder::new(&header.shape, blocks.start);
    // Clean data never needs this.
    let mut hidden: Option<Box<Hidden<I, W, N>>> = None;
    // A block of nothing but fill has every plane, so its code is made once, and then repeated.
    let mut fill: Option<(u64, BitBuffer)> = None;
    for first in blocks.clone().step_by(lanes) {
        let count = lanes.min(blocks.end - first);
        let filled = low_bits(count as u32);
        let flagged = group.load(source, &mut order, count, guard.is_some());
        let (mut all_fill, mut repeated) = (0, 0);
        if flagged.missing & filled != 0 {
            let hidden = hidden.get_or_insert_with(|| Hidden::new(zero));
            repeated = group.hide(flagged.missing & filled, fill.as_ref().map(|(value, _)| *value), hidden);
            all_fill = hidden.all_fill;
        }
        if let Some(guard) = guard.as_deref_mut().filter(|_| group.tightener.is_some()) {
            for lane in 0..count {
                if guard.may_be_copied(first + lane, group.cells[0][lane].bits()) {
                    let missing = hidden.as_ref().map_or(Marks::NONE, |hidden| hidden.marks_of(lane));
                    group.edit(lane, |cells, _| guard.complete(first + lane, cells, &missing));
                }
            }
        }

        // After this loop's first round, only the blocks that the guard has just
        // changed are checked.
        let has_tolerance = group.tolerance.is_some();
        let mut unchecked = if guard.is_some() && has_tolerance { filled & !all_fill } else { 0 };
        loop {
            let doubtful = group.transform(unchecked);
            unchecked = 0;
            for lane in ones(doubtful) {
                let guard = guard.as_deref().expect("only a guard asks for checks");
                let marks = hidden.get_or_insert_with(|| Hidden::new(zero)).more_marks(lane);
                let accepted = group.edit(lane, |cells, decoded| guard.accept(first + lane, cells, decoded, marks));
                unchecked |= u64::from(!accepted) << lane;
            }
            if unchecked == 0 {
                break;
            }
        }

        // Whether an unsigned value wraps depends on where its block is cut, which shows only
        // once it is written.
        let watches_wrapping = guard.is_some() && header.hints.unsigned && !has_tolerance;
        let fill_code = fill.as_ref().map(|(_, code)| code);
        let special = Special { ruined: flagged.ruined & filled, repeated, fill_code, watches_wrapping };
        let may_wrap = group.write(count, special, room, out)?;
        let Some(guard) = guard.as_deref_mut() else { continue };
        for lane in ones(may_wrap & !all_fill) {
            let (decoded, _) = decode_block(header, false, Bits(out.bytes()), group.starts[lane]);
            let marks = hidden.get_or_insert_with(|| Hidden::new(zero)).more_marks(lane);
            guard.accept(first + lane, &mut group.cells_of(lane), &decoded, marks);
        }

        let Some(hidden) = hidden.as_deref_mut().filter(|hidden| hidden.blocks != 0) else { continue };
        if let (None, Some(lane)) = (&fill, ones(all_fill).next()) {
            fill = Some((hidden.values[lane].bits(), group.code_of(lane, count, out)?));
        }
        group.note(first, hidden, &mut guard.exact)?;
    }
    Ok(())
}

impl<I: Isa, W: Word, const N: usize> Group<'_, I, W, N> {
    const RANK: usize = N.ilog2() as usize / 2;

    #[inline(always)]
    fn splat(&self, bits: u64) -> W::Vector<I> {
        W::splat(self.isa, bits)
    }

    /// The bits of an infinity. Among magnitudes, only those of NaNs are higher.
    #[inline(always)]
    fn infinity(&self) -> W::Vector<I> {
        self.splat(W::FLOAT.nearest(f64::INFINITY))
    }

    /// The factors from integers back to floats, for stored `exponents` that are 0 in empty blocks.
    #[inline(always)]
    fn scales(&self, exponents: W::Vector<I>) -> W::Vector<I> {
        let is_empty = exponents.simd_eq(self.splat(0));
        W::scales::<I>(is_empty.select(self.splat(W::ORDINARY_EXPONENT), exponents))
    }

    fn cells_of(&self, lane: usize) -> [u64; N] {
        std::array::from_fn(|place| self.cells[place][lane].bits())
    }

    /// Lets `change` see one block's cells, and what [`Self::transform`] found them to decode to.
    #[inline(never)]
    fn edit<T>(&mut self, lane: usize, change: impl FnOnce(&mut [u64], &[u64]) -> T) -> T {
        let mut cells = self.cells_of(lane);
        let decoded: [u64; N] = std::array::from_fn(|place| self.integers[place][lane].bits());
        let result = change(&mut cells, &decoded);
        self.cells.iter_mut().zip(cells).for_each(|(vector, cell)| vector[lane] = W::from_bits(cell));
        let largest = cells.iter().map(|cell| cell & W::MAGNITUDE).max();
        self.largest[lane] = W::from_bits(largest.unwrap_or(0));
        result
    }
}
