//! Many reads of datasets whose chunks have been listed once, with no further need of HDF5.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::kept::{Kept, Progress};
use super::member::{Member, Whence};
use super::mosaic::Mosaic;
use super::picks::Picks;
use super::planner::{Planner, Policy, Source, fault_in};
use super::remote::Fetch;
use super::request::RawArray;
use crate::array::{Axis, Element, Memory, Selection, ViewMut};
use crate::engine::ShouldStop;
use crate::error::refuse;
use crate::gpu::Device;
use crate::hdf5::Dataset;
use crate::{Error, Result};

/// A crop that is not aligned lies in about so many chunks.
const PIECES_PER_CROP: usize = 8;
/// A GPU takes far longer to decode so many than to start on a launch.
const LONG_READ_CELLS: usize = 1 << 26;

#[derive(Serialize, Deserialize)]
enum Joined {
    /// The member with this number.
    Stored(usize),
    Virtual(Mosaic),
}

/// How the members make up one array.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Outline {
    shape: Vec<usize>,
    datasets: Vec<Joined>,
    /// Where each of those ends along the first axis.
    ends: Vec<usize>,
}

/// Datasets that are joined along their first axis. Any number of threads may read.
///
/// It starts with none, and must have one before it is read.
#[derive(Default)]
pub struct Reader {
    pub(super) outline: Outline,
    pub(super) members: Vec<Member>,
    pub(super) kept: Option<Kept>,
    /// Reads its remote files.
    pub fetch: Option<Box<Fetch>>,
}

impl Reader {
    pub fn open(dataset: &Dataset) -> Result<Self> {
        let mut reader = Self::default();
        reader.append(dataset, &Whence::Named).map(|()| reader)
    }

    /// Joins a dataset to the end of the first axis.
    pub fn append(&mut self, dataset: &Dataset, whence: &Whence) -> Result<()> {
        let shape = self.shape_with(dataset)?;
        let first = self.members.len();
        let listed = match dataset.is_virtual {
            true => Mosaic::list(dataset, first).map(|(mosaic, members)| (Joined::Virtual(mosaic), members)),
            false => Member::list(dataset, whence).map(|member| (Joined::Stored(first), vec![member])),
        };
        let (joined, members) = match listed {
            Err(Error::Refused(cause)) => refuse!("the dataset cannot be read directly: {cause}"),
            listed => listed?,
        };
        self.members.extend(members);
        self.outline.datasets.push(joined);
        self.outline.ends.push(shape[0]);
        self.outline.shape = shape;
        Ok(())
    }

    /// Its shape with one more dataset, if that can be joined.
    fn shape_with(&self, dataset: &Dataset) -> Result<Vec<usize>> {
        let (own, shape) = (self.shape(), &dataset.shape);
        if dataset.is_writable()? {
            refuse!("a reader needs a file that is open for reading only, since a writer may move its chunks");
        } else if self.kept.is_some() {
            refuse!("the reader has loaded its chunks already; join all datasets first");
        } else if shape.is_empty() {
            refuse!("the dataset has no axes");
        } else if self.members.is_empty() {
            return Ok(shape.clone());
        } else if dataset.element != Some(self.element()) || shape[1..] != own[1..] {
            let (name, own_name) = (dataset.element.map_or("another type", Element::name), self.element().name());
            refuse!(
                "a dataset of {name} {shape:?} cannot be joined to {own_name} {own:?}; only their first axes may differ"
            );
        }
        let Some(length) = own[0].checked_add(shape[0]) else { refuse!("the joined datasets are too long") };
        Ok([&[length], &own[1..]].concat())
    }

    /// Loads every chunk into a device's memory, or the host's. The files are not needed after that.
    pub fn keep(&mut self, device: Option<&'static Device>, progress: Progress) -> Result<()> {
        self.kept = Some(Kept::load(&self.members, self.fetch.as_deref(), device, progress)?);
        Ok(())
    }

    pub fn shape(&self) -> &[usize] {
        &self.outline.shape
    }

    /// The sides of the first dataset's chunks. A virtual one has none.
    pub fn chunk(&self) -> &[usize] {
        if let Joined::Stored(_) = self.outline.datasets[0] { &self.members[0].table.chunks.sides } else { &[] }
    }

    pub fn element(&self) -> Element {
        self.members[0].table.chunks.storage.element
    }

    pub fn kept_in(&self) -> Option<Memory> {
        self.kept.as_ref().map(|kept| kept.memory)
    }

    /// The memory that kept chunks and block indices take.
    pub fn held_bytes(&self) -> usize {
        let surveyed = self.members.iter().map(|member| member.table.surveyed_bytes());
        self.kept.as_ref().map_or(0, |kept| kept.bytes) + surveyed.sum::<usize>()
    }

    /// Reads the picked cells into the array.
    ///
    /// # Safety
    /// The picks were made for this shape. The array has an element for each, which nothing else uses
    /// during the call. Any stream is live.
    pub unsafe fn read(&self, picks: &Picks, mut array: RawArray, should_stop: ShouldStop) -> Result<()> {
        // A long read of kept chunks is queued in rounds, so that the device works while the host plans.
        let is_long = picks.cells() >= LONG_READ_CELLS && self.kept_in().is_some_and(|kept| kept != Memory::Host);
        let late_wait = array.stream.filter(|_| is_long && !array.is_queued);
        array.is_queued = late_wait.is_some() || (array.is_queued && self.kept.is_some());
        // SAFETY: the caller vouches for the array and its stream.
        let Some(mut selection) = unsafe { array.destination(picks.axes.clone(), self.element()) }? else {
            return Ok(());
        };
        fault_in(&mut selection, should_stop)?;
        let policy = Policy { starts_early: is_long && array.is_queued, ..self.policy(should_stop) };
        let result = self.decode(Planner::new(policy, 0), picks, std::iter::once(selection));
        if let Some(stream) = late_wait {
            // SAFETY: the caller vouches for the stream.
            unsafe { Device::holding(array.address as u64)?.wait_for(stream) }?;
        }
        result
    }

    /// Reads the same picks from each row of `starts` on, into an array with one more axis.
    ///
    /// # Safety
    /// As for [`Self::read`], for the cells of all crops.
    pub unsafe fn crops(
        &self,
        starts: &[u64],
        picks: &Picks,
        mut array: RawArray,
        should_stop: ShouldStop,
    ) -> Result<()> {
        self.check_crops(starts, &picks.reach())?;
        let count = starts.len() / picks.axes.len();
        let axes = std::iter::once(Axis::whole(count)).chain(picks.axes.iter().copied()).collect();
        array.is_queued &= self.kept.is_some();
        // SAFETY: the caller vouches for the array and its stream, and the crops have been checked.
        let Some(mut batch) = unsafe { array.destination(axes, self.element()) }? else { return Ok(()) };
        fault_in(&mut batch, should_stop)?;
        self.decode(Planner::new(self.policy(should_stop), count * PIECES_PER_CROP), picks, batch.crops(starts))
    }

    fn check_crops(&self, starts: &[u64], reach: &[usize]) -> Result<()> {
        let (shape, rank) = (self.shape(), self.shape().len());
        if !starts.len().is_multiple_of(rank) {
            refuse!("the dataset has {rank} axes, so each start needs {rank} numbers");
        }
        for (number, start) in starts.chunks(rank).enumerate() {
            if (0..rank).any(|at| start[at] > (shape[at] - reach[at]) as u64) {
                let start: Vec<i64> = start.iter().map(|at| at.cast_signed()).collect();
                refuse!("crop {number} is out of range: {reach:?} cells from {start:?} do not lie in {shape:?}");
            }
        }
        Ok(())
    }

    fn policy<'a>(&'a self, should_stop: ShouldStop<'a>) -> Policy<'a> {
        Policy { surveys: self.kept.is_none(), fetch: self.fetch.as_deref(), should_stop, ..Policy::default() }
    }

    /// Each file that is read is checked both before and after.
    pub(super) fn decode<'a>(
        &'a self,
        mut planner: Planner<'a>,
        picks: &Picks,
        mut selections: impl Iterator<Item = Selection<ViewMut<'a>>>,
    ) -> Result<()> {
        let mut touched = BTreeSet::new();
        let mut add = |number: usize, cells| {
            let member = &self.members[number];
            if let Some(kept) = &self.kept {
                return planner.add(Source::Kept(&member.table, &kept.held[number]), cells);
            } else if touched.insert(number) {
                member.check()?;
            }
            planner.add(member.source(), cells)
        };
        let mut add_box = |cells| self.outline.cut(cells, &mut add);
        let added = selections.try_for_each(|selection| picks.for_each_box(selection, &mut add_box));
        let result = added.and_then(|()| planner.run());
        // A change explains any damage that was found.
        touched.into_iter().try_for_each(|number| self.members[number].check()).and(result)
    }
}

impl Outline {
    /// Cuts a selection into cells of members, and gives `visit` each with its member's number.
    #[inline]
    fn cut<'a>(
        &self,
        selection: Selection<ViewMut<'a>>,
        visit: &mut impl FnMut(usize, Selection<ViewMut<'a>>) -> Result<()>,
    ) -> Result<()> {
        selection.cut_along(0, &self.ends).try_for_each(|(number, cells)| {
            let cells = cells.counted_from(0, number.checked_sub(1).map_or(0, |before| self.ends[before]));
            match &self.datasets[number] {
                &Joined::Stored(member) => visit(member, cells),
                Joined::Virtual(mosaic) => mosaic.cut(cells, visit),
            }
        })
    }
}
