//! Overlaps the calling thread's HDF5 calls with the workers' reading, copying and coding, in bounded memory.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};

use super::Job;
use crate::cpu::pool;
use crate::engine::Scratch;
use crate::error::shielded;
use crate::settings::settings;
use crate::{Result, lock};

/// The batches for each worker that have been made and not finished. One more is held where the worker stages it.
const QUEUED: usize = 3;

/// How a job is shared out.
pub struct Plan {
    /// The batches at work at once.
    pub workers: usize,
    /// The threads inside each chunk; 1 unless there is one worker.
    pub threads: usize,
    /// What a batch may hold.
    bytes: usize,
    chunks: usize,
}

impl Plan {
    /// For `chunks` chunks that take `chunk_bytes` each when decoded.
    pub fn new(job: &Job, chunks: usize, chunk_bytes: usize) -> Self {
        let (threads, memory) = (settings().threads, settings().memory);
        let mut workers = threads.min(chunks).min(memory / chunk_bytes / 2).max(1);
        // Few large chunks keep the cores busier one at a time.
        if job.array.device.is_none() && 2 * workers <= threads && chunk_bytes >= threads << 15 {
            workers = 1;
        }
        // A launch wants tens of megabytes; on the host, small batches end together and answer Ctrl-C soon.
        let ample = if job.array.device.is_some() { 64 << 20 } else { 4 << 20 };
        let chunks = chunks.div_ceil(workers).min(ample / chunk_bytes).clamp(1, 4096);
        let bytes = memory / workers / (QUEUED + 1);
        Self { workers, threads: if workers == 1 { threads } else { 1 }, bytes, chunks }
    }

    /// What an item's `bytes` count for in [`Self::run`] if they are held only while its batch is worked on.
    pub fn held_at_work(bytes: usize) -> usize {
        bytes.div_ceil(QUEUED)
    }

    /// Makes batches of `items`, each of which comes with the bytes that it will hold. Runs `work` on the workers, and
    /// `finish` on this thread, as `items` is. It gets the results in order, so that a file's layout never varies.
    pub fn run<I: Send, R: Send>(
        &self,
        job: &Job,
        items: impl Iterator<Item = Result<(I, usize)>>,
        work: impl Fn(Vec<I>, &mut Scratch) -> Result<R> + Sync,
        mut finish: impl FnMut(R) -> Result<()>,
    ) -> Result<()> {
        let mut items = items.peekable();
        let mut next_batch = || {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while let Some(item) = items.next_if(|item| {
                batch.is_empty()
                    || item.as_ref().is_ok_and(|item| bytes + item.1 <= self.bytes) && batch.len() < self.chunks
            }) {
                let (item, more) = item?;
                batch.push(item);
                bytes += more;
            }
            job.may_go_on().map(|()| (!batch.is_empty()).then_some(batch))
        };

        let spare = Mutex::new(Vec::new());
        let work = &|batch| {
            let mut scratch = lock(&spare).pop().unwrap_or_default();
            let result = shielded(|| work(batch, &mut scratch));
            lock(&spare).push(scratch);
            result
        };
        // With a core for each worker, one of them is this thread, and a second batch waits for each of the others.
        let is_worker = self.workers == settings().threads || self.workers == 1;
        let room = if is_worker { 2 * (self.workers - 1) } else { self.workers };
        let (unfinished, is_over) = (&AtomicUsize::new(0), &AtomicBool::new(false));
        pool::scope(room > 0, |spawn| {
            let (mut results, _ends) = (VecDeque::new(), SetOnDrop(is_over));
            let mut finish = |result: mpsc::Receiver<Result<R>>| finish(result.recv().expect("each task answers")?);
            while let Some(batch) = next_batch()? {
                if results.len() == if is_worker { QUEUED * self.workers } else { room } {
                    results.pop_front().map_or(Ok(()), &mut finish)?;
                }
                let (sender, result) = mpsc::sync_channel(1);
                let task = move || {
                    _ = (!is_over.load(Relaxed)).then(|| sender.send(work(batch)));
                    unfinished.fetch_sub(1, Relaxed);
                };
                if unfinished.fetch_add(1, Relaxed) >= room && is_worker {
                    task()
                } else {
                    spawn(Box::new(task))
                }
                results.push_back(result);
            }
            results.into_iter().try_for_each(finish)
        })
    }
}

/// After an error or an interruption, this tells the batches that are still queued not to start.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
