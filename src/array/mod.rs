//! Values in memory, on the host or on a device: their types, which of them are selected, and where
//! they lie. Nothing here knows about ZFP's streams.

mod copy;
pub mod difference;
mod element;
mod selection;
mod view;
mod window;

pub use copy::copy;
pub use element::Element;
pub use selection::{Array, PerAxis, Selection};
pub use view::{Access, Layout, Memory, Stream, View, ViewMut};
pub use window::{Axis, Window};
