//! Overlaps the calling thread's HDF5 calls with the workers' reading, copying and coding, in bounded memory.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};

use super::Job;
use crate::cpu::pool;
use crate::engine::Scratch;
use crate::error::shielded;
use crate::settings::settings;
use crate::{Error, Result, lock};

/// A batch's memory is held up to this many times over: as fetched, as staged, and as queued behind a running one.
const COPIES: usize = 4;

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
        Self { workers, threads: if workers == 1 { threads } else { 1 }, bytes: memory / workers / COPIES, chunks }
    }

    /// Makes batches of `items`, each of which comes with the bytes that it will hold. Runs `work` on the workers, and
    /// `finish` on this thread, as `items` is.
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
            if (job.should_stop)() { Err(Error::Interrupted) } else { Ok((!batch.is_empty()).then_some(batch)) }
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
        let ((sender, results), is_over) = (mpsc::channel(), &AtomicBool::new(false));
        pool::scope(room > 0, |spawn| {
            let (mut running, _ends) = (0, SetOnDrop(is_over));
            while let Some(batch) = next_batch()? {
                for result in results.try_iter() {
                    running -= 1;
                    finish(result?)?;
                }
                if running == room && is_worker {
                    finish(work(batch)?)?;
                    continue;
                } else if running == room {
                    running -= 1;
                    finish(results.recv().expect("we hold a sender")?)?;
                }
                let sender = sender.clone();
                spawn(Box::new(move || _ = (!is_over.load(Relaxed)).then(|| sender.send(work(batch)))));
                running += 1;
            }
            results.iter().take(running).try_for_each(|result| finish(result?))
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
