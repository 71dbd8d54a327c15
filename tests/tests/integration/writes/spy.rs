//! The real store, with a record of what is written to it.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use viewkeep::{
    Consistency, KeyspaceBuilder, MaterializedView,
    internals::{
        model::{Change, Mutation},
        store::{BatchLog, CassandraStore, Store, StoreError},
    },
};
use viewkeep_tests::{Tap, Tapped};

use crate::plain::Plain;

pub struct Spy {
    store: CassandraStore,
    sent: Mutex<Vec<Request>>,
}

/// The part of one write request that is for the base and its views.
#[derive(Debug)]
pub struct Request {
    pub mutations: Vec<Mutation>,
    pub is_logged: bool,
}

impl Spy {
    pub fn new(plain: &Plain) -> Arc<Tapped<Self>> {
        let store = CassandraStore::new(plain.test.session.clone(), &plain.test.name, Consistency::Quorum);
        Arc::new(Tapped(Self { store, sent: Mutex::default() }))
    }

    pub async fn deploy<T: MaterializedView>(plain: &Plain) -> (Arc<Tapped<Self>>, T::Table) {
        let spy = Self::new(plain);
        let keyspace = KeyspaceBuilder::with_store(spy.clone()).build();
        keyspace.sync::<T>().await.unwrap();
        (spy, keyspace.table::<T>().await.unwrap())
    }

    /// The requests since the last call that touched any of `tables`.
    pub fn take(&self, tables: &[&str]) -> Vec<Request> {
        let mut requests = std::mem::take(&mut *self.sent.lock().unwrap());
        for request in &mut requests {
            request.mutations.retain(|mutation| tables.contains(&mutation.table.name()));
        }
        requests.retain(|request| !request.mutations.is_empty());
        requests
    }

    /// The changes of the one logged batch that was sent since the last call, as `put users` or `delete users`.
    #[track_caller]
    pub fn one_batch(&self, tables: &[&str]) -> Vec<String> {
        let requests = self.take(tables);
        let [Request { mutations, is_logged: true }] = &requests[..] else { panic!("not one batch: {requests:?}") };
        let verb = |mutation: &Mutation| if mutation.change == Change::Delete { "delete" } else { "put" };
        let mut changes: Vec<_> = mutations.iter().map(|m| format!("{} {}", verb(m), m.table.name())).collect();
        changes.sort();
        changes
    }
}

#[async_trait]
impl Tap for Spy {
    fn store(&self) -> &dyn Store {
        &self.store
    }

    async fn write(&self, mutations: &[&Mutation], log: BatchLog) -> Result<(), StoreError> {
        let request =
            Request { mutations: mutations.iter().copied().cloned().collect(), is_logged: log == BatchLog::Logged };
        self.sent.lock().unwrap().push(request);
        self.store.write(mutations, log).await
    }
}
