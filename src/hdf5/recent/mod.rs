//! The stored chunks that the filter has decoded lately, so that a rewrite can keep their blocks.
//!
//! To change part of a chunk, HDF5 has it decoded, changes the values in its cache, and at some
//! later time has them encoded. It never says which chunk it means. So:
//!
//! - Decoding keeps the buffer of stored bytes that it would have freed, which costs no copy.
//! - HDF5 holds the values where the decoder put them. When `malloc` hands out that memory again,
//!   the chunk has left the cache, and is forgotten. Thus little more than the cache is kept.
//! - Encoding looks for chunks with blocks like its own, by [`signatures`]. A wrong guess costs
//!   only time, since the encoder compares the values themselves.
#![forbid(unsafe_code)]

mod catalog;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use catalog::Catalog;
use rustc_hash::FxHashMap;

use super::buffer::Malloced;
use crate::array::View;
use crate::codec::Codec;
use crate::cpu::{Unchanged, signatures, stored_signatures};
use crate::format::Header;
use crate::platform::PerProcess;
use crate::settings::settings;
use crate::{Result, lock};

/// The chunks may take one part in this many of `H5ZFP_MEMORY`. The newest is kept in any case.
const MEMORY_PARTS: usize = 4;
/// About what an entry takes beside its chunk.
const ENTRY_BYTES: usize = 384;

struct Entry {
    header: Header,
    chunk: Arc<Malloced>,
    /// The addresses of its values.
    values: Range<usize>,
    /// Empty unless they were made early, and wait to go in the catalog.
    signatures: Vec<u32>,
}

impl Entry {
    fn bytes(&self) -> usize {
        ENTRY_BYTES + self.chunk.capacity() + size_of_val(&self.signatures[..])
    }
}

/// The entries that have one header.
#[derive(Default)]
struct Kind {
    count: usize,
    /// It has those below `next_to_catalog`. The others are added when an encoder wants them.
    catalog: Catalog,
    next_to_catalog: u64,
}

#[derive(Default)]
struct Recent {
    /// By a number that rises with time.
    entries: BTreeMap<u64, Entry>,
    /// Those numbers, by the address of the values. No two entries' values overlap.
    numbers: BTreeMap<usize, u64>,
    next_number: u64,
    /// They count the entries below `next_to_count`. Only an encoder moves that, so reading alone looks up no kind.
    kinds: FxHashMap<Header, Kind>,
    next_to_count: u64,
    bytes: usize,
    /// A chunk has been rewritten since the last was decoded, so the next will probably be too.
    is_rewriting: bool,
}

fn recent() -> &'static Mutex<Recent> {
    static RECENT: PerProcess<Mutex<Recent>> = PerProcess::new();
    RECENT.get(Mutex::default)
}

impl Recent {
    fn insert(&mut self, entry: Entry) {
        self.forget(&entry.values);
        self.bytes += entry.bytes();
        self.numbers.insert(entry.values.start, self.next_number);
        self.entries.insert(self.next_number, entry);
        self.next_number += 1;
    }

    fn remove(&mut self, number: u64) {
        let Some(entry) = self.entries.remove(&number) else { return };
        self.numbers.remove(&entry.values.start);
        self.bytes -= entry.bytes();
        if number >= self.next_to_count {
            return;
        }
        let kind = self.kinds.get_mut(&entry.header).expect("a counted entry has a kind");
        self.bytes -= kind.catalog.remove(number);
        kind.count -= 1;
        if kind.count == 0 {
            self.kinds.remove(&entry.header);
        }
    }

    /// The catalog of all entries with the codec's header, if there are any.
    fn catalog(&mut self, codec: &Codec) -> Result<Option<&Catalog>> {
        for (_, entry) in self.entries.range(self.next_to_count..) {
            self.kinds.entry(entry.header).or_default().count += 1;
        }
        self.next_to_count = self.next_number;
        let Some(kind) = self.kinds.get_mut(&codec.header) else { return Ok(None) };
        for (&number, entry) in self.entries.range_mut(kind.next_to_catalog..) {
            if entry.header == codec.header {
                let mut signatures = std::mem::take(&mut entry.signatures);
                self.bytes -= size_of_val(&signatures[..]);
                if signatures.is_empty() {
                    signatures = stored_signatures(codec, entry.chunk.bytes(), settings().threads)?;
                }
                self.bytes += kind.catalog.add(number, signatures)?;
            }
            kind.next_to_catalog = number + 1;
        }
        Ok(Some(&kind.catalog))
    }

    fn forget(&mut self, memory: &Range<usize>) {
        while let Some((_, &number)) = self.numbers.range(..memory.end).next_back()
            && self.entries[&number].values.end > memory.start
        {
            self.remove(number);
        }
    }

    fn keep_within_memory(&mut self) {
        while self.bytes > settings().memory / MEMORY_PARTS
            && self.entries.len() > 1
            && let Some(&oldest) = self.entries.keys().next()
        {
            self.remove(oldest);
        }
    }
}

fn addresses(bytes: &[u8]) -> Range<usize> {
    bytes.as_ptr().addr()..bytes.as_ptr().addr() + bytes.len()
}

fn signatures_of(codec: &Codec, values: &[u8]) -> Result<Vec<u32>> {
    let cells = View::dense(values, codec.element(), codec.header.shape.size());
    signatures(codec, &cells, settings().threads)
}

/// Keeps a chunk that has just been decoded into `values`, if rewriting it could move them.
pub fn remember(codec: &Codec, chunk: Malloced, values: &[u8]) {
    if !codec.is_guarded() {
        return;
    }
    let mut recent = lock(recent());
    // This spares the rewrite a decoding. Without the memory for it, the rewrite tries again.
    let early = std::mem::take(&mut recent.is_rewriting).then(|| signatures_of(codec, values).ok());
    let signatures = early.flatten().unwrap_or_default();
    let entry = Entry { header: codec.header, chunk: Arc::new(chunk), values: addresses(values), signatures };
    recent.insert(entry);
    recent.keep_within_memory();
}

/// The chunks that seem to have some of the blocks of these `values`, which are about to be replaced by their code.
pub fn earlier_forms(codec: &Codec, values: &[u8]) -> Result<Vec<Arc<Malloced>>> {
    let recent = &mut *lock(recent());
    let numbers = match recent.catalog(codec)? {
        Some(catalog) => catalog.find(signatures_of(codec, values)?),
        None => Vec::new(),
    };
    let chunks = numbers.iter().map(|number| recent.entries[number].chunk.clone());
    let found: Vec<_> = chunks.take(Unchanged::MOST_CHUNKS).collect();
    recent.is_rewriting = !found.is_empty();
    recent.forget(&addresses(values));
    Ok(found)
}
