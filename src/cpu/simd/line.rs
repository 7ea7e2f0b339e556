//! The planes of a 1-D block, which are so short that one look-up codes several.
//!
//! Each table has a row for 0, 1 and 2 coefficients reached. From 3 on the planes are verbatim, since the last
//! coefficient's group test is its bit.
#![forbid(unsafe_code)]

/// The coefficients reached from which no table is needed.
pub const VERBATIM: u32 = 3;
/// The most code that one look-up reads.
pub const READ_BITS: u32 = 9;

/// Up to 5 planes, as read from the code.
#[derive(Clone, Copy)]
pub struct Read {
    /// Four bits for each, the first lowest.
    pub planes: u32,
    /// Likewise, where each of the first four ends in the code.
    ends: u16,
    /// Their count, and above it the coefficients reached after them.
    state: u8,
    pub length: u8,
}

impl Read {
    #[inline(always)]
    pub fn count(self) -> u32 {
        u32::from(self.state & 7)
    }

    #[inline(always)]
    pub fn reached(self) -> u32 {
        u32::from(self.state >> 3)
    }

    /// The length of the code of the first `count` planes, at least one.
    #[inline(always)]
    pub fn length_of(self, count: u32) -> u32 {
        (u32::from(self.ends) | u32::from(self.length) << 16) >> (4 * (count - 1)) & 15
    }

    /// `code` has a one above its bits. With fewer than [`READ_BITS`], the block's budget ends there.
    const fn new(mut reached: u32, code: u32) -> Self {
        let mut read = Self { planes: 0, ends: 0, state: 0, length: 0 };
        let (length, mut at, mut count) = (if code > 0 { code.ilog2() } else { 0 }, 0, 0);
        // Past the code, zfp takes a group test for a zero, and a run's bit for a one.
        let (tests, runs) = (code & !(1 << length), code | u32::MAX << length);
        while count < 5 && at < length {
            let mut plane = tests >> at & ((1 << reached) - 1);
            at += reached;
            while reached < 4 {
                at += 1;
                if tests >> (at - 1) & 1 == 0 {
                    break;
                }
                while reached < 3 && runs >> at & 1 == 0 {
                    (at, reached) = (at + 1, reached + 1);
                }
                (plane, at, reached) = (plane | 1 << reached, at + (reached < 3) as u32, reached + 1);
            }
            if at > length && length == READ_BITS {
                break;
            }
            read.length = if at < length { at } else { length } as u8;
            read.ends =
                read.ends & ((1 << (4 * count)) - 1u32) as u16 | ((0x1111 * read.length as u32) << (4 * count)) as u16;
            (read.planes, count) = (read.planes | plane << (4 * count), count + 1);
            read.state = (count | reached << 3) as u8;
        }
        read
    }
}

/// Reads at least one plane from `code`, of which `room` bits, at least one, are inside the budget.
#[inline(always)]
pub fn read(reached: u32, code: u64, room: u64) -> Read {
    const ROW: usize = 2 << READ_BITS;
    static TABLE: [[Read; ROW]; VERBATIM as usize] = {
        let (mut table, mut index) = ([[Read::new(0, 0); ROW]; _], 0);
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
        let (mut table, mut index) = ([[Written { code: 0, length: 0, reached: 0 }; 256]; _], 0);
        while index < 256 * VERBATIM as usize {
            let entry = &mut table[index / 256][index % 256];
            entry.reached = (index / 256) as u8;
            entry.add_plane(index as u8 & 15);
            entry.add_plane(index as u8 >> 4);
            index += 1;
        }
        table
    };
    TABLE[reached as usize][usize::from(planes)]
}
