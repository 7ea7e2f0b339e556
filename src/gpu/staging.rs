//! Brings the bytes that a group of jobs needs to the device. Each load is sent off while the next is read.

use std::ops::Range;

use super::decode::{Chunk, Rest};
use super::{Address, Queue};
use crate::codec::{Bytes, Decoding, Needed, Stored};
use crate::format::seal;
use crate::{Result, pool};

/// The kernels read a stream 16 bytes at a time.
pub(super) const ALIGNMENT: usize = 16;
/// The least that is worth handing to another thread to fetch.
const LEAST_THREAD_BYTES: usize = 256 << 10;

/// Smaller loads would keep too few threads busy, or have too many workers wait for the driver.
const LOAD_BYTES: usize = 16 << 20;

/// One job's part of the staging buffer:
///
/// ```text
/// | its blocks, from the first that is touched to the last | block index | what follows the stream |
/// ```
///
/// Where blocks cannot be found without a scan, it is just the whole chunk.
struct Berth<'j, 'a> {
    job: &'j Decoding<'a>,
    stored: &'j Stored<'a>,
    needed: Option<Needed>,
}

impl<'j, 'a> Berth<'j, 'a> {
    fn new(job: &'j Decoding<'a>) -> Result<Self> {
        let stored = job.content.coded().expect("the engine stores plain chunks itself");
        let mut needed = stored.needed(&job.storage.codec.header, &job.window)?;
        if let Some(Needed { blocks, .. }) = &mut needed {
            blocks.start -= blocks.start % ALIGNMENT;
        }
        Ok(Self { job, stored, needed })
    }

    fn index(&self) -> &[u8] {
        self.stored.index().map_or(&[], |index| index.as_bytes())
    }

    /// Where the index and the rest lie in the berth.
    fn places(&self, needed: &Needed) -> [Range<usize>; 2] {
        let index_start = needed.blocks.len().next_multiple_of(ALIGNMENT);
        let rest_start = index_start + self.index().len();
        [index_start..rest_start, rest_start..rest_start + needed.rest.len()]
    }

    fn bytes(&self) -> usize {
        let used = self.needed.as_ref().map_or(self.stored.length(), |needed| self.places(needed)[1].end);
        used.next_multiple_of(ALIGNMENT)
    }

    /// Fills `buffer`, which starts at `offset` among the staged bytes. Those will go to address `base`.
    fn fill(&self, buffer: &mut [u8], offset: usize, base: Address) -> Result<Chunk<'a>> {
        let (header, window, stored) = (&self.job.storage.codec.header, self.job.window, self.stored);
        let (cells, address) = (self.job.into.first() as u64, base + offset as u64);
        let Some(needed) = &self.needed else {
            let whole = &mut buffer[..stored.length()];
            stored.copy(0, whole)?;
            let sound = &whole[..stored.verify(whole)?];
            let length = seal::open(sound)?.unwrap_or(sound).len();
            let rest = Rest::AfterStream { staged_at: offset };
            return Ok(Chunk { stream: address, length, index: None, longest: u32::MAX, rest, window, cells });
        };
        let [index, rest] = self.places(needed);
        stored.copy_blocks(header, &window, needed.blocks.start, buffer)?;
        buffer[index.clone()].copy_from_slice(self.index());
        stored.copy(needed.rest.start, &mut buffer[rest.clone()])?;
        Ok(Chunk {
            stream: address.wrapping_sub(needed.blocks.start as u64),
            length: stored.length(),
            index: stored.index().map(|_| address + index.start as u64),
            longest: u32::MAX,
            rest: Rest::Staged(offset + rest.start..offset + rest.end),
            window,
            cells,
        })
    }
}

impl Queue {
    /// Describes each job's chunk as the device will find it. The jobs must be alike.
    pub(super) fn stage<'a>(&mut self, jobs: &[Decoding<'a>], threads: usize) -> Result<Vec<Chunk<'a>>> {
        let already_there = |job: &Decoding<'a>| match job.content.coded()?.bytes {
            Bytes::Device(kept) => Some(Chunk::kept(kept, job)),
            _ => None,
        };
        let mut chunks = Vec::with_capacity(jobs.len());
        chunks.extend(jobs.iter().map_while(already_there));
        if chunks.len() == jobs.len() {
            return Ok(chunks);
        }

        let berths = jobs.iter().map(Berth::new).collect::<Result<Vec<_>>>()?;
        let total = berths.iter().map(Berth::bytes).sum();
        let (mut waiting, mut sent) = (berths.iter(), 0);
        chunks.clear();
        while waiting.len() > 0 {
            let (staged, base) = self.streams(total)?;
            let (mut free, mut load, mut end) = (&mut staged[sent..], Vec::new(), sent);
            while end - sent < LOAD_BYTES
                && let Some(berth) = waiting.next()
            {
                load.push((berth, free.split_off_mut(..berth.bytes()).expect("room for every berth"), end));
                end += berth.bytes();
            }
            let threads = threads.min((end - sent) / LEAST_THREAD_BYTES);
            for chunk in pool::map_each(load, threads, |(berth, buffer, offset)| berth.fill(buffer, offset, base)) {
                chunks.push(chunk?);
            }
            self.upload_streams(sent..end)?;
            sent = end;
        }
        Ok(chunks)
    }
}
