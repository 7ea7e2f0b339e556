//! A reader's compressed chunks, held in the host's or a device's memory.

use std::ops::Range;

use super::member::{Member, Origin};
use super::remote::{Fetch, RemoteRange, for_each_wave, wave_bytes};
use super::table::Table;
use crate::array::Memory;
use crate::codec::{Bytes, Content, Medium, OnDevice, Stored, Survey};
use crate::cpu::{self, Scratch};
use crate::error::reserve;
use crate::gpu::{Device, KeptChunks};
use crate::settings::settings;
use crate::{Error, Result, platform, pool};

/// The stored bytes of a local file that are loaded between two reports of progress.
const STEP_BYTES: usize = 128 << 20;
/// And the most chunks.
const STEP_CHUNKS: usize = 1 << 14;

/// Is told the stored bytes that are loaded, and their total. It may stop the loading.
pub type Progress<'a> = &'a mut dyn FnMut(usize, usize) -> Result<()>;

enum Place {
    /// These bytes of the host's buffer. A raw chunk has no survey.
    Host(Range<usize>, Option<Survey>),
    Device(OnDevice),
}

/// The chunks of one member.
pub struct Held {
    /// One for each slot.
    places: Vec<Place>,
    host: Vec<u8>,
    is_on_device: bool,
}

pub struct Kept {
    pub memory: Memory,
    /// All that it holds, block indices included.
    pub bytes: usize,
    /// One for each member.
    pub held: Vec<Held>,
    /// What every `Place::Device` points into.
    _device: Option<KeptChunks>,
}

impl Kept {
    /// Reads, verifies and indexes every chunk. All memory is allocated first.
    pub fn load(
        members: &[Member],
        fetch: Option<&Fetch>,
        device: Option<&'static Device>,
        progress: Progress,
    ) -> Result<Self> {
        let mut held =
            members.iter().map(|member| Held::empty(member, device.is_some())).collect::<Result<Vec<_>>>()?;
        let device_bytes = members.iter().map(device_room).fold(0, usize::saturating_add);
        let on_device = device.map(|device| KeptChunks::new(device, device_bytes)).transpose()?;

        let total = members.iter().flat_map(|member| &member.table.extents).map(|extent| extent.bytes).sum();
        let mut done = 0;
        progress(done, total)?;
        for (member, held) in members.iter().zip(&mut held) {
            for_each_step(member, fetch, |slots, file| {
                held.load(&member.table, slots.clone(), file, on_device.as_ref())?;
                done += member.table.extents[slots].iter().map(|extent| extent.bytes).sum::<usize>();
                progress(done, total)
            })?;
        }
        let bytes = held.iter().map(Held::host_bytes).sum::<usize>() + device.map_or(0, |_| device_bytes);
        let memory = device.map_or(Memory::Host, |device| Memory::Device(device.ordinal));
        Ok(Self { memory, bytes, held, _device: on_device })
    }
}

/// The room that a member's coded chunks take on a device.
fn device_room(member: &Member) -> usize {
    let Table { chunks, extents, .. } = &member.table;
    let coded = extents.iter().filter(|extent| !extent.is_raw());
    coded.map(|extent| KeptChunks::bytes_for(&chunks.storage.codec.header, extent.bytes)).fold(0, usize::saturating_add)
}

/// Gives `load` a member's slots, a step at a time, and what they can be read from.
fn for_each_step(
    member: &Member,
    fetch: Option<&Fetch>,
    mut load: impl FnMut(Range<usize>, &dyn Medium) -> Result<()>,
) -> Result<()> {
    let table = &member.table;
    if let (&Origin::Remote(file), Some(fetch)) = (&member.origin, fetch) {
        let whole = |slot: usize| RemoteRange::new(file, table.extents[slot].address, 0..table.extents[slot].bytes);
        let waves = steps(table, wave_bytes()).map(|slots| (slots.clone().map(whole).collect(), slots));
        return for_each_wave(fetch, waves.collect(), |wave, slots| load(slots, &wave.of(file)));
    }
    member.check()?;
    for slots in steps(table, STEP_BYTES) {
        let loaded = load(slots, member.medium());
        // A change explains any damage that was found.
        member.check().and(loaded)?;
    }
    member.local_file().inspect(|file| file.close());
    Ok(())
}

/// Cuts a table's slots into steps of about so many stored bytes.
fn steps(table: &Table, bytes: usize) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let (start, mut taken) = (end, 0);
        while end < table.extents.len() && taken < bytes && end - start < STEP_CHUNKS {
            taken += table.extents[end].bytes;
            end += 1;
        }
        (start < end).then_some(start..end)
    })
}

impl Held {
    /// Only a codec runs on a device, so raw chunks stay on the host in any case.
    fn empty(member: &Member, is_on_device: bool) -> Result<Self> {
        let extents = &member.table.extents;
        let on_host = extents.iter().filter(|extent| !is_on_device || extent.is_raw());
        let bytes = on_host.map(|extent| extent.bytes).fold(0, usize::saturating_add);
        let mut host: Vec<u8> = bytemuck::try_zeroed_vec(bytes).map_err(|()| Error::Memory(bytes))?;
        platform::advise_huge_pages(host.as_mut_ptr(), bytes);
        let mut places = Vec::new();
        reserve(&mut places, extents.len())?;
        Ok(Self { places, host, is_on_device })
    }

    /// Loads the next `slots`.
    fn load(
        &mut self,
        table: &Table,
        slots: Range<usize>,
        file: &dyn Medium,
        device: Option<&KeptChunks>,
    ) -> Result<()> {
        let end_of = |place: &Place| if let Place::Host(bytes, _) = place { Some(bytes.end) } else { None };
        let (size, used) = (self.host.len(), self.places.iter().rev().find_map(end_of).unwrap_or(0));
        let mut free = &mut self.host[used..];
        let with_room = slots.map(|slot| {
            let device = device.filter(|_| !table.extents[slot].is_raw());
            let (offset, bytes) = (size - free.len(), if device.is_some() { 0 } else { table.extents[slot].bytes });
            (slot, device, offset, free.split_off_mut(..bytes).expect("room for every chunk"))
        });
        let loaded =
            pool::map_each(with_room.collect(), settings().threads, |(slot, device, offset, room)| match device {
                Some(device) => to_device(table, slot, file, device),
                None => Ok(Place::Host(offset..offset + room.len(), read(table, slot, file, room)?)),
            });
        self.places.append(&mut loaded.into_iter().collect::<Result<_>>()?);
        Ok(())
    }

    fn host_bytes(&self) -> usize {
        let survey_bytes = |place: &Place| if let Place::Host(_, Some(survey)) = place { survey.bytes() } else { 0 };
        self.host.len() + self.places.iter().map(survey_bytes).sum::<usize>()
    }

    pub fn is_on_device(&self) -> bool {
        self.is_on_device
    }

    /// The chunk in this slot of the member's table.
    #[inline]
    pub fn content(&self, table: &Table, slot: usize) -> Content<'_> {
        match &self.places[slot] {
            Place::Device(kept) => {
                Content::Coded(Stored { bytes: Bytes::Device(kept), has_checksum: false, survey: None })
            }
            Place::Host(bytes, survey) => {
                let bytes = Bytes::Host(self.host[bytes.clone()].into());
                table.chunks.content(bytes, table.extents[slot].skipped, survey.as_ref())
            }
        }
    }
}

/// Reads a chunk into `room`, and surveys it unless it is raw.
fn read(table: &Table, slot: usize, file: &dyn Medium, room: &mut [u8]) -> Result<Option<Survey>> {
    match table.content(slot, file) {
        Content::Coded(stored) => {
            stored.copy(0, room)?;
            let copy = Stored { has_checksum: stored.has_checksum, ..Stored::borrowed(room) };
            cpu::survey(&table.chunks.storage.codec, &copy, &mut Scratch::default()).map(Some)
        }
        Content::Raw(stored) => stored.copy(0, room).map(|()| None),
        Content::Fill(_) => unreachable!("a slot has a stored chunk"),
    }
}

fn to_device(table: &Table, slot: usize, file: &dyn Medium, device: &KeptChunks) -> Result<Place> {
    let bytes = table.extents[slot].bytes;
    let mut chunk: Vec<u8> = bytemuck::try_zeroed_vec(bytes).map_err(|()| Error::Memory(bytes))?;
    let survey = read(table, slot, file, &mut chunk)?.expect("the chunk is coded");
    // SAFETY: `Kept` owns both the result and `device`, and lends the one only while it has the other.
    unsafe { device.add(&table.chunks.storage.codec.header, &chunk[..survey.length], &survey) }.map(Place::Device)
}
