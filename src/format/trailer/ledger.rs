//! How much of the tolerance the cells of rewritten blocks may have spent. Decoding never needs it.

use super::{LONGEST_NUMBER, Reader, put_number};
use crate::Result;
use crate::error::{grow, reserve};

/// Shares of the tolerance are counted in these parts, and rounded up.
const PARTS: u8 = 32;
/// An entry counts the parts beyond these, since a first write spends about half. 0 stands for no entry.
const FIRST_PARTS: u8 = 17;
const ENTRY_BITS: usize = 4;

/// The entries, as a trailer stores them: a byte for each pair of blocks. A byte with no entry is followed by the
/// count of further such pairs.
#[derive(Default)]
pub struct Ledger {
    pub(super) bytes: Vec<u8>,
    /// The pairs that the bytes cover.
    pairs: usize,
}

impl Ledger {
    /// Records a share of at most 1. Blocks come in ascending order.
    pub fn record(&mut self, block: usize, share: f64) -> Result<()> {
        let parts = ((share * f64::from(PARTS)).ceil() as u8).clamp(FIRST_PARTS + 1, PARTS);
        let pair = block / 2;
        reserve(&mut self.bytes, LONGEST_NUMBER + 2)?;
        if let Some(empty_pairs) = pair.checked_sub(self.pairs) {
            if empty_pairs > 0 {
                self.bytes.push(0);
                put_number(&mut self.bytes, empty_pairs - 1);
            }
            // This pair's own byte, which its entries fill in.
            self.bytes.push(0);
            self.pairs = pair + 1;
        }
        *self.bytes.last_mut().expect("the pair's byte") |= (parts - FIRST_PARTS) << (block % 2 * ENTRY_BITS);
        Ok(())
    }

    /// The share of each of a chunk's `blocks`, which is 0 if it has no entry. If the stored
    /// entries make no sense, every block has spent all.
    pub fn shares(stored: &[u8], blocks: usize) -> Result<Vec<f32>> {
        let mut shares = Vec::new();
        grow(&mut shares, blocks)?;
        if read(Reader(stored), &mut shares).is_none() {
            shares.fill(1.0);
        }
        Ok(shares)
    }
}

fn read(mut stored: Reader, shares: &mut [f32]) -> Option<()> {
    let mut pairs = shares.chunks_mut(2);
    while let Ok(&[byte]) = stored.take(1) {
        let further_pairs = if byte == 0 { stored.number().ok()? } else { 0 };
        let entries = [byte % (1 << ENTRY_BITS), byte >> ENTRY_BITS];
        for (share, entry) in pairs.nth(further_pairs)?.iter_mut().zip(entries).filter(|&(_, entry)| entry != 0) {
            *share = f32::from(FIRST_PARTS + entry) / f32::from(PARTS);
        }
    }
    Some(())
}

#[test]
fn entries_are_stored_as_the_format_says() {
    let mut ledger = Ledger::default();
    for (block, share) in [(0, 0.1), (1, 1.0), (3, 0.6), (410, 0.75)] {
        ledger.record(block, share).unwrap();
    }
    assert_eq!(ledger.bytes, [0xf1, 0x30, 0, 0xca, 0x01, 0x07]);

    let shares = Ledger::shares(&ledger.bytes, 411).unwrap().into_iter().enumerate();
    let entries: Vec<_> = shares.filter(|&(_, share)| share > 0.0).collect();
    assert_eq!(entries, [(0, 0.5625), (1, 1.0), (3, 0.625), (410, 0.75)]);
    assert_eq!(Ledger::shares(&ledger.bytes, 410).unwrap(), [1.0; 410]);
    assert_eq!(Ledger::shares(&ledger.bytes[..4], 411).unwrap(), [1.0; 411]);
}
