//! The cores that this process was given.

use std::ffi::{c_int, c_void};
use std::mem::transmute;

use crate::platform::Library;

/// With any of these set, OpenMP pins the program's threads, and new threads inherit one's core.
const OPENMP_BINDING: [&str; 4] = ["OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"];

/// A set of cores.
#[derive(Clone, Copy)]
pub struct Cores(libc::cpu_set_t);

impl Cores {
    /// The cores that this process was started on, and how many of them its cgroup's quota can
    /// keep busy.
    pub fn of_job() -> (Self, usize) {
        let usable = || std::thread::available_parallelism().map_or(1, usize::from);
        let own = || (Self::of_thread(0), usable());
        if OPENMP_BINDING.iter().all(|name| std::env::var_os(name).is_none()) {
            return own();
        }
        // A thread of our own asks, since asking can start OpenMP, which pins the thread that does.
        let asking = std::thread::Builder::new().spawn(move || {
            Self::of_thread(0).with_openmp_places().confine_this_thread();
            (Self::of_thread(0), usable())
        });
        asking.ok().and_then(|thread| thread.join().ok()).unwrap_or_else(own)
    }

    /// The cores of the nearest ancestor that lacks `variable`. That is the launcher which set it,
    /// however many wrapper scripts lie between.
    pub fn of_launcher(variable: &str) -> Self {
        let entry = format!("{variable}=");
        let has_variable = |process: libc::pid_t| {
            let environment = std::fs::read(format!("/proc/{process}/environ")).unwrap_or_default();
            environment.split(|&byte| byte == 0).any(|found| found.starts_with(entry.as_bytes()))
        };
        let mut ancestor = std::os::unix::process::parent_id() as libc::pid_t;
        while has_variable(ancestor)
            && let Some(parent) = parent_of(ancestor)
        {
            ancestor = parent;
        }
        Self::of_thread(ancestor)
    }

    pub fn count(&self) -> usize {
        // SAFETY: it only reads the set.
        unsafe { libc::CPU_COUNT(&self.0) as usize }
    }

    /// Lets the calling thread run on these cores, and on no others.
    pub fn confine_this_thread(&self) {
        // SAFETY: the size is that of the set. An empty set is refused, and changes nothing.
        unsafe { libc::sched_setaffinity(0, size_of_val(&self.0), &self.0) };
    }

    /// The cores of a thread or a process; 0 is the calling thread. There are none if it is gone.
    fn of_thread(id: libc::pid_t) -> Self {
        // SAFETY: a zeroed set is valid, and the call writes no more than its size.
        unsafe {
            let mut set: libc::cpu_set_t = std::mem::zeroed();
            libc::sched_getaffinity(id, size_of_val(&set), &mut set);
            Self(set)
        }
    }

    /// Adds the cores of OpenMP's places, which it took from the process before it pinned a thread.
    fn with_openmp_places(mut self) -> Self {
        let cores = Library::providing(c"omp_get_place_proc_ids").into_iter().filter_map(|openmp| places(&openmp));
        for core in cores.flatten().filter(|core| (0..libc::CPU_SETSIZE).contains(core)) {
            // SAFETY: the core's number has just been checked against the set's size.
            unsafe { libc::CPU_SET(core as usize, &mut self.0) };
        }
        self
    }
}

/// The cores in all places of one OpenMP runtime.
fn places(openmp: &Library) -> Option<Vec<c_int>> {
    type CountPlaces = unsafe extern "C" fn() -> c_int;
    type CountCores = unsafe extern "C" fn(c_int) -> c_int;
    type ListCores = unsafe extern "C" fn(c_int, *mut c_int);
    // SAFETY: these are the signatures of OpenMP 4.5, and each list has the room that it asks for.
    unsafe {
        let count_places = transmute::<*mut c_void, Option<CountPlaces>>(openmp.symbol(c"omp_get_num_places"))?;
        let count_cores = transmute::<*mut c_void, Option<CountCores>>(openmp.symbol(c"omp_get_place_num_procs"))?;
        let list_cores = transmute::<*mut c_void, Option<ListCores>>(openmp.symbol(c"omp_get_place_proc_ids"))?;
        let mut cores = Vec::new();
        for place in 0..count_places() {
            let first = cores.len();
            cores.resize(first + count_cores(place).max(0) as usize, 0);
            list_cores(place, cores[first..].as_mut_ptr());
        }
        Some(cores)
    }
}

fn parent_of(process: libc::pid_t) -> Option<libc::pid_t> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
    parent.trim().parse().ok().filter(|&parent| parent > 0)
}
