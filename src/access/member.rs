//! One stored dataset of a reader: its table of chunks, and the file that they are in.
#![forbid(unsafe_code)]

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::chunks::ZfpChunks;
use super::file::Named;
use super::planner::Source;
use super::remote::Fetched;
use super::table::Table;
use crate::Result;
use crate::codec::Medium;
use crate::error::refuse;
use crate::hdf5::Dataset;

/// Where a dataset's bytes can be had without HDF5.
pub enum Whence {
    /// In the file that HDF5 has opened by name.
    Named,
    /// In this file, which HDF5 reads through a driver of the caller's.
    Path(PathBuf),
    /// In the file that has this number for the reader's [`Fetch`](super::Fetch).
    Remote(u64),
}

#[derive(Serialize, Deserialize)]
pub enum Origin {
    Local(Named),
    Remote(u64),
    /// The member stores no chunk.
    Nowhere,
}

pub struct Member {
    pub table: Table,
    pub origin: Origin,
}

impl Member {
    pub fn list(dataset: &Dataset, whence: &Whence) -> Result<Self> {
        let Some(chunks) = ZfpChunks::of(dataset)? else {
            refuse!("its filters are not ZFP alone, or ZFP and then fletcher32");
        };
        if !dataset.has_true_addresses()? {
            refuse!(
                "HDF5 gives no true addresses under SWMR, for a lone unlimited axis that is not the first, or, before \
                 1.14.6, after a user block"
            );
        }
        let origin = match whence {
            Whence::Named => Origin::Local(Named::of(dataset)?),
            Whence::Path(path) => Origin::Local(Named::at(path)?),
            &Whence::Remote(number) => Origin::Remote(number),
        };
        Ok(Self { table: Table::list(dataset, chunks)?, origin })
    }

    /// Its file, if that is on this machine.
    pub fn local_file(&self) -> Option<&Named> {
        if let Origin::Local(file) = &self.origin { Some(file) } else { None }
    }

    /// Fails if its file is on this machine, and is not as it was when the chunks were listed.
    pub fn check(&self) -> Result<()> {
        self.local_file().map_or(Ok(()), Named::check)
    }

    /// What its chunks can be read from without fetching any.
    pub fn medium(&self) -> &dyn Medium {
        self.local_file().map_or(Fetched::NOTHING, |file| file)
    }

    pub fn source(&self) -> Source<'_> {
        match self.origin {
            Origin::Remote(file) => Source::Remote(&self.table, file),
            Origin::Local(_) | Origin::Nowhere => Source::File(&self.table, self.medium()),
        }
    }
}
