//! What is sent for a change, with rows, expiries and statements written as [`notation`] says.

mod batches;
mod bindings;
mod copies;
mod expiries;
mod layouts;
pub(crate) mod notation;
mod parts;
mod projections;
mod row_writes;
mod sizes;
pub(crate) mod tables;
mod totals;
mod view_expiries;

use self::{notation::*, tables::*};
use super::*;
