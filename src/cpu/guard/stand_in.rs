//! Invents values for a block's hidden cells that cost its other cells as little as possible.
//!
//! A stand-in that is off by a local gradient is a spike, and a spike has every frequency: at a fixed rate it takes the
//! bits that its neighbours needed. So we take each frequency step along an axis to be [`DECAY`] times smaller than the
//! one before, and solve for the values that are most likely under that model.

use std::sync::LazyLock;

use crate::format::{Header, Scalar, power_of_two};

const DECAY: f64 = 3.0;

/// Orthogonal polynomials on 4 points, which zfp's transform closely follows.
const BASIS: [[f64; 4]; 4] = [[1., 1., 1., 1.], [-3., -1., 1., 3.], [1., -1., -1., 1.], [-1., 3., -3., 1.]];

/// The model's covariance between the cells of a 4 x 4 plane, and its inverse. Higher ranks are products of two.
static MODEL: LazyLock<[[[f64; 16]; 16]; 2]> = LazyLock::new(|| [DECAY.recip(), DECAY].map(plane_matrix));

fn plane_matrix(growth: f64) -> [[f64; 16]; 16] {
    let line = |a: usize, b: usize| {
        let term = |row: &[f64; 4]| row[a] * row[b] / row.iter().map(|x| x * x).sum::<f64>();
        BASIS.iter().rev().fold(0.0, |sum, row| sum * growth * growth + term(row))
    };
    std::array::from_fn(|a| std::array::from_fn(|b| line(a % 4, b % 4) * line(a / 4, b / 4)))
}

pub fn invent(header: &Header, cells: &mut [u64], hidden: &[bool]) {
    let scalar = header.scalar;
    let (unknown, known): (Vec<usize>, Vec<usize>) = (0..cells.len()).partition(|&place| hidden[place]);
    let values: Vec<f64> = known.iter().map(|&place| scalar.value(cells[place])).collect();
    let (low, high) = values.iter().fold((f64::MAX, f64::MIN), |(low, high), &x| (low.min(x), high.max(x)));
    let (middle, reach) = (low / 2.0 + high / 2.0, high / 2.0 - low / 2.0);
    if reach <= 0.0 {
        let only = known.first().map_or(0, |&place| cells[place]);
        return unknown.into_iter().for_each(|place| cells[place] = only);
    }
    let values: Vec<f64> = values.iter().map(|value| (value - middle) / reach).collect();

    // The same estimate has two forms; the one with the smaller system to solve is taken.
    let [covariance, inverse] = &*MODEL;
    let entry = |matrix: &[[f64; 16]; 16], a: usize, b: usize| matrix[a % 16][b % 16] * matrix[a / 16][b / 16];
    let weigh = |matrix, a, by: &[f64]| known.iter().zip(by).map(|(&b, by)| entry(matrix, a, b) * by).sum::<f64>();
    let estimates: Vec<f64> = if unknown.len() <= known.len() {
        let pull = unknown.iter().map(|&a| -weigh(inverse, a, &values)).collect();
        solve(|a, b| entry(inverse, unknown[a], unknown[b]), pull)
    } else {
        let weights = solve(|a, b| entry(covariance, known[a], known[b]), values);
        unknown.iter().map(|&a| weigh(covariance, a, &weights)).collect()
    };

    let largest = match scalar {
        Scalar::F32 => f32::MAX.into(),
        Scalar::F64 => f64::MAX,
        Scalar::I32 | Scalar::I64 => power_of_two(scalar.bits() as i32 - 2).next_down().floor(),
    };
    let least = if header.hints.unsigned { 0.0 } else { -largest };
    for (place, estimate) in unknown.into_iter().zip(estimates) {
        // Rough data extrapolates wildly. `min` and `max` also drop the NaN of a system too ill-conditioned to solve.
        let estimate = estimate.min(2.0);
        cells[place] = scalar.nearest((middle + reach * estimate.max(-2.0)).clamp(least, largest));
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
