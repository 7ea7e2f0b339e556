//! Runs a piece of work on the route that `H5ZFP_BACKEND` and the measured costs point to.

use std::sync::Mutex;
use std::time::Instant;

use rustc_hash::FxHashMap;

use super::costs::{Costs, Route};
use super::retry::Retry;
use super::{Direction, warm_up};
use crate::format::Header;
use crate::log::{log, warn_once};
use crate::platform::PerProcess;
use crate::settings::{Backend, Verbosity, backend, settings};
use crate::{Error, Result, lock};

/// One core codes this much in less time than a launch takes, and timing it would add a third.
const SLIGHT_BYTES: usize = 16 << 10;

/// Whether the CPU should do work that has failed so on the GPU. If it should, the user is told.
pub fn gives_way(error: &Error, must_succeed: bool) -> bool {
    let gives_way = matches!(error, Error::Gpu(_)) && (backend() != Backend::Gpu || must_succeed);
    if gives_way {
        warn_once!("carrying on with the CPU: {error}");
    }
    gives_way
}

/// Work to be routed.
pub struct Work<'a> {
    pub header: &'a Header,
    pub direction: Direction,
    /// The decoded size of its chunks.
    pub bytes: usize,
    /// The threads that it could use.
    pub threads: usize,
    /// Whether `H5ZFP_BACKEND=gpu` gives way to the CPU rather than fail.
    pub must_succeed: bool,
}

/// Work of one kind costs about the same per byte.
#[derive(PartialEq, Eq, Hash)]
struct Kind {
    direction: Direction,
    width_and_rank: (u32, usize),
    size_classes: [u32; 3],
    reversible: bool,
    threaded: bool,
}

#[derive(Default)]
struct History {
    costs: Costs,
    gpu: Retry,
    announced: Option<Route>,
}

impl Work<'_> {
    fn with_history<T>(&self, action: impl FnOnce(&mut History) -> T) -> T {
        static HISTORIES: PerProcess<Mutex<FxHashMap<Kind, History>>> = PerProcess::new();
        let header = self.header;
        let sizes = [self.bytes, header.chunk_bytes(), header.fixed_block_bits().unwrap_or(0) as usize];
        let kind = Kind {
            direction: self.direction,
            width_and_rank: (header.scalar.bits(), header.shape.rank()),
            size_classes: sizes.map(usize::leading_zeros),
            reversible: header.params.is_reversible(),
            threaded: self.threads > 1,
        };
        action(lock(HISTORIES.get(Mutex::default)).entry(kind).or_default())
    }

    /// Calls `run` with a route, and again with one on the CPU if the GPU fails and may be done without.
    pub fn route<T>(&self, mut run: impl FnMut(Route) -> Result<T>) -> Result<T> {
        let backend = backend();
        let is_slight = self.bytes < SLIGHT_BYTES && self.threads == 1;
        if is_slight && backend != Backend::Gpu && settings().log < Verbosity::Info {
            return run(Route::Core);
        }
        let cpu: &[Route] = if self.threads > 1 { &[Route::Cores, Route::Core] } else { &[Route::Core] };
        let gpu_is_ready = backend == Backend::Auto && warm_up::is_ready(self.header, self.direction);
        let mut has_failed = false;
        loop {
            let (route, open) = self.with_history(|history| {
                let may_try_gpu = !has_failed && history.gpu.is_due();
                let open = match backend {
                    Backend::Gpu if may_try_gpu || !self.must_succeed => vec![Route::Gpu],
                    _ if gpu_is_ready && may_try_gpu => [cpu, &[Route::Gpu]].concat(),
                    _ => cpu.to_vec(),
                };
                (history.costs.choose(&open, self.bytes, self.threads), open)
            });
            let start = Instant::now();
            match run(route) {
                Err(error) if route == Route::Gpu && gives_way(&error, self.must_succeed) => {
                    self.with_history(|history| history.gpu.fail());
                    has_failed = true;
                }
                result => return result.inspect(|_| self.record(route, &open, start.elapsed().as_secs_f64(), backend)),
            }
        }
    }

    fn record(&self, route: Route, open: &[Route], seconds: f64, backend: Backend) {
        log!(
            Debug,
            "{:?} of {} bytes on {} took {:.0} us",
            self.direction,
            self.bytes,
            self.name(route),
            seconds * 1e6
        );
        if route != Route::Gpu && backend == Backend::Auto {
            warm_up::add_cpu_work(seconds);
        }
        self.with_history(|History { costs, gpu, announced }| {
            if route == Route::Gpu {
                gpu.succeed();
            }
            costs.record(route, seconds / self.bytes as f64);
            let best = costs.best(open).map(|best| best.0);
            if let Some(best) = best.filter(|_| best != *announced && (announced.is_none() || !costs.on_trial())) {
                *announced = Some(best);
                let speed = |&route: &Route| match costs.estimate(route) {
                    Some(cost) => format!("{} {:.2} GB/s", self.name(route), 1e-9 / cost),
                    None => format!("{} not tried yet", self.name(route)),
                };
                let (direction, name, speeds) = (self.direction, self.name(best), open.iter().map(speed));
                log!(
                    Info,
                    "{direction:?} of {} bytes at a time goes to {name} (backend {backend:?}; {})",
                    self.bytes,
                    speeds.collect::<Vec<_>>().join(", ")
                );
            }
        });
    }

    fn name(&self, route: Route) -> String {
        match route {
            Route::Core => "one core".into(),
            Route::Cores => format!("{} cores", self.threads),
            Route::Gpu => "the GPU".into(),
        }
    }
}
