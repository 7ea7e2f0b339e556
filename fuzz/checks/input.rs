//! Turns a fuzzer's bytes into headers and chunks. Every string of bytes means something.

use h5zfp::internal::codec::Codec;
use h5zfp::internal::format::{Header, Mode, Scalar, Shape};
use h5zfp::internal::platform::Level;
use oracle::cases::{self, Rng};

pub struct Input<'a>(pub &'a [u8]);

impl Input<'_> {
    /// The next `bytes` bytes as a number; zeros once they run out.
    pub fn take(&mut self, bytes: usize) -> u64 {
        let taken = self.0.split_off(..bytes.min(self.0.len())).unwrap();
        taken.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.take(if limit > 256 { 2 } else { 1 }) as usize % limit
    }

    pub fn flag(&mut self) -> bool {
        self.below(2) == 1
    }

    pub fn rng(&mut self) -> Rng {
        Rng::with_seed(self.take(2))
    }

    /// A type, and a shape whose sides are `least` to `most`, by rank.
    fn layout(&mut self, least: [usize; 4], most: [usize; 4]) -> (Scalar, Shape) {
        let (scalar, rank) = (Scalar::ALL[self.below(4)], self.below(4));
        let axes: Vec<_> = (0..=rank).map(|_| least[rank] + self.below(most[rank] - least[rank] + 1)).collect();
        (scalar, Shape::new(&axes).unwrap())
    }

    /// A header that a user could ask for, or one with any limits that a file can hold.
    pub fn header(&mut self, least: [usize; 4], most: [usize; 4]) -> Option<Header> {
        let (scalar, shape) = self.layout(least, most);
        let header = if self.flag() {
            Header::new(scalar, shape, cases::mode(&mut self.rng(), &shape))
        } else {
            let mut words = Header::new(scalar, shape, Mode::Precision(0)).unwrap().to_words().unwrap();
            if self.flag() {
                words[3] &= self.take(4) as u32 | 0xf_ffff;
                words.truncate(4);
            } else {
                // Long blocks are all padding, and slow, so their least length is kept short.
                (words[4], words[5]) = (self.take(4) as u32 & !0x7c00, self.take(4) as u32);
            }
            Header::parse(&words)
        };
        Some(Header { big_endian: self.flag(), ..header.ok()? })
    }

    /// Changes up to `most` bytes of `bytes`, and may cut them short.
    pub fn damage(&mut self, bytes: &mut Vec<u8>, most: usize) {
        for _ in 0..self.below(most + 1) {
            let (at, change) = (self.take(3) as usize, self.take(1) as u8);
            if let Some(at) = at.checked_rem(bytes.len()) {
                bytes[at] ^= change;
            }
        }
        if self.below(8) == 7 {
            bytes.truncate(self.take(3) as usize % (bytes.len() + 1));
        }
    }

    /// A true chunk with some damage, or the rest of the input over and over.
    pub fn chunk(mut self, header: &Header) -> Vec<u8> {
        if self.flag() {
            let mut chunk = true_chunk(*header, &mut self.rng());
            self.damage(&mut chunk, 8);
            return chunk;
        }
        let longest = header.shape.blocks() * header.longest_block_bits() as usize / 8 + 1;
        let length = (longest * self.below(256) / 128).max(self.0.len());
        self.0.iter().copied().cycle().take(length).collect()
    }
}

/// What we would store for values that often need a trailer.
pub fn true_chunk(mut header: Header, rng: &mut Rng) -> Vec<u8> {
    let values = cases::awkward_values(rng, &mut header);
    let codec = Codec { header, level: Level::best(), round_last: false, trailer: true };
    oracle::ours::encode(&codec, &values, 1)
}
