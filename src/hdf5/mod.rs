//! All that knows HDF5: its functions, the filter's callbacks, property lists and datasets.

mod api;
mod buffer;
mod chunks;
mod create;
mod dataset;
mod filter;
mod listing;
mod locate;
mod properties;
mod recent;
mod spaces;
mod transfer;
mod virtual_layout;

pub use api::{Api, Hid};
pub use dataset::{Dataset, READ_WRITE};
pub use filter::FILTER_CLASS;
pub use listing::Extent;
pub use locate::bind_linked;
pub use properties::{CellType, Class, Filter};
pub use transfer::{InMemory, Transfer};
pub use virtual_layout::Mapping;
