//! Direct reads and writes. A dataset and a selection become jobs for the engine, which go round
//! HDF5's filter pipeline, many chunks at a time.

mod chunks;
mod plain;
mod read;
mod request;
mod write;

pub use chunks::{ZfpChunks, fill_at};
pub use read::fault_in;
pub use request::{RawArray, check_axes};

use crate::Result;
use crate::array::{Axis, Element, PerAxis};
use crate::engine::ShouldStop;
use crate::error::refuse;
use crate::hdf5::Dataset;

/// A direct read or write. All axes are in HDF5's order.
pub struct Call<'a> {
    pub dataset: &'a Dataset<'a>,
    pub axes: PerAxis<Axis>,
    pub array: RawArray,
    pub should_stop: ShouldStop<'a>,
}

impl Call<'_> {
    /// Reads the selection into the array.
    ///
    /// # Safety
    /// The array has an element for each selected cell, which nothing else uses during the call.
    /// Any stream is live.
    pub unsafe fn read(mut self) -> Result<()> {
        let dataset = self.dataset;
        check_axes(&mut self.axes, &dataset.shape)?;
        let Some(own) = self.own_type()? else {
            // SAFETY: the array is dense and on the host, and the caller vouches for its elements.
            return dataset.read_into(&self.axes, unsafe { &mut *self.opaque_bytes()? });
        };
        // SAFETY: the caller vouches for the array and its stream, and the axes have been checked.
        let Some(selection) = unsafe { self.array.destination(self.axes, own) }? else { return Ok(()) };
        match ZfpChunks::of(dataset)? {
            Some(chunks) => read::read(dataset, &chunks, selection, self.should_stop),
            None => plain::read(dataset, own, selection, self.should_stop),
        }
    }

    /// Writes the array to the selection. The cells in `missing` mean "missing" too, beside those of the header.
    ///
    /// # Safety
    /// The array has an element for each selected cell, and does not change during the call.
    /// Any stream is live.
    pub unsafe fn write(mut self, missing: &[u64]) -> Result<()> {
        let dataset = self.dataset;
        check_axes(&mut self.axes, &dataset.shape)?;
        if !dataset.is_writable()? {
            refuse!("the dataset's file is open for reading only");
        }
        let Some(own) = self.own_type()? else {
            // SAFETY: the array is dense and on the host, and the caller vouches for its elements.
            return dataset.write(&self.axes, unsafe { &*self.opaque_bytes()? });
        };
        // SAFETY: the caller vouches for the array and its stream, and the axes have been checked.
        let Some(selection) = unsafe { self.array.source(self.axes, own) }? else { return Ok(()) };
        match ZfpChunks::of(dataset)? {
            Some(chunks) => write::write(dataset, &chunks.with_missing(missing)?, selection, self.should_stop),
            None => plain::write(dataset, selection, self.should_stop),
        }
    }

    /// `None` if the dataset holds no plain numbers, and is wanted just as it is.
    fn own_type(&self) -> Result<Option<Element>> {
        if self.dataset.element.is_none() && !self.array.is_plain() {
            refuse!(
                "the dataset does not hold plain numbers, so it goes only to and from a dense host array of its own type"
            );
        }
        Ok(self.dataset.element)
    }

    fn opaque_bytes(&self) -> Result<*mut [u8]> {
        let bytes = self.dataset.bytes_of(&self.axes);
        if self.array.address == 0 && bytes > 0 {
            refuse!("the array's data pointer is null");
        }
        Ok(std::ptr::slice_from_raw_parts_mut(self.array.address.max(1) as *mut u8, bytes))
    }
}
