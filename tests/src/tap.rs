//! A store that is another store, but for what a test does to its reads and writes.

use std::{ops::Deref, sync::Arc};

use async_trait::async_trait;
use viewkeep::internals::{
    model::{Mutation, TableDef, Timestamp},
    store::{BatchLog, Limits, LiveSchema, Page, Read, SchemaChange, Store, StoreError, Swap},
};

/// What happens to requests for rows on their way to a store.
#[async_trait]
pub trait Tap: Send + Sync + 'static {
    /// The store behind it.
    fn store(&self) -> &dyn Store;

    /// Stands in for [`Store::read`].
    async fn read(&self, read: &Read) -> Result<Page, StoreError> {
        self.store().read(read).await
    }

    /// Stands in for [`Store::write`].
    async fn write(&self, mutations: &[&Mutation], log: BatchLog) -> Result<(), StoreError>;
}

/// A [`Tap`] as a store.
pub struct Tapped<T>(pub T);

impl<T> Deref for Tapped<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

#[async_trait]
impl<T: Tap> Store for Tapped<T> {
    fn keyspace(&self) -> &str {
        self.store().keyspace()
    }

    async fn read(&self, read: &Read) -> Result<Page, StoreError> {
        self.0.read(read).await
    }

    async fn write(&self, mutations: &[&Mutation], log: BatchLog) -> Result<(), StoreError> {
        self.0.write(mutations, log).await
    }

    async fn swap(&self, swap: &Swap) -> Result<bool, StoreError> {
        self.store().swap(swap).await
    }

    async fn prepare(&self, table: &Arc<TableDef>) -> Result<(), StoreError> {
        self.store().prepare(table).await
    }

    async fn schema(&self) -> Result<Option<LiveSchema>, StoreError> {
        self.store().schema().await
    }

    async fn alter(&self, change: &SchemaChange) -> Result<(), StoreError> {
        self.store().alter(change).await
    }

    async fn limits(&self) -> Result<Limits, StoreError> {
        self.store().limits().await
    }

    async fn now(&self) -> Result<Timestamp, StoreError> {
        self.store().now().await
    }
}
