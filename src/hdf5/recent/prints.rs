//! A chunk's *prints* are a few pairs of neighbouring cells, spread all over it. A write to part of the
//! chunk leaves some of them as they were, and unrelated chunks rarely share one.

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

const CELLS_PER_PRINT: usize = 64;
const MOST_PRINTS: usize = 32;
/// The cells that are passed at a time while all are alike.
const STRIDE: usize = 256;
/// A prime that staggers the prints, so that no plane or column has them all.
const STAGGER: usize = 7919;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Print {
    /// The byte at which the pair starts.
    pub offset: usize,
    hash: u64,
}

impl Print {
    fn new(offset: usize, pair: &[u8]) -> Self {
        Self { offset, hash: FxBuildHasher.hash_one(pair) }
    }
}

pub type Prints = SmallVec<[Print; 1]>;

/// For each stretch of the values, its first two neighbours that differ. Zeros and masks, which many
/// chunks have in common, thus give none. A chunk that has only one value gets its first pair.
pub fn of(values: &[u8], width: usize) -> Prints {
    let pairs = values.len() / width - 1;
    let count = (pairs / CELLS_PER_PRINT).clamp(1, MOST_PRINTS);
    let start_of = |stretch: usize| (stretch * pairs / count + stretch * STAGGER % (pairs / count).max(1)).min(pairs);
    let differs = |first: usize, cells: usize| {
        values[first * width..][..cells * width] != values[(first + 1) * width..][..cells * width]
    };
    let print = |pair: usize| Print::new(pair * width, &values[pair * width..values.len().min((pair + 2) * width)]);
    let first_in = |stretch: usize| {
        let (start, end) = (start_of(stretch), start_of(stretch + 1));
        let near = (start..end).step_by(STRIDE).find(|&first| differs(first, STRIDE.min(end - first)))?;
        (near..end).find(|&pair| differs(pair, 1))
    };
    let prints: Prints = (0..count).filter_map(first_in).map(print).collect();
    if prints.is_empty() { [print(0)].into() } else { prints }
}

/// For each key, the numbers of the chunks that have it, in the order in which they were added.
/// Keys that share a hash by chance only make a search longer.
#[derive(Default)]
pub struct Holders(FxHashMap<u64, SmallVec<[u64; 1]>>);

impl Holders {
    pub fn add(&mut self, key: impl Hash, number: u64) {
        self.0.entry(FxBuildHasher.hash_one(key)).or_default().push(number);
    }

    pub fn of(&self, key: impl Hash) -> &[u64] {
        self.0.get(&FxBuildHasher.hash_one(key)).map_or(&[], |numbers| numbers)
    }
}
