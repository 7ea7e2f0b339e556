//! Brings a block that rounding has left outside its limit back within it.
//!
//! A block's *strain* is the sum of the squares by which its errors pass their *thresholds*, which
//! lie a little below the limit so that cells near it count too. A *sweep* goes through the
//! coefficients, tries each one step in the direction that helps the worst cell, and keeps the
//! moves that lower the strain. Most blocks are done after a few trials.
//!
//! A sweep that keeps no move has met a local minimum. Lowering the thresholds of the cells that
//! are still outside gives those more weight, and so reshapes the strain until there is a way out.

use super::{Errors, Search};
use crate::format::ODD_BITS;

// As shares of the limit: how far below it a threshold starts, and what a local minimum takes from
// it or, for a cell that is inside, gives back.
const MARGIN: u16 = 4;
const PRESSURE: u16 = 8;
const RELIEF: u16 = 64;
/// The low bits that the strain leaves out of each excess, so that its sum fits 32 bits.
const COARSENESS: u32 = 3;

/// Changes `steps`, the coefficients, and their `errors`. Returns whether all are now within the limit.
#[inline(always)]
pub fn repair<const N: usize>(steps: &mut [i64; N], errors: &mut Errors<N>, search: Search) -> bool {
    let limit = search.limit;
    let usual_threshold = limit - limit / MARGIN;
    let mut thresholds = [usual_threshold; N];
    let mut worst = worst_cell(errors);
    for sweep in 0..search.sweeps {
        let mut least_strain = strain(errors, &thresholds);
        let mut has_moved = false;
        for coefficient in 0..N {
            let basis = Errors::<N>::basis(coefficient);
            let step = if (errors.0[worst] < 0) == (basis[worst] < 0) { -1 } else { 1 };
            if sweep == 0 && lengthens_code(&steps[coefficient..], step) {
                continue;
            }
            let moved = errors.moved(coefficient, step);
            let moved_strain = strain(&moved, &thresholds);
            if moved_strain < least_strain {
                steps[coefficient] += i64::from(step);
                *errors = moved;
                least_strain = moved_strain;
                has_moved = true;
                worst = worst_cell(errors);
                if errors.0[worst].unsigned_abs() <= limit {
                    return true;
                }
            }
        }
        if sweep > 0 && !has_moved {
            for (threshold, error) in thresholds.iter_mut().zip(&errors.0) {
                *threshold = match error.unsigned_abs() > limit {
                    true => threshold.saturating_sub(limit / PRESSURE),
                    false => usual_threshold.min(*threshold + limit / RELIEF),
                };
            }
        }
    }
    false
}

/// Whether moving the first of these coefficients raises it above the envelope of them all.
#[inline(always)]
fn lengthens_code(steps: &[i64], step: i16) -> bool {
    let base_minus_two = |steps: i64| (steps as u64).wrapping_add(ODD_BITS) ^ ODD_BITS;
    let moved = base_minus_two(steps[0] + i64::from(step)).leading_zeros();
    steps.iter().all(|&steps| base_minus_two(steps).leading_zeros() > moved)
}

#[inline(always)]
fn strain<const N: usize>(errors: &Errors<N>, thresholds: &[u16; N]) -> u32 {
    let mut strain = 0u32;
    for (error, &threshold) in errors.0.iter().zip(thresholds) {
        let excess = u32::from(error.unsigned_abs().saturating_sub(threshold) >> COARSENESS);
        strain = strain.wrapping_add(excess * excess);
    }
    strain
}

/// The first cell with the largest error.
#[inline(always)]
fn worst_cell<const N: usize>(errors: &Errors<N>) -> usize {
    // The error goes above the cell's number, so that one maximum finds both.
    let mut worst = 0;
    for (cell, error) in errors.0.iter().enumerate() {
        worst = worst.max(u32::from(error.unsigned_abs()) << 8 | (N - 1 - cell) as u32);
    }
    N - 1 - worst as usize % N
}
