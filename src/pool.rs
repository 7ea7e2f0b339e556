//! The threads that work inside a chunk, or on many at once.
//!
//! The pool is private and belongs to one process: rayon's global pool would hang in a forked child.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder, Yield};

use crate::lock;
use crate::platform::{PerProcess, StandardFloats};
use crate::settings::settings;

/// HDF5 hands over one chunk at a time, and waking a thread takes longer than its share of a 1 MiB
/// chunk. So after a job its threads stay awake for this long, giving way to any other that wants their core.
const LINGER: Duration = Duration::from_millis(3);
/// Between its system calls a waiting thread pauses, which leaves more of the core to a sibling thread that has work.
const PAUSES: usize = 300;

struct Pool {
    threads: ThreadPool,
    born: Instant,
    /// When the threads may sleep, in microseconds after `born`.
    bedtime: AtomicU64,
    lingering: AtomicUsize,
}

fn pool() -> Option<&'static Pool> {
    static POOL: PerProcess<Option<Pool>> = PerProcess::new();
    let build = || {
        let builder = ThreadPoolBuilder::new().num_threads(settings().threads.max(2) - 1);
        let builder = builder.thread_name(|index| format!("h5zfp-{index}"));
        // A new thread inherits the cores of the one that starts it, which OpenMP may have pinned.
        let threads = builder.start_handler(|_| settings().cores.confine_this_thread()).build().ok()?;
        Some(Pool { threads, born: Instant::now(), bedtime: AtomicU64::new(0), lingering: AtomicUsize::new(0) })
    };
    POOL.get(build).as_ref()
}

impl Pool {
    fn keep_awake(&'static self, threads: usize) {
        thread_local!(static LINGERS: Cell<bool> = const { Cell::new(false) });
        self.bedtime.store((self.born.elapsed() + LINGER).as_micros() as u64, Relaxed);
        for _ in self.lingering.fetch_max(threads, Relaxed)..threads {
            self.threads.spawn(|| {
                // A thread that lingers already may pick this up too, and must not nest.
                if !LINGERS.replace(true) {
                    while (self.born.elapsed().as_micros() as u64) < self.bedtime.load(Relaxed) {
                        if rayon::yield_now() == Some(Yield::Idle) {
                            (0..PAUSES).for_each(|_| std::hint::spin_loop());
                            std::thread::yield_now();
                        }
                    }
                    LINGERS.set(false);
                }
                self.lingering.fetch_sub(1, Relaxed);
            });
        }
    }
}

/// Runs `action` for each number below `count` on up to `threads` threads, the caller's among them.
pub fn map<T: Send>(count: usize, threads: usize, action: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let helpers = threads.min(count).saturating_sub(1);
    let Some(pool) = (helpers > 0).then(pool).flatten() else { return (0..count).map(action).collect() };
    let helpers = helpers.min(pool.threads.current_num_threads());
    let results: Vec<Mutex<Option<T>>> = (0..count).map(|_| Mutex::new(None)).collect();
    let (next, busy) = (AtomicUsize::new(0), AtomicUsize::new(helpers));
    let work = || {
        let _floats = StandardFloats::enter();
        for index in std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&index| index < count) {
            let result = action(index);
            *lock(&results[index]) = Some(result);
        }
    };
    pool.threads.in_place_scope(|scope| {
        for _ in 0..helpers {
            scope.spawn(|_| {
                work();
                busy.fetch_sub(1, Relaxed);
            });
        }
        work();
        // The scope would put this thread to sleep for a wait that is usually a few microseconds.
        let waiting = Instant::now();
        while busy.load(Relaxed) > 0 && waiting.elapsed() < LINGER {
            std::thread::yield_now();
        }
    });
    pool.keep_awake(helpers);
    results.into_iter().filter_map(|result| lock(&result).take()).collect()
}

/// As [`map`], where each call takes one of `items`.
pub fn map_each<Item: Send, T: Send>(items: Vec<Item>, threads: usize, work: impl Fn(Item) -> T + Sync) -> Vec<T> {
    if threads <= 1 {
        return items.into_iter().map(work).collect();
    }
    let items: Vec<Mutex<Option<Item>>> = items.into_iter().map(Some).map(Mutex::new).collect();
    map(items.len(), threads, |number| work(lock(&items[number]).take().expect("each number comes once")))
}

/// Work for another thread.
pub type Errand<'a> = Box<dyn FnOnce() + Send + 'a>;

/// Gives `body` a way to start errands, and waits for them. If the system allows no threads, each
/// runs at once on the calling one.
pub fn scope<'a, T>(body: impl FnOnce(&dyn Fn(Errand<'a>)) -> T) -> T {
    match pool() {
        Some(pool) => pool.threads.in_place_scope(|scope| body(&|errand| scope.spawn(|_| errand()))),
        None => body(&|errand| errand()),
    }
}

/// Faults in a large, fresh buffer on several threads, ahead of a copy that would do so on one.
pub fn touch_pages(buffer: &mut [MaybeUninit<u8>], threads: usize) {
    const PAGE: usize = 4096;
    // malloc reuses smaller buffers, whose pages are there already.
    if buffer.len() >= 32 << 20 && threads > 1 {
        let stretches = buffer.chunks_mut(512 * PAGE).collect();
        map_each(stretches, threads, |stretch| stretch.iter_mut().step_by(PAGE).for_each(|byte| _ = byte.write(0)));
    }
}
