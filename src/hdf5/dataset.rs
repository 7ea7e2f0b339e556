//! An open dataset: what it is, and its cells through HDF5's own reading and writing.
//!
//! HDF5 checks the ids that it is given, so only the pointers in these calls need vouching for.

use std::hash::Hash;
use std::path::PathBuf;
use std::ptr::{null, null_mut};

use super::api::{DEFAULT, Owned, h5call};
use super::{Api, CellType, Class, Filter, Hid};
use crate::Result;
use crate::array::{Axis, Element};
use crate::error::{grow, refuse};

// HDF5's `H5D_layout_t`.
const CHUNKED: i32 = 2;
const VIRTUAL: i32 = 3;
/// The flag of a file that is open for writing, with no other that changes how it is written.
pub const READ_WRITE: u32 = 1;

pub struct Dataset<'a> {
    pub(super) api: &'a Api,
    pub(super) id: Hid,
    /// It keeps the file open.
    pub(super) file: Owned<'a>,
    pub(super) list: Owned<'a>,
    datatype: Owned<'a>,
    pub cell_type: CellType,
    /// `None` if the type is no plain number.
    pub element: Option<Element>,
    /// In HDF5's order, as are all axes here.
    pub shape: Vec<usize>,
    pub(super) most: Vec<u64>,
    pub chunk: Option<Vec<usize>>,
    pub is_virtual: bool,
    pub filters: Vec<Filter>,
}

impl<'a> Dataset<'a> {
    pub fn open(api: &'a Api, id: Hid) -> Result<Self> {
        // SAFETY: the chunk's sizes have room for the rank that is passed.
        unsafe {
            if h5call!(api, H5Iis_valid(id))? == 0 {
                refuse!("the dataset is not open; its file may have been closed");
            }
            let (space, datatype) =
                (Owned(api, h5call!(api, H5Dget_space(id))?), Owned(api, h5call!(api, H5Dget_type(id))?));
            let (list, (shape, most)) = (Owned(api, h5call!(api, H5Dget_create_plist(id))?), api.extent(space.1)?);
            if shape.is_empty() && h5call!(api, H5Sget_simple_extent_npoints(space.1))? == 0 {
                refuse!("the dataset has a null dataspace, so it holds no values");
            }
            let layout = h5call!(api, H5Pget_layout(list.1))?;
            let mut chunk = (layout == CHUNKED).then(|| shape.clone());
            if let Some(chunk) = &mut chunk {
                h5call!(api, H5Pget_chunk(list.1, chunk.len() as i32, chunk.as_mut_ptr()))?;
            }
            let sizes = |sizes: Vec<u64>| sizes.into_iter().map(|size| size as usize).collect();
            let (cell_type, filters) = (api.cell_type(datatype.1)?, api.filters(list.1)?);
            let element = api.element(datatype.1, cell_type)?;
            Ok(Self {
                api,
                id,
                file: Owned(api, h5call!(api, H5Iget_file_id(id))?),
                list,
                datatype,
                cell_type,
                element,
                shape: sizes(shape),
                most,
                chunk: chunk.map(sizes),
                is_virtual: layout == VIRTUAL,
                filters,
            })
        }
    }

    /// The dataspaces of a dense buffer for `selection`, and of `selection` itself.
    fn spaces(&self, selection: &[Axis]) -> Result<[Owned<'a>; 2]> {
        let column = |field: fn(&Axis) -> usize| selection.iter().map(|axis| field(axis) as u64).collect::<Vec<_>>();
        let (api, start, step, count) =
            (self.api, column(|axis| axis.start), column(|axis| axis.step), column(|axis| axis.count));
        assert_eq!(selection.len(), self.shape.len());
        // SAFETY: each list has the dataset's rank.
        unsafe {
            let memory = Owned(api, h5call!(api, H5Screate_simple(count.len() as i32, count.as_ptr(), null()))?);
            let file = Owned(api, h5call!(api, H5Dget_space(self.id))?);
            if !selection.is_empty() {
                h5call!(api, H5Sselect_hyperslab(file.1, 0, start.as_ptr(), step.as_ptr(), count.as_ptr(), null()))?;
            }
            Ok([memory, file])
        }
    }

    pub fn bytes_of(&self, selection: &[Axis]) -> usize {
        selection.iter().map(|axis| axis.count).product::<usize>() * self.cell_type.bytes
    }

    /// Reads the selected cells as they are stored. HDF5 leaves those that have neither a value nor a fill value alone.
    pub fn read_into(&self, selection: &[Axis], cells: &mut [u8]) -> Result<()> {
        let ([memory, file], cells) = (self.spaces(selection)?, &mut cells[..self.bytes_of(selection)]);
        // SAFETY: the buffer holds the selection in the dataset's type.
        unsafe {
            h5call!(self.api, H5Dread(self.id, self.datatype.1, memory.1, file.1, DEFAULT, cells.as_mut_ptr().cast()))
        }
        .map(drop)
    }

    pub fn read(&self, selection: &[Axis]) -> Result<Vec<u8>> {
        let mut cells = Vec::new();
        grow(&mut cells, self.bytes_of(selection))?;
        self.read_into(selection, &mut cells).map(|()| cells)
    }

    pub fn write(&self, selection: &[Axis], cells: &[u8]) -> Result<()> {
        let ([memory, file], cells) = (self.spaces(selection)?, &cells[..self.bytes_of(selection)]);
        // SAFETY: the buffer holds the selection in the dataset's type.
        unsafe {
            h5call!(self.api, H5Dwrite(self.id, self.datatype.1, memory.1, file.1, DEFAULT, cells.as_ptr().cast()))
        }
        .map(drop)
    }

    pub fn can_grow(&self, axis: usize) -> bool {
        self.most[axis] > self.shape[axis] as u64
    }

    /// Tells it from the other open datasets, in any HDF5 of the process.
    pub fn identity(&self) -> impl Hash {
        (self.api.transfer_functions(), self.id)
    }

    /// The name that the file was opened by.
    pub fn file_name(&self) -> Result<PathBuf> {
        // SAFETY: `text` gives a buffer of that size, or null.
        self.api.text(|name, size| unsafe { h5call!(self.api, H5Fget_name(self.id, name, size)) }).map(PathBuf::from)
    }

    /// The flags that the file was opened with: 0 for plain reading.
    pub fn intent(&self) -> Result<u32> {
        let mut intent = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { h5call!(self.api, H5Fget_intent(self.file.1, &mut intent)) }.map(|_| intent)
    }

    pub fn is_writable(&self) -> Result<bool> {
        Ok(self.intent()? & READ_WRITE != 0)
    }

    pub(super) fn access_list(&self) -> Result<Owned<'a>> {
        // SAFETY: no pointers.
        Ok(Owned(self.api, unsafe { h5call!(self.api, H5Dget_access_plist(self.id)) }?))
    }

    /// The size of its chunk cache.
    pub fn cache_bytes(&self) -> Result<usize> {
        let (list, mut bytes) = (self.access_list()?, 0);
        // SAFETY: the pointer is to a live integer, and the other two answers are not asked for.
        unsafe { h5call!(self.api, H5Pget_chunk_cache(list.1, null_mut(), &mut bytes, null_mut())) }.map(|_| bytes)
    }

    /// Its fill value, in its own byte order, at the start of these bytes. Its type must be a plain number.
    pub fn fill_value(&self) -> Result<[u8; 8]> {
        let mut value = [0; 8];
        let bytes = self.api.fill_value(self.list.1, self.datatype.1)?.unwrap_or_default();
        value[..bytes.len()].copy_from_slice(&bytes);
        Ok(value)
    }

    /// Whether `H5Dread` would leave some cells of its buffer alone: those of unwritten chunks that have no fill value.
    pub fn has_unfilled_chunks(&self) -> Result<bool> {
        const UNDEFINED: i32 = 0;
        let (api, mut status, mut stored) = (self.api, 0, 0);
        // SAFETY: the pointers are to live integers.
        unsafe {
            h5call!(api, H5Pfill_value_defined(self.list.1, &mut status))?;
            if status != UNDEFINED && !api.never_fills(self.list.1)? {
                return Ok(false);
            }
            let space = Owned(api, h5call!(api, H5Dget_space(self.id))?);
            h5call!(api, H5Dget_num_chunks(self.id, space.1, &mut stored))?;
        }
        Ok((stored as usize) < self.chunk_count())
    }
}

impl Api {
    /// `None` if the type is no plain number.
    pub fn element(&self, datatype: Hid, CellType { class, bytes, .. }: CellType) -> Result<Option<Element>> {
        // SAFETY: no pointers.
        let (precision, bias) = unsafe {
            match class {
                Class::Other => return Ok(None),
                Class::Float => (h5call!(self, H5Tget_precision(datatype))?, h5call!(self, H5Tget_ebias(datatype))?),
                Class::Signed | Class::Unsigned => (h5call!(self, H5Tget_precision(datatype))?, 0),
            }
        };
        let fits = |element: &Element| {
            let own_bias = ((1usize << element.exponent_bits()) - 1) / 2;
            (element.bits() as usize, own_bias, element.is_signed()) == (precision, bias, class != Class::Unsigned)
        };
        Ok(Element::all().find(fits).filter(|_| precision == 8 * bytes))
    }
}
