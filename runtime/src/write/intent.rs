//! What a caller asks to have done to a row, and how that ends.

use std::sync::Arc;

use super::journal::Origin;
use crate::{
    error::Result,
    model::{Key, Mutability, Row, TableDef, value},
    plan::{Binder, Layout},
    protocol::Repair,
    schema::Purpose,
    telemetry::Operation,
};

/// What to do to a row.
#[derive(Clone)]
pub struct Write {
    /// The row's key.
    pub key: Key,
    /// The change.
    pub intent: Intent,
    /// The row's life in seconds, 0 being for ever. Without one, an update keeps each cell's expiry and
    /// the others take the table's default.
    pub ttl: Option<u32>,
    /// What the caller's struct says of the table.
    pub mutability: Mutability,
    /// Who asks for it.
    pub origin: Origin,
}

impl Write {
    /// One that gives no life, and assumes nothing of the table.
    pub fn new(key: Key, intent: Intent) -> Self {
        Self { key, intent, ttl: None, mutability: Mutability::Mutable, origin: Origin::Caller }
    }

    /// What a process needs leave for to make it. A repair leaves the base alone, and so needs no code of the views that it does not write.
    pub(super) fn purpose(&self) -> Purpose {
        if let Intent::Repair(_) = self.intent { Purpose::Repair } else { self.mutability.into() }
    }
}

/// A kind of change.
#[derive(Clone)]
pub enum Intent {
    /// Leave this row, if there is none.
    Insert(Fields),
    /// Leave this row.
    Put(Fields),
    /// Leave this row, whose key has never been used.
    Create(Fields),
    /// Leave no row.
    Delete,
    /// Leave no row, if there is one.
    DeleteExisting,
    /// Leave what the caller's closure makes of the row.
    Update,
    /// Leave the row with its copies as its parents have them now.
    Copy,
    /// Leave the row as it stands, and shut out every earlier write that has yet to land.
    Fence,
    /// Fence the row, and write its view rows again.
    Repair(Repair),
}

/// A struct's cells. They become a row only once the layout to write by is known.
#[derive(Clone)]
pub struct Fields {
    /// The struct's binding.
    pub binder: Arc<Binder>,
    /// A cell for each field.
    pub cells: Row,
}

impl Fields {
    /// The row that they make where there was none.
    pub(super) fn new_row(&self, layout: &Layout) -> Result<Row> {
        let mut row = self.binder.bind(&layout.base)?.merge(&self.cells, None)?;
        // The server may go on showing the bytes of an earlier row under this key, so all use the same.
        for at in layout.loose_key_columns() {
            row[at] = row[at].as_ref().map(|part| value::normalize(&layout.base.columns()[at].ty, part));
        }
        Ok(row)
    }
}

/// How a write ended, if it did not fail.
#[derive(Clone, Debug)]
pub enum Reply {
    /// It took effect. For an update, that is the last run of its closure.
    Done,
    /// The same on a table with copies, which were filled in to give this row.
    DoneWithCopies(Arc<TableDef>, Row),
    /// It needs a row, and found none.
    Absent,
    /// The closure refused.
    Aborted,
}

impl Intent {
    pub(super) fn operation(&self) -> Operation {
        match self {
            Self::Insert(_) => Operation::Insert,
            Self::Put(_) => Operation::Put,
            Self::Create(_) => Operation::Create,
            Self::Delete | Self::DeleteExisting => Operation::Delete,
            Self::Update => Operation::Update,
            Self::Copy => Operation::Copy,
            Self::Fence | Self::Repair(_) => Operation::Rewrite,
        }
    }
}
