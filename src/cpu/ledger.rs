//! Keeps the tolerance when a write changes only part of a block.
//!
//! The block's other cells are *carried*: they are encoded again from their decoded values, and
//! their true values are gone. But the encoder sees how far it moves them. So each block has a share
//! of the tolerance that it has *spent*. That starts at the worst case of a first write, which follows
//! from the block's head, and grows by the longest move of each rewrite. A carried cell whose move
//! would overdraw is *pinned*: it goes in the trailer, and moves no more until it is written again.
//!
//! ```text
//! share of the tolerance   0                     0.55      0.7   0.85      1
//!                          | the first write      | rewrite | again | pinned ...
//! ```
//!
//! The trailer records a share only where it is more than the head implies.
#![forbid(unsafe_code)]

use super::bits::Bits;
use super::blocks::Block;
use super::earlier::{Earlier, Form};
use super::simd::{Head, head};
use crate::Result;
use crate::codec::{Codec, Survey, first_write_share};
use crate::error::grow;
use crate::format::trailer::{Ledger, Marks, Patch, Trailer};

/// A stream that has just been written.
pub struct Rewritten<'a> {
    pub values: &'a [u8],
    pub stream: &'a [u8],
    pub survey: &'a Survey,
    /// What it decodes to.
    pub read: &'a [u8],
}

pub struct Settled {
    pub ledger: Ledger,
    /// For each block, the carried cells that the trailer must hold.
    pub pinned: Vec<Marks>,
    /// Some of those were not in it before.
    pub has_overdrawn: bool,
}

/// What an earlier form says of its blocks.
struct Account<'a> {
    form: &'a Form<'a>,
    recorded: Vec<f32>,
    trailer: Option<Trailer<'a>>,
}

impl<'a> Account<'a> {
    fn new(codec: &Codec, form: &'a Form) -> Result<Self> {
        let header = &codec.header;
        let stored = form.survey.trailer.as_ref().map_or(&[][..], |index| &form.rest(header)[index.ledger.clone()]);
        Ok(Self { form, recorded: Ledger::shares(stored, header.shape.blocks())?, trailer: form.trailer(header) })
    }

    fn spent(&self, codec: &Codec, block: usize) -> f64 {
        implied_share(codec, self.form.chunk, &self.form.survey, block).max(self.recorded[block].into())
    }

    /// The cells that its trailer holds. Nothing tells how much of the tolerance those have left.
    fn exact_cells(&mut self, codec: &Codec, block: usize) -> Result<Marks> {
        let (mut exact, Some(trailer)) = (Marks::NONE, &mut self.trailer) else { return Ok(Marks::NONE) };
        trailer.read(block..block + 1, |patch| {
            exact = match patch {
                Patch::Blocks(..) => Marks::all(codec.header.shape.block_cells()),
                Patch::Same(_, marks, _) | Patch::Various(_, marks, _) => marks,
            };
            Ok(())
        })?;
        Ok(exact)
    }
}

pub fn settle(codec: &Codec, tolerance: f64, earlier: &Earlier, new: &Rewritten) -> Result<Settled> {
    let (header, scalar) = (&codec.header, codec.header.scalar);
    let all_cells = Marks::all(header.shape.block_cells());
    let mut accounts = earlier.forms.iter().map(|form| Account::new(codec, form)).collect::<Result<Vec<_>>>()?;
    let mut settled = Settled { ledger: Ledger::default(), pinned: Vec::new(), has_overdrawn: false };
    grow(&mut settled.pinned, header.shape.blocks())?;

    for (number, pinned) in settled.pinned.iter_mut().enumerate() {
        let keeper = earlier.keeper(number);
        let mut spent = keeper.map_or(0.0, |keeper| f64::from(accounts[keeper].recorded[number]));
        // Any form that has a cell may be the one that the cell came from.
        for (_, account) in accounts.iter_mut().enumerate().filter(|&(own, _)| Some(own) != keeper) {
            let carried = all_cells.without(&account.form.changed[number]);
            if carried.is_empty() {
                continue;
            }
            let (block, spent_before) = (Block::new(header, number), account.spent(codec, number));
            let was_exact = account.exact_cells(codec, number)?;
            for place in carried.places() {
                let Some((cell, read)) = block.cell(new.values, place).zip(block.cell(new.read, place)) else {
                    continue;
                };
                let moved = if keeper.is_some() { 0.0 } else { (scalar.value(read) - scalar.value(cell)).abs() };
                if !was_exact.has(place) && moved <= (1.0 - spent_before) * tolerance {
                    spent = spent.max(spent_before + moved / tolerance);
                } else {
                    pinned.set(place);
                    settled.has_overdrawn |= !was_exact.has(place);
                }
            }
        }
        if spent > 0.0 && spent > implied_share(codec, new.stream, new.survey, number) {
            settled.ledger.record(number, spent)?;
        }
    }
    Ok(settled)
}

/// The most of the tolerance that a block with this one's head can have spent on its first write.
fn implied_share(codec: &Codec, stream: &[u8], survey: &Survey, block: usize) -> f64 {
    let Head { planes, .. } = head(codec, Bits(stream), survey.start(&codec.header, block));
    first_write_share(&codec.header, planes)
}
