//! The jobs that the engine takes, and hands to a backend in batches.

use super::{Bytes, Codec, Stored};
use crate::Result;
use crate::array::{Element, Memory, View, ViewMut, Window};

/// How one dataset's chunks are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Storage {
    pub codec: Codec,
    /// The type of the cells that the codec takes and gives.
    pub element: Element,
    /// Raw chunks and the fill value have the other byte order than those cells.
    pub swapped: bool,
    /// `fletcher32` follows ZFP.
    pub has_checksum: bool,
}

impl Storage {
    /// ZFP alone, on cells whose bytes are left as they come.
    pub fn plain(codec: Codec) -> Self {
        Self { codec, element: codec.element(), swapped: false, has_checksum: false }
    }
}

/// What a chunk holds.
pub enum Content<'a> {
    Coded(Stored<'a>),
    /// Cells that an optional filter has left as they were.
    Raw(Stored<'a>),
    /// The one value of a chunk that was never written, at the start of these bytes.
    Fill([u8; 8]),
}

impl<'a> Content<'a> {
    pub fn coded(&self) -> Option<&Stored<'a>> {
        if let Self::Coded(stored) = self { Some(stored) } else { None }
    }

    #[inline]
    pub fn memory(&self) -> Memory {
        match self.coded().map(|stored| &stored.bytes) {
            Some(Bytes::Device(kept)) => Memory::Device(kept.ordinal()),
            _ => Memory::Host,
        }
    }

    /// The most bytes that a backend must take a copy of.
    #[inline]
    pub fn bytes_to_fetch(&self) -> usize {
        match self {
            Self::Coded(stored) | Self::Raw(stored) if self.memory() == Memory::Host => stored.length(),
            _ => 0,
        }
    }

    /// All cells of a chunk that is not coded. They are read into `buffer` if they are in a file.
    pub fn plain_cells<'b>(&'b self, storage: &Storage, buffer: &'b mut Vec<u8>) -> Result<View<'b>> {
        let (header, element) = (&storage.codec.header, storage.element);
        let cells = match self {
            Self::Raw(stored) => View::dense(stored.raw(header, buffer)?, element, header.shape.size()),
            Self::Fill(value) => View::repeat(value, element, header.shape.size()),
            Self::Coded(_) => unreachable!("a coded chunk goes to a backend"),
        };
        Ok(cells.swapped(storage.swapped))
    }
}

/// Some cells of a chunk, to be put into an array.
pub struct Decoding<'a> {
    pub storage: &'a Storage,
    pub content: Content<'a>,
    pub window: Window,
    /// It has the window's counts. Cells are converted to its type.
    pub into: ViewMut<'a>,
}

impl Decoding<'_> {
    /// Whether the codec can write to the array itself.
    pub fn is_direct(&self) -> bool {
        self.into.element == self.storage.element
    }

    /// Whether its blocks can be found only by a scan.
    #[inline]
    pub fn needs_scan(&self) -> bool {
        let is_unindexed = |stored: &Stored| stored.index().is_none() && self.content.memory() == Memory::Host;
        !self.storage.codec.is_fixed_rate() && self.content.coded().is_some_and(is_unindexed)
    }

    /// Whether one launch can take both jobs.
    #[inline]
    pub fn is_like(&self, other: &Self) -> bool {
        let is_same_source = match (&self.content, &other.content) {
            (Content::Coded(own), Content::Coded(theirs)) => {
                self.content.memory() == other.content.memory() && own.index().is_some() == theirs.index().is_some()
            }
            (own, theirs) => own.coded().is_none() && theirs.coded().is_none(),
        };
        let is_same_along = |at: usize| {
            self.window.0[at].step == other.window.0[at].step && self.into.strides[at] == other.into.strides[at]
        };
        // Only the decoder itself takes an address for each job.
        let has_own_address = self.is_direct() && self.content.coded().is_some();
        (std::ptr::eq(self.storage, other.storage) || self.storage == other.storage)
            && is_same_source
            && (0..4).all(is_same_along)
            && (self.into.memory, self.into.stream) == (other.into.memory, other.into.stream)
            && self.into.element == other.into.element
            && (has_own_address || self.into.base == other.into.base)
    }

    /// Panics unless the window lies in the chunk and fits the array. A launch relies on it.
    #[inline]
    pub fn check(&self) {
        let header = &self.storage.codec.header;
        assert!(self.window.fits(header.shape.size()) && self.window.counts() == self.into.counts);
        assert!(self.storage.element.bits() == header.scalar.bits());
    }
}

/// Some cells of an array, to be stored in a chunk.
pub struct Encoding<'a> {
    pub storage: &'a Storage,
    pub window: Window,
    /// It has the window's counts, and the storage's type.
    pub from: View<'a>,
    /// What the chunk holds now, unless the window covers it.
    pub old: Option<Content<'a>>,
    /// Where the window covers it: stored chunks that may be what it held. They count as `old` does.
    pub earlier: &'a [&'a [u8]],
}

impl Encoding<'_> {
    /// Whether one launch can take both jobs.
    pub fn is_like(&self, other: &Self) -> bool {
        self.storage == other.storage
            && (self.from.memory, self.from.strides) == (other.from.memory, other.from.strides)
    }
}
