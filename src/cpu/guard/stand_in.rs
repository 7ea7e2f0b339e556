//! Invents values for a block's hidden cells that cost its other cells as little as possible.
//!
//! A stand-in that is off by a local gradient is a spike, and a spike has every frequency: at a fixed rate it takes the
//! bits that its neighbours needed. So we take each frequency step along an axis to be smaller than the one before by
//! that axis's *decay*, which the block's other cells show, and solve for the values that are most likely under that model.

use crate::format::{Header, Scalar, power_of_two};

/// Orthogonal polynomials on 4 points, which zfp's transform closely follows.
const BASIS: [[f64; 4]; 4] = [[1., 1., 1., 1.], [-3., -1., 1., 3.], [1., -1., -1., 1.], [-1., 3., -3., 1.]];
const SQUARED_NORMS: [f64; 4] = [4., 20., 4., 20.];

const LEAST_DECAY: f64 = 2.0;
/// For a block with no whole line of cells to judge by.
const USUAL_DECAY: f64 = 3.0;
/// By rank. Past these, the system is too ill-conditioned for doubles.
const MOST_DECAY: [f64; 4] = [8.0, 8.0, 8.0, 6.0];
/// How far a stand-in may lie from the middle of the other cells, in halves of their range. A slope that shows in only
/// two cells must fit, or the cut would be a spike of its own.
const FARTHEST: f64 = 8.0;

/// Compares slope and ripple in the lines along each axis that have no NaN. An axis with no such line is taken to be as
/// rough as the roughest.
fn decays(rank: usize, values: &[f64]) -> [f64; 4] {
    let mut measured = [None; 4];
    for (axis, decay) in measured.iter_mut().enumerate().take(rank) {
        let (stride, mut slopes, mut ripples) = (1 << (2 * axis), 0.0, 0.0);
        for line in 0..values.len() / 4 {
            let first = 4 * line - 3 * (line & (stride - 1));
            let part = |row: [f64; 4]| (0..4).map(|step| values[first + step * stride] * row[step]).sum::<f64>();
            let (slope, ripple) = (part(BASIS[1]), part(BASIS[3]));
            if !slope.is_nan() {
                (slopes, ripples) = (slopes + slope * slope, ripples + ripple * ripple);
            }
        }
        if slopes + ripples > 0.0 {
            *decay = Some((slopes / ripples).sqrt().sqrt().clamp(LEAST_DECAY, MOST_DECAY[rank - 1]));
        }
    }
    let roughest = measured.into_iter().flatten().reduce(f64::min).unwrap_or(USUAL_DECAY);
    measured.map(|decay| decay.unwrap_or(roughest))
}

/// A matrix between a block's places that is the product of one for each axis.
struct Model([[[f64; 4]; 4]; 4]);

impl Model {
    /// The covariance if amplitudes grow by `growths` at each frequency step. The reciprocal growths give its inverse.
    fn new(growths: [f64; 4]) -> Self {
        let mut lines = [[[0.0; 4]; 4]; 4];
        for (line, growth) in lines.iter_mut().zip(growths) {
            let mut variance = 1.0;
            for (row, norm) in BASIS.into_iter().zip(SQUARED_NORMS) {
                (0..16).for_each(|at| line[at / 4][at % 4] += variance / norm * row[at / 4] * row[at % 4]);
                variance *= growth * growth;
            }
        }
        Self(lines)
    }

    fn factor(&self, axis: usize, a: usize, b: usize) -> f64 {
        self.0[axis][a >> (2 * axis) & 3][b >> (2 * axis) & 3]
    }

    fn entry(&self, a: usize, b: usize) -> f64 {
        (0..4).map(|axis| self.factor(axis, a, b)).product()
    }

    /// Row `a` times a whole block.
    fn weigh(&self, a: usize, block: &[f64]) -> f64 {
        let ([x, y, z, w], lines) = (self.0[0][a % 4], block.as_chunks::<4>().0.iter().enumerate());
        let across = |b: usize| self.factor(1, a, b) * self.factor(2, a, b) * self.factor(3, a, b);
        lines.map(|(at, line)| across(4 * at) * ((x * line[0] + y * line[1]) + (z * line[2] + w * line[3]))).sum()
    }
}

pub fn invent(header: &Header, cells: &mut [u64], hidden: &[bool]) {
    let scalar = header.scalar;
    let (unknown, known): (Vec<usize>, Vec<usize>) = (0..cells.len()).partition(|&place| hidden[place]);
    let mut values: Vec<f64> = cells.iter().map(|&cell| scalar.value(cell)).collect();
    let bounds = |(low, high): (f64, f64), &place: &usize| (low.min(values[place]), high.max(values[place]));
    let (low, high) = known.iter().fold((f64::MAX, f64::MIN), bounds);
    let (middle, reach) = (low / 2.0 + high / 2.0, high / 2.0 - low / 2.0);
    if reach <= 0.0 {
        let only = known.first().map_or(0, |&place| cells[place]);
        return unknown.into_iter().for_each(|place| cells[place] = only);
    }
    known.iter().for_each(|&place| values[place] = (values[place] - middle) / reach);
    unknown.iter().for_each(|&place| values[place] = f64::NAN);
    let decays = decays(header.shape.rank(), &values);
    unknown.iter().for_each(|&place| values[place] = 0.0);

    // The same estimate has two forms; the one with the smaller system to solve is taken.
    let estimates: Vec<f64> = if unknown.len() <= known.len() {
        let inverse = Model::new(decays);
        let pull = unknown.iter().map(|&a| -inverse.weigh(a, &values)).collect();
        solve(|a, b| inverse.entry(unknown[a], unknown[b]), pull)
    } else {
        let covariance = Model::new(decays.map(f64::recip));
        let weights = solve(|a, b| covariance.entry(known[a], known[b]), known.iter().map(|&a| values[a]).collect());
        known.iter().zip(weights).for_each(|(&place, weight)| values[place] = weight);
        unknown.iter().map(|&a| covariance.weigh(a, &values)).collect()
    };

    let largest = match scalar {
        Scalar::F32 => f32::MAX.into(),
        Scalar::F64 => f64::MAX,
        Scalar::I32 | Scalar::I64 => power_of_two(scalar.bits() as i32 - 2).next_down().floor(),
    };
    let least = if header.hints.unsigned { 0.0 } else { -largest };
    for (place, estimate) in unknown.into_iter().zip(estimates) {
        // Rough data extrapolates wildly. `min` and `max` also drop the NaN of a system too ill-conditioned to solve.
        let estimate = estimate.min(FARTHEST);
        cells[place] = scalar.nearest((middle + reach * estimate.max(-FARTHEST)).clamp(least, largest));
    }
}

/// Solves a symmetric positive definite system by elimination, which needs no pivoting there.
fn solve(matrix: impl Fn(usize, usize) -> f64, mut right: Vec<f64>) -> Vec<f64> {
    let count = right.len();
    let mut upper = vec![0.0; count * count];
    for row in 0..count {
        (row..count).for_each(|column| upper[row * count + column] = matrix(row, column));
    }
    for row in 0..count {
        let (done, rest) = upper.split_at_mut((row + 1) * count);
        let pivot = &done[row * count..];
        for (below, line) in (row + 1..).zip(rest.chunks_exact_mut(count)) {
            let factor = pivot[below] / pivot[row];
            line[below..].iter_mut().zip(&pivot[below..]).for_each(|(entry, above)| *entry -= factor * above);
            right[below] -= factor * right[row];
        }
    }
    for row in (0..count).rev() {
        let line = &upper[row * count..][..count];
        let later: f64 = (row + 1..count).map(|column| line[column] * right[column]).sum();
        right[row] = (right[row] - later) / line[row];
    }
    right
}
