//! Keeps zeros and signs: a cell that the stream would move off zero, or across it, reads back as zero.
//!
//! Zero lies between such a cell and what it decodes to, so this only lowers its error. In a mode
//! with a budget, what a block decodes to shows only once it is written. So the whole stream is
//! decoded here, whatever the mode, and the trailer takes the zeros as one entry of its palette.
#![forbid(unsafe_code)]

use super::Encoded;
use super::rows::{Source, Span};
use super::unchanged::{Cell, PITCH, decoded, for_each_span};
use crate::Result;
use crate::array::View;
use crate::codec::Codec;
use crate::format::Header;
use crate::format::trailer::{Exact, Marks};

/// Finishes a chunk from the `stream` of these `cells`, and the values that are already `exact`.
pub fn keep_signs(codec: &Codec, cells: &View, stream: Encoded, exact: &Exact, threads: usize) -> Result<Encoded> {
    let (header, stream) = (&codec.header, stream.into_vec()?);
    let read = decoded(codec, &stream, None, threads)?;
    let sources = [cells, &View::dense(&read, cells.element, cells.counts)].map(|view| Source::new(header, view));
    let zeros = match header.scalar.bits() {
        32 => for_each_span(header, threads, |span, zeros| find::<u32>(header, &sources, span, zeros)),
        _ => for_each_span(header, threads, |span, zeros| find::<u64>(header, &sources, span, zeros)),
    }?;
    Encoded::from(stream).with_trailer(&exact.with_zeros(&zeros)?)
}

/// Marks the cells of a span's blocks that have left zero or crossed it.
fn find<T: Cell>(header: &Header, [cells, read]: &[Source; 2], span: Span, zeros: &mut [Marks]) {
    /// The rows whose places fill a word of the marks.
    const ROWS: usize = 16;
    let scalar = header.scalar;
    let sign = 1 << (scalar.bits() - 1);
    let sign = T::low_bits(if header.big_endian { scalar.swap_bytes(sign) } else { sign });
    let is_zero = |cell: T| cell & !sign == T::zeroed();

    let mut rows = [[T::zeroed(); PITCH]; 2];
    let row_count = header.shape.block_cells() / 4;
    for (word, first) in (0..row_count).step_by(ROWS).enumerate() {
        // Each column's marks, as if it were its block's first.
        let mut columns = [0u64; PITCH];
        for row in first..row_count.min(first + ROWS) {
            cells.get_row(span, row, &mut rows[0]);
            read.get_row(span, row, &mut rows[1]);
            for x in 0..PITCH {
                let (cell, read) = (rows[0][x], rows[1][x]);
                let is_wrong = !is_zero(read) & (is_zero(cell) | ((cell ^ read) & sign == sign));
                columns[x] |= u64::from(is_wrong) << (4 * (row - first));
            }
        }
        for (marks, [a, b, c, d]) in zeros.iter_mut().zip(columns.as_chunks::<4>().0) {
            marks.0[word] = a | b << 1 | c << 2 | d << 3;
        }
    }
}
