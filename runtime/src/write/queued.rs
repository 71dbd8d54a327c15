//! Writes as they wait for their row, and their answers.

use std::sync::Arc;

use futures::future::join_all;
use tokio::{
    sync::{OwnedSemaphorePermit, oneshot},
    time::{Instant, timeout_at},
};

use super::{
    closure::Closure,
    intent::{Intent, Reply, Write},
    table_io::TableIo,
};
use crate::{
    error::{Error, ErrorKind, Outcome, Result},
    model::Key,
    protocol::Slot,
    schema::Purpose,
};

/// Room among the rows that are under way.
pub(super) type Admission = Arc<OwnedSemaphorePermit>;

/// A write on its way.
pub(super) struct QueuedWrite {
    pub write: Write,
    pub deadline: Instant,
    pub closure: Option<Closure>,
    /// In a round of several batches, which of them it belongs to.
    pub batch: usize,
    /// Set once a round that it shared has failed, so that the fault can be put down to one write.
    pub goes_alone: bool,
    /// Held by a write that began its row's queue or found it long.
    pub admission: Option<Admission>,
    reply: oneshot::Sender<Answer>,
}

/// A row whose turn a round has, with the writes to apply to it.
pub(super) struct QueuedRow {
    pub io: Arc<TableIo>,
    pub slot: Slot,
    pub writes: Vec<QueuedWrite>,
}

#[derive(Clone)]
pub(super) enum Answer {
    Ended(Result<Reply>),
    /// Its caller was not being polled, so it gave way to the writes behind it and must queue again.
    Stalled,
}

/// The answer to each write of a round, in the order of the rows.
#[derive(Default)]
pub(super) struct Answers {
    pub each: Vec<Answer>,
    /// Each ends when a row's totals show the commit, or cannot be reached.
    pub follow_ups: Vec<oneshot::Receiver<()>>,
    /// The size of the commit, if there was one, as a share of that at which the server warns.
    pub fullness: Option<f64>,
}

/// How the writes of a round hang together.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Atomicity {
    /// They only happened to queue on one row. One that fails leaves the others alone.
    EachAlone,
    /// They are one batch. If one fails, nothing is written.
    OneBatch,
    /// They are batches that happened to wait for one row. Of a batch with a write that fails, nothing is written.
    SeveralBatches,
}

impl Answer {
    /// Whether its write has anything to make sure of.
    pub fn went_through(&self) -> bool {
        matches!(self, Self::Ended(Ok(reply)) if !matches!(reply, Reply::Aborted))
    }
}

/// Ends a round whose writes or batches must not share it. They then go apart, so no caller sees this.
pub(super) fn cannot_share() -> Error {
    ErrorKind::InvalidArgument("these writes cannot share a round".into()).into()
}

impl QueuedWrite {
    pub fn new(write: Write, deadline: Instant, closure: Option<Closure>) -> (Self, oneshot::Receiver<Answer>) {
        let (reply, answer) = oneshot::channel();
        (Self { write, deadline, closure, batch: 0, goes_alone: false, admission: None, reply }, answer)
    }

    pub fn is_abandoned(&self) -> bool {
        self.reply.is_closed()
    }

    pub fn fail(self, error: Error) {
        let _ = self.reply.send(Answer::Ended(Err(error)));
    }
}

impl QueuedRow {
    pub fn key(&self) -> &Key {
        &self.writes[0].write.key
    }

    /// Whether its key has never been used.
    pub fn is_new(&self) -> bool {
        matches!(self.writes[0].write.intent, Intent::Create(_))
    }

    /// The widest of its writes'.
    pub fn purpose(&self) -> Purpose {
        self.writes.iter().map(|queued| queued.write.purpose()).fold(Purpose::Repair, Ord::max)
    }
}

/// Gives each write of a round its answer, or the round's error.
pub(super) fn answer_all(rows: impl IntoIterator<Item = QueuedRow>, result: Result<Answers>) {
    let writes = rows.into_iter().flat_map(|row| row.writes);
    let Answers { each, follow_ups, .. } = match result {
        Ok(answers) => answers,
        Err(error) => return writes.for_each(|write| write.fail(error.clone())),
    };
    if follow_ups.is_empty() {
        return writes.zip(each).for_each(|(write, answer)| _ = write.reply.send(answer));
    }
    // The callers wait, and their rows and admissions do not.
    let (replies, deadlines): (Vec<_>, Vec<_>) = writes.map(|write| (write.reply, write.deadline)).unzip();
    tokio::spawn(async move {
        _ = timeout_at(deadlines.into_iter().min().unwrap_or_else(Instant::now), join_all(follow_ups)).await;
        replies.into_iter().zip(each).for_each(|(reply, answer)| _ = reply.send(answer));
    });
}

/// The result in an answer, or `None` if the write must queue again.
pub(super) fn ended(answer: Result<Answer, oneshot::error::RecvError>) -> Option<Result<Reply>> {
    match answer {
        Ok(Answer::Ended(result)) => Some(result),
        Ok(Answer::Stalled) => None,
        // The row's task went down with its runtime, at a step that nobody knows.
        Err(_) => Some(Err(Error::from(ErrorKind::Closed).with_outcome(Outcome::Unknown))),
    }
}
