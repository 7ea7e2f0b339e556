//! Turns boxes of cells into the engine's jobs, whatever the source of their chunks.
#![forbid(unsafe_code)]

use super::chunks::ZfpChunks;
use super::kept::Held;
use super::remote::{Fetch, Fetched, RemoteRange, for_each_wave, wave_bytes};
use super::table::Table;
use crate::array::{Memory, Selection, ViewMut, Window};
use crate::codec::{Content, Decoding, Medium};
use crate::engine::{self, Plan, ShouldStop};
use crate::hdf5::Dataset;
use crate::settings::settings;
use crate::{Result, platform, pool};

/// A larger call takes several rounds, so that its plan needs only a few megabytes.
const MOST_PIECES: usize = 1 << 15;
const EARLY_PIECES: usize = 128;
/// A GPU takes about so many times as long to decode a chunk as the host to plan it.
const GROWTH: usize = 4;
/// Up to this much, workers with a launch each would lose more by waiting for the driver than they gain.
const ONE_LAUNCH_BYTES: usize = 256 << 20;
/// The decoded size of the chunks that each thread surveys between two questions whether to stop.
const SURVEY_STEP_BYTES: usize = 64 << 20;

/// Where a dataset's chunks come from.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// HDF5 reads each one, on the calling thread.
    Hdf5(&'a ZfpChunks, &'a Dataset<'a>),
    /// The workers read them.
    File(&'a Table, &'a dyn Medium),
    /// They are fetched from the caller's file that has this number.
    Remote(&'a Table, u64),
    Kept(&'a Table, &'a Held),
}

impl<'a> Source<'a> {
    #[inline]
    fn chunks(self) -> &'a ZfpChunks {
        match self {
            Self::Hdf5(chunks, _) => chunks,
            Self::File(table, _) | Self::Remote(table, _) | Self::Kept(table, _) => &table.chunks,
        }
    }

    #[inline]
    fn content(self, chunk: usize) -> Result<Content<'a>> {
        Ok(match self {
            Self::Hdf5(chunks, dataset) => chunks.through_hdf5(dataset, &dataset.chunk_origin(chunk))?,
            Self::File(table, file) => {
                table.slot(chunk).map_or(Content::Fill(table.fill), |at| table.content(at, file))
            }
            Self::Kept(table, held) => {
                table.slot(chunk).map_or(Content::Fill(table.fill), |at| held.content(table, at))
            }
            Self::Remote(table, _) => Self::File(table, Fetched::NOTHING).content(chunk)?,
        })
    }

    /// Whether a chunk's blocks can be found without a scan.
    fn is_indexed(self, chunk: usize) -> bool {
        match self {
            Self::Hdf5(..) => false,
            Self::File(table, _) | Self::Remote(table, _) => table.slot(chunk).is_none_or(|at| table.is_surveyed(at)),
            Self::Kept(..) => true,
        }
    }
}

/// The wanted cells of one chunk.
struct Piece<'a> {
    source: Source<'a>,
    chunk: usize,
    window: Window,
    into: ViewMut<'a>,
}

impl Piece<'_> {
    /// The bytes that must be fetched for it, ascending.
    fn remote_ranges(&self) -> Result<Vec<RemoteRange>> {
        let Source::Remote(table, file) = self.source else { return Ok(Vec::new()) };
        let Some(extent) = table.slot(self.chunk).map(|slot| table.extents[slot]) else { return Ok(Vec::new()) };
        let (header, range) =
            (&table.chunks.storage.codec.header, |bytes| RemoteRange::new(file, extent.address, bytes));
        if let Content::Coded(stored) = self.source.content(self.chunk)?
            && let Some(needed) = stored.needed(header, &self.window)?
        {
            return Ok(stored.block_bytes(header, &self.window).chain([needed.rest]).map(range).collect());
        }
        Ok(vec![range(0..extent.bytes)])
    }
}

/// How a call is planned.
#[derive(Clone, Copy, Default)]
pub struct Policy<'a> {
    /// A chunk of which only a part is wanted is surveyed first, so that later pieces cost only their own blocks.
    pub surveys: bool,
    /// The first round is small, and each is [`GROWTH`] times the one before.
    pub starts_early: bool,
    pub fetch: Option<&'a Fetch>,
    pub should_stop: ShouldStop<'a>,
}

/// Collects the pieces of one call, which go to the engine together.
pub struct Planner<'a> {
    policy: Policy<'a>,
    pieces: Vec<Piece<'a>>,
    /// How many make the next round.
    round: usize,
    has_remote: bool,
}

impl<'a> Planner<'a> {
    pub fn new(policy: Policy<'a>, expected_pieces: usize) -> Self {
        let round = if policy.starts_early { EARLY_PIECES } else { MOST_PIECES };
        Self { policy, pieces: Vec::with_capacity(expected_pieces.min(round)), round, has_remote: false }
    }

    /// Adds cells of the dataset whose chunks come from `source`.
    pub fn add(&mut self, source: Source<'a>, cells: Selection<ViewMut<'a>>) -> Result<()> {
        self.has_remote |= matches!(source, Source::Remote(..));
        cells.for_each_view(&source.chunks().sides, &source.chunks().grid, |chunk, window, into| {
            if self.pieces.len() == self.round {
                self.run()?;
                self.round = MOST_PIECES.min(GROWTH * self.round);
                self.pieces.reserve(self.round);
            }
            self.pieces.push(Piece { source, chunk, window, into });
            Ok(())
        })
    }

    /// Decodes the pieces so far.
    pub fn run(&mut self) -> Result<()> {
        let (policy, pieces) = (self.policy, std::mem::take(&mut self.pieces));
        let Some(fetch) = policy.fetch.filter(|_| self.has_remote) else { return policy.decode(pieces) };
        for_each_wave(fetch, waves(pieces)?, |wave, pieces| {
            let file_of = |piece: &Piece| if let Source::Remote(_, file) = piece.source { file } else { 0 };
            let fetched: Vec<Fetched> = pieces.iter().map(|piece| wave.of(file_of(piece))).collect();
            let arrived = pieces.into_iter().zip(&fetched).map(|(piece, fetched)| match piece.source {
                Source::Remote(table, _) => Piece { source: Source::File(table, fetched), ..piece },
                _ => piece,
            });
            policy.decode(arrived.collect())
        })
    }
}

/// Cuts pieces into waves, each with the ranges that it needs. The pieces of one chunk stay together.
fn waves(pieces: Vec<Piece>) -> Result<Vec<(Vec<RemoteRange>, Vec<Piece>)>> {
    let mut wanted = pieces.into_iter().map(|piece| Ok((piece.remote_ranges()?, piece))).collect::<Result<Vec<_>>>()?;
    wanted.sort_by_key(|(ranges, _)| ranges.first().copied());
    let mut waves = vec![(Vec::new(), Vec::new())];
    let (mut bytes, mut previous) = (0, None);
    for (ranges, piece) in wanted {
        if ranges.first() != previous.as_ref() {
            if bytes >= wave_bytes() {
                waves.push(Default::default());
                bytes = 0;
            }
            bytes += ranges.iter().map(RemoteRange::bytes).sum::<usize>();
            previous = ranges.first().copied();
        }
        let (wave_ranges, wave_pieces) = waves.last_mut().expect("there is a first wave");
        wave_ranges.extend(ranges);
        wave_pieces.push(piece);
    }
    Ok(waves)
}

impl Policy<'_> {
    fn decode(&self, pieces: Vec<Piece>) -> Result<()> {
        if pieces.is_empty() {
            return Ok(());
        } else if self.surveys {
            self.survey(&pieces)?;
        }
        let mut plan = self.plan(&pieces);
        plan.should_stop = self.should_stop;
        let jobs = pieces.into_iter().map(|Piece { source, chunk, window, into }| {
            Ok(Decoding { storage: &source.chunks().storage, content: source.content(chunk)?, window, into })
        });
        engine::decode(&plan, jobs)
    }

    fn survey(&self, pieces: &[Piece]) -> Result<()> {
        let mut wanted = Vec::new();
        for piece in pieces {
            if let Source::File(table, file) = piece.source
                && let Some(slot) = table.slot(piece.chunk)
                && table.gains_by_survey(slot, file, &piece.window)
            {
                wanted.push((table, slot, file));
            }
        }
        let identity = |&(table, slot, _): &(&Table, usize, _)| (std::ptr::from_ref(table).addr(), slot);
        wanted.sort_unstable_by_key(identity);
        wanted.dedup_by_key(|chunk| identity(chunk));

        let Some((first, ..)) = wanted.first() else { return Ok(()) };
        let threads = settings().threads;
        let each = SURVEY_STEP_BYTES.div_ceil(first.chunks.storage.codec.header.chunk_bytes());
        for step in wanted.chunks(threads * each) {
            self.should_stop.check()?;
            let surveyed = pool::map_each(step.to_vec(), threads, |(table, slot, file)| table.survey(slot, file));
            surveyed.into_iter().collect::<Result<()>>()?;
        }
        Ok(())
    }

    fn plan(&self, pieces: &[Piece]) -> Plan<'static> {
        let Piece { source, into, .. } = &pieces[0];
        let is_kept_on_device = matches!(source, Source::Kept(_, held) if held.is_on_device());
        if is_kept_on_device || into.stream.is_some() {
            return Plan::one_batch();
        }
        let (mut work_bytes, mut chunk_bytes) = (0, 0);
        for piece in pieces {
            let codec = &piece.source.chunks().storage.codec;
            work_bytes += codec.work_bytes(&piece.window, piece.source.is_indexed(piece.chunk));
            chunk_bytes = codec.header.chunk_bytes().max(chunk_bytes);
        }
        if into.memory != Memory::Host && work_bytes <= ONE_LAUNCH_BYTES {
            return Plan::one_batch();
        }
        Plan::pipelined(into.memory, pieces.len(), work_bytes / pieces.len(), chunk_bytes)
    }
}

/// Neighbouring chunks share pages, and threads that fault in the same page each clear a copy of it.
/// So the pages of a large array that is about to be written whole are touched first.
pub fn fault_in(selection: &mut Selection<ViewMut>, should_stop: ShouldStop) -> Result<()> {
    const BYTES_BETWEEN_QUESTIONS: usize = 1 << 30;
    let Some(bytes) = selection.as_dense() else { return Ok(()) };
    platform::advise_huge_pages(bytes.as_mut_ptr().cast(), bytes.len());
    for stretch in bytes.chunks_mut(BYTES_BETWEEN_QUESTIONS) {
        should_stop.check()?;
        pool::touch_pages(stretch, settings().threads);
    }
    Ok(())
}
