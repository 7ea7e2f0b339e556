//! Finds the remembered chunks that a buffer of values may have come from.
//!
//! A wrong answer costs only time, since the encoder compares the values themselves. A missing one
//! would let their errors add up, so there are three ways to be found:
//!
//! 1. When HDF5 *evicts* a chunk, the encoder gets the very buffer that the decoder made.
//! 2. When it only *flushes* one, the encoder gets a copy, and the decoder's buffer has the same bytes.
//!    Those that share a print with the copy are looked at first, and then all others of its dataset.
//!    HDF5 flushes chunks in about the order in which it read them, so that search starts at the latest find.
//! 3. A chunk that has been read from one dataset and written to another shares most of its prints.
//!
//! A new chunk is found in none of these ways, and so costs a glance at each cached chunk of its dataset. No index can
//! spare that, since HDF5 writes into those buffers without a call of the filter.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::prints::{self, Holders, Prints};
use super::{DatasetKey, Entry, Recent};
use crate::format::Header;
use crate::platform::peek;

/// Some allocators may put a copy where a dropped chunk was, and leave its tag. So this many buffers near the
/// latest find are looked at even for what seems an eviction.
const NEAREST: usize = 16;
/// Each use of a chunk moves it by one place in HDF5's order, so the search first looks this far back.
const LOOKS_BACK: usize = 6;
/// A first look takes so many bytes of a buffer. It takes them from a few buffers at once, and then from many.
const GLANCE_BYTES: usize = 64;
const FIRST_GLANCES: usize = 16;
const LATER_GLANCES: usize = 1024;
/// The bytes that a full comparison takes at a time.
const PIECE_BYTES: usize = 16 << 10;

/// An entry's number, and the address of its values.
type Suspect = (u64, usize);

/// The entries by their headers, prints and datasets. It is filled only when an encoder needs it, so
/// that a program which only reads pays nothing. Entries that are gone stay listed until it is rebuilt.
#[derive(Default)]
pub struct Index {
    holders: Holders,
    by_dataset: FxHashMap<DatasetKey, Vec<Suspect>>,
    listed: usize,
    next_number: u64,
}

impl Recent {
    /// The numbers of the entries that `values` may have come from.
    pub(super) fn sources(&mut self, header: &Header, dataset: DatasetKey, values: &[u8]) -> Vec<u64> {
        self.update_index();
        let is_alike = |number: &u64| self.is_alike(*number, header);
        if !self.index.holders.of(header).iter().rev().any(is_alike) {
            return Vec::new();
        }
        let prints = prints::of(values, header.scalar.bytes());
        let mut sharers = self.sharers(&prints);
        sharers.retain(|(number, _)| is_alike(number));

        let is_cached = |number: &u64| self.entries[number].may_be_cached();
        let evicted = self.numbers.get(&values.as_ptr().addr()).copied().filter(is_alike).filter(is_cached);
        let nearest = self.around_latest(dataset).filter(|(number, _)| is_alike(number)).take(NEAREST);
        let others = evicted.is_none().then(|| self.around_latest(dataset)).into_iter().flatten();
        let suspects = sharers.iter().map(|&(number, _)| (number, self.entries[&number].values.start));
        let suspects = suspects.chain(nearest).chain(others);
        let suspects = suspects.filter(|&(number, _)| Some(number) != evicted);
        let flushed = self.first_twin(suspects, header, values, prints[0].offset);
        let copied = sharers.first().filter(|&&(_, shared)| flushed.is_none() && 2 * shared > prints.len());

        let mut found: Vec<u64> = [flushed, evicted, copied.map(|&(number, _)| number)].into_iter().flatten().collect();
        found.dedup();
        self.latest = flushed.unwrap_or(self.latest);
        found
    }

    /// Whether an entry is still there, and has this header.
    fn is_alike(&self, number: u64, header: &Header) -> bool {
        self.entries.get(&number).is_some_and(|entry| entry.header == *header)
    }

    fn update_index(&mut self) {
        if self.index.listed > 2 * self.entries.len() {
            self.index = Index::default();
        }
        for (&number, Entry { header, dataset, values, prints, .. }) in self.entries.range(self.index.next_number..) {
            self.index.holders.add(header, number);
            prints.iter().for_each(|print| self.index.holders.add(print, number));
            self.index.by_dataset.entry(*dataset).or_default().push((number, values.start));
            self.index.listed += 1;
        }
        self.index.next_number = self.next_number;
    }

    /// The entries that have some of these prints, and how many. The newest of those with the most comes first.
    fn sharers(&self, prints: &Prints) -> Vec<(u64, usize)> {
        let mut shared = FxHashMap::<u64, usize>::default();
        for print in prints {
            self.index.holders.of(print).iter().for_each(|&number| *shared.entry(number).or_default() += 1);
        }
        let mut sharers: Vec<_> = shared.into_iter().collect();
        sharers.sort_unstable_by_key(|&(number, shared)| Reverse((shared, number)));
        sharers
    }

    /// Every entry of a dataset: a few before the latest, all after it, and then the rest.
    fn around_latest(&self, dataset: DatasetKey) -> impl Iterator<Item = Suspect> {
        let all = self.index.by_dataset.get(&dataset).map_or(&[][..], Vec::as_slice);
        let (up_to_latest, after_latest) = all.split_at(all.partition_point(|&(number, _)| number <= self.latest));
        up_to_latest.iter().rev().take(LOOKS_BACK).chain(after_latest).chain(up_to_latest).copied()
    }

    /// The first of these entries whose buffer has the same bytes as `values`, which vary near byte `telling`.
    fn first_twin(
        &self,
        mut suspects: impl Iterator<Item = Suspect>,
        header: &Header,
        values: &[u8],
        telling: usize,
    ) -> Option<u64> {
        let telling = telling.min(values.len().saturating_sub(GLANCE_BYTES));
        let glance = &values[telling..values.len().min(telling + GLANCE_BYTES)];
        let is_alike = |(number, _): &&Suspect| self.is_alike(*number, header);
        let is_twin = |&&(number, address): &&Suspect| self.entries[&number].may_be_cached() && holds(address, values);
        let mut glances = FIRST_GLANCES;
        loop {
            let batch: Vec<Suspect> = suspects.by_ref().take(glances).collect();
            if batch.is_empty() {
                return None;
            }
            let addresses: Vec<usize> = batch.iter().map(|(_, address)| address + telling).collect();
            let Some(seen) = peek(&addresses, glance.len()) else {
                return batch.iter().find(is_alike).map(|&(likeliest, _)| likeliest);
            };
            let matching = batch.iter().zip(seen.iter()).filter(|(_, seen)| *seen == Some(glance));
            if let Some(&(twin, _)) = matching.map(|(suspect, _)| suspect).filter(is_alike).find(is_twin) {
                return Some(twin);
            }
            glances = LATER_GLANCES;
        }
    }
}

/// Whether the memory at `address` has these bytes.
fn holds(address: usize, bytes: &[u8]) -> bool {
    bytes
        .chunks(PIECE_BYTES)
        .zip((address..).step_by(PIECE_BYTES))
        .all(|(piece, address)| peek(&[address], piece.len()).is_some_and(|seen| seen.iter().eq([Some(piece)])))
}
