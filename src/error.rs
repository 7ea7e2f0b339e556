//! Everything that can go wrong, worded for the person who meets it.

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
        buffer.try_reserve(more).map_err(|_| Error::Memory(len.saturating_mul(size_of::<T>())))?;
        buffer.resize(len, T::default());
    }
    Ok(())
}

thread_local!(static LAST_ERROR: std::cell::RefCell<std::ffi::CString> = std::cell::RefCell::default());

/// Runs what C has called, so that no panic escapes, and keeps a failure's text for [`last_error`].
pub fn shielded<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(call)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::Io(format!("internal error in h5zfp: {}", text.unwrap_or("unknown"))))
    });
    result.inspect_err(|error| {
        _ = LAST_ERROR.try_with(|last| last.replace(std::ffi::CString::new(error.to_string()).unwrap_or_default()))
    })
}

/// The text of this thread's latest failure, which stays valid until its next.
pub fn last_error() -> *const std::ffi::c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}
