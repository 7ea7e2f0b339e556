//! Chunks in, a backend chosen, results out.

mod array;
mod batch;
mod compare;
mod costs;
mod retry;
mod router;
mod stats;
mod warm_up;

use std::mem::MaybeUninit;

pub use array::{Array, Place, Plain};
pub use batch::{Piece, Scratch, Transfer};
pub use compare::{compare, compare_on_cpu};
use costs::Route;
use router::Work;
pub use stats::{Counts, Direction, Stats, stats};

use crate::cpu::{Codec, Encoded, Source, Target};
use crate::log::warn_once;
use crate::settings::settings;
use crate::{Result, gpu};

fn one_chunk(codec: &Codec, direction: Direction) -> Work<'_> {
    let threads = settings().threads.min(codec.tasks(settings().threads));
    // A failed write loses data.
    let must_succeed = direction == Direction::Encode;
    Work { header: &codec.header, direction, bytes: codec.header.chunk_bytes(), threads, must_succeed }
}

/// Decodes one stored chunk into `values`, all of which it writes.
pub fn decode(codec: &Codec, chunk: &[u8], values: &mut [MaybeUninit<u8>]) -> Result<()> {
    let work = one_chunk(codec, Direction::Decode);
    work.route(|route| {
        match route {
            Route::Core => codec.decode(chunk, &mut Target::uninit(&codec.header, values), 1)?,
            Route::Cores => codec.decode(chunk, &mut Target::uninit(&codec.header, values), work.threads)?,
            Route::Gpu => gpu::decode_chunk(codec, chunk, values, work.threads)?,
        }
        stats::count(route == Route::Gpu, Direction::Decode, 1, work.bytes);
        Ok(())
    })
}

/// Encodes one chunk.
pub fn encode(codec: &Codec, values: &[u8]) -> Result<Encoded> {
    route_encoding(&one_chunk(codec, Direction::Encode), codec, values)
}

fn route_encoding(work: &Work, codec: &Codec, values: &[u8]) -> Result<Encoded> {
    work.route(|route| {
        let from_gpu = if route == Route::Gpu { gpu::encode_chunk(codec, values)? } else { None };
        if let Some(bytes) = from_gpu {
            stats::count(true, Direction::Encode, 1, work.bytes);
            return Ok(bytes.into());
        }
        encode_on_cpu(codec, &Source::dense(&codec.header, values), if route == Route::Core { 1 } else { work.threads })
    })
}

fn encode_on_cpu(codec: &Codec, source: &Source, threads: usize) -> Result<Encoded> {
    let encoded = codec.encode(source, threads)?;
    stats::count(false, Direction::Encode, 1, codec.header.chunk_bytes());
    if encoded.misleads {
        warn_once!(
            "some values (NaN, infinities, fill values or others that zfp cannot hold) were stored exactly in a trailer. \
             h5zfp reads them back; stock H5Z-ZFP sees stand-ins in those cells. Read this file with h5zfp, or write it \
             in reversible mode. H5ZFP_LOG=off hides this message"
        );
    }
    Ok(encoded)
}
