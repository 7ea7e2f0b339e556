//! Living in a process that may fork or exit at any time.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, Ordering};

use once_cell::sync::OnceCell;

/// The forks that lie between the process which first asked and this one.
/// Unlike the process id, it costs no system call.
pub fn generation() -> u32 {
    static FORKS: AtomicU32 = AtomicU32::new(0);
    static IS_COUNTING: AtomicBool = AtomicBool::new(false);
    extern "C" fn count_fork() {
        FORKS.fetch_add(1, Ordering::Relaxed);
    }
    // Threads that race here each add a handler, which does no harm. A lock could be inherited held.
    if !IS_COUNTING.load(Ordering::Acquire) {
        // SAFETY: the handler only adds to an atomic, and the library is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(count_fork)) };
        IS_COUNTING.store(true, Ordering::Release);
    }
    FORKS.load(Ordering::Relaxed)
}

/// A value that each process makes for itself, and never drops.
///
/// A forked child inherits its parent's memory but not its threads, so it must not touch their
/// pools or locks.
pub struct PerProcess<T: 'static>(AtomicPtr<Owned<T>>);

struct Owned<T: 'static> {
    generation: u32,
    value: OnceCell<T>,
    /// That of the process which this one was forked from.
    parents: Option<&'static T>,
}

impl<T: Send + Sync> PerProcess<T> {
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    pub fn get(&'static self, make: impl FnOnce() -> T) -> &'static T {
        self.get_or_inherit(|_| make())
    }

    /// As [`Self::get`]. In a forked child, `make` sees the parent's value, whose locks it must not wait for.
    pub fn get_or_inherit(&'static self, make: impl FnOnce(Option<&T>) -> T) -> &'static T {
        let generation = generation();
        loop {
            let seen = self.0.load(Ordering::Acquire);
            // SAFETY: the pointer is null or was leaked below, and is never freed.
            match unsafe { seen.as_ref() } {
                Some(own) if own.generation == generation => return own.value.get_or_init(|| make(own.parents)),
                other => {
                    let parents = other.and_then(|other| other.value.get());
                    let fresh = Box::leak(Box::new(Owned { generation, value: OnceCell::new(), parents }));
                    _ = self.0.compare_exchange(seen, fresh, Ordering::AcqRel, Ordering::Acquire);
                }
            }
        }
    }
}

/// Writes a line to standard error in one call. Rust's own handle has a lock, which a forked child may
/// inherit held.
pub fn say(message: std::fmt::Arguments) {
    let text = format!("h5zfp: {message}\n");
    // SAFETY: the pointer and length are those of `text`.
    unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) };
}

/// Runs `function` when the process exits.
pub fn at_exit(function: extern "C" fn()) {
    // SAFETY: the library is never unloaded (see src/capi/build.rs), so the function outlives the process.
    unsafe { libc::atexit(function) };
}
