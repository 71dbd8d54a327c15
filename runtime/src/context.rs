//! What all the tables of one `Keyspace` share.

use std::{sync::Arc, time::Duration};

use futures::stream::BoxStream;
use tokio::time::Instant;

use crate::{
    clock::Clock,
    error::Result,
    model::{StoredRow, Timestamp},
    settings::Settings,
    store::{self, HiddenColumns, Read, Store, group::RoutineRequests},
};

/// The store, the clock and the settings of one `Keyspace`, which counts as one process.
pub struct Context {
    /// Where the rows are.
    pub store: Arc<dyn Store>,
    /// What the store's role is shown of masked columns, if it has roles.
    pub hidden_columns: Option<Arc<dyn HiddenColumns>>,
    /// This process's wall clock.
    pub clock: Clock,
    /// This process's random name in claims and in the catalog.
    pub process: u64,
    /// The name of its entry among each table's writers.
    pub writer_name: String,
    /// Groups what its tables ask of the catalog again and again.
    pub routine: RoutineRequests,
    /// The user's choices.
    pub settings: Settings,
}

impl Context {
    /// When an operation that starts now must end.
    pub fn deadline(&self) -> Instant {
        Instant::now() + self.settings.timeout
    }

    /// The pages of a read that may take any time, as each request has a deadline of its own.
    pub fn pages(&self, read: Read) -> BoxStream<'_, Result<Vec<StoredRow>>> {
        store::pages_from(
            read,
            move |read| async move { store::retry(self.deadline(), || self.store.read(&read)).await },
        )
    }

    /// The time on a node's clock.
    pub async fn cluster_time(&self) -> Result<Timestamp> {
        store::retry(self.deadline(), || self.store.now()).await
    }

    /// How long a batch may take to be replayed.
    pub fn replay_time(&self) -> Duration {
        self.settings.replay_time.unwrap_or_else(|| self.store.replay_time())
    }
}
