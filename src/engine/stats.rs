//! Counts of the work that each backend has done in this process.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::log::log;
use crate::platform::{PerProcess, at_exit};
use crate::settings::{Verbosity, settings};

/// The work of one backend. Bytes are those of the values, not of their codes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub decoded_chunks: u64,
    pub decoded_bytes: u64,
    pub encoded_chunks: u64,
    pub encoded_bytes: u64,
}

/// The work of this process so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    pub cpu: Counts,
    pub gpu: Counts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    Decode,
    Encode,
}

/// Chunks and bytes, by backend and then direction.
fn counters() -> &'static [[[AtomicU64; 2]; 2]; 2] {
    static COUNTERS: PerProcess<[[[AtomicU64; 2]; 2]; 2]> = PerProcess::new();
    COUNTERS.get(Default::default)
}

/// The intercepted calls, by direction and then by whether they went direct.
fn calls() -> &'static [[AtomicU64; 2]; 2] {
    static CALLS: PerProcess<[[AtomicU64; 2]; 2]> = PerProcess::new();
    CALLS.get(Default::default)
}

/// Counts a program's call of `H5Dread` or `H5Dwrite`, for the totals that are logged at exit.
pub fn count_call(direction: Direction, is_direct: bool) {
    static REPORT: std::sync::Once = std::sync::Once::new();
    if settings().log >= Verbosity::Info {
        REPORT.call_once(|| at_exit(report_calls));
        calls()[direction as usize][usize::from(is_direct)].fetch_add(1, Relaxed);
    }
}

extern "C" fn report_calls() {
    for (name, counts) in ["H5Dread", "H5Dwrite"].into_iter().zip(calls()) {
        let [left, direct] = counts.each_ref().map(|count| count.load(Relaxed));
        log!(Info, "totals: {direct} of {} calls of {name} went direct", left + direct);
    }
}

pub(crate) fn count(on_gpu: bool, direction: Direction, chunks: usize, bytes: usize) {
    static REPORT: std::sync::Once = std::sync::Once::new();
    if settings().log >= Verbosity::Info {
        REPORT.call_once(|| at_exit(report));
    }
    let [chunk_count, byte_count] = &counters()[usize::from(on_gpu)][direction as usize];
    chunk_count.fetch_add(chunks as u64, Relaxed);
    byte_count.fetch_add(bytes as u64, Relaxed);
}

/// The chunks and bytes that each backend has coded in this process.
pub fn stats() -> Stats {
    let [cpu, gpu] = counters().each_ref().map(|backend| {
        let [[decoded_chunks, decoded_bytes], [encoded_chunks, encoded_bytes]] =
            backend.each_ref().map(|pair| pair.each_ref().map(|counter| counter.load(Relaxed)));
        Counts { decoded_chunks, decoded_bytes, encoded_chunks, encoded_bytes }
    });
    Stats { cpu, gpu }
}

extern "C" fn report() {
    let Stats { cpu, gpu } = stats();
    for (name, Counts { decoded_chunks, decoded_bytes, encoded_chunks, encoded_bytes }) in [("CPU", cpu), ("GPU", gpu)]
    {
        log!(
            Info,
            "totals: the {name} decoded {decoded_chunks} chunks ({decoded_bytes} bytes) and encoded {encoded_chunks} \
             ({encoded_bytes} bytes)"
        );
    }
}
