//! A strided box of cells. It is the only form in which the engine and the backends see an array.
//!
//! A [`Layout`] is plain numbers. A [`View`] or a [`ViewMut`] adds the proof that its cells may be
//! read or written, so the functions that take one are safe. Each is checked against a slice, or
//! is cut from another, or comes from the one `unsafe` constructor, [`Access::new`].

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::num::NonZeroUsize;
use std::ops::Deref;

use super::{Element, Window};

/// Where an array is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    Host,
    /// The CUDA device with this ordinal.
    Device(usize),
}

/// A caller's CUDA stream, by its handle.
pub type Stream = NonZeroUsize;

/// Where each cell of a box lies. Its axes are x first, and it has at least one cell.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub memory: Memory,
    /// For device memory that nobody has waited for: the stream whose queued work comes before ours, and
    /// whose later work comes after it.
    pub stream: Option<Stream>,
    pub element: Element,
    /// Each element's bytes are in the other order than this machine's.
    pub swapped: bool,
    pub base: usize,
    /// In elements, from `base` to the first cell. A packed element has no address of its own.
    pub offset: isize,
    pub counts: [usize; 4],
    /// In elements.
    pub strides: [isize; 4],
}

impl Layout {
    /// Cells that follow each other with no gap, from `base` on.
    pub fn dense(memory: Memory, base: usize, element: Element, counts: [usize; 4]) -> Self {
        let [x, y, z, _] = counts.map(|count| count as isize);
        Self {
            memory,
            stream: None,
            element,
            swapped: false,
            base,
            offset: 0,
            counts,
            strides: [1, x, x * y, x * y * z],
        }
    }

    /// As [`Self::dense`], at the start of a host buffer that must be long enough.
    fn in_buffer(start: usize, bytes: usize, element: Element, counts: [usize; 4]) -> Self {
        let needed = counts.into_iter().try_fold(element.bytes(), usize::checked_mul);
        assert!(needed.is_some_and(|needed| (1..=bytes).contains(&needed)), "the buffer must hold the cells");
        Self::dense(Memory::Host, start, element, counts)
    }

    pub fn cells(&self) -> usize {
        self.counts.iter().product()
    }

    /// The address of the first cell, which must not be packed.
    pub fn first(&self) -> usize {
        self.base.wrapping_add_signed(self.offset * self.element.bytes() as isize)
    }

    /// The size of the slice that the cells fill, if they are on the host and dense.
    fn slice_bytes(&self) -> Option<usize> {
        let dense = Self::dense(self.memory, self.base, self.element, self.counts);
        let is_dense = (0..4).all(|axis| self.counts[axis] == 1 || self.strides[axis] == dense.strides[axis]);
        let is_slice = is_dense && self.memory == Memory::Host && self.element.packing().is_none();
        is_slice.then(|| self.cells() * self.element.bytes())
    }

    pub(crate) fn select(mut self, window: &Window) -> Self {
        assert!(window.fits(self.counts), "the window must lie in the box");
        for (axis, selected) in window.0.iter().enumerate() {
            self.offset += selected.start as isize * self.strides[axis];
            self.strides[axis] *= selected.step.min(self.counts[axis]) as isize;
            self.counts[axis] = selected.count;
        }
        self
    }
}

/// What may be done with a box of cells.
pub trait Access: Deref<Target = Layout> {
    /// # Safety
    /// For the view's lifetime, each cell may be read (for a [`View`]), or has a place of its own
    /// that nothing else uses (for a [`ViewMut`]). On a device, cells are aligned, and no queued
    /// work conflicts with that, but on the layout's live `stream`. Packed cells may share their bytes with other views.
    unsafe fn new(layout: Layout) -> Self;
}

/// Cells that may be read.
#[derive(Clone, Copy, Debug)]
pub struct View<'a>(Layout, PhantomData<&'a [u8]>);

/// Cells that may be written. They are never read, so they need not have been set.
#[derive(Debug)]
pub struct ViewMut<'a>(Layout, PhantomData<&'a mut [u8]>);

impl<'a> View<'a> {
    /// Dense cells at the start of `bytes`.
    pub fn dense(bytes: &'a [u8], element: Element, counts: [usize; 4]) -> Self {
        Self(Layout::in_buffer(bytes.as_ptr() as usize, bytes.len(), element, counts), PhantomData)
    }

    /// One value in every cell.
    pub fn repeat(value: &'a [u8], element: Element, counts: [usize; 4]) -> Self {
        Self(Layout { counts, strides: [0; 4], ..*Self::dense(value, element, [1; 4]) }, PhantomData)
    }

    pub fn swapped(self, swapped: bool) -> Self {
        Self(Layout { swapped, ..self.0 }, PhantomData)
    }

    pub fn select(self, window: &Window) -> Self {
        Self(self.0.select(window), PhantomData)
    }

    /// The bytes from the first cell to the end of the last. The view must be on the host, and dense
    /// or one value repeated.
    pub fn span(&self) -> &'a [u8] {
        let counts = std::array::from_fn(|axis| if self.strides[axis] == 0 { 1 } else { self.counts[axis] });
        Self(Layout { counts, ..self.0 }, PhantomData).as_bytes().expect("a view with no gaps")
    }

    /// The cells' bytes, if they are on the host and dense.
    pub fn as_bytes(&self) -> Option<&'a [u8]> {
        let bytes = self.slice_bytes()?;
        // SAFETY: dense cells fill just these bytes, and a view's cells may be read for `'a`.
        Some(unsafe { std::slice::from_raw_parts(self.first() as _, bytes) })
    }
}

impl<'a> ViewMut<'a> {
    /// Dense cells at the start of `bytes`.
    pub fn dense(bytes: &'a mut [u8], element: Element, counts: [usize; 4]) -> Self {
        Self(Layout::in_buffer(bytes.as_mut_ptr() as usize, bytes.len(), element, counts), PhantomData)
    }

    /// As [`Self::dense`], in memory that has not been set.
    pub fn fresh(bytes: &'a mut [MaybeUninit<u8>], element: Element, counts: [usize; 4]) -> Self {
        Self(Layout::in_buffer(bytes.as_mut_ptr() as usize, bytes.len(), element, counts), PhantomData)
    }

    pub fn select(self, window: &Window) -> Self {
        Self(self.0.select(window), PhantomData)
    }

    /// The cells' memory, if it is on the host and dense. Only bytes that are set may be put there.
    pub(crate) fn as_dense(&mut self) -> Option<&mut [MaybeUninit<u8>]> {
        let bytes = self.slice_bytes()?;
        // SAFETY: dense cells fill just these bytes, which nothing else uses.
        Some(unsafe { std::slice::from_raw_parts_mut(self.first() as _, bytes) })
    }
}

impl Access for View<'_> {
    unsafe fn new(layout: Layout) -> Self {
        Self(layout, PhantomData)
    }
}

impl Access for ViewMut<'_> {
    unsafe fn new(layout: Layout) -> Self {
        Self(layout, PhantomData)
    }
}

impl Deref for View<'_> {
    type Target = Layout;

    fn deref(&self) -> &Layout {
        &self.0
    }
}

impl Deref for ViewMut<'_> {
    type Target = Layout;

    fn deref(&self) -> &Layout {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::array::Axis;

    #[test]
    #[should_panic(expected = "must hold the cells")]
    fn a_size_that_overflows_is_caught() {
        ViewMut::dense(&mut [0; 8], Element::Float32, [1 << 62, 1, 1, 1]);
    }

    #[test]
    #[should_panic(expected = "must lie in the box")]
    fn a_window_that_leaves_its_box_is_caught() {
        let leaving = Axis { start: 1, count: 2, step: usize::MAX };
        let window = Window([leaving, Axis::whole(1), Axis::whole(1), Axis::whole(1)]);
        View::dense(&[0; 8], Element::UInt8, [8, 1, 1, 1]).select(&window);
    }
}
