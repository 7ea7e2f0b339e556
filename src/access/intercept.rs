//! Does a program's own `H5Dread` or `H5Dwrite` directly, where that is worth it.

use super::picks::pair_axes;
use super::worth::{LEAST_CELLS, is_worth_reading, is_worth_writing};
use super::{Call, Picks, RawArray};
use crate::Result;
use crate::array::{Axis, Element};
use crate::engine::{Direction, ShouldStop, count_call};
use crate::error::{refuse, shielded};
use crate::gpu::{DEFAULT_STREAM, is_device_memory};
use crate::hdf5::{Api, Dataset, InMemory, Transfer};
use crate::log::log;

/// The call's outcome, or `None` if HDF5 should make it. HDF5 gets every call that fails here too, and
/// so reports the error in its own way, unless the buffer is in a GPU's memory.
///
/// # Safety
/// The buffer is as HDF5 would need it for this transfer.
pub unsafe fn intercept(api: &Api, transfer: &Transfer, buffer: usize, direction: Direction) -> Option<Result<()>> {
    let is_on_device = is_device_memory(buffer);
    let mut outcome = None;
    if transfer.cells(api).is_ok_and(|cells| cells >= if is_on_device { 1 } else { LEAST_CELLS }) {
        // SAFETY: the caller vouches for the buffer.
        match api.quietly(|| shielded(|| unsafe { go_direct(api, transfer, buffer, is_on_device, direction) })) {
            Ok(()) => outcome = Some(Ok(())),
            Err(error) if is_on_device => {
                log!(Warn, "a transfer with GPU memory has failed: {error}");
                api.push_error(c"intercept", &error.to_string());
                outcome = Some(Err(error));
            }
            Err(error) => log!(Debug, "a call is left to HDF5: {error}"),
        }
    }
    count_call(direction, outcome.is_some());
    outcome
}

/// # Safety
/// As for [`intercept`].
unsafe fn go_direct(
    api: &Api,
    transfer: &Transfer,
    buffer: usize,
    is_on_device: bool,
    direction: Direction,
) -> Result<()> {
    let dataset = &Dataset::open(api, transfer.dataset)?;
    let (in_file, in_memory) = transfer.selections(api, dataset)?;
    let mut array = array_for(&in_file, &in_memory, buffer)?;
    array.stream = is_on_device.then_some(DEFAULT_STREAM);
    let picks = Picks::new(in_file, &dataset.shape)?;
    if !is_on_device {
        let is_worth_it = if direction == Direction::Decode { is_worth_reading } else { is_worth_writing };
        if !dataset.element.is_some_and(|own| converts_as_hdf5(own, in_memory.element)) {
            refuse!("HDF5 converts these types in its own way");
        } else if !is_worth_it(dataset, &picks)? {
            refuse!("it would gain nothing, or could have another result");
        }
    }
    let call = Call { dataset, picks, array, should_stop: ShouldStop(None) };
    // SAFETY: the array has the cells of the memory's dataspace that are selected, which the caller vouches for.
    unsafe { if direction == Direction::Decode { call.read() } else { call.write(&[]) } }
}

/// HDF5 saturates integers as we do. But it narrows a float that is just above the largest to infinity.
fn converts_as_hdf5(from: Element, to: Element) -> bool {
    from == to || (from, to) == (Element::Float32, Element::Float64) || (!from.is_float() && !to.is_float())
}

/// The selected cells of the buffer, as an array with the axes of the selection in the file.
fn array_for(in_file: &[Axis], in_memory: &InMemory, buffer: usize) -> Result<RawArray> {
    let InMemory { element, shape, axes } = in_memory;
    let cells = |axes: &[Axis]| axes.iter().map(|axis| axis.count).product::<usize>();
    if cells(axes) != cells(in_file) || axes.iter().zip(shape).any(|(axis, &size)| !axis.fits(size)) {
        refuse!("the selection in memory does not fit its dataspace, or the selection in the file");
    }
    let stride = |at: usize| shape[at + 1..].iter().product::<usize>();
    let offset_of = |cell: fn(&Axis) -> usize| (0..axes.len()).map(|at| cell(&axes[at]) * stride(at)).sum::<usize>();
    let (first, last) = (offset_of(|axis| axis.start), offset_of(|axis| axis.cell(axis.count - 1)));
    let strides = match pair_axes(in_file, axes) {
        _ if last - first + 1 == cells(axes) => None,
        Some(pairs) => {
            Some(pairs.iter().map(|pair| pair.map_or(0, |at| (axes[at].step * stride(at)) as isize)).collect())
        }
        None => refuse!("the selections in memory and in the file have different shapes"),
    };
    Ok(RawArray::on_host(buffer + first * element.bytes(), *element, strides))
}
