//! Which of a dataset's chunks are stored, and where in the file. HDF5's answers are wrong in some
//! cases, all of which are ruled out here.

use std::ffi::{c_int, c_uint, c_void};
use std::fs::File;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::ptr::null_mut;

use super::Dataset;
use super::api::{DEFAULT, Owned, h5call};
use crate::array::PerAxis;
use crate::{Error, Result};

const UNLIMITED: u64 = u64::MAX;

/// Where a chunk lies in the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Extent {
    /// Its number in C order.
    pub number: usize,
    pub address: u64,
    pub bytes: usize,
    /// Bit `i` is set if filter `i` was not applied.
    pub skipped: u32,
}

impl Extent {
    /// Whether the first filter was not applied.
    pub fn is_raw(&self) -> bool {
        self.skipped & 1 != 0
    }
}

/// A file that HDF5 has open. Closing even a copy of its descriptor would drop the process's locks on the file.
pub struct Descriptor<'a>(ManuallyDrop<File>, PhantomData<&'a File>);

impl Descriptor<'_> {
    pub fn file(&self) -> &File {
        &self.0
    }
}

impl Dataset<'_> {
    /// The count and the side of the chunks along each axis.
    fn chunk_grid(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        let sides = self.chunk.as_deref().unwrap_or_default();
        self.shape.iter().zip(sides).map(|(&size, &side)| (size.div_ceil(side), side))
    }

    /// How many chunks the dataset has room for.
    pub fn chunk_count(&self) -> usize {
        self.chunk_grid().fold(1, |product, (count, _)| product.saturating_mul(count))
    }

    fn chunk_number(&self, origin: &[u64]) -> usize {
        self.chunk_grid().zip(origin).fold(0, |number, ((count, side), &at)| number * count + at as usize / side)
    }

    pub fn chunk_origin(&self, mut number: usize) -> PerAxis<u64> {
        let mut origin = PerAxis::new();
        for (count, side) in self.chunk_grid().rev() {
            origin.insert(0, (number % count * side) as u64);
            number /= count;
        }
        origin
    }

    /// The index for a single unlimited axis, if that is not the first, reports wrong coordinates.
    fn has_true_coordinates(&self) -> Result<bool> {
        const EXTENSIBLE_ARRAY: c_int = 4;
        let is_later_axis_unlimited = self.most.iter().skip(1).any(|&most| most == UNLIMITED);
        Ok(!is_later_axis_unlimited || self.index_type()? != EXTENSIBLE_ARRAY)
    }

    /// Whether this HDF5 lists all chunks in one walk of the index. Otherwise it walks for each.
    pub fn lists_at_once(&self) -> Result<bool> {
        Ok(self.api.H5Dchunk_iter.is_some() && self.api.version()? >= [1, 14, 0])
    }

    /// The numbers of the chunks that are stored, ascending. This is right for any file.
    pub fn stored_chunks(&self) -> Result<Vec<usize>> {
        let mut numbers = Vec::new();
        if self.lists_at_once()? && self.has_true_coordinates()? {
            self.extents()?.iter().try_for_each(|extent| push(&mut numbers, extent.number))?;
            return Ok(numbers);
        }
        for number in 0..self.chunk_count() {
            if self.stored_bytes(&self.chunk_origin(number))? > 0 {
                push(&mut numbers, number)?;
            }
        }
        Ok(numbers)
    }

    /// Whether [`Self::extents`] gives the chunks' true places in the file.
    pub fn has_true_addresses(&self) -> Result<bool> {
        let (api, mut user_block) = (self.api, 0);
        // SAFETY: the pointer is to a live integer.
        unsafe {
            let creation = Owned(api, h5call!(api, H5Fget_create_plist(self.file.1))?);
            h5call!(api, H5Pget_userblock(creation.1, &mut user_block))?;
        }
        // Only under plain reading is every chunk in the file, rather than in a cache or in another process's hands.
        Ok(self.intent()? == 0
            // Older versions leave the user block out of their addresses.
            && (user_block == 0 || api.version()? >= [1, 14, 6])
            && self.has_true_coordinates()?
            && (self.lists_at_once()? || api.H5Dget_chunk_info_by_coord.is_some()))
    }

    /// HDF5's own descriptor of the file, if it has the default driver.
    pub fn descriptor(&self) -> Result<Option<Descriptor<'_>>> {
        let (api, mut handle) = (self.api, null_mut());
        // SAFETY: the pointer is to a live one.
        let is_plain_file = unsafe {
            // The driver's id has a different name in each version, so it is compared with a list
            // that is set to it.
            let access = Owned(api, h5call!(api, H5Fget_access_plist(self.file.1))?);
            let driver = h5call!(api, H5Pget_driver(access.1))?;
            h5call!(api, H5Pset_fapl_sec2(access.1))?;
            driver == h5call!(api, H5Pget_driver(access.1))?
                && api.quietly(|| h5call!(api, H5Fget_vfd_handle(self.file.1, DEFAULT, &mut handle)).is_ok())
        };
        // SAFETY: this driver's handle points to the descriptor of the file, which the dataset keeps
        // open. A `Descriptor` neither outlives the dataset nor closes the file.
        let file = || ManuallyDrop::new(unsafe { File::from_raw_fd(*handle.cast::<c_int>()) });
        Ok(is_plain_file.then(|| Descriptor(file(), PhantomData)))
    }

    /// Where each stored chunk lies, by ascending number.
    pub fn extents(&self) -> Result<Vec<Extent>> {
        let mut extents = Vec::new();
        if !self.lists_at_once()? {
            for number in 0..self.chunk_count() {
                self.extent(&self.chunk_origin(number))?.map_or(Ok(()), |extent| push(&mut extents, extent))?;
            }
            return Ok(extents);
        }

        type State<'a, 'b> = (&'a Dataset<'b>, &'a mut Vec<Extent>);
        unsafe extern "C" fn visit(
            origin: *const u64,
            skipped: c_uint,
            address: u64,
            bytes: u64,
            state: *mut c_void,
        ) -> c_int {
            // SAFETY: HDF5 passes on the state that it was given.
            let (dataset, extents) = unsafe { &mut *state.cast::<State>() };
            // SAFETY: HDF5 passes an origin with the dataset's rank.
            let origin = unsafe { std::slice::from_raw_parts(origin, dataset.shape.len()) };
            if origin.iter().zip(&dataset.shape).any(|(&at, &size)| at >= size as u64) {
                return 0;
            }
            let extent = Extent { number: dataset.chunk_number(origin), address, bytes: bytes as usize, skipped };
            push(extents, extent).map_or(-1, |()| 0)
        }
        let mut state: State = (self, &mut extents);
        // SAFETY: `visit` takes that state, which outlives the call.
        unsafe { h5call!(self.api, H5Dchunk_iter(self.id, DEFAULT, visit, (&raw mut state).cast())) }?;
        extents.sort_unstable_by_key(|extent| extent.number);
        Ok(extents)
    }

    /// Where the chunk at `origin` lies, if it is stored. HDF5 walks the whole index for this.
    fn extent(&self, origin: &[u64]) -> Result<Option<Extent>> {
        let (mut skipped, mut address, mut bytes) = (0, 0, 0);
        assert_eq!(origin.len(), self.shape.len());
        // SAFETY: `origin` has the dataset's rank, and the other pointers are to live integers.
        unsafe {
            h5call!(
                self.api,
                H5Dget_chunk_info_by_coord(self.id, origin.as_ptr(), &mut skipped, &mut address, &mut bytes)
            )
        }?;
        Ok((bytes > 0).then(|| Extent { number: self.chunk_number(origin), address, bytes: bytes as usize, skipped }))
    }
}

/// As `Vec::push`, which would abort the host for want of memory.
fn push<T>(list: &mut Vec<T>, item: T) -> Result<()> {
    list.try_reserve(1).map_err(|_| Error::Memory(2 * size_of_val(&list[..])))?;
    list.push(item);
    Ok(())
}
