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

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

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
    /// Empty until an encoder wants them.
    signatures: Vec<u32>,
}

impl Entry {
    fn bytes(&self) -> usize {
        ENTRY_BYTES + self.chunk.capacity() + size_of_val(&self.signatures[..])
    }
}

#[derive(Default)]
struct Recent {
    /// By a number that rises with time.
    entries: BTreeMap<u64, Entry>,
    /// Those numbers, by the address of the values. No two entries' values overlap.
    numbers: BTreeMap<usize, u64>,
    bytes: usize,
    /// A chunk has been rewritten since the last was decoded, so the next will probably be too.
    is_rewriting: bool,
}

fn recent() -> &'static Mutex<Recent> {
    static RECENT: PerProcess<Mutex<Recent>> = PerProcess::new();
    RECENT.get(Mutex::default)
}

impl Recent {
    fn remove(&mut self, number: u64) {
        if let Some(entry) = self.entries.remove(&number) {
            self.numbers.remove(&entry.values.start);
            self.bytes -= entry.bytes();
        }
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
    signatures(&codec.header, &cells, settings().threads)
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
    recent.forget(&entry.values);
    let number = recent.entries.keys().next_back().map_or(0, |newest| newest + 1);
    recent.bytes += entry.bytes();
    recent.numbers.insert(entry.values.start, number);
    recent.entries.insert(number, entry);
    recent.keep_within_memory();
}

/// The chunks that seem to have some of the blocks of these `values`, which are about to be replaced by their code.
pub fn earlier_forms(codec: &Codec, values: &[u8]) -> Result<Vec<Arc<Malloced>>> {
    let recent = &mut *lock(recent());
    let mut alike = recent.entries.values_mut().rev().filter(|entry| entry.header == codec.header).peekable();
    let mut wanted = if alike.peek().is_some() { signatures_of(codec, values)? } else { Vec::new() };
    let mut is_wanting = wanted.iter().any(|&signature| signature != 0);
    let mut found = Vec::new();
    for entry in alike {
        if !is_wanting || found.len() == Unchanged::MOST_CHUNKS {
            break;
        }
        if entry.signatures.is_empty() {
            entry.signatures = stored_signatures(codec, entry.chunk.bytes(), settings().threads)?;
            recent.bytes += size_of_val(&entry.signatures[..]);
        }
        let pairs = wanted.iter().zip(&entry.signatures);
        if pairs.fold(false, |any, (&wanted, &offered)| any | (wanted == offered) & (wanted != 0)) {
            found.push(entry.chunk.clone());
            let served = wanted.iter_mut().zip(&entry.signatures).filter(|(wanted, offered)| wanted == offered);
            served.for_each(|(wanted, _)| *wanted = 0);
            is_wanting = wanted.iter().any(|&signature| signature != 0);
        }
    }
    recent.is_rewriting = !found.is_empty();
    recent.forget(&addresses(values));
    Ok(found)
}
