//! One quick pass over a chunk, before it is encoded, finds the extremes of its ordinary cells. They
//! tell whether it has a fill value that nobody declared, and whether a cell may decode to a missing value.

use crate::codec::{Cell, Codec, HUGE_FILL_RATIO_BITS, LEAST_HUGE_FILL, customary_fills, least_risky_magnitude};
use crate::cpu::shares;
use crate::cpu::tight::Copies;
use crate::format::{Header, power_of_two};
use crate::pool;

pub struct Risks {
    /// The bits of the least magnitude that makes a float missing: a huge fill value's, or an infinity's.
    pub ceiling: u64,
    /// The customary fill values that the chunk has.
    pub fills: Vec<u64>,
    pub may_turn_missing: bool,
    /// Set for a tight chunk whose blocks a copy could move.
    pub copies: Option<Copies>,
}

impl Risks {
    /// `values` are the whole chunk's, as HDF5 hands them over.
    pub fn of(codec: &Codec, values: &[u8], threads: usize) -> Self {
        let (header, scalar) = (&codec.header, codec.header.scalar);
        let cells = Cells { codec, values, threads };
        let infinity = if scalar.is_float() { scalar.nearest(f64::INFINITY) } else { u64::MAX };
        let mut risks = Self { ceiling: infinity, fills: Vec::new(), may_turn_missing: false, copies: None };
        let largest_of = |ends: [u64; 2]| scalar.value(ends[0]).abs().max(scalar.value(ends[1]).abs());

        let mut extremes = cells.extremes(risks.ceiling);
        // With a tolerance, the guard finds huge values by the harm that they do.
        while let Some(largest) = extremes.map(largest_of).filter(|&largest| largest >= LEAST_HUGE_FILL)
            && scalar.is_float()
            && header.tolerance().is_none()
        {
            let others = cells.extremes(scalar.nearest(largest));
            if others.is_some_and(|others| largest_of(others) > largest / power_of_two(HUGE_FILL_RATIO_BITS as i32)) {
                break;
            }
            (risks.ceiling, extremes) = (scalar.nearest(largest), others);
        }

        let Some(ends @ [least, most]) = extremes else { return risks };
        let is_there = |&fill: &u64| match scalar.value(fill) {
            0.0.. => fill == most,
            value => value >= scalar.value(least) && value <= scalar.value(most) && cells.contain(fill),
        };
        risks.fills = customary_fills(header).filter(is_there).collect();
        risks.may_turn_missing = match header.tolerance() {
            Some(tolerance) => {
                let reach = scalar.value(least) - tolerance..=scalar.value(most) + tolerance;
                header.hints.missing().iter().any(|&cell| reach.contains(&scalar.value(cell)))
            }
            None => largest_of(ends) >= least_risky_magnitude(header),
        };
        risks.copies = Copies::new(header, values, largest_of(ends));
        risks
    }
}

struct Cells<'a> {
    codec: &'a Codec,
    values: &'a [u8],
    threads: usize,
}

impl Cells<'_> {
    /// The least and the greatest cell that is not missing, where floats are from the `ceiling` up.
    fn extremes(&self, ceiling: u64) -> Option<[u64; 2]> {
        let header = &self.codec.header;
        let found = self.for_each_share(
            #[inline(always)]
            |values| match header.scalar.bits() {
                32 => extremes::<u32>(header, values, ceiling),
                _ => extremes::<u64>(header, values, ceiling),
            },
        );
        let value = |cell: &u64| (header.scalar.value(*cell), header.scalar.signed(*cell));
        let order = |one: &u64, other: &u64| value(one).partial_cmp(&value(other)).expect("NaN is left out");
        let cells = found.into_iter().flatten().flatten();
        Some([cells.clone().min_by(order)?, cells.max_by(order)?])
    }

    fn contain(&self, cell: u64) -> bool {
        let header = &self.codec.header;
        let found = self.for_each_share(
            #[inline(always)]
            |values| match header.scalar.bits() {
                32 => cells_of::<u32>(header, values).fold(false, |any, other| any | (other == cell as u32)),
                _ => cells_of::<u64>(header, values).fold(false, |any, other| any | (other == cell)),
            },
        );
        found.contains(&true)
    }

    fn for_each_share<T: Send>(&self, work: impl Fn(&[u8]) -> T + Sync) -> Vec<T> {
        let count = shares(self.values.len(), self.threads).min(self.threads);
        let shares = self.values.chunks(self.values.len().div_ceil(count).next_multiple_of(size_of::<u64>()));
        pool::map_each(shares.collect(), self.threads, |values| {
            self.codec.level.vectorize(
                #[inline(always)]
                || work(values),
            )
        })
    }
}

#[inline(always)]
fn cells_of<T: Cell>(header: &Header, values: &[u8]) -> impl Iterator<Item = T> {
    let big_endian = header.big_endian;
    let cells = values.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>);
    cells.map(move |cell| if big_endian { cell.swap_bytes() } else { cell })
}

#[inline(always)]
fn extremes<T: Cell>(header: &Header, values: &[u8], ceiling: u64) -> Option<[u64; 2]> {
    let (is_float, ceiling) = (header.scalar.is_float(), T::low_bits(ceiling));
    // An ordinary cell lies strictly between these. The transform needs two free high bits of an integer.
    let too_wide = T::SIGN.into() / 2;
    let [floor, ceiling] = match (is_float, header.hints.unsigned) {
        (true, _) => [ceiling | T::SIGN, ceiling],
        (false, true) => [!T::ZERO, T::low_bits(too_wide)],
        (false, false) => [too_wide.wrapping_neg(), too_wide].map(T::low_bits),
    }
    .map(|cell| cell.rank(is_float));
    // A NaN, or an integer that the guard hides in any case, takes the places of values that are not declared.
    let declared = [0, 1, 2].map(|at| header.hints.missing().get(at).map_or(!T::SIGN, |&cell| T::low_bits(cell)));
    let ranks = || cells_of::<T>(header, values).map(|cell| cell.rank(is_float));
    let declared = declared.map(|cell| cell.rank(is_float));

    let (mut least, mut most) = (!T::ZERO, T::ZERO);
    for rank in ranks() {
        least = least.min(rank);
        most = most.max(rank);
    }
    if least <= floor || most >= ceiling || declared.iter().any(|rank| (least..=most).contains(rank)) {
        (least, most) = (!T::ZERO, T::ZERO);
        // Given the constant, LLVM makes a branch of each choice below, and leaves the loop unvectorised.
        let lowest = std::hint::black_box(T::ZERO);
        for rank in ranks() {
            let is_declared = (rank == declared[0]) | (rank == declared[1]) | (rank == declared[2]);
            let is_missing = is_declared | (rank <= floor) | (rank >= ceiling);
            least = least.min(if is_missing { !lowest } else { rank });
            most = most.max(if is_missing { lowest } else { rank });
        }
    }
    (least <= most).then(|| [least, most].map(|rank| rank.of_rank(is_float).into()))
}
