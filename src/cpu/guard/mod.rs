//! Keeps the cells that zfp would ruin out of its way, and notes their exact values for the trailer.
#![forbid(unsafe_code)]

mod padding;
mod stand_in;

pub use padding::is_padding;

use crate::format::trailer::{Patch, record};
use crate::format::{Header, Shape, power_of_two};

/// A lone value this many times all others in its block is taken for a fill value that nobody declared.
const OUTLIER_RATIO: f64 = (1 << 24) as f64;

pub struct Guard<'a> {
    header: &'a Header,
    tolerance: Option<f64>,
    pub patches: Vec<Patch>,
    /// A reader that ignores the trailer will be wrong about some patched cell.
    pub misleads: bool,
}

impl<'a> Guard<'a> {
    pub fn new(header: &'a Header) -> Self {
        Self { header, tolerance: header.tolerance(), patches: Vec::new(), misleads: false }
    }

    fn is_missing(&self, cell: u64) -> bool {
        let Header { scalar, hints, .. } = self.header;
        // The transform needs two free high bits.
        let (value, limit) = (scalar.signed(cell), 1 << (scalar.bits() - 2));
        let least = if hints.unsigned { 0 } else { 1 - limit };
        let fits = if scalar.is_float() { scalar.value(cell).is_finite() } else { (least..limit).contains(&value) };
        !fits || hints.missing().contains(&cell)
    }

    /// Replaces the missing cells of a block by stand-ins.
    pub fn hide_missing(&mut self, block: usize, cells: &mut [u64]) {
        let first = cells[0];
        if self.header.hints.missing().contains(&first) && cells.iter().all(|&cell| cell == first) {
            // A block of nothing but fill harms no neighbour, and stock readers should see fill there.
            self.patches.extend(Patch::whole(block, cells.len(), first));
            return;
        }
        let mut hidden = [false; 256];
        hidden.iter_mut().zip(&*cells).for_each(|(hidden, &cell)| *hidden = self.is_missing(cell));
        self.hide(block, cells, &hidden[..cells.len()]);
    }

    fn hide(&mut self, block: usize, cells: &mut [u64], hidden: &[bool]) {
        if !hidden.contains(&true) {
            return;
        }
        for (place, &cell) in cells.iter().enumerate().filter(|&(place, _)| hidden[place]) {
            record(&mut self.patches, block, place, cell);
        }
        self.misleads = true;
        stand_in::invent(self.header, cells, hidden);
        if let Some(origin) = self.origins(block) {
            (0..cells.len()).for_each(|place| cells[place] = cells[origin(place)]);
        }
    }

    /// For a block that reaches past the chunk: the cell inside that each place repeats.
    fn origins(&self, block: usize) -> Option<impl Fn(usize) -> usize + use<>> {
        let shape = self.header.shape;
        let extent = shape.extent(shape.locate(block));
        let padding = extent.map(Shape::padding);
        let origin = move |place: usize| (0..4).map(|axis| padding[axis][place >> (2 * axis) & 3] << (2 * axis)).sum();
        extent[..shape.rank()].iter().any(|&cells| cells < 4).then_some(origin)
    }

    /// Compares a block with what it `decoded` to, and keeps the cells that broke the mode's promise.
    /// Returns false if it has changed `cells` instead, which must then be coded again.
    pub fn accept(&mut self, block: usize, cells: &mut [u64], decoded: &[u64]) -> bool {
        let Header { scalar, hints, .. } = *self.header;
        let is_wrong = |cell: u64, decoded: u64| {
            let error = match scalar.is_float() {
                true => scalar.value(decoded) - scalar.value(cell),
                false => scalar.signed(decoded).abs_diff(scalar.signed(cell)) as f64,
            };
            let wrapped = hints.unsigned && scalar.signed(decoded) < 0;
            wrapped || self.tolerance.is_some_and(|tolerance| error.abs() > tolerance)
        };
        if hints.missing().contains(&cells[0]) && cells.iter().all(|&cell| cell == cells[0]) {
            return true;
        }
        let mut wrong: Vec<usize> = (0..cells.len()).filter(|&place| is_wrong(cells[place], decoded[place])).collect();
        if !wrong.is_empty()
            && let Some(origin) = self.origins(block)
        {
            wrong.retain(|&place| origin(place) == place);
        }
        if wrong.is_empty() {
            return true;
        }
        if let Some(outlier) = self.outlier(cells) {
            let hidden: Vec<bool> = cells.iter().map(|&cell| cell == outlier).collect();
            self.hide(block, cells, &hidden);
            return false;
        }
        wrong.into_iter().for_each(|place| record(&mut self.patches, block, place, cells[place]));
        self.misleads = true;
        true
    }

    fn outlier(&self, cells: &[u64]) -> Option<u64> {
        let size = |cell: u64| self.header.scalar.value(cell).abs();
        let largest = cells.iter().copied().max_by(|&a, &b| size(a).total_cmp(&size(b)))?;
        let next = cells.iter().filter(|&&cell| cell != largest).map(|&cell| size(cell)).reduce(f64::max)?;
        // Beside zeros, or values that the tolerance cannot tell from zero, every value would look like an outlier.
        let floor = self.tolerance? * power_of_two(8);
        (self.header.scalar.is_float() && size(largest) > next.max(floor) * OUTLIER_RATIO).then_some(largest)
    }
}
