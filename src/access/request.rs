//! An array as a caller describes it, and its checking.

use crate::Result;
use crate::array::{Access, Array, Axis, Element, PerAxis, Selection, Stream, View, ViewMut};
use crate::engine::memory_of;
use crate::error::refuse;

/// The caller's array.
#[derive(Clone, Debug)]
pub struct RawArray {
    /// Its first element.
    pub address: usize,
    /// `None` for the dataset's own type.
    pub element: Option<Element>,
    /// In elements, one for each axis; `None` for C order.
    pub strides: Option<PerAxis<isize>>,
    /// For an array on a device: the CUDA stream whose work comes first.
    pub stream: Option<Stream>,
    /// A read may return before the array is complete, since that stream will wait for it.
    pub is_queued: bool,
}

impl RawArray {
    /// An array on the host.
    pub fn on_host(address: usize, element: Element, strides: Option<PerAxis<isize>>) -> Self {
        Self { address, element: Some(element), strides, stream: None, is_queued: false }
    }

    /// Whether it is on the host, in C order, and of the dataset's own type.
    pub fn is_plain(&self) -> bool {
        self.element.is_none() && self.strides.is_none() && self.stream.is_none()
    }

    /// The array as the destination of checked `axes`, in a dataset of type `own`. `None` if they
    /// select nothing.
    ///
    /// # Safety
    /// For `'a`, the array has an element for each selected cell, which nothing else uses. Any
    /// stream is live.
    pub unsafe fn destination<'a>(&self, axes: PerAxis<Axis>, own: Element) -> Result<Option<Selection<ViewMut<'a>>>> {
        // SAFETY: the caller vouches for the elements, and that they are apart is checked below.
        let Some(selection) = (unsafe { self.selection::<ViewMut>(axes, own) })? else { return Ok(None) };
        if selection.element().is_float() != own.is_float() {
            let choices = if own.is_float() { "a float type" } else { "an integer type" };
            refuse!("{} data cannot be read as {}; choose {choices}", own.name(), selection.element().name());
        }
        selection.check_apart()?;
        Ok(Some(selection))
    }

    /// As [`Self::destination`], for writing the array to the dataset.
    ///
    /// # Safety
    /// For `'a`, the array has an element for each selected cell, which does not change. Any stream
    /// is live.
    pub unsafe fn source<'a>(&self, axes: PerAxis<Axis>, own: Element) -> Result<Option<Selection<View<'a>>>> {
        // SAFETY: the caller vouches for the elements and the stream.
        let Some(selection) = (unsafe { self.selection::<View>(axes, own) })? else { return Ok(None) };
        if selection.element() != own {
            refuse!(
                "the array holds {} and the dataset {}; convert the array first",
                selection.element().name(),
                own.name()
            );
        }
        Ok(Some(selection))
    }

    /// # Safety
    /// The array meets the terms of [`Selection::new`], and any stream is live.
    unsafe fn selection<V: Access>(&self, axes: PerAxis<Axis>, own: Element) -> Result<Option<Selection<V>>> {
        if axes.iter().any(|axis| axis.count == 0) {
            return Ok(None);
        } else if self.address == 0 {
            refuse!("the array's data pointer is null");
        }
        // SAFETY: the caller vouches for the stream.
        let memory = unsafe { memory_of(self.address, self.stream, !self.is_queued) }?;
        let array = Array {
            memory,
            stream: self.stream.filter(|_| self.is_queued),
            address: self.address,
            element: self.element.unwrap_or(own),
            strides: self.strides.clone(),
        };
        // SAFETY: the caller vouches for the array, whose stream has been waited for or goes with it.
        unsafe { Selection::new(axes, &array) }.map(Some)
    }
}
