//! The arguments of a program's own call of `H5Dread` or `H5Dwrite`.

use std::ptr::null_mut;

use super::api::{DEFAULT, Owned, h5call};
use super::{Api, Dataset, Hid};
use crate::Result;
use crate::array::{Axis, Element, PerAxis};
use crate::error::refuse;

// What may stand in the place of a dataspace: the dataset's own, or for memory a dense buffer.
const ALL: Hid = 0;
const BLOCK: Hid = 1;
// HDF5's `H5I_type_t`.
const DATASPACE: i32 = 4;
const DATASET: i32 = 5;

pub struct Transfer {
    pub dataset: Hid,
    pub memory_type: Hid,
    pub memory_space: Hid,
    pub file_space: Hid,
    pub list: Hid,
}

/// The cells of the program's buffer that a transfer takes.
pub struct InMemory {
    pub element: Element,
    pub shape: Vec<usize>,
    pub axes: PerAxis<Axis>,
}

impl Transfer {
    /// How many cells it selects, or 0 if its ids are wrong. Every call of the program waits for this.
    pub fn cells(&self, api: &Api) -> Result<usize> {
        // SAFETY: no pointers.
        unsafe {
            let is_a = |kind, id| h5call!(api, H5Iget_type(id)) == Ok(kind);
            let cells = if is_a(DATASPACE, self.file_space) {
                h5call!(api, H5Sget_select_npoints(self.file_space))?
            } else if self.file_space == ALL && is_a(DATASET, self.dataset) {
                let space = Owned(api, h5call!(api, H5Dget_space(self.dataset))?);
                h5call!(api, H5Sget_simple_extent_npoints(space.1))?
            } else {
                0
            };
            Ok(cells as usize)
        }
    }

    /// The selection in the file, and that in memory. It refuses a transfer that does more than move such cells.
    pub fn selections(&self, api: &Api, dataset: &Dataset) -> Result<(PerAxis<Axis>, InMemory)> {
        self.check_list(api)?;
        let cell_type = api.cell_type(self.memory_type)?;
        let Some(element) = api.element(self.memory_type, cell_type)?.filter(|_| !cell_type.big_endian) else {
            refuse!("the type in memory is no plain number in this machine's byte order");
        };
        let of_space = |space| -> Result<(Vec<usize>, PerAxis<Axis>)> {
            let Some(axes) = api.regular_selection(space)? else { refuse!("a selection is not regular") };
            Ok((api.extent(space)?.0.into_iter().map(|size| size as usize).collect(), axes))
        };
        let whole = |shape: Vec<usize>| (shape.clone(), shape.into_iter().map(Axis::whole).collect::<PerAxis<_>>());
        let in_file = if self.file_space == ALL { whole(dataset.shape.clone()) } else { of_space(self.file_space)? };
        if in_file.0 != dataset.shape {
            refuse!("the file's dataspace does not have the dataset's shape");
        }
        let (shape, axes) = match self.memory_space {
            ALL => in_file.clone(),
            BLOCK => whole(in_file.1.iter().map(|axis| axis.count).collect()),
            space => of_space(space)?,
        };
        Ok((in_file.1, InMemory { element, shape, axes }))
    }

    fn check_list(&self, api: &Api) -> Result<()> {
        if self.list == DEFAULT {
            return Ok(());
        }
        let (mut callback, mut data) = (0usize, null_mut());
        // SAFETY: the pointers are to live values of a pointer's size, and the transform's text is not asked for.
        let has_transform = unsafe {
            h5call!(api, H5Pget_type_conv_cb(self.list, (&raw mut callback).cast(), &mut data))?;
            api.H5Pget_data_transform.is_none_or(|length| length(self.list, null_mut(), 0) > 0)
        };
        if has_transform || callback != 0 {
            refuse!("the transfer has a data transform, or a callback for conversions");
        }
        Ok(())
    }
}
