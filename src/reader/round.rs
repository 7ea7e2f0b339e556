//! The pieces of one call to a reader, which go to the engine together.
#![forbid(unsafe_code)]

use super::Reader;
use crate::array::{Memory, Selection, ViewMut, Window};
use crate::codec::{Content, Decoding};
use crate::engine::{self, Plan, ShouldStop};
use crate::settings::settings;
use crate::{Result, pool};

/// A larger call takes several rounds, so that its plan needs only a few megabytes.
const MOST_PIECES: usize = 1 << 15;
/// The decoded size of the chunks that each thread surveys between two questions whether to stop.
const SURVEY_STEP_BYTES: usize = 64 << 20;

struct Piece<'a> {
    member: usize,
    /// `None` if the chunk was never written.
    slot: Option<usize>,
    window: Window,
    into: ViewMut<'a>,
}

pub struct Round<'a> {
    reader: &'a Reader,
    pieces: Vec<Piece<'a>>,
    /// Whether a GPU gets all in one launch, even if their bytes must be fetched first.
    is_one_batch: bool,
    should_stop: ShouldStop<'a>,
}

impl<'a> Round<'a> {
    /// For a selection.
    pub fn new(reader: &'a Reader, should_stop: ShouldStop<'a>) -> Self {
        Self { reader, pieces: Vec::new(), is_one_batch: false, should_stop }
    }

    pub fn of_crops(reader: &'a Reader, count: usize, should_stop: ShouldStop<'a>) -> Self {
        const USUAL_PIECES: usize = 8;
        Self {
            reader,
            pieces: Vec::with_capacity((count * USUAL_PIECES).min(MOST_PIECES)),
            is_one_batch: true,
            should_stop,
        }
    }

    /// Adds cells of the member with this number.
    pub fn add(&mut self, member: usize, cells: Selection<ViewMut<'a>>) -> Result<()> {
        let own = &self.reader.members[member];
        cells.for_each_view(&own.chunks.sides, &own.grid, |chunk, window, into| {
            if self.pieces.len() == MOST_PIECES {
                self.run()?;
            }
            self.pieces.push(Piece { member, slot: own.slot(chunk), window, into });
            Ok(())
        })
    }

    /// Decodes the pieces so far. Their files are checked both before and after.
    pub fn run(&mut self) -> Result<()> {
        if self.reader.kept.is_some() {
            return self.decode();
        }
        let members = &self.reader.members;
        let touched = distinct(self.pieces.iter().map(|piece| piece.member));
        let check_files = || touched.iter().try_for_each(|&member| members[member].source.check());
        check_files()?;
        let result = self.survey().and_then(|()| self.decode());
        // A change explains any damage that was found.
        check_files().and(result)
    }

    fn survey(&self) -> Result<()> {
        let members = &self.reader.members;
        let wanted = distinct(self.pieces.iter().filter_map(|piece| {
            let slot = piece.slot.filter(|&slot| members[piece.member].wants_survey(slot, &piece.window))?;
            Some((piece.member, slot))
        }));
        let Some(&(first, _)) = wanted.first() else { return Ok(()) };
        let threads = settings().threads;
        let each = SURVEY_STEP_BYTES.div_ceil(members[first].chunks.storage.codec.header.chunk_bytes());
        for step in wanted.chunks(threads * each) {
            self.should_stop.check()?;
            let surveyed = pool::map_each(step.to_vec(), threads, |(member, slot)| members[member].survey(slot));
            surveyed.into_iter().collect::<Result<()>>()?;
        }
        Ok(())
    }

    fn decode(&mut self) -> Result<()> {
        let (reader, mut plan) = (self.reader, self.plan());
        plan.should_stop = self.should_stop;
        let jobs = self.pieces.drain(..).map(|Piece { member, slot, window, into }| {
            let storage = &reader.members[member].chunks.storage;
            Ok(Decoding { storage, content: reader.content(member, slot), window, into })
        });
        engine::decode(&plan, jobs)
    }

    fn plan(&self) -> Plan<'a> {
        let (reader, memory) = (self.reader, self.pieces[0].into.memory);
        if matches!(reader.kept_in(), Some(Memory::Device(_))) || (self.is_one_batch && memory != Memory::Host) {
            return Plan::one_batch();
        }
        let (mut work_bytes, mut chunk_bytes) = (0, 0);
        for piece in &self.pieces {
            let codec = &reader.members[piece.member].chunks.storage.codec;
            let needs_scan =
                reader.content(piece.member, piece.slot).coded().is_some_and(|stored| stored.index().is_none());
            work_bytes += codec.work_bytes(&piece.window, !needs_scan);
            chunk_bytes = codec.header.chunk_bytes().max(chunk_bytes);
        }
        Plan::pipelined(memory, self.pieces.len(), work_bytes / self.pieces.len(), chunk_bytes)
    }
}

impl Reader {
    #[inline]
    fn content(&self, number: usize, slot: Option<usize>) -> Content<'_> {
        let member = &self.members[number];
        match (slot, &self.kept) {
            (None, _) => Content::Fill(member.fill),
            (Some(slot), None) => member.content(slot),
            (Some(slot), Some(kept)) => kept.content(member, number, slot),
        }
    }
}

fn distinct<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items: Vec<T> = items.collect();
    items.sort_unstable();
    items.dedup();
    items
}
