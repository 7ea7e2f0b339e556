//! From the cells that were noted to a trailer's bytes.

use super::palette::Palette;
use super::{Exact, LONGEST_NUMBER, Marks, put_number, wrap_with};
use crate::Result;
use crate::error::{grow, reserve};
use crate::format::Packing;

impl Exact {
    /// The trailer for a whole chunk; nothing if no cell was noted, and the ledger has no entry.
    pub fn write(&self) -> Result<Vec<u8>> {
        let ledger = &self.ledger.bytes;
        if self.is_empty() && ledger.is_empty() {
            return Ok(Vec::new());
        }
        let width = self.header.scalar.bytes();
        let palette = Palette::choose(self);
        let (runs, classes) = self.classify(&palette)?;

        let mut before_runs = vec![palette.values.len() as u8, u8::from(palette.literals > 0)];
        palette.values.iter().for_each(|value| before_runs.extend(&value.to_le_bytes()[..width]));
        put_number(&mut before_runs, runs.len());
        let lengths = [classes.bytes().len(), palette.literals * width, ledger.len()];
        let [before_classes, before_literals, before_ledger] = lengths.map(|length| {
            let mut bytes = Vec::new();
            put_number(&mut bytes, length);
            bytes
        });
        let parts = [&before_runs, &runs, &before_classes, classes.bytes(), &before_literals];
        let last_parts: &[&[u8]] = if ledger.is_empty() { &[] } else { &[&before_ledger, ledger] };
        let length = parts.iter().chain(last_parts).map(|part| part.len()).sum::<usize>() + palette.literals * width;
        wrap_with(length, |bytes| {
            parts.iter().for_each(|part| bytes.extend_from_slice(part));
            if palette.literals > 0 {
                self.append_literals(&palette, bytes);
            }
            last_parts.iter().for_each(|part| bytes.extend_from_slice(part));
        })
    }

    fn append_literals(&self, palette: &Palette, bytes: &mut Vec<u8>) {
        self.for_each_value(|value, count| {
            for _ in 0..if palette.values.contains(&value) { 0 } else { count } {
                match self.header.scalar.bytes() {
                    4 => bytes.extend_from_slice(&(value as u32).to_le_bytes()),
                    _ => bytes.extend_from_slice(&value.to_le_bytes()),
                }
            }
        });
    }

    /// The runs, and the classes of the mixed blocks.
    fn classify(&self, palette: &Palette) -> Result<(Vec<u8>, Classes)> {
        let cells = self.header.shape.block_cells();
        let (all, mixed) = (Marks::all(cells), palette.classes());
        let packing = Packing::holding(mixed).expect("a palette leaves at most 16 classes");
        let mut runs = RunWriter { bytes: Vec::new(), kinds: mixed + 1, kind: 0, blocks: 0 };
        let mut classes = Classes { words: Vec::new(), bits: packing.bits(), count: 0 };
        // The changes that have been passed, and the class of the last one's value.
        let mut passed = 0;
        let mut class = 0;
        let mut each = [0; 256];
        for block in 0..self.header.shape.blocks() {
            let marks = self.part_of(&self.marks, block);
            if marks.is_empty() {
                runs.add(0)?;
                continue;
            }
            let changes = self.part_of(&self.changes, block);
            let mut is_one_class = true;
            if mixed == 2 {
                class = 1;
            } else if !changes.is_empty() {
                for place in marks.places() {
                    if changes.has(place) {
                        class = palette.class_of(self.value(passed));
                        passed += 1;
                    }
                    each[place] = class as u8;
                }
                is_one_class = marks.places().all(|place| each[place] == class as u8);
            }
            if is_one_class && marks == all {
                runs.add(class)?;
            } else {
                runs.add(mixed)?;
                classes.add(cells, &marks, |place| if is_one_class { class as u8 } else { each[place] })?;
            }
        }
        // Blocks after the last run have class 0.
        if runs.kind != 0 {
            runs.close()?;
        }
        Ok((runs.bytes, classes))
    }
}

struct RunWriter {
    bytes: Vec<u8>,
    kinds: usize,
    /// The run that is still open.
    kind: usize,
    blocks: usize,
}

impl RunWriter {
    #[inline]
    fn add(&mut self, kind: usize) -> Result<()> {
        if kind != self.kind {
            self.close()?;
            self.kind = kind;
        }
        self.blocks += 1;
        Ok(())
    }

    #[inline]
    fn close(&mut self) -> Result<()> {
        if self.blocks > 0 {
            reserve(&mut self.bytes, LONGEST_NUMBER)?;
            put_number(&mut self.bytes, (self.blocks - 1) * self.kinds + self.kind);
            self.blocks = 0;
        }
        Ok(())
    }
}

struct Classes {
    words: Vec<u64>,
    /// The width of each.
    bits: usize,
    count: usize,
}

impl Classes {
    /// Adds a block of `cells` cells, of which those without a mark have class 0.
    #[inline]
    fn add(&mut self, cells: usize, marks: &Marks, class: impl Fn(usize) -> u8) -> Result<()> {
        /// The words that are added at a time.
        const STEP: usize = 256;
        let start = self.count * self.bits;
        self.count += cells;
        grow(&mut self.words, (self.count * self.bits).div_ceil(64).next_multiple_of(STEP))?;
        if self.bits == 1 {
            for (word, marks) in self.words[start / 64..].iter_mut().zip(marks.0) {
                *word |= marks << (start % 64);
            }
            return Ok(());
        }
        marks.places().for_each(|place| {
            let at = start + place * self.bits;
            self.words[at / 64] |= u64::from(class(place)) << (at % 64);
        });
        Ok(())
    }

    fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..(self.count * self.bits).div_ceil(8)]
    }
}
