//! Keeps the cells that zfp would ruin out of its way, and notes their exact values for the trailer.
//!
//! It knows nothing of how a block is coded. For each block, an encoder calls
//! [`Guard::hide_missing`], and [`Guard::complete`] if it [may be a copy](Guard::may_be_copied). It then codes the block
//! until [`Guard::accept`] agrees, and at last gives [`Guard::exact`] the original values of the marked cells.
#![forbid(unsafe_code)]

mod reals;
mod risks;
mod stand_in;

pub use reals::Reals;
pub use risks::Risks;
pub use stand_in::invent;

use std::ops::Range;

use super::tight::Copies;
use crate::format::trailer::{Exact, Marks};
use crate::format::{Header, power_of_two};

/// A lone value this many times all others in its block is taken for a fill value that nobody declared.
const OUTLIER_RATIO: f64 = (1 << 24) as f64;

pub struct Guard<'a> {
    header: &'a Header,
    tolerance: Option<f64>,
    /// The bits of the least magnitude that makes a float missing.
    pub ceiling: u64,
    /// Blocks take the code nearest to their values, where zfp would cut the planes off.
    pub rounds: bool,
    pub exact: Exact,
    copies: Option<&'a Copies>,
    /// The blocks that may be copies of tight ones, and so must read back as they are.
    pub copied: Vec<usize>,
}

impl<'a> Guard<'a> {
    /// A guard for these blocks of a chunk.
    pub fn new(header: &'a Header, blocks: Range<usize>, risks: &'a Risks) -> Self {
        let exact = Exact::new(header, blocks);
        let (tolerance, copies) = (header.tolerance(), risks.copies.as_ref());
        Self { header, tolerance, ceiling: risks.ceiling, rounds: false, exact, copies, copied: Vec::new() }
    }

    fn is_missing(&self, cell: u64) -> bool {
        let Header { scalar, hints, .. } = self.header;
        // The transform needs two free high bits.
        let (value, limit) = (scalar.signed(cell), 1 << (scalar.bits() - 2));
        let least = if hints.unsigned { 0 } else { 1 - limit };
        let fits =
            if scalar.is_float() { scalar.magnitude(cell) < self.ceiling } else { (least..limit).contains(&value) };
        !fits || hints.missing().contains(&cell)
    }

    /// Marks the missing cells of a block, and replaces them by stand-ins.
    pub fn hide_missing(&self, cells: &mut [u64]) -> Marks {
        let marks = Marks::which(cells.len(), |place| self.is_missing(cells[place]));
        // A block of nothing but fill harms no neighbour, and stock readers should see fill there.
        let is_all_fill = self.header.may_be_fill(cells[0]) && cells.iter().all(|&cell| cell == cells[0]);
        if !marks.is_empty() && !is_all_fill {
            reals::replace(self.header, cells, &marks);
        }
        marks
    }

    /// Whether a block that starts with this cell must go through [`Self::complete`].
    #[inline]
    pub fn may_be_copied(&self, block: usize, first_cell: u64) -> bool {
        // Only a block of nothing but fill still has its missing cells.
        self.copies.is_some_and(|copies| copies.may_have(block, first_cell) && !self.is_missing(first_cell))
    }

    /// Notes a block that is a copy of a tight one, and makes it a fixed point if it can.
    pub fn complete(&mut self, block: usize, cells: &mut [u64], missing: &Marks) {
        if self.copies.is_some_and(|copies| copies.complete(block, cells, missing)) {
            self.copied.push(block);
        }
    }

    /// Compares a block with what it `decoded` to, and marks the cells that broke the mode's promise.
    /// Returns false if it has changed `cells` too, which must then be coded again.
    pub fn accept(&self, block: usize, cells: &mut [u64], decoded: &[u64], marks: &mut Marks) -> bool {
        let Header { scalar, shape, hints, .. } = *self.header;
        let is_wrong = |cell: u64, decoded: u64| {
            let error = match scalar.is_float() {
                true => scalar.value(decoded) - scalar.value(cell),
                false => scalar.signed(decoded).abs_diff(scalar.signed(cell)) as f64,
            };
            let wrapped = hints.unsigned && scalar.signed(decoded) < 0;
            wrapped || self.tolerance.is_some_and(|tolerance| error.abs() > tolerance)
        };
        let shown = Marks::within(shape.extent(shape.locate(block))).without(marks);
        let wrong = Marks::which(cells.len(), |place| is_wrong(cells[place], decoded[place]) & shown.has(place));
        if wrong.is_empty() {
            return true;
        }
        let Some(outlier) = self.outlier(cells, marks) else {
            marks.add(&wrong);
            return true;
        };
        marks.add(&Marks::which(cells.len(), |place| cells[place] == outlier));
        reals::replace(self.header, cells, marks);
        false
    }

    /// The value, among the cells that are not `hidden`, that dwarfs all others.
    fn outlier(&self, cells: &[u64], hidden: &Marks) -> Option<u64> {
        let scalar = Some(self.header.scalar).filter(|scalar| scalar.is_float())?;
        // Beside zeros, or values that the tolerance cannot tell from zero, every value would look like an outlier.
        let floor = self.tolerance? * power_of_two(8);
        let size = |&cell: &u64| scalar.magnitude(cell);
        let shown = (0..cells.len()).filter(|&place| !hidden.has(place)).map(|place| cells[place]);
        let largest = shown.clone().max_by_key(size)?;
        let next = shown.filter(|&cell| cell != largest).max_by_key(size)?;
        (scalar.value(largest).abs() > scalar.value(next).abs().max(floor) * OUTLIER_RATIO).then_some(largest)
    }
}
