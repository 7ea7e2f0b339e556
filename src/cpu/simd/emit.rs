//! Writes a block's planes, a whole plane at a step: [`super::parse`] in reverse.
//!
//! After the verbatim bits comes a group test (t), and then the coefficients' bits up to the
//! plane's last one, with a test after each one-bit. Every test but the last is a one, so doubling
//! the one-bits puts them in:
//!
//! ```text
//! plane    0 1 1        0 0 1   0 1        3 coefficients were reached before, and 8 are after
//! code     0 1 1      1 0 0 1 1 0 1 0      in stream order
//!          verbatim   t       t     t
//! ```
//!
//! The budget is looked at only between planes, and what goes past it is cut off at the end.
#![forbid(unsafe_code)]

use super::isa::Isa;
use super::line;
use super::parse::unit;
use super::word::Word;
use crate::cpu::bits::Writer;
use crate::format::low_bits;

/// How far past its budget [`planes`] may write before it cuts the block back: the longest plane,
/// with a bit and a test for each of 256 coefficients, and two words to spare.
pub const OVERSHOOT: u64 = 2 * 256 + 2 * 64;

/// The most coefficients whose bits, with a test before them and one after each, surely fit a word.
const MOST_AT_ONCE: u32 = (64 - 1) / 2;

/// Writes `planes` planes, of which those before `first` are zero, but nothing past bit `end`.
/// Returns how many are surely whole. `word` gives their string as [`super::parse::Sink`] takes it.
#[inline(always)]
pub fn planes<I: Isa, W: Word, const N: usize>(
    isa: I,
    word: impl Fn(usize) -> u64,
    first: u32,
    planes: u32,
    end: u64,
    out: &mut Writer,
) -> u32 {
    let cells = N as u32;
    let unit = unit::<W>(N);
    // A 1-D block's planes are written in pairs, by a table.
    let step = if N == 4 { 2 } else { 1 };

    // Until a coefficient is reached, a plane is a single zero.
    let mut plane = first.min(planes) / step * step;
    let mut reached = 0;
    out.put(0, plane);

    while N == 4 && plane + step <= planes && reached < line::VERBATIM && out.position() < end {
        let pair = word((4 * plane / unit) as usize) >> (4 * plane % unit);
        let written = line::write(reached, pair as u8);
        out.put(written.code.into(), written.length.into());
        plane += step;
        reached = written.reached.into();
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
            let words = [word(at), word(at + 1), word(at + 2), word(at + 3)];
            any_plane::<I, N>(isa, &words, reached, out)
        };
        plane += 1;
    }

    // Once every coefficient is reached, the planes are stored as they are.
    let mut at = plane * cells;
    let uncut = u64::from((planes - plane) * cells);
    let stop = at + uncut.min(end.saturating_sub(out.position())) as u32;
    while at < stop {
        let count = (unit - at % unit).min(stop - at);
        let bits = word((at / unit) as usize) >> (at % unit);
        out.put(bits & u64::MAX >> (64 - count), count);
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
    if N == 64 && advance > MOST_AT_ONCE {
        return any_plane::<I, N>(isa, &[bits], reached, out);
    }
    // The body is all but the closing test, which is a zero. A plane that gets to the last
    // coefficient has neither that test nor that coefficient's bit.
    let reaches_last = u32::from(reached + advance == N as u32);
    let body = advance + rest.count_ones() - reaches_last;
    let code = (isa.add_tests(rest) << 1 | 1) & !(u64::MAX << body);
    let length = body + 1 - reaches_last;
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
        let past_last_one = if word == 0 { 0 } else { first + 64 - word.leading_zeros() };
        now_reached = now_reached.max(past_last_one);
    }

    out.put((now_reached > reached).into(), 1);
    if now_reached > reached {
        // All bits before the last one go out half a word at a time, which leaves
        // room for their tests.
        let mut at = reached;
        while at < now_reached - 1 {
            let count = (32 - at % 32).min(now_reached - 1 - at);
            let bits = words[at as usize / 64 % words.len()] >> (at % 64) & !(u64::MAX << count);
            out.put(isa.add_tests(bits), count + bits.count_ones());
            at += count;
        }
        // Then that one and the closing zero, unless it is the last coefficient's.
        let has_more = now_reached < N as u32;
        out.put(has_more.into(), 2 * u32::from(has_more));
    }
    now_reached
}
