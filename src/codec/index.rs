//! What one pass over a chunk finds out, which makes every later read of it cost only its own blocks.

use crate::Result;
use crate::error::grow;
use crate::format::Header;
use crate::format::trailer::TrailerIndex;

/// Where each block of a variable-rate stream starts, in 2.5 bytes a block. It is never stored.
///
/// It has the length of every block, and the start of every 16th. A block's start is its group's
/// plus the lengths before it in the group. `kernels/decode.cuh` reads the same words:
///
/// ```text
/// | starts of groups 1, 2, ... as u64 | lengths of blocks 0, 1, ... as u16, to a whole word |
/// ```
#[derive(Debug)]
pub struct BlockIndex {
    words: Vec<u64>,
    blocks: usize,
}

impl BlockIndex {
    const GROUP: usize = 16;

    /// The index of `blocks` blocks, where `next` gives a block's end from its start.
    #[inline(always)]
    pub fn build(blocks: usize, mut next: impl FnMut(u64) -> u64) -> Result<Self> {
        let mut words = Vec::new();
        grow(&mut words, Self::bytes_for(blocks) / size_of::<u64>())?;
        let (starts, lengths) = words.split_at_mut(Self::stored_starts(blocks));
        let lengths: &mut [u16] = bytemuck::cast_slice_mut(lengths);
        let mut at = 0;
        for (block, length) in lengths[..blocks].iter_mut().enumerate() {
            if block % Self::GROUP == 0 && block > 0 {
                starts[block / Self::GROUP - 1] = at;
            }
            let end = next(at);
            // The header cannot describe a block of more than 2^15 bits.
            *length = (end - at) as u16;
            at = end;
        }
        Ok(Self { words, blocks })
    }

    /// The size of the index of a chunk with this many blocks.
    pub fn bytes_for(blocks: usize) -> usize {
        size_of::<u64>() * (Self::stored_starts(blocks) + blocks.div_ceil(4))
    }

    fn stored_starts(blocks: usize) -> usize {
        (blocks - 1) / Self::GROUP
    }

    pub fn blocks(&self) -> usize {
        self.blocks
    }

    pub fn as_bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.words)
    }

    /// The bits in each block.
    pub fn lengths(&self) -> &[u16] {
        &bytemuck::cast_slice(&self.words[Self::stored_starts(self.blocks)..])[..self.blocks]
    }

    /// The bit at which a block starts. For the block after the last, that is the stream's end.
    pub fn start(&self, block: usize) -> u64 {
        let (starts, lengths) = self.words.split_at(Self::stored_starts(self.blocks));
        let group = block.min(self.blocks - 1) / Self::GROUP;
        let before = &bytemuck::cast_slice::<u64, u16>(lengths)[group * Self::GROUP..block];
        let group_start = group.checked_sub(1).map_or(0, |stored| starts[stored]);
        group_start + before.iter().map(|&length| u64::from(length)).sum::<u64>()
    }
}

/// What is known of a chunk that has been read whole, and found sound.
#[derive(Debug)]
pub struct Survey {
    /// Its size without any checksum and seal, which have been verified.
    pub length: usize,
    /// `None` at a fixed rate.
    pub index: Option<BlockIndex>,
    pub trailer: Option<Box<TrailerIndex>>,
}

impl Survey {
    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        let index = self.index.as_ref().map_or(0, |index| index.as_bytes().len());
        let trailer =
            self.trailer.as_deref().map_or(0, |index| size_of_val(index) + size_of_val(&index.checkpoints[..]));
        size_of::<Self>() + index + trailer
    }

    /// The length of the stream, after which a trailer may start.
    pub fn stream_bytes(&self, header: &Header) -> usize {
        self.start(header, header.shape.blocks()).div_ceil(8) as usize
    }

    /// The bit at which a block starts. For the block after the last, that is the stream's end.
    pub fn start(&self, header: &Header, block: usize) -> u64 {
        let fixed = || block as u64 * u64::from(header.params.max_bits);
        self.index.as_ref().map_or_else(fixed, |index| index.start(block))
    }
}

#[test]
fn an_index_gives_every_start_in_at_most_three_bytes_a_block() {
    for blocks in [1, 15, 16, 17, 32, 1000] {
        let mut starts = vec![0];
        let next = |at: u64| {
            starts.push(at + 1 + at * 7919 % (1 << 15));
            starts[starts.len() - 1]
        };
        let index = BlockIndex::build(blocks, next).unwrap();
        assert_eq!((0..=blocks).map(|block| index.start(block)).collect::<Vec<_>>(), starts);
        assert!(index.as_bytes().len() <= (3 * blocks).max(8));
    }
}
