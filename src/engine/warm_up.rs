//! Starts CUDA for `auto` in the background, once the CPU has done enough work to suggest that it will pay.

use std::collections::HashSet;
use std::sync::Mutex;
use std::thread::JoinHandle;
use std::time::Instant;

use super::Direction;
use super::retry::Retry;
use crate::format::Header;
use crate::log::log;
use crate::platform::{PerProcess, at_exit};
use crate::settings::settings;
use crate::{Error, gpu, lock};

/// About what starting CUDA takes. Waiting that long first means never losing more than half to a wrong decision.
const WORK_BEFORE_START: f64 = 0.3;

/// The kernels that one kind of dataset needs: by direction, width, rank, and whether the rate is fixed.
type Kernels = (Direction, u32, usize, bool);

#[derive(Default)]
struct State {
    cpu_seconds: f64,
    ready: HashSet<Kernels>,
    retry: Retry,
    thread: Option<JoinHandle<()>>,
    joins_at_exit: bool,
}

fn state() -> &'static Mutex<State> {
    static STATE: PerProcess<Mutex<State>> = PerProcess::new();
    STATE.get(Mutex::default)
}

pub fn add_cpu_work(seconds: f64) {
    lock(state()).cpu_seconds += seconds;
}

/// Whether the GPU can take such chunks without a wait. If not, this may start making it so.
pub fn is_ready(header: &Header, direction: Direction) -> bool {
    let kernels = (direction, header.scalar.bits(), header.shape.rank(), header.fixed_block_bits().is_some());
    let mut state = lock(state());
    if state.ready.contains(&kernels) {
        return true;
    }
    let busy = state.thread.as_ref().is_some_and(|thread| !thread.is_finished());
    if !state.retry.is_due() || busy || state.cpu_seconds < WORK_BEFORE_START {
        return false;
    }
    if !state.retry.has_failed() {
        log!(Info, "after {:.1} s of work on the CPU, preparing the GPU in the background", state.cpu_seconds);
    }
    let header = *header;
    state.thread = std::thread::Builder::new().name("h5zfp-cuda".into()).spawn(move || prepare(&header, kernels)).ok();
    // A process that exits while the driver starts can crash in it. The main thread's destructors run before any exit
    // handler, the driver's included; our handler serves when another thread got here.
    thread_local!(static JOINER: Joiner = const { Joiner });
    _ = JOINER.try_with(|_| ());
    if !std::mem::replace(&mut state.joins_at_exit, true) {
        at_exit(join);
    }
    false
}

fn prepare(header: &Header, kernels: Kernels) {
    settings().cores.confine_this_thread();
    let start = Instant::now();
    let prepared = std::panic::catch_unwind(|| gpu::prepare(header, kernels.0 == Direction::Encode));
    match prepared.unwrap_or_else(|_| Err(Error::Gpu("the driver lacks a function that we need".into()))) {
        Ok(()) => {
            log!(Info, "the GPU is ready after {:.2} s", start.elapsed().as_secs_f64());
            let mut state = lock(state());
            state.ready.insert(kernels);
            state.retry.succeed();
        }
        Err(error) => {
            let mut state = lock(state());
            if !state.retry.has_failed() {
                log!(Info, "staying on the CPU: {error}");
            }
            state.retry.fail();
        }
    }
}

struct Joiner;

impl Drop for Joiner {
    fn drop(&mut self) {
        join();
    }
}

extern "C" fn join() {
    let thread = lock(state()).thread.take();
    _ = thread.map(JoinHandle::join);
}
