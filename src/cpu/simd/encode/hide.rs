//! What the guard's `hide_missing` does for one block, for a group at once, and the noting of exact values.

use std::ops::{Add, Div, Mul, Sub};

use fearless_simd::prelude::*;

use super::Group;
use crate::Result;
use crate::codec::stand_in_range;
use crate::cpu::guard::{Reals, invent};
use crate::cpu::simd::isa::Isa;
use crate::cpu::simd::word::{MOST_LANES, Mask, Word};
use crate::format::trailer::{Exact, Marks};
use crate::format::{low_bits, ones};

/// A bit for each cell of each lane's block, in as many words as that takes.
type MarkWords<I, W> = [<W as Word>::Vector<I>; 8];

/// The cells of a group that the trailer will hold.
pub struct Hidden<I: Isa, W: Word, const N: usize> {
    /// The blocks that have any.
    pub blocks: u64,
    pub marks: [Marks; MOST_LANES],
    /// The blocks whose marked cells all have the value in `values`.
    pub same: u64,
    pub values: W::Vector<I>,
    /// Those that have no other cell, where that value is one that the stream can hold. They are left as they are.
    pub all_fill: u64,
    reals: [Floats<I, W>; N],
    scratch: [[Floats<I, W>; N]; 4],
}

impl<I: Isa, W: Word, const N: usize> Hidden<I, W, N> {
    #[inline(never)]
    pub fn new(zero: W::Vector<I>) -> Box<Self> {
        let (marks, reals) = ([Marks::NONE; MOST_LANES], [Floats(zero); N]);
        Box::new(Self { blocks: 0, marks, same: 0, values: zero, all_fill: 0, reals, scratch: [reals; 4] })
    }

    pub fn marks_of(&self, lane: usize) -> Marks {
        if self.blocks >> lane & 1 == 0 { Marks::NONE } else { self.marks[lane] }
    }

    /// A block's marks, for adding cells of any value.
    pub fn more_marks(&mut self, lane: usize) -> &mut Marks {
        self.marks[lane] = self.marks_of(lane);
        self.blocks |= 1 << lane;
        self.same &= !(1 << lane);
        &mut self.marks[lane]
    }
}

impl<I: Isa, W: Word, const N: usize> Group<'_, I, W, N> {
    /// Marks the missing cells of these `blocks`, and replaces them by stand-ins. Blocks that have
    /// nothing but `coded_fill` become zeros, since their code is known; it returns those.
    #[inline(never)]
    pub fn hide(&mut self, blocks: u64, coded_fill: Option<u64>, hidden: &mut Hidden<I, W, N>) -> u64 {
        self.isa.vectorize(
            #[inline(always)]
            move || {
                let (zero, is_float) = (self.splat(0), self.header.scalar.is_float());
                let (bits, [is_whole, is_same]) = self.find_missing(blocks, hidden);
                let is_finite = (hidden.values & W::from_bits(W::MAGNITUDE)).simd_lt(self.infinity());
                let mut is_fill = if is_float { is_whole & is_same & is_finite } else { zero.simd_ne(zero) };
                for &missing in self.header.hints.missing() {
                    is_fill |= is_whole & is_same & hidden.values.simd_eq(self.splat(missing));
                }
                hidden.blocks = blocks;
                hidden.same = is_same.to_bitmask();
                hidden.all_fill = is_fill.to_bitmask() & blocks;
                let is_coded = match coded_fill {
                    Some(fill) => is_fill & hidden.values.simd_eq(self.splat(fill)),
                    None => zero.simd_ne(zero),
                };

                if blocks & !is_whole.to_bitmask() != 0 {
                    invent(&mut hidden.reals, &mut hidden.scratch, stand_in_range(self.header));
                }
                let for_whole = (is_fill & !is_coded).select(hidden.values, zero);
                let mut largest = zero;
                for place in 0..N {
                    let (word, bit) = (place / W::WIDTH as usize, place % W::WIDTH as usize);
                    let Floats(real) = hidden.reals[place];
                    let stand_in = is_whole.select(for_whole, if is_float { real } else { W::to_integers::<I>(real) });
                    let is_shown = (bits[word] & self.splat(1 << bit)).simd_eq(zero);
                    self.cells[place] = is_shown.select(self.cells[place], stand_in);
                    largest = largest.max(self.cells[place] & W::from_bits(W::MAGNITUDE));
                }
                self.largest = largest;
                is_coded.to_bitmask() & blocks
            },
        )
    }

    /// Sets `marks` and `values`, and fills `reals` with the cells, NaN for the missing. Returns
    /// the marks as words, the blocks with nothing else, and those with one value in their marks.
    #[inline(always)]
    fn find_missing(&self, blocks: u64, hidden: &mut Hidden<I, W, N>) -> (MarkWords<I, W>, [Mask<I, W>; 2]) {
        let (zero, nan) = (self.splat(0), self.splat(W::FLOAT.nearest(f64::NAN)));
        let (is_float, declared) = (self.header.scalar.is_float(), self.header.hints.missing());
        // Integers fit if they lie from `least` to `most`, and floats if their magnitudes' bits do.
        let (compared, least, most) = match is_float {
            true => (W::MAGNITUDE, 0, self.ceiling - 1),
            false if self.header.hints.unsigned => (u64::MAX, 0, W::MAGNITUDE / 2),
            false => (u64::MAX, (W::MAGNITUDE / 2).wrapping_neg(), W::MAGNITUDE / 2),
        };
        let (compared, least, most) = (self.splat(compared), self.splat(least), self.splat(most));
        // A value that is too large in any case takes the places of those that are not declared.
        let declared = [0, 1, 2].map(|at| declared.get(at).copied().unwrap_or(W::MAGNITUDE));
        let declared = [self.splat(declared[0]), self.splat(declared[1]), self.splat(declared[2])];

        let mut bits = [zero; 8];
        let mut in_any = zero;
        let mut in_all = !zero;
        let mut is_whole = zero.simd_eq(zero);
        let per_word = N.min(W::WIDTH as usize);
        for (word, bits) in bits.iter_mut().enumerate().take(N / per_word) {
            for bit in 0..per_word {
                let place = word * per_word + bit;
                let cells = self.cells[place];
                let is_unfit = (cells & compared).simd_gt(most) | (cells & compared).simd_lt(least);
                let is_declared = cells.simd_eq(declared[0]) | cells.simd_eq(declared[1]) | cells.simd_eq(declared[2]);
                let is_missing = is_unfit | is_declared;
                *bits = is_missing.select(*bits | self.splat(1 << bit), *bits);
                in_any = is_missing.select(in_any | cells, in_any);
                in_all = is_missing.select(in_all & cells, in_all);
                let real = if is_float { cells } else { W::to_floats::<I>(cells) };
                hidden.reals[place] = Floats(is_missing.select(nan, real));
            }
            is_whole &= bits.simd_eq(self.splat(low_bits(per_word as u32)));
        }
        hidden.values = in_any;
        for lane in ones(blocks) {
            let lane = lane % W::Vector::<I>::LEN;
            hidden.marks[lane] = Marks::NONE;
            for (word, bits) in bits[..N / per_word].iter().enumerate() {
                hidden.marks[lane].0[word * per_word / 64] |= bits[lane].bits() << (word * per_word % 64);
            }
        }
        (bits, [is_whole, in_any.simd_eq(in_all)])
    }

    /// Notes the original values of the marked cells. The group's first block has number `first`.
    #[inline(never)]
    pub fn note(&self, first: usize, hidden: &mut Hidden<I, W, N>, exact: &mut Exact) -> Result<()> {
        for lane in ones(std::mem::take(&mut hidden.blocks)) {
            let marks = &hidden.marks[lane];
            if hidden.same >> lane & 1 == 1 {
                exact.note_same(first + lane, marks, hidden.values[lane].bits())?;
            } else {
                exact.note(first + lane, marks, |place| self.tile.cell(lane, place).bits())?;
            }
        }
        Ok(())
    }
}

/// A vector whose bits are taken as floats.
#[derive(Clone, Copy)]
struct Floats<I: Isa, W: Word>(W::Vector<I>);

macro_rules! operators {
    ($($operator:ident :: $method:ident = $function:ident),*) => {$(
        impl<I: Isa, W: Word> $operator for Floats<I, W> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(W::$function::<I>(self.0, other.0))
            }
        }
    )*};
}
operators!(Add::add = plus, Sub::sub = subtract, Mul::mul = multiply, Div::div = divide);

impl<I: Isa, W: Word> Reals for Floats<I, W> {
    type Mask = Mask<I, W>;

    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        Self(W::splat(self.0.token(), W::FLOAT.nearest(value)))
    }

    #[inline(always)]
    fn is_below(self, other: Self) -> Self::Mask {
        W::is_below::<I>(self.0, other.0)
    }

    #[inline(always)]
    fn is_number(self) -> Self::Mask {
        W::is_number::<I>(self.0)
    }

    #[inline(always)]
    fn choose(mask: Self::Mask, if_set: Self, otherwise: Self) -> Self {
        Self(mask.select(if_set.0, otherwise.0))
    }

    #[inline(always)]
    fn any(mask: Self::Mask) -> bool {
        mask.any_true()
    }
}
