//! The listings in `docs/`, as doctests.

#[doc = include_str!("../../docs/declaring.md")]
mod declaring {}

#[doc = include_str!("../../docs/columns.md")]
mod columns {}

#[doc = include_str!("../../docs/reading.md")]
mod reading {}

#[doc = include_str!("../../docs/recipes.md")]
mod recipes {}

#[doc = include_str!("../../docs/writing.md")]
mod writing {}

#[doc = include_str!("../../docs/modelling.md")]
mod modelling {}

#[doc = include_str!("../../docs/operating.md")]
mod operating {}

#[doc = include_str!("../../docs/datacenters.md")]
mod datacenters {}

#[doc = include_str!("../../docs/watch.md")]
mod watch {}

#[doc = include_str!("../../docs/errors.md")]
mod errors {}

#[doc = include_str!("../../docs/testing.md")]
mod testing {}

#[doc = include_str!("../../README.md")]
mod readme {}
