//! A chunk as it is stored, in the stretches that the threads made. They are joined only where the chunk is wanted, since
//! one thread would take as long over that as all of them took to encode it.

use std::mem::MaybeUninit;

use super::bits::{BitBuffer, Bits};
use crate::error::reserve;
use crate::format::trailer::Exact;
use crate::format::{low_bits, seal};
use crate::{Error, Result, pool};

/// The least that is worth handing to another thread to copy.
const LEAST_COPY_BYTES: usize = 16 << 10;

/// Whole bytes of the stream: a buffer's bits, but for the first few, which filled the last byte of the stretch before.
struct Stretch {
    bits: BitBuffer,
    skip: u64,
}

impl Stretch {
    fn size(&self) -> usize {
        (self.bits.position() - self.skip).div_ceil(8) as usize
    }

    fn copy_to(&self, out: &mut [MaybeUninit<u8>]) {
        let (bytes, skip) = (self.bits.bytes(), self.skip);
        if skip == 0 {
            out.write_copy_of_slice(bytes);
            return;
        }
        // This holds only where no later byte follows.
        out[self.size() - 1].write(bytes[bytes.len() - 1] >> skip);
        for (byte, (&low, &high)) in out.iter_mut().zip(bytes.iter().zip(&bytes[1..])) {
            byte.write(low >> skip | high << (8 - skip));
        }
    }
}

#[derive(Default)]
pub struct Encoded {
    stretches: Vec<Stretch>,
    /// The bytes after the stretches.
    tail: Vec<u8>,
    /// The threads that may join the stretches.
    threads: usize,
    /// Readers that ignore its trailer will be wrong about cells that may be real.
    pub misleads: bool,
    /// A rewrite has put cells in its trailer, since they had no tolerance left to spend.
    pub has_pinned_cells: bool,
    pub trailer_bytes: usize,
    is_sealed: bool,
}

impl From<Vec<u8>> for Encoded {
    fn from(tail: Vec<u8>) -> Self {
        Self { tail, ..Self::default() }
    }
}

impl Encoded {
    /// The `streams` end to end.
    pub(super) fn new(streams: Vec<BitBuffer>, threads: usize) -> Result<Self> {
        let mut stretches = Vec::<Stretch>::with_capacity(streams.len());
        for bits in streams {
            let mut skip = 0;
            if let Some(last) = stretches.last_mut() {
                skip = (last.skip.wrapping_sub(last.bits.position()) % 8).min(bits.position());
                let first = Bits(bits.bytes()).peek(0) & low_bits(skip as u32);
                last.bits.write(skip, |writer| writer.put(first, skip as u32))?;
            }
            if bits.position() > skip {
                stretches.push(Stretch { bits, skip });
            }
        }
        Ok(Self { stretches, threads, ..Self::default() })
    }

    /// Adds the trailer, if there is one, to a whole stream.
    pub fn with_trailer(mut self, exact: &Exact) -> Result<Self> {
        let trailer = exact.write()?;
        self.trailer_bytes = trailer.len();
        self.misleads = exact.misleads();
        if self.tail.is_empty() {
            self.tail = trailer;
        } else {
            reserve(&mut self.tail, trailer.len())?;
            self.tail.extend(trailer);
        }
        Ok(self)
    }

    /// Has the chunk end in a seal, if its stream is long enough for one.
    pub fn sealed(self) -> Self {
        Self { is_sealed: self.size() - self.trailer_bytes >= seal::LEAST_STREAM_BYTES, ..self }
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        self.stretches.iter().map(Stretch::size).sum::<usize>()
            + self.tail.len()
            + if self.is_sealed { seal::BYTES } else { 0 }
    }

    /// Writes all of `out`, which must have the chunk's size.
    pub fn copy_to(&self, out: &mut [MaybeUninit<u8>]) {
        let (content, end) = out.split_at_mut(out.len() - if self.is_sealed { seal::BYTES } else { 0 });
        self.copy_content(content);
        if self.is_sealed {
            // SAFETY: that wrote every byte of the content.
            end.write_copy_of_slice(&seal::of(unsafe { content.assume_init_ref() }));
        }
    }

    fn copy_content(&self, mut out: &mut [MaybeUninit<u8>]) {
        let threads = self.threads.min(out.len() / LEAST_COPY_BYTES);
        let places = self.stretches.iter().map(|stretch| {
            let place = out.split_off_mut(..stretch.size()).expect("room for the chunk");
            (stretch, place)
        });
        pool::map_each(places.collect(), threads, |(stretch, place)| stretch.copy_to(place));
        out.write_copy_of_slice(&self.tail);
    }

    pub fn into_vec(mut self) -> Result<Vec<u8>> {
        if self.stretches.is_empty() {
            if self.is_sealed {
                reserve(&mut self.tail, seal::BYTES)?;
                self.tail.extend(seal::of(&self.tail));
            }
            return Ok(self.tail);
        }
        let (mut bytes, size) = (Vec::new(), self.size());
        bytes.try_reserve_exact(size).map_err(|_| Error::Memory(size))?;
        self.copy_to(&mut bytes.spare_capacity_mut()[..size]);
        // SAFETY: that wrote every byte.
        unsafe { bytes.set_len(size) };
        Ok(bytes)
    }
}

#[test]
fn streams_of_any_lengths_are_joined_bit_for_bit() {
    let mut rng = oracle::cases::Rng::with_seed(1);
    for _ in 0..2000 {
        let (mut whole, mut streams) = (BitBuffer::default(), Vec::new());
        for _ in 0..rng.usize(1..8) {
            let (mut stream, most) = (BitBuffer::default(), [2, 10, 300][rng.usize(..3)]);
            for bit in (0..rng.usize(..most)).map(|_| rng.u64(..2)) {
                for buffer in [&mut stream, &mut whole] {
                    buffer.write(1, |writer| writer.put(bit, 1)).unwrap();
                }
            }
            streams.push(stream);
        }
        let joined = Encoded { tail: vec![7, 8], ..Encoded::new(streams, 1).unwrap() }.into_vec().unwrap();
        assert_eq!(joined, [whole.bytes(), &[7, 8]].concat());
    }
}
