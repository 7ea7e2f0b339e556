//! Decodes a finished stream, and adds to its trailer the cells that have come out wrong.
//!
//! In a mode with a budget, what a block decodes to shows only once it is written. So these checks
//! wait for the whole stream, and are made only for a chunk whose risks, options or earlier forms call for them.
#![forbid(unsafe_code)]

use super::blocks::{Block, Differs, Test, decoded, mark};
use super::guard::Risks;
use super::ledger::{Rewritten, settle};
use super::{Earlier, Encoded, Scratch, survey};
use crate::Result;
use crate::codec::{Cell, Codec, Stored};
use crate::error::grow;
use crate::format::trailer::{Exact, Marks};

/// A stream, with what its guard has noted.
pub struct Draft {
    pub stream: Encoded,
    pub exact: Exact,
    /// The blocks that must read back as they are.
    pub copied: Vec<usize>,
}

pub fn is_needed(codec: &Codec, draft: &Draft, risks: &Risks, earlier: &Earlier) -> bool {
    let has_risks = risks.may_turn_missing || !risks.fills.is_empty() || !draft.copied.is_empty();
    has_risks || codec.header.hints.keep_sign || tolerance_to_share(codec, earlier).is_some()
}

fn tolerance_to_share(codec: &Codec, earlier: &Earlier) -> Option<f64> {
    codec.header.tolerance().filter(|_| !earlier.forms.is_empty())
}

/// Finishes a chunk from a draft of these `values`.
pub fn finish(
    codec: &Codec,
    values: &[u8],
    Draft { stream, mut exact, copied }: Draft,
    risks: &Risks,
    earlier: &Earlier,
    threads: usize,
) -> Result<Encoded> {
    let stream = stream.into_vec()?;
    let mut has_pinned_cells = false;
    let review = if let Some(tolerance) = tolerance_to_share(codec, earlier) {
        let survey = &survey(codec, &Stored::borrowed(&stream), &mut Scratch::default())?;
        let review = Review { codec, values, read: decoded(codec, &stream, Some(survey), threads)?, threads };
        let settled =
            settle(codec, tolerance, earlier, &Rewritten { values, stream: &stream, survey, read: &review.read })?;
        exact = review.restore(exact, &settled.pinned)?;
        exact.ledger = settled.ledger;
        has_pinned_cells = settled.has_overdrawn;
        review
    } else {
        // The bytes of a first write do not depend on how this process rounds when it reads.
        let read = decoded(&Codec { round_last: false, ..*codec }, &stream, None, threads)?;
        Review { codec, values, read, threads }
    };
    let mut chunk = Encoded::from(stream).with_trailer(&review.mend(exact, &copied, risks)?)?;
    chunk.has_pinned_cells = has_pinned_cells;
    Ok(chunk)
}

struct Review<'a> {
    codec: &'a Codec,
    values: &'a [u8],
    /// What the stream decodes to.
    read: Vec<u8>,
    threads: usize,
}

impl Review<'_> {
    /// The cells that are `exact` already, and those that have come out wrong.
    fn mend(&self, mut exact: Exact, copied: &[usize], risks: &Risks) -> Result<Exact> {
        let header = &self.codec.header;
        let missing = header.hints.missing();
        if !copied.is_empty() {
            let moved = self.mark(&Differs)?;
            let mut moved_in_copies = Vec::new();
            grow(&mut moved_in_copies, moved.len())?;
            for &block in copied {
                moved_in_copies[block] = moved[block];
            }
            exact = self.restore(exact, &moved_in_copies)?;
        }
        if risks.may_turn_missing {
            let infinity = if header.scalar.is_float() { header.scalar.nearest(f64::INFINITY) } else { u64::MAX };
            // Integers are at risk only if they declare a value, which then takes the spare places.
            let missing = [0, 1, 2].map(|at| *missing.get(at).or(missing.first()).unwrap_or(&infinity));
            exact = self.restore(exact, &self.mark(&TurnsMissing { missing, infinity })?)?;
        }
        for &fill in &risks.fills {
            exact = self.restore(exact, &self.mark(&Moves(fill))?)?;
        }
        if header.hints.keep_sign {
            let crossed = self.mark(&LosesSign)?;
            // Zero lies between such a cell and what it decodes to, so zero lowers the error, and costs one value.
            let is_zero_missing = missing.iter().any(|&cell| header.scalar.value(cell) == 0.0);
            exact =
                if is_zero_missing { self.restore(exact, &crossed) } else { exact.with_cells(&crossed, |_| |_| 0) }?;
        }
        Ok(exact)
    }

    /// Adds the marked cells, with the values that were written to them.
    fn restore(&self, exact: Exact, marks: &[Marks]) -> Result<Exact> {
        exact.with_cells(marks, |number| {
            let block = Block::new(&self.codec.header, number);
            move |place| block.cell(self.values, place).expect("a marked cell lies in the chunk")
        })
    }

    fn mark(&self, test: &impl Test) -> Result<Vec<Marks>> {
        mark(self.codec, [self.values, &self.read], test, self.threads)
    }
}

/// A cell reads as a missing value, or as an infinity, that it was not.
struct TurnsMissing {
    missing: [u64; 3],
    infinity: u64,
}

impl Test for TurnsMissing {
    #[inline(always)]
    fn holds<T: Cell>(&self, cell: T, read: T) -> bool {
        let is = |at: usize| read == T::low_bits(self.missing[at]);
        (cell != read) & (is(0) | is(1) | is(2) | (read.magnitude() >= T::low_bits(self.infinity)))
    }
}

/// A cell with this value reads as another.
struct Moves(u64);

impl Test for Moves {
    #[inline(always)]
    fn holds<T: Cell>(&self, cell: T, read: T) -> bool {
        (cell == T::low_bits(self.0)) & (cell != read)
    }
}

/// A float leaves zero, or crosses it.
struct LosesSign;

impl Test for LosesSign {
    #[inline(always)]
    fn holds<T: Cell>(&self, cell: T, read: T) -> bool {
        (read.magnitude() != T::ZERO) & ((cell.magnitude() == T::ZERO) | (cell ^ read >= T::SIGN))
    }
}
