//! Plain zfp streams, with no header, trailer or seal: the chunks of Zarr's registered codec `zfp`.
//!
//! A plain stream has no place for the cells that the filter keeps in a trailer. So where the filter
//! would mend a lossy chunk, this codec refuses it.
#![forbid(unsafe_code)]

mod harm;

use std::iter::once;

use crate::array::{Element, View, ViewMut, Window};
use crate::codec::{Codec, Content, Decoding, Encoding, Storage, Stored};
use crate::cpu::{self, Earlier, Encoded};
use crate::engine::{self, Plan};
use crate::error::{grow, refuse};
use crate::format::{Header, Mode, Scalar, Shape};
use crate::settings::settings;
use crate::{Error, Result};

/// LLNL's library pads a stream to whole words of this size, and reads it a word at a time.
const WORD_BYTES: usize = 8;
/// The crate zarrs (0.23) turns a rate into bits as if every block had this many cells, whatever its rank.
const ZARRS_BLOCK_CELLS: f64 = 64.0;

/// Some cells of a stream, and the array that they go to.
pub struct Piece<'a> {
    pub stream: &'a [u8],
    pub window: Window,
    /// It has the window's counts.
    pub into: ViewMut<'a>,
}

/// Decodes and encodes the streams of one type, shape and mode.
pub struct StreamCodec {
    storage: Storage,
    /// How zarrs stores the same rate.
    storage_of_zarrs: Option<Storage>,
    /// The tolerance as it was asked for. The header's is rounded down.
    tolerance: Option<f64>,
}

impl StreamCodec {
    /// `sides` are in C order, and those of length 1 count.
    pub fn new(element: Element, sides: &[usize], mode: Mode) -> Result<Self> {
        let scalar = match element {
            Element::Float32 => Scalar::F32,
            Element::Float64 => Scalar::F64,
            Element::Int32 | Element::UInt32 => Scalar::I32,
            Element::Int64 | Element::UInt64 => Scalar::I64,
            other => refuse!("zfp codes 32- and 64-bit numbers, and not {}", other.name()),
        };
        let shape = Shape::headerless(&sides.iter().rev().copied().collect::<Vec<_>>())?;
        let storage_for = |mode| -> Result<Storage> {
            let mut header = Header::new(scalar, shape, mode)?;
            header.hints.unsigned = !element.is_signed();
            let codec = Codec { trailer: false, round_last: false, ..Codec::new(header) };
            Ok(Storage { element, ..Storage::plain(codec) })
        };
        let storage = storage_for(mode)?;
        let storage_of_zarrs = match mode {
            Mode::Rate(rate) => storage_for(Mode::Rate(rate * ZARRS_BLOCK_CELLS / shape.block_cells() as f64)).ok(),
            _ => None,
        };
        let tolerance = match mode {
            Mode::Accuracy(tolerance) => Some(tolerance),
            _ => storage.codec.header.tolerance(),
        };
        Ok(Self { storage, storage_of_zarrs, tolerance })
    }

    pub fn header(&self) -> &Header {
        &self.storage.codec.header
    }

    /// Decodes a batch, whose arrays may be on the host or on a device.
    pub fn decode(&self, pieces: Vec<Piece>) -> Result<()> {
        let Some(first) = pieces.first() else { return Ok(()) };
        let chunk_bytes = self.header().chunk_bytes();
        let plan = Plan::pipelined(first.into.memory, pieces.len(), chunk_bytes, chunk_bytes);
        let jobs = pieces.into_iter().map(|Piece { stream, window, into }| {
            let content = Content::Coded(Stored::borrowed(stream));
            Ok(Decoding { storage: self.storage_of(stream)?, content, window, into })
        });
        engine::decode(&plan, jobs)
    }

    /// Encodes a chunk's values, which are in C order, unless a lossy mode would ruin them.
    ///
    /// `fill` is the cell that marks unwritten ones. Blocks that have not changed since the `earlier`
    /// stream keep their code, and so gain no error.
    pub fn encode(&self, values: &[u8], fill: u64, earlier: Option<&[u8]>) -> Result<Vec<u8>> {
        let header = self.header();
        if values.len() != header.chunk_bytes() {
            refuse!("a chunk has {} bytes of values, and the buffer has {}", header.chunk_bytes(), values.len());
        }
        if header.is_reversible() && header.params.min_bits > 1 {
            refuse!(
                "LLNL's zfp cannot read reversible blocks that are padded; with minexp below -1074, give minbits 1"
            );
        }
        let cells = View::dense(values, self.storage.element, header.shape.size());
        let mut stream = match earlier {
            Some(earlier) if *self.storage_of(earlier)? == self.storage => self.rewrite(&cells, earlier)?,
            _ => self.write(cells)?,
        }
        .into_vec()?;
        let padded = stream.len().next_multiple_of(WORD_BYTES);
        grow(&mut stream, padded)?;
        if !header.has_exact_stream() {
            harm::check(header, self.tolerance, fill, values, &self.decoded(&stream)?)?;
        }
        Ok(stream)
    }

    fn write(&self, from: View) -> Result<Encoded> {
        let window = Window::whole(&self.header().shape);
        let job = Encoding { storage: &self.storage, window, from, old: None, earlier: &[] };
        let mut encoded = Encoded::default();
        engine::encode(&Plan::one_by_one(), once(Ok(((), job))), |(), chunk| {
            encoded = chunk;
            Ok(())
        })?;
        Ok(encoded)
    }

    /// The engine heeds an earlier form only where it may write a trailer.
    fn rewrite(&self, cells: &View, earlier: &[u8]) -> Result<Encoded> {
        let codec = &self.storage.codec;
        let threads = cpu::useful_threads(codec.header.chunk_bytes(), settings().threads);
        cpu::rewrite_chunk(codec, cells, &Earlier::compare(codec, &[earlier], cells, threads)?, threads)
    }

    fn decoded(&self, stream: &[u8]) -> Result<Vec<u8>> {
        let shape = &self.header().shape;
        let mut values = Vec::new();
        grow(&mut values, self.header().chunk_bytes())?;
        let into = ViewMut::dense(&mut values, self.storage.element, shape.size());
        self.decode(vec![Piece { stream, window: Window::whole(shape), into }])?;
        Ok(values)
    }

    /// At a fixed rate, a stream's length tells who wrote it. Any bits would decode, to wrong values.
    fn storage_of(&self, stream: &[u8]) -> Result<&Storage> {
        let has_its_length = |storage: &&Storage| {
            let header = &storage.codec.header;
            header.fixed_block_bits().is_none_or(|bits| {
                let bytes = (header.shape.blocks() * bits as usize).div_ceil(8);
                (bytes..=bytes.next_multiple_of(WORD_BYTES)).contains(&stream.len())
            })
        };
        let wrong_length = || Error::Damaged(format!("its {} bytes are not what its rate gives", stream.len()));
        once(&self.storage).chain(&self.storage_of_zarrs).find(has_its_length).ok_or_else(wrong_length)
    }
}
