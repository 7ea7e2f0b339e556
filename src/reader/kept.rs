//! A reader's compressed chunks, held in the host's or a device's memory.

use std::ops::Range;

use super::member::Member;
use crate::array::Memory;
use crate::codec::{Bytes, Content, OnDevice, Stored, Survey};
use crate::cpu::{self, Scratch};
use crate::error::reserve;
use crate::gpu::{Device, KeptChunks};
use crate::settings::settings;
use crate::{Error, Result, platform, pool};

/// The stored bytes that are loaded between two reports of progress.
const STEP_BYTES: usize = 128 << 20;
/// And the most chunks.
const STEP_CHUNKS: usize = 1 << 14;

/// Is told the stored bytes that are loaded, and their total. It may stop the loading.
pub type Progress<'a> = &'a mut dyn FnMut(usize, usize) -> Result<()>;

enum Held {
    /// These bytes of the host's buffer. A raw chunk has no survey.
    Host(Range<usize>, Option<Survey>),
    Device(OnDevice),
}

pub struct Kept {
    pub memory: Memory,
    /// All that it holds, block indices included.
    pub bytes: usize,
    /// By member and slot.
    held: Vec<Vec<Held>>,
    host: Vec<u8>,
    /// What every `Held::Device` points into.
    _device: Option<KeptChunks>,
}

impl Kept {
    /// Reads, verifies and indexes every chunk. Only a codec runs on a device, so raw chunks stay on the host.
    pub fn load(members: &[Member], device: Option<&'static Device>, progress: Progress) -> Result<Self> {
        let is_for_device = |member: &Member, slot| device.is_some() && member.content(slot).coded().is_some();
        let (mut total, mut host_bytes, mut device_bytes) = (0usize, 0usize, 0usize);
        for member in members {
            for (slot, extent) in member.extents.iter().enumerate() {
                total = total.saturating_add(extent.bytes);
                if is_for_device(member, slot) {
                    let room = KeptChunks::bytes_for(&member.chunks.storage.codec.header, extent.bytes);
                    device_bytes = device_bytes.saturating_add(room);
                } else {
                    host_bytes = host_bytes.saturating_add(extent.bytes);
                }
            }
        }
        let on_device = device.map(|device| KeptChunks::new(device, device_bytes)).transpose()?;
        let mut host: Vec<u8> = bytemuck::try_zeroed_vec(host_bytes).map_err(|()| Error::Memory(host_bytes))?;
        platform::advise_huge_pages(host.as_mut_ptr(), host_bytes);

        let (mut free, mut done, mut held) = (&mut host[..], 0, Vec::new());
        for member in members {
            member.source.check()?;
            let mut own = Vec::new();
            reserve(&mut own, member.extents.len())?;
            while own.len() < member.extents.len() {
                progress(done, total)?;
                let (mut step, step_end) = (Vec::new(), done + STEP_BYTES);
                for (slot, extent) in member.extents.iter().enumerate().skip(own.len()) {
                    let (offset, bytes) =
                        (host_bytes - free.len(), if is_for_device(member, slot) { 0 } else { extent.bytes });
                    step.push((slot, offset, free.split_off_mut(..bytes).expect("room for every chunk")));
                    done += extent.bytes;
                    if done >= step_end || step.len() == STEP_CHUNKS {
                        break;
                    }
                }
                let loaded = pool::map_each(step, settings().threads, |(slot, offset, place)| match &on_device {
                    Some(kept) if is_for_device(member, slot) => to_device(member, slot, kept),
                    _ => to_host(member, slot, offset, place),
                });
                member.source.check()?;
                own.append(&mut loaded.into_iter().collect::<Result<_>>()?);
            }
            member.source.close();
            held.push(own);
        }
        progress(total, total)?;
        let survey_bytes = |held: &Held| if let Held::Host(_, Some(survey)) = held { survey.bytes() } else { 0 };
        let index_bytes: usize = held.iter().flatten().map(survey_bytes).sum();
        let memory = device.map_or(Memory::Host, |device| Memory::Device(device.ordinal));
        Ok(Self { memory, bytes: host_bytes + device_bytes + index_bytes, held, host, _device: on_device })
    }

    /// The chunk in this slot of `member`, which has this number.
    #[inline]
    pub fn content(&self, member: &Member, number: usize, slot: usize) -> Content<'_> {
        match &self.held[number][slot] {
            Held::Device(kept) => {
                Content::Coded(Stored { bytes: Bytes::Device(kept), has_checksum: false, survey: None })
            }
            Held::Host(place, survey) => {
                let bytes = Bytes::Host(self.host[place.clone()].into());
                member.chunks.content(bytes, member.extents[slot].skipped, survey.as_ref())
            }
        }
    }
}

/// Reads a chunk into `place`, which is at `offset` in the host's buffer.
fn to_host(member: &Member, slot: usize, offset: usize, place: &mut [u8]) -> Result<Held> {
    let survey = match member.content(slot) {
        Content::Coded(stored) => {
            stored.copy(0, place)?;
            let copy = Stored { has_checksum: stored.has_checksum, ..Stored::borrowed(place) };
            Some(cpu::survey(&member.chunks.storage.codec, &copy, &mut Scratch::default())?)
        }
        Content::Raw(stored) => stored.copy(0, place).map(|()| None)?,
        Content::Fill(_) => unreachable!("a slot has a stored chunk"),
    };
    Ok(Held::Host(offset..offset + place.len(), survey))
}

fn to_device(member: &Member, slot: usize, kept: &KeptChunks) -> Result<Held> {
    let bytes = member.extents[slot].bytes;
    let mut chunk: Vec<u8> = bytemuck::try_zeroed_vec(bytes).map_err(|()| Error::Memory(bytes))?;
    let Held::Host(_, Some(survey)) = to_host(member, slot, 0, &mut chunk)? else { unreachable!("the chunk is coded") };
    // SAFETY: `Kept` owns both the result and `kept`, and lends the one only while it has the other.
    unsafe { kept.add(&member.chunks.storage.codec.header, &chunk[..survey.length], &survey) }.map(Held::Device)
}
