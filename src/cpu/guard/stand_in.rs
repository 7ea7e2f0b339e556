//! Invents values for a block's hidden cells that cost its other cells as little as possible.
//!
//! A stand-in that is off by a local gradient is a spike, and a spike has every frequency: at a
//! fixed rate it takes the bits that its neighbours needed. The best values are those that leave
//! the block least rough, where each step in frequency along an axis weighs 7 times the one before.
//! Solving for them exactly costs many times the encoding. Two cheap steps come close:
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
/// The share of a slope that is carried on. All of it would blow up the noise of rough data.
const DAMPING: f64 = 0.75;
const SMOOTHING_STEPS: usize = 2;

// The roughness of a line `a b c d` is the sum of its squared parts along the orthonormal
// polynomials, times 1, 7, 49 and 343. These make its matrix, for the sums `a + d` and `b + c`, and
// for the differences `d - a` and `c - b`.
const SUM_ITSELF: f64 = 12.5;
const SUM_ACROSS: f64 = -12.0;
const OUTER_ITSELF: f64 = 20.3;
const INNER_ITSELF: f64 = 154.7;
const DIFFERENCE_ACROSS: f64 = -50.4;
/// An inner cell of a line weighs about 5 times an outer one, so it moves less. By the number of
/// axes along which a cell is inner:
const MOBILITY: [f64; 5] = [1.0, 0.2, 0.04, 0.008, 0.0016];

/// Replaces each NaN by a stand-in within `range`, or by 0 if the block has nothing else. The other
/// values must be finite, and are lost.
#[inline(always)]
pub fn invent<R: Reals, const N: usize>(values: &mut [R; N], scratch: &mut [[R; N]; 4], range: [f64; 2]) {
    let zero = values[0].constant(0.0);
    let [least, most] = [zero.constant(range[0]), zero.constant(range[1])];
    let mut low = most;
    let mut high = least;
    for value in values.iter() {
        low = value.at_most(low);
        high = value.at_least(high);
    }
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
    if N == 4 {
        sweep_line(values);
    } else {
        let leanings = leanings(hidden);
        mirror(values, &leanings);
        sweep(values, guesses);
        mirror(values, &leanings);
        smooth(values, hidden, guesses, direction, response);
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
        for axis in 1..N.ilog2() as usize / 2 {
            let is_in_second_half = row >> (2 * axis - 1) & 1 == 1;
            leanings[axis] = if is_in_second_half { leanings[axis] + all } else { leanings[axis] - all };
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

/// What comes after `last`, which came after `before`.
#[inline(always)]
fn after_two<R: Reals>(before: R, last: R) -> R {
    last + (last - before).times(DAMPING)
}

/// What comes after three values: the last step again, less the damped share of the one before.
#[inline(always)]
fn after_three<R: Reals>(first: R, before: R, last: R) -> R {
    last + (last - before) - (before - first).times(1.0 - DAMPING)
}

/// What lies between `end` and `next`, after which comes `far`: their mean, and most of their curve.
#[inline(always)]
fn between<R: Reals>(end: R, next: R, far: R) -> R {
    (end + next).times(0.5) + (next - end).times(0.125) + (next - far).times(0.25)
}

/// Fills a line of 4, with zeros if nothing is known. Says where something was.
///
/// A rule that uses a hidden cell gives NaN, so the first rule that does not is taken.
#[inline(always)]
fn sweep_line<R: Reals>(line: &mut [R]) -> R::Mask {
    let [a, b, c, d] = [line[0], line[1], line[2], line[3]];
    let from_two = (a + c).times(0.5).or(a + (d - a).times(1.0 / 3.0)).or(after_two(d, c));
    let b = b.or(between(a, c, d)).or(from_two).or(a).or(c).or(d);
    let has_known = b.is_number();
    let b = b.or(b.constant(0.0));
    let c = c.or(between(d, b, a)).or((b + d).times(0.5)).or(after_two(a, b)).or(b);
    let a = a.or(after_three(d, c, b)).or(after_two(c, b));
    let d = d.or(after_three(a, b, c));
    line[..4].copy_from_slice(&[a, b, c, d]);
    has_known
}

/// Fills a block of two axes or more.
#[inline(always)]
fn sweep<R: Reals, const N: usize>(values: &mut [R; N], guesses: &mut [R; N]) {
    macro_rules! in_slices {
        ($size:literal, $inner:expr) => {
            #[inline(always)]
            |block: &mut [R], guesses: &mut [R]| sweep_slices::<R, $size>(block, guesses, $inner)
        };
    }
    macro_rules! in_line {
        () => {
            #[inline(always)]
            |line: &mut [R], _: &mut [R]| sweep_line(line)
        };
    }
    match N {
        16 => sweep_slices::<R, 4>(values, guesses, in_line!()),
        64 => sweep_slices::<R, 16>(values, guesses, in_slices!(4, in_line!())),
        _ => sweep_slices::<R, 64>(values, guesses, in_slices!(16, in_slices!(4, in_line!()))),
    };
}

/// As [`sweep_line`], for 4 slices of `SIZE` cells, each of which `sweep_slice` can fill.
#[inline(always)]
fn sweep_slices<R: Reals, const SIZE: usize>(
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
                2 => after_two(slices[0][at], slices[1][at]),
                _ => after_three(slices[0][at], slices[1][at], slices[2][at]),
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
            for at in 0..SIZE {
                slices[earlier][at] = R::choose(is_first_known, slices[slice][at], slices[earlier][at]);
            }
        }
    }
    has_known
}

/// Multiplies a block by the matrix of its roughness.
#[inline(always)]
fn weigh<R: Reals, const N: usize>(block: &mut [R; N]) {
    change_lines(
        block,
        |_| true,
        #[inline(always)]
        |_, [a, b, c, d]| {
            let outer_even = (a + d).times(SUM_ITSELF) + (b + c).times(SUM_ACROSS);
            let inner_even = (b + c).times(SUM_ITSELF) + (a + d).times(SUM_ACROSS);
            let outer_odd = (d - a).times(OUTER_ITSELF) + (c - b).times(DIFFERENCE_ACROSS);
            let inner_odd = (c - b).times(INNER_ITSELF) + (d - a).times(DIFFERENCE_ACROSS);
            [outer_even - outer_odd, inner_even - inner_odd, inner_even + inner_odd, outer_even + outer_odd]
        },
    );
}

/// Sums a term for each place, in one chain for each x.
#[inline(always)]
fn sum<R: Reals, const N: usize>(zero: R, term: impl Fn(usize) -> R) -> R {
    let mut chains = [zero; 4];
    for row in 0..N / 4 {
        for x in 0..4 {
            chains[x] = chains[x] + term(4 * row + x);
        }
    }
    (chains[0] + chains[1]) + (chains[2] + chains[3])
}

/// Lowers the roughness by conjugate gradients. `free` comes with 1 for the cells that may move, and 0 for the others.
#[inline(always)]
fn smooth<R: Reals, const N: usize>(
    values: &mut [R; N],
    free: &mut [R; N],
    gradient: &mut [R; N],
    direction: &mut [R; N],
    response: &mut [R; N],
) {
    let zero = values[0].constant(0.0);
    for place in 0..N {
        // A coordinate is 1 or 2 where its two bits differ.
        let inner_axes = ((place ^ place >> 1) & 0b0101_0101).count_ones();
        free[place] = free[place].times(MOBILITY[inner_axes as usize]);
        gradient[place] = values[place];
        direction[place] = zero;
    }
    weigh(gradient);
    let mut last_steepness = zero;
    for _ in 0..SMOOTHING_STEPS {
        let steepness = sum::<R, N>(
            zero,
            #[inline(always)]
            |place| gradient[place] * free[place] * gradient[place],
        );
        let momentum = ratio(steepness, last_steepness);
        for place in 0..N {
            direction[place] = gradient[place] * free[place] + momentum * direction[place];
            response[place] = direction[place];
        }
        weigh(response);
        let curvature = sum::<R, N>(
            zero,
            #[inline(always)]
            |place| direction[place] * response[place],
        );
        let step = ratio(steepness, curvature);
        for place in 0..N {
            values[place] = values[place] - step * direction[place];
            gradient[place] = gradient[place] - step * response[place];
        }
        last_steepness = steepness;
    }
}

/// The quotient, or 0 unless the divisor is positive.
#[inline(always)]
fn ratio<R: Reals>(dividend: R, divisor: R) -> R {
    let zero = divisor.constant(0.0);
    R::choose(zero.is_below(divisor), dividend / divisor, zero)
}
