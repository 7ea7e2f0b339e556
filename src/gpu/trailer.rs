//! Stores the exact values of chunks' trailers over what the decoder wrote, with `kernels/trailer.cuh`.

use super::batch::Batch;
use super::cells::Format;
use super::decode::{Chunk, Rest};
use super::queue::Slot;
use super::{Address, Queue, mirrors};
use crate::Result;
use crate::codec::TrailerPlace;
use crate::error::{grow, reserve};
use crate::format::Header;
use crate::format::trailer::{Checkpoint, TrailerIndex};

mirrors!(Checkpoint, Checkpoint);
mirrors!(TrailerPlace, TrailerPlace);

#[repr(C)]
struct Trailers {
    batch: Batch,
    places: Address,
    cell: Format,
    block_cells: u32,
}
mirrors!(Trailers, Trailers);

impl Queue {
    /// Queues the storing of the exact values of the batch's `chunks`, whose streams end at the bits in `ends`.
    ///
    /// # Safety
    /// The chunks are on the device as they say, and the batch's cells may be written.
    pub(super) unsafe fn patch(&mut self, header: &Header, batch: Batch, chunks: &[Chunk], ends: &[u64]) -> Result<()> {
        let places = self.find_trailers(header, chunks, ends)?;
        if places.is_empty() {
            return Ok(());
        }
        let (cell, block_cells) = (Format::of_cells(header), header.shape.block_cells() as u32);
        let argument = Trailers { batch, places: self.upload(Slot::List, &places)?, cell, block_cells };
        // SAFETY: the caller vouches for the cells. Each trailer has been found sound, in the very
        // bytes that the device has, so the kernel reads nothing outside it.
        unsafe { self.launch(("trailer", "patch"), batch.total_shares as usize, 0, &argument) }
    }

    /// A place for each chunk, or none at all if no chunk has a trailer.
    fn find_trailers(&mut self, header: &Header, chunks: &[Chunk], ends: &[u64]) -> Result<Vec<TrailerPlace>> {
        let mut places = Vec::new();
        // Those of the staged chunks, and the number of each such chunk.
        let mut checkpoints: Vec<Checkpoint> = Vec::new();
        let mut staged = Vec::new();
        for (number, (chunk, end)) in chunks.iter().zip(ends).enumerate() {
            // The staged bytes that end the chunk, and how many of them are its stream's.
            let (tail, stream_bytes) = match chunk.rest {
                Rest::Kept(None) => continue,
                Rest::Kept(Some(place)) => {
                    grow(&mut places, chunks.len())?;
                    places[number] = *place;
                    continue;
                }
                Rest::Staged(ref rest) => (rest.clone(), 0),
                Rest::AfterStream { staged_at } => (staged_at..staged_at + chunk.length, end.div_ceil(8) as usize),
            };
            let (bytes, base) = self.streams(tail.end)?;
            let index = TrailerIndex::build(header, &bytes[tail.clone()], stream_bytes)?;
            let Some(index) = index.filter(|index| index.blocks > 0) else { continue };
            let address = base + (tail.start + stream_bytes) as u64;
            let offset = size_of_val(&checkpoints[..]);
            grow(&mut places, chunks.len())?;
            places[number] = TrailerPlace::new(&index, address, offset as u64);
            reserve(&mut checkpoints, index.checkpoints.len())?;
            checkpoints.extend(index.checkpoints);
            staged.push(number);
        }
        if !checkpoints.is_empty() {
            let base = self.upload(Slot::Checkpoints, &checkpoints)?;
            staged.into_iter().for_each(|number| places[number].checkpoints += base);
        }
        Ok(places)
    }
}
