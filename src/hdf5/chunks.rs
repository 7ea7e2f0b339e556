//! A dataset's chunks as they are stored, round the filter pipeline.

use std::ffi::c_int;

use super::Dataset;
use super::api::{DEFAULT, h5call};
use crate::Result;
use crate::array::Axis;
use crate::error::grow;

impl Dataset<'_> {
    /// Whether the calls below can be used, and mean what they say.
    pub fn has_direct_chunks(&self) -> Result<bool> {
        let (api, file, mut options) = (self.api, &self.file, 0);
        if self.chunk.is_none() || api.H5Dwrite_chunk.is_none() || api.H5Dget_chunk_storage_size.is_none() {
            return Ok(false);
        }
        // SAFETY: the pointers are to live values; that of `hbool_t` is no smaller than any that HDF5 has had.
        unsafe {
            // With the one option that there is, edge chunks are stored raw and do not say so.
            h5call!(api, H5Pget_chunk_opts(self.list.1, &mut options))?;
            let is_parallel =
                self.api.quietly(|| h5call!(api, H5Fget_mpi_atomicity(file.1, (&mut 0u32 as *mut u32).cast())).is_ok());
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
            self.api.quietly(ask).map_or(0, |_| bytes as usize)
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
            let mut longer = Vec::new();
            grow(&mut longer, chunk.len() + 1)?;
            longer[..chunk.len()].copy_from_slice(chunk);
            self.write_chunk(origin, &longer)?;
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
        Ok(self.index_type()? == SINGLE_CHUNK)
    }

    /// HDF5's `H5D_chunk_index_t`.
    pub(super) fn index_type(&self) -> Result<c_int> {
        let mut index = 0;
        // SAFETY: the pointer is to a live integer, which has the size of HDF5's enumeration.
        unsafe { h5call!(self.api, H5Dget_chunk_index_type(self.id, &mut index)) }?;
        Ok(index)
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
}
