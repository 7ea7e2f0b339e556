//! Overlaps the calling thread's planning with the workers' reading, copying and coding, in bounded
//! memory.
#![forbid(unsafe_code)]

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};

use crate::array::Memory;
use crate::cpu::Scratch;
use crate::error::shielded;
use crate::settings::settings;
use crate::{Error, Result, lock, pool};

/// The batches for each worker that have been made and not finished. One more is held where the
/// worker stages it.
const QUEUED: usize = 3;
const MOST_JOBS: usize = 4096;
/// A launch wants tens of megabytes. On the host, small batches end together and answer Ctrl-C soon.
const DEVICE_BATCH_BYTES: usize = 64 << 20;
const HOST_BATCH_BYTES: usize = 4 << 20;
/// The least work that is worth waking a worker for.
const LEAST_WORKER_BYTES: usize = 64 << 10;
/// With this much of a chunk for each thread, threads inside it do as well as one for each chunk.
const AMPLE_THREAD_BYTES: usize = 32 << 10;
/// The scratch memory that a thread keeps from one call to the next. Small reads would otherwise
/// spend most of their time on clearing it.
const KEPT_SCRATCH_BYTES: usize = 4 << 20;

/// Says whether the caller wants a long call to stop. It is asked between batches, on the calling thread.
#[derive(Clone, Copy, Default)]
pub struct ShouldStop<'a>(pub Option<&'a (dyn Fn() -> bool + Sync)>);

impl ShouldStop<'_> {
    pub fn check(self) -> Result<()> {
        if self.0.is_some_and(|ask| ask()) { Err(Error::Interrupted) } else { Ok(()) }
    }
}

/// How a call's jobs are shared out.
pub struct Plan<'a> {
    /// The batches at work at once.
    pub workers: usize,
    /// The threads inside each batch; 1 unless there is one worker.
    pub threads: usize,
    /// The most jobs and bytes in a batch.
    jobs: usize,
    bytes: usize,
    /// For each batch at work, how many may be held.
    queued: usize,
    /// Whether `H5ZFP_BACKEND=gpu` gives way to the CPU rather than fail.
    pub must_succeed: bool,
    pub should_stop: ShouldStop<'a>,
}

impl Plan<'_> {
    /// One job at a time, with every thread inside it.
    pub fn one_by_one() -> Self {
        Self { jobs: 1, ..Self::one_batch() }
    }

    /// All jobs together, as far as memory allows. On a GPU that is one launch.
    pub fn one_batch() -> Self {
        let (threads, bytes) = (settings().threads, settings().memory);
        Self {
            workers: 1,
            threads,
            jobs: usize::MAX,
            bytes,
            queued: 1,
            must_succeed: false,
            should_stop: ShouldStop(None),
        }
    }

    /// For `jobs` jobs with an array in `memory`. Each is as much work as coding `job_bytes`, and
    /// has a chunk of `chunk_bytes` when decoded.
    pub fn pipelined(memory: Memory, jobs: usize, job_bytes: usize, chunk_bytes: usize) -> Self {
        let (threads, budget) = (settings().threads, settings().memory);
        let worth_waking = jobs.saturating_mul(job_bytes) / LEAST_WORKER_BYTES;
        let mut workers = threads.min(jobs).min(worth_waking).min(budget / chunk_bytes / 2).max(1);
        // Few large chunks keep the cores busier one at a time.
        if memory == Memory::Host && 2 * workers <= threads && job_bytes >= threads * AMPLE_THREAD_BYTES {
            workers = 1;
        }
        let ample = if memory == Memory::Host { HOST_BATCH_BYTES } else { DEVICE_BATCH_BYTES };
        Self {
            workers,
            threads: if workers == 1 { threads } else { 1 },
            jobs: jobs.div_ceil(workers).min(ample / job_bytes).clamp(1, MOST_JOBS),
            bytes: budget / workers / (QUEUED + 1),
            queued: QUEUED,
            ..Self::one_batch()
        }
    }

    /// This plan, with no more workers than memory allows if each job takes `job_bytes`.
    pub(super) fn narrowed(&self, job_bytes: usize) -> Self {
        let workers = self.workers.min(settings().memory / job_bytes).max(1);
        Self { workers, threads: if workers == 1 { settings().threads } else { 1 }, ..*self }
    }

    /// What a job counts for in a batch, if it holds some bytes all along, and more while at work.
    pub(super) fn weigh(&self, all_along: usize, at_work: usize) -> usize {
        all_along + if self.queued == 1 { at_work } else { at_work.div_ceil(QUEUED) }
    }

    /// Makes batches of `jobs`. Runs `work` on the workers, and `finish` on this thread. That gets
    /// the results in order, so that a file's layout never varies.
    pub(super) fn run<Job: Send, Done: Send>(
        &self,
        mut jobs: impl Iterator<Item = Result<Job>>,
        weigh: impl Fn(&Job) -> usize,
        work: impl Fn(&mut [Job], &mut Scratch) -> Result<Done> + Sync,
        mut finish: impl FnMut(Done) -> Result<()>,
    ) -> Result<()> {
        let mut left_over = None;
        if self.workers > 1 {
            return self.run_on_workers(|| self.next_batch(&mut jobs, &mut left_over, &weigh), work, finish);
        }
        with_own_scratch(|scratch| {
            if self.jobs == 1 {
                for job in jobs {
                    self.should_stop.check()?;
                    finish(work(&mut [job?], scratch)?)?;
                }
            } else {
                while let Some(mut batch) = self.next_batch(&mut jobs, &mut left_over, &weigh)? {
                    finish(work(&mut batch, scratch)?)?;
                }
            }
            Ok(())
        })
    }

    /// A job that makes a batch too heavy is `left_over`, and starts the next.
    fn next_batch<Job>(
        &self,
        jobs: &mut impl Iterator<Item = Result<Job>>,
        left_over: &mut Option<Job>,
        weigh: impl Fn(&Job) -> usize,
    ) -> Result<Option<Vec<Job>>> {
        let mut batch = Vec::with_capacity(jobs.size_hint().0.min(self.jobs).min(MOST_JOBS));
        batch.extend(left_over.take());
        let mut bytes = batch.first().map_or(0, &weigh);
        for job in jobs.take(self.jobs - batch.len()) {
            batch.push(job?);
            bytes += weigh(&batch[batch.len() - 1]);
            if bytes > self.bytes && batch.len() > 1 {
                *left_over = batch.pop();
                break;
            }
        }
        self.should_stop.check()?;
        Ok((!batch.is_empty()).then_some(batch))
    }

    fn run_on_workers<Job: Send, Done: Send>(
        &self,
        mut next_batch: impl FnMut() -> Result<Option<Vec<Job>>>,
        work: impl Fn(&mut [Job], &mut Scratch) -> Result<Done> + Sync,
        mut finish: impl FnMut(Done) -> Result<()>,
    ) -> Result<()> {
        let spare = Mutex::new(Vec::new());
        let work = &|mut batch: Vec<Job>| {
            let mut scratch = lock(&spare).pop().unwrap_or_default();
            let result = shielded(|| work(&mut batch, &mut scratch));
            lock(&spare).push(scratch);
            result
        };
        // With a core for each worker, one of them is this thread, and a second batch waits for
        // each of the others.
        let is_worker = self.workers == settings().threads;
        let most_unfinished = if is_worker { 2 * (self.workers - 1) } else { self.workers };
        let most_held = if is_worker { QUEUED * self.workers } else { self.workers };
        let (unfinished, is_over) = (&AtomicUsize::new(0), &AtomicBool::new(false));
        pool::scope(|spawn| {
            let _ends = SetOnDrop(is_over);
            let mut results = VecDeque::new();
            let mut finish = |result: mpsc::Receiver<Result<Done>>| finish(result.recv().expect("each batch answers")?);
            while let Some(batch) = next_batch()? {
                if results.len() == most_held {
                    results.pop_front().map_or(Ok(()), &mut finish)?;
                }
                let (sender, result) = mpsc::sync_channel(1);
                let errand = move || {
                    if !is_over.load(Relaxed) {
                        _ = sender.send(work(batch));
                    }
                    unfinished.fetch_sub(1, Relaxed);
                };
                if unfinished.fetch_add(1, Relaxed) >= most_unfinished && is_worker {
                    errand()
                } else {
                    spawn(Box::new(errand))
                }
                results.push_back(result);
            }
            results.into_iter().try_for_each(finish)
        })
    }
}

fn with_own_scratch<T>(work: impl FnOnce(&mut Scratch) -> T) -> T {
    thread_local!(static KEPT: Cell<Scratch> = Cell::default());
    // HDF5 flushes its files as the process exits, when this thread's variables are gone.
    let mut scratch = KEPT.try_with(Cell::take).unwrap_or_default();
    let result = work(&mut scratch);
    if scratch.stored.capacity() + scratch.cells.capacity() <= KEPT_SCRATCH_BYTES {
        _ = KEPT.try_with(|kept| kept.set(scratch));
    }
    result
}

/// After an error or an interruption, this tells the batches that are still queued not to start.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
