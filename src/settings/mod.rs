//! The `H5ZFP_*` environment variables, read once per process at first use. `docs/settings.md` describes them.

mod launcher;

use std::sync::atomic::{AtomicU8, Ordering};

use crate::cpu::Level;
use crate::log::{self, Verbosity};
use crate::platform::{Cores, PerProcess};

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

/// A variable's text without the spaces around it, unless that is empty.
fn text(name: &str) -> Option<String> {
    Some(std::env::var_os(name)?.to_string_lossy().trim().to_owned()).filter(|text| !text.is_empty())
}

/// The named choice; the first one by default.
fn choice<T: Copy>(name: &str, choices: &[(&str, T)]) -> T {
    let Some(text) = text(name) else { return choices[0].1 };
    let found = choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(&text));
    if found.is_none() {
        let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
        log::write(format_args!("{name}={text:?} is not one of {}; using {}", names.join(", "), names[0]));
    }
    found.unwrap_or(&choices[0]).1
}

fn number(name: &str, range: std::ops::RangeInclusive<usize>) -> Option<usize> {
    let text = text(name).filter(|text| !text.eq_ignore_ascii_case("auto"))?;
    let number = text.parse().ok().filter(|number| range.contains(number));
    if number.is_none() {
        let (least, most) = range.into_inner();
        log::write(format_args!("{name}={text:?} is not auto or a whole number from {least} to {most}; using auto"));
    }
    number
}
