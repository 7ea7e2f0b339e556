//! A reader as bytes, from which another process makes its own with no HDF5.
#![forbid(unsafe_code)]

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::Reader;
use super::chunks::{ZfpChunks, shape_of};
use super::member::{Member, Origin};
use super::table::Table;
use crate::array::Element;
use crate::codec::{Codec, Storage};
use crate::error::refuse;
use crate::format::Header;
use crate::hdf5::Extent;
use crate::{Error, Result};

/// The layout may change with any release, so this comes first.
const RELEASE: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize, Deserialize)]
struct SavedTable<'a> {
    /// With its hints, which bear on how it is decoded.
    header: Vec<u32>,
    element: Element,
    swapped: bool,
    has_checksum: bool,
    sides: Vec<usize>,
    grid: Vec<usize>,
    extents: Cow<'a, [Extent]>,
    fill: [u8; 8],
}

impl Reader {
    /// What it keeps in memory is left out.
    pub fn save(&self) -> Result<Vec<u8>> {
        let members = self.members.iter().map(|member| Ok((SavedTable::of(&member.table)?, &member.origin)));
        postcard::to_stdvec(&(RELEASE, &self.outline, members.collect::<Result<Vec<_>>>()?)).map_err(damaged)
    }

    pub fn restore(saved: &[u8]) -> Result<Self> {
        let (release, rest): (&str, _) = postcard::take_from_bytes(saved).map_err(damaged)?;
        if release != RELEASE {
            refuse!("the reader was saved by h5zfp {release}, and this is {RELEASE}; make a new reader");
        }
        let (outline, members): (_, Vec<(SavedTable, Origin)>) = postcard::from_bytes(rest).map_err(damaged)?;
        let members = members.into_iter().map(|(table, origin)| Ok(Member { table: table.restore()?, origin }));
        Ok(Self { outline, members: members.collect::<Result<_>>()?, ..Self::default() })
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Refused(format!("the saved reader is damaged: {cause}"))
}

impl<'a> SavedTable<'a> {
    fn of(table: &'a Table) -> Result<Self> {
        let ZfpChunks { storage: Storage { codec, element, swapped, has_checksum }, ref sides, ref grid } =
            table.chunks;
        Ok(Self {
            header: codec.header.to_words()?,
            element,
            swapped,
            has_checksum,
            sides: sides.to_vec(),
            grid: grid.to_vec(),
            extents: Cow::Borrowed(&table.extents),
            fill: table.fill,
        })
    }

    fn restore(self) -> Result<Table> {
        let Self { header, element, swapped, has_checksum, sides, grid, extents, fill } = self;
        let codec = Codec::new(Header::parse(&header)?);
        if shape_of(&sides) != Ok(codec.header.shape) {
            return Err(damaged("a header does not fit its chunks"));
        }
        let storage = Storage { codec, element, swapped, has_checksum };
        Table::new(ZfpChunks { storage, sides: sides.into(), grid: grid.into() }, extents.into_owned(), fill)
    }
}
