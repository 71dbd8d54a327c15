//! The list of a table's journals: how far each is finished, and whether its process is alive.

use serde::{Deserialize, Serialize};

use super::{
    lock::Lock,
    section::{Section, encode},
    writers::{WRITER_TTL, program},
};
use crate::{
    context::Context,
    error::{ErrorKind, Result},
    model::{SECOND, Timestamp},
    protocol::JournalPosition,
};

/// The write time for a part of a journal that is written at `now` on the cluster's clock. It is well in the past, so
/// that a delete at the present time also wins over what is still on its way, and not so far that a guardrail minds.
pub fn journal_write_time(now: Timestamp) -> Timestamp {
    now - 600 * SECOND
}

/// What is known of a journal without reading it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JournalEntry {
    /// Its process, for people.
    pub program: String,
    /// Every entry before this is finished.
    pub watermark: JournalPosition,
    /// No commit rests on an entry after this page.
    pub last_page: u32,
    /// Why its entries were left for another process, if they were.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

/// A journal that the catalog lists.
#[derive(Clone, Debug)]
pub struct ListedJournal {
    /// Its random name.
    pub id: u64,
    /// What was last said of it.
    pub entry: JournalEntry,
    /// Whether its process may still commit on its entries.
    pub is_live: bool,
    /// Whether a process is finishing it for its owner.
    pub is_locked: bool,
}

/// The journals of one table.
pub struct Journals<'a> {
    context: &'a Context,
    section: Section<'a>,
}

#[derive(Serialize)]
struct Alive {}

impl JournalEntry {
    /// One of this process's.
    pub fn new(watermark: JournalPosition, last_page: u32) -> Self {
        Self { program: program(), watermark, last_page, problem: None }
    }
}

impl<'a> Journals<'a> {
    /// Those of `base`.
    pub fn of(context: &'a Context, base: &'a str) -> Self {
        Self { context, section: Section::new(context, base, "journals") }
    }

    /// All of them.
    pub async fn read_all(&self) -> Result<Vec<ListedJournal>> {
        let entries = super::writers::randomly_named_entries(&self.section).await?;
        let listed = entries.iter().filter(|(name, _)| !name.contains('/')).map(|(name, value)| {
            let id = u64::from_str_radix(name, 16).map_err(|error| ErrorKind::StoredFormat {
                what: format!("the name of journal `{}`", name.escape_debug()),
                reason: error.to_string(),
            })?;
            let [is_live, is_locked] = ["alive", "lock"].map(|part| entries.contains_key(&format!("{name}/{part}")));
            Ok(ListedJournal { id, entry: self.section.decode(value)?, is_live, is_locked })
        });
        listed.collect()
    }

    /// Lists a journal as live for [`WRITER_TTL`]. `number` counts these calls, from 1. The entry itself never lapses.
    pub async fn renew(&self, id: u64, entry: &JournalEntry, number: i64, now: Timestamp) -> Result<()> {
        let written = journal_write_time(now) + number;
        let alive = (&*format!("{id:016x}/alive"), Some(encode(&Alive {})), WRITER_TTL.as_secs() as u32);
        if number == 1 {
            // A journal that showed before its sign of life would be taken for a dead writer's, and deleted.
            self.section.put_all([alive.clone()], written - 1).await?;
        }
        self.section.put_all([(&*format!("{id:016x}"), Some(encode(entry)), 0), alive], written).await
    }

    /// Lists a journal that is complete, and is anyone's to finish.
    pub async fn list_unowned(&self, id: u64, entry: &JournalEntry, now: Timestamp) -> Result<()> {
        self.section.put(&format!("{id:016x}"), Some(encode(entry)), journal_write_time(now), 0).await
    }

    /// Takes a journal off the list, above any renewal that is still on its way.
    pub async fn remove(&self, id: u64, now: Timestamp) -> Result<()> {
        let names = [format!("{id:016x}"), format!("{id:016x}/alive")];
        self.section.put_all(names.each_ref().map(|name| (&**name, None, 0)), now).await
    }

    /// The lock that keeps two processes from finishing one journal. No promise rests on it.
    pub async fn try_lock(&'a self, id: u64) -> Result<Option<Lock<'a>>> {
        Lock::try_take(self.context, &self.section, format!("{id:016x}/lock")).await
    }
}
