//! Encodes a chunk, a share of its blocks on each thread.
#![forbid(unsafe_code)]

use super::bits::BitBuffer;
use super::guard::Guard;
use super::rows::Source;
use super::signs::keep_signs;
use super::{Encoded, Unchanged, share_of, shares, simd};
use crate::array::View;
use crate::codec::Codec;
use crate::format::trailer::Exact;
use crate::platform::StandardFloats;
use crate::{Result, pool};

/// `cells` are on the host, and have the chunk's shape.
pub fn encode_chunk(codec: &Codec, cells: &View, threads: usize) -> Result<Encoded> {
    rewrite_chunk(codec, cells, &Unchanged::default(), threads)
}

/// As [`encode_chunk`], but the `unchanged` blocks keep their code.
pub fn rewrite_chunk(codec: &Codec, cells: &View, unchanged: &Unchanged, threads: usize) -> Result<Encoded> {
    let _floats = StandardFloats::enter();
    let header = &codec.header;
    let (source, shares) = (Source::new(header, cells), shares(header.chunk_bytes(), threads));
    let coded = pool::map(shares, threads, |share| -> Result<_> {
        let blocks = share_of(&(0..header.shape.blocks()), share, shares);
        let (mut bits, mut guard) = (BitBuffer::default(), Guard::new(header, blocks.clone()));
        for (run, is_kept) in unchanged.runs(blocks) {
            if is_kept {
                unchanged.copy(header, run, &mut bits, &mut guard.exact)?;
            } else {
                simd::encode(codec, &source, run, codec.is_guarded().then_some(&mut guard), &mut bits)?;
            }
        }
        Ok((bits, guard.exact))
    });
    let mut streams = Vec::with_capacity(shares);
    let mut exact = Exact::new(header, 0..0);
    for share in coded {
        let (bits, more) = share?;
        streams.push(bits);
        exact.append(more)?;
    }
    let stream = Encoded::new(streams, threads)?;
    if header.hints.keep_sign { keep_signs(codec, cells, stream, &exact, threads) } else { stream.with_trailer(&exact) }
}
