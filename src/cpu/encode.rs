//! Encodes a chunk, a share of its blocks on each thread.
#![forbid(unsafe_code)]

use super::bits::BitBuffer;
use super::earlier::{Treatment, keep};
use super::guard::{Guard, Risks};
use super::review::Draft;
use super::rows::Source;
use super::{Earlier, Encoded, review, share_of, shares, simd};
use crate::array::View;
use crate::codec::{Codec, Grid};
use crate::format::trailer::Exact;
use crate::platform::StandardFloats;
use crate::{Result, pool};

/// `cells` are on the host, dense, and have the chunk's shape.
pub fn encode_chunk(codec: &Codec, cells: &View, threads: usize) -> Result<Encoded> {
    rewrite_chunk(codec, cells, &Earlier::default(), threads)
}

/// As [`encode_chunk`], but blocks that an `earlier` form has keep their code, and its other cells their tolerance.
pub fn rewrite_chunk(codec: &Codec, cells: &View, earlier: &Earlier, threads: usize) -> Result<Encoded> {
    let _floats = StandardFloats::enter();
    let values = cells.as_bytes().expect("dense cells on the host");
    let risks = codec.is_guarded().then(|| Risks::of(codec, values, threads));
    let draft = encode_blocks(codec, cells, earlier, risks.as_ref(), threads)?;
    match risks {
        Some(risks) if review::is_needed(codec, &draft, &risks, earlier) => {
            review::finish(codec, values, draft, &risks, earlier, threads)
        }
        _ => draft.stream.with_trailer(&draft.exact),
    }
}

/// There is a guard only if there are `risks`.
fn encode_blocks(
    codec: &Codec,
    cells: &View,
    earlier: &Earlier,
    risks: Option<&Risks>,
    threads: usize,
) -> Result<Draft> {
    let (header, grid) = (&codec.header, Grid::of(&codec.header));
    let (source, values) = (&Source::new(header, cells), cells.as_bytes().expect("dense cells on the host"));
    let shares = shares(header.chunk_bytes(), threads);
    let coded = pool::map(shares, threads, |share| -> Result<_> {
        let blocks = share_of(&(0..header.shape.blocks()), share, shares);
        let mut bits = BitBuffer::default();
        let Some(risks) = risks else {
            let mut exact = Exact::new(header, blocks.clone());
            for (run, treatment) in earlier.runs(header, values, blocks) {
                match treatment {
                    Treatment::Keep { form } => keep(header, &earlier.forms[form], run, &mut bits, &mut exact)?,
                    Treatment::Encode { .. } => simd::encode(codec, source, run, grid.as_ref(), None, &mut bits)?,
                }
            }
            return Ok((bits, exact, Vec::new()));
        };
        let mut guard = Guard::new(header, blocks.clone(), risks);
        for (run, treatment) in earlier.runs(header, values, blocks) {
            match treatment {
                Treatment::Keep { form } => keep(header, &earlier.forms[form], run, &mut bits, &mut guard.exact)?,
                Treatment::Encode { rounds } => {
                    guard.rounds = rounds;
                    simd::encode(codec, source, run, None, Some(&mut guard), &mut bits)?;
                }
            }
        }
        Ok((bits, guard.exact, guard.copied))
    });
    let mut streams = Vec::with_capacity(shares);
    let mut exact = Exact::new(header, 0..0);
    let mut copied = Vec::new();
    for share in coded {
        let (bits, more_exact, more_copied) = share?;
        streams.push(bits);
        exact.append(more_exact)?;
        copied.extend(more_copied);
    }
    Ok(Draft { stream: Encoded::new(streams, threads)?, exact, copied })
}
