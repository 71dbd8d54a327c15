//! The part of a write that runs in its caller's future: queueing up, the closure, and the answer.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use tokio::{
    sync::{Semaphore, SemaphorePermit, mpsc, oneshot},
    time::{Instant, timeout_at},
};
use tracing::Instrument;

use super::{
    batch_rounds::WaitingBatches,
    closure::{self, Closure, PATIENCE},
    intent::{Intent, Reply, Write},
    journal::Origin,
    permits::Permits,
    queue::Queues,
    queued::{Admission, Answer, QueuedWrite, ended},
    table_io::TableIo,
    unclaimed,
};
use crate::{
    context::Context,
    error::{ErrorKind, Outcome, Result},
    model::{Key, Mutability, Row, TableDef, Timestamp, ViewKind},
    plan::{Layout, ViewId, ViewLayout, ViewState},
    protocol::{Repair, Slot},
    schema::SchemaCache,
    telemetry::Operation,
};

/// Writes the rows of one base table. A process has one for each table, as it holds the rows' queues.
pub struct Writer {
    pub(super) queues: Arc<Queues>,
    pub(super) waiting_batches: Arc<WaitingBatches>,
    admission: Arc<Semaphore>,
    is_closing: AtomicBool,
}

/// A write that has its place in its row's queue, if it needs one.
pub struct Queued {
    writer: Arc<Writer>,
    operation: Operation,
    began: Instant,
    place: Result<Place>,
}

enum Place {
    InQueue(oneshot::Receiver<Answer>),
    /// It is to an immutable table, where the order of writes does not matter.
    Needless(Write),
}

impl Queued {
    /// Waits for its end.
    pub async fn finish(self) -> Result<Reply> {
        let (writer, place) = (&self.writer, self.place);
        let deadline = self.began + writer.context().settings.timeout;
        let result = async {
            let answer = match place? {
                Place::InQueue(answer) => answer,
                Place::Needless(write) if writer.write_unclaimed(&write, deadline).await? => return Ok(Reply::Done),
                Place::Needless(write) => writer.submit(write, deadline, None).await?,
            };
            ended(answer.await).unwrap_or_else(|| Err(ErrorKind::Closed.into()))
        };
        writer.report(self.operation, self.began, result.await)
    }
}

impl Writer {
    /// The tasks that group its requests end when it is dropped.
    pub fn new(cache: Arc<SchemaCache>) -> Arc<Self> {
        let admission = Arc::new(Semaphore::new(cache.context().settings.max_in_flight));
        let queues = Arc::new(Queues::new(Arc::new(TableIo::new(cache))));
        Arc::new(Self { queues, waiting_batches: Arc::default(), admission, is_closing: AtomicBool::new(false) })
    }

    /// What this process knows of the table.
    pub fn cache(&self) -> &Arc<SchemaCache> {
        &self.queues.io.cache
    }

    /// Its grouped requests and its journal.
    pub fn io(&self) -> &TableIo {
        &self.queues.io
    }

    /// Its leave to commit.
    pub fn permits(&self) -> &Permits {
        &self.queues.io.permits
    }

    /// What the keyspace's tables share.
    pub fn context(&self) -> &Arc<Context> {
        self.cache().context()
    }

    /// This process's time, above any that it has given for this table.
    pub fn next_timestamp(&self) -> Timestamp {
        self.queues.io.next_timestamp()
    }

    /// Queues a write that has no closure. Writes to a row take effect in the order of these calls.
    pub async fn queue(self: &Arc<Self>, write: Write) -> Queued {
        let (operation, began) = (write.intent.operation(), Instant::now());
        let place = match write.mutability {
            Mutability::Immutable => Ok(Place::Needless(write)),
            Mutability::Mutable => {
                self.submit(write, began + self.context().settings.timeout, None).await.map(Place::InQueue)
            }
        };
        Queued { writer: self.clone(), operation, began, place }
    }

    /// Runs a write that has no closure.
    pub async fn write(self: &Arc<Self>, write: Write) -> Result<Reply> {
        let span = self.span(write.intent.operation());
        async { self.queue(write).await.finish().await }.instrument(span).await
    }

    /// Writes a row's view rows again, above `above`, and deletes those `strays` that are not its view keys.
    /// The base is written only to shut out an earlier write that has yet to land.
    pub async fn rewrite(self: &Arc<Self>, key: Key, strays: Vec<(ViewId, Key)>, above: Timestamp) -> Result<()> {
        self.write(Write::new(key, Intent::Repair(Repair { above, strays }))).await.map(drop)
    }

    /// Leaves what `change` makes of a row. It aborts with `None`.
    pub async fn update(
        &self,
        key: Key,
        ttl: Option<u32>,
        mut change: impl FnMut(&Arc<TableDef>, Row) -> Result<Option<Row>> + Send,
    ) -> Result<Reply> {
        let began = Instant::now();
        let update = async {
            let mut patience = PATIENCE;
            loop {
                let (questions, asked) = mpsc::channel(1);
                let write = Write { ttl, ..Write::new(key.clone(), Intent::Update) };
                let closure = Closure { questions, index: 0, patience };
                let answer = self.submit(write, began + self.context().settings.timeout, Some(closure)).await?;
                if let Some(result) = ended(closure::serve(asked, answer, |_, base, row| change(base, row)).await) {
                    return result;
                }
                patience *= 2;
            }
        };
        let result = update.instrument(self.span(Operation::Update)).await;
        self.report(Operation::Update, began, result)
    }

    /// Refuses the program's further writes, and waits for those under way. Follow-ups may still write.
    pub async fn drain(&self) -> Option<SemaphorePermit<'_>> {
        self.is_closing.store(true, Ordering::SeqCst);
        self.admission.acquire_many(self.context().settings.max_in_flight as u32).await.ok()
    }

    /// The same for all writes. It then leaves the catalog.
    pub async fn close(&self) {
        let all = self.drain().await;
        self.admission.close();
        drop(all);
        self.io().journal.close().await;
        self.permits().close().await;
    }

    /// Says whether the write could do without claims, and so was made.
    async fn write_unclaimed(&self, write: &Write, deadline: Instant) -> Result<bool> {
        self.check(write)?;
        let _admission = self.admit(deadline).await?;
        unclaimed::write(&self.queues.io, write, deadline).await
    }

    async fn submit(
        &self,
        write: Write,
        deadline: Instant,
        closure: Option<Closure>,
    ) -> Result<oneshot::Receiver<Answer>> {
        let slot = self.slot_for(&write)?;
        let (write, answer) = QueuedWrite::new(write, deadline, closure);
        if let Some(write) = self.queues.join(&slot, write) {
            self.queues.enter_write(slot, write, self.admit(deadline).await?);
        }
        Ok(answer)
    }

    /// The slot of a write's row, unless the write is refused at once.
    pub(super) fn slot_for(&self, write: &Write) -> Result<Slot> {
        Slot::row(&self.check(write)?.base, &write.key)
    }

    /// Refuses what needs no request to tell, and gives the layout that it went by.
    fn check(&self, write: &Write) -> Result<Arc<Layout>> {
        if write.origin == Origin::Caller && self.is_closing.load(Ordering::SeqCst) {
            return Err(ErrorKind::Closed.into());
        }
        let layout = self.cache().layout();
        let is_shared = |view: &&ViewLayout| view.def.kind == ViewKind::Shared && view.state != ViewState::Retired;
        if write.ttl.is_some_and(|ttl| ttl != layout.default_ttl)
            && let Some(view) = layout.views.iter().find(is_shared)
        {
            return Err(ErrorKind::InvalidArgument(format!(
                "all rows of `{}` live equally long, or a short-lived one would cut short a row of the shared view `{}`; \
                 set `default_time_to_live` on the table in place of a TTL on the write",
                layout.base.name(), view.def.name
            )).into());
        }
        layout.base.check_key(&write.key).map(|()| layout)
    }

    /// Waits for room for one more row under way.
    pub(super) async fn admit(&self, deadline: Instant) -> Result<Admission> {
        if let Ok(admission) = self.admission.clone().try_acquire_owned() {
            return Ok(Arc::new(admission));
        }
        match timeout_at(deadline, self.admission.clone().acquire_owned()).await {
            Ok(admission) => admission.map(Arc::new).map_err(|_| ErrorKind::Closed.into()),
            Err(_) => Err(ErrorKind::TimedOut { doing: "waiting behind the table's other writes" }.into()),
        }
    }

    pub(super) fn span(&self, operation: Operation) -> tracing::Span {
        tracing::debug_span!("viewkeep.write", table = self.cache().table(), operation = operation.name())
    }

    pub(super) fn report<T>(&self, operation: Operation, began: Instant, result: Result<T>) -> Result<T> {
        let result = result.map_err(|error| error.with_outcome(Outcome::NotApplied));
        self.queues.io.metrics.finished(operation, began.elapsed(), &result);
        result
    }
}
