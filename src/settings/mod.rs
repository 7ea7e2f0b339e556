//! The `H5ZFP_*` environment variables, read once per process at first use. `docs/settings.md` describes them.

mod launcher;
mod variables;

use std::sync::atomic::{AtomicU8, Ordering};

use variables::{choice, number};

use crate::platform::{Cores, Level, PerProcess};

/// Where chunks are coded. The result is the same on all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    /// Whichever has been measured to be faster, and the CPU whenever the GPU fails.
    Auto,
    /// The CPU; CUDA is never touched.
    Cpu,
    /// The GPU. Decoding and direct calls fail if it cannot be used.
    Gpu,
}

const BACKENDS: [(&str, Backend); 3] = [("auto", Backend::Auto), ("cpu", Backend::Cpu), ("gpu", Backend::Gpu)];
static CHOSEN_BACKEND: AtomicU8 = AtomicU8::new(u8::MAX);

/// The backend in force.
pub fn backend() -> Backend {
    BACKENDS
        .get(usize::from(CHOSEN_BACKEND.load(Ordering::Relaxed)))
        .map_or_else(|| settings().backend, |named| named.1)
}

/// Overrides `H5ZFP_BACKEND` from now on.
pub fn set_backend(backend: Backend) {
    CHOSEN_BACKEND.store(backend as u8, Ordering::Relaxed);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verbosity {
    Off,
    Warn,
    Info,
    Debug,
}

pub struct Settings {
    backend: Backend,
    pub log: Verbosity,
    pub threads: usize,
    /// Where our threads may run.
    pub cores: Cores,
    pub device: Option<usize>,
    /// This process's number among the MPI ranks on its node.
    pub local_rank: usize,
    pub level: Level,
    pub round_last: bool,
    pub trailer: bool,
    /// The bytes that a direct read or write may use beside the caller's array.
    pub memory: usize,
}

pub fn settings() -> &'static Settings {
    static SETTINGS: PerProcess<Settings> = PerProcess::new();
    SETTINGS.get(|| {
        let verbosities = [
            ("warn", Verbosity::Warn),
            ("off", Verbosity::Off),
            ("info", Verbosity::Info),
            ("debug", Verbosity::Debug),
        ];
        let levels = Level::ALL.into_iter().filter(|level| level.is_supported()).map(|level| (level.name(), level));
        let (cores, usable) = Cores::of_job();
        Settings {
            backend: choice("H5ZFP_BACKEND", &BACKENDS),
            log: choice("H5ZFP_LOG", &verbosities),
            threads: number("H5ZFP_THREADS", 1..=1024).unwrap_or_else(|| launcher::own_share(&cores, usable)),
            cores,
            device: number("H5ZFP_DEVICE", 0..=1024),
            local_rank: launcher::local_rank(),
            level: choice("H5ZFP_SIMD", &[("auto", Level::best())].into_iter().chain(levels).collect::<Vec<_>>()),
            round_last: choice("H5ZFP_ROUNDING", &[("never", false), ("last", true)]),
            trailer: choice("H5ZFP_TRAILER", &[("on", true), ("off", false)]),
            memory: number("H5ZFP_MEMORY", 16..=1 << 20).unwrap_or(512) << 20,
        }
    })
}
