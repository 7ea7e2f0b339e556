//! HDF5's `fletcher32` filter, which direct reads and writes must apply themselves.

use crate::{Error, Result};

pub fn checksum(bytes: &[u8]) -> [u8; 4] {
    // The sums are kept from 1 to 65535 once they have left 0.
    let fold = |sum: u64| if sum == 0 { 0 } else { (sum - 1) % 65535 + 1 };
    let (mut low, mut high) = (0, 0);
    for run in bytes.chunks(1 << 20) {
        let (words, odd) = run.as_chunks();
        for word in words.iter().copied().chain(odd.first().map(|&byte| [byte, 0])) {
            low += u64::from(u16::from_be_bytes(word));
            high += low;
        }
        (low, high) = (fold(low), fold(high));
    }
    ((high << 16 | low) as u32).to_le_bytes()
}

/// The length of a chunk without the checksum at its end, if that is right.
pub fn verify(chunk: &[u8]) -> Result<usize> {
    let is_sound = |(content, stored): &(&[u8], &[u8; 4])| {
        let [a, b, c, d] = checksum(content);
        // HDF5 before 1.6.3 wrote the second form.
        [[a, b, c, d], [b, a, d, c]].contains(stored)
    };
    let sound = chunk.split_last_chunk().filter(is_sound);
    sound.map(|(content, _)| content.len()).ok_or_else(|| Error::Damaged("it fails its fletcher32 checksum".into()))
}
