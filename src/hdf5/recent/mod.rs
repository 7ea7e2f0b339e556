//! The stored form of each chunk that HDF5 may still have in its cache, for when it writes one back.
//!
//! To change part of a chunk, HDF5 has it decoded, changes the values in its cache, and at some later
//! time has them encoded. The encoder needs the earlier form to keep the other cells' errors from
//! growing. But HDF5 never says which chunk it means, nor when it drops one. So:
//!
//! - Decoding keeps the buffer of stored bytes that it would have freed, and notes where the values went.
//! - Encoding [searches](search) for the chunk that its values came from.
//! - A chunk is forgotten once the memory of its values has been put to another use: when that shows
//!   up in another call of the filter, or the [`TAG`] after the values is gone.
#![forbid(unsafe_code)]

mod prints;
mod search;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use prints::Prints;
use search::Index;

use super::buffer::{Malloced, TAG};
use crate::codec::Codec;
use crate::format::Header;
use crate::lock;
use crate::platform::{PerProcess, peek};

/// The entries' tags are checked when they take this much, and then whenever that has doubled.
const FIRST_SWEEP_BYTES: usize = 32 << 20;

/// The address of the parameters that HDF5 passes to the filter. Each open dataset has its own copy of them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DatasetKey(pub usize);

struct Entry {
    header: Header,
    dataset: DatasetKey,
    chunk: Arc<Malloced>,
    /// The addresses of its values.
    values: Range<usize>,
    prints: Prints,
}

impl Entry {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.chunk.bytes().len() + size_of_val(&self.prints[..])
    }

    /// False if the memory of its values has lost its tag, or is gone.
    fn may_be_cached(&self) -> bool {
        peek(&[self.values.end], TAG.len()).is_none_or(|seen| seen.iter().eq([Some(&TAG[..])]))
    }
}

#[derive(Default)]
struct Recent {
    /// By a number that rises with time.
    entries: BTreeMap<u64, Entry>,
    /// Those numbers, by the address of the values. No two entries' values overlap.
    numbers: BTreeMap<usize, u64>,
    next_number: u64,
    /// The entry that was last added, or found in a flush.
    latest: u64,
    index: Index,
    bytes: usize,
    bytes_after_sweep: usize,
}

fn recent() -> &'static Mutex<Recent> {
    static RECENT: PerProcess<Mutex<Recent>> = PerProcess::new();
    // A forked child has its parent's caches too.
    RECENT.get_or_inherit(|parents| {
        let inherited = parents.and_then(|parents| parents.try_lock().ok());
        Mutex::new(inherited.map(|mut recent| std::mem::take(&mut *recent)).unwrap_or_default())
    })
}

impl Recent {
    fn insert(&mut self, entry: Entry) {
        self.bytes += entry.bytes();
        self.numbers.insert(entry.values.start, self.next_number);
        self.entries.insert(self.next_number, entry);
        self.latest = self.next_number;
        self.next_number += 1;
    }

    fn remove(&mut self, number: u64) {
        let entry = self.entries.remove(&number).expect("each number has an entry");
        self.numbers.remove(&entry.values.start);
        self.bytes -= entry.bytes();
    }

    /// Forgets the chunks whose values were in this memory.
    fn forget(&mut self, memory: &[u8]) {
        let memory = addresses(memory);
        while let Some((_, &number)) = self.numbers.range(..memory.end).next_back()
            && self.entries[&number].values.end > memory.start
        {
            self.remove(number);
        }
    }

    /// Forgets the chunks whose memory the program itself has taken over, which no call of the filter shows.
    fn sweep_if_due(&mut self) {
        if self.bytes > FIRST_SWEEP_BYTES.max(2 * self.bytes_after_sweep) {
            let gone = self.entries.iter().filter(|(_, entry)| !entry.may_be_cached()).map(|(&number, _)| number);
            gone.collect::<Vec<_>>().into_iter().for_each(|number| self.remove(number));
            self.bytes_after_sweep = self.bytes;
        }
        self.bytes_after_sweep = self.bytes_after_sweep.min(self.bytes);
    }
}

fn addresses(bytes: &[u8]) -> Range<usize> {
    bytes.as_ptr().addr()..bytes.as_ptr().addr() + bytes.len()
}

/// Keeps a chunk that has just been decoded into `values`, if rewriting it could move them.
pub fn remember(codec: &Codec, dataset: DatasetKey, chunk: Malloced, values: &[u8]) {
    if !codec.is_guarded() {
        return;
    }
    let (header, prints) = (codec.header, prints::of(values, codec.header.scalar.bytes()));
    let mut recent = lock(recent());
    recent.forget(chunk.bytes());
    recent.forget(values);
    recent.insert(Entry { header, dataset, chunk: Arc::new(chunk.shrunk()), values: addresses(values), prints });
    recent.sweep_if_due();
}

/// The chunks that these `values`, which are about to be replaced by their code, may have come from.
pub fn earlier_forms(codec: &Codec, dataset: DatasetKey, values: &[u8]) -> Vec<Arc<Malloced>> {
    let mut recent = lock(recent());
    let numbers = recent.sources(&codec.header, dataset, values);
    let found = numbers.iter().map(|number| recent.entries[number].chunk.clone()).collect();
    recent.forget(values);
    found
}
