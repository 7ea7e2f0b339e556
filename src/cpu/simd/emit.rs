//! Writes a block's planes, a whole plane at a step: `parse.rs` in reverse.
#![forbid(unsafe_code)]

use super::isa::Isa;
use super::line;
use super::parse::unit;
use super::word::Word;
use crate::cpu::bits::Writer;
use crate::format::low_bits;

/// How far past its budget [`planes`] may write before it cuts the block back.
pub const OVERSHOOT: u64 = 640;

/// Writes the planes from `first`, all before which are zero, up to `planes`, but nothing past bit `end`.
/// `word` gives the string of planes as [`super::parse::Sink`] takes it. Returns how many planes are surely whole.
#[inline(always)]
pub fn planes<I: Isa, W: Word, const N: usize>(
    isa: I,
    word: impl Fn(usize) -> u64,
    first: u32,
    planes: u32,
    end: u64,
    out: &mut Writer,
) -> u32 {
    let (cells, unit) = (N as u32, unit::<W>(N));
    let step = if N == 4 { 2 } else { 1 };
    let (mut plane, mut reached) = (first.min(planes) / step * step, 0);
    out.put(0, plane);
    while N == 4 && plane + step <= planes && reached < line::VERBATIM && out.position() < end {
        let written = line::write(reached, (word((4 * plane / unit) as usize) >> (4 * plane % unit)) as u8);
        out.put(written.code.into(), written.length.into());
        (plane, reached) = (plane + step, written.reached.into());
    }
    if N == 4 && reached == line::VERBATIM {
        reached = cells;
    }
    while plane < planes && reached < cells && out.position() < end {
        let at = plane * cells;
        reached = if N <= 64 {
            let bits = word((at / unit) as usize) >> (at % unit) & low_bits(cells);
            small_plane::<I, N>(isa, bits, reached, out)
        } else {
            let at = at as usize / 64;
            any_plane::<I, N>(isa, &[word(at), word(at + 1), word(at + 2), word(at + 3)], reached, out)
        };
        plane += 1;
    }

    // Once every coefficient is reached, the planes are stored as they are.
    let mut at = plane * cells;
    let stop = at + u64::from((planes - plane) * cells).min(end.saturating_sub(out.position())) as u32;
    while at < stop {
        let count = (unit - at % unit).min(stop - at);
        out.put(word((at / unit) as usize) >> (at % unit) & u64::MAX >> (64 - count), count);
        at += count;
    }
    if out.position() > end {
        out.cut(end);
        return if reached == 0 { 0 } else { plane.saturating_sub(step) };
    }
    stop / cells
}

/// Writes a plane of at most 64 bits, and returns how many coefficients are reached after it.
#[inline(always)]
fn small_plane<I: Isa, const N: usize>(isa: I, bits: u64, reached: u32, out: &mut Writer) -> u32 {
    let rest = bits >> reached;
    let advance = 64 - rest.leading_zeros();
    if N == 64 && advance > 31 {
        return any_plane::<I, N>(isa, &[bits], reached, out);
    }
    // The last group test is a zero. Neither it nor the one before it is written for the last coefficient.
    let complete = u32::from(reached + advance == N as u32);
    let body = advance + rest.count_ones() - complete;
    let (code, length) = ((isa.add_tests(rest) << 1 | 1) & !(u64::MAX << body), body + 1 - complete);
    let verbatim = bits & !(u64::MAX << reached);
    if N < 64 {
        out.put(verbatim | code << reached, reached + length);
    } else {
        out.put(verbatim, reached);
        out.put(code, length);
    }
    reached + advance
}

/// As [`small_plane`], for any plane.
#[inline(always)]
fn any_plane<I: Isa, const N: usize>(isa: I, words: &[u64], reached: u32, out: &mut Writer) -> u32 {
    let mut now_reached = reached;
    for (index, &word) in words.iter().enumerate() {
        let first = 64 * index as u32;
        let verbatim = reached.saturating_sub(first).min(64);
        out.put(word & low_bits(verbatim), verbatim);
        now_reached = now_reached.max(if word == 0 { 0 } else { first + 64 - word.leading_zeros() });
    }
    out.put((now_reached > reached).into(), 1);
    if now_reached > reached {
        let mut at = reached;
        while at < now_reached - 1 {
            let count = (32 - at % 32).min(now_reached - 1 - at);
            let bits = words[at as usize / 64 % words.len()] >> (at % 64) & !(u64::MAX << count);
            out.put(isa.add_tests(bits), count + bits.count_ones());
            at += count;
        }
        let more = now_reached < N as u32;
        out.put(more.into(), 2 * u32::from(more));
    }
    now_reached
}
