//! Copies between two boxes on the host, converting each cell. `kernels/cells.cuh` does the same.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use super::{Element, Layout, Memory, View, ViewMut};

/// Both boxes must be on the host, and have the same counts.
pub fn copy(from: &View, to: &mut ViewMut) {
    use Element::{BFloat16, Float16, Float32, Float64};
    assert!(from.memory == Memory::Host && to.memory == Memory::Host && from.counts == to.counts);
    assert!(from.element.packing().is_none() && !to.swapped);
    let [count, ys, zs, ws] = to.counts;
    let is_verbatim = from.element == to.element && !from.swapped && from.strides[0] == 1 && to.strides[0] == 1;
    for number in 0..ys * zs * ws {
        let place = [number % ys, number / ys % zs, number / ys / zs];
        let row = Row { from: row_of(from, place), to: row_of(to, place), swapped: from.swapped, count };
        // SAFETY: the row lies in both views, whose cells may be read and written, and so cannot
        // overlap. The common conversions are spelled out so that each is compiled for its types.
        unsafe {
            match (from.element, to.element) {
                (element, _) if is_verbatim => row.copy(element),
                (Float64, Float32) => row.convert(Float64, Float32),
                (Float32, Float16) => row.convert(Float32, Float16),
                (Float32, BFloat16) => row.convert(Float32, BFloat16),
                (from, to) => row.convert(from, to),
            }
        }
    }
}

/// One side of a row: cell `i` is element `offset + i * step` from `base`.
#[derive(Clone, Copy)]
struct Side {
    base: *mut u8,
    offset: isize,
    step: isize,
}

impl Side {
    #[inline(always)]
    fn element(&self, cell: usize) -> isize {
        self.offset + cell as isize * self.step
    }

    #[inline(always)]
    fn address(&self, cell: usize, element: Element) -> *mut u8 {
        self.base.wrapping_offset(self.element(cell) * element.bytes() as isize)
    }
}

fn row_of(layout: &Layout, [y, z, w]: [usize; 3]) -> Side {
    let [step, dy, dz, dw] = layout.strides;
    let offset = layout.offset + y as isize * dy + z as isize * dz + w as isize * dw;
    Side { base: layout.base as *mut u8, offset, step }
}

struct Row {
    from: Side,
    to: Side,
    swapped: bool,
    count: usize,
}

impl Row {
    /// # Safety
    /// Both sides hold `count` such elements, with steps of 1.
    unsafe fn copy(&self, element: Element) {
        let (from, to) = (self.from.address(0, element), self.to.address(0, element));
        // SAFETY: the caller vouches for that many bytes on each side.
        unsafe { from.copy_to_nonoverlapping(to, self.count * element.bytes()) }
    }

    /// # Safety
    /// Each side holds `count` elements of its type.
    #[inline(always)]
    unsafe fn convert(&self, from: Element, to: Element) {
        for cell in 0..self.count {
            let (source, target) = (self.from.address(cell, from), self.to.address(cell, to));
            // SAFETY: the caller vouches for an element at each address. A packed byte may be shared
            // with another thread's row, so it is changed atomically.
            unsafe {
                let stored = match from.bits() {
                    64 => source.cast::<u64>().read_unaligned(),
                    32 => source.cast::<u32>().read_unaligned().into(),
                    16 => source.cast::<u16>().read_unaligned().into(),
                    _ => source.read().into(),
                };
                let native = if self.swapped { stored.swap_bytes() >> (64 - from.bits()) } else { stored };
                let value = from.convert(native, to);
                match (to.bits(), to.packing()) {
                    (_, Some(packing)) => {
                        let (byte, mask, bits) = packing.place(self.to.element(cell) as usize, value as u8);
                        AtomicU8::from_ptr(self.to.base.add(byte)).update(Relaxed, Relaxed, |old| old & !mask | bits);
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
