//! Reads and writes that go round HDF5's filter pipeline, many chunks at a time.
//!
//! Every read is planned in one place. A [`Reader`] and a direct [`Call`] differ only in how long
//! their list of chunks lasts.
//!
//! ```text
//! picks -> boxes -> joined and virtual datasets -> pieces of chunks -> their bytes -> the engine
//! (picks)           (reader, mosaic)               (planner)           from HDF5, a file (table),
//!                                                                      a callback (remote) or memory (kept)
//! ```

mod call;
mod chunks;
mod file;
mod intercept;
mod kept;
mod member;
mod mosaic;
mod picks;
mod plain;
mod planner;
mod reader;
mod remote;
mod request;
mod saved;
mod table;
mod worth;
mod write;

pub use call::Call;
pub use file::fingerprint;
pub use intercept::intercept;
pub use kept::Progress;
pub use member::Whence;
pub use picks::Picks;
pub use plain::copy;
pub use reader::Reader;
pub use remote::{Fetch, RemoteRange};
pub use request::RawArray;
pub use worth::{LEAST_CELLS, is_worth_reading};
