//! Finds the blocks whose values are just what an earlier form of the chunk decodes to.
//!
//! Encoding such values again can move them: stand-ins and padding are made anew from cells that
//! have moved, and a block's exponent can change. So these blocks keep their code and their exact
//! values. That is always safe, whichever chunk the code came from and however it was made.
#![forbid(unsafe_code)]

use std::ops::{BitAnd, BitOr, BitXor, Not, Range};

use bytemuck::Pod;

use super::bits::{BitBuffer, Bits};
use super::rows::{BlockOrder, Source, Span};
use super::{LANES, Scratch, decode_chunk, share_of, shares, survey};
use crate::array::{View, ViewMut, Window};
use crate::codec::{Codec, Stored, Survey};
use crate::error::{grow, refuse};
use crate::format::Header;
use crate::format::trailer::{Exact, Trailer};
use crate::{Error, Result, pool};

/// The blocks that need not be encoded, and where their codes are.
#[derive(Default)]
pub struct Unchanged<'a> {
    chunks: Vec<(&'a [u8], Survey)>,
    /// For each block: the number, from 1, of the chunk that has it, or 0. Empty with no chunks.
    owners: Vec<u16>,
}

impl<'a> Unchanged<'a> {
    /// The most earlier chunks that one search takes.
    pub const MOST_CHUNKS: usize = u16::MAX as usize;

    /// Compares a whole chunk's dense `cells` with what each of the `earlier` chunks decodes to.
    pub fn find(codec: &Codec, earlier: &[&'a [u8]], cells: &View, threads: usize) -> Result<Self> {
        let (header, mut found) = (&codec.header, Self::default());
        if earlier.len() > Self::MOST_CHUNKS {
            refuse!("a chunk is compared with at most {} others", Self::MOST_CHUNKS);
        }
        for &chunk in earlier {
            let survey = survey(codec, &Stored::borrowed(chunk), &mut Scratch::default())?;
            let decoded = decoded(codec, chunk, Some(&survey), threads)?;
            let sources =
                [cells, &View::dense(&decoded, cells.element, cells.counts)].map(|view| Source::new(header, view));
            let is_same = match header.scalar.bits() {
                32 => for_each_span(header, threads, |span, same| compare::<u32>(header, &sources, span, same)),
                _ => for_each_span(header, threads, |span, same| compare::<u64>(header, &sources, span, same)),
            }?;
            found.chunks.push((chunk, survey));
            grow(&mut found.owners, is_same.len())?;
            for (owner, is_same) in found.owners.iter_mut().zip(is_same) {
                if *owner == 0 && is_same {
                    *owner = found.chunks.len() as u16;
                }
            }
        }
        Ok(found)
    }

    /// Cuts `blocks` into runs that are kept, from one chunk, or are not. Says which.
    pub fn runs(&self, mut blocks: Range<usize>) -> impl Iterator<Item = (Range<usize>, bool)> {
        std::iter::from_fn(move || {
            let start = blocks.clone().next()?;
            let owners = self.owners.get(blocks.clone()).unwrap_or_default();
            blocks.start += owners.chunk_by(u16::eq).next().map_or(blocks.len(), <[u16]>::len);
            Some((start..blocks.start, owners.first().is_some_and(|&owner| owner > 0)))
        })
    }

    /// Appends the codes of a run that is kept, and notes its exact values.
    pub fn copy(&self, header: &Header, run: Range<usize>, out: &mut BitBuffer, exact: &mut Exact) -> Result<()> {
        let (chunk, survey) = &self.chunks[usize::from(self.owners[run.start]) - 1];
        let bits = survey.start(header, run.start)..survey.start(header, run.end);
        out.write(bits.end - bits.start, |writer| writer.copy(Bits(chunk), bits))?;
        let Some(index) = &survey.trailer else { return Ok(()) };
        Trailer::new(header, index, &chunk[survey.stream_bytes(header)..]).read(run, |patch| exact.note_patch(patch))
    }
}

/// A hash of each block's cells, by which an earlier form of a chunk is told from other chunks.
///
/// It is 0 where the cells that are not missing all have one value. Unrelated chunks have such
/// blocks in common, and encoding them again gives that value again.
pub fn signatures(codec: &Codec, cells: &View, threads: usize) -> Result<Vec<u32>> {
    let (header, source) = (&codec.header, &Source::new(&codec.header, cells));
    for_each_span(header, threads, |span, out| {
        codec.level.vectorize(
            #[inline(always)]
            || match header.scalar.bits() {
                32 => sign::<u32>(header, source, span, out),
                _ => sign::<u64>(header, source, span, out),
            },
        )
    })
}

/// The [`signatures`] of what a stored chunk decodes to.
pub fn stored_signatures(codec: &Codec, chunk: &[u8], threads: usize) -> Result<Vec<u32>> {
    let (header, cells) = (&codec.header, decoded(codec, chunk, None, threads)?);
    signatures(codec, &View::dense(&cells, codec.element(), header.shape.size()), threads)
}

/// A whole chunk's values.
pub(super) fn decoded(codec: &Codec, chunk: &[u8], survey: Option<&Survey>, threads: usize) -> Result<Vec<u8>> {
    let (shape, bytes) = (&codec.header.shape, codec.header.chunk_bytes());
    let mut cells = bytemuck::try_zeroed_vec(bytes).map_err(|()| Error::Memory(bytes))?;
    let into = &mut ViewMut::dense(&mut cells, codec.element(), shape.size());
    decode_chunk(codec, chunk, survey, &Window::whole(shape), into, threads)?;
    Ok(cells)
}

/// An answer for each block, which `answer` gives for a few neighbours at a time.
pub(super) fn for_each_span<T: Copy + Default + Send>(
    header: &Header,
    threads: usize,
    answer: impl Fn(Span, &mut [T]) + Sync,
) -> Result<Vec<T>> {
    let (blocks, shares) = (0..header.shape.blocks(), shares(header.chunk_bytes(), threads));
    let mut answers = Vec::new();
    grow(&mut answers, blocks.len())?;
    let mut free = &mut answers[..];
    let parts = (0..shares).map(|share| {
        let own = share_of(&blocks, share, shares);
        (own.start, free.split_off_mut(..own.len()).expect("the shares tile the chunk"))
    });
    pool::map_each(parts.collect(), threads, |(first, mut out)| {
        let mut order = BlockOrder::new(&header.shape, first);
        while !out.is_empty() {
            let span = order.take(out.len().min(LANES));
            answer(span, out.split_off_mut(..span.blocks).expect("a span lies in its share"));
        }
    });
    Ok(answers)
}

/// The cells in one row of a span.
pub(super) const PITCH: usize = 4 * LANES;

/// A cell's bits. The loops below go along a row of them, which the compiler vectorises.
pub(super) trait Cell:
    Pod + Eq + Into<u64> + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self> + Not<Output = Self>
{
    fn low_bits(bits: u64) -> Self;
    /// Adds a cell to a hash.
    fn mix(self, cell: Self) -> Self;
}

macro_rules! cell {
    ($($word:ty),*) => {$(
        impl Cell for $word {
            fn low_bits(bits: u64) -> Self {
                bits as Self
            }

            fn mix(self, cell: Self) -> Self {
                self.rotate_left(7).wrapping_add(cell)
            }
        }
    )*};
}
cell!(u32, u64);

fn compare<T: Cell>(header: &Header, sources: &[Source; 2], span: Span, same: &mut [bool]) {
    let mut rows = [[T::zeroed(); PITCH]; 2];
    let mut differences = [T::zeroed(); PITCH];
    for row in 0..header.shape.block_cells() / 4 {
        sources[0].get_row(span, row, &mut rows[0]);
        sources[1].get_row(span, row, &mut rows[1]);
        for x in 0..PITCH {
            differences[x] = differences[x] | rows[0][x] ^ rows[1][x];
        }
    }
    for (same, differences) in same.iter_mut().zip(differences.as_chunks::<4>().0) {
        *same = *differences == [T::zeroed(); 4];
    }
}

/// So few blocks are signed at once that their sums stay in registers.
const SIGNED_BLOCKS: usize = 4;
const SIGNED_COLUMNS: usize = 4 * SIGNED_BLOCKS;

#[inline(always)]
fn sign<T: Cell>(header: &Header, source: &Source, span: Span, signatures: &mut [u32]) {
    let mut first = span.first;
    for signatures in signatures.chunks_mut(SIGNED_BLOCKS) {
        sign_few::<T>(header, source, Span { first, blocks: signatures.len() }, signatures);
        first[0] += SIGNED_BLOCKS;
    }
}

#[inline(always)]
fn sign_few<T: Cell>(header: &Header, source: &Source, span: Span, signatures: &mut [u32]) {
    /// 2^64 over the golden ratio, which spreads any bits to the top.
    const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;
    let (scalar, zero) = (header.scalar, T::zeroed());
    let as_stored = |cell: u64| T::low_bits(if header.big_endian { scalar.swap_bytes(cell) } else { cell });
    // No integer has all the bits of -1 but -1, which may as well count as missing.
    let not_finite = as_stored(if scalar.is_float() { scalar.nearest(f64::INFINITY) } else { scalar.wrap(-1) });
    let declared = [0, 1, 2].map(|at| header.hints.missing().get(at).map_or(not_finite, |&cell| as_stored(cell)));

    let mut cells = [zero; SIGNED_COLUMNS];
    let [mut hashes, mut with_one, mut with_zero] = [[zero; SIGNED_COLUMNS]; 3];
    for row in 0..header.shape.block_cells() / 4 {
        source.get_row(span, row, &mut cells);
        for x in 0..SIGNED_COLUMNS {
            let cell = cells[x];
            let is_declared = (cell == declared[0]) | (cell == declared[1]) | (cell == declared[2]);
            let counted = if is_declared | (cell & not_finite == not_finite) { zero } else { !zero };
            hashes[x] = hashes[x].mix(cell);
            with_one[x] = with_one[x] | cell & counted;
            with_zero[x] = with_zero[x] | !cell & counted;
        }
    }
    for (block, signature) in signatures.iter_mut().enumerate() {
        let columns = |all: &[T; SIGNED_COLUMNS]| all.as_chunks::<4>().0[block].map(T::into);
        let union = |all: &[T; SIGNED_COLUMNS]| columns(all).into_iter().fold(0, u64::bitor);
        let hash = columns(&hashes).into_iter().fold(0u64, |hash, column| (hash ^ column).wrapping_mul(SPREAD));
        let varies = union(&with_one) & union(&with_zero) != 0;
        *signature = if varies { (hash >> 32) as u32 | 1 } else { 0 };
    }
}
