//! Codes one chunk, with no HDF5 present. The filter does its work through this too.
#![forbid(unsafe_code)]

use std::iter::once;
use std::mem::MaybeUninit;

use crate::Result;
use crate::array::{View, ViewMut, Window};
use crate::codec::{Codec, Content, Decoding, Encoding, Storage, Stored};
use crate::engine::{self, Encoded, Plan};
use crate::error::{refuse, shielded};
use crate::format::Header;

/// Decodes and encodes the chunks of one dataset, as the filter would.
///
/// Values are a whole chunk's, in C order, in the type and the byte order that the dataset has.
///
/// ```
/// // The parameters stored with a float32 dataset in chunks of 16, at a tolerance of 1.
/// let codec = h5zfp::ChunkCodec::new(&[0x1010_5111, 0x0570_667a, 0x0000_00f2, 0xcb30_0000])?;
/// let values: Vec<u8> = (0..16).flat_map(|at| (8.0 * at as f32).to_le_bytes()).collect();
/// let chunk = codec.encode(&values)?;
///
/// let mut decoded = vec![0; codec.value_bytes()];
/// codec.decode(&chunk, &mut decoded)?;
/// assert!(chunk.len() < values.len() && decoded == values);
/// # Ok::<(), h5zfp::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct ChunkCodec(Storage);

impl ChunkCodec {
    /// `cd_values` are the filter's parameters as the file stores them, not those that a program
    /// passes when it creates a dataset.
    pub fn new(cd_values: &[u32]) -> Result<Self> {
        Ok(Self(Storage::plain(Codec::new(Header::parse(cd_values)?))))
    }

    /// The size of a chunk's values.
    pub fn value_bytes(&self) -> usize {
        self.header().chunk_bytes()
    }

    /// Decodes a stored chunk, with its trailer, into `values`.
    pub fn decode(&self, chunk: &[u8], values: &mut [u8]) -> Result<()> {
        self.check_size(values.len())?;
        shielded(|| self.decode_into(chunk, ViewMut::dense(values, self.0.element, self.header().shape.size())))
    }

    /// Encodes a chunk's values into the bytes to store.
    pub fn encode(&self, values: &[u8]) -> Result<Vec<u8>> {
        self.check_size(values.len())?;
        shielded(|| self.encode_unjoined(values, &[], false)?.into_vec())
    }

    pub(crate) fn codec(&self) -> &Codec {
        &self.0.codec
    }

    pub(crate) fn header(&self) -> &Header {
        &self.0.codec.header
    }

    pub(crate) fn decode_fresh(&self, chunk: &[u8], values: &mut [MaybeUninit<u8>]) -> Result<()> {
        self.decode_into(chunk, ViewMut::fresh(values, self.0.element, self.header().shape.size()))
    }

    /// With `must_succeed`, even `H5ZFP_BACKEND=gpu` gives way to the CPU.
    pub(crate) fn encode_unjoined(&self, values: &[u8], earlier: &[&[u8]], must_succeed: bool) -> Result<Encoded> {
        let shape = &self.header().shape;
        let from = View::dense(values, self.0.element, shape.size());
        let job = Encoding { storage: &self.0, window: Window::whole(shape), from, old: None, earlier };
        let mut plan = Plan::one_by_one();
        plan.must_succeed = must_succeed;
        let mut encoded = Encoded::default();
        engine::encode(&plan, once(Ok(((), job))), |(), chunk| {
            encoded = chunk;
            Ok(())
        })?;
        Ok(encoded)
    }

    fn decode_into(&self, chunk: &[u8], into: ViewMut) -> Result<()> {
        let (content, window) = (Content::Coded(Stored::borrowed(chunk)), Window::whole(&self.header().shape));
        engine::decode(&Plan::one_by_one(), once(Ok(Decoding { storage: &self.0, content, window, into })))
    }

    fn check_size(&self, bytes: usize) -> Result<()> {
        if bytes != self.value_bytes() {
            refuse!(
                "the cd_values describe chunks of {} bytes of values, and the buffer has {bytes}",
                self.value_bytes()
            );
        }
        Ok(())
    }
}
