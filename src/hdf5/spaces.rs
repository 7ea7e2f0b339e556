//! The selections of HDF5's dataspaces.

use super::api::h5call;
use super::properties::MOST_AXES;
use super::{Api, Hid};
use crate::Result;
use crate::array::{Axis, PerAxis};

// HDF5's `H5S_sel_type`.
const HYPERSLABS: i32 = 2;
const ALL: i32 = 3;
const UNLIMITED: u64 = u64::MAX;

impl Api {
    pub(super) fn selects_all(&self, space: Hid) -> Result<bool> {
        // SAFETY: no pointers.
        Ok(unsafe { h5call!(self, H5Sget_select_type(space)) }? == ALL)
    }

    /// A dataspace's selection, if it takes evenly spaced cells along each axis.
    pub(super) fn regular_selection(&self, space: Hid) -> Result<Option<PerAxis<Axis>>> {
        let shape = self.extent(space)?.0;
        if self.selects_all(space)? {
            return Ok(Some(shape.iter().map(|&size| Axis::whole(size as usize)).collect()));
        }
        let mut lists = [[0; MOST_AXES]; 6];
        let [start, step, count, block, first, last] = lists.each_mut().map(|list| list.as_mut_ptr());
        // SAFETY: each list has room for any rank.
        unsafe {
            if h5call!(self, H5Sget_select_type(space))? != HYPERSLABS
                || h5call!(self, H5Sis_regular_hyperslab(space))? == 0
            {
                return Ok(None);
            }
            h5call!(self, H5Sget_regular_hyperslab(space, start, step, count, block))?;
            // Unlike the start, the bounds include any offset that the dataspace has.
            h5call!(self, H5Sget_select_bounds(space, first, last))?;
        }
        let [_, step, count, block, first, last] = lists;
        let axis = |at: usize| {
            let cells = count[at].checked_mul(block[at]).filter(|&cells| cells != UNLIMITED)?;
            let has_gaps = cells != last[at] - first[at] + 1;
            let step = if has_gaps { step[at] as usize } else { 1 };
            (!has_gaps || block[at] == 1).then_some(Axis { start: first[at] as usize, count: cells as usize, step })
        };
        Ok((0..shape.len()).map(axis).collect())
    }
}
