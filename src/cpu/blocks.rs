//! Compares two forms of a chunk's values, cell by cell, and gives the answers by block.
#![forbid(unsafe_code)]

use super::rows::{BlockOrder, Source, Span};
use super::{LANES, decode_chunk, share_of, shares};
use crate::array::{View, ViewMut, Window};
use crate::codec::{Cell, Codec, Survey};
use crate::error::grow;
use crate::format::Header;
use crate::format::trailer::Marks;
use crate::{Error, Result, pool};

/// The cells in one row of a span.
const PITCH: usize = 4 * LANES;
/// The rows whose places fill a word of a block's marks.
const ROWS_PER_WORD: usize = 16;

/// A question about a cell and its counterpart, in this machine's byte order. It must be false for two zeros, which
/// stand for the places outside the chunk.
pub trait Test: Sync {
    fn holds<T: Cell>(&self, cell: T, other: T) -> bool;
}

pub struct Differs;

impl Test for Differs {
    #[inline(always)]
    fn holds<T: Cell>(&self, cell: T, other: T) -> bool {
        cell != other
    }
}

/// A whole chunk's values.
pub fn decoded(codec: &Codec, chunk: &[u8], survey: Option<&Survey>, threads: usize) -> Result<Vec<u8>> {
    let (shape, bytes) = (&codec.header.shape, codec.header.chunk_bytes());
    let mut cells = bytemuck::try_zeroed_vec(bytes).map_err(|()| Error::Memory(bytes))?;
    let into = &mut ViewMut::dense(&mut cells, codec.element(), shape.size());
    decode_chunk(codec, chunk, survey, &Window::whole(shape), into, threads)?;
    Ok(cells)
}

/// For each block, the cells that pass a test. Both forms are whole chunks, as HDF5 hands them over.
pub fn mark(codec: &Codec, forms: [&[u8]; 2], test: &impl Test, threads: usize) -> Result<Vec<Marks>> {
    let header = &codec.header;
    let sources = forms.map(|values| Source::new(header, &View::dense(values, codec.element(), header.shape.size())));
    let (blocks, shares) = (0..header.shape.blocks(), shares(header.chunk_bytes(), threads));
    let mut marks = Vec::new();
    grow(&mut marks, blocks.len())?;
    let mut free = &mut marks[..];
    let parts = (0..shares).map(|share| {
        let own = share_of(&blocks, share, shares);
        (own.start, free.split_off_mut(..own.len()).expect("the shares tile the chunk"))
    });
    pool::map_each(parts.collect(), threads, |(first, mut marks)| {
        let mut order = BlockOrder::new(&header.shape, first);
        while !marks.is_empty() {
            let span = order.take(marks.len().min(LANES));
            let own = marks.split_off_mut(..span.blocks).expect("a span lies in its share");
            codec.level.vectorize(
                #[inline(always)]
                || match header.scalar.bits() {
                    32 => mark_span::<u32>(header, &sources, span, test, own),
                    _ => mark_span::<u64>(header, &sources, span, test, own),
                },
            );
        }
    });
    Ok(marks)
}

#[inline(always)]
fn mark_span<T: Cell>(header: &Header, sources: &[Source; 2], span: Span, test: &impl Test, marks: &mut [Marks]) {
    let native = |cell: T| if header.big_endian { cell.swap_bytes() } else { cell };
    let mut rows = [[T::ZERO; PITCH]; 2];
    let row_count = header.shape.block_cells() / 4;
    for (word, first) in (0..row_count).step_by(ROWS_PER_WORD).enumerate() {
        // Each column's marks, as if it were its block's first.
        let mut columns = [0u64; PITCH];
        for row in first..row_count.min(first + ROWS_PER_WORD) {
            sources[0].get_row(span, row, &mut rows[0]);
            sources[1].get_row(span, row, &mut rows[1]);
            for x in 0..PITCH {
                columns[x] |= u64::from(test.holds(native(rows[0][x]), native(rows[1][x]))) << (4 * (row - first));
            }
        }
        for (marks, [a, b, c, d]) in marks.iter_mut().zip(columns.as_chunks::<4>().0) {
            marks.0[word] = a | b << 1 | c << 2 | d << 3;
        }
    }
}

/// One block of a chunk whose values are dense.
pub struct Block<'a> {
    header: &'a Header,
    /// The number of its first cell, and its cells along each axis that lie in the chunk.
    first: usize,
    extent: [usize; 4],
}

impl<'a> Block<'a> {
    pub fn new(header: &'a Header, number: usize) -> Self {
        let at = header.shape.locate(number);
        let mut block = Self { header, first: 0, extent: header.shape.extent(at) };
        block.first = block.number_of(at.map(|blocks| 4 * blocks));
        block
    }

    fn number_of(&self, [x, y, z, w]: [usize; 4]) -> usize {
        let size = self.header.shape.size();
        self.first + x + size[0] * (y + size[1] * (z + size[2] * w))
    }

    /// The cell at a place, unless that lies outside the chunk.
    #[inline]
    pub fn cell(&self, values: &[u8], place: usize) -> Option<u64> {
        let (scalar, at) = (self.header.scalar, [0, 1, 2, 3].map(|axis| place >> (2 * axis) & 3));
        if (0..4).any(|axis| at[axis] >= self.extent[axis]) {
            return None;
        }
        Some(self.header.read_cell(&values[self.number_of(at) * scalar.bytes()..]))
    }
}
