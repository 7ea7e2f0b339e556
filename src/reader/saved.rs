//! A reader as plain words, from which another process makes its own with no HDF5.
//!
//! After a version word, each member is six lists, and each list starts with its length: its facts
//! (type, byte order, checksum, fill), `cd_values`, shape and chunk, stamp, path, and extents.
#![forbid(unsafe_code)]

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use super::Reader;
use super::file::{Named, Source};
use super::member::Member;
use crate::array::{Element, PerAxis};
use crate::codec::{Codec, Storage};
use crate::dataset::ZfpChunks;
use crate::error::{refuse, reserve};
use crate::format::{Header, Hints, Shape};
use crate::hdf5::Extent;
use crate::{Error, Result};

const VERSION: u64 = 1;
const EXTENT_WORDS: usize = 4;

impl Reader {
    /// What it keeps in memory is left out.
    pub fn save(&self) -> Result<Vec<u64>> {
        let mut words = vec![VERSION];
        for member in &self.members {
            for list in lists_of(member)? {
                words.push(list.len() as u64);
                words.extend(list);
            }
            reserve(&mut words, 1 + EXTENT_WORDS * member.extents.len())?;
            words.push((EXTENT_WORDS * member.extents.len()) as u64);
            for &Extent { number, address, bytes, skipped } in &member.extents {
                words.extend([number as u64, address, bytes as u64, skipped.into()]);
            }
        }
        Ok(words)
    }

    pub fn restore(words: &[u64]) -> Result<Self> {
        let [VERSION, rest @ ..] = words else { refuse!("the reader was saved by a later release of h5zfp") };
        let mut rest = rest;
        let damaged = || Error::Refused("the saved reader is damaged, or too large for memory".into());
        let mut reader = Self::of(next_member(&mut rest).ok_or_else(damaged)?);
        while !rest.is_empty() {
            reader.push(next_member(&mut rest).ok_or_else(damaged)?)?;
        }
        Ok(reader)
    }
}

/// All of a member's lists but its extents.
fn lists_of(member: &Member) -> Result<[Vec<u64>; 5]> {
    let Source::Named(file) = &member.source else { refuse!("a reader that borrows its file cannot be saved") };
    let Storage { codec, element, swapped, has_checksum } = member.chunks.storage;
    // Decoding never needs the hints.
    let header = Header { hints: Hints::default(), ..codec.header };
    Ok([
        vec![element as u64, swapped.into(), has_checksum.into(), u64::from_le_bytes(member.fill)],
        header.to_words()?.into_iter().map(u64::from).collect(),
        member.shape.iter().chain(&member.chunks.sides).map(|&size| size as u64).collect(),
        file.stamp.to_vec(),
        file.path.as_os_str().as_bytes().iter().map(|&byte| byte.into()).collect(),
    ])
}

fn next_member(words: &mut &[u64]) -> Option<Member> {
    let mut next_list = || {
        let length = *words.split_off_first()?;
        words.split_off(..length as usize)
    };
    let [element, swapped, has_checksum, fill] = *next_list()? else { return None };
    let element = Element::all().find(|&known| known as u64 == element)?;
    let header = Header::parse(&next_list()?.iter().map(|&word| word as u32).collect::<Vec<_>>()).ok()?;
    let sizes = next_list()?;
    let (shape, sides) = sizes.split_at(sizes.len() / 2);
    if shape.len() != sides.len() || sides.contains(&0) || Shape::of_chunk(sides) != Ok(header.shape) {
        return None;
    }
    let stamp = next_list()?.try_into().ok()?;
    let path = OsString::from_vec(next_list()?.iter().map(|&byte| byte as u8).collect());
    let extent = |&[number, address, bytes, skipped]: &[u64; EXTENT_WORDS]| Extent {
        number: number as usize,
        address,
        bytes: bytes as usize,
        skipped: skipped as u32,
    };
    let (listed, mut extents) = (next_list()?.as_chunks().0, Vec::new());
    reserve(&mut extents, listed.len()).ok()?;
    extents.extend(listed.iter().map(extent));

    let per_axis = |sizes: &[u64]| sizes.iter().map(|&size| size as usize).collect::<PerAxis<_>>();
    let storage =
        Storage { codec: Codec::new(header), element, swapped: swapped != 0, has_checksum: has_checksum != 0 };
    let (chunks, source) =
        (ZfpChunks { storage, sides: per_axis(sides) }, Source::Named(Named::new(path.into(), stamp)));
    Member::new(chunks, per_axis(shape), extents, fill.to_le_bytes(), source).ok()
}
