//! Compares a chunk's values with what earlier forms of the chunk decode to.
//!
//! Encoding such values again can move them. So a block that has not changed keeps its code and its
//! exact values, which is always safe, whichever chunk the code came from and however it was made.
//! In a block that has changed, the [ledger](super::ledger) looks after the cells that have not.
#![forbid(unsafe_code)]

use std::ops::Range;

use super::bits::{BitBuffer, Bits};
use super::blocks::{Block, Differs, decoded, mark};
use super::{Scratch, survey};
use crate::Result;
use crate::array::View;
use crate::codec::{Codec, Stored, Survey};
use crate::format::Header;
use crate::format::trailer::{Exact, Marks, Trailer};

/// Fewer cells of a block can be as they were by chance.
const LEAST_CARRIED: usize = 4;

/// A stored chunk that has some of the cells that are to be encoded.
pub struct Form<'a> {
    pub chunk: &'a [u8],
    pub survey: Survey,
    /// For each block, the cells that are not what this form decodes to.
    pub changed: Vec<Marks>,
}

impl Form<'_> {
    pub fn trailer(&self, header: &Header) -> Option<Trailer<'_>> {
        Some(Trailer::new(header, self.survey.trailer.as_ref()?, self.rest(header)))
    }

    /// What follows the stream.
    pub fn rest(&self, header: &Header) -> &[u8] {
        &self.chunk[self.survey.stream_bytes(header)..]
    }
}

#[derive(Default)]
pub struct Earlier<'a> {
    pub(super) forms: Vec<Form<'a>>,
}

impl<'a> Earlier<'a> {
    /// Compares a whole chunk's dense `cells` with what each of the stored `chunks` decodes to.
    pub fn compare(codec: &Codec, chunks: &[&'a [u8]], cells: &View, threads: usize) -> Result<Self> {
        let values = cells.as_bytes().expect("dense cells on the host");
        let mut forms = Vec::new();
        for &chunk in chunks {
            let survey = survey(codec, &Stored::borrowed(chunk), &mut Scratch::default())?;
            let changed = mark(codec, [values, &decoded(codec, chunk, Some(&survey), threads)?], &Differs, threads)?;
            if changed.iter().map(Marks::count).sum::<usize>() < codec.header.shape.cells() {
                forms.push(Form { chunk, survey, changed });
            }
        }
        Ok(Self { forms })
    }

    /// The number of the form whose code a block keeps, if any has all its cells.
    pub(super) fn keeper(&self, block: usize) -> Option<usize> {
        self.forms.iter().position(|form| form.changed[block].is_empty())
    }

    /// Whether a block has cells that an earlier write gave it, which are more than chance or fill.
    fn carries_values(&self, header: &Header, values: &[u8], number: usize) -> bool {
        let (block, all_cells) = (Block::new(header, number), Marks::all(header.shape.block_cells()));
        let is_data = |cell: &u64| header.scalar.value(*cell).is_normal() && !header.hints.missing().contains(cell);
        self.forms.iter().any(|form| {
            let carried = all_cells.without(&form.changed[number]);
            let cells = carried.places().filter_map(|place| block.cell(values, place));
            cells.filter(is_data).nth(LEAST_CARRIED - 1).is_some()
        })
    }

    /// Cuts `blocks` into runs that are treated alike.
    pub(super) fn runs(&self, header: &Header, values: &[u8], blocks: Range<usize>) -> Vec<(Range<usize>, Treatment)> {
        if self.forms.is_empty() {
            return vec![(blocks, Treatment::Encode { rounds: false })];
        }
        let may_round = header.tolerance().is_some() && header.scalar.is_float() && header.hints.bound.is_none();
        let mut runs: Vec<(Range<usize>, Treatment)> = Vec::new();
        for block in blocks {
            let treatment = match self.keeper(block) {
                Some(form) => Treatment::Keep { form },
                None => Treatment::Encode { rounds: may_round && self.carries_values(header, values, block) },
            };
            match runs.last_mut() {
                Some((run, last)) if *last == treatment => run.end += 1,
                _ => runs.push((block..block + 1, treatment)),
            }
        }
        runs
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Treatment {
    /// The block keeps the code that it has in this form.
    Keep { form: usize },
    /// A block's first write gives H5Z-ZFP's code. A later one `rounds` to the nearest code, which moves its
    /// other cells less.
    Encode { rounds: bool },
}

/// Appends a form's codes for a run of blocks, and notes their exact values.
pub fn keep(header: &Header, form: &Form, run: Range<usize>, out: &mut BitBuffer, exact: &mut Exact) -> Result<()> {
    let bits = form.survey.start(header, run.start)..form.survey.start(header, run.end);
    out.write(bits.end - bits.start, |writer| writer.copy(Bits(form.chunk), bits))?;
    form.trailer(header).map_or(Ok(()), |mut trailer| trailer.read(run, |patch| exact.note_patch(patch)))
}
