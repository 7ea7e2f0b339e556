//! Many small reads of datasets whose chunks have been listed once, with no further need of HDF5.

mod file;
mod kept;
mod member;
mod round;
mod saved;

pub use kept::Progress;

use kept::Kept;
use member::Member;
use round::Round;

use crate::Result;
use crate::array::{Axis, Element, Memory, PerAxis, Selection, ViewMut};
use crate::dataset::{RawArray, check_axes, fault_in};
use crate::engine::ShouldStop;
use crate::error::refuse;
use crate::gpu::Device;
use crate::hdf5::Dataset;

/// One dataset, or several that are joined along their first axis. Any number of threads may read.
pub struct Reader {
    members: Vec<Member>,
    /// Where each member ends along the first axis.
    ends: Vec<usize>,
    shape: PerAxis<usize>,
    kept: Option<Kept>,
}

impl Reader {
    pub fn open(dataset: &Dataset) -> Result<Self> {
        Member::list(dataset, false).map(Self::of)
    }

    /// A reader that uses HDF5's descriptor, and so leaves the process's locks alone. It keeps no
    /// block indices.
    ///
    /// # Safety
    /// It is used only while the dataset's file is open.
    pub unsafe fn borrowing(dataset: &Dataset) -> Result<Self> {
        Member::list(dataset, true).map(Self::of)
    }

    fn of(member: Member) -> Self {
        Self { ends: vec![member.shape[0]], shape: member.shape.clone(), members: vec![member], kept: None }
    }

    /// Joins another dataset to the end of the first axis.
    pub fn append(&mut self, dataset: &Dataset) -> Result<()> {
        self.push(Member::list(dataset, false)?)
    }

    fn push(&mut self, member: Member) -> Result<()> {
        let (element, shape) = (member.chunks.storage.element, &member.shape);
        if self.kept.is_some() {
            refuse!("the reader has loaded its chunks already; join all datasets first");
        } else if element != self.element() || shape[1..] != self.shape[1..] {
            let (own_type, own_shape) = (self.element().name(), &self.members[0].shape);
            refuse!(
                "a dataset of {} {shape:?} cannot be joined to one of {own_type} {own_shape:?}; only their first axes may differ",
                element.name()
            );
        }
        let Some(end) = self.shape[0].checked_add(shape[0]) else { refuse!("the joined datasets are too long") };
        self.shape[0] = end;
        self.ends.push(end);
        self.members.push(member);
        Ok(())
    }

    /// Loads every chunk into a device's memory, or the host's. The files are not needed after that.
    pub fn keep(&mut self, device: Option<&'static Device>, progress: Progress) -> Result<()> {
        self.kept = Some(Kept::load(&self.members, device, progress)?);
        Ok(())
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The sides of the first dataset's chunks.
    pub fn chunk(&self) -> &[usize] {
        &self.members[0].chunks.sides
    }

    pub fn element(&self) -> Element {
        self.members[0].chunks.storage.element
    }

    pub fn kept_in(&self) -> Option<Memory> {
        self.kept.as_ref().map(|kept| kept.memory)
    }

    /// The memory that kept chunks and block indices take.
    pub fn held_bytes(&self) -> usize {
        self.kept.as_ref().map_or(0, |kept| kept.bytes) + self.members.iter().map(Member::surveyed_bytes).sum::<usize>()
    }

    /// Reads a selection into the array.
    ///
    /// # Safety
    /// The array has an element for each selected cell, which nothing else uses during the call.
    /// Any stream is live.
    pub unsafe fn read(&self, mut axes: PerAxis<Axis>, array: &RawArray, should_stop: ShouldStop) -> Result<()> {
        check_axes(&mut axes, &self.shape)?;
        // SAFETY: the caller vouches for the array and its stream, and the axes have been checked.
        let Some(mut selection) = unsafe { array.destination(axes, self.element()) }? else { return Ok(()) };
        fault_in(&mut selection, should_stop)?;
        self.decode(Round::new(self, should_stop), std::iter::once(selection))
    }

    /// Reads boxes of one `shape` into an array with one more axis. `starts` has a row for each box.
    ///
    /// # Safety
    /// As for [`Self::read`], where the boxes' cells are the selected ones.
    pub unsafe fn crops(
        &self,
        starts: &[u64],
        shape: &[usize],
        array: &RawArray,
        should_stop: ShouldStop,
    ) -> Result<()> {
        self.check_crops(starts, shape)?;
        let count = starts.len() / shape.len();
        let axes = [count].iter().chain(shape).map(|&side| Axis::whole(side)).collect();
        // SAFETY: the caller vouches for the array and its stream, and the boxes have been checked.
        let Some(mut batch) = unsafe { array.destination(axes, self.element()) }? else { return Ok(()) };
        fault_in(&mut batch, should_stop)?;
        self.decode(Round::of_crops(self, count, should_stop), batch.crops(starts))
    }

    fn check_crops(&self, starts: &[u64], shape: &[usize]) -> Result<()> {
        let rank = self.shape.len();
        if shape.len() != rank || !starts.len().is_multiple_of(rank) {
            refuse!("the dataset has {rank} axes, so a crop's shape and each start need {rank} numbers");
        }
        for (number, start) in starts.chunks(rank).enumerate() {
            let fits = |at: usize| self.shape[at].checked_sub(shape[at]).is_some_and(|last| start[at] <= last as u64);
            if !(0..rank).all(fits) {
                let start: Vec<i64> = start.iter().map(|at| at.cast_signed()).collect();
                refuse!("crop {number} is out of range: {shape:?} cells from {start:?} do not lie in {:?}", self.shape);
            }
        }
        Ok(())
    }

    fn decode<'a>(
        &'a self,
        mut round: Round<'a>,
        selections: impl Iterator<Item = Selection<ViewMut<'a>>>,
    ) -> Result<()> {
        for selection in selections {
            for (number, within_member) in selection.cut_joined(&self.ends) {
                round.add(number, within_member)?;
            }
        }
        round.run()
    }
}
