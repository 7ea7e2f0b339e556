//! The filter and the direct calls for `hdf5-metno` datasets and `ndarray` arrays.

use std::fmt::Display;
use std::sync::LazyLock;

use hdf5_metno::sync::sync;
use hdf5_metno::{Dataset, DatasetBuilder, Hyperslab, Selection, SliceOrIndex};
use ndarray::{ArrayD, ArrayViewD, ArrayViewMutD};

use super::{Call, RawArray};
use crate::array::{Axis, Element, PerAxis};
use crate::engine::ShouldStop;
use crate::error::refuse;
use crate::format::{FILTER_ID, Mode, Request};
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
    register().map(|()| builder.add_filter(FILTER_ID, &Request::mode_words(mode)))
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
        call.write()
    })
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
    let _floats = StandardFloats::enter();
    register()?;
    sync(|| {
        let (axes, array) = describe(&dataset.shape(), selection, address, array)?;
        let dataset = &hdf5::Dataset::open(&API, dataset.id())?;
        run(Call { dataset, axes, array, should_stop: ShouldStop(None) })
    })
}

/// A selection of a dataset of this `shape`, and the array at `address`, which must fit it.
fn describe<T: Value>(
    shape: &[usize],
    selection: Selection,
    address: usize,
    array: &ArrayViewD<T>,
) -> Result<(PerAxis<Axis>, RawArray)> {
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
    Ok((axes, RawArray { address, element: Some(T::ELEMENT), strides: Some(strides), stream: None }))
}
