//! A dataset's chunks as they are stored, round the filter pipeline.

use std::collections::HashMap;
use std::ffi::{c_int, c_uint, c_void};
use std::fs::File;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::ptr::null_mut;

use super::Dataset;
use super::api::DEFAULT;
use super::dataset::Owned;
use crate::error::grow;
use crate::format::Axis;
use crate::{Result, h5call};

const UNLIMITED: u64 = u64::MAX;

/// Where a chunk lies in the file.
#[derive(Clone, Copy)]
pub struct Extent {
    pub address: u64,
    pub bytes: usize,
    /// Bit `i` is set if filter `i` was not applied.
    pub skipped: u32,
}

/// A file that any thread can read chunks from, without HDF5.
pub struct Addresses {
    /// HDF5's own descriptor. Closing even a copy of it would drop the process's locks on the file.
    pub file: ManuallyDrop<File>,
    /// By chunk number. `None` where this HDF5 can only be asked for one chunk at a time.
    listed: Option<HashMap<usize, Extent>>,
}

impl Dataset<'_> {
    /// Whether the calls below can be used, and mean what they say.
    pub fn has_direct_chunks(&self) -> Result<bool> {
        let (api, file, mut options) = (self.api, self.file()?, 0);
        if self.chunk.is_none() || api.H5Dwrite_chunk.is_none() || api.H5Dget_chunk_storage_size.is_none() {
            return Ok(false);
        }
        // SAFETY: the pointers are to live values; that of `hbool_t` is no smaller than any that HDF5 has had.
        unsafe {
            // With the one option that there is, edge chunks are stored raw and do not say so.
            h5call!(api, H5Pget_chunk_opts(self.list.1, &mut options))?;
            let is_parallel =
                self.quietly(|| h5call!(api, H5Fget_mpi_atomicity(file.1, (&mut 0u32 as *mut u32).cast())).is_ok());
            Ok(options == 0 && !is_parallel)
        }
    }

    /// The stored size of the chunk at `origin`; 0 if there is none. A cached copy is written out
    /// and dropped first.
    pub fn stored_bytes(&self, origin: &[u64]) -> Result<usize> {
        assert_eq!(origin.len(), self.shape.len());
        let ask = || {
            let mut bytes = 0;
            // SAFETY: `origin` has the dataset's rank.
            let ask = || unsafe { h5call!(self.api, H5Dget_chunk_storage_size(self.id, origin.as_ptr(), &mut bytes)) };
            self.quietly(ask).map_or(0, |_| bytes as usize)
        };
        match ask() {
            // HDF5 looks in its cache only once the index has an address. The index of a lone chunk
            // is the chunk itself, which gets one when it is first flushed.
            0 if self.has_lone_chunk()? && self.is_writable()? => {
                // SAFETY: no pointers.
                unsafe { h5call!(self.api, H5Dflush(self.id)) }?;
                Ok(ask())
            }
            bytes => Ok(bytes),
        }
    }

    /// The chunk at `origin` and its mask of skipped filters, if it is stored.
    pub fn read_chunk(&self, origin: &[u64]) -> Result<Option<(Vec<u8>, u32)>> {
        let (api, mut chunk, mut skipped) = (self.api, Vec::<u8>::new(), 0);
        let mut bytes = self.stored_bytes(origin)?;
        if bytes == 0 {
            return Ok(None);
        }
        grow(&mut chunk, bytes)?;
        let (origin, buffer) = (origin.as_ptr(), chunk.as_mut_ptr().cast());
        // SAFETY: the buffer has the size that HDF5 has just given, which also checked the rank.
        unsafe {
            match api.H5Dread_chunk2 {
                Some(_) => h5call!(api, H5Dread_chunk2(self.id, DEFAULT, origin, &mut skipped, buffer, &mut bytes)),
                None => h5call!(api, H5Dread_chunk(self.id, DEFAULT, origin, &mut skipped, buffer)),
            }
        }?;
        Ok(Some((chunk, skipped)))
    }

    /// Stores a chunk to which every filter has been applied.
    ///
    /// `H5Dwrite_chunk` goes wrong twice over a chunk that had skipped a filter. The open dataset
    /// remembers the old mask, and the file keeps it too unless the chunk's size changes. Either
    /// way HDF5 would take our stream for raw values.
    pub fn replace_chunk(&self, origin: &[u64], chunk: &[u8]) -> Result<()> {
        if self.has_skipped_filters(origin)? {
            // HDF5's own pipeline does tell the open dataset, so the old chunk takes one trip through it.
            let one_cell: Vec<_> = origin.iter().map(|&at| Axis { start: at as usize, count: 1, step: 1 }).collect();
            self.write(&one_cell, &self.read(&one_cell)?)?;
            self.stored_bytes(origin)?;
            // Of this size and the true one, at least one is a change.
            self.write_chunk(origin, &[chunk, &[0]].concat())?;
        }
        self.write_chunk(origin, chunk)?;
        if self.has_lone_chunk()? {
            // HDF5 1.10 gives a lone chunk that was never written a mask of all ones, and remembers
            // that too. Looking up another chunk makes it forget, and this index takes any origin.
            self.stored_bytes(&self.chunk.iter().flatten().map(|&side| side as u64).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    /// Whether the dataset has the index that the latest file format keeps for just one chunk.
    fn has_lone_chunk(&self) -> Result<bool> {
        const SINGLE_CHUNK: c_int = 1;
        let mut index = 0;
        // SAFETY: the pointer is to a live integer, which has the size of HDF5's enumeration.
        unsafe { h5call!(self.api, H5Dget_chunk_index_type(self.id, &mut index)) }?;
        Ok(index == SINGLE_CHUNK)
    }

    fn has_skipped_filters(&self, origin: &[u64]) -> Result<bool> {
        let raw_bytes = self.chunk.iter().flatten().product::<usize>() * self.cell_type.bytes;
        // The mask comes only with the chunk, which is worth reading only if its size leaves a doubt.
        let is_in_doubt = self.filters.len() > 1 || self.stored_bytes(origin)? == raw_bytes;
        Ok(is_in_doubt && self.read_chunk(origin)?.is_some_and(|(_, skipped)| skipped != 0))
    }

    fn write_chunk(&self, origin: &[u64], chunk: &[u8]) -> Result<()> {
        assert_eq!(origin.len(), self.shape.len());
        let (origin, start) = (origin.as_ptr(), chunk.as_ptr().cast());
        // SAFETY: `origin` has the dataset's rank, and the length is that of `chunk`.
        unsafe { h5call!(self.api, H5Dwrite_chunk(self.id, DEFAULT, 0, origin, chunk.len(), start)) }.map(drop)
    }

    /// The chunks along each axis.
    fn chunk_grid(&self) -> impl Iterator<Item = (usize, usize)> {
        self.shape.iter().zip(self.chunk.iter().flatten()).map(|(&size, &chunk)| (size.div_ceil(chunk), chunk))
    }

    fn chunk_number(&self, origin: &[u64]) -> usize {
        self.chunk_grid().zip(origin).fold(0, |number, ((count, chunk), &at)| number * count + at as usize / chunk)
    }

    /// The file to read `wanted` chunks of `bytes` each from, where their addresses are known to be right and to pay.
    pub fn addresses(&self, wanted: usize, bytes: usize) -> Result<Option<Addresses>> {
        let (api, file) = (self.api, self.file()?);
        let (version, mut user_block, mut handle) = (api.version()?, 0, null_mut());
        // SAFETY: all pointers are to live values of the types that HDF5 writes.
        let is_plain_file = unsafe {
            let creation = Owned(api, h5call!(api, H5Fget_create_plist(file.1))?);
            h5call!(api, H5Pget_userblock(creation.1, &mut user_block))?;
            // The driver's id has a different name in each version, so it is compared with a list that is set to it.
            let access = Owned(api, h5call!(api, H5Fget_access_plist(file.1))?);
            let driver = h5call!(api, H5Pget_driver(access.1))?;
            h5call!(api, H5Pset_fapl_sec2(access.1))?;
            driver == h5call!(api, H5Pget_driver(access.1))?
                && self.quietly(|| h5call!(api, H5Fget_vfd_handle(file.1, DEFAULT, &mut handle)).is_ok())
        };
        let unlimited: Vec<_> = (0..self.most.len()).filter(|&axis| self.most[axis] == UNLIMITED).collect();
        let is_proven = is_plain_file
            // Only then is every chunk in the file, rather than in a cache or in another process's hands.
            && self.intent()? == 0
            // Older versions leave the user block out of their addresses.
            && (user_block == 0 || version >= [1, 14, 6])
            // The index for this case reports wrong coordinates.
            && !matches!(unlimited[..], [axis] if axis > 0);

        // Asking walks the whole index: once, or once for each chunk. An entry takes as long as reading about 1 KB.
        let can_list = version >= [1, 14, 0] && api.H5Dchunk_iter.is_some();
        let entries = self
            .chunk_grid()
            .fold(if can_list { 1 } else { wanted }, |entries, (count, _)| entries.saturating_mul(count));
        let pays = entries <= wanted.saturating_mul(bytes / 4096 + 8);
        if !is_proven || !pays || (!can_list && api.H5Dget_chunk_info_by_coord.is_none()) {
            return Ok(None);
        }
        // SAFETY: this driver's handle points to the descriptor of a file that is open for as long as the dataset is.
        // It is never closed from here.
        let file = ManuallyDrop::new(unsafe { File::from_raw_fd(*handle.cast::<c_int>()) });
        Ok(Some(Addresses { file, listed: can_list.then(|| self.list_chunks()).transpose()? }))
    }

    fn list_chunks(&self) -> Result<HashMap<usize, Extent>> {
        type State<'a, 'b> = (&'a Dataset<'b>, HashMap<usize, Extent>);
        unsafe extern "C" fn visit(
            origin: *const u64,
            skipped: c_uint,
            address: u64,
            bytes: u64,
            state: *mut c_void,
        ) -> c_int {
            // SAFETY: HDF5 passes the state below, and an origin with the dataset's rank.
            let ((dataset, listed), origin) = unsafe {
                let state = &mut *state.cast::<State>();
                let origin = std::slice::from_raw_parts(origin, state.0.shape.len());
                (state, origin)
            };
            if listed.try_reserve(1).is_err() {
                return -1;
            }
            if origin.iter().zip(&dataset.shape).all(|(&at, &size)| at < size as u64) {
                listed.insert(dataset.chunk_number(origin), Extent { address, bytes: bytes as usize, skipped });
            }
            0
        }
        let mut state: State = (self, HashMap::new());
        // SAFETY: `visit` takes that state, which outlives the call.
        unsafe { h5call!(self.api, H5Dchunk_iter(self.id, DEFAULT, visit, (&raw mut state).cast())) }.map(|_| state.1)
    }

    /// Where the chunk at `origin` lies, if it is stored.
    pub fn extent(&self, addresses: &Addresses, origin: &[u64]) -> Result<Option<Extent>> {
        if let Some(listed) = &addresses.listed {
            return Ok(listed.get(&self.chunk_number(origin)).copied());
        }
        let (mut skipped, mut address, mut bytes) = (0, 0, 0);
        assert_eq!(origin.len(), self.shape.len());
        // SAFETY: `origin` has the dataset's rank, and the other pointers are to live integers.
        unsafe {
            h5call!(
                self.api,
                H5Dget_chunk_info_by_coord(self.id, origin.as_ptr(), &mut skipped, &mut address, &mut bytes)
            )
        }?;
        Ok((bytes > 0).then_some(Extent { address, bytes: bytes as usize, skipped }))
    }
}
