//! What several test programs share.

#[cfg(doctest)]
mod listings;
mod tap;

pub use tap::{Tap, Tapped};
