//! Everything that can go wrong, worded for the person who meets it.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::platform::StandardFloats;

/// A failure, with its cause in the message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The filter parameters stored with a dataset cannot be read.
    #[error("malformed ZFP header: {0}")]
    Header(String),
    /// A chunk ends before its last block does.
    #[error("truncated ZFP chunk: {bytes} bytes do not hold the {blocks} blocks that the header describes")]
    Truncated {
        /// The stored size of the chunk.
        bytes: usize,
        /// The number of blocks in a chunk.
        blocks: usize,
    },
    /// The exact values after a chunk's stream cannot be read.
    #[error("damaged ZFP chunk: its trailer of exact values {0}")]
    Trailer(&'static str),
    /// A chunk is damaged in another way, such as a wrong checksum.
    #[error("damaged chunk: {0}")]
    Damaged(String),
    /// A request that cannot be met.
    #[error("{0}")]
    Refused(String),
    /// The GPU is absent or has failed.
    #[error("the GPU cannot be used: {0}")]
    Gpu(String),
    /// An HDF5 call or a file read has failed.
    #[error("{0}")]
    Io(String),
    /// An allocation of this many bytes has failed.
    #[error("out of memory: cannot allocate {0} bytes")]
    Memory(usize),
    /// The caller asked for a long call to stop.
    #[error("interrupted")]
    Interrupted,
}

/// What a caller can do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The stored bytes are not what a writer left.
    Damaged,
    /// The request cannot be met, and nothing was done.
    Refused,
    /// The GPU is absent or has failed.
    Gpu,
    /// HDF5 or the operating system has failed.
    Io,
    /// Host memory ran out.
    Memory,
    /// The caller asked for the call to stop.
    Interrupted,
}

impl Error {
    /// Its kind, which stays the same however the message is worded.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Header(_) | Self::Truncated { .. } | Self::Trailer(_) | Self::Damaged(_) => ErrorKind::Damaged,
            Self::Refused(_) => ErrorKind::Refused,
            Self::Gpu(_) => ErrorKind::Gpu,
            Self::Io(_) => ErrorKind::Io,
            Self::Memory(_) => ErrorKind::Memory,
            Self::Interrupted => ErrorKind::Interrupted,
        }
    }

    /// The operating system's number for the cause, where a read or a write of a file has failed.
    pub fn errno(&self) -> Option<i32> {
        // HDF5 gives the number only in its text, and `of_file` follows its form.
        let Self::Io(text) = self else { return None };
        let (_, rest) = text.rsplit_once("errno = ")?;
        let digits = rest.split(|letter: char| !letter.is_ascii_digit()).next()?;
        digits.parse().ok().filter(|&number| number > 0)
    }

    /// A failure of the operating system, while `doing` something with a file.
    pub(crate) fn of_file(doing: impl std::fmt::Display, cause: &std::io::Error) -> Self {
        match cause.raw_os_error() {
            Some(number) => Self::Io(format!("cannot {doing}: {cause}, errno = {number}")),
            None => Self::Io(format!("cannot {doing}: {cause}")),
        }
    }
}

/// The result of every fallible call.
pub type Result<T> = std::result::Result<T, Error>;

/// Returns [`Error::Refused`] with a formatted message.
macro_rules! refuse {
    ($($text:tt)*) => { return Err($crate::Error::Refused(format!($($text)*))) };
}
pub(crate) use refuse;

/// Lengthens `buffer` to at least `len` zeroed items, where `resize` would abort the host for want of memory.
pub(crate) fn grow<T: Copy + Default>(buffer: &mut Vec<T>, len: usize) -> Result<()> {
    if let Some(more) = len.checked_sub(buffer.len()) {
        reserve(buffer, more)?;
        buffer.resize(len, T::default());
    }
    Ok(())
}

/// Makes room for `more` items, where `push` or `extend` would abort the host for want of memory.
#[inline]
pub(crate) fn reserve<T>(buffer: &mut Vec<T>, more: usize) -> Result<()> {
    let wanted = buffer.len().saturating_add(more);
    buffer.try_reserve(more).map_err(|_| Error::Memory(wanted.saturating_mul(size_of::<T>())))
}

/// A thread's latest failure, as C is told of it.
#[derive(Default)]
struct LastError {
    text: CString,
    errno: i32,
    kind: Option<ErrorKind>,
}

thread_local!(static LAST_ERROR: RefCell<LastError> = RefCell::default());

/// Runs what C has called: no panic escapes, the host's floating-point state has no effect, and a
/// failure is kept for [`last_error`].
pub fn shielded<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    let _floats = StandardFloats::enter();
    let result = catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::Io(format!("internal error in h5zfp: {}", text.unwrap_or("unknown"))))
    });
    result.inspect_err(|error| {
        let text = CString::new(error.to_string()).unwrap_or_default();
        _ = LAST_ERROR.try_with(|last| {
            last.replace(LastError { text, errno: error.errno().unwrap_or(0), kind: Some(error.kind()) })
        });
    })
}

/// The text of this thread's latest failure, which stays valid until its next.
pub fn last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().text.as_ptr()).unwrap_or(c"".as_ptr())
}

/// The [`Error::errno`] of this thread's latest failure, or 0.
pub fn last_errno() -> i32 {
    LAST_ERROR.try_with(|last| last.borrow().errno).unwrap_or(0)
}

/// The kind of this thread's latest failure.
pub fn last_kind() -> Option<ErrorKind> {
    LAST_ERROR.try_with(|last| last.borrow().kind).ok()?
}
