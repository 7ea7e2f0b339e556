//! A virtual dataset, as boxes of stored datasets.
//!
//! The borders of all its mappings cut it into a grid of *tiles*, each of which lies in one mapping or in none:
//!
//! ```text
//! +-----+---------+        +-----+---+-----+
//! |  a  |    b    |        |  a  | b |  b  |
//! +-----+---+-----+   ->   +-----+---+-----+
//! |    c    |              |  c  | c | fill|
//! +---------+              +-----+---+-----+
//! ```
#![forbid(unsafe_code)]

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::OsString;
use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::chunks::ZfpChunks;
use super::file::Named;
use super::member::{Member, Origin, Whence};
use super::picks::pair_axes;
use super::table::Table;
use crate::array::{Axis, PerAxis, Selection, ViewMut};
use crate::error::refuse;
use crate::hdf5::{Dataset, Mapping};
use crate::{Error, Result};

const MOST_TILES: usize = 1 << 24;
/// The part that has the fill value. It comes first.
const UNMAPPED: u32 = 0;

/// The cells that come from one member.
#[derive(Serialize, Deserialize)]
struct Part {
    member: usize,
    /// Where they lie in the mosaic.
    place: Vec<Range<usize>>,
    /// Along each of the member's axes: where they lie, and which of the mosaic's axes that is.
    cells: Vec<(Axis, Option<usize>)>,
}

#[derive(Serialize, Deserialize)]
pub struct Mosaic {
    /// Along each axis, where each tile ends.
    ends: Vec<Vec<usize>>,
    /// The number of each tile's part, in C order.
    tiles: Vec<u32>,
    parts: Vec<Part>,
}

impl Mosaic {
    /// Lists a virtual dataset's sources. They are its members, which are numbered from `first_member`.
    pub fn list(dataset: &Dataset, first_member: usize) -> Result<(Self, Vec<Member>)> {
        // Sources are sought beside the name that the file was opened by, so that name must still lead to it.
        Named::of(dataset)?;
        let Some(unwritten) = dataset.element.map(|own| ZfpChunks::unwritten(dataset, own)).transpose()?.flatten()
        else {
            refuse!("the virtual dataset does not hold plain numbers, or is too large");
        };
        let fill = Table::new(unwritten, Vec::new(), dataset.fill_value()?)?;
        let mut members = vec![Member { table: fill, origin: Origin::Nowhere }];
        let whole = dataset.shape.iter().map(|&size| Axis::whole(size));
        let place = dataset.shape.iter().map(|&size| 0..size).collect();
        let mut parts = vec![Part { member: first_member, place, cells: whole.zip((0..).map(Some)).collect() }];

        let mut listed = HashMap::new();
        for (number, (file, name)) in dataset.sources()?.into_iter().enumerate() {
            let mapping = dataset.mapping(number)?;
            let Some(file) = file else { refuse!("the file of the source {name:?} is not found") };
            let (member, shape) = match listed.entry((file, name)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let (member, shape) = list_source(dataset, new.key())?;
                    members.push(member);
                    new.insert((first_member + members.len() - 1, shape))
                }
            };
            parts.push(Part::new(mapping, *member, shape, &dataset.shape)?);
        }
        if members.len() == 1 {
            refuse!("the virtual dataset has no source");
        }
        Ok((Self::of_parts(parts)?, members))
    }

    fn of_parts(parts: Vec<Part>) -> Result<Self> {
        let ends_along = |at: usize| {
            let borders = parts.iter().flat_map(|part| [part.place[at].start, part.place[at].end]);
            let mut ends: Vec<usize> = borders.filter(|&border| border > 0).collect();
            ends.sort_unstable();
            ends.dedup();
            ends
        };
        let ends: Vec<Vec<usize>> = (0..parts[0].place.len()).map(ends_along).collect();
        let count = ends.iter().map(Vec::len).fold(1, usize::saturating_mul);
        if count > MOST_TILES {
            refuse!("the borders of the virtual dataset's mappings cut it into over {MOST_TILES} boxes");
        }
        let mut tiles = vec![UNMAPPED; count];
        for (part, number) in parts.iter().zip(0..).skip(1) {
            for tile in tiles_in(&ends, &part.place) {
                if std::mem::replace(&mut tiles[tile], number) != UNMAPPED {
                    refuse!("the virtual dataset's mappings overlap");
                }
            }
        }
        Ok(Self { ends, tiles, parts })
    }

    /// Cuts a selection into cells of members, and gives `visit` each with its member's number.
    pub fn cut<'a>(
        &self,
        selection: Selection<ViewMut<'a>>,
        visit: &mut impl FnMut(usize, Selection<ViewMut<'a>>) -> Result<()>,
    ) -> Result<()> {
        self.cut_from(0, 0, selection, visit)
    }

    /// Cuts along axis `at` and all later ones. The earlier ones have led to the tiles that `outer` numbers.
    fn cut_from<'a>(
        &self,
        at: usize,
        outer: usize,
        selection: Selection<ViewMut<'a>>,
        visit: &mut impl FnMut(usize, Selection<ViewMut<'a>>) -> Result<()>,
    ) -> Result<()> {
        let Some(ends) = self.ends.get(at) else {
            let part = &self.parts[self.tiles[outer] as usize];
            return visit(part.member, part.in_member(selection));
        };
        let mut pieces = selection.cut_along(at, ends);
        pieces.try_for_each(|(number, piece)| self.cut_from(at + 1, outer * ends.len() + number, piece, visit))
    }
}

/// A source as a member, and its shape.
fn list_source(dataset: &Dataset, (file, name): &(PathBuf, OsString)) -> Result<(Member, Vec<usize>)> {
    dataset.with_source(file, name, |source| {
        if source.element != dataset.element {
            refuse!("the source {name:?} in {file:?} has another type");
        }
        match Member::list(source, &Whence::Named) {
            Err(Error::Refused(cause)) => refuse!("for the source {name:?} in {file:?}, {cause}"),
            listed => Ok((listed?, source.shape.clone())),
        }
    })
}

/// The numbers of the tiles in a box.
fn tiles_in(ends: &[Vec<usize>], place: &[Range<usize>]) -> Vec<usize> {
    ends.iter().zip(place).fold(vec![0], |outer_tiles, (ends, cells)| {
        let [first, end] = [cells.start, cells.end].map(|cell| ends.partition_point(|&end| end <= cell));
        outer_tiles.iter().flat_map(|outer| outer * ends.len() + first..outer * ends.len() + end).collect()
    })
}

impl Part {
    fn new(mapping: Mapping, member: usize, member_shape: &[usize], shape: &[usize]) -> Result<Self> {
        let cells = mapping.cells.unwrap_or_else(|| member_shape.iter().map(|&size| Axis::whole(size)).collect());
        let fits = |axes: &[Axis], shape: &[usize]| {
            axes.len() == shape.len() && axes.iter().zip(shape).all(|(axis, &size)| axis.fits(size))
        };
        let is_box = mapping.place.iter().all(|axis| axis.step == 1);
        match pair_axes(&cells, &mapping.place) {
            Some(pairs) if is_box && fits(&cells, member_shape) && fits(&mapping.place, shape) => Ok(Self {
                member,
                place: mapping.place.iter().map(|axis| axis.start..axis.start + axis.count).collect(),
                cells: cells.into_iter().zip(pairs).collect(),
            }),
            _ => refuse!("the virtual dataset has a mapping that is no box, or that does not fit its source"),
        }
    }

    /// The member's cells for a selection that lies in this part.
    fn in_member<'a>(&self, selection: Selection<ViewMut<'a>>) -> Selection<ViewMut<'a>> {
        let wanted = PerAxis::from_slice(selection.axes());
        selection.moved(self.cells.iter().map(|&(cells, own_axis)| {
            let Some(at) = own_axis else { return (cells, None) };
            let Axis { start, count, step } = wanted[at];
            (Axis { start: cells.cell(start - self.place[at].start), count, step: step * cells.step }, own_axis)
        }))
    }
}
