//! The filter and the direct calls for `hdf5-metno` datasets and `ndarray` arrays.

use std::fmt::Display;
use std::sync::LazyLock;

use hdf5_metno::sync::sync;
use hdf5_metno::{Dataset, DatasetBuilder, Hyperslab, Selection, SliceOrIndex};
use ndarray::{ArrayD, ArrayView2, ArrayViewD, ArrayViewMutD};

use crate::access::{self, Call, Picks, RawArray, Whence};
use crate::array::{Axis, Element, PerAxis};
use crate::engine::ShouldStop;
use crate::error::refuse;
use crate::error::shielded;
use crate::format::{FILTER_ID, Mode, Options, Request};
use crate::gpu::Device;
use crate::hdf5::{self, Api};
use crate::platform::StandardFloats;
use crate::{Error, Result};

static API: LazyLock<Api> = LazyLock::new(|| Api::containing(hdf5_sys::h5::H5open as *const () as usize));

/// A type that direct calls can read into or write from.
pub trait Value: Copy + Default + private::Sealed {}

mod private {
    pub trait Sealed {
        const ELEMENT: super::Element;
    }
}

macro_rules! values {
    ($($value:ty => $element:ident),*) => {$(
        impl Value for $value {}
        impl private::Sealed for $value {
            const ELEMENT: Element = Element::$element;
        }
    )*};
}
values!(f32 => Float32, f64 => Float64, i8 => Int8, u8 => UInt8, i16 => Int16, u16 => UInt16);
values!(i32 => Int32, u32 => UInt32, i64 => Int64, u64 => UInt64);

/// Makes the filter known to HDF5, in place of any other with its id.
pub fn register() -> Result<()> {
    sync(|| API.register())
}

/// Registers the filter, and adds it to a dataset that is being built.
pub fn with_zfp(builder: DatasetBuilder, mode: Mode) -> Result<DatasetBuilder> {
    with_zfp_options(builder, mode, Options::default())
}

/// As [`with_zfp`], with options such as tight accuracy.
pub fn with_zfp_options(builder: DatasetBuilder, mode: Mode, options: Options) -> Result<DatasetBuilder> {
    register().map(|()| builder.add_filter(FILTER_ID, &Request::pack(Some(mode), options, None)))
}

/// Reads a selection, such as `..` or `(10..200, .., 3)`, on all cores or the GPU. Floats are rounded to `T`, and
/// integers saturate.
pub fn read<T: Value>(dataset: &Dataset, selection: impl TryInto<Selection, Error: Display>) -> Result<ArrayD<T>> {
    let selection: Selection = selection.try_into().map_err(refused)?;
    let mut array = ArrayD::default(selection.out_shape(dataset.shape()).map_err(refused)?);
    read_into(dataset, selection, array.view_mut()).map(|()| array)
}

/// As [`read`], into an array of the selection's shape.
pub fn read_into<T: Value>(
    dataset: &Dataset,
    selection: impl TryInto<Selection, Error: Display>,
    mut array: ArrayViewMutD<T>,
) -> Result<()> {
    let address = array.as_mut_ptr() as usize;
    // SAFETY: the array is ours alone, and `call` checks its shape.
    call(dataset, selection.try_into().map_err(refused)?, address, &array.view(), |call| unsafe { call.read() })
}

/// Writes an array of the dataset's type, and of the selection's shape, as the filter would store it.
pub fn write<T: Value>(
    dataset: &Dataset,
    selection: impl TryInto<Selection, Error: Display>,
    array: ArrayViewD<T>,
) -> Result<()> {
    // SAFETY: the array is borrowed, and `call` checks its shape.
    call(dataset, selection.try_into().map_err(refused)?, array.as_ptr() as usize, &array, |call| unsafe {
        call.write(&[])
    })
}

/// Many small reads of a ZFP dataset in a read-only file.
///
/// It lists the chunks once, and then needs neither HDF5 nor its lock. It outlives the file's
/// handle, and any number of threads may share it. A read fails if the file has changed since.
pub struct Reader(access::Reader);

impl Reader {
    /// Lists the dataset's chunks. Its filters must be ZFP alone, or ZFP and then fletcher32. So must those of
    /// a virtual dataset's sources.
    pub fn new(dataset: &Dataset) -> Result<Self> {
        with_opened(dataset, access::Reader::open).map(Self)
    }

    /// Joins another dataset to the end of the first axis. Its type and other axes must be the same.
    pub fn append(&mut self, dataset: &Dataset) -> Result<()> {
        with_opened(dataset, |dataset| self.0.append(dataset, &Whence::Named))
    }

    /// Loads the compressed chunks into the host's memory.
    pub fn keep_on_host(&mut self) -> Result<()> {
        shielded(|| self.0.keep(None, &mut |_, _| Ok(())))
    }

    /// Loads the compressed chunks into the memory of the GPU with this CUDA ordinal.
    pub fn keep_on_gpu(&mut self, ordinal: usize) -> Result<()> {
        shielded(|| self.0.keep(Some(Device::get(ordinal)?), &mut |_, _| Ok(())))
    }

    /// The shape of all its datasets together.
    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    /// The memory that kept chunks and block indices take.
    pub fn held_bytes(&self) -> usize {
        self.0.held_bytes()
    }

    /// As [`read`].
    pub fn read<T: Value>(&self, selection: impl TryInto<Selection, Error: Display>) -> Result<ArrayD<T>> {
        let selection: Selection = selection.try_into().map_err(refused)?;
        let mut array = ArrayD::default(selection.out_shape(self.shape()).map_err(refused)?);
        self.read_into(selection, array.view_mut()).map(|()| array)
    }

    /// As [`read_into`].
    pub fn read_into<T: Value>(
        &self,
        selection: impl TryInto<Selection, Error: Display>,
        mut array: ArrayViewMutD<T>,
    ) -> Result<()> {
        let address = array.as_mut_ptr() as usize;
        let (picks, array) = describe(self.shape(), selection.try_into().map_err(refused)?, address, &array.view())?;
        // SAFETY: the array is ours alone, and `describe` has checked its shape.
        shielded(|| unsafe { self.0.read(&picks, array, ShouldStop(None)) })
    }

    /// Fills `batch[i]` with the box that starts at row `i` of `starts`.
    pub fn crops<T: Value>(&self, starts: ArrayView2<u64>, mut batch: ArrayViewMutD<T>) -> Result<()> {
        if batch.ndim() != starts.ncols() + 1 || batch.shape()[0] != starts.nrows() {
            refuse!("starts of shape {:?} do not fit a batch of shape {:?}", starts.shape(), batch.shape());
        }
        let (address, strides) = (batch.as_mut_ptr() as usize, Some(PerAxis::from_slice(batch.strides())));
        let array = RawArray::on_host(address, T::ELEMENT, strides);
        let picks = Picks::new(batch.shape()[1..].iter().map(|&side| Axis::whole(side)).collect(), self.shape())?;
        let starts: Vec<u64> = starts.iter().copied().collect();
        // SAFETY: the batch is ours alone, and has a box of that shape for each start.
        shielded(|| unsafe { self.0.crops(&starts, &picks, array, ShouldStop(None)) })
    }
}

/// Runs `action` under hdf5-metno's lock.
fn with_opened<T>(dataset: &Dataset, action: impl FnOnce(&hdf5::Dataset) -> Result<T>) -> Result<T> {
    let _floats = StandardFloats::enter();
    register()?;
    sync(|| action(&hdf5::Dataset::open(&API, dataset.id())?))
}

fn refused(error: impl Display) -> Error {
    Error::Refused(error.to_string())
}

fn call<T: Value>(
    dataset: &Dataset,
    selection: Selection,
    address: usize,
    array: &ArrayViewD<T>,
    run: impl FnOnce(Call) -> Result<()>,
) -> Result<()> {
    with_opened(dataset, |dataset| {
        let (picks, array) = describe(&dataset.shape, selection, address, array)?;
        run(Call { dataset, picks, array, should_stop: ShouldStop(None) })
    })
}

/// A selection of a dataset of this `shape`, and the array at `address`, which must fit it.
fn describe<T: Value>(
    shape: &[usize],
    selection: Selection,
    address: usize,
    array: &ArrayViewD<T>,
) -> Result<(Picks, RawArray)> {
    let wanted = selection.out_shape(shape).map_err(refused)?;
    if wanted != array.shape() {
        refuse!("the array has shape {:?}, and the selection {wanted:?}", array.shape());
    }
    let slices = match selection {
        Selection::All => Hyperslab::from(vec![SliceOrIndex::from(..); shape.len()]),
        Selection::Hyperslab(slices) => slices,
        Selection::Points(_) => refuse!("direct calls take slices and indices, not lists of points"),
    };
    let (mut axes, mut strides) = (PerAxis::new(), PerAxis::new());
    let mut kept = wanted.iter().zip(array.strides());
    for &slice in slices.iter() {
        let (start, step, (&count, &stride)) = match slice {
            SliceOrIndex::Index(start) => (start, 1, (&1, &0)),
            SliceOrIndex::SliceTo { start, step, block: 1, .. }
            | SliceOrIndex::SliceCount { start, step, block: 1, .. }
            | SliceOrIndex::Unlimited { start, step, block: 1 } => {
                (start, step, kept.next().expect("a slice keeps its axis"))
            }
            _ => refuse!("direct calls take slices without blocks"),
        };
        axes.push(Axis { start, count, step });
        strides.push(stride);
    }
    Ok((Picks::new(axes, shape)?, RawArray::on_host(address, T::ELEMENT, Some(strides))))
}
