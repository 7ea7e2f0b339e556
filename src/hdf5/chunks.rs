//! A dataset's chunks as they are stored, round the filter pipeline.

use std::collections::HashMap;
use std::ffi::{c_int, c_uint, c_void};
use std::fs::File;
use std::os::fd::BorrowedFd;
use std::ptr::null_mut;

use super::Dataset;
use super::api::DEFAULT;
use super::dataset::Owned;
use crate::error::grow;
use crate::{Error, Result, h5call};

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
    pub file: File,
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

    /// The stored size of the chunk at `origin`; 0 if HDF5 knows of none. A cached copy is written out and dropped first.
    pub fn stored_bytes(&self, origin: &[u64]) -> usize {
        let mut bytes = 0;
        assert_eq!(origin.len(), self.shape.len());
        // SAFETY: `origin` has the dataset's rank.
        let found = self
            .quietly(|| unsafe { h5call!(self.api, H5Dget_chunk_storage_size(self.id, origin.as_ptr(), &mut bytes)) });
        found.map_or(0, |_| bytes as usize)
    }

    /// The chunk at `origin` and its mask of skipped filters, if it is stored.
    pub fn read_chunk(&self, origin: &[u64]) -> Result<Option<(Vec<u8>, u32)>> {
        let (api, mut chunk, mut skipped) = (self.api, Vec::<u8>::new(), 0);
        grow(&mut chunk, self.stored_bytes(origin))?;
        if chunk.is_empty() {
            return Ok(None);
        }
        let (origin, buffer) = (origin.as_ptr(), chunk.as_mut_ptr().cast());
        // SAFETY: the buffer has the size that HDF5 has just given, which also checked the rank.
        unsafe {
            match api.H5Dread_chunk1 {
                Some(_) => h5call!(api, H5Dread_chunk1(self.id, DEFAULT, origin, &mut skipped, buffer)),
                None => h5call!(api, H5Dread_chunk(self.id, DEFAULT, origin, &mut skipped, buffer)),
            }
        }?;
        Ok(Some((chunk, skipped)))
    }

    pub fn write_chunk(&self, origin: &[u64], chunk: &[u8]) -> Result<()> {
        assert_eq!(origin.len(), self.shape.len());
        // SAFETY: `origin` has the dataset's rank, and the length is that of `chunk`.
        unsafe {
            h5call!(self.api, H5Dwrite_chunk(self.id, DEFAULT, 0, origin.as_ptr(), chunk.len(), chunk.as_ptr().cast()))
        }
        .map(drop)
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
        let (mut version, mut user_block, mut handle) = ([0; 3], 0, null_mut());
        // SAFETY: all pointers are to live values of the types that HDF5 writes.
        let is_plain_file = unsafe {
            let [major, minor, release] = version.each_mut();
            h5call!(api, H5get_libversion(major, minor, release))?;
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
        let file = unsafe { BorrowedFd::borrow_raw(*handle.cast::<c_int>()) }.try_clone_to_owned();
        let file = File::from(file.map_err(|error| Error::Io(format!("cannot read the file: {error}")))?);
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
