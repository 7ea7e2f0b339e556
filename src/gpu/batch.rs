//! What the codec kernels are told. These structures mirror `kernels/batch.cuh`, which explains their fields.

use bytemuck::{Pod, Zeroable};

use super::queue::{Slot, THREADS};
use super::{Address, Queue, mirrors};
use crate::array::Window;
use crate::codec::{Codec, fill_exponent};
use crate::format::Header;
use crate::{Error, Result};

/// Kernels count cells and blocks in 31 bits, and add a step to a coordinate.
pub(super) const MOST_CELLS: usize = 1 << 30;

/// Division of numbers below 2^31 by multiplying with a reciprocal, after Granlund and Montgomery.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct Divisor {
    pub value: u32,
    magic: u32,
    shift: u32,
}
mirrors!(Divisor, Divisor);

impl Divisor {
    /// As [`Self::new`], with no division for the usual values: a batch of crops needs thousands.
    #[inline]
    fn small(value: usize) -> Self {
        const KNOWN: [Divisor; 64] = {
            let mut known = [Divisor::new(1); 64];
            let mut at = 0;
            while at < known.len() {
                known[at] = Divisor::new(at + 1);
                at += 1;
            }
            known
        };
        KNOWN.get(value - 1).copied().unwrap_or_else(|| Self::new(value))
    }

    pub const fn new(value: usize) -> Self {
        let (value, shift) = (value as u64, value.next_power_of_two().ilog2());
        Self { value: value as u32, magic: ((((1 << shift) - value) << 32) / value + 1) as u32, shift }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Coding {
    min_bits: u32,
    max_bits: u32,
    max_prec: u32,
    min_exp: i32,
    is_float: u32,
    reversible: u32,
    round_last: u32,
    big_endian: u32,
    pub fixed_bits: u32,
    pub coded_bits: u32,
    size: [u32; 4],
    grid: [u32; 4],
    blocks: u32,
    pub column_words: u32,
    fill_exponent: u32,
    grid_offset: i32,
}
mirrors!(Coding, Coding);

impl Coding {
    /// Shrinks the columns to suit blocks of at most `bits`, so that more threads fit in a multiprocessor.
    pub fn fit_columns(&mut self, header: &Header, bits: u32) {
        self.coded_bits = self.coded_bits.min(bits);
        self.column_words = column_words(header, self.coded_bits);
    }
}

/// A block starts anywhere in 16 bytes. After it come the words that the parser peeks at, or the plane that the emitter
/// writes before it stops.
fn column_words(header: &Header, coded_bits: u32) -> u32 {
    4 * (127 + coded_bits).div_ceil(128) + (2 * header.shape.block_cells() as u32).div_ceil(32).max(4)
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct Task {
    pub stream: Address,
    pub stream_bits: u64,
    pub index: Address,
    pub cells: Address,
    start: [u32; 4],
    count: [u32; 4],
    span: [Divisor; 3],
    box_blocks: u32,
    pub segments: u32,
    pub segment_bits: u32,
}
mirrors!(Task, Task);

impl Task {
    #[inline]
    pub fn new(window: &Window, cells: Address) -> Self {
        let mut task = Self { cells, box_blocks: 1, ..Self::zeroed() };
        for (at, axis) in window.0.iter().enumerate() {
            let span = axis.block_span().len();
            task.start[at] = axis.start as u32;
            task.count[at] = axis.count as u32;
            task.box_blocks *= span as u32;
            if let Some(divisor) = task.span.get_mut(at) {
                *divisor = Divisor::small(span);
            }
        }
        task
    }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct Outcome {
    pub end: u64,
    pub flags: u32,
    pub longest: u32,
}
mirrors!(Outcome, Outcome);

impl Outcome {
    pub const NEEDS_GUARD: u32 = 1;
    pub const NEEDS_CHECK: u32 = 2;
    pub const MAY_TURN_MISSING: u32 = 4;
    pub const NEEDS_CPU: u32 = 8;
    /// With any of these, the chunk's stream is thrown away.
    pub const UNFINISHED: u32 = Self::NEEDS_GUARD | Self::NEEDS_CPU;
}

#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Batch {
    pub coding: Coding,
    pub tasks_address: Address,
    pub outcomes: Address,
    pub offsets: Address,
    pub scratch: Address,
    pub strides: [i64; 4],
    step: [Divisor; 4],
    shares: Divisor,
    pub total_shares: u32,
    rounds: u32,
    pub tasks: u32,
}
mirrors!(Batch, Batch);

/// The name of a module, or of a kernel, for this header's width and rank.
pub(super) fn variant(name: &str, header: &Header) -> String {
    format!("{name}_{}_{}", header.scalar.bits(), header.shape.rank())
}

/// The header's missing values as a kernel takes them, and their count.
pub(super) fn missing_of(header: &Header) -> ([u64; 3], u32) {
    let missing = header.hints.missing();
    (std::array::from_fn(|index| missing.get(index).copied().unwrap_or(0)), missing.len() as u32)
}

impl Queue {
    /// Uploads tasks whose boxes all have the steps of `window`, and makes room for what the kernels find.
    pub(super) fn batch(
        &mut self,
        codec: &Codec,
        tasks: &[Task],
        window: &Window,
        strides: [isize; 4],
    ) -> Result<Batch> {
        let header @ Header { scalar, shape, params, .. } = &codec.header;
        if shape.cells() > MOST_CELLS {
            return Err(Error::Gpu(format!("it takes chunks of at most {MOST_CELLS} values")));
        }
        let (cells, fixed_bits, coded_bits) =
            (shape.block_cells() as u32, header.fixed_block_bits(), header.coded_block_bits());
        let coding = Coding {
            min_bits: params.min_bits,
            max_bits: params.max_bits,
            max_prec: params.max_prec,
            min_exp: params.min_exp,
            is_float: scalar.is_float().into(),
            reversible: params.is_reversible().into(),
            round_last: (codec.round_last && !params.is_reversible()).into(),
            big_endian: header.big_endian.into(),
            fixed_bits: fixed_bits.unwrap_or(0),
            coded_bits,
            size: shape.size().map(|size| size as u32),
            grid: shape.grid().map(|blocks| blocks as u32),
            blocks: shape.blocks() as u32,
            column_words: column_words(header, coded_bits),
            fill_exponent: fill_exponent(header).unwrap_or(0),
            grid_offset: header
                .hints
                .grid_exponent
                .map_or(0, |exponent| (exponent + scalar.exponent_bias() - 1).max(0)),
        };

        // Small blocks are little work, so a thread takes several, as long as that leaves the device full.
        let most_blocks = tasks.iter().map(|task| task.box_blocks).max().unwrap_or(1);
        let spare = most_blocks as usize * tasks.len() / (self.device.multiprocessors as usize * 4096);
        let rounds = (spare as u32).min(most_blocks / THREADS).clamp(1, (64 / cells).max(1));
        let shares = most_blocks.div_ceil(rounds * THREADS);
        Ok(Batch {
            coding,
            tasks_address: self.upload(Slot::Tasks, tasks)?,
            outcomes: self.reserve(Slot::Outcomes, tasks.len() * size_of::<Outcome>())?,
            offsets: 0,
            scratch: 0,
            strides: strides.map(|stride| stride as i64),
            step: [0, 1, 2, 3].map(|axis| Divisor::new(window.0[axis].step.min(shape.size()[axis]))),
            shares: Divisor::new(shares as usize),
            total_shares: shares * tasks.len() as u32,
            rounds,
            tasks: tasks.len() as u32,
        })
    }

    /// Finds each thread its columns, and returns the thread blocks to launch and their dynamic shared memory.
    /// A 4-D block's code needs a column only if it is `encoding`.
    pub(super) fn lay_out(&mut self, header: &Header, batch: &mut Batch, encoding: bool) -> Result<(usize, u32)> {
        let (shares, code_words) = (batch.total_shares as usize, batch.coding.column_words);
        if header.shape.rank() < 4 {
            return Ok((shares, 4 * THREADS * (header.shape.block_cells() as u32 / 4 + code_words)));
        }
        let bytes = (4 * THREADS * (8 * header.scalar.bits() + if encoding { code_words } else { 0 })) as usize;
        // Thread blocks take turns with the scratch memory. Any that had to wait for a place would end far too late.
        let kernel = variant(if encoding { "encode" } else { "decode" }, header);
        let blocks = shares.min(self.device.resident_blocks(&kernel)?);
        batch.scratch = self.reserve(Slot::Scratch, blocks * bytes)?;
        Ok((blocks, 0))
    }
}

#[test]
fn reciprocals_divide_exactly() {
    const MOST: u32 = (1 << 31) - 1;
    let near_powers = (1..31).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]);
    for value in (1..3000).chain(near_powers).chain([MOST / 3, MOST - 1, MOST]) {
        let Divisor { magic, shift, .. } = Divisor::new(value as usize);
        let last = MOST / value * value;
        for dividend in
            [0, 1, value - 1, value, value + 1, last - 1, last, MOST - 1, MOST].map(|dividend| dividend.min(MOST))
        {
            let high = ((u64::from(dividend) * u64::from(magic)) >> 32) as u32;
            assert_eq!((high + dividend) >> shift, dividend / value, "{dividend} / {value}");
        }
    }
}
