//! One entry of this process's journal, from before its commit until it is finished.

use std::sync::Arc;

use tokio::{sync::OwnedSemaphorePermit, time::Instant};

use super::open::OpenJournal;
use crate::{
    error::Error,
    model::{Mutation, Value},
    plan::Layout,
    protocol::{JournalPosition, Owed},
};

/// Dropping it finishes the entry, unless its commit may have been sent and something is still owed. That is then left
/// to any process.
pub struct Note {
    /// What is still to be done.
    pub owed: Owed,
    /// Why this process did not do it.
    pub problem: Option<Error>,
    /// When it was made.
    pub noted: Instant,
    /// Whether its commit may have been sent.
    is_binding: bool,
    journal: Arc<OpenJournal>,
    position: JournalPosition,
    entry: Value,
    /// Its share of the backlog.
    _room: Option<OwnedSemaphorePermit>,
}

impl Note {
    pub(super) fn new(journal: Arc<OpenJournal>, owed: Owed, room: Option<OwnedSemaphorePermit>) -> Self {
        let entry = owed.encode();
        let position = journal.add(entry.clone());
        Self { owed, problem: None, noted: Instant::now(), is_binding: false, journal, position, entry, _room: room }
    }

    /// Writes it into the journal.
    pub(in crate::write) fn place(&self, layout: &Layout) -> Mutation {
        self.journal.place(layout, self.position, self.entry.clone())
    }

    /// Whether whoever finishes the journal will find it, and the claims that stand now. Only then may it be committed on.
    pub(in crate::write) fn is_current(&self) -> bool {
        self.journal.is_live()
    }

    /// Its commit is about to be sent. From here on the follow-ups are owed, whatever becomes of this task.
    pub(in crate::write) fn bind(&mut self) {
        self.is_binding = true;
    }

    /// Its commit was not applied, so nothing is owed.
    pub(in crate::write) fn cancel(mut self) {
        self.is_binding = false;
    }

    pub(in crate::write) fn owes_anything(&self) -> bool {
        self.is_binding && (self.owed.unfenced.is_some() || !self.owed.follow_ups.is_empty())
    }
}

impl Drop for Note {
    fn drop(&mut self) {
        if self.owes_anything() {
            self.journal.give_up(self.position.number, self.owed.clone(), self.problem.take());
        } else {
            self.journal.finish(self.position.number);
        }
    }
}
