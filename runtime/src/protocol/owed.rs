//! The work that a commit leaves for afterwards, and how a journal stores it.

use bytes::BufMut;
use serde::{Deserialize, Serialize};

use super::{
    encoding::{MARK_COLUMN, decode, encode},
    slot::JOURNAL,
    transition::Transition,
};
use crate::{
    error::Result,
    model::{Cell, Change, Key, Mutation, Row, Timestamp, Value},
    plan::{self, Layout, ViewId},
};

/// A step that makes a target agree with its source as that stands now. It can be repeated at any time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum FollowUp {
    /// Brings a group of a total up to date with one base row, or with none just shows its figures.
    Count {
        /// The total.
        total: ViewId,
        /// The key of the group.
        group: Key,
        /// The key of the base row.
        member: Option<Key>,
    },
    /// Brings the copies in the row with this key up to date with its parents.
    CopyFromParents(Key),
    /// Brings the children of the row with this key up to date with it.
    CopyToChildren(Key),
}

/// One entry of a journal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owed {
    /// When it was first noted, on the cluster's clock.
    pub since: Timestamp,
    /// The row to fence first, while it is not known what became of the commit.
    pub unfenced: Option<Key>,
    /// What is to be done then.
    pub follow_ups: Vec<FollowUp>,
}

/// Where an entry is in its journal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct JournalPosition {
    /// Each is a partition, which is deleted whole, so that a journal has no row tombstones.
    pub page: u32,
    /// It rises with each entry, across the pages.
    pub number: u64,
}

/// What a commit must be followed by. One that changes nothing which a target depends on needs nothing: all that it
/// can do is undo an unfinished commit, and that one has an entry of its own.
pub fn follow_ups(row: &Transition) -> Vec<FollowUp> {
    let (layout, old, new, mut owed) = (&row.layout, &row.old.image, &row.new, Vec::new());
    for ((view, _), (was, is)) in layout.totals().zip(old.totals.iter().zip(&new.totals)) {
        let groups = was.keys().chain(is.keys().filter(|group| !was.contains_key(*group)));
        let changed = groups.filter(|group| was.get(*group) != is.get(*group));
        owed.extend(changed.map(|group| FollowUp::Count {
            total: view.id,
            group: group.clone(),
            member: Some(row.key.clone()),
        }));
    }
    let has_changed = |at: usize| cell(&old.row, at) != cell(&new.row, at);
    let has_new_copy = |copy: &plan::CopyLayout| {
        let [was, is] = [old, new].map(|image| image.row.as_ref().and_then(|row| copy.parent_key(row)));
        // A row that leaves its parent is missed by a rename meanwhile, and comes back if the commit is undone.
        was != is || is.is_some() && has_changed(copy.column)
    };
    if layout.copies.iter().any(has_new_copy) {
        owed.push(FollowUp::CopyFromParents(row.key.clone()));
    }
    if layout.copied.iter().any(|copied| has_changed(copied.position)) {
        owed.push(FollowUp::CopyToChildren(row.key.clone()));
    }
    owed
}

fn cell(row: &Option<Row>, at: usize) -> Option<&Value> {
    row.as_ref()?[at].as_ref()
}

impl Owed {
    /// Its bytes in a journal.
    pub fn encode(&self) -> Value {
        encode(self, &())
    }

    /// Reads a row of a journal's page.
    pub fn decode(row: &[Option<Value>]) -> Result<Self> {
        decode::<_, ()>(&row[MARK_COLUMN].clone().unwrap_or_default()).map(|(owed, ())| owed)
    }
}

impl JournalPosition {
    /// Its key in the claims table, for the journal with this id.
    pub fn key(self, journal: u64) -> Key {
        let (mut part, mut slot) = (b"viewkeep journal".to_vec(), vec![JOURNAL]);
        part.put_u64(journal);
        part.put_u32(self.page);
        slot.put_u64(self.number);
        vec![part.into(), slot.into()]
    }

    /// Writes an [encoded](Owed::encode) entry here.
    pub fn place(self, layout: &Layout, journal: u64, entry: Value, timestamp: Timestamp) -> Mutation {
        let change = Change::Update { cells: vec![Cell::Unset, Cell::Value(entry)], ttl: 0 };
        Mutation { table: layout.claims.clone(), key: self.key(journal), timestamp, change }
    }
}

/// Deletes a page of a journal.
pub fn delete_journal_page(layout: &Layout, journal: u64, page: u32, timestamp: Timestamp) -> Mutation {
    plan::delete(&layout.claims, &JournalPosition { page, number: 0 }.key(journal)[..1], timestamp)
}
