//! The caller's array in a direct read or write, on the host or on a device, and copies of plain cells to and from it.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::Result;
use crate::format::Element;
use crate::gpu::{Device, Lane, Move};

/// Where the selected cells of one chunk lie in the array. Its axes are x first.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub counts: [usize; 4],
    /// In elements, from the array's first.
    pub offset: isize,
    pub strides: [isize; 4],
}

impl Place {
    /// The strides of a buffer that holds just these cells.
    pub fn dense_strides(&self) -> [isize; 4] {
        let [x, y, z, _] = self.counts.map(|count| count as isize);
        [1, x, x * y, x * y * z]
    }

    pub fn cells(&self) -> usize {
        self.counts.iter().product()
    }
}

/// Cells in host memory that are not coded.
#[derive(Clone, Copy)]
pub struct Plain<'a> {
    /// From the first cell on.
    pub bytes: &'a [u8],
    pub element: Element,
    pub swapped: bool,
    /// In cells, and not negative.
    pub strides: [isize; 4],
}

#[derive(Clone, Copy)]
pub struct Array {
    pub address: usize,
    pub element: Element,
    pub device: Option<&'static Device>,
}

impl Array {
    /// The address of the element at `offset`, which must not be packed.
    pub fn at(&self, offset: isize) -> usize {
        self.address.wrapping_add_signed(offset * self.element.bytes() as isize)
    }

    /// Stores cells, converting them to the array's type.
    ///
    /// # Safety
    /// `place` lies in the array, and no other thread uses it.
    pub unsafe fn put(&self, from: Plain, place: &Place) -> Result<()> {
        let last: isize = (0..4).map(|axis| (place.counts[axis] as isize - 1) * from.strides[axis]).sum();
        let from = Plain { bytes: &from.bytes[..(last as usize + 1) * from.element.bytes()], ..from };
        let Some(device) = self.device else {
            // SAFETY: as above, and the source has just been checked.
            unsafe { copy_rows((from.bytes.as_ptr(), from.element, from.swapped), from.strides, self, place) };
            return Ok(());
        };
        device.with_lane(|lane| {
            let one =
                Move::new(place.counts, (lane.upload_cells(from.bytes)?, from.strides), (place.offset, place.strides));
            // SAFETY: as above; the source is the lane's own copy.
            unsafe { lane.place(&[one], (from.element, from.swapped), (self.address as u64, self.element)) }
        })
    }

    /// Loads the cells of `place` into `to`, which starts at the first of them, and steps `strides` cells.
    ///
    /// # Safety
    /// `place` lies in the array.
    pub unsafe fn get(&self, place: &Place, to: &mut [u8], strides: [isize; 4]) -> Result<()> {
        let last: isize = (0..4).map(|axis| (place.counts[axis] as isize - 1) * strides[axis]).sum();
        let to = Self {
            address: to[..(last as usize + 1) * self.element.bytes()].as_mut_ptr() as usize,
            device: None,
            ..*self
        };
        let copy = |from: *const u8, from_strides| {
            // SAFETY: the destination has just been checked, and the sources below hold the cells at their strides.
            unsafe {
                copy_rows((from, self.element, false), from_strides, &to, &Place { offset: 0, strides, ..*place })
            }
        };
        let Some(device) = self.device else {
            copy(self.at(place.offset) as *const u8, place.strides);
            return Ok(());
        };
        device.with_lane(|lane: &mut Lane| {
            let bytes = place.cells() * self.element.bytes();
            let (dense, one) = (lane.cells(bytes)?, (self.at(place.offset) as u64, place.strides));
            let one = Move::new(place.counts, one, (0, place.dense_strides()));
            // SAFETY: as above; the destination is the lane's own buffer.
            unsafe { lane.place(&[one], (self.element, false), (dense, self.element)) }?;
            copy(lane.fetch::<u8>(dense, bytes)?.as_ptr(), place.dense_strides());
            Ok(())
        })
    }
}

/// # Safety
/// `from` holds the cells at `strides`, and `place` lies in `to`, on the host.
unsafe fn copy_rows(
    (from, element, swapped): (*const u8, Element, bool),
    strides: [isize; 4],
    to: &Array,
    place: &Place,
) {
    use Element::{BFloat16, Float16, Float32, Float64};
    let [count, ys, zs, ws] = place.counts;
    let is_plain_copy = element == to.element && !swapped && strides[0] == 1 && place.strides[0] == 1;
    for row in 0..ys * zs * ws {
        let along = |strides: [isize; 4]| {
            [row % ys, row / ys % zs, row / ys / zs]
                .iter()
                .zip(&strides[1..])
                .map(|(&at, stride)| at as isize * stride)
                .sum::<isize>()
        };
        let from = from.wrapping_offset(along(strides) * element.bytes() as isize);
        let row = Row {
            from,
            from_step: strides[0],
            swapped,
            to: to.address as *mut u8,
            at: place.offset + along(place.strides),
            to_step: place.strides[0],
            count,
        };
        // SAFETY: as above. The common conversions are spelled out so that each is compiled for its own types.
        unsafe {
            match (element, to.element) {
                _ if is_plain_copy => from.copy_to_nonoverlapping(to.at(row.at) as *mut u8, count * element.bytes()),
                (Float64, Float32) => row.convert(Float64, Float32),
                (Float32, Float16) => row.convert(Float32, Float16),
                (Float32, BFloat16) => row.convert(Float32, BFloat16),
                (from, to) => row.convert(from, to),
            }
        }
    }
}

struct Row {
    from: *const u8,
    from_step: isize,
    swapped: bool,
    to: *mut u8,
    at: isize,
    to_step: isize,
    count: usize,
}

impl Row {
    /// # Safety
    /// Both sides hold `count` elements at their steps.
    #[inline(always)]
    unsafe fn convert(&self, from: Element, to: Element) {
        for index in 0..self.count as isize {
            let (source, at) = (
                self.from.wrapping_offset(index * self.from_step * from.bytes() as isize),
                self.at + index * self.to_step,
            );
            let target = self.to.wrapping_offset(at * to.bytes() as isize);
            // SAFETY: as above. A packed byte may be shared with another thread's row, so it is changed atomically.
            unsafe {
                let value = match from.bits() {
                    64 => source.cast::<u64>().read_unaligned(),
                    32 => source.cast::<u32>().read_unaligned().into(),
                    16 => source.cast::<u16>().read_unaligned().into(),
                    _ => source.read().into(),
                };
                let value =
                    from.convert(if self.swapped { value.swap_bytes() >> (64 - from.bits()) } else { value }, to);
                match (to.bits(), to.packing()) {
                    (_, Some(packing)) => {
                        let (byte, mask, bits) = packing.place(at as usize, value as u8);
                        AtomicU8::from_ptr(self.to.add(byte)).update(Relaxed, Relaxed, |old| old & !mask | bits);
                    }
                    (64, _) => target.cast::<u64>().write_unaligned(value),
                    (32, _) => target.cast::<u32>().write_unaligned(value as u32),
                    (16, _) => target.cast::<u16>().write_unaligned(value as u16),
                    _ => target.write(value as u8),
                }
            }
        }
    }
}
