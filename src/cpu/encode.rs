//! Encodes a chunk, a share of its blocks on each thread.
#![forbid(unsafe_code)]

use super::bits::BitBuffer;
use super::guard::{self, Guard};
use super::rows::Source;
use super::{Encoded, share_of, shares, simd};
use crate::array::View;
use crate::codec::Codec;
use crate::format::trailer;
use crate::platform::StandardFloats;
use crate::{Result, pool};

/// `cells` are on the host, and have the chunk's shape.
pub fn encode_chunk(codec: &Codec, cells: &View, threads: usize) -> Result<Encoded> {
    let _floats = StandardFloats::enter();
    let header = &codec.header;
    let (source, shares) = (Source::new(header, cells), shares(header.chunk_bytes(), threads));
    let coded = pool::map(shares, threads, |share| -> Result<_> {
        let blocks = share_of(&(0..header.shape.blocks()), share, shares);
        let (mut bits, mut guard) = (BitBuffer::default(), Guard::new(header));
        simd::encode(codec, &source, blocks, codec.is_guarded().then_some(&mut guard), &mut bits)?;
        Ok((bits, guard))
    });
    let (mut streams, mut patches, mut misleads) = (Vec::new(), Vec::new(), false);
    for share in coded {
        let (bits, mut guard) = share?;
        streams.push(bits);
        patches.append(&mut guard.patches);
        misleads |= guard.misleads;
    }
    let misleads = misleads && !guard::is_padding(header, &patches);
    Encoded::new(streams, trailer::write(header, patches), threads, misleads)
}
