//! Many chunks at once, straight into the caller's array or out of it.

use std::ops::Range;

use super::array::{Array, Place, Plain};
use super::costs::Route;
use super::router::Work;
use super::{Direction, stats};
use crate::Result;
use crate::cpu::{Codec, Encoded, Source, Target};
use crate::error::grow;
use crate::format::{Element, Window};
use crate::gpu::{Chunk, Device, Lane, Move};

/// A stored chunk, and what is wanted of it.
pub trait Piece {
    fn window(&self) -> &Window;
    /// All pieces of a batch have the same strides.
    fn place(&self) -> &Place;
    fn stored_bytes(&self) -> usize;
    /// Fills at least the parts of `buffer` that decoding the window reads, and returns the length of the ZFP chunk.
    fn fetch(&self, buffer: &mut [u8]) -> Result<usize>;
}

/// A dataset's codec, and the array on the other side.
#[derive(Clone, Copy)]
pub struct Transfer {
    /// It codes cells in this machine's byte order.
    pub codec: Codec,
    /// The dataset's type.
    pub element: Element,
    pub array: Array,
    /// The threads that may work inside each chunk.
    pub threads: usize,
}

/// A worker's host memory, kept from one batch to the next.
#[derive(Default)]
pub struct Scratch {
    stored: Vec<u8>,
    pub cells: Vec<u8>,
}

impl Transfer {
    /// Whether the codec can work on the array itself.
    pub fn is_direct(&self) -> bool {
        self.array.element == self.element
    }

    /// # Safety
    /// Each piece's place lies in the array, and no other thread uses it.
    pub unsafe fn decode(&self, pieces: &[impl Piece], scratch: &mut Scratch) -> Result<()> {
        let bytes = pieces.iter().map(|piece| piece.window().cells()).sum::<usize>() * self.element.bytes();
        // SAFETY: as above.
        let mut run = |route| unsafe {
            match route {
                Route::Gpu => self
                    .array
                    .device
                    .map_or_else(Device::spare, Ok)?
                    .with_lane(|lane| self.decode_on_gpu(lane, pieces))?,
                Route::Core => pieces.iter().try_for_each(|piece| self.decode_on_cpu(piece, 1, scratch))?,
                Route::Cores => pieces.iter().try_for_each(|piece| self.decode_on_cpu(piece, self.threads, scratch))?,
            }
            stats::count(route == Route::Gpu, Direction::Decode, pieces.len(), bytes);
            Ok(())
        };
        let (header, threads) = (&self.codec.header, self.threads);
        match self.array.device {
            _ if pieces.is_empty() => Ok(()),
            Some(_) => run(Route::Gpu),
            None => Work { header, direction: Direction::Decode, bytes, threads, must_succeed: false }.route(run),
        }
    }

    fn plain<'a>(&self, bytes: &'a [u8], place: &Place) -> Plain<'a> {
        Plain { bytes, element: self.element, swapped: false, strides: place.dense_strides() }
    }

    /// # Safety
    /// As for [`Self::decode`].
    unsafe fn decode_on_cpu(&self, piece: &impl Piece, threads: usize, scratch: &mut Scratch) -> Result<()> {
        let (header, window, place) = (&self.codec.header, *piece.window(), piece.place());
        grow(&mut scratch.stored, piece.stored_bytes())?;
        let length = piece.fetch(&mut scratch.stored[..piece.stored_bytes()])?;
        let chunk = &scratch.stored[..length];
        if self.is_direct() {
            // SAFETY: as above.
            let mut target =
                unsafe { Target::new(header, window, self.array.at(place.offset) as *mut u8, place.strides) };
            return self.codec.decode(chunk, &mut target, threads);
        }
        grow(&mut scratch.cells, window.cells() * self.element.bytes())?;
        self.codec.decode(chunk, &mut Target::dense(header, window, &mut scratch.cells), threads)?;
        // SAFETY: as above.
        unsafe { self.array.put(self.plain(&scratch.cells, place), place) }
    }

    /// # Safety
    /// As for [`Self::decode`].
    unsafe fn decode_on_gpu(&self, lane: &mut Lane, pieces: &[impl Piece]) -> Result<()> {
        let mut streams = end_to_end(pieces.iter().map(Piece::stored_bytes));
        let total = streams.last().map_or(0, |stream| stream.end);
        let buffer = lane.streams(total)?;
        for (piece, stream) in pieces.iter().zip(&mut streams) {
            stream.end = stream.start + piece.fetch(&mut buffer[stream.clone()])?;
        }
        lane.upload_streams(total)?;
        let chunks = |cells: &dyn Fn(usize) -> u64| -> Vec<Chunk> {
            let chunk = |index: usize| Chunk {
                stream: streams[index].clone(),
                window: *pieces[index].window(),
                cells: cells(index),
            };
            (0..pieces.len()).map(chunk).collect()
        };
        if self.array.device.is_some() && self.is_direct() {
            let chunks = chunks(&|index| self.array.at(pieces[index].place().offset) as u64);
            // SAFETY: as above.
            return unsafe { lane.decode(&self.codec, &chunks, pieces[0].place().strides) };
        }

        // Otherwise each goes through a tile that would hold the largest.
        let counts = [0, 1, 2, 3].map(|axis| pieces.iter().map(|piece| piece.place().counts[axis]).max().unwrap_or(1));
        let tile = Place { counts, ..*pieces[0].place() };
        let (tile_bytes, strides) = (tile.cells() * self.element.bytes(), tile.dense_strides());
        let tiles = lane.cells(tile_bytes * pieces.len())?;
        let tile_of = |index: usize| tiles + (index * tile_bytes) as u64;
        // SAFETY: the tiles are the lane's own, and the places are as above.
        unsafe {
            if self.array.device.is_none() && pieces.iter().any(|piece| piece.place().counts != counts) {
                // The gaps are downloaded too, so they must have been written.
                lane.fill(tiles, tile_bytes * pieces.len(), 0)?;
            }
            lane.decode(&self.codec, &chunks(&tile_of), strides)?;
            let mut places = pieces.iter().map(Piece::place).enumerate();
            if self.array.device.is_some() {
                let moves: Vec<_> = places
                    .map(|(index, to)| Move::new(to.counts, (tile_of(index), strides), (to.offset, to.strides)))
                    .collect();
                return lane.place(&moves, (self.element, false), (self.array.address as u64, self.array.element));
            }
            let cells = lane.fetch::<u8>(tiles, tile_bytes * pieces.len())?;
            places.try_for_each(|(index, place)| self.array.put(self.plain(&cells[index * tile_bytes..], &tile), place))
        }
    }

    /// Encodes a chunk's cells from host memory. A device array's come this way only when they need the CPU.
    pub fn encode(&self, cells: &[u8]) -> Result<Encoded> {
        let (header, threads) = (&self.codec.header, self.threads);
        if self.array.device.is_some() {
            return super::encode_on_cpu(&self.codec, &Source::dense(header, cells), threads);
        }
        let work =
            Work { header, direction: Direction::Encode, bytes: header.chunk_bytes(), threads, must_succeed: false };
        super::route_encoding(&work, &self.codec, cells)
    }

    /// Encodes whole chunks of an array on a device. Those that get `None` need the CPU.
    ///
    /// # Safety
    /// Each place lies in the array, and all have the same strides.
    pub unsafe fn encode_on_device(&self, device: &'static Device, places: &[Place]) -> Result<Vec<Option<Vec<u8>>>> {
        let Some(first) = places.first() else { return Ok(Vec::new()) };
        device.with_lane(|lane| {
            let chunks: Vec<_> = places.iter().map(|place| self.array.at(place.offset) as u64).collect();
            // SAFETY: as above.
            let streams = unsafe { lane.encode(&self.codec, &chunks, first.strides) }?;
            let bytes = lane.download_streams(streams.iter().flatten().map(|stream| stream.end).max().unwrap_or(0))?;
            let count = streams.iter().flatten().count();
            stats::count(true, Direction::Encode, count, count * self.codec.header.chunk_bytes());
            Ok(streams.into_iter().map(|stream| Some(bytes[stream?].to_vec())).collect())
        })
    }
}

/// Lays out buffers of these lengths, each at a multiple of 16 bytes.
fn end_to_end(lengths: impl Iterator<Item = usize>) -> Vec<Range<usize>> {
    let place = |end: &mut usize, length: usize| {
        let start = end.next_multiple_of(16);
        *end = start + length;
        Some(start..*end)
    };
    lengths.scan(0, place).collect()
}
