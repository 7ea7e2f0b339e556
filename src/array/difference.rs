//! How far a copy of an array is from its original. `kernels/compare.cuh` finds the same [`Sums`] on the GPU.
//!
//! NaN, the infinities and the missing values are left out of the errors. Such a cell matches if it is missing or NaN on
//! both sides, or is the same infinity.
#![forbid(unsafe_code)]

use bytemuck::{Pod, Zeroable};

use crate::format::power_of_two;

/// A type of cell that can be compared.
pub trait Cell: Pod + PartialEq + Send + Sync {
    const IS_FLOAT: bool;

    fn value(self) -> f64;

    /// `(self - other) * part`, with one rounding. `part` is 1, or a half for floats whose difference overflows.
    fn minus(self, other: Self, part: f64) -> f64;
}

macro_rules! cells {
    ($($cell:ty),*: $is_float:literal, |$a:ident, $b:ident, $part:ident| $minus:expr) => {$(
        impl Cell for $cell {
            const IS_FLOAT: bool = $is_float;

            fn value(self) -> f64 {
                self as f64
            }

            fn minus(self, $b: Self, $part: f64) -> f64 {
                let $a = self;
                $minus
            }
        }
    )*};
}
cells!(f32, f64: true, |a, b, part| a.value() * part - b.value() * part);
cells!(i64, u64: false, |a, b, part| a.abs_diff(b) as f64 * if a < b { -part } else { part });

/// The sums over a few thousand cells. An error is the copy's value less the original's.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Sums {
    /// The errors and their squares, after each has been multiplied by `scale` to keep those in range.
    errors: f64,
    squares: f64,
    scale: f64,
    largest: f64,
    least: f64,
    most: f64,
    cells: u32,
    mismatched: u32,
}

impl Sums {
    pub fn of<T: Cell>(original: &[T], copy: &[T], missing: &[T]) -> Self {
        let sums = Self::scaled(original, copy, missing, 1.0, 1.0);
        if sums.largest == 0.0 || (1e-100..1e100).contains(&sums.largest) {
            return sums;
        }
        let exponent = (sums.largest.log2() as i32).clamp(-1022, 1022);
        Self::scaled(original, copy, missing, if sums.largest.is_finite() { 1.0 } else { 0.5 }, power_of_two(-exponent))
    }

    #[inline(always)]
    fn scaled<T: Cell>(original: &[T], copy: &[T], missing: &[T], part: f64, scale: f64) -> Self {
        let is_ordinary = |cell: T| cell.value().is_finite() && missing.iter().all(|&value| value != cell);
        let mut sums = Self { scale: scale * part, least: f64::INFINITY, most: f64::NEG_INFINITY, ..Self::zeroed() };
        for (&a, &b) in original.iter().zip(copy) {
            match (is_ordinary(a), is_ordinary(b)) {
                (true, true) => {
                    let error = b.minus(a, part);
                    sums.errors += error * scale;
                    sums.squares += (error * scale) * (error * scale);
                    sums.largest = sums.largest.max(error.abs() / part);
                    (sums.least, sums.most) = (sums.least.min(a.value()), sums.most.max(a.value()));
                    sums.cells += 1;
                }
                (false, false) if a == b || !(a.value().is_infinite() || b.value().is_infinite()) => {}
                _ => sums.mismatched += 1,
            }
        }
        sums
    }
}

/// The difference over any number of cells. It holds means, which cannot overflow where sums would.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Difference {
    /// The cells that are ordinary on both sides. While there are none, the floats below are 0.
    pub cells: u64,
    /// Those of the others that do not match.
    pub mismatched: u64,
    pub largest: f64,
    pub bias: f64,
    pub rmse: f64,
    /// The range of the original's values.
    pub least: f64,
    pub most: f64,
}

impl Difference {
    pub fn merge(self, other: Self) -> Self {
        let (cells, mismatched) = (self.cells + other.cells, self.mismatched + other.mismatched);
        if self.cells == 0 || other.cells == 0 {
            return Self { mismatched, ..if other.cells == 0 { self } else { other } };
        }
        let [ours, theirs] = [self, other].map(|part| part.cells as f64 / cells as f64);
        Self {
            cells,
            mismatched,
            largest: self.largest.max(other.largest),
            bias: self.bias * ours + other.bias * theirs,
            rmse: (self.rmse * ours.sqrt()).hypot(other.rmse * theirs.sqrt()),
            least: self.least.min(other.least),
            most: self.most.max(other.most),
        }
    }

    /// Merges by halves, so that rounding errors grow with the logarithm of the count.
    pub fn of(sums: &[Sums]) -> Self {
        match *sums {
            [] => Self::default(),
            [Sums { cells: 0, mismatched, .. }] => Self { mismatched: mismatched.into(), ..Self::default() },
            [Sums { errors, squares, scale, largest, least, most, cells, mismatched }] => Self {
                cells: cells.into(),
                mismatched: mismatched.into(),
                largest,
                bias: errors / f64::from(cells) / scale,
                rmse: (squares / f64::from(cells)).sqrt() / scale,
                least,
                most,
            },
            _ => Self::of(&sums[..sums.len() / 2]).merge(Self::of(&sums[sums.len() / 2..])),
        }
    }
}
