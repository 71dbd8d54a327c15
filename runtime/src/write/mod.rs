//! Drives the claim protocol: permits to commit, the queue for each row, and the requests of a round.
//!
//! A *round* takes the writes that wait for a row, or those of a `batch()`, through one or more attempts to one
//! commit. `round.rs` reads top to bottom as those steps. What each answer means is decided in `protocol`.
//!
//! Each module uses only those above it.

mod permits;

mod statics_locks;

pub mod journal;

mod table_io;

mod permitted;

mod intent;

mod closure;

mod queued;

mod placed_claims;

mod row;

mod noting;

mod statics;

mod apply;

mod unique_claims;

mod unique_check;

mod validate;

mod delivery;

mod unclaimed;

mod pieces;

mod commit;

mod round;

mod queue;

mod batch_rounds;

mod writer;

mod batch;

pub use batch::{Member, batch};
pub use intent::{Fields, Intent, Reply, Write};
pub use permits::Permit;
#[cfg(feature = "internals")]
pub use permits::Permits;
pub use table_io::TableIo;
pub use writer::Writer;
