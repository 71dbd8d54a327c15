//! Within a process, writes to one row queue up, and those that wait together share a round.
//!
//! A round runs on its callers' runtime, since another may end at any time, as that of a `#[tokio::test]` does.

use std::{collections::VecDeque, sync::Arc};

use dashmap::{DashMap, Entry};
use tokio::{
    runtime::{self, Handle},
    sync::oneshot,
    time::{Instant, timeout_at},
};
use tracing::{Instrument, Span};

use super::{
    intent::Intent,
    queued::{Admission, Atomicity, QueuedRow, QueuedWrite, answer_all},
    round::Round,
    table_io::TableIo,
};
use crate::{
    error::{ErrorKind, Result},
    model::Mutability,
    protocol::Slot,
};

/// The most writes in one round. Their closures run one after another while a claim may stand.
const MERGED: usize = 256;

/// The rows of one table that are being written, each with what waits for it.
pub(super) struct Queues {
    pub io: Arc<TableIo>,
    rows: DashMap<Slot, VecDeque<Waiter>>,
}

struct Waiter {
    runtime: Handle,
    work: Work,
}

enum Work {
    Write(QueuedWrite),
    /// A batch, which runs its own round once it has the turn on all its rows.
    Batch(oneshot::Sender<Turn>),
}

impl Waiter {
    fn new(work: Work) -> Self {
        Self { runtime: Handle::current(), work }
    }

    fn is_abandoned(&self) -> bool {
        match &self.work {
            Work::Write(write) => write.is_abandoned(),
            Work::Batch(batch) => batch.is_closed(),
        }
    }
}

/// The right to write a row. Dropping it passes it on.
pub(super) struct Turn(Option<Held>);

/// A turn whose task has yet to run. A runtime that has shut down drops it so.
struct Handover(Turn, runtime::Id);

struct Held {
    queues: Arc<Queues>,
    slot: Slot,
    /// Kept until the queue is empty, so that `close` waits for all that joined it.
    _admission: Admission,
}

enum Next {
    Writes(Vec<QueuedWrite>),
    Batch(oneshot::Sender<Turn>),
    /// What goes next is another runtime's.
    Elsewhere,
}

impl Queues {
    pub fn new(io: Arc<TableIo>) -> Self {
        Self { io, rows: DashMap::new() }
    }

    /// Joins the row's queue if it has one that is not long, and else gives the write back. Joining takes no
    /// admission, so a row that is held up does not use up those of the others.
    pub fn join(&self, slot: &Slot, write: QueuedWrite) -> Option<QueuedWrite> {
        match self.rows.get_mut(slot) {
            Some(mut queue) if queue.len() < self.io.context().settings.max_in_flight => {
                queue.push_back(Waiter::new(Work::Write(write)))
            }
            _ => return Some(write),
        }
        None
    }

    /// Queues a write that could not [`join`](Self::join).
    pub fn enter_write(self: &Arc<Self>, slot: Slot, mut write: QueuedWrite, admission: Admission) {
        write.admission = Some(admission.clone());
        self.enter(slot, Waiter::new(Work::Write(write)), admission);
    }

    /// Whether anything has the turn on the row.
    pub fn is_busy(&self, slot: &Slot) -> bool {
        self.rows.contains_key(slot)
    }

    /// Waits until all that is queued for the row has been written.
    pub async fn take_turn(self: Arc<Self>, slot: Slot, admission: Admission, deadline: Instant) -> Result<Turn> {
        let (give, turn) = oneshot::channel();
        self.enter(slot, Waiter::new(Work::Batch(give)), admission);
        let turn = timeout_at(deadline, turn).await.ok().and_then(Result::ok);
        turn.ok_or_else(|| ErrorKind::TimedOut { doing: "waiting for earlier writes to the rows" }.into())
    }

    /// Queues up, and starts the row's task if it has none.
    fn enter(self: &Arc<Self>, slot: Slot, waiter: Waiter, admission: Admission) {
        match self.rows.entry(slot.clone()) {
            Entry::Occupied(mut queue) => return queue.get_mut().push_back(waiter),
            Entry::Vacant(vacant) => drop(vacant.insert(VecDeque::from([waiter]))),
        }
        Held { queues: self.clone(), slot, _admission: admission }.serve_on(&Handle::current(), Span::current());
    }

    /// Takes what goes next, or removes the queue if it is empty.
    fn next(&self, slot: &Slot, here: runtime::Id) -> Option<Next> {
        let Entry::Occupied(mut entry) = self.rows.entry(slot.clone()) else { return None };
        let queue = entry.get_mut();
        let is_here = |waiter: &Waiter| waiter.runtime.id() == here;
        if !queue.front().is_none_or(is_here) {
            return Some(Next::Elsewhere);
        }
        let mut writes = match queue.pop_front().map(|waiter| waiter.work) {
            Some(Work::Batch(batch)) => return Some(Next::Batch(batch)),
            Some(Work::Write(write)) => vec![write],
            None => {
                entry.remove();
                return None;
            }
        };
        let can_share = |queued: &QueuedWrite| {
            !queued.goes_alone
                && !matches!(queued.write.intent, Intent::Create(_))
                && queued.write.mutability == Mutability::Mutable
        };
        if can_share(&writes[0]) {
            let can_join =
                |next: &Waiter| is_here(next) && matches!(&next.work, Work::Write(write) if can_share(write));
            while writes.len() < MERGED && queue.front().is_some_and(can_join) {
                if let Some(Waiter { work: Work::Write(write), .. }) = queue.pop_front() {
                    writes.push(write);
                }
            }
        }
        drop(entry);
        let now = Instant::now();
        for late in writes.extract_if(.., |write| write.is_abandoned() || write.deadline <= now) {
            late.fail(ErrorKind::TimedOut { doing: "waiting for earlier writes to the row" }.into());
        }
        Some(Next::Writes(writes))
    }

    /// Runs one round. If it fails, those of its writes that may not be at fault go back to the front of the queue.
    async fn run_round(&self, slot: Slot, writes: Vec<QueuedWrite>) {
        let rows = [QueuedRow { io: self.io.clone(), slot, writes }];
        let error = match Round::new(&rows, Atomicity::EachAlone).run().await {
            Err(error) if !error.is_unknown() && rows[0].writes.len() > 1 => error,
            result => return answer_all(rows, result),
        };
        let [QueuedRow { slot, mut writes, .. }] = rows;
        if matches!(error.kind(), ErrorKind::TimedOut { .. } | ErrorKind::Unavailable(_)) {
            // The round ended at the earliest deadline. Writes with time to spare have another go.
            let earliest = writes.iter().map(|write| write.deadline).min().unwrap_or_else(Instant::now);
            let cutoff = earliest + self.io.context().settings.timeout / 10;
            writes.extract_if(.., |write| write.deadline <= cutoff).for_each(|write| write.fail(error.clone()));
        } else {
            writes.iter_mut().for_each(|write| write.goes_alone = true);
        }
        if let Some(mut queue) = self.rows.get_mut(&slot) {
            writes.into_iter().rev().for_each(|write| queue.push_front(Waiter::new(Work::Write(write))));
        }
    }
}

impl Turn {
    /// Runs rounds until the queue is empty. It is a task of its own, so a caller that goes away in the
    /// middle of one leaves no claim behind.
    async fn serve(mut self, here: runtime::Id) {
        while let Some(held) = &self.0 {
            let (queues, slot) = (held.queues.clone(), held.slot.clone());
            match queues.next(&slot, here) {
                Some(Next::Elsewhere) => return,
                None => self.0 = None,
                Some(Next::Batch(batch)) => match batch.send(self) {
                    Ok(()) => return,
                    Err(turn) => self = turn,
                },
                Some(Next::Writes(writes)) if writes.is_empty() => {}
                Some(Next::Writes(writes)) => queues.run_round(slot, writes).await,
            }
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let Some(held) = self.0.take() else { return };
        let Entry::Occupied(mut entry) = held.queues.rows.entry(held.slot.clone()) else { return };
        // The runtime of one that is abandoned may never run again.
        let queue = entry.get_mut();
        let abandoned = queue.iter().take_while(|waiter| waiter.is_abandoned()).count();
        let _abandoned: Vec<_> = queue.drain(..abandoned).collect();
        let Some(runtime) = queue.front().map(|next| next.runtime.clone()) else { return drop(entry.remove()) };
        drop(entry);
        held.serve_on(&runtime, Span::none());
    }
}

impl Held {
    fn serve_on(self, runtime: &Handle, span: Span) {
        runtime.spawn(Handover(Turn(Some(self)), runtime.id()).serve().instrument(span));
    }
}

impl Handover {
    async fn serve(mut self) {
        Turn(self.0.0.take()).serve(self.1).await;
    }
}

/// Ends what waits on that runtime, so that the turn passes to another.
impl Drop for Handover {
    fn drop(&mut self) {
        let Self(Turn(Some(held)), ended) = self else { return };
        let Some(mut queue) = held.queues.rows.get_mut(&held.slot) else { return };
        let stranded: VecDeque<_>;
        (stranded, *queue) = queue.drain(..).partition(|waiter| waiter.runtime.id() == *ended);
        drop(queue);
        for waiter in stranded {
            if let Work::Write(write) = waiter.work {
                write.fail(ErrorKind::Closed.into());
            }
        }
    }
}
