//! The planes of a 1-D block, which are so short that one look-up codes several.
//!
//! Each table has a row for 0, 1 and 2 coefficients reached. From 3 on the planes are verbatim,
//! since the last coefficient's group test is its bit. The tables are filled as the reference codec
//! would read or write, a bit at a time.
#![forbid(unsafe_code)]

/// The coefficients reached from which no table is needed.
pub const VERBATIM: u32 = 3;
/// The most code that one look-up reads.
pub const READ_BITS: u32 = 9;
/// The most planes that one look-up reads: four have their ends in [`Read::ends`], and one more.
const MOST_PLANES: u32 = 5;
/// The bits that a count of up to [`MOST_PLANES`] takes.
const COUNT_BITS: u32 = 3;

/// Up to [`MOST_PLANES`] planes, as read from the code.
#[derive(Clone, Copy)]
pub struct Read {
    /// Four bits for each, the first lowest.
    pub planes: u32,
    /// Likewise, where each of the first four ends in the code.
    ends: u16,
    /// Their count, and above it the coefficients reached after them.
    state: u8,
    /// The bits of code that they take.
    pub length: u8,
}

impl Read {
    #[inline(always)]
    pub fn count(self) -> u32 {
        u32::from(self.state & ((1 << COUNT_BITS) - 1))
    }

    #[inline(always)]
    pub fn reached(self) -> u32 {
        u32::from(self.state >> COUNT_BITS)
    }

    /// The length of the code of the first `count` planes, at least one.
    #[inline(always)]
    pub fn length_of(self, count: u32) -> u32 {
        let ends = u32::from(self.ends) | u32::from(self.length) << u16::BITS;
        ends >> (4 * (count - 1)) & 0xf
    }

    /// `code` has a one above its bits. With fewer than [`READ_BITS`], the block's
    /// budget ends there.
    const fn new(mut reached: u32, code: u32) -> Self {
        let mut read = Self { planes: 0, ends: 0, state: 0, length: 0 };
        let length = if code > 0 { code.ilog2() } else { 0 };
        // Past the code, zfp takes a group test for a zero, and a run's bit for a one.
        let then_zeros = code & !(1 << length);
        let then_ones = code | u32::MAX << length;
        let mut at = 0;
        let mut count = 0;
        while count < MOST_PLANES && at < length {
            let mut plane = then_zeros >> at & ((1 << reached) - 1);
            at += reached;
            while reached < 4 {
                let test = then_zeros >> at & 1;
                at += 1;
                if test == 0 {
                    break;
                }
                while reached < 3 && then_ones >> at & 1 == 0 {
                    at += 1;
                    reached += 1;
                }
                // The run's one, which the last coefficient leaves out.
                at += (reached < 3) as u32;
                plane |= 1 << reached;
                reached += 1;
            }
            // Unless it is the budget that cuts this plane short, the next look-up reads it.
            if at > length && length == READ_BITS {
                break;
            }
            read.add_plane(count, plane, if at < length { at } else { length });
            count += 1;
            read.state = (count | reached << COUNT_BITS) as u8;
        }
        read
    }

    /// Adds the plane that follows `count` others, and whose code stops at bit `end`.
    const fn add_plane(&mut self, count: u32, plane: u32, end: u32) {
        self.planes |= plane << (4 * count);
        self.length = end as u8;
        // Until more planes come, those after this one end where it does.
        let earlier = self.ends as u32 & ((1 << (4 * count)) - 1);
        self.ends = (earlier | (0x1111 * end) << (4 * count)) as u16;
    }
}

/// Reads at least one plane from `code`, of which `room` bits, at least one, are inside the budget.
#[inline(always)]
pub fn read(reached: u32, code: u64, room: u64) -> Read {
    // A row is indexed by the code with a one above it, which tells its length.
    const ROW: usize = 2 << READ_BITS;
    static TABLE: [[Read; ROW]; VERBATIM as usize] = {
        let mut table = [[Read::new(0, 0); ROW]; _];
        let mut index = 0;
        while index < ROW * VERBATIM as usize {
            table[index / ROW][index % ROW] = Read::new((index / ROW) as u32, (index % ROW) as u32);
            index += 1;
        }
        table
    };
    let top = 1 << room.min(READ_BITS.into());
    TABLE[reached as usize][(code as usize & (top - 1) | top) % ROW]
}

/// The code of two planes.
#[derive(Clone, Copy)]
pub struct Written {
    pub code: u16,
    pub length: u8,
    /// The coefficients reached after them.
    pub reached: u8,
}

impl Written {
    const fn put(&mut self, bit: bool) -> bool {
        self.code |= (bit as u16) << self.length;
        self.length += 1;
        bit
    }

    const fn add_plane(&mut self, plane: u8) {
        self.code |= ((plane & ((1 << self.reached) - 1)) as u16) << self.length;
        self.length += self.reached;
        while self.reached < 4 && self.put(plane >> self.reached != 0) {
            while self.reached < 3 && !self.put(plane >> self.reached & 1 == 1) {
                self.reached += 1;
            }
            self.reached += 1;
        }
    }
}

/// Codes the two planes in `planes`, the first in the low four bits.
#[inline(always)]
pub fn write(reached: u32, planes: u8) -> Written {
    static TABLE: [[Written; 256]; VERBATIM as usize] = {
        let mut table = [[Written { code: 0, length: 0, reached: 0 }; 256]; _];
        let mut index = 0;
        while index < 256 * VERBATIM as usize {
            let entry = &mut table[index / 256][index % 256];
            entry.reached = (index / 256) as u8;
            entry.add_plane(index as u8 & 0xf);
            entry.add_plane(index as u8 >> 4);
            index += 1;
        }
        table
    };
    TABLE[reached as usize][usize::from(planes)]
}
