//! Files that only the caller can read, such as those on a server. Many ranges of their bytes are fetched at once.
#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::ops::Range;

use crate::codec::{Medium, ReadAt};
use crate::settings::settings;
use crate::{Error, Result};

/// A request costs as much as this many bytes.
const LEAST_GAP: u64 = 4 << 10;
/// Wider gaps are fetched too, the narrowest first, while there are more requests than can be under way at once,
const MOST_REQUESTS: usize = 48;
/// but none that is wider than this.
const MOST_GAP: u64 = 256 << 10;
/// One connection is slower than several, so ranges are not merged beyond this size.
const MOST_REQUEST_BYTES: u64 = 4 << 20;
/// A *wave* is the ranges that are fetched in one call. So many are under way while the one before is decoded.
const WAVES_AHEAD: usize = 3;

/// Some bytes of the caller's file that has this number.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RemoteRange {
    pub file: u64,
    pub start: u64,
    pub end: u64,
}

impl RemoteRange {
    /// These `bytes` of the chunk at `address`.
    pub(super) fn new(file: u64, address: u64, bytes: Range<usize>) -> Self {
        Self { file, start: address + bytes.start as u64, end: address + bytes.end as u64 }
    }

    pub(super) fn bytes(&self) -> usize {
        (self.end - self.start) as usize
    }
}

/// Fills a buffer with the bytes of these ranges in turn, and fails if their files have changed. Any thread may call it.
pub type Fetch = dyn Fn(&[RemoteRange], &mut [u8]) -> Result<()> + Send + Sync;

/// The bytes that a wave should have.
pub fn wave_bytes() -> usize {
    const MOST: usize = 32 << 20;
    // The caller has a second copy of each wave for a while.
    (settings().memory / (2 * (WAVES_AHEAD + 1))).min(MOST)
}

/// A wave that has arrived.
pub struct Wave {
    /// Ascending, each with where it starts among the bytes.
    ranges: Vec<(RemoteRange, usize)>,
    bytes: Vec<u8>,
}

impl Wave {
    pub fn fetch(fetch: &Fetch, wanted: Vec<RemoteRange>) -> Result<Self> {
        let (merged, mut total) = (merged(wanted), 0);
        let place = |&range: &RemoteRange| {
            total += range.bytes();
            (range, total - range.bytes())
        };
        let ranges = merged.iter().map(place).collect();
        let mut bytes = bytemuck::try_zeroed_vec(total).map_err(|()| Error::Memory(total))?;
        fetch(&merged, &mut bytes)?;
        Ok(Self { ranges, bytes })
    }

    /// Its bytes of one file.
    pub fn of(&self, file: u64) -> Fetched<'_> {
        let [first, end] = [file, file + 1].map(|file| self.ranges.partition_point(|(range, _)| range.file < file));
        Fetched { ranges: &self.ranges[first..end], bytes: &self.bytes }
    }
}

/// Fetches the waves, several at a time, and gives them to `consume` in their order with what they came with.
pub fn for_each_wave<T>(
    fetch: &Fetch,
    waves: Vec<(Vec<RemoteRange>, T)>,
    mut consume: impl FnMut(&Wave, T) -> Result<()>,
) -> Result<()> {
    std::thread::scope(|scope| {
        let (mut waves, mut under_way) = (waves.into_iter(), VecDeque::new());
        loop {
            for (ranges, work) in waves.by_ref().take(WAVES_AHEAD - under_way.len()) {
                let fetching = std::thread::Builder::new().spawn_scoped(scope, move || Wave::fetch(fetch, ranges));
                under_way.push_back((fetching.map_err(|error| Error::of_file("start a thread", &error))?, work));
            }
            let Some((fetching, work)) = under_way.pop_front() else { return Ok(()) };
            consume(&fetching.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?, work)?;
        }
    })
}

/// The requests that cover these ranges.
fn merged(mut ranges: Vec<RemoteRange>) -> Vec<RemoteRange> {
    ranges.retain(|range| range.start < range.end);
    ranges.sort_unstable();
    let neighbours = ranges.windows(2).filter(|pair| pair[0].file == pair[1].file);
    let mut gaps: Vec<u64> = neighbours.map(|pair| pair[1].start.saturating_sub(pair[0].end)).collect();
    gaps.sort_unstable();
    let widest = gaps.len().checked_sub(MOST_REQUESTS).map_or(0, |at| gaps[at]).clamp(LEAST_GAP, MOST_GAP);
    ranges.dedup_by(|next, request| {
        let is_near = next.start <= request.end + widest && next.end - request.start <= MOST_REQUEST_BYTES;
        let joins = next.file == request.file && (next.start < request.end || is_near);
        if joins {
            request.end = request.end.max(next.end);
        }
        joins
    });
    ranges
}

/// The bytes that a wave has of one file.
pub struct Fetched<'a> {
    ranges: &'a [(RemoteRange, usize)],
    bytes: &'a [u8],
}

impl Fetched<'_> {
    pub const NOTHING: &'static dyn Medium = &Fetched { ranges: &[], bytes: &[] };

    fn read_at(&self, mut buffer: &mut [u8], mut address: u64) -> std::io::Result<()> {
        let mut ranges = self.ranges[self.ranges.partition_point(|(range, _)| range.end <= address)..].iter();
        while !buffer.is_empty() {
            let found = ranges.next().filter(|(range, _)| range.start <= address);
            let &(range, offset) = found.ok_or_else(|| std::io::Error::other("it has not been fetched"))?;
            let there = &self.bytes[offset..][(address - range.start) as usize..range.bytes()];
            let part = buffer.split_off_mut(..there.len().min(buffer.len())).expect("a part of the buffer");
            part.copy_from_slice(&there[..part.len()]);
            address = range.end;
        }
        Ok(())
    }
}

impl Medium for Fetched<'_> {
    fn lend(&self, reads: &mut dyn FnMut(ReadAt) -> Result<()>) -> Result<()> {
        reads(&|buffer, address| self.read_at(buffer, address))
    }
}
