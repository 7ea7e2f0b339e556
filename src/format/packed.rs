//! Integers of 1, 2 or 4 bits, packed into bytes from the low bit up.

/// The width of a packed integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packing(u8);

impl Packing {
    pub const ALL: [Self; 3] = [Self(1), Self(2), Self(4)];

    /// The narrowest packing that tells `count` values apart.
    pub fn holding(count: usize) -> Option<Self> {
        Self::ALL.into_iter().find(|packing| count <= packing.values())
    }

    pub const fn bits(self) -> usize {
        self.0 as usize
    }

    /// How many different values an item can have.
    pub const fn values(self) -> usize {
        1 << self.0
    }

    /// The bytes that `count` items take.
    pub const fn bytes(self, count: usize) -> usize {
        (count * self.bits()).div_ceil(8)
    }

    /// Where item `index` goes with `value` in it: its byte, its bits in that byte, and their new content.
    #[inline]
    pub const fn place(self, index: usize, value: u8) -> (usize, u8, u8) {
        let (byte, shift) = (index * self.bits() / 8, index * self.bits() % 8);
        let mask = (self.values() as u8 - 1) << shift;
        (byte, mask, value << shift & mask)
    }

    /// Item `index`, if `bytes` reach that far.
    #[inline]
    pub fn get(self, bytes: &[u8], index: usize) -> Option<u8> {
        let (byte, mask, _) = self.place(index, 0);
        Some((bytes.get(byte)? & mask) >> mask.trailing_zeros())
    }

    pub fn pack(self, items: &[u8]) -> Vec<u8> {
        let mut bytes = vec![0; self.bytes(items.len())];
        for (index, &item) in items.iter().enumerate() {
            let (byte, _, bits) = self.place(index, item);
            bytes[byte] |= bits;
        }
        bytes
    }
}
