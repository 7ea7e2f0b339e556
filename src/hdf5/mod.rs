//! All that knows HDF5: its functions, the filter's callbacks, and property lists.

mod api;
mod create;
mod filter;
mod locate;
mod properties;

pub use api::{Api, Hid};
pub use filter::FILTER_CLASS;
pub use locate::bind_linked;
pub use properties::{CellType, Class, Filter};
