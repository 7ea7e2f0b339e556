//! Tightens one block, written to be read. The vector code must match it.

use super::{Aim, ENVELOPES, Errors, LONGEST_PRUNE, PRUNED_PLANES, repair, step_bits};
use crate::cpu::reference::from_coefficients;
use crate::format::{Header, ODD_BITS, low_bits};

/// In a tight dataset, replaces the `coefficients` of a block's `integers`, of which the top `planes`
/// will be written. Returns false if the block, with these `cells`, is left out to read back as zeros.
pub fn tighten(header: &Header, cells: &[u64], integers: &[u64], planes: u32, coefficients: &mut [u64]) -> bool {
    let Some(aim) = Aim::new(header) else { return true };
    let tighten = [tighten_cells::<4>, tighten_cells::<16>, tighten_cells::<64>, tighten_cells::<256>];
    let dropped = header.scalar.bits().saturating_sub(planes);
    let largest = cells.iter().map(|&cell| header.scalar.magnitude(cell)).max().unwrap_or(0);
    if largest <= aim.below_step {
        return false;
    }
    let is_fixed_point = tighten[header.shape.rank() - 1](header, &aim, integers, dropped, coefficients);
    is_fixed_point || largest > aim.negligible
}

/// Returns whether the block is a fixed point.
fn tighten_cells<const N: usize>(
    header: &Header,
    aim: &Aim,
    integers: &[u64],
    dropped: u32,
    coefficients: &mut [u64],
) -> bool {
    let scalar = header.scalar;
    let half_step = (1u64 << dropped) / 2;
    let mut steps: [i64; N] = std::array::from_fn(|at| {
        let coefficient = (coefficients[at] ^ ODD_BITS).wrapping_sub(ODD_BITS);
        scalar.signed(coefficient.wrapping_add(half_step)) >> dropped
    });
    let mut errors = errors_of(header, integers, &steps, dropped);

    let search = aim.search(dropped);
    let is_fixed_point = errors.are_within(search.noise);
    let holds = errors.are_within(search.limit) || repair(&mut steps, &mut errors, search);
    if holds && search.prunes && !is_fixed_point {
        prune(header, &mut steps, &mut errors, search.limit);
    }
    for (coefficient, steps) in coefficients.iter_mut().zip(steps) {
        *coefficient = to_coefficient(header, steps << dropped);
    }
    is_fixed_point
}

fn to_coefficient(header: &Header, value: i64) -> u64 {
    ((value as u64).wrapping_add(ODD_BITS) ^ ODD_BITS) & low_bits(header.scalar.bits())
}

/// Decodes `steps`. A large step is scaled down to the errors' unit first, where nothing overflows.
fn errors_of<const N: usize>(header: &Header, integers: &[u64], steps: &[i64; N], dropped: u32) -> Errors<N> {
    let scalar = header.scalar;
    let step_bits = step_bits(header.shape.rank() as u32);
    let shift = dropped.min(step_bits);
    let mut coefficients = [0; 256];
    for (coefficient, &steps) in coefficients.iter_mut().zip(steps) {
        *coefficient = to_coefficient(header, steps << shift);
    }
    let decoded = from_coefficients(header, &coefficients);
    let largest = i64::from(Errors::<N>::LARGEST);
    Errors(std::array::from_fn(|place| {
        let cell = scalar.signed(integers[place]) >> (dropped - shift);
        let error = decoded[place].wrapping_sub(cell as u64) << (step_bits - shift);
        scalar.signed(error).clamp(-largest, largest) as i16
    }))
}

fn prune<const N: usize>(header: &Header, steps: &mut [i64; N], errors: &mut Errors<N>, limit: u16) {
    let longest = i64::from(LONGEST_PRUNE[header.shape.rank() - 1]);
    let mut planes = 0;
    for (coefficient, steps) in steps.iter_mut().enumerate().rev() {
        while planes < PRUNED_PLANES[header.shape.rank() - 1] {
            let (lowest, highest) = ENVELOPES[planes];
            let pull = (*steps).clamp(lowest.into(), highest.into()) - *steps;
            if pull == 0 || (pull.abs() <= longest && errors.try_move(coefficient, pull as i16, limit)) {
                *steps += pull;
                break;
            }
            planes += 1;
        }
    }
}
