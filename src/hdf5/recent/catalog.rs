//! Finds, among numbered chunks of one shape, those that have some of another's blocks.
//!
//! Chunks are compared by their blocks' signatures, place by place and newest first. That is quick
//! beside encoding a large chunk. But a cache holds thousands of small ones, so their blocks are
//! also listed in a hash table, which tells whether a search is needed and where it may start.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use crate::{Error, Result};

/// Chunks with more blocks than this are not listed in the table.
const MOST_LISTED_BLOCKS: usize = 256;
/// What a listed block takes in a table that is half full.
const LISTING_BYTES: usize = 2 * size_of::<(u32, Holders)>();

/// The chunks that have some block.
#[derive(Default)]
struct Holders {
    count: u32,
    /// None of them has a higher number.
    newest: u64,
}

#[derive(Default)]
pub struct Catalog {
    /// Each chunk's signatures. A signature of 0 matches nothing.
    chunks: BTreeMap<u64, Vec<u32>>,
    holders: FxHashMap<u32, Holders>,
}

fn is_listed(signatures: &[u32]) -> bool {
    signatures.len() <= MOST_LISTED_BLOCKS
}

/// Blocks that share a key by chance only make a search longer.
fn key(place: usize, signature: u32) -> u32 {
    signature.wrapping_add(place as u32)
}

fn listed_keys(signatures: &[u32]) -> impl Iterator<Item = u32> {
    let listed = if is_listed(signatures) { signatures } else { &[] };
    listed.iter().enumerate().filter(|(_, signature)| **signature != 0).map(|(place, &signature)| key(place, signature))
}

fn bytes_for(signatures: &[u32]) -> usize {
    size_of_val(signatures) + listed_keys(signatures).count() * LISTING_BYTES
}

impl Catalog {
    /// Adds a chunk with a higher number than any before, and returns the bytes that it takes.
    pub fn add(&mut self, number: u64, signatures: Vec<u32>) -> Result<usize> {
        let bytes = bytes_for(&signatures);
        self.holders.try_reserve(listed_keys(&signatures).count()).map_err(|_| Error::Memory(bytes))?;
        for key in listed_keys(&signatures) {
            let holders = self.holders.entry(key).or_default();
            holders.count += 1;
            holders.newest = number;
        }
        self.chunks.insert(number, signatures);
        Ok(bytes)
    }

    /// Removes a chunk if it is here, and returns the bytes that it took.
    pub fn remove(&mut self, number: u64) -> usize {
        let signatures = self.chunks.remove(&number).unwrap_or_default();
        for key in listed_keys(&signatures) {
            if let Entry::Occupied(mut holders) = self.holders.entry(key) {
                holders.get_mut().count -= 1;
                if holders.get().count == 0 {
                    holders.remove();
                }
            }
        }
        bytes_for(&signatures)
    }

    /// For each `wanted` block, the newest chunk that has it. Gives each chunk once, newest first.
    pub fn find(&self, mut wanted: Vec<u32>) -> Vec<u64> {
        let newest = if is_listed(&wanted) { self.drop_unlisted(&mut wanted) } else { u64::MAX };
        let is_wanting = |wanted: &[u32]| wanted.iter().any(|&signature| signature != 0);
        let mut found = Vec::new();
        if !is_wanting(&wanted) {
            return found;
        }
        for (&number, offered) in self.chunks.range(..=newest).rev() {
            let pairs = wanted.iter().zip(offered);
            if pairs.fold(false, |any, (&wanted, &offered)| any | (wanted == offered) & (wanted != 0)) {
                found.push(number);
                let served = wanted.iter_mut().zip(offered).filter(|(wanted, offered)| wanted == offered);
                served.for_each(|(wanted, _)| *wanted = 0);
                if !is_wanting(&wanted) {
                    break;
                }
            }
        }
        found
    }

    /// Clears the signatures that no chunk has, and returns the highest number that one with the others can have.
    fn drop_unlisted(&self, wanted: &mut [u32]) -> u64 {
        let mut newest = 0;
        for (place, signature) in wanted.iter_mut().enumerate().filter(|(_, signature)| **signature != 0) {
            match self.holders.get(&key(place, *signature)) {
                Some(holders) => newest = newest.max(holders.newest),
                None => *signature = 0,
            }
        }
        newest
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// So few values that blocks, and keys, are often shared.
    const SIGNATURES: u64 = 40;

    fn newest_holders(chunks: &BTreeMap<u64, Vec<u32>>, wanted: &[u32]) -> Vec<u64> {
        let holder = |place: usize| chunks.iter().rfind(|(_, chunk)| chunk[place] == wanted[place]);
        let holders = (0..wanted.len()).filter(|&place| wanted[place] != 0).filter_map(holder);
        let numbers: BTreeSet<u64> = holders.map(|(&number, _)| number).collect();
        numbers.into_iter().rev().collect()
    }

    #[test]
    fn finds_the_newest_holder_of_each_block() {
        let mut state = 1u64;
        let mut below = |limit: u64| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) % limit
        };
        for blocks in [1, 3, MOST_LISTED_BLOCKS, MOST_LISTED_BLOCKS + 1] {
            let (mut catalog, mut model, mut bytes) = (Catalog::default(), BTreeMap::new(), 0);
            for number in 0..300 {
                let signatures: Vec<u32> = (0..blocks).map(|_| below(SIGNATURES) as u32).collect();
                assert_eq!(catalog.find(signatures.clone()), newest_holders(&model, &signatures));
                bytes += catalog.add(number, signatures.clone()).unwrap();
                model.insert(number, signatures);
                let gone = number.saturating_sub(below(8));
                bytes -= catalog.remove(gone);
                model.remove(&gone);
            }
            let freed: usize = model.keys().map(|&number| catalog.remove(number)).sum();
            assert_eq!(freed, bytes);
            assert!(catalog.holders.is_empty());
        }
    }
}
