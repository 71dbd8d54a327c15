//! The work that cannot be in a row's batch: totals, copies, and finishing what dead writers left.
//!
//! A *follow-up* makes a target agree with its source as that stands now, so it can be repeated at any time. `write`
//! notes each in a journal before its commit. `docs/protocol.md` has the argument.
//!
//! Each module uses only those above it.

pub mod ledger;

mod turns;

mod recent_steps;

mod totals;

mod recount;

mod copies;

mod owed_work;

mod worker;

mod recovery;

pub use owed_work::{OwedWork, owed_work};
pub use recount::{Tally, group_pages, recount};
pub use recovery::{finish_all, watch_for_dead_writers};
pub use totals::Counted;
pub use worker::{FollowUps, OtherTables};
