//! A keyspace as one process sees it, and its settings.

use std::{fmt, sync::Arc, time::Duration};

use futures::future::try_join_all;
use scylla::client::session::Session;

use super::{
    Batch, MaterializedView, Table,
    open_tables::{OpenTable, OpenTables},
};
use crate::{
    clock::{Clock, RisingClock},
    context::Context,
    error::{ErrorKind, Result},
    follow_up,
    home::{HomeTracker, RoutedStore},
    schema::{self, Declaration, SyncPlan},
    settings::{ReadConsistency, Settings},
    store::{self, CassandraStore, Consistency, Datacenters, MemoryStore, Store, group::RoutineRequests},
    upkeep,
};

/// A keyspace whose tables and views viewkeep keeps. Make one for each process, and clone it.
///
/// Clones share their queues and statements. Two values made apart share nothing, and behave as two
/// processes would.
#[derive(Clone)]
pub struct Keyspace {
    context: Arc<Context>,
    /// Absent in memory.
    pub(super) home: Option<Arc<HomeTracker>>,
    pub(super) tables: Arc<OpenTables>,
}

impl Keyspace {
    /// The keyspace with this exact name, with default settings. It must exist, as only you know how
    /// it should be replicated.
    pub fn new(session: Arc<Session>, name: impl Into<String>) -> Self {
        Self::builder(session, name).build()
    }

    /// Like [`new`](Self::new), with settings.
    pub fn builder(session: Arc<Session>, name: impl Into<String>) -> KeyspaceBuilder {
        KeyspaceBuilder::over(Backend::Cassandra(session, name.into()))
    }

    /// An empty keyspace in memory, for unit tests. It runs the same code as on Cassandra, and also refuses to put
    /// a different row over one of an immutable table.
    pub fn in_memory() -> Self {
        let mut builder =
            KeyspaceBuilder::over(Backend::Other(Arc::new(MemoryStore::new("memory", Clock::system())), None));
        builder.settings.checks_immutability = true;
        builder.build()
    }

    /// The name of the keyspace on the server.
    pub fn name(&self) -> &str {
        self.context.store.keyspace()
    }

    /// Creates the tables, columns, types and views of `T` that are missing, and says what it did.
    ///
    /// It deletes no row and retypes nothing, and several instances can run it at once. A view added to a table
    /// that has rows answers no reads until it is built, and until then its declaration can still change.
    pub async fn sync<T: MaterializedView>(&self) -> Result<SyncPlan> {
        let declaration = Declaration::new(T::describe());
        let mut plan = schema::sync(&self.context, &declaration).await?;
        for table in [&declaration.table].into_iter().chain(declaration.copies.iter().map(|copy| &copy.parent)) {
            if let Some(open) = self.tables.get(table).await {
                open.reader.cache.refresh().await?;
            }
        }
        if declaration.views.iter().any(|(view, _)| plan.is_unbuilt(&view.name))
            || declaration.copies.iter().any(|copy| plan.is_unfilled(&copy.column))
        {
            upkeep::build_if_empty(&self.declare(&declaration).await?.follow_ups, &mut plan).await?;
        }
        plan.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(plan)
    }

    /// What [`sync`](Self::sync) would do. It changes nothing.
    pub async fn plan_sync<T: MaterializedView>(&self) -> Result<SyncPlan> {
        schema::plan_sync(&self.context, &Declaration::new(T::describe())).await
    }

    /// The handle of `T`'s table. It checks the live schema against `T`, naming any mismatch.
    pub async fn table<T: MaterializedView>(&self) -> Result<T::Table> {
        let open = self.declare(&Declaration::new(T::describe())).await?;
        follow_up::watch_for_dead_writers(&open.follow_ups);
        Ok(T::handle(Table::new(open, self.tables.clone())?))
    }

    /// Begins a write to several rows, of any of this keyspace's tables, in one logged batch.
    pub fn batch<'a>(&self) -> Batch<'a> {
        Batch::new(self.context.clone())
    }

    /// Waits until every total, copy and large row shows the writes that any process has made so far. It covers the
    /// tables that this keyspace has open, with their parents and children.
    ///
    /// It does what dead writers left, which takes up to 30 s after their death. It fails if this process cannot do
    /// something that no live process is working on. A service never needs to call it; a test does.
    pub async fn finish_follow_ups(&self) -> Result<()> {
        self.tables.finish_follow_ups().await
    }

    /// Lets the writes under way finish, with their follow-ups, refuses further ones, and leaves the catalog.
    ///
    /// A process that ends without this loses nothing, but delays the rows that it was writing by a lease, and its
    /// follow-ups until another process finds it dead.
    pub async fn close(&self) {
        self.tables.close().await;
    }

    pub(super) async fn is_closed(&self) -> bool {
        self.tables.is_closed().await
    }

    pub(super) fn context(&self) -> &Arc<Context> {
        &self.context
    }

    /// The one reader and writer of a table that the catalog lists.
    pub(super) async fn open(&self, table: &str) -> Result<OpenTable> {
        self.tables.open(table).await
    }

    /// The same, once it is checked against a struct and has its views' code.
    async fn declare(&self, declaration: &Declaration) -> Result<OpenTable> {
        let open = self.open(&declaration.table).await.map_err(|error| match error.kind() {
            ErrorKind::NotFound { what: "table", name } => ErrorKind::SchemaMismatch {
                table: name.clone(),
                problems: vec!["it does not exist; run `sync`".into()],
            }
            .into(),
            _ => error,
        })?;
        open.reader.cache.declare(declaration).await?;
        open.writer.permits().update_entry().await?;
        let layout = open.reader.cache.layout();
        let tables =
            [&layout.base].into_iter().chain(layout.claims_in_use()).chain(layout.kept().map(|(_, view)| view.table()));
        let deadline = self.context.deadline();
        let prepared: Vec<_> =
            tables.map(|table| store::retry(deadline, || self.context.store.prepare(table))).collect();
        try_join_all(prepared).await?;
        Ok(open)
    }
}

impl fmt::Debug for Keyspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Keyspace").field(&self.name()).finish()
    }
}

/// The settings of a [`Keyspace`]. Values out of range are brought to the nearest end of it.
#[must_use = "a builder does nothing until `build`"]
pub struct KeyspaceBuilder {
    backend: Backend,
    consistency: Consistency,
    clock: Clock,
    process: u64,
    settings: Settings,
}

enum Backend {
    Cassandra(Arc<Session>, String),
    Other(Arc<dyn Store>, Option<Arc<dyn Datacenters>>),
}

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

impl KeyspaceBuilder {
    fn over(backend: Backend) -> Self {
        let (consistency, clock, settings) = (Consistency::Quorum, Clock::system(), Settings::default());
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        Self { backend, consistency, clock, process: high ^ low, settings }
    }

    /// The consistency of writes, of jobs and, by default, of reads. The default is `Quorum`.
    ///
    /// In a cluster of several datacenters, the first `LocalQuorum` writer makes its own the keyspace's
    /// [home](Keyspace::home). From then on every process sends these requests there, whatever it has set.
    pub fn consistency(mut self, consistency: Consistency) -> Self {
        self.consistency = consistency;
        self
    }

    /// Which replicas answer `get`, queries and scans. By default they are those that writes wait for.
    ///
    /// Any other choice may miss an acknowledged write. Writes and jobs never read by this setting.
    pub fn read_consistency(mut self, consistency: ReadConsistency) -> Self {
        self.settings.read_consistency = consistency;
        self
    }

    /// How long an operation may take, up to a day. The default is 15 s.
    ///
    /// A write may take up to two leases more, to send its batch or withdraw its claim, so that it is not left in doubt.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout.min(DAY);
        self
    }

    /// How long others wait for one of this process's writes before they take it for dead, from 100 ms
    /// to 10 minutes. The default is 3 s.
    ///
    /// A crash delays updates of the rows being written by this long. A write that takes longer while
    /// another process wants its row may end as unknown.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.settings.lease = lease.clamp(Duration::from_millis(100), Duration::from_secs(600));
        self
    }

    /// How long the cluster may take to replay a batch. The default is 60 s, and 180 s on ScyllaDB.
    ///
    /// If a write within this time could explain a difference, `verify` waits this long before it calls that drift.
    pub fn replay_time(mut self, replay_time: Duration) -> Self {
        self.settings.replay_time = Some(replay_time);
        self
    }

    /// How far this machine's clock may be from the cluster's for it to write. The default is 60 s.
    ///
    /// It is measured at the first write, and again after the clock has been set.
    pub fn max_clock_skew(mut self, max_clock_skew: Duration) -> Self {
        self.settings.max_clock_skew = max_clock_skew;
        self
    }

    /// How many rows of each table may be being written at once, from 1 to 2<sup>20</sup>. The default
    /// is 1,024. Further writes wait, and fail as not applied at their timeout.
    pub fn max_in_flight(mut self, rows: usize) -> Self {
        self.settings.max_in_flight = rows.clamp(1, 1 << 20);
        self
    }

    /// The most views on a table that `sync` accepts. By default it only warns, above five.
    pub fn max_views(mut self, views: usize) -> Self {
        self.settings.max_views = Some(views);
        self
    }

    /// The keyspace. Nothing is sent until it is used.
    pub fn build(self) -> Keyspace {
        let Self { backend, consistency, clock, process, settings } = self;
        let (store, datacenters, hidden_columns): (Arc<dyn Store>, Option<Arc<dyn Datacenters>>, _) = match backend {
            Backend::Cassandra(session, name) => {
                let store = Arc::new(CassandraStore::new(session, name, consistency));
                (store.clone(), Some(store.clone()), Some(store.hidden_columns()))
            }
            Backend::Other(store, datacenters) => (store, datacenters, None),
        };
        let home = datacenters.map(|datacenters| HomeTracker::new(store.clone(), datacenters, consistency, &clock));
        let store = home.clone().map_or(store, |home| Arc::new(RoutedStore(home)));
        let routine = RoutineRequests::new(&store, RisingClock::new(clock.clone()));
        let writer_name = format!("{process:016x}-{:08x}", fastrand::u32(..));
        let context = Arc::new(Context { store, hidden_columns, clock, process, writer_name, routine, settings });
        home.iter().for_each(|home| upkeep::home::move_here_when_wanted(&context, home));
        Keyspace { tables: OpenTables::new(context.clone()), context, home }
    }
}

impl fmt::Debug for KeyspaceBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut builder = f.debug_struct("KeyspaceBuilder");
        builder.field("consistency", &self.consistency).field("settings", &self.settings).finish_non_exhaustive()
    }
}

/// What this repository's own tests reach for.
#[cfg(feature = "internals")]
mod internals {
    use super::*;
    use crate::write::Writer;

    impl Keyspace {
        /// What its tables share.
        pub fn shared_context(&self) -> &Arc<Context> {
            &self.context
        }

        /// The writer of a table, opened as for a struct.
        pub async fn declared_writer(&self, declaration: &Declaration) -> Result<Arc<Writer>> {
            Ok(self.declare(declaration).await?.writer)
        }

        /// The one writer of a table that the catalog lists.
        pub async fn writer(&self, table: &str) -> Result<Arc<Writer>> {
            Ok(self.open(table).await?.writer)
        }
    }

    impl KeyspaceBuilder {
        /// A keyspace over any store.
        pub fn with_store(store: Arc<dyn Store>) -> Self {
            Self::over(Backend::Other(store, None))
        }

        /// The same, where the store is one session's way to several datacenters.
        pub fn with_datacenters(store: Arc<dyn Store>, datacenters: Arc<dyn Datacenters>) -> Self {
            Self::over(Backend::Other(store, Some(datacenters)))
        }

        /// Its wall clock.
        pub fn clock(mut self, clock: Clock) -> Self {
            self.clock = clock;
            self
        }

        /// Its name in claims.
        pub fn process(mut self, process: u64) -> Self {
            self.process = process;
            self
        }
    }
}
