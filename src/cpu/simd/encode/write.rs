//! Appends a group's blocks to the stream. `reference/block.rs` has the table of their heads.

use fearless_simd::prelude::*;

use super::Group;
use crate::Result;
use crate::cpu::bits::{BitBuffer, Bits, Writer};
use crate::cpu::reference::encode_block;
use crate::cpu::simd::emit;
use crate::cpu::simd::isa::Isa;
use crate::cpu::simd::parse::unit;
use crate::cpu::simd::transpose::transpose;
use crate::cpu::simd::word::Word;
use crate::format::{Header, power_of_two};

/// The blocks that are not simply written from their planes.
pub struct Special<'a> {
    /// Those that the reference codec writes.
    pub ruined: u64,
    /// Those whose code is `fill_code`.
    pub repeated: u64,
    pub fill_code: Option<&'a BitBuffer>,
    pub watches_wrapping: bool,
}

impl<I: Isa, W: Word, const N: usize> Group<'_, I, W, N> {
    /// Appends `count` blocks, in at most `room` bits. If it watches for them, it returns the blocks
    /// whose error may reach below zero.
    #[inline(always)]
    pub fn write(&mut self, count: usize, special: Special, room: u64, out: &mut BitBuffer) -> Result<u64> {
        self.isa.vectorize(
            #[inline(always)]
            move || {
                let Special { ruined, repeated, fill_code, watches_wrapping } = special;
                let depth = self.planes.reduce_max().into().max(0) as u32;
                transpose::<I, W, N, true>(&mut self.words, depth);
                let mut least = self.cells[0];
                for &cells in self.cells.iter().filter(|_| watches_wrapping) {
                    least = least.min(cells);
                }
                out.write(
                    room,
                    #[inline(always)]
                    |out| {
                        let mut may_wrap = 0;
                        for lane in 0..count {
                            // The remainder changes nothing, but spares the bounds checks.
                            let lane = lane % W::Vector::<I>::LEN;
                            self.starts[lane] = out.position();
                            if (ruined | repeated) >> lane & 1 == 1 {
                                // There is a fill code only with a guard, and then no block is ruined.
                                out.lend(|out| match fill_code {
                                    Some(code) => out.append(code),
                                    None => encode_block(self.header, None, &self.cells_of(lane), out),
                                });
                                continue;
                            }
                            let whole_planes = self.write_block(lane, out);
                            if watches_wrapping
                                && self.used[lane].bits() != 0
                                && (least[lane].into() as f64) < Self::worst_error(whole_planes)
                            {
                                may_wrap |= 1 << lane;
                            }
                        }
                        may_wrap
                    },
                )
            },
        )
    }

    /// A copy of the code of one of the `count` blocks that have just been written to `out`.
    pub fn code_of(&self, lane: usize, count: usize, out: &BitBuffer) -> Result<BitBuffer> {
        let bits = self.starts[lane]..if lane + 1 < count { self.starts[lane + 1] } else { out.position() };
        let mut code = BitBuffer::default();
        code.write(bits.end - bits.start, |writer| writer.copy(Bits(out.bytes()), bits))?;
        Ok(code)
    }

    /// A bound on the error of integers of which `planes` planes are kept.
    fn worst_error(planes: u32) -> f64 {
        /// More than the low bits that the transform loses can add up to.
        const LOST_BITS: f64 = 16.0;
        // With few planes a large value can also overflow at the top.
        if planes < 2 * Self::RANK as u32 + 4 {
            return f64::INFINITY;
        }
        // The inverse step along each axis grows an error at most fourfold, which makes N in all.
        (power_of_two((W::WIDTH - planes) as i32) + LOST_BITS) * N as f64
    }

    /// Returns how many planes it wrote whole.
    #[inline(always)]
    fn write_block(&self, lane: usize, out: &mut Writer) -> u32 {
        let Header { scalar, params, .. } = self.header;
        let start = out.position();
        let exponent = self.exponents[lane].bits();
        let used = self.used[lane].bits();
        let mut planes = self.planes[lane].bits() as u32;
        let is_unscaled = self.unscaled >> lane & 1 == 1;
        let mut whole_planes = 0;
        if scalar.is_float() && exponent == 0 && !is_unscaled {
            out.put(0, 1);
        } else {
            let mut head = 0;
            let mut head_bits = 0;
            if scalar.is_float() {
                let flag_bits = 1 + u32::from(params.is_reversible());
                let scaled = (1 | exponent << flag_bits, flag_bits + W::FLOAT.exponent_bits());
                (head, head_bits) = std::hint::select_unpredictable(is_unscaled, (0b11, 2), scaled);
            }
            if params.is_reversible() {
                // Low planes that are all zero are left out.
                planes = W::WIDTH.saturating_sub(used.trailing_zeros()).max(1).min(planes);
                head |= u64::from(planes - 1) << head_bits;
                head_bits += W::FLOAT.precision_bits();
            }
            out.put(head, head_bits);

            // Floats are scaled to fill their width, so only integers have many
            // empty planes on top.
            let empty_planes = if scalar.is_float() { 0 } else { used.leading_zeros() - (64 - W::WIDTH) };
            let end = out.position() + u64::from(params.budget(head_bits));
            whole_planes = emit::planes::<I, W, N>(
                self.isa,
                #[inline(always)]
                |index| self.string_word(lane, index),
                empty_planes,
                planes,
                end,
                out,
            );
        }
        out.pad(start + u64::from(params.min_bits));
        whole_planes
    }

    /// Word `index` of a block's string of planes, which may take two of `words`; see [`unit`].
    #[inline(always)]
    fn string_word(&self, lane: usize, index: usize) -> u64 {
        if unit::<W>(N) == W::WIDTH {
            return self.words[index % N][lane].bits();
        }
        self.words[2 * index % N][lane].bits() | self.words[(2 * index + 1) % N][lane].bits() << 32
    }
}
