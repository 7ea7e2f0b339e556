//! Direct reads and writes: a selection is cut into chunks, which go round HDF5's filter pipeline, many at a time.

mod chunks;
#[cfg(feature = "hdf5")]
pub(crate) mod metno;
mod pipeline;
mod plain;
mod read;
mod tiles;
mod write;

use crate::engine::Array;
use crate::error::refuse;
use crate::format::{Axis, Element};
use crate::gpu::Device;
use crate::hdf5::{Api, Dataset, Hid};
use crate::settings::{Backend, backend};
use crate::{Error, Result};
use chunks::ZfpChunks;
use tiles::Selection;

/// A direct read or write. All axes are in HDF5's order.
pub struct Call<'a> {
    pub api: &'a Api,
    pub dataset: Hid,
    /// Gives the selection, from the dataset's shape.
    pub select: &'a dyn Fn(&[usize]) -> Result<Vec<Axis>>,
    /// The array's first element.
    pub address: usize,
    /// `None` for the dataset's own type.
    pub element: Option<Element>,
    /// For an array on a device: the CUDA stream whose work comes first.
    pub stream: Option<usize>,
    /// Gives the array's strides in elements, from the rank; `None` for C order.
    pub strides: &'a dyn Fn(usize) -> Option<Vec<isize>>,
    /// Asked between batches, on the calling thread.
    pub should_stop: &'a dyn Fn() -> bool,
}

/// A call that has been checked.
struct Job<'a> {
    dataset: &'a Dataset<'a>,
    selection: Selection,
    /// The dataset's type.
    element: Element,
    array: Array,
    should_stop: &'a dyn Fn() -> bool,
}

impl Job<'_> {
    fn may_go_on(&self) -> Result<()> {
        if (self.should_stop)() { Err(Error::Interrupted) } else { Ok(()) }
    }
}

impl Call<'_> {
    /// Reads the selection into the array.
    ///
    /// # Safety
    /// The array has a place of its own for each selected cell, which nothing else uses during the call.
    pub unsafe fn read(&self) -> Result<()> {
        let dataset = Dataset::open(self.api, self.dataset)?;
        let selection = self.selection(&dataset)?;
        if self.is_opaque(&dataset) {
            // SAFETY: as above, and the array is dense.
            return dataset.read_into(&selection, unsafe { &mut *self.bytes(&dataset, &selection) });
        }
        let Some(job) = self.job(&dataset, selection)? else { return Ok(()) };
        if job.array.element.is_float() != job.element.is_float() {
            let choices = if job.element.is_float() { "a float type" } else { "an integer type" };
            refuse!("{} data cannot be read as {}; choose {choices}", job.element.name(), job.array.element.name());
        } else if job.selection.overlaps()? {
            refuse!("the array's items overlap in memory, as in a sliding window; read into an ordinary array");
        }
        // SAFETY: as above.
        unsafe { ZfpChunks::of(&job)?.map_or_else(|| plain::read(&job), |chunks| read::read(&job, &chunks)) }
    }

    /// Writes the array to the selection.
    ///
    /// # Safety
    /// The array has an element for each selected cell, and does not change during the call.
    pub unsafe fn write(&self) -> Result<()> {
        let dataset = Dataset::open(self.api, self.dataset)?;
        let selection = self.selection(&dataset)?;
        if !dataset.is_writable()? {
            refuse!("the dataset's file is open for reading only");
        } else if self.is_opaque(&dataset) {
            // SAFETY: as above, and the array is dense.
            return dataset.write(&selection, unsafe { &*self.bytes(&dataset, &selection) });
        }
        let Some(job) = self.job(&dataset, selection)? else { return Ok(()) };
        if job.array.element != job.element {
            refuse!(
                "the array holds {} and the dataset {}; convert the array first",
                job.array.element.name(),
                job.element.name()
            );
        }
        // SAFETY: as above.
        unsafe { ZfpChunks::of(&job)?.map_or_else(|| plain::write(&job), |chunks| write::write(&job, &chunks)) }
    }

    fn selection(&self, dataset: &Dataset) -> Result<Vec<Axis>> {
        let selection = (self.select)(&dataset.shape)?;
        for (index, (&Axis { start, count, step }, &size)) in selection.iter().zip(&dataset.shape).enumerate() {
            if step == 0 {
                refuse!("the selection's step along axis {index} is 0; give 1 or more");
            } else if count > 0 && (count - 1).saturating_mul(step).saturating_add(start) >= size {
                refuse!(
                    "the selection takes {count} cells, {step} apart, from {start} along axis {index}, which has {size}"
                );
            }
        }
        if self.address == 0 && selection.iter().all(|axis| axis.count > 0) {
            refuse!("the array's data pointer is null");
        }
        // A step that is never taken may be anything, and must not overflow.
        Ok(selection.into_iter().map(|axis| if axis.count > 1 { axis } else { Axis { step: 1, ..axis } }).collect())
    }

    /// Whether the dataset holds no plain numbers, and is wanted just as it is.
    fn is_opaque(&self, dataset: &Dataset) -> bool {
        dataset.element.is_none()
            && self.element.is_none()
            && self.stream.is_none()
            && (self.strides)(dataset.shape.len()).is_none()
    }

    fn bytes(&self, dataset: &Dataset, selection: &[Axis]) -> *mut [u8] {
        std::ptr::slice_from_raw_parts_mut(self.address.max(1) as *mut u8, dataset.bytes_of(selection))
    }

    /// `None` if nothing is selected.
    fn job<'a>(&'a self, dataset: &'a Dataset, axes: Vec<Axis>) -> Result<Option<Job<'a>>> {
        let Some(own) = dataset.element else {
            refuse!(
                "the dataset does not hold plain numbers, so it goes only to and from a dense host array of its own type"
            );
        };
        let element = self.element.unwrap_or(own);
        let selection = Selection::new(axes, (self.strides)(dataset.shape.len()), element);
        if selection.cells() == 0 {
            return Ok(None);
        } else if element.packing().is_some() && selection.strides.iter().any(|&stride| stride < 0) {
            refuse!("an array of {} cannot have negative strides", element.name());
        }
        let device = self.stream.map(|stream| {
            if !self.address.is_multiple_of(element.bytes()) {
                refuse!("the device array is not aligned for {}", element.name());
            }
            let device = Device::holding(self.address as u64)?;
            // SAFETY: the stream is the caller's.
            device.with_lane(|lane| unsafe { lane.wait_for(stream) }).map(|()| device)
        });
        let array = Array { address: self.address, element, device: device.transpose()? };
        if array.device.is_none() && backend() == Backend::Gpu {
            Device::chosen()?;
        }
        Ok(Some(Job { dataset, selection, element: own, array, should_stop: self.should_stop }))
    }
}
