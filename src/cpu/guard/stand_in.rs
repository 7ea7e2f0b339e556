//! Invents values for a block's hidden cells that cost its other cells as little as possible.
//!
//! A stand-in that is off by a local gradient is a spike, and a spike has every frequency: at a
//! fixed rate it takes the bits that its neighbours needed. The best values are those that leave
//! the block least rough, where each step in frequency along an axis weighs several times the one
//! before. Solving for them exactly costs many times the encoding. Two cheap steps come close:
//!
//! 1. A *sweep* guesses each slice from the slices before it. Where the slice has known cells, they
//!    show how far off the guess is, and that error is spread over the slice by a sweep of one axis
//!    fewer. Each axis is swept from the end with more known cells, so this follows a coast well.
//! 2. Two steps of conjugate gradients then lower the roughness. They mend lone holes, for which the
//!    sweep has used only the earlier neighbours.
//!
//! No branch changes a result, so a vector takes a block in each lane. `kernels/stand_in.cuh` does
//! the same operations in the same order, and must change with this file.

use super::Reals;

/// How far a stand-in may lie from the middle of the other cells, in halves of their range. A slope
/// that shows in only two cells must fit, or the cut would be a spike of its own.
const FARTHEST: f64 = 8.0;
/// A block is *smooth* if its slopes along x are over this many times its ripples.
const SMOOTH_RATIO: f64 = 300.0;

/// What differs between smooth blocks and the others.
struct Style<R> {
    /// The share of the last step that is carried on after two values. All of it would blow up noise.
    slope: R,
    /// After three values: the shares of the last step, and of the one before, which is taken off.
    last_step: R,
    earlier_step: R,
    /// The share of the curve between two values.
    curve: R,
    // The roughness of a line `a b c d` is the sum of its squared parts along the orthonormal
    // polynomials, times 1, g, g^2 and g^3. These make its matrix, for the sums `a + d` and `b + c`,
    // and for the differences `d - a` and `c - b`. In order, they are (1 + g^2) / 4, (1 - g^2) / 4,
    // (9 g + g^3) / 20, (g + 9 g^3) / 20 and 3 (g - g^3) / 20.
    sum_itself: R,
    sum_across: R,
    outer_itself: R,
    inner_itself: R,
    difference_across: R,
}

impl<R: Reals> Style<R> {
    #[inline(always)]
    fn of<const N: usize>(values: &[R; N]) -> Self {
        let zero = values[0].constant(0.0);
        let (mut slopes, mut ripples) = (zero, zero);
        for &[a, b, c, d] in values.as_chunks().0 {
            let slope = (d - a).times(3.0) + (c - b);
            let ripple = (d - a) - (c - b).times(3.0);
            slopes = slopes + (slope * slope).or(zero);
            ripples = ripples + (ripple * ripple).or(zero);
        }
        let is_smooth = ripples.times(SMOOTH_RATIO * SMOOTH_RATIO).is_below(slopes);
        macro_rules! either {
            ($smooth:expr, $rough:expr) => {
                R::choose(is_smooth, zero.constant($smooth), zero.constant($rough))
            };
        }
        // Smooth blocks follow parabolas exactly, and have g = 25, in a matrix that is divided by 50.
        // The others have g = 7.
        Self {
            slope: either!(1.0, 0.75),
            last_step: either!(2.0, 0.75),
            earlier_step: either!(1.0, 0.0),
            curve: either!(1.0 / 6.0, 0.125),
            sum_itself: either!(3.13, 12.5),
            sum_across: either!(-3.12, -12.0),
            outer_itself: either!(15.85, 20.3),
            inner_itself: either!(140.65, 154.7),
            difference_across: either!(-46.8, -50.4),
        }
    }

    /// What comes after `last`, which came after `before`.
    #[inline(always)]
    fn after_two(&self, before: R, last: R) -> R {
        last + (last - before) * self.slope
    }

    #[inline(always)]
    fn after_three(&self, first: R, before: R, last: R) -> R {
        last + (last - before) * self.last_step - (before - first) * self.earlier_step
    }

    /// What lies between `end` and `next`, after which comes `far`.
    #[inline(always)]
    fn between(&self, end: R, next: R, far: R) -> R {
        (end + next).times(0.5) + ((next - end) + (next - far).times(2.0)) * self.curve
    }

    /// Multiplies a line by the matrix of its roughness.
    #[inline(always)]
    fn weigh_line(&self, [a, b, c, d]: [R; 4]) -> [R; 4] {
        let outer_even = (a + d) * self.sum_itself + (b + c) * self.sum_across;
        let inner_even = (b + c) * self.sum_itself + (a + d) * self.sum_across;
        let outer_odd = (d - a) * self.outer_itself + (c - b) * self.difference_across;
        let inner_odd = (c - b) * self.inner_itself + (d - a) * self.difference_across;
        [outer_even - outer_odd, inner_even - inner_odd, inner_even + inner_odd, outer_even + outer_odd]
    }
}

/// An inner cell of a line weighs about 5 times an outer one, so it moves less. By the number of
/// axes along which a cell is inner:
const MOBILITY: [f64; 5] = [1.0, 0.2, 0.04, 0.008, 0.0016];

/// Replaces each NaN by a stand-in within `range`, or by 0 if the block has nothing else. The other
/// values must be finite, and are lost.
#[inline(always)]
pub fn invent<R: Reals, const N: usize>(values: &mut [R; N], scratch: &mut [[R; N]; 4], range: [f64; 2]) {
    let zero = values[0].constant(0.0);
    let [least, most] = [zero.constant(range[0]), zero.constant(range[1])];
    let (mut lows, mut highs) = ([most; 4], [least; 4]);
    for row in values.as_chunks::<4>().0 {
        for x in 0..4 {
            lows[x] = row[x].at_most(lows[x]);
            highs[x] = row[x].at_least(highs[x]);
        }
    }
    // Adding 0 turns -0 into 0, so that the order of the comparisons does not matter.
    let low = lows[0].at_most(lows[1]).at_most(lows[2].at_most(lows[3])) + zero;
    let high = highs[0].at_least(highs[1]).at_least(highs[2].at_least(highs[3])) + zero;
    let is_blank = high.is_below(low);
    let middle = R::choose(is_blank, zero, low.times(0.5) + high.times(0.5));
    let reach = R::choose(is_blank, zero, high.times(0.5) - low.times(0.5));
    // A reach too small to invert leaves every stand-in in the middle.
    let inverse = zero.constant(1.0) / reach;
    let scale = R::choose(inverse.is_below(zero.constant(f64::INFINITY)), inverse, zero);

    // From here on the known values lie between -1 and 1, so nothing overflows.
    let [hidden, guesses, direction, response] = scratch;
    for (value, hidden) in values.iter_mut().zip(hidden.iter_mut()) {
        *hidden = R::choose(value.is_number(), zero, zero.constant(1.0));
        *value = (*value - middle) * scale;
    }
    let style = &Style::of(values);
    if N == 4 {
        sweep_line(style, values);
    } else {
        let leanings = leanings(hidden);
        mirror(values, &leanings);
        sweep(style, values, guesses);
        mirror(values, &leanings);
        smooth(style, values, hidden, guesses, direction, response);
    }
    for value in values {
        let bounded = value.at_most(zero.constant(FARTHEST)).at_least(zero.constant(-FARTHEST));
        *value = (middle + reach * bounded).at_most(most).at_least(least);
    }
}

/// For each axis: how many more cells are hidden in the block's second half than in its first.
#[inline(always)]
fn leanings<R: Reals, const N: usize>(hidden: &[R; N]) -> [R; 4] {
    let mut leanings = [hidden[0].constant(0.0); 4];
    for (row, &[a, b, c, d]) in hidden.as_chunks().0.iter().enumerate() {
        leanings[0] = leanings[0] + ((c + d) - (a + b));
        let all = (c + d) + (a + b);
        for (axis, leaning) in leanings[..N.ilog2() as usize / 2].iter_mut().enumerate().skip(1) {
            let is_in_second_half = row >> (2 * axis - 1) & 1 == 1;
            *leaning = if is_in_second_half { *leaning + all } else { *leaning - all };
        }
    }
    leanings
}

/// Reverses the axes whose first half has more hidden cells.
#[inline(always)]
fn mirror<R: Reals, const N: usize>(values: &mut [R; N], leanings: &[R; 4]) {
    let zero = values[0].constant(0.0);
    change_lines(
        values,
        #[inline(always)]
        |axis| R::any(leanings[axis].is_below(zero)),
        #[inline(always)]
        |axis, [a, b, c, d]| {
            let mask = leanings[axis].is_below(zero);
            [R::choose(mask, d, a), R::choose(mask, c, b), R::choose(mask, b, c), R::choose(mask, a, d)]
        },
    );
}

/// Changes every line along x, then along y, and so on, for the axes that are `wanted`.
#[inline(always)]
fn change_lines<R: Reals, const N: usize>(
    block: &mut [R; N],
    wanted: impl Fn(usize) -> bool,
    change: impl Fn(usize, [R; 4]) -> [R; 4],
) {
    macro_rules! along {
        ($($axis:literal),*) => {$(
            let stride = 1 << (2 * $axis);
            if stride < N && wanted($axis) {
                for line in 0..N / 4 {
                    let a = line / stride * 4 * stride + line % stride;
                    let [b, c, d] = [a + stride, a + 2 * stride, a + 3 * stride];
                    [block[a], block[b], block[c], block[d]] = change($axis, [block[a], block[b], block[c], block[d]]);
                }
            }
        )*};
    }
    along!(0, 1, 2, 3);
}

/// Fills a line of 4, with zeros if nothing is known. Says where something was.
///
/// A rule that uses a hidden cell gives NaN, so the first rule that does not is taken.
#[inline(always)]
fn sweep_line<R: Reals>(style: &Style<R>, line: &mut [R]) -> R::Mask {
    let [a, b, c, d] = [line[0], line[1], line[2], line[3]];
    let from_two = (a + c).times(0.5).or(a + (d - a).times(1.0 / 3.0)).or(style.after_two(d, c));
    let b = b.or(style.between(a, c, d)).or(from_two).or(a).or(c).or(d);
    let has_known = b.is_number();
    let b = b.or(b.constant(0.0));
    let c = c.or(style.between(d, b, a)).or((b + d).times(0.5)).or(style.after_two(a, b)).or(b);
    let a = a.or(style.after_three(d, c, b)).or(style.after_two(c, b));
    let d = d.or(style.after_three(a, b, c));
    line[..4].copy_from_slice(&[a, b, c, d]);
    has_known
}

/// Fills a block of two axes or more.
#[inline(always)]
fn sweep<R: Reals, const N: usize>(style: &Style<R>, values: &mut [R; N], guesses: &mut [R; N]) {
    macro_rules! in_slices {
        ($size:literal, $inner:expr) => {
            #[inline(always)]
            |block: &mut [R], guesses: &mut [R]| sweep_slices::<R, $size>(style, block, guesses, $inner)
        };
    }
    macro_rules! in_line {
        () => {
            #[inline(always)]
            |line: &mut [R], _: &mut [R]| sweep_line(style, line)
        };
    }
    match N {
        16 => sweep_slices::<R, 4>(style, values, guesses, in_line!()),
        64 => sweep_slices::<R, 16>(style, values, guesses, in_slices!(4, in_line!())),
        _ => sweep_slices::<R, 64>(style, values, guesses, in_slices!(16, in_slices!(4, in_line!()))),
    };
}

/// As [`sweep_line`], for 4 slices of `SIZE` cells, each of which `sweep_slice` can fill.
#[inline(always)]
fn sweep_slices<R: Reals, const SIZE: usize>(
    style: &Style<R>,
    block: &mut [R],
    scratch: &mut [R],
    sweep_slice: impl Fn(&mut [R], &mut [R]) -> R::Mask,
) -> R::Mask {
    let slices = &mut block.as_chunks_mut::<SIZE>().0[..4];
    let (guesses, scratch) = scratch.split_at_mut(SIZE);
    let zero = slices[0][0].constant(0.0);
    let mut has_known = zero.is_below(zero);
    for slice in 0..4 {
        for at in 0..if slice == 0 { 0 } else { SIZE } {
            guesses[at] = match slice {
                1 => slices[0][at],
                2 => style.after_two(slices[0][at], slices[1][at]),
                _ => style.after_three(slices[0][at], slices[1][at], slices[2][at]),
            };
            slices[slice][at] = slices[slice][at] - guesses[at];
        }
        let is_first_known = sweep_slice(&mut slices[slice], scratch) & !has_known;
        has_known = has_known | is_first_known;
        for at in 0..if slice == 0 { 0 } else { SIZE } {
            slices[slice][at] = slices[slice][at] + guesses[at];
        }
        // The slices before the first with a known cell repeat that one.
        for earlier in 0..if R::any(is_first_known) { slice } else { 0 } {
            let (before, rest) = slices.split_at_mut(slice);
            for (cell, &known) in before[earlier].iter_mut().zip(&rest[0]) {
                *cell = R::choose(is_first_known, known, *cell);
            }
        }
    }
    has_known
}

/// Sets `out` to the product of the roughness's matrix and the block whose cells `cell` gives.
#[inline(always)]
fn weigh<R: Reals, const N: usize>(style: &Style<R>, out: &mut [R; N], mut cell: impl FnMut(usize) -> R) {
    for (row, out) in out.as_chunks_mut().0.iter_mut().enumerate() {
        *out = style.weigh_line([cell(4 * row), cell(4 * row + 1), cell(4 * row + 2), cell(4 * row + 3)]);
    }
    change_lines(
        out,
        |axis| axis > 0,
        #[inline(always)]
        |_, line| style.weigh_line(line),
    );
}

/// Sums a term for each place, in one chain for each x.
#[inline(always)]
fn sum<R: Reals, const N: usize>(zero: R, mut term: impl FnMut(usize) -> R) -> R {
    let mut chains = [zero; 4];
    for row in 0..N / 4 {
        for (x, chain) in chains.iter_mut().enumerate() {
            *chain = *chain + term(4 * row + x);
        }
    }
    (chains[0] + chains[1]) + (chains[2] + chains[3])
}

/// Lowers the roughness by two steps of conjugate gradients, in as few passes over the block as
/// may be. `free` comes with 1 for the cells that may move, and 0 for the others.
#[inline(always)]
fn smooth<R: Reals, const N: usize>(
    style: &Style<R>,
    values: &mut [R; N],
    free: &mut [R; N],
    gradient: &mut [R; N],
    direction: &mut [R; N],
    response: &mut [R; N],
) {
    macro_rules! each {
        ($place:ident => $body:expr) => {
            #[inline(always)]
            |$place: usize| $body
        };
    }
    let zero = values[0].constant(0.0);
    let mobilities = &const { mobilities::<N>() };
    weigh(style, gradient, each!(place => values[place]));
    let first_steepness = sum::<R, N>(
        zero,
        each!(place => {
            free[place] = free[place].times(mobilities[place]);
            direction[place] = gradient[place] * free[place];
            direction[place] * gradient[place]
        }),
    );
    weigh(style, response, each!(place => direction[place]));
    let step = ratio(first_steepness, sum::<R, N>(zero, each!(place => direction[place] * response[place])));

    let steepness = sum::<R, N>(
        zero,
        each!(place => {
            values[place] = values[place] - step * direction[place];
            gradient[place] = gradient[place] - step * response[place];
            gradient[place] * free[place] * gradient[place]
        }),
    );
    let momentum = ratio(steepness, first_steepness);
    weigh(
        style,
        response,
        each!(place => {
            direction[place] = gradient[place] * free[place] + momentum * direction[place];
            direction[place]
        }),
    );
    let step = ratio(steepness, sum::<R, N>(zero, each!(place => direction[place] * response[place])));
    for place in 0..N {
        values[place] = values[place] - step * direction[place];
    }
}

const fn mobilities<const N: usize>() -> [f64; N] {
    let mut all = [0.0; N];
    let mut place = 0;
    while place < N {
        // A coordinate is 1 or 2 where its two bits differ.
        all[place] = MOBILITY[((place ^ place >> 1) & 0b0101_0101).count_ones() as usize];
        place += 1;
    }
    all
}

/// The quotient, or 0 unless the divisor is positive.
#[inline(always)]
fn ratio<R: Reals>(dividend: R, divisor: R) -> R {
    let zero = divisor.constant(0.0);
    R::choose(zero.is_below(divisor), dividend / divisor, zero)
}
