//! Materialized views for Cassandra, kept from the application without drift.
//!
//! Declare a table and its views with [`MaterializedView`](derive@MaterializedView), create them with
//! [`Keyspace::sync`], and read and write through the handle that [`Keyspace::table`] gives: a [`Table`]
//! with a method for each view.
//!
//! ```
//! use viewkeep::{Keyspace, MaterializedView};
//!
//! #[derive(MaterializedView)]
//! #[table(users, key(id))]
//! #[view(by_city, key(city, id))]
//! struct User {
//!     id: i64,
//!     city: String,
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> viewkeep::Result<()> {
//! let keyspace = Keyspace::in_memory(); // in a service: Keyspace::new(session, "app")
//! keyspace.sync::<User>().await?;
//! let users = keyspace.table::<User>().await?;
//!
//! users.put(&User { id: 1, city: "Oslo".into() }).await?;
//! users.update(1, |user| user.city = "Lima".into()).await?;
//! assert_eq!(users.by_city("Oslo").count().await?, 0);
//! assert_eq!(users.by_city("Lima").count().await?, 1);
//! # Ok(())
//! # }
//! ```
//!
//! Every write to these tables must go through viewkeep. A failed one says whether it may still land: see
//! [`Outcome`]. The manual is in the repository's `docs` folder; start with `tutorial.md`.
//!
//! The features `chrono-04`, `bigdecimal-04` (both on by default), `time-03` and `num-bigint-04` make those
//! crates' types columns.

mod error;

mod clock;

mod background;

mod merging;

mod telemetry;

mod settings;

#[doc(hidden)]
pub mod terminal;

mod model;

mod column;

mod plan;

mod protocol;

mod store;

mod context;

mod catalog;

mod home;

mod schema;

mod read;

mod write;

mod follow_up;

pub mod upkeep;

mod inventory;

mod api;

pub use error::{Error, ErrorKind, Outcome, Result};

pub use model::{CqlType, Record, Value};

pub use column::{Arg, Column, KeyArg};
pub use viewkeep_derive::Column;

pub use settings::ReadConsistency;

pub use store::Consistency;

pub use schema::{SyncPlan, SyncWarning};

pub use read::{Cursor, Page};

pub use api::{
    BaseQuery, Batch, FailedRow, Keyspace, KeyspaceBuilder, Load, LoadReport, MaterializedView, Query, Restriction,
    Table, TryUpdateError, ViewQuery, Writing,
};

pub use api::{Upkeep, Watch};

pub use inventory::{Import, Inventory, Keeper, ListedCopy, ListedView, Scope};

pub use scylla;

pub use viewkeep_derive::MaterializedView;

#[doc(hidden)]
pub use api::codegen;

/// What this repository's own tests and benchmarks reach for. Not covered by semantic versioning.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub use crate::context::Context;
    pub mod catalog {
        pub use crate::catalog::*;
    }
    pub use crate::clock::Clock;
    pub mod column {
        pub use crate::column::*;
    }
    pub use crate::schema::native_view;
    pub mod model {
        pub use crate::model::*;
    }
    pub mod plan {
        pub use crate::plan::*;
    }
    pub mod protocol {
        pub use crate::protocol::*;
    }
    pub mod follow_up {
        pub use crate::follow_up::*;
    }
    pub mod write {
        pub use crate::write::*;
    }
    pub mod schema {
        pub use crate::schema::*;
    }
    pub mod store {
        pub use crate::store::*;
    }
}
