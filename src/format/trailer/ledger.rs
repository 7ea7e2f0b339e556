//! How much of the tolerance the cells of rewritten blocks may have spent. Decoding never needs it.

use super::{LONGEST_NUMBER, Reader, put_number};
use crate::Result;
use crate::error::{grow, reserve};

/// Shares of the tolerance are counted in these parts, and rounded up.
const PARTS: usize = 32;
/// An entry holds one of the highest shares, since a first write spends about half.
const SHARES: usize = 16;

/// The entries, as a trailer stores them: for each, the blocks since the one before times 16, plus its share less 17.
#[derive(Default)]
pub struct Ledger {
    pub(super) bytes: Vec<u8>,
    next_block: usize,
}

impl Ledger {
    /// Records a share of at most 1. Blocks come in ascending order.
    pub fn record(&mut self, block: usize, share: f64) -> Result<()> {
        let parts = ((share * PARTS as f64).ceil() as usize).clamp(PARTS - SHARES + 1, PARTS);
        reserve(&mut self.bytes, LONGEST_NUMBER)?;
        put_number(&mut self.bytes, (block - self.next_block) * SHARES + parts - (PARTS - SHARES + 1));
        self.next_block = block + 1;
        Ok(())
    }

    /// The share of each of a chunk's `blocks`, which is 0 if it has no entry. If the stored
    /// entries make no sense, every block has spent all.
    pub fn shares(stored: &[u8], blocks: usize) -> Result<Vec<f32>> {
        let (mut shares, mut entries, mut next_block) = (Vec::new(), Reader(stored), 0usize);
        grow(&mut shares, blocks)?;
        while !entries.0.is_empty() {
            let Some(entry) = entries.number().ok().filter(|entry| entry / SHARES < blocks - next_block) else {
                shares.fill(1.0);
                break;
            };
            next_block += entry / SHARES + 1;
            shares[next_block - 1] = (entry % SHARES + PARTS - SHARES + 1) as f32 / PARTS as f32;
        }
        Ok(shares)
    }
}
